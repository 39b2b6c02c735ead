//! `bingo plugin`: installing plugins in the `.claude-plugin` layout.

mod scaffold;
mod source;

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use bingo_plugins::{Library, SearchPaths};
use bingo_sdk::{Code, Error, Result, View};
use bingo_tools::McpServer;
use clap::Subcommand;

use self::source::{ORIGIN, Origin};
use super::trust::read_answer;
use super::{io_failure, say, warn};
use crate::Options;
use crate::config::edit;
use crate::config::imported::Imported;
use crate::places::Places;

#[derive(Subcommand)]
pub(super) enum Task {
    /// Show what a plugin will run, and install it
    Add {
        /// A folder, a git URL, or OWNER/REPO on GitHub
        source: String,
        /// Which plugin, if the source is a marketplace
        entry: Option<String>,
        /// Install it with nobody to ask
        #[arg(short, long)]
        yes: bool,
    },
    /// List the installed plugins
    List,
    /// Install a plugin's present version, from where it came
    Update {
        /// The plugin
        name: String,
        /// Install it with nobody to ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Remove a plugin
    Remove {
        /// The plugin
        name: String,
    },
    /// Write a working plugin into a new folder
    New {
        /// The folder, whose name is the plugin's
        folder: PathBuf,
    },
}

pub(super) fn run(task: Task, options: &Options) -> Result<()> {
    let places = Places::find(&options.env, &options.cwd)?;
    match task {
        Task::Add { source, entry, yes } => {
            install(Origin::new(&source, entry, &options.cwd)?, None, yes, &places, options)
        }
        Task::Update { name, yes } => {
            let (name, folder) = installed(&name, &places)?;
            install(Origin::of(&folder)?, Some(&name), yes, &places, options)
        }
        Task::Remove { name } => {
            let (name, _) = installed(&name, &places)?;
            fs::remove_dir_all(places.plugins_folder().join(&name))
                .map_err(|error| io_failure("remove the plugin", &error))?;
            say(&format!("Removed {name}."))
        }
        Task::List if places.plugins().is_empty() => {
            say("No plugin is installed. Add one with `bingo plugin add`.")
        }
        Task::List => {
            let row = |(name, folder): (String, PathBuf)| {
                vec![name, Origin::of(&folder).map(|it| it.to_string()).unwrap_or_default()]
            };
            let header = ["plugin", "from"].map(String::from).into();
            let rows = places.plugins().into_iter().map(row).collect();
            say(View::Table { header, rows }.to_string().trim_end())
        }
        Task::New { folder } => scaffold::write(&options.cwd.join(folder)),
    }
}

fn installed(name: &str, places: &Places) -> Result<(String, PathBuf)> {
    let found = places.plugins().into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        Error::new(Code::NotFound, format!("no plugin `{name:.100}` is installed"))
            .hint("`bingo plugin list` names them")
    })
}

/// What is shown is the very copy that is installed. `replaced` is the plugin that it updates.
fn install(
    mut origin: Origin,
    replaced: Option<&str>,
    yes: bool,
    places: &Places,
    options: &Options,
) -> Result<()> {
    let failed = |error: io::Error| io_failure("install the plugin", &error);
    let all = places.plugins_folder();
    let _lock = edit::lock(&all).map_err(failed)?;
    let scratch = tempfile::Builder::new()
        .prefix(".")
        .tempdir_in(all.canonicalize().map_err(failed)?)
        .map_err(failed)?;
    let copy = scratch.path().join("plugin");
    let name = origin.fetch(&copy, &options.env)?;
    if replaced.is_none() && installed(&name, places).is_ok() {
        let error = Error::new(Code::InvalidInput, format!("{name} is installed already"));
        return Err(error.hint(format!("run: bingo plugin update {name}")));
    } else if replaced.is_some_and(|replaced| replaced != name) {
        let error = Error::new(Code::InvalidInput, format!("the plugin is now named {name}"));
        return Err(error.hint("remove it, and add it again"));
    }
    say(&format!("{name}, from {origin}:\n{}", describe(&name, &copy)))?;
    if !yes && !io::stdin().is_terminal() {
        return Err(Error::new(Code::InvalidInput, "nobody can be asked, so it is not installed")
            .hint("add --yes"));
    } else if !yes && !matches!(read_answer("Install it? [y/N] ")?.as_deref(), Some("y" | "yes")) {
        return say("It is not installed.");
    }
    fs::write(copy.join(ORIGIN), format!("{:#}\n", serde_json::json!(origin))).map_err(failed)?;
    if replaced.is_some() {
        fs::rename(all.join(&name), scratch.path().join("old")).map_err(failed)?;
    }
    fs::rename(copy, all.join(&name)).map_err(failed)?;
    say(&format!("Installed {name}. Sessions that open from now on have it."))
}

fn describe(name: &str, folder: &Path) -> String {
    let mut imported = Imported::default();
    imported.add_plugin(name, folder);
    let library = Library::read(&SearchPaths {
        config: Path::new("/dev/null"),
        home: None,
        project: &[],
        plugins: &[(name.into(), folder.into())],
        is_trusted_with: &|_| true,
        withheld: &|_| None,
    });
    for warning in imported.warnings.iter().chain(library.warnings()) {
        warn(&warning.message.replace(&*folder.to_string_lossy(), name));
    }
    let [agents, skills, commands] = library.counts();
    let mut lines = vec![format!("has {commands} commands, {skills} skills and {agents} agents")];
    lines.extend(imported.hooks.iter().map(ToString::to_string));
    lines.extend(imported.servers.values().map(describe_server));
    if lines.len() > 1 {
        lines.push("Hooks and servers run as you, outside the sandbox.".into());
    }
    lines.extend(imported.unused);
    let text = String::from_iter(lines.iter().map(|line| format!("  {line}\n")));
    text.replace(&*folder.to_string_lossy(), name)
}

fn describe_server(server: &McpServer) -> String {
    if let Some(command) = &server.command {
        let variables = server.env.iter().map(|(name, value)| format!("{name}={value} "));
        let variables = String::from_iter(variables);
        return format!("starts the MCP server: {variables}{command} {}", server.args.join(" "));
    }
    let url = server.url.as_deref().unwrap_or_default();
    let headers = server.headers.iter().map(|(name, value)| format!(", with {name}: {value}"));
    format!("reaches the MCP server: {url}{}", String::from_iter(headers))
}
