//! A server's tools, as the model is offered them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bingo_sdk::{ToolDefinition, limits};
use rmcp::model::{ClientRequest, Prompt, Tool};
use rmcp::{Peer, RoleClient};
use serde_json::{Value, json};

use super::connection::cause;
use super::{McpServer, names, schema};

const MOST_BYTES: usize = 8 << 20;
const MOST_PAGES: usize = 1000;

/// The tool that bingo adds to a server with resources.
const READ_RESOURCE: &str = "read_resource";

#[derive(PartialEq)]
pub(super) struct Offer {
    /// As the server knows it.
    pub(super) name: String,
    pub(super) definition: ToolDefinition,
    /// Each parameter that the model knows by another name, then the server's name for it.
    pub(super) renamed: Vec<(String, String)>,
    pub(super) read_only: bool,
    /// It is bingo's own, and stands for the server's resources.
    pub(super) reads_resources: bool,
}

#[derive(Default, PartialEq)]
pub(super) struct Listing {
    /// By name, since another order would cost the provider's cache.
    pub(super) offers: Vec<Arc<Offer>>,
    /// The size of their definitions.
    pub(super) bytes: usize,
    /// By the names of their commands.
    pub(super) prompts: BTreeMap<String, Prompt>,
    /// What is left out, and why.
    pub(super) left_out: Option<String>,
}

pub(super) async fn read(
    peer: &Peer<RoleClient>,
    prefix: &str,
    spec: &McpServer,
) -> Result<Listing, String> {
    let abilities = peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
    let mut tools = BTreeMap::new();
    let mut left_out = None;
    if abilities.tools.is_some() {
        let listed = pages(peer, "tools/list", "tools").await;
        let (all, limit) = listed.map_err(|why| format!("it did not list its tools: {why}"))?;
        left_out = limit;
        for json in all {
            let name = json["name"].to_string();
            if let Some(tool) = tool(json) {
                tools.insert(tool.name.to_string(), tool);
            } else {
                left_out = Some(format!(
                    "its tool {name:.100} cannot be read, or is past the limit of {} levels in a \
                     schema",
                    limits::NESTING
                ));
            }
        }
    }
    let reads_resources = !tools.contains_key(READ_RESOURCE)
        && abilities.resources.is_some()
        && has_resources(peer).await;
    if reads_resources {
        tools.extend(resource_tool().map(|tool| (READ_RESOURCE.into(), tool)));
    }
    tools.retain(|name, _| spec.tools.as_ref().is_none_or(|only| only.contains(name)));

    let names = names::of_tools(prefix, tools.keys().map(String::as_str));
    let mask = spec.masker();
    let offers = tools.into_iter().zip(names).filter_map(|((name, tool), known_as)| {
        let schema = mask(&serde_json::to_string(&tool.input_schema).ok()?);
        let (input_schema, renamed) = schema::fit(serde_json::from_str(&schema).ok()?);
        let description = tool.description.as_deref().or(tool.title.as_deref()).unwrap_or(&name);
        let definition = ToolDefinition::new(known_as, mask(description), input_schema);
        let hint = tool.annotations.and_then(|hints| hints.read_only_hint);
        let read_only = spec.trust_read_only_hints && hint == Some(true);
        let reads_resources = reads_resources && name == READ_RESOURCE;
        Some(Arc::new(Offer { name, definition, renamed, read_only, reads_resources }))
    });
    let offers = Vec::from_iter(offers);
    let bytes = offers.iter().map(|offer| limits::encoded_len(&offer.definition)).sum();
    let prompts =
        if abilities.prompts.is_some() { prompts(peer, prefix).await } else { BTreeMap::new() };
    Ok(Listing { offers, bytes, prompts, left_out })
}

/// A tool with no schema takes no arguments, and what bingo does not use may be as odd as it likes.
fn tool(json: Value) -> Option<Tool> {
    let mut kept = json!({"name": json["name"], "inputSchema": {}});
    for name in ["title", "description"].into_iter().filter(|name| json[name].is_string()) {
        kept[name] = json[name].clone();
    }
    kept["annotations"] = json!({"readOnlyHint": json["annotations"]["readOnlyHint"] == true});
    if json["inputSchema"].is_object() {
        kept["inputSchema"] = json["inputSchema"].clone();
    }
    limits::check_nesting(kept.to_string().as_bytes()).ok()?;
    serde_json::from_value(kept).ok()
}

fn resource_tool() -> Option<Tool> {
    tool(json!({
        "name": READ_RESOURCE,
        "description": "Read one of this server's resources. With no uri, list them.",
        "inputSchema": {"properties": {"uri": {"type": "string"}}},
        "annotations": {"readOnlyHint": true},
    }))
}

/// Some SDKs announce resources for every server.
async fn has_resources(peer: &Peer<RoleClient>) -> bool {
    for (method, field) in RESOURCE_LISTS {
        if page(peer, method, None).await.is_ok_and(|page| !page[field][0].is_null()) {
            return true;
        }
    }
    false
}

const RESOURCE_LISTS: [(&str, &str); 2] =
    [("resources/list", "resources"), ("resources/templates/list", "resourceTemplates")];

/// A line for each resource and each template.
pub(super) async fn resources(peer: &Peer<RoleClient>) -> String {
    let mut lines = Vec::new();
    for (method, field) in RESOURCE_LISTS {
        let (all, limit) = pages(peer, method, field).await.unwrap_or_default();
        lines.extend(all.iter().map(|it| {
            let said = ["uri", "uriTemplate", "name", "description"].map(|name| it[name].as_str());
            Vec::from_iter(said.into_iter().flatten()).join("  ")
        }));
        lines.extend(limit.map(|limit| format!("[There are more: {limit}.]")));
    }
    if lines.is_empty() { "The server lists no resources.".into() } else { lines.join("\n") }
}

async fn prompts(peer: &Peer<RoleClient>, prefix: &str) -> BTreeMap<String, Prompt> {
    let (all, _) = pages(peer, "prompts/list", "prompts").await.unwrap_or_default();
    let all: Vec<Prompt> = all.into_iter().flat_map(serde_json::from_value).collect();
    names::of_tools(prefix, all.iter().map(|it| it.name.as_str())).into_iter().zip(all).collect()
}

/// As JSON, so that one odd entry does not cost the others.
async fn page(
    peer: &Peer<RoleClient>,
    method: &str,
    cursor: Option<&str>,
) -> Result<Value, String> {
    let params = cursor.map_or_else(|| json!({}), |cursor| json!({"cursor": cursor}));
    let answer = peer.send_request(request(method, params)?).await;
    answer.map(|page| json!(page)).map_err(|error| cause(&error))
}

pub(super) fn request(method: &str, params: Value) -> Result<ClientRequest, String> {
    serde_json::from_value(json!({"method": method, "params": params}))
        .map_err(|error| error.to_string())
}

/// The entries, and the limit that cut them short.
async fn pages(
    peer: &Peer<RoleClient>,
    method: &str,
    field: &str,
) -> Result<(Vec<Value>, Option<String>), String> {
    let mut all = Vec::new();
    let mut bytes = 0;
    let mut cursor = None;
    for _ in 0..MOST_PAGES {
        let mut page = page(peer, method, cursor.as_deref()).await?;
        let Some(Value::Array(entries)) = page.get_mut(field).map(Value::take) else {
            return Err(format!("its answer has no `{field}`"));
        };
        for entry in entries {
            bytes += limits::encoded_len(&entry);
            if bytes > MOST_BYTES {
                let limit = format!("its list is past the limit of {} MiB", MOST_BYTES >> 20);
                return Ok((all, Some(limit)));
            }
            all.push(entry);
        }
        cursor = page["nextCursor"].as_str().filter(|it| !it.is_empty()).map(String::from);
        if cursor.is_none() {
            return Ok((all, None));
        }
    }
    Ok((all, Some(format!("its list is past the limit of {MOST_PAGES} pages"))))
}
