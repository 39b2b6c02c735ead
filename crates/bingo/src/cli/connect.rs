//! `bingo --connect`: the terminal UI or `--print`, with sessions that a server runs.

use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{Code, Error, Host, Result, Selector, Spec};
use bingo_surface_print::{Ending, Report};
use bingo_surface_rpc::Remote;
use clap::{Args, Id};
use tokio::sync::watch;

use super::arguments::{Flags, Main};
use super::{print, stored, token, tui};
use crate::Options;

#[derive(Args)]
#[command(next_help_heading = "Using a server")]
pub(super) struct Connect {
    /// Use the sessions of `bingo serve --listen`, whose session options hold, but for --model
    #[arg(long = "connect", id = "connect", value_name = "URL")]
    #[arg(conflicts_with_all = the_servers_flags())]
    pub(super) url: Option<String>,
    /// Read the server's token from this file [default: $BINGO_TOKEN]
    #[arg(long, value_name = "FILE", requires = "connect")]
    token_file: Option<PathBuf>,
    /// The project's folder on the server [default: the path of this folder]
    #[arg(long, value_name = "DIR", requires = "connect")]
    cwd: Option<PathBuf>,
}

fn the_servers_flags() -> Vec<Id> {
    let flags = Flags::augment_args(clap::Command::new("flags"));
    flags.get_arguments().map(|flag| flag.get_id().clone()).filter(|id| id != "model").collect()
}

pub(super) async fn run(
    main: Main,
    options: Options,
    report: watch::Sender<Report>,
) -> Result<Ending> {
    let Connect { url, token_file, cwd } = &main.connect;
    let token = token::given(token_file.as_deref(), &options)?.ok_or_else(|| {
        Error::new(Code::Config, "--connect needs the server's token")
            .hint("set BINGO_TOKEN, or give --token-file")
    })?;
    let host = Arc::new(Remote::new(url.as_deref().unwrap_or_default(), token)?);
    let cwd = cwd.clone().map_or_else(|| stored::here(&options), Ok)?;
    let model = options.session.model.clone();
    if model.is_some() && (main.continue_ || main.resume.is_some()) {
        let message = "with --connect, --model is for a new session alone";
        return Err(Error::new(Code::InvalidInput, message).hint("in the session, use /model"));
    }
    let selector = match &main.resume {
        Some(Some(id)) => Some(Selector::ById { id: stored::find_among(host.list(), id).await? }),
        Some(None) => None,
        None if main.continue_ => Some(Selector::Latest { cwd: cwd.clone() }),
        None => {
            Some(Selector::Create { spec: Spec { cwd: cwd.clone(), model, ..Spec::default() } })
        }
    };
    if main.print {
        print::print_on(&*host, selector.ok_or_else(print::no_id)?, &main, cwd, report).await
    } else {
        tui::connected(host, selector, &main, &options, cwd).await
    }
}
