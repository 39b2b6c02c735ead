//! Other agents' files that bingo finds and does not use.

use std::path::Path;

use crate::config::{read_object, read_text};
use crate::places::{Places, Project};

const FOLDERS: [&str; 4] =
    [".claude/rules", ".claude/output-styles", ".claude/plugins", ".codex/rules"];

/// A line for each.
pub(super) fn unused(places: &Places, project: &Project) -> Vec<String> {
    let mut folders = Vec::from_iter(places.home.iter().chain(&project.folders));
    folders.dedup();
    let mut lines = Vec::new();
    for folder in folders {
        let found = FOLDERS.iter().map(|name| folder.join(name)).filter(|path| path.exists());
        lines.extend(found.map(|path| format!("{} is not read", path.display())));
        lines.extend(codex_config(&folder.join(".codex/config.toml")));
    }
    let state = places.home.iter().map(|home| home.join(".claude.json"));
    lines.extend(state.filter(|file| file.exists()).map(|file| {
        let servers = read_object(&file)
            .ok()
            .and_then(|it| Some(it.get("mcpServers")?.as_object()?.keys().cloned().collect()));
        not_read(&file, servers.unwrap_or_default())
    }));
    lines
}

fn codex_config(file: &Path) -> Option<String> {
    if !file.exists() {
        return None;
    }
    let config = read_text(file).ok().and_then(|text| text.parse::<toml::Table>().ok());
    let servers =
        config.and_then(|it| Some(it.get("mcp_servers")?.as_table()?.keys().cloned().collect()));
    Some(not_read(file, servers.unwrap_or_default()))
}

fn not_read(file: &Path, servers: Vec<String>) -> String {
    match servers.join(", ").as_str() {
        "" => format!("{} is not read", file.display()),
        names => {
            format!("{} is not read; `bingo mcp add` adds its MCP servers: {names}", file.display())
        }
    }
}
