//! The `bingo` command. It exits with 0 if done, 1 if it failed, 2 for a mistake in its arguments
//! or config, 3 if the model gave no whole answer, and 130 if interrupted.

mod acp;
mod answer;
mod arguments;
mod callback;
mod chat;
mod config;
mod connect;
mod copilot;
mod demo;
mod detach;
mod doctor;
mod follow;
mod leaving;
mod listen;
mod logging;
mod login;
mod mcp;
mod models;
mod output;
mod plugin;
mod print;
mod prompt;
mod reference;
mod rules;
mod serving;
mod sessions;
mod signals;
mod stored;
mod telemetry;
mod token;
mod trust;
mod tui;
mod web;
mod worktree;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::pin::pin;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use bingo_sdk::{Code, Error, Host, Result};
use bingo_surface_print::{Ending, Report, inert, json_line};
use futures::StreamExt;
use tokio::io::{stdin, stdout};
use tokio::runtime::Builder;
use tokio::sync::watch;

use self::arguments::{Command, Main, RunFormat};
use crate::join::warning_host;
use crate::storage::Storage;
use crate::{Environment, Options};

/// How long sessions get to close.
const CLOSING_LIMIT: Duration = Duration::from_secs(3);

/// Runs the command line `arguments`, whose first is the program's name.
pub fn main(arguments: Vec<OsString>, mut env: Environment) -> ExitCode {
    let (main, command) = match arguments::parse(&arguments) {
        Ok(parsed) => parsed,
        Err(usage) => {
            let _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
        }
    };
    if !detach::adopt(&mut env) && may_detach(&main, command.as_ref()) {
        return ExitCode::from(detach::launch(&arguments).unwrap_or_else(|error| report(&error)));
    }
    let runtime = match &command {
        // The UI keeps this thread to itself. While one worker blocks, the other runs its timers.
        None if !main.print => Builder::new_multi_thread().worker_threads(2).enable_all().build(),
        Some(Command::Serve { stdio: false, .. } | Command::Chat { .. }) => {
            Builder::new_multi_thread().enable_all().build()
        }
        _ => Builder::new_current_thread().enable_all().build(),
    };
    let ending = runtime.map_err(|error| io_failure("start", &error)).and_then(|runtime| {
        let ending = runtime.block_on(run(main, command, env));
        // Dropping it would wait for a read of stdin, which may never return.
        runtime.shutdown_background();
        ending
    });
    ExitCode::from(ending.map_or_else(|error| report(&error), Ending::exit_code))
}

fn may_detach(main: &Main, command: Option<&Command>) -> bool {
    match command {
        None if main.print => main.detach,
        None => !main.copilot.headless && main.connect.url.is_none() && io::stdin().is_terminal(),
        Some(command) => matches!(command, Command::Answer { .. }),
    }
}

fn report(error: &Error) -> u8 {
    let hint = error.hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
    warn(&format!("{error}{hint}"));
    match error.code {
        Code::Config | Code::InvalidInput | Code::NotFound | Code::Limit => 2,
        _ => 1,
    }
}

/// With `--output-format result`, the object is printed however the run ends.
async fn run(main: Main, command: Option<Command>, env: Environment) -> Result<Ending> {
    let report = watch::Sender::default();
    let started = Instant::now();
    let prints_result = main.print && main.output_format == Some(RunFormat::Result);
    let ending = dispatch(main, command, env, report.clone()).await;
    if prints_result {
        if let Err(error) = &ending {
            report.send_modify(|report| report.error = Some(error.clone()));
        }
        let result =
            report.borrow().to_json(*ending.as_ref().unwrap_or(&Ending::Failed), started.elapsed());
        say(&json_line(&result))?;
    }
    ending
}

async fn dispatch(
    main: Main,
    command: Option<Command>,
    env: Environment,
    report: watch::Sender<Report>,
) -> Result<Ending> {
    signals::survive_file_size_limit()?;
    let cwd = std::env::current_dir().map_err(|error| {
        Error::new(Code::NotFound, format!("cannot use the current folder: {error}"))
            .hint("change to a folder that exists")
    })?;
    let mut options = Options::new(env, cwd);
    main.flags.apply(&mut options)?;
    logging::start(&options, command.is_none() && !main.print && !main.copilot.headless)?;
    options.telemetry = telemetry::plugin(&options.env).await?;
    match command {
        None if main.copilot.headless => copilot::run(main.copilot, options).await?,
        None if main.connect.url.is_some() => return connect::run(main, options, report).await,
        None if main.print => {
            return worktree::within(main, options, async |main, options| {
                print::run(main, options, report).await
            })
            .await;
        }
        None => return worktree::within(main, options, tui::run).await,
        Some(Command::Acp { flags }) => {
            flags.apply(&mut options)?;
            return acp::run(options).await;
        }
        Some(Command::Chat { flags }) => {
            flags.apply(&mut options)?;
            return chat::run(options).await;
        }
        Some(Command::Answer { id, answer }) => {
            return answer::run(&id, &answer.join(" "), options).await;
        }
        Some(Command::Web { task: Some(task), .. }) => web::manage(task, &options)?,
        Some(Command::Web { task: None, listen, url, flags }) => {
            flags.apply(&mut options)?;
            return web::run(listen, url, options).await;
        }
        Some(Command::Demo) => return demo::run(&options.env),
        Some(Command::Serve { flags, stdio, listen }) => {
            flags.apply(&mut options)?;
            return if stdio { serve(options).await } else { listen::run(listen, options).await };
        }
        Some(Command::Log { id, output_format, facts, follow }) => {
            let format = main.format(output_format);
            let storage = Storage::of(&options)?;
            let store = storage.store();
            let session = stored::named_or_latest(&*store, id.as_deref(), &options).await?;
            if facts {
                return rules::facts(&*store, session).await.map(|()| Ending::Done);
            }
            let children = store.descendants(session).await?;
            if follow {
                return follow::run(storage, session, &children, format).await;
            }
            bingo_surface_print::log(store.read(session, 0), &children, format, stdout()).await?;
        }
        Some(Command::Sessions { task, output_format }) => {
            let format = main.format(output_format);
            return sessions::run(task, format, options).await;
        }
        Some(Command::Rules { task, output_format }) => {
            let format = main.format(output_format);
            return rules::run(task, format, &options).await;
        }
        Some(Command::Completions { shell }) => say(reference::completions(shell).trim_end())?,
        Some(Command::Man { folder }) => reference::man_pages(&folder)?,
        Some(Command::Doctor { output_format, flags }) => {
            let format = main.format(output_format);
            flags.apply(&mut options)?;
            return doctor::run(format, &options).await;
        }
        Some(Command::Config { key, output_format, flags }) => {
            let format = main.format(output_format);
            flags.apply(&mut options)?;
            let flags = main.flags.settings().chain(flags.settings()).collect();
            config::run(key.as_deref(), flags, format, &options)?;
        }
        Some(Command::Login { provider }) => login::login(provider, &options).await?,
        Some(Command::Logout { provider }) => login::logout(&provider, &options).await?,
        Some(Command::Plugin { task }) => plugin::run(task, &options)?,
        Some(Command::Mcp { task }) => mcp::run(task, &options).await?,
        Some(Command::Models { refresh: Some(source), .. }) => {
            models::refresh(&source, &options).await?
        }
        Some(Command::Models { word, output_format, .. }) => {
            models::list(word.as_deref(), main.format(output_format), &options).await?;
        }
        Some(Command::Schema) => say(&format!("{:#}", bingo_surface_rpc::schema()))?,
        Some(Command::Trust { folder, revoke }) => say(&trust::run(&options, &folder, !revoke)?)?,
    }
    Ok(Ending::Done)
}

async fn serve(options: Options) -> Result<Ending> {
    let host = warning_host(options, warn)?;
    let mut signals = signals::listen_with_deadline()?;
    let mut ending = Ending::Done;
    let stop = async {
        signals.next().await;
        ending = Ending::Interrupted;
    };
    match bingo_surface_rpc::serve(host, stdin(), stdout(), pin!(stop)).await {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(io_failure("serve", &error)),
        _ => Ok(ending),
    }
}

/// Closes the sessions, and waits for that no longer than [`CLOSING_LIMIT`].
async fn shut_down(host: &dyn Host) {
    let _ = tokio::time::timeout(CLOSING_LIMIT, host.shutdown()).await;
}

/// Writes a line to stdout. A reader that has left is no error.
fn say(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{}", inert(text)) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(io_failure("write to stdout", &error))
        }
        _ => Ok(()),
    }
}

fn warn(text: &str) {
    let _ = writeln!(io::stderr(), "bingo: {}", inert(text));
}

fn io_failure(action: &str, error: &io::Error) -> Error {
    Error::new(Code::Io, format!("cannot {action}: {error}"))
}
