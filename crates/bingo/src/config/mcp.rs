//! MCP servers: the `mcpServers` JSON that other programs read too, and `${VAR}` in any source.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bingo_sdk::{Code, Error, Result};
use bingo_tools::McpServer;
use serde_json::Value as Json;
use toml::{Table, Value};

use super::layer::{Layer, Source, read_object, read_text, resolve};
use super::origins::at;
use crate::Environment;
use crate::places::{MCP_CONFIG, Project};

/// The keys that say how a server is reached.
const ROUTE: [&str; 6] = ["command", "args", "env", "cwd", "url", "headers"];

pub(crate) fn project_files(project: &Project) -> impl Iterator<Item = PathBuf> {
    let files = project.folders.iter().map(|folder| folder.join(MCP_CONFIG));
    files.filter(|file| file.symlink_metadata().is_ok())
}

type Entry = serde_json::Map<String, Json>;

/// A missing or blank file is an empty layer.
pub(crate) fn read(path: &Path) -> Result<Layer> {
    if read_text(path)?.trim().is_empty() {
        return Ok(Layer { source: Source::File(path.to_owned()), table: Table::new() });
    }
    layer(path, &read_object(path)?)
}

/// The servers of a file's object.
pub(crate) fn servers(path: &Path, file: &Entry) -> Result<BTreeMap<String, McpServer>> {
    Ok(resolve([&layer(path, file)?])?.mcp)
}

fn layer(path: &Path, file: &Entry) -> Result<Layer> {
    let source = Source::File(path.to_owned());
    let wrong = |problem: String| {
        let hint = r#"write it as {"mcpServers": {"NAME": {"command": "…", "args": []}}}"#;
        Error::new(Code::Config, format!("{source}{problem}")).hint(hint)
    };
    let is_server = |it: &Json| ["command", "url"].iter().any(|key| it[key].is_string());
    let entries = match file.get("mcpServers").or(file.get("servers")) {
        Some(entries) => entries.as_object(),
        // A plugin's file has the servers at its top.
        None => Some(file).filter(|file| file.values().any(is_server)),
    };
    let entries = entries.ok_or_else(|| wrong(": it has no mcpServers".into()))?;
    let mut servers = Table::new();
    for (name, entry) in entries.iter().filter(|(name, _)| *name != "$schema") {
        let entry = entry
            .as_object()
            .ok_or_else(|| wrong(format!(": `{name:.100}`: expected an object")))?;
        servers.insert(name.clone(), server(entry.clone()).into());
    }
    let table = Table::from_iter([("mcp".to_owned(), servers.into())]);
    Layer::checked(source, table)
}

pub(super) fn read_named(path: &Path) -> Result<Layer> {
    if !path.exists() {
        let message = format!("--mcp-config: there is no file {}", path.display());
        return Err(Error::new(Code::Config, message).hint("name a JSON file with mcpServers"));
    }
    read(path)
}

/// Keys that bingo does not know are for other programs, so they are skipped.
fn server(entry: Entry) -> Table {
    let setting = |(key, value): (String, Json)| match key.as_str() {
        "enabled" | "disabled" => {
            let word = texts(value)?;
            let holds = word.as_str().and_then(|it| it.to_lowercase().parse::<bool>().ok());
            Some((
                "enabled".into(),
                holds.map_or(word, |holds| (holds == (key == "enabled")).into()),
            ))
        }
        "serverUrl" | "httpUrl" => Some(("url".into(), texts(value)?)),
        _ if ROUTE.contains(&key.as_str()) => Some((key, texts(value)?)),
        _ => None,
    };
    entry.into_iter().filter_map(setting).collect()
}

/// People write `"PORT": 8080`, and mean its text.
fn texts(json: Json) -> Option<Value> {
    Some(match json {
        Json::Null => return None,
        Json::String(text) => text.into(),
        Json::Array(all) => Value::Array(all.into_iter().filter_map(texts).collect()),
        Json::Object(all) => {
            Value::Table(all.into_iter().filter_map(|(key, it)| Some((key, texts(it)?))).collect())
        }
        other => other.to_string().into(),
    })
}

/// A server that `above` sends somewhere else must not take along the tokens of the one below.
pub(super) fn forget_rerouted(below: &mut Table, above: &Table) {
    for (name, server) in above.get("mcp").and_then(Value::as_table).into_iter().flatten() {
        if server.get("command").or(server.get("url")).is_some()
            && let Some(Value::Table(old)) = below.get_mut("mcp").and_then(|all| all.get_mut(name))
        {
            old.retain(|key, _| !ROUTE.contains(&key));
        }
    }
}

/// Fills in the variables and the folder. A server that lacks a variable is disabled, and gets a
/// warning.
pub(crate) fn expand(
    servers: &mut BTreeMap<String, McpServer>,
    env: &Environment,
    root: &Path,
) -> Vec<Error> {
    let root = root.to_string_lossy();
    let lookup = |name: &str| match name {
        "workspaceFolder" => Some(&*root),
        _ => env.get(name.strip_prefix("env:").unwrap_or(name)).map(String::as_str),
    };
    // An entry with settings but no command or URL is for a server that only some projects define,
    // so it is dropped. An empty entry probably has a misspelt key, so it stays to be reported.
    servers.retain(|_, it| {
        it.command.is_some()
            || it.url.is_some()
            || !it.args.is_empty()
            || *it == McpServer::default()
    });
    let enabled = servers.iter_mut().filter(|(_, server)| server.enabled);
    let warnings = enabled.filter_map(|(name, server)| {
        let McpServer { command, args, env, cwd, url, headers, .. } = server;
        // No shell reads these, yet people write them as if one did.
        let paths = command.iter_mut().chain(&mut *cwd).chain(&mut *args);
        for path in paths.filter(|it| *it == "~" || it.starts_with("~/")) {
            path.replace_range(..1, "${HOME}");
        }
        let single = command.iter_mut().chain(cwd).chain(url).chain(args);
        let mut texts = single.chain(env.values_mut()).chain(headers.values_mut());
        let unset = texts.find_map(|text| filled(text, lookup).map(|new| *text = new).err())?;
        server.enabled = false;
        let why = server.left_out.insert(format!("${{{unset:.100}}} is not set"));
        let message = format!("the MCP server `{name}` is left out: {why}");
        Some(Error::new(Code::Config, message).hint("set it, or write ${NAME:-default}"))
    });
    let warnings = warnings.collect();
    for server in servers.values_mut().filter(|server| server.command.is_some()) {
        if let Some(base) = server.base.take() {
            let cwd = server.cwd.as_ref().map_or_else(|| base.clone(), |cwd| base.join(cwd));
            server.cwd = Some(cwd.to_string_lossy().into_owned());
        }
    }
    warnings
}

/// Has the servers that `layer` starts or moves run from `folder`, or else from the session's.
pub(super) fn place(
    servers: &mut BTreeMap<String, McpServer>,
    layer: &Layer,
    folder: Option<&Path>,
) {
    for (name, server) in servers {
        let says = |key: &&str| at(&layer.table, &["mcp", name, key]).is_some();
        if ["command", "cwd"].iter().any(says) {
            server.base = folder.map(Path::to_owned);
        }
    }
}

/// The error is the name of a variable that is not set.
fn filled<'a>(mut text: &str, lookup: impl Fn(&str) -> Option<&'a str>) -> Result<String, String> {
    let mut done = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inside, after)) = rest.split_once('}')
    {
        done.push_str(before);
        done.push_str(match inside.split_once(":-") {
            Some((name, default)) => lookup(name).filter(|it| !it.is_empty()).unwrap_or(default),
            None => lookup(inside).ok_or(inside)?,
        });
        text = after;
    }
    Ok(done + text)
}
