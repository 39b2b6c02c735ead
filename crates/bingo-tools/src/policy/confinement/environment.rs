//! A confined command's variables: none that is secret, and caches apart from the user's.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bingo_sdk::BlobId;
use bingo_sdk::secrets::{credentials_in, credentials_named, looks_random};
use rustix::fs::{CWD, Mode, OFlags, open, renameat};

use super::reads::holds_a_login;

/// Each with its folder among the caches.
const CACHES: &[(&str, &str)] = &[
    ("XDG_CACHE_HOME", "xdg"),
    ("CARGO_HOME", "cargo"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("npm_config_cache", "npm"),
    ("npm_config_store_dir", "pnpm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("YARN_GLOBAL_FOLDER", "yarn-global"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("GOMODCACHE", "go-modules"),
    ("GOCACHE", "go-build"),
    ("GOPATH", "go"),
    ("GRADLE_USER_HOME", "gradle"),
    ("CCACHE_DIR", "ccache"),
];

const SETTINGS: &[(&str, &str)] = &[
    // Git's upkeep would go on after the command, and be killed with its locks held.
    ("GIT_CONFIG_PARAMETERS", "'maintenance.auto=false' 'gc.auto=0'"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    // A file with hard links cannot be changed in the sandbox.
    ("UV_LINK_MODE", "copy"),
    ("npm_config_update_notifier", "false"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
];

/// Each project has its own, so that what one leaves there never runs in another.
pub(super) fn caches(env: &BTreeMap<String, String>, top: &Path) -> Option<PathBuf> {
    let folder = |name| env.get(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let base = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?;
    let project = BlobId::of(bingo_sdk::worktree::original(top).as_os_str().as_encoded_bytes());
    let caches = base.join("bingo").join(&project.as_str()[..16]);
    DirBuilder::new().recursive(true).mode(0o700).create(&caches).ok()?;
    caches.canonicalize().ok()
}

/// A command that only looks needs no more than to find its programs.
pub(super) fn keep_harmless(env: &mut BTreeMap<String, String>) {
    let names_a_folder =
        |value: &str| value.starts_with('/') && value.split(':').any(|it| Path::new(it).is_dir());
    env.retain(|name, value| crate::shell::is_harmless_to_show(name) || names_a_folder(value));
}

pub(super) fn confine(env: &mut BTreeMap<String, String>, caches: &Path) {
    let secrets = credentials_in(env);
    env.retain(|name, value| {
        let line = format!("{name}={value}");
        credentials_named(name, value).is_empty()
            && (value.contains(['/', ' ', '.']) || !looks_random(value))
            && !secrets.iter().any(|secret| line.contains(secret))
            && !name.to_lowercase().ends_with("_proxy")
            && !CACHES
                .iter()
                .any(|(cache, _)| name != "CARGO_HOME" && name.eq_ignore_ascii_case(cache))
    });
    let home = env.get("HOME").map(|home| Path::new(home).join(".cargo"));
    if let Some(cargo) = env.get("CARGO_HOME").map(PathBuf::from).or(home) {
        let _ = copy_cargo_config(&cargo, &caches.join("cargo"));
    }
    if let Some(target) = env.get_mut("CARGO_TARGET_DIR").filter(|it| it.starts_with('/')) {
        *target = caches.join("cargo-target").display().to_string();
    }
    env.extend(
        CACHES
            .iter()
            .map(|(name, folder)| (name.to_string(), caches.join(folder).display().to_string())),
    );
    env.extend(SETTINGS.iter().map(|(name, value)| (name.to_string(), value.to_string())));
}

/// Has git pass over masked files, which it could not read. Git takes one such list, so it holds
/// the user's too.
pub(super) fn exclude_from_git(
    env: &mut BTreeMap<String, String>,
    masked: &[PathBuf],
    top: &Path,
    temporary: &Path,
) -> Option<()> {
    let users =
        ignore::gitignore::gitconfig_excludes_path().and_then(|file| fs::read_to_string(file).ok());
    let line = |path: &PathBuf| {
        Some(format!("\n/{}", globset::escape(path.strip_prefix(top).ok()?.to_str()?)))
    };
    let mut draft = tempfile::NamedTempFile::new_in(temporary).ok()?;
    let ours = String::from_iter(masked.iter().filter_map(line));
    write!(draft, "{}{ours}", users.unwrap_or_default()).ok()?;
    let file = temporary.join("git-excludes");
    draft.persist(&file).ok()?;
    let file = file.to_str().filter(|it| !it.contains('\''))?;
    *env.get_mut("GIT_CONFIG_PARAMETERS")? += &format!(" 'core.excludesFile={file}'");
    Some(())
}

/// Cargo keeps its settings, such as a mirror, beside its cache.
fn copy_cargo_config(from: &Path, to: &Path) -> std::io::Result<()> {
    let config = fs::read_to_string(from.join("config.toml"))?;
    // An earlier command may have left a link here, or a pipe.
    if holds_a_login(&config) || to.is_symlink() {
        return Ok(());
    }
    fs::create_dir_all(to)?;
    let folder = open(to, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    let mut draft = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
    draft.write_all(config.as_bytes())?;
    Ok(renameat(CWD, draft.path(), folder, "config.toml")?)
}
