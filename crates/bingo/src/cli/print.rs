//! `bingo --print`.

use std::future::pending;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bingo_client::goal::Goal;
use bingo_sdk::text::{decode, inert};
use bingo_sdk::{
    Code, Error, Host, Input, OpenOptions, Origin, Part, Result, Selector, Spec, limits,
};
use bingo_surface_print::{Ending, Job, OnQuestion, Report};
use futures::{FutureExt, StreamExt, stream};
use serde_json::Value;
use tokio::io::{AsyncWrite, sink, stderr};
use tokio::sync::watch;
use tokio::time::timeout;

use super::arguments::{Main, RunFormat};
use super::signals::{self, Signals};
use super::{detach, output, prompt, say, shut_down, stored, warn};
use crate::Options;
use crate::join::warning_host;

/// How long `--detach` waits for the provider, so that a wrong key is reported to its caller.
const FIRST_RESPONSE: Duration = Duration::from_secs(1);

pub(super) async fn run(
    main: Main,
    mut options: Options,
    report: watch::Sender<Report>,
) -> Result<Ending> {
    options.is_unattended = on_question(&main) != OnQuestion::Wait;
    let cwd = options.cwd.clone();
    let selector = match &main.resume {
        Some(Some(id)) => Selector::ById { id: stored::resumed(&options, id).await? },
        Some(None) => return Err(no_id()),
        None if main.continue_ => Selector::Latest { cwd },
        None => Selector::Create { spec: Spec { cwd, ..Spec::default() } },
    };
    let cwd = options.cwd.clone();
    let host = warning_host(options, warn)?;
    // `/help` is answered without a session, which would need a model and so a key.
    if matches!(selector, Selector::Create { .. }) && asks_for_help(&main) {
        let help = bingo_plugins::help(host.catalog(None).await?.commands);
        say(&inert(&help.to_string()))?;
        return Ok(Ending::Done);
    }
    print_on(&*host, selector, &main, cwd, report).await
}

fn asks_for_help(main: &Main) -> bool {
    let [word] = &main.prompt[..] else { return false };
    let prints_text = matches!(main.output_format, None | Some(RunFormat::Text));
    prints_text && word.trim().eq_ignore_ascii_case("/help")
}

fn on_question(main: &Main) -> OnQuestion {
    main.on_question.unwrap_or(if main.detach { OnQuestion::Wait } else { OnQuestion::Deny })
}

pub(super) fn no_id() -> Error {
    Error::new(Code::InvalidInput, "with --print, --resume needs an id")
        .hint("`bingo sessions list` shows the ids; --continue takes the latest")
}

pub(super) async fn print_on(
    host: &dyn Host,
    selector: Selector,
    main: &Main,
    cwd: PathBuf,
    report: watch::Sender<Report>,
) -> Result<Ending> {
    if main.detach && main.output_format.is_some_and(|format| format != RunFormat::Text) {
        let error =
            Error::new(Code::InvalidInput, "with --detach, only the session's id is printed");
        return Err(error.hint("leave out --output-format; `bingo log ID` shows the session later"));
    }
    let schema = main.json_schema.as_deref().map(read_schema).transpose()?;
    let mut open = OpenOptions::new(Origin::user(Origin::HEADLESS));
    open.fallback_cwd = Some(cwd);
    let mut signals = signals::listen_with_deadline()?;
    let (input, skipped) = tokio::select! {
        read = prompt::read(&main.prompt, main.until.is_some(), host) => read?,
        _ = signals.next() => return Ok(Ending::Interrupted),
    };
    let input = task(input, main, &selector)?;
    let mut job = Job::new(selector, open, input, main.format(None));
    job.terminal = io::stdout().is_terminal();
    job.until.clone_from(&main.until);
    job.schema = schema;
    job.on_question = on_question(main);
    job.report = report.clone();

    // Such work is meant to outlast its process, so only a person's Ctrl-C interrupts it.
    let is_lasting =
        job.until.is_some() || job.input.is_none() || job.on_question == OnQuestion::Wait;
    let mut shutdowns = stream::pending().boxed();
    if is_lasting {
        signals = signals::listen_for(&[signals::INTERRUPT])?;
        shutdowns = signals::listen_for(&[signals::TERMINATE, signals::HANG_UP])?;
    }
    let late_data = skipped.late_data().shared();
    let interrupts = stream::select(signals, late_data.clone().map(drop).into_stream());
    let is_quiet = main.detach || main.output_format == Some(RunFormat::Result);
    let stdout = if is_quiet { Box::new(sink()) } else { output::stdout() };
    let mut is_detached = false;
    let leave = async {
        if main.detach {
            leave_once_started(report.subscribe()).await?;
            is_detached = true;
        }
        pending().await
    };
    let ending = tokio::select! {
        biased;
        ending = finish(host, job, stdout, interrupts.boxed()) => ending,
        failure = leave => failure,
        _ = shutdowns.next() => {
            shut_down(host).await;
            Ok(Ending::Interrupted)
        }
    };
    if main.detach && !is_detached && report.borrow().is_accepted {
        say_id(&report.borrow())?;
    }
    late_data.now_or_never().map_or(ending, Err)
}

/// With no prompt, the task is to pass the check of `--until`. With no check either, a stored
/// session goes on with the work that it had begun.
fn task(input: Option<Input>, main: &Main, selector: &Selector) -> Result<Option<Input>> {
    let is_command = match &input {
        Some(Input::Text { text, .. }) => {
            ["/goal", "!"].iter().any(|start| text.trim_start().starts_with(start))
        }
        _ => false,
    };
    match (input, &main.until) {
        (_, Some(_)) if is_command => {
            Err(Error::new(Code::InvalidInput, "--until needs a task for the model")
                .hint("leave out the /goal or the !"))
        }
        (None, Some(check)) => {
            let parts = vec![Part::text(Goal::new("", Some(check), true, 0).objective)];
            Ok(Some(Input::Parts { parts, steer: false }))
        }
        (None, None) if matches!(selector, Selector::Create { .. }) => {
            Err(Error::new(Code::InvalidInput, "the prompt is empty")
                .hint("give one as an argument or on stdin: bingo -p \"fix the failing test\""))
        }
        (input, _) => Ok(input),
    }
}

async fn leave_once_started(mut report: watch::Receiver<Report>) -> Result<()> {
    // The caller keeps the sender, so neither wait can fail.
    let _ = report.wait_for(|report| report.is_accepted).await;
    let _ = timeout(FIRST_RESPONSE, report.wait_for(|report| report.is_under_way)).await;
    say_id(&report.borrow())?;
    detach::leave()
}

fn say_id(report: &Report) -> Result<()> {
    report.session.map_or(Ok(()), |session| say(&session.to_string()))
}

fn read_schema(file: &Path) -> Result<Value> {
    let wrong = |why: &dyn std::fmt::Display| {
        Error::new(Code::InvalidInput, format!("--json-schema {:.200}: {why}", file.display()))
            .hint("name a file that holds one JSON Schema")
    };
    let mut bytes = Vec::new();
    let most = limits::PLUGIN_PAYLOAD / 2;
    std::fs::File::open(file)
        .and_then(|file| file.take(most as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| wrong(&error))?;
    if bytes.len() > most {
        return Err(wrong(&format!("it is past the limit of {} KiB", most >> 10)));
    }
    let text = decode(&bytes).map_err(|why| wrong(&why))?;
    limits::check_nesting(text.as_bytes()).map_err(|error| wrong(&error))?;
    let schema = serde_json::from_str(&text).map_err(|error| wrong(&error))?;
    bingo_plugins::check_schema(&schema).map_err(|error| wrong(&error))?;
    Ok(schema)
}

/// Runs `job`, and leaves no session open and no command running.
pub(super) async fn finish(
    host: &dyn Host,
    job: Job,
    output: impl AsyncWrite,
    signals: Signals,
) -> Result<Ending> {
    let ending = bingo_surface_print::run(host, job, output, stderr(), signals).await;
    shut_down(host).await;
    ending
}
