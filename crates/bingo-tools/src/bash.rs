//! `bash`: one command line, of which nothing outlives the call or, in the background, the session.

mod capture;
mod confined;
mod exits;
mod job;
mod jobs;
mod prompts;
mod redraws;
mod reminder;
#[cfg(test)]
mod tests;
mod unreported;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, PipeWriter};
use std::num::NonZeroU64;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use bingo_sandbox::{ProcessTree, Profile};
use bingo_sdk::secrets::MASK;
use bingo_sdk::shell::program_folders;
use bingo_sdk::{
    CallKind, Effect, Label, Mode, Part, Preview, SessionInfo, SessionLink, ToolContext,
    ToolOutput, ToolResult, TypedTool, View,
};
use rustix::fs::Access;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::sleep;

use self::capture::{Capture, Pipe};
use self::confined::Confined;
use self::exits::Recorder;
use self::job::Job;
pub(crate) use self::jobs::Jobs;
use crate::Policy;
use crate::paths::Home;
use crate::policy::Level;
use crate::shell;
use crate::work::Outcome;

/// Time for a stopped command to clean up, as git does its lock. An interrupt allows a second.
const GRACE_WHEN_STOPPED: Duration = Duration::from_millis(400);
/// Time for the `tee` of `> >(tee log)` to finish, and for a daemon to leave the session.
const GRACE_AFTER_EXIT: Duration = Duration::from_millis(100);

/// Runs a prelude and then the line. They come in variables, which it does not pass on, since
/// `pgrep -f` and `pkill -f` would find their words in an argument.
/// The space keeps a line that starts with `-` from being an option of `eval`.
const RUN_LINE: &str = r#"__1=$_1 __2=$_2; unset _1 _2; eval "$__1"; eval " $__2""#;

const ENDS_WITH_ANSWER: &str = "This run ends with your answer, so it is killed as soon as you \
                                answer. If you need it to finish, call job with wait_s first.";

pub(crate) struct Bash {
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) home: Home,
    pub(crate) timeout_s: NonZeroU64,
    pub(crate) jobs: Jobs,
    /// It keeps hidden files out of what a line shows.
    pub(crate) policy: Arc<Policy>,
}

/// Run a command in a new shell with no terminal. What it leaves running is killed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    command: String,
    cwd: Option<String>,
    /// For over a few minutes
    timeout_s: Option<NonZeroU64>,
    /// In place of `&`. Its end is reported, so do not poll
    background: Option<bool>,
    /// Only if the sandbox refused. Give a reason
    unconfined: Option<bool>,
    reason: Option<String>,
}

/// A command that has just started.
struct Started {
    tree: ProcessTree,
    pipe: Pipe,
    recorder: Option<Recorder>,
    confined: Option<Confined>,
    /// Only a command that starts in the background has an input.
    stdin: Option<PipeWriter>,
}

/// What a command needs to start in the sandbox.
type Confinement = (Confined, Profile, BTreeMap<String, String>);

enum End {
    Exited(ExitStatus),
    TimedOut(NonZeroU64),
    Interrupted,
}

impl TypedTool for Bash {
    const NAME: &str = "bash";
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        Label::new(CallKind::Execute, input.line())
    }

    fn effects(&self, input: Input, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        if let Some(folder) = input.folder()
            && !self.home.resolve(&session.cwd, folder)?.is_dir()
        {
            return Err(format!("Not run: the cwd {folder:.200} is not a folder."));
        }
        let mut effects = self.effects_of(&input.line(), &session.cwd);
        if input.command.contains(MASK) && effects.iter().any(Effect::changes_something) {
            return Err(format!(
                "Not run: this command holds {MASK}, which stands for a secret that you were not \
                 shown. Use edit on the text around it."
            ));
        }
        let request = (input.unconfined == Some(true))
            .then(|| input.reason.as_deref().unwrap_or("no reason"));
        self.policy.place(&mut effects, request, session);
        Ok(effects)
    }

    async fn preview(&self, input: Input, context: &dyn ToolContext) -> Outcome<Option<Preview>> {
        input.check()?;
        let effects = context.proposal().map_or(&[][..], |call| &call.effects);
        let is_bare = effects.iter().any(|effect| matches!(effect, Effect::Unconfined { .. }));
        let title =
            if is_bare { "Run this command outside the sandbox" } else { "Run this command" };
        let mut preview = Preview::new(title, View::code("bash", input.line()));
        if input.background == Some(true) {
            preview.notes.push("It keeps running in the background.".into());
        }
        preview.notes.extend(input.timeout_s.map(|limit| format!("It may run for {limit} s.")));
        Ok(Some(preview))
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        input.check()?;
        let line = input.line();
        let screened = tokio::select! {
            biased;
            screened = self.policy.screen(&line, context.session()) => screened?,
            () = context.cancelled() => {
                return Ok(ToolResult::interrupted(ToolOutput::error("Interrupted before it ran.")));
            }
        };
        let mut result = self.execute(Input { command: screened.line, ..input }, context).await?;
        if let Some(note) = screened.note
            && let Some(Part::Text { text }) = result.output.parts.last_mut()
        {
            *text = append_note(std::mem::take(text), &note);
        }
        Ok(result)
    }
}

impl Input {
    fn folder(&self) -> Option<&str> {
        self.cwd.as_deref().filter(|folder| !["", ".", "./"].contains(folder))
    }

    /// The folder is part of the line, so that every gate and every person sees it.
    fn line(&self) -> String {
        let command = &self.command;
        let Some(folder) = self.folder() else { return command.clone() };
        // With `./`, neither a dash nor `CDPATH` can give the name another meaning.
        let (start, rest) = match folder.split_once('/') {
            _ if folder == "~" => ("~/", "."),
            Some(("~", rest)) => ("~/", rest),
            Some(("" | "." | "..", _)) => ("", folder),
            _ => ("./", folder),
        };
        let rest = shlex::try_quote(rest).unwrap_or(rest.into());
        if command.replace("&&", "").contains([';', '\n', '&', '#']) || command.contains("||") {
            format!("cd {start}{rest} || exit\n{command}")
        } else {
            format!("cd {start}{rest} && {command}")
        }
    }

    fn check(&self) -> Outcome<()> {
        if self.command.trim().is_empty() {
            return Err("The command is empty. Give one to run.".into());
        }
        Ok(())
    }
}

impl Bash {
    async fn execute(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        let cwd = &context.session().cwd;
        let is_background = input.background == Some(true);
        let mut confinement = self.confinement(context).await?;
        if is_background && let Some((confined, ..)) = &mut confinement {
            confined.ask_nobody();
        }
        let start = || {
            let recorder = self.recorder(&input.command, cwd, is_background);
            self.start(&input.command, cwd, recorder, confinement, is_background)
                .map_err(|error| cannot_start(&error, cwd))
        };
        if is_background {
            let job = Arc::new(Job::new(&input.command, context));
            let started = self.jobs.admit(&job, start)?;
            return Ok(self.launch(job, started, input.timeout_s, context).await.into());
        }

        let Started { mut tree, pipe, recorder, mut confined, stdin } = start()?;
        let waited = Mutex::default();
        let ask = async {
            match &mut confined {
                Some(confined) => confined.ask(context, &waited).await,
                None => std::future::pending().await,
            }
        };
        let mut capture = Capture::new(pipe);
        let timeout_s = input.timeout_s.or(Some(self.timeout_s));
        let ended = tokio::select! {
            ended = supervise(&mut tree, timeout_s, &waited, context.cancelled()) => Some(ended),
            () = self.jobs.sent_to_background(context) => None,
            never = ask => match never {},
            never = capture.follow(|tail| context.show_tail(tail)) => match never {},
        };
        let Some(ended) = ended else {
            if let Some(confined) = &mut confined {
                confined.ask_nobody();
            }
            let job = Arc::new(Job::new(&input.command, context));
            let (pipe, printed) = capture.hand_over();
            job.add_output(append_note(printed, "The user sent it to the background.").as_bytes());
            job.add_output(b"\n");
            self.jobs.adopt(&job);
            let started = Started { tree, pipe, recorder, confined, stdin };
            return Ok(self.launch(job, started, None, context).await.into());
        };
        let (end, had_stragglers) = ended
            .map_err(|error| format!("Lost track of the command: {error}. Check what it did."))?;
        drop(tree);

        let (mut text, omitted) = capture.finish();
        let refusals = confined.and_then(|it| it.note(&text, end.is_success()));
        for note in refusals.into_iter().chain(end.note(had_stragglers)) {
            text = append_note(text, &note);
        }
        // A check that was stopped has neither passed nor failed.
        let recorder = recorder.filter(|_| !matches!(end, End::Interrupted));
        let exits = recorder.as_ref().map(Recorder::exits).unwrap_or_default();
        let output = ToolOutput {
            is_error: !end.is_success(),
            exits,
            exit_code: end.failure_code(),
            ..ToolOutput::text(text)
        };
        Ok(ToolResult::from(output)
            .with_omitted(omitted)
            .with_interrupted(matches!(end, End::Interrupted)))
    }

    async fn launch(
        &self,
        job: Arc<Job>,
        started: Started,
        timeout_s: Option<NonZeroU64>,
        context: &dyn ToolContext,
    ) -> ToolOutput {
        let mut report = job.launch(started, timeout_s, context.link()).await;
        if report.is_running && self.jobs.end_with_answer(context.session()) {
            report.text = append_note(report.text, ENDS_WITH_ANSWER);
        }
        ToolOutput { is_error: report.has_failed, ..report.output() }
    }

    async fn confinement(&self, context: &dyn ToolContext) -> Outcome<Option<Confinement>> {
        let Some(call) = context.proposal() else { return Ok(None) };
        let level = self.policy.level(&call.effects, &call.session);
        show_status(&self.policy, &*context.link()).await;
        // What a person types here runs as in their own shell, except that `plan` still holds.
        let Some(level) = level.filter(|level| *level == Level::ReadOnly || !call.is_typed_here())
        else {
            return Ok(None);
        };
        let grant = self.policy.grant(level, &call.effects, &call.session).await?;
        let confinement = Confined::new(level, grant, &self.env).await;
        confinement
            .map(Some)
            .map_err(|error| format!("Not run: the sandbox cannot start: {error}."))
    }

    fn effects_of(&self, line: &str, cwd: &Path) -> Vec<Effect> {
        shell::effects(line, cwd, self.home.0.as_deref())
    }

    fn recorder(&self, line: &str, cwd: &Path, is_background: bool) -> Option<Recorder> {
        // A lone command's status is the line's, which the call's result already gives.
        let is_plain = !is_background && !line.contains(['|', ';', '&', '\n', '(', '`', '!']);
        if is_plain || !self.shell(cwd).ends_with("bash") {
            return None;
        }
        Recorder::of(line, &self.effects_of(line, cwd))
    }

    fn start(
        &self,
        line: &str,
        cwd: &Path,
        recorder: Option<Recorder>,
        confinement: Option<Confinement>,
        takes_input: bool,
    ) -> io::Result<Started> {
        let (prelude, stdin, input) = match &recorder {
            Some(recorder) => (recorder.prelude(), recorder.stdin()?.into(), None),
            None if takes_input => {
                let (reader, writer) = io::pipe()?;
                (String::new(), reader.into(), Some(writer))
            }
            None => (String::new(), Stdio::null(), None),
        };
        // One pipe for both streams keeps them in the order in which they were written.
        let (reader, stderr) = io::pipe()?;
        let pipe = Pipe::new(reader)?;
        let stdout = stderr.try_clone()?;
        let shell = self.shell(cwd);
        let set_up = |command: &mut Command, env: &BTreeMap<String, String>| {
            command.args(["-c", RUN_LINE]).current_dir(cwd).env_clear().envs(env);
            command.env("_1", prelude).env("_2", line).stdin(stdin).stdout(stdout).stderr(stderr);
            prompts::disable(command);
        };
        let (tree, confined) = if let Some((confined, profile, env)) = confinement {
            let sandbox = &self.policy.confinement.as_ref().ok_or(ErrorKind::Unsupported)?.sandbox;
            (sandbox.spawn(&shell, |command| set_up(command, &env), profile)?, Some(confined))
        } else {
            let mut command = Command::new(shell);
            set_up(&mut command, &self.env);
            (ProcessTree::spawn(command)?, None)
        };
        Ok(Started { tree, pipe, recorder, confined, stdin: input })
    }

    fn shell(&self, cwd: &Path) -> PathBuf {
        let path = self.env.get("PATH").map_or("", String::as_str);
        let project = shell::git_top(cwd).unwrap_or(cwd);
        program_folders(path, project)
            .chain(["/bin"])
            .map(|folder| Path::new(folder).join("bash"))
            .find(|bash| bash.is_file() && rustix::fs::access(bash, Access::EXEC_OK).is_ok())
            .unwrap_or_else(|| "/bin/sh".into())
    }
}

/// Tells clients whether `auto` has a sandbox here. The check is slow, so it is made only once a
/// command runs.
async fn show_status(policy: &Policy, link: &dyn SessionLink) {
    if link.session().config.mode == Some(Mode::Auto) {
        let status = if policy.can_confine(link.session()).is_ok() {
            "sandboxed"
        } else {
            "no sandbox, so commands ask"
        };
        // A signal that is refused costs only the display.
        let _ =
            link.signal("sandbox", "status", json!({"mode": Mode::Auto, "status": status})).await;
    }
}

/// Gives how the command ended, and whether it still has processes, if only unreaped ones.
/// The time that it has `waited` for a person does not count.
async fn supervise(
    tree: &mut ProcessTree,
    timeout_s: Option<NonZeroU64>,
    waited: &Mutex<Duration>,
    cancelled: impl Future<Output = ()>,
) -> io::Result<(End, bool)> {
    let timeout_s = timeout_s.unwrap_or(NonZeroU64::MAX);
    let timeout = async {
        sleep(Duration::from_secs(timeout_s.get())).await;
        loop {
            let extra = std::mem::take(&mut *waited.lock().await);
            if extra.is_zero() {
                break;
            }
            sleep(extra).await;
        }
    };
    let end = tokio::select! {
        biased;
        status = tree.leader_exit() => End::Exited(status?),
        () = cancelled => End::Interrupted,
        () = timeout => End::TimedOut(timeout_s),
    };
    let grace = if let End::Exited(_) = end {
        GRACE_AFTER_EXIT
    } else {
        tree.ask_to_stop();
        GRACE_WHEN_STOPPED
    };
    Ok((end, tokio::time::timeout(grace, tree.emptied()).await.is_err()))
}

fn append_note(text: String, note: &str) -> String {
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    text + &format!("{gap}[{note}]")
}

impl End {
    fn is_success(&self) -> bool {
        matches!(self, Self::Exited(status) if status.success())
    }

    fn failure_code(&self) -> Option<i32> {
        let Self::Exited(status) = self else { return None };
        status.code().filter(|code| *code != 0)
    }

    fn note(&self, had_stragglers: bool) -> Option<String> {
        let status = match self {
            Self::Exited(status) => status,
            Self::Interrupted => return Some("Interrupted, and killed.".into()),
            Self::TimedOut(seconds) => {
                return Some(format!(
                    "Timed out after {seconds} s, and killed. If it needs longer, raise timeout_s."
                ));
            }
        };
        let failure = match (status.code(), status.signal()) {
            (Some(code @ 1..), _) => Some(format!("Exit code {code}.")),
            (_, signal) => signal.map(|signal| format!("Killed by signal {signal}.")),
        };
        let stragglers = had_stragglers.then(|| "Anything it left running was killed.".into());
        failure.into_iter().chain(stragglers).reduce(|first, second| format!("{first} {second}"))
    }
}

fn cannot_start(error: &io::Error, cwd: &Path) -> String {
    let advice = match error.kind() {
        _ if !cwd.is_dir() => format!("The folder {} is gone: tell the user", cwd.display()),
        ErrorKind::ArgumentListTooLong => "Put it in a file with write, and run that".into(),
        ErrorKind::InvalidInput => "Write a zero byte as an escape, such as printf '\\0'".into(),
        _ => "Try once more, then tell the user".into(),
    };
    format!("Cannot start the command: {error}. {advice}.")
}
