//! `bingo trust`, and the question that the terminal UI starts with.

use std::io::{self, Write};
use std::path::Path;

use bingo_sdk::secrets::Masker;
use bingo_sdk::{Code, Result};
use bingo_tools::McpServer;
use serde::Deserialize;
use serde_json::json;
use toml::{Table, Value};

use super::{io_failure, say, stored};
use crate::config::trust::Contents;
use crate::config::{Layers, Loaded, discreet, origins};
use crate::places::{self, Places, shell_word};
use crate::{Options, rule_files};

/// Records the decision, and says what it means.
pub(super) fn run(options: &Options, folder: &Path, trusted: bool) -> Result<String> {
    let places = Places::find(&options.env, &options.cwd)?;
    let project = places.project(&places::folder(&options.cwd, folder)?);
    let layers = Layers::read(options, &places)?;
    let root = shell_word(&project.root);
    let mut lines = Vec::new();
    if trusted {
        let contents = Contents::survey(&places, &project)?;
        lines
            .push(format!("Trusted {root} as it is now. A change that loosens it will ask again."));
        lines.extend(describe(&contents));
        layers.trust(&project, contents)?;
        lines.push(format!("To take this back: bingo trust --revoke {root}"));
    } else {
        layers.revoke(&project)?;
        lines.push(format!("{root} is not trusted: its config can only tighten permissions."));
    }
    Ok(lines.join("\n"))
}

/// Asks for trust, if something in this project waits for it. Only a whole "y" or "yes" gives it,
/// so a prompt that was typed ahead does not.
pub(super) fn offer(options: &Options, places: &Places) -> Result<()> {
    let cwd = stored::here(options)?;
    let project = places.project(&cwd);
    let layers = Layers::read(options, places)?;
    let Loaded { trusted, changes, warnings, .. } = layers.within(&project, &cwd)?;
    let has_rules =
        || rule_files::of_project(places, &project).is_ok_and(|files| !files.is_empty());
    let waits = warnings.iter().any(|warning| warning.code == Code::Untrusted);
    if !waits && (trusted || !has_rules()) {
        return Ok(());
    }
    // What cannot be read cannot be shown or trusted. The session's warning names it.
    let Ok(contents) = Contents::survey(places, &project) else { return Ok(()) };
    if !changes.is_empty() {
        say(&format!("Changed since you trusted this project:\n\n  {}\n", changes.join("\n  ")))?;
    }
    say(&format!(
        "This project has settings that wait for your trust:\n\n{}\n\n\
         With trust, they can run programs and loosen permissions.",
        describe(&contents).join("\n")
    ))?;
    if matches!(read_answer("Trust this project? [y/N] ")?.as_deref(), Some("y" | "yes")) {
        layers.trust(&project, contents)?;
    }
    say("")
}

/// In lower case, or none at the end of the input.
pub(super) fn read_answer(question: &str) -> Result<Option<String>> {
    let mut answer = String::new();
    let len = write!(io::stdout(), "{question}")
        .and_then(|()| io::stdout().flush())
        .and_then(|()| io::stdin().read_line(&mut answer))
        .map_err(|error| io_failure("ask a question", &error))?;
    Ok((len > 0).then(|| answer.trim().to_lowercase()))
}

/// A line for each thing that the project sets or runs.
fn describe(Contents { settings, scripts, programs, privileges }: &Contents) -> Vec<String> {
    let mut lines = Vec::new();
    for (file, table) in settings {
        let leaves = origins::leaves(table);
        if !leaves.is_empty() {
            lines.push(format!("  {file} sets:"));
        }
        for (key, value) in leaves {
            lines.push(format!("    {} = {}", key.join("."), shown(table, &key, value)));
        }
    }
    lines.extend(scripts.keys().map(|file| format!("  {file} runs as a rule.")));
    lines.extend(programs.keys().map(|file| format!("  {file} runs as an MCP server.")));
    lines.extend(privileges.iter().map(|privilege| format!("  {privilege}.")));
    lines
}

/// Credentials are hidden, but never the command that a server would run.
fn shown(table: &Table, key: &[&str], value: &Value) -> String {
    let ["mcp", name, "command" | "args"] = key else {
        return json!(discreet::shown(key, value)).to_string();
    };
    let server = McpServer::deserialize(table["mcp"][*name].clone()).unwrap_or_default();
    let mut text = json!(value).to_string();
    Masker::new(&server.secrets()).mask(&mut text);
    text
}
