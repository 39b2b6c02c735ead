//! The names of the places that decide which programs run later, and what is allowed.

use std::path::{Path, PathBuf};

/// Each counts at any depth, in any letter case, with all that is under it.
pub(in crate::policy) const GUARDED: &[&str] = &[
    // bingo's settings, and those of other agents.
    ".agents",
    ".bingo",
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".mcp.json",
    // Version control and its hooks.
    ".config/git",
    ".git",
    ".gitconfig",
    ".githooks",
    ".hg",
    ".husky",
    ".jj",
    ".lefthook",
    ".lefthook.yml",
    ".pre-commit-config.yaml",
    "lefthook-local.yml",
    "lefthook.yml",
    // What a shell or a login runs.
    ".bash_aliases",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".config/autostart",
    ".config/fish",
    ".config/systemd",
    ".direnv",
    ".envrc",
    ".mise.toml",
    ".profile",
    ".ripgreprc",
    ".ssh",
    ".zlogin",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    "mise.toml",
    // What an editor runs when it opens the folder.
    ".devcontainer",
    ".devcontainer.json",
    ".dir-locals.el",
    ".exrc",
    ".idea",
    ".nvim.lua",
    ".vscode",
    ".zed",
];

/// Whether the mode `edits` asks before a write to this path within a project, by its name alone.
pub(in crate::policy) fn is_guarded(inside: &Path) -> bool {
    let inside = PathBuf::from(inside.as_os_str().to_ascii_lowercase());
    inside.ancestors().any(|place| GUARDED.iter().any(|name| place.ends_with(name)))
}
