//! `bingo mcp`: the servers in the user's config.

use std::collections::BTreeMap;

use bingo_sdk::secrets::Masker;
use bingo_sdk::{Code, Error, Result, View};
use bingo_tools::{Mcp, McpServer, McpSignIn, mcp_login_name};
use clap::Subcommand;
use toml_edit::{Array, InlineTable, Table, value};

use super::callback::Callback;
use super::{login, say, warn};
use crate::config::origins::at;
use crate::config::{Config, Layer, Layers, edit, mcp};
use crate::places::Places;
use crate::{Options, assembly};

#[derive(Subcommand)]
pub(super) enum Task {
    /// Add a server to your config: NAME URL, or NAME -- COMMAND ARGS…
    Add {
        /// What its tools' names start with
        name: String,
        /// A variable for the command; repeatable
        #[arg(short, long, value_name = "NAME=VALUE")]
        env: Vec<String>,
        /// A header for the URL; repeatable
        #[arg(short = 'H', long, value_name = "NAME: VALUE")]
        header: Vec<String>,
        /// A URL, or a command and its arguments
        #[arg(required = true)]
        target: Vec<String>,
    },
    /// Start or reach each server of this folder, and say how that went
    List,
    /// Take a server out of your config
    Remove {
        /// The server
        name: String,
    },
    /// Sign in to a server with OAuth
    Login {
        /// The server
        name: String,
    },
    /// Remove a server's login from this machine
    Logout {
        /// The server
        name: String,
    },
}

pub(super) async fn run(task: Task, options: &Options) -> Result<()> {
    let places = Places::find(&options.env, &options.cwd)?;
    let file = places.config_file();
    let is_in_file =
        |name: &str| Ok::<_, Error>(at(&Layer::read(&file)?.table, &["mcp", name]).is_some());
    match task {
        Task::Add { name, .. } if is_in_file(&name)? => {
            let error =
                Error::new(Code::InvalidInput, format!("there is a server `{name}` already"));
            Err(error.hint("remove it first, or choose another name"))
        }
        Task::Add { name, env, header, target } => {
            edit::set_server(&file, &name, Some(describe(&target, &env, &header)?))?;
            say(&format!("Added {name} to {}. `bingo mcp list` tries it.", file.display()))
        }
        Task::Remove { name } if !is_in_file(&name)? => {
            let error =
                Error::new(Code::NotFound, format!("{} has no server `{name}`", file.display()));
            Err(error.hint("`bingo config mcp` shows which file has each server"))
        }
        Task::Remove { name } => {
            let login = named(&name, options, &places)?.url.as_deref().map(mcp_login_name);
            edit::set_server(&file, &name, None)?;
            let mut others = config(options, &places)?.mcp.into_values().filter_map(|it| it.url);
            // Another server at the same URL still needs the login.
            if let Some(login) = login
                && others.all(|url| mcp_login_name(&url) != login)
            {
                assembly::logins(&places).put(&login, None)?;
            }
            say(&format!("Removed {name}."))
        }
        Task::List => list(options, &places).await,
        Task::Login { name } => {
            let server = named(&name, options, &places)?;
            let callback = Callback::listen(server.oauth_port, "/callback").await?;
            let sign_in =
                McpSignIn::begin(server, &assembly::logins(&places), callback.redirect.as_str())
                    .await?;
            let address = callback.wait(sign_in.url(), &options.env).await?;
            sign_in.finish(&address).await?;
            say(&format!("Signed in to {name}."))
        }
        Task::Logout { name } => {
            let url = named(&name, options, &places)?.url.unwrap_or_default();
            login::forget(&mcp_login_name(&url), &name, &places).await
        }
    }
}

fn describe(target: &[String], env: &[String], headers: &[String]) -> Result<Table> {
    let wrong = |message: &str| {
        Error::new(Code::InvalidInput, message)
            .hint("write NAME URL -H 'NAME: VALUE', or NAME -e NAME=VALUE -- COMMAND ARGS…")
    };
    let pairs = |all: &[String], between: char| {
        let pair = |it: &String| {
            it.split_once(between)
                .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
        };
        all.iter()
            .map(pair)
            .collect::<Option<InlineTable>>()
            .ok_or_else(|| wrong(&format!("an option lacks its `{between}`")))
    };
    let is_url =
        |it: &str| ["http://", "https://"].iter().any(|start| it.to_lowercase().starts_with(start));
    let mut server = Table::new();
    match target {
        [url] if is_url(url) && env.is_empty() => {
            server.insert("url", value(url));
            server.insert("headers", value(pairs(headers, ':')?));
        }
        [command, args @ ..] if !is_url(command) && headers.is_empty() => {
            server.insert("command", value(command));
            server.insert("args", value(Array::from_iter(args)));
            server.insert("env", value(pairs(env, '=')?));
        }
        _ => return Err(wrong("a URL takes only headers, and a command takes none")),
    }
    server.retain(|_, item| !item.as_inline_table().is_some_and(InlineTable::is_empty));
    Ok(server)
}

/// The config of this folder, with its servers' variables filled in.
fn config(options: &Options, places: &Places) -> Result<Config> {
    let project = places.project(&options.cwd);
    let mut loaded = Layers::read(options, places)?.within(&project, &options.cwd)?;
    loaded.warnings.extend(mcp::expand(&mut loaded.config.mcp, &options.env, &project.root));
    for warning in &loaded.warnings {
        warn(&warning.explained());
    }
    Ok(loaded.config)
}

fn named(name: &str, options: &Options, places: &Places) -> Result<McpServer> {
    let found = config(options, places)?
        .mcp
        .into_iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, server)| server).ok_or_else(|| {
        Error::new(Code::NotFound, format!("there is no server `{name}`"))
            .hint("`bingo mcp list` names them")
    })
}

async fn list(options: &Options, places: &Places) -> Result<()> {
    let config = config(options, places)?;
    if config.mcp.is_empty() {
        return say("No MCP server is configured. Add one with `bingo mcp add`.");
    }
    let providers = assembly::providers(&config, &options.env, places, &options.cwd)?;
    let masker = Masker::new(&assembly::secrets(&options.env, &providers, &config, places));
    let env = assembly::inherited(&options.env, &providers, &config);
    let mcp = Mcp::new(config.mcp.clone(), env, Some(assembly::logins(places)));
    let probed =
        BTreeMap::from_iter(mcp.probe(&options.cwd, &|warning| warn(&warning.explained())).await);
    let row = |name: &String| {
        let mut state = match probed.get(name.as_str()) {
            Some(Ok(1)) => "ready, with 1 tool".into(),
            Some(Ok(tools)) => format!("ready, with {tools} tools"),
            Some(Err(why)) => format!("failed: {why}"),
            None => "disabled".into(),
        };
        masker.mask(&mut state);
        vec![name.clone(), state]
    };
    let header = ["server", "state"].map(String::from).into();
    say(View::Table { header, rows: config.mcp.keys().map(row).collect() }.to_string().trim_end())
}
