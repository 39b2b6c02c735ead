//! What in a project can do without checkpoints, and what is too large to have them.

use std::path::Path;

/// In bytes.
pub const LARGEST_FILE: u64 = 100 << 20;
/// Of a file that git ignores.
pub const LARGEST_IGNORED_FILE: u64 = 1 << 20;

/// Build tools and package managers fill these, and can fill them again.
const FOLDERS: &[&str] = &[
    ".angular",
    ".cache",
    ".dart_tool",
    ".eggs",
    ".gradle",
    ".hypothesis",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".parcel-cache",
    ".pytest_cache",
    ".ruff_cache",
    ".svelte-kit",
    ".tox",
    ".turbo",
    ".venv",
    ".vite",
    ".zig-cache",
    "__pycache__",
    "_build",
    "build",
    "coverage",
    "dist",
    "htmlcov",
    "node_modules",
    "obj",
    "out",
    "target",
    "venv",
];

/// Whether a path within a project is such a folder or lies in one, going by its names alone.
pub fn is_built(inside: &Path) -> bool {
    let mut names = inside.iter().filter_map(|name| name.to_str());
    names.any(|name| FOLDERS.contains(&name) || name.ends_with(".egg-info"))
}
