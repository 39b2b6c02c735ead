//! `bingo trust`.

use std::path::Path;

use bingo_sdk::Result;

use crate::config::{Layer, edit, mcp, trust};
use crate::places::{self, Places, shell_word};
use crate::{Options, rules};

/// Records the decision, and says what it means.
pub(super) fn run(options: &Options, folder: &Path, trusted: bool) -> Result<String> {
    let places = Places::find(&options.env, &options.cwd)?;
    let project = places.project(&places::folder(&options.cwd, folder)?);
    let root = shell_word(&project.root);
    let mut lines = Vec::new();
    if trusted {
        lines.push(format!("Trusted {root}: its config applies in full, later changes included."));
        let servers = mcp::project_files(&project).map(|file| mcp::read(&file));
        for layer in servers.chain(project.configs.iter().map(|file| Layer::read(file))) {
            let Layer { source, table } = layer?;
            let keys = trust::keys(&table);
            if !keys.is_empty() {
                lines.push(format!("{source} sets {}.", keys.join(", ")));
            }
        }
        for file in rules::of_project(&places, &project)? {
            lines.push(format!("{} runs as a rule.", file.display()));
        }
        lines.push(format!("To take this back: bingo trust --revoke {root}"));
    } else {
        lines.push(format!("{root} is not trusted: its config can only tighten permissions."));
    }
    edit::set_trust(&places.config_file(), &project.root, trusted)?;
    Ok(lines.join("\n"))
}
