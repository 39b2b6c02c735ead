//! The `bingo` command. It exits with 0 if done, 1 if it failed, 2 for a mistake in its arguments
//! or config, 3 if the model gave no whole answer, and 130 if interrupted.

mod acp;
mod arguments;
mod chat;
mod config;
mod connect;
mod copilot;
mod demo;
mod doctor;
mod follow;
mod leaving;
mod listen;
mod logging;
mod output;
mod prompt;
mod reference;
mod rules;
mod sessions;
mod signals;
mod stored;
mod token;
mod trust;
mod tui;
mod worktree;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use bingo_sdk::{Code, Error, Host, OpenOptions, Origin, Result, Selector, Spec};
use bingo_surface_print::{Ending, Format, Job, inert};
use futures::{FutureExt, StreamExt, stream};
use tokio::io::{AsyncWrite, stderr, stdin, stdout};
use tokio::runtime::Builder;

use self::arguments::{Command, Main};
use self::signals::Signals;
use crate::join::warning_host;
use crate::storage::Storage;
use crate::{Environment, Options};

/// How long sessions get to close.
const CLOSING_LIMIT: Duration = Duration::from_secs(3);

/// Runs the command line `arguments`, whose first is the program's name.
pub fn main(arguments: Vec<OsString>, env: Environment) -> ExitCode {
    let (main, command) = match arguments::parse(&arguments) {
        Ok(parsed) => parsed,
        Err(usage) => {
            let _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
        }
    };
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

fn report(error: &Error) -> u8 {
    let hint = error.hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
    warn(&format!("{error}{hint}"));
    match error.code {
        Code::Config | Code::InvalidInput | Code::NotFound | Code::Limit => 2,
        _ => 1,
    }
}

async fn run(main: Main, command: Option<Command>, env: Environment) -> Result<Ending> {
    signals::survive_file_size_limit()?;
    let cwd = std::env::current_dir().map_err(|error| {
        Error::new(Code::NotFound, format!("cannot use the current folder: {error}"))
            .hint("change to a folder that exists")
    })?;
    let mut options = Options::new(env, cwd);
    main.flags.apply(&mut options)?;
    logging::start(&options, command.is_none() && !main.print && !main.copilot.headless)?;
    match command {
        None if main.copilot.headless => copilot::run(main.copilot, options).await?,
        None if main.connect.url.is_some() => return connect::run(main, options).await,
        None if main.print => return worktree::within(main, options, print).await,
        None => return worktree::within(main, options, tui::run).await,
        Some(Command::Acp { flags }) => {
            flags.apply(&mut options)?;
            return acp::run(options).await;
        }
        Some(Command::Chat { flags }) => {
            flags.apply(&mut options)?;
            return chat::run(options).await;
        }
        Some(Command::Demo) => return demo::run(&options.env).await,
        Some(Command::Serve { flags, stdio, listen }) => {
            flags.apply(&mut options)?;
            return if stdio { serve(options).await } else { listen::run(listen, options).await };
        }
        Some(Command::Log { id, output_format, facts, follow }) => {
            let format = output_format.or(main.output_format).map_or(Format::Text, Format::from);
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
            let format = output_format.or(main.output_format).map_or(Format::Text, Format::from);
            return sessions::run(task, format, options).await;
        }
        Some(Command::Rules { task, output_format }) => {
            let format = output_format.or(main.output_format).map_or(Format::Text, Format::from);
            return rules::run(task, format, &options).await;
        }
        Some(Command::Completions { shell }) => say(reference::completions(shell).trim_end())?,
        Some(Command::Man { folder }) => reference::man_pages(&folder)?,
        Some(Command::Doctor { output_format, flags }) => {
            let format = output_format.or(main.output_format).map_or(Format::Text, Format::from);
            flags.apply(&mut options)?;
            return doctor::run(format, &options).await;
        }
        Some(Command::Config { key, output_format, flags }) => {
            let format = output_format.or(main.output_format).map_or(Format::Text, Format::from);
            flags.apply(&mut options)?;
            let flags = main.flags.settings().chain(flags.settings()).collect();
            config::run(key.as_deref(), flags, format, &options)?;
        }
        Some(Command::Schema) => say(&format!("{:#}", bingo_surface_rpc::schema()))?,
        Some(Command::Trust { folder, revoke }) => say(&trust::run(&options, &folder, !revoke)?)?,
    }
    Ok(Ending::Done)
}

async fn print(main: Main, options: Options) -> Result<Ending> {
    let cwd = options.cwd.clone();
    let selector = match &main.resume {
        Some(Some(id)) => Selector::ById { id: stored::resumed(&options, id).await? },
        Some(None) => return Err(no_id()),
        None if main.continue_ => Selector::Latest { cwd },
        None => Selector::Create { spec: Spec { cwd, ..Spec::default() } },
    };
    let cwd = options.cwd.clone();
    print_on(&*warning_host(options, warn)?, selector, &main, cwd).await
}

fn no_id() -> Error {
    Error::new(Code::InvalidInput, "with --print, --resume needs an id")
        .hint("`bingo sessions list` shows the ids; --continue takes the latest")
}

async fn print_on(
    host: &dyn Host,
    selector: Selector,
    main: &Main,
    cwd: PathBuf,
) -> Result<Ending> {
    let mut open = OpenOptions::new(Origin::user(Origin::HEADLESS));
    open.fallback_cwd = Some(cwd);
    let mut signals = signals::listen_with_deadline()?;
    let (input, skipped) = tokio::select! {
        read = prompt::read(&main.prompt, host) => read?,
        _ = signals.next() => return Ok(Ending::Interrupted),
    };
    let format = main.output_format.map_or(Format::Text, Format::from);
    let job = Job { selector, options: open, input, format, terminal: io::stdout().is_terminal() };
    let late_data = skipped.late_data().shared();
    let interrupts = stream::select(signals, late_data.clone().map(drop).into_stream());
    let ending = finish(host, job, output::stdout(), interrupts.boxed()).await;
    late_data.now_or_never().map_or(ending, Err)
}

/// Runs `job`, and leaves no session open and no command running.
async fn finish(
    host: &dyn Host,
    job: Job,
    output: impl AsyncWrite,
    signals: Signals,
) -> Result<Ending> {
    let ending = bingo_surface_print::run(host, job, output, stderr(), signals).await;
    let _ = tokio::time::timeout(CLOSING_LIMIT, host.shutdown()).await;
    ending
}

async fn serve(options: Options) -> Result<Ending> {
    let (host, mut signals) = (warning_host(options, warn)?, signals::listen_with_deadline()?);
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
