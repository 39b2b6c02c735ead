//! Where a plugin comes from, and copying it from there.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fmt, fs, io};

use bingo_sdk::secrets::Masker;
use bingo_sdk::{Code, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Environment;
use crate::cli::io_failure;
use crate::config::imported::plugins::{MANIFEST, inside};
use crate::config::read_object;

/// In an installed plugin.
pub(super) const ORIGIN: &str = ".claude-plugin/origin.json";
const MARKETPLACE: &str = ".claude-plugin/marketplace.json";
const SIZE_LIMIT: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Origin {
    /// An absolute path, or a git URL.
    source: String,
    entry: Option<String>,
    /// The commit that was installed.
    commit: Option<String>,
}

fn wrong(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message).hint(hint)
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut source = self.source.clone();
        Masker::default().mask(&mut source);
        f.write_str(&source)?;
        self.commit.iter().try_for_each(|commit| write!(f, " at {commit:.12}"))
    }
}

impl Origin {
    pub(super) fn new(typed: &str, entry: Option<String>, cwd: &Path) -> Result<Self> {
        let source = match cwd.join(typed).canonicalize() {
            Ok(path) => path.to_string_lossy().trim_end_matches(MARKETPLACE).to_owned(),
            Err(_) if typed.contains(':') => typed.into(),
            Err(_)
                if typed.matches('/').count() == 1 && typed.starts_with(char::is_alphanumeric) =>
            {
                github(typed)
            }
            Err(error) => {
                return Err(wrong(
                    format!("cannot use {typed:.200}: {error}"),
                    "name a folder or a git URL",
                ));
            }
        };
        Ok(Self { source, entry, commit: None })
    }

    pub(super) fn of(installed: &Path) -> Result<Self> {
        Self::deserialize(Value::from(read_object(&installed.join(ORIGIN))?)).map_err(|_| {
            wrong("it is not known where that plugin came from", "remove it, and add it again")
        })
    }

    /// Copies the plugin to `copy`, whose parent is for scratch, and gives its name.
    pub(super) fn fetch(&mut self, copy: &Path, env: &Environment) -> Result<String> {
        let mut folder = PathBuf::from(&self.source);
        if !folder.is_absolute() {
            folder = copy.with_file_name("source");
            self.commit = Some(clone(&self.source, None, &folder, env)?);
        }
        let mut manifest = Map::new();
        if self.entry.is_some()
            || folder.join(MARKETPLACE).exists() && !folder.join(MANIFEST).exists()
        {
            manifest = self.listed_in(&folder)?;
            folder =
                self.follow(&manifest.remove("source").unwrap_or_default(), &folder, copy, env)?;
        }
        let folder =
            folder.canonicalize().map_err(|error| io_failure("read the plugin", &error))?;
        let mut room = SIZE_LIMIT;
        copy_tree(&folder, &folder, copy, &mut room).map_err(|error| {
            wrong(format!("cannot copy the plugin: {error}"), "tell its author")
        })?;
        manifest.extend(read_object(&copy.join(MANIFEST))?);
        let has_parts = ["commands", "skills", "agents", "hooks", ".mcp.json"]
            .iter()
            .any(|it| copy.join(it).exists());
        if manifest.is_empty() && !has_parts {
            return Err(wrong(
                format!("that is no plugin: it has no {MANIFEST}"),
                "`bingo plugin new` writes one",
            ));
        }
        for key in ["commands", "skills", "agents", "hooks", "mcpServers"] {
            let Some(field) = manifest.get(key) else { continue };
            let paths =
                field.as_array().into_iter().flatten().chain([field]).filter_map(Value::as_str);
            for path in paths {
                inside(copy, path)?;
            }
        }
        let fallback =
            self.source.trim_end_matches('/').trim_end_matches(".git").rsplit('/').next();
        let name = manifest
            .get("name")
            .and_then(Value::as_str)
            .or(fallback)
            .unwrap_or_default()
            .to_owned();
        check_name(&name)?;
        fs::create_dir_all(copy.join(".claude-plugin"))
            .and_then(|()| fs::write(copy.join(MANIFEST), format!("{:#}\n", json!(manifest))))
            .map_err(|error| io_failure("install the plugin", &error))?;
        Ok(name)
    }

    fn listed_in(&self, marketplace: &Path) -> Result<Map<String, Value>> {
        let listed =
            read_object(&marketplace.join(MARKETPLACE))?.remove("plugins").unwrap_or_default();
        let mut entries = listed.as_array().into_iter().flatten();
        let names = Vec::from_iter(entries.clone().filter_map(|it| it["name"].as_str()));
        let only = names.first().copied().filter(|_| names.len() == 1);
        let wanted = self.entry.as_deref().or(only).unwrap_or_default();
        let found = entries
            .find(|it| it["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(wanted)));
        found.and_then(Value::as_object).cloned().ok_or_else(|| {
            wrong(
                "name one of the marketplace's plugins after it",
                format!("it has: {:.4000}", names.join(", ")),
            )
        })
    }

    /// The folder that a marketplace's entry stands for.
    fn follow(
        &mut self,
        source: &Value,
        marketplace: &Path,
        copy: &Path,
        env: &Environment,
    ) -> Result<PathBuf> {
        let real = |path: &Path| {
            path.canonicalize().map_err(|error| io_failure("read the plugin", &error))
        };
        if let Some(path) = source.as_str() {
            return inside(&real(marketplace)?, path);
        }
        let url = source["repo"].as_str().map(github).or(source["url"].as_str().map(String::from));
        let url = url.ok_or_else(|| {
            wrong("that entry is neither a folder nor a git repository", "add a copy from a folder")
        })?;
        let folder = copy.with_file_name("entry");
        self.commit =
            Some(clone(&url, source["sha"].as_str().or(source["ref"].as_str()), &folder, env)?);
        inside(&real(&folder)?, source["path"].as_str().unwrap_or("."))
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if is_plain && name.len() <= 40 {
        return Ok(());
    }
    Err(wrong(
        format!("`{name:.100}` cannot be a plugin's name"),
        "use up to 40 letters, digits and hyphens",
    ))
}

fn github(repository: &str) -> String {
    format!("https://github.com/{repository}")
}

/// Gives the commit.
fn clone(url: &str, revision: Option<&str>, folder: &Path, env: &Environment) -> Result<String> {
    fs::create_dir(folder).map_err(|error| io_failure("install the plugin", &error))?;
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.args(["-c", "protocol.ext.allow=never", "-c", "core.hooksPath=/dev/null"])
            .args(arguments);
        let output = git
            .env_clear()
            .envs(env)
            .env_remove("GIT_DIR")
            .current_dir(folder)
            .stdin(Stdio::null())
            .output();
        let output = output.map_err(|error| io_failure("run git", &error))?;
        let has_succeeded = output.status.success();
        let said = if has_succeeded { &output.stdout } else { &output.stderr };
        let mut said = String::from_utf8_lossy(said).trim().to_owned();
        Masker::default().mask(&mut said);
        if !has_succeeded {
            let message = format!("git cannot fetch the plugin: {said:.500}");
            return Err(Error::new(Code::Io, message).hint("check the URL"));
        }
        Ok(said)
    };
    git(&["init", "--quiet"])?;
    git(&["fetch", "--quiet", "--depth", "1", "--", url, revision.unwrap_or("HEAD")])?;
    git(&["checkout", "--quiet", "FETCH_HEAD"])?;
    git(&["rev-parse", "HEAD"])
}

/// A link inside the plugin is copied as what it leads to. Any other is refused.
fn copy_tree(root: &Path, from: &Path, to: &Path, room: &mut u64) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let path = entry.path();
        let target = to.join(entry.file_name());
        let refused = |why: &str| {
            io::Error::other(format!(
                "{} {why}",
                path.strip_prefix(root).unwrap_or(&path).display()
            ))
        };
        // The copy is under way in the data folder, which may be inside the plugin's.
        if entry.file_name() == ".git" || to.starts_with(&path) {
            continue;
        }
        // A link to a folder above itself would be copied for ever.
        let is_inside = |real: PathBuf| real.starts_with(root) && !from.starts_with(real);
        if !path.canonicalize().is_ok_and(is_inside) {
            return Err(refused("links to what is not in its folder"));
        }
        *room = room
            .checked_sub(path.metadata()?.len().max(4096))
            .ok_or_else(|| refused("takes it past the limit of 256 MiB"))?;
        if path.is_dir() {
            copy_tree(root, &path, &target, room)?;
        } else if path.is_file() {
            fs::copy(&path, target)?;
        }
    }
    Ok(())
}
