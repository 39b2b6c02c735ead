//! Installed plugins. Each is a folder in the `.claude-plugin` layout, under `plugins/` in the data
//! folder.

use std::path::{Path, PathBuf};

use bingo_sdk::{Code, Error, Result};
use bingo_tools::McpServer;
use serde_json::{Map, Value};

use super::{Imported, Source, one_or_many};
use crate::config::{mcp, read_object};

pub(crate) const MANIFEST: &str = ".claude-plugin/plugin.json";

/// A place that the manifest names.
pub(crate) fn inside(folder: &Path, path: &str) -> Result<PathBuf> {
    let real = folder.join(path).canonicalize().ok().filter(|real| real.starts_with(folder));
    real.ok_or_else(|| {
        Error::new(Code::Config, format!("the path `{path:.200}` is not in the plugin's folder"))
            .hint("tell its author")
    })
}

/// The objects that a manifest's field holds or names, after that of the usual file.
fn objects(folder: &Path, field: Option<&Value>, usual: &str) -> Vec<Result<Map<String, Value>>> {
    let usual = folder.join(usual);
    let mut objects = Vec::new();
    if usual.exists() {
        objects.push(read_object(&usual));
    }
    for entry in field.map(one_or_many).unwrap_or_default() {
        match entry {
            Value::String(path) => match inside(folder, path) {
                Ok(file) if file == usual => {}
                Ok(file) => objects.push(read_object(&file)),
                Err(error) => objects.push(Err(error)),
            },
            Value::Object(object) => objects.push(Ok(object.clone())),
            _ => {}
        }
    }
    objects
}

impl Imported {
    /// `folder` has no links in it.
    pub(crate) fn add_plugin(&mut self, name: &str, folder: &Path) {
        let file = folder.join(MANIFEST);
        let manifest = match read_object(&file) {
            Ok(manifest) => manifest,
            Err(error) => return self.warnings.push(error),
        };
        let mut source = Source {
            file: &file,
            base: folder,
            plugin: Some(folder),
            project: None,
            is_trusted_with: &|_| true,
            waiting: 0,
        };
        let hooks_before = self.hooks.len();
        let servers_before = self.servers.len();
        for hooks in objects(folder, manifest.get("hooks"), "hooks/hooks.json") {
            match hooks {
                Ok(mut hooks) => {
                    self.add_hooks(&hooks.remove("hooks").unwrap_or(hooks.into()), &mut source)
                }
                Err(error) => self.warnings.push(error),
            }
        }
        for servers in objects(folder, manifest.get("mcpServers"), ".mcp.json") {
            match servers.and_then(|servers| mcp::servers(&file, &servers)) {
                Ok(servers) => {
                    for (own, server) in servers {
                        self.servers.insert(format!("plugin_{name}_{own}"), rooted(server, folder));
                    }
                }
                Err(error) => self.warnings.push(error),
            }
        }
        let hooks = self.hooks.len() - hooks_before;
        let servers = self.servers.len() - servers_before;
        self.used.push(format!("the plugin {name}: {hooks} hooks and {servers} MCP servers"));
        for part in [".lsp.json", "bin", "output-styles", "settings.json"] {
            if folder.join(part).exists() {
                self.unused.push(format!("the plugin {name}: bingo does not use its {part}"));
            }
        }
    }
}

fn rooted(mut server: McpServer, folder: &Path) -> McpServer {
    let root = folder.to_string_lossy();
    let McpServer { command, args, env, cwd, .. } = &mut server;
    for text in command.iter_mut().chain(cwd).chain(args).chain(env.values_mut()) {
        *text = text.replace("${CLAUDE_PLUGIN_ROOT}", &root);
    }
    if server.command.is_some() {
        server.env.insert("CLAUDE_PLUGIN_ROOT".into(), root.into_owned());
    }
    server
}
