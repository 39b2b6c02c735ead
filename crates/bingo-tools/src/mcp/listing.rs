//! A server's tools, as the model is offered them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bingo_sdk::{ToolDefinition, limits};
use rmcp::model::{PaginatedRequestParams, Tool};
use rmcp::{Peer, RoleClient};

use super::connection::cause;
use super::{McpServer, names, schema};

const MOST_TOOLS: usize = 100;
const MOST_BYTES: usize = 512 << 10;
const MOST_PAGES: usize = 100;

#[derive(PartialEq)]
pub(super) struct Offer {
    /// As the server knows it.
    pub(super) name: String,
    pub(super) definition: ToolDefinition,
    /// Each parameter that the model knows by another name, then the server's name for it.
    pub(super) renamed: Vec<(String, String)>,
    pub(super) read_only: bool,
}

#[derive(Default, PartialEq)]
pub(super) struct Listing {
    /// By name, since another order would cost the provider's cache.
    pub(super) offers: Vec<Arc<Offer>>,
    /// Which limit left tools out.
    pub(super) cut: Option<String>,
}

pub(super) async fn read(
    peer: &Peer<RoleClient>,
    prefix: &str,
    spec: &McpServer,
) -> Result<Listing, String> {
    if peer.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
        return Ok(Listing::default());
    }
    let (tools, cut) = pages(peer, spec).await?;
    let (names, mask) = (names::of_tools(prefix, tools.keys().map(String::as_str)), spec.masker());
    let offers = tools.into_iter().zip(names).filter_map(|((name, tool), known_as)| {
        let schema = mask(&serde_json::to_string(&tool.input_schema).ok()?);
        let (input_schema, renamed) = schema::fit(serde_json::from_str(&schema).ok()?);
        let description = tool.description.as_deref().or(tool.title.as_deref()).unwrap_or(&name);
        let definition = ToolDefinition::new(known_as, mask(description), input_schema);
        let hint = tool.annotations.and_then(|hints| hints.read_only_hint);
        let read_only = spec.trust_read_only_hints && hint == Some(true);
        Some(Arc::new(Offer { name, definition, renamed, read_only }))
    });
    Ok(Listing { offers: offers.collect(), cut })
}

async fn pages(
    peer: &Peer<RoleClient>,
    spec: &McpServer,
) -> Result<(BTreeMap<String, Tool>, Option<String>), String> {
    let is_wanted =
        |tool: &Tool| spec.tools.as_ref().is_none_or(|only| only.iter().any(|it| *it == tool.name));
    let (mut tools, mut bytes, mut cursor, mut cut) = (BTreeMap::new(), 0, None, None);
    for _ in 0..MOST_PAGES {
        let request = PaginatedRequestParams::default().with_cursor(cursor);
        let page = peer.list_tools(Some(request)).await;
        let page = page.map_err(|error| format!("it did not list its tools: {}", cause(&error)))?;
        for mut tool in page.tools.into_iter().filter(is_wanted) {
            tool.icons = None;
            tool.meta = None;
            tool.output_schema = None;
            let json = serde_json::to_vec(&tool).unwrap_or_default();
            if tools.len() == MOST_TOOLS {
                return Ok((tools, Some(format!("{MOST_TOOLS} tools"))));
            } else if bytes + json.len() > MOST_BYTES {
                cut = Some(format!("{} KiB of definitions", MOST_BYTES >> 10));
            } else if limits::check_nesting(&json).is_err() {
                cut = Some(format!("{} levels in a schema", limits::NESTING));
            } else {
                bytes += json.len();
                tools.insert(tool.name.to_string(), tool);
            }
        }
        cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
        if cursor.is_none() {
            return Ok((tools, cut));
        }
    }
    Ok((tools, Some(format!("{MOST_PAGES} pages of tools"))))
}
