//! `bingo trust`, and the question that the terminal UI starts with.

use std::io::{self, Write};
use std::path::Path;

use bingo_sdk::Result;

use super::{io_failure, say, stored};
use crate::config::{Layer, Layers, Loaded, edit, mcp, trust};
use crate::places::{self, Places, Project, shell_word};
use crate::{Options, rules};

/// Records the decision, and says what it means.
pub(super) fn run(options: &Options, folder: &Path, trusted: bool) -> Result<String> {
    let places = Places::find(&options.env, &options.cwd)?;
    let project = places.project(&places::folder(&options.cwd, folder)?);
    let root = shell_word(&project.root);
    let mut lines = Vec::new();
    if trusted {
        lines.push(format!("Trusted {root}: its config applies in full, later changes included."));
        lines.extend(contents(&places, &project)?);
        lines.push(format!("To take this back: bingo trust --revoke {root}"));
    } else {
        lines.push(format!("{root} is not trusted: its config can only tighten permissions."));
    }
    edit::set_trust(&places.config_file(), &project.root, trusted)?;
    Ok(lines.join("\n"))
}

/// Asks for trust, if something in this project waits for it. Only a whole "y" or "yes" gives it,
/// so a prompt that was typed ahead does not.
pub(super) fn offer(options: &Options, places: &Places) -> Result<()> {
    let cwd = stored::here(options)?;
    let project = places.project(&cwd);
    let Loaded { trusted, warnings, .. } = Layers::read(options, places)?.within(&project, &cwd)?;
    let has_rules = || rules::of_project(places, &project).is_ok_and(|files| !files.is_empty());
    if trusted || warnings.is_empty() && !has_rules() {
        return Ok(());
    }
    // What cannot be read cannot be shown or trusted. The session's warning names it.
    let Ok(contents) = contents(places, &project) else { return Ok(()) };
    say(&format!(
        "This project has settings that wait for your trust:\n\n  {}\n\n\
         With trust, these and later changes to them can run programs\nand loosen permissions.",
        contents.join("\n  ")
    ))?;
    let mut answer = String::new();
    write!(io::stdout(), "Trust this project? [y/N] ")
        .and_then(|()| io::stdout().flush())
        .and_then(|()| io::stdin().read_line(&mut answer))
        .map_err(|error| io_failure("ask for trust", &error))?;
    if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        edit::set_trust(&places.config_file(), &project.root, true)?;
    }
    say("")
}

/// A line for each file of the project that sets or runs something.
fn contents(places: &Places, project: &Project) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    let servers = mcp::project_files(project).map(|file| mcp::read(&file));
    for layer in servers.chain(project.configs.iter().map(|file| Layer::read(file))) {
        let Layer { source, table } = layer?;
        let keys = trust::keys(&table);
        if !keys.is_empty() {
            lines.push(format!("{source} sets {}.", keys.join(", ")));
        }
    }
    for file in rules::of_project(places, project)? {
        lines.push(format!("{} runs as a rule.", file.display()));
    }
    Ok(lines)
}
