//! Where bingo's files are: the user's by XDG or `BINGO_HOME`, and a project's by its root.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bingo_plugins::{Library, SearchPaths};
use bingo_sdk::{BlobId, Code, Error, Result};

use crate::Environment;

pub(crate) const PROJECT_CONFIG: &str = ".bingo/config.toml";
pub(crate) const MCP_CONFIG: &str = ".mcp.json";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Places {
    /// Holds `config.toml` and `AGENTS.md`.
    pub(crate) config: PathBuf,
    /// Holds the sessions.
    pub(crate) data: PathBuf,
    pub(crate) home: Option<PathBuf>,
}

impl Places {
    pub(crate) fn find(env: &Environment, cwd: &Path) -> Result<Self> {
        let path = |name: &str| env.get(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let home = path("HOME");
        if let Some(both) = path("BINGO_HOME").map(|both| cwd.join(both)) {
            return Ok(Self { config: both.clone(), data: both, home });
        }
        let xdg = |name, default| {
            // The XDG specification says to ignore a relative path.
            let base = path(name).filter(|base| base.is_absolute());
            let base = base.or_else(|| Some(home.as_ref()?.join(default))).ok_or_else(|| {
                Error::new(Code::Config, "HOME is not set, so bingo has nowhere to keep its files")
                    .hint("set HOME or BINGO_HOME")
            });
            base.map(|base| base.join("bingo"))
        };
        let config = xdg("XDG_CONFIG_HOME", ".config")?;
        let data = xdg("XDG_DATA_HOME", ".local/share")?;
        Ok(Self { config, data, home })
    }

    pub(crate) fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub(crate) fn plugins_folder(&self) -> PathBuf {
        self.data.join("plugins")
    }

    /// Each installed plugin's name and folder, by name.
    pub(crate) fn plugins(&self) -> Vec<(String, PathBuf)> {
        let entries = fs::read_dir(self.plugins_folder()).into_iter().flatten().flatten();
        let named = entries.filter_map(|it| {
            Some((it.file_name().into_string().ok()?, it.path().canonicalize().ok()?))
        });
        let mut all = Vec::from_iter(
            named.filter(|(name, folder)| !name.starts_with('.') && folder.is_dir()),
        );
        all.sort();
        all
    }

    /// A repository's worktrees share it.
    pub(crate) fn memory_folder(&self, project: &Project) -> PathBuf {
        let root = project.repository().unwrap_or_else(|| project.root.clone());
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let hash = BlobId::of(root.as_os_str().as_encoded_bytes());
        self.data.join("memory").join(format!("{name:.64}-{:.12}", hash.as_str()))
    }

    pub(crate) fn catalog_file(&self) -> PathBuf {
        self.data.join("models.tsv")
    }

    /// The root is that of the repository. Outside one, it is the nearest folder with a config.
    pub(crate) fn project(&self, cwd: &Path) -> Project {
        let users = self.config_file().canonicalize().ok();
        // With `BINGO_HOME=~/.bingo`, the user's own config looks like a project's.
        let config_in = |folder: &Path| {
            let file = folder.join(PROJECT_CONFIG);
            (file.symlink_metadata().is_ok()
                && (users.is_none() || file.canonicalize().ok() != users))
                .then_some(file)
        };
        let root = (cwd.ancestors().find(|folder| folder.join(".git").exists()))
            .or_else(|| cwd.ancestors().find(|folder| config_in(folder).is_some()))
            .unwrap_or(cwd);
        let inside = cwd.ancestors().take_while(|folder| folder.starts_with(root));
        let mut folders: Vec<_> = inside.map(Path::to_owned).collect();
        folders.reverse();
        let configs = folders.iter().filter_map(|folder| config_in(folder)).collect();
        Project { root: root.to_owned(), folders, configs }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Project {
    pub(crate) root: PathBuf,
    /// From the root down to the session's folder.
    pub(crate) folders: Vec<PathBuf>,
    /// The config files in those folders, in the same order.
    pub(crate) configs: Vec<PathBuf>,
}

impl Project {
    /// A file's path from the root.
    pub(crate) fn name_of(&self, file: &Path) -> String {
        file.strip_prefix(&self.root).unwrap_or(file).to_string_lossy().into_owned()
    }

    /// If this is a git worktree: the root of its repository, or a bare repository's own folder.
    ///
    /// Any folder can hold a `.git` file that points anywhere, so the repository must point back.
    pub(crate) fn repository(&self) -> Option<PathBuf> {
        let read =
            |file: PathBuf| if file.is_file() { fs::read_to_string(file).ok() } else { None };
        let pointer = read(self.root.join(".git"))?;
        let own = self.root.join(pointer.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
        let back = own.join(read(own.join("gitdir"))?.trim());
        if back.parent()?.canonicalize().ok()? != self.root {
            return None;
        }
        let shared = own.parent().filter(|it| it.ends_with("worktrees"))?.parent()?;
        if shared.ends_with(".git") {
            return shared.parent().map(Path::to_owned);
        }
        shared.extension().is_some_and(|it| it == "git").then(|| shared.to_owned())
    }

    /// The folders of its repository that have files for bingo, but for those that git ignores.
    pub(crate) fn configured_folders(&self) -> Vec<PathBuf> {
        const NAMES: [&str; 7] =
            [".bingo", ".agents", ".claude", ".codex", MCP_CONFIG, "AGENTS.md", "CLAUDE.md"];

        // Outside a repository, a folder with a config is a project of its own.
        if !self.root.join(".git").exists() {
            return Vec::new();
        }
        let mut walk = ignore::WalkBuilder::new(&self.root);
        walk.hidden(false).parents(false).filter_entry(|entry| {
            entry.file_type().is_some_and(|kind| kind.is_dir())
                && entry.file_name() != ".git"
                && !entry.path().join(".git").exists()
        });
        let folders = walk.build().flatten().map(ignore::DirEntry::into_path);
        folders.filter(|folder| NAMES.iter().any(|name| folder.join(name).exists())).collect()
    }
}

/// `path` made absolute and free of links, if it is a folder.
pub(crate) fn folder(base: &Path, path: &Path) -> Result<PathBuf> {
    let found = base.join(path).canonicalize().and_then(|real| {
        if real.is_dir() { Ok(real) } else { Err(io::ErrorKind::NotADirectory.into()) }
    });
    found.map_err(|error| {
        Error::new(Code::NotFound, format!("cannot use the folder {}: {error}", path.display()))
            .hint("name a folder that exists")
    })
}

/// `path` as one word of a shell command.
pub(crate) fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        return text.into_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The named agents and the skills of the user and of `project`.
pub(crate) fn library(
    places: &Places,
    project: &Project,
    is_trusted_with: &dyn Fn(&str) -> bool,
    withheld: &dyn Fn(&Path) -> Option<&'static str>,
) -> Library {
    Library::read(&SearchPaths {
        config: &places.config,
        home: places.home.as_deref(),
        project: &project.folders,
        plugins: &places.plugins(),
        is_trusted_with,
        withheld,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(env: &[(&str, &str)]) -> Result<[PathBuf; 2]> {
        let env = env.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Places::find(&env, Path::new("/cwd")).map(|places| [places.config, places.data])
    }

    #[test]
    fn bingo_home_wins_over_xdg_which_wins_over_home() {
        let env = [("HOME", "/h"), ("XDG_DATA_HOME", "/d"), ("BINGO_HOME", "b")];
        assert_eq!(find(&env).unwrap(), ["/cwd/b", "/cwd/b"].map(Path::new));
        assert_eq!(find(&env[..2]).unwrap(), ["/h/.config/bingo", "/d/bingo"].map(Path::new));
        assert_eq!(find(&[]).unwrap_err().code, Code::Config);
    }

    #[test]
    fn empty_and_relative_xdg_variables_count_as_unset() {
        let env = [("HOME", "/h"), ("XDG_DATA_HOME", "d"), ("BINGO_HOME", "")];
        assert_eq!(
            find(&env).unwrap(),
            ["/h/.config/bingo", "/h/.local/share/bingo"].map(Path::new)
        );
    }

    #[test]
    fn a_path_with_spaces_or_quotes_stays_one_shell_word() {
        assert_eq!(shell_word(Path::new("/a/b-1.x")), "/a/b-1.x");
        assert_eq!(shell_word(Path::new("/it's $(x)")), r"'/it'\''s $(x)'");
    }
}
