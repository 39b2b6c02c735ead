//! The background commands of a session and its sub-agents: the `job` tool, and `/jobs`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bingo_sdk::syntax::slash;
use bingo_sdk::{
    Action, CallKind, CallRequest, Code, Command, Effect, Error, Expansion, Label, Mode, Observer,
    Origin, Result, SessionInfo, SessionLink, ToolContext, ToolResult, TurnId, TypedTool, View,
    ViewAction, Work,
};
use futures::FutureExt;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;

use super::job::Job;
use super::reminder::Reminder;
use super::unreported::Unreported;
use crate::work::Outcome;

const MOST_RUNNING: usize = 8;
/// Those that have ended stay readable until there are this many in all.
const MOST_KEPT: usize = 40;

/// The background commands of one tree of sessions. Clones share the same list.
#[derive(Clone, Default)]
pub(crate) struct Jobs {
    /// The oldest first.
    all: Arc<Mutex<Vec<Arc<Job>>>>,
    /// The latest prompt came from `--print`, which leaves once it has its answer.
    is_print_run: Arc<AtomicBool>,
    /// Each command in the foreground that can go to the background listens to this.
    to_background: watch::Sender<()>,
}

/// Read a background command's new output, write to its stdin, wait for its end or stop it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    id: String,
    input: Option<String>,
    close_input: Option<bool>,
    wait_s: Option<u64>,
    stop: Option<bool>,
}

impl Input {
    fn text(&self) -> Option<&str> {
        self.input.as_deref().filter(|text| !text.is_empty())
    }
}

impl TypedTool for Jobs {
    const NAME: &str = "job";
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        let kind = if input.wait_s.is_some() { CallKind::Wait } else { CallKind::Other };
        let verb = if input.stop == Some(true) { "stop " } else { "" };
        Label::new(kind, format!("{verb}{}", input.id))
    }

    /// The gates judged the command when it started, but input may tell it to do anything.
    fn effects(&self, input: Input, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        let Some(job) = self.find(&input.id, session).filter(|_| input.text().is_some()) else {
            return Ok(Vec::new());
        };
        let mut effects = vec![Effect::Opaque {
            reason: format!("it gives input to the {}", job.unreported.title),
        }];
        match session.config.mode {
            Some(Mode::Auto) if job.is_confined => effects.push(Effect::Confined { writes: true }),
            Some(Mode::Auto) => {
                effects.push(Effect::Unconfined { reason: "the command was started there".into() })
            }
            _ => {}
        }
        Ok(effects)
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        let job = self.find(&input.id, context.session()).ok_or_else(|| {
            format!(
                "No background command has the id {:.40} here. If it was started before this \
                 session was last closed or bingo restarted, it was killed then, and its output \
                 is gone. Start it again if you need it.",
                input.id
            )
        })?;
        if input.stop == Some(true) {
            job.stop().await;
        }
        let wait = Duration::from_secs(input.wait_s.unwrap_or(0));
        let give_up = || timeout(wait, context.cancelled()).map(drop);
        let report = match (input.text(), input.close_input == Some(true)) {
            (None, false) if input.wait_s.is_none() => job.read(),
            (None, false) => job.wait(give_up()).await,
            (text, closes) => job.send(text, closes, give_up()).await?,
        };
        let is_interrupted = report.is_running && context.cancelled().now_or_never().is_some();
        Ok(ToolResult::from(report.output()).with_interrupted(is_interrupted))
    }
}

impl Jobs {
    /// Calls `start` only if there is room for `job`.
    pub(super) fn admit<T>(
        &self,
        job: &Arc<Job>,
        start: impl FnOnce() -> Outcome<T>,
    ) -> Outcome<T> {
        let mut all = self.all.lock();
        if all.iter().filter(|job| job.is_running()).count() >= MOST_RUNNING {
            return Err(format!(
                "Background commands are at their limit of {MOST_RUNNING}. \
                 Stop one with job, or wait for one to end."
            ));
        }
        let started = start()?;
        if all.len() >= MOST_KEPT
            && let Some(oldest_ended) = all.iter().position(|job| !job.is_running())
        {
            all.remove(oldest_ended);
        }
        all.push(job.clone());
        Ok(started)
    }

    /// A command that runs already is taken whatever the limit, since the other way is to kill it.
    pub(super) fn adopt(&self, job: &Arc<Job>) {
        self.all.lock().push(job.clone());
    }

    /// Resolves when a person sends the running commands to the background.
    pub(super) async fn sent_to_background(&self, context: &dyn ToolContext) {
        // A sub-agent's background command would be killed when the sub-agent answers, and a
        // plugin that runs a check needs its result. So both stay in the foreground.
        let is_a_check = context
            .proposal()
            .is_some_and(|call| !matches!(call.origin, None | Some(Origin::User { .. })));
        if context.session().parent.is_some()
            || is_a_check
            || self.to_background.subscribe().changed().await.is_err()
        {
            std::future::pending().await
        }
    }

    pub(crate) fn observer(&self, session: &SessionInfo) -> Arc<dyn Observer> {
        Arc::new(Reminder::new(self.clone(), session))
    }

    /// A turn that news or a rule starts belongs to the same run as the one before it.
    pub(super) fn note_turn(&self, origin: &Origin) {
        if let Origin::User { name, .. } = origin {
            self.is_print_run.store(name == Origin::HEADLESS, Ordering::Relaxed);
        }
    }

    /// Whether the session closes once the model has answered, so that nobody stays to be woken.
    pub(super) fn end_with_answer(&self, session: &SessionInfo) -> bool {
        session.parent.is_some() || self.is_print_run.load(Ordering::Relaxed)
    }

    /// Those that the session itself started.
    pub(super) fn running_in(&self, session: &SessionInfo) -> Vec<Arc<Job>> {
        self.of(session)
            .filter(|job| job.unreported.session == session.id && job.is_running())
            .collect()
    }

    /// Tells a session that has just opened of the commands that its last holder left running.
    pub(crate) async fn report_lost(&self, link: &dyn SessionLink) -> Result<()> {
        for unreported in Unreported::all(link).await? {
            if !self.find(&unreported.id, link.session()).is_some_and(|job| job.is_running()) {
                unreported.tell_of_loss(link).await?;
            }
        }
        Ok(())
    }

    pub(crate) fn rewind(&self, turn: TurnId, session: &SessionInfo) {
        for job in self.of(session).filter(|job| job.unreported.call.follows(turn)) {
            job.rewind();
        }
    }

    pub(crate) fn commands() -> Vec<Command> {
        vec![
            Command::new("jobs", "[stop ID]", "List the background commands, or stop one"),
            Command::new("background", "", "Send the running command to the background"),
        ]
    }

    pub(crate) fn expand(&self, text: &str, session: &SessionInfo) -> Result<Option<Expansion>> {
        let Some((name, argument)) = slash(text) else { return Ok(None) };
        if name.eq_ignore_ascii_case("background") {
            // This changes nothing that a crash would leave, so it is safe to do while expanding.
            self.to_background.send(()).map_err(|_| {
                Error::new(Code::NotFound, "no command is running that can go to the background")
            })?;
            let view = View::text("It goes on in the background; /jobs lists it.");
            return Ok(Some(Expansion::Action(Action::new("background", view))));
        }
        if !name.eq_ignore_ascii_case("jobs") {
            return Ok(None);
        }
        let mut words = argument.split_whitespace();
        let refusal = match (words.next(), words.next(), words.next()) {
            (None, ..) => {
                return Ok(Some(Expansion::Action(Action::new("jobs", self.list(session)))));
            }
            (Some(verb), Some(id), None) if verb.eq_ignore_ascii_case("stop") => {
                if let Some(job) = self.find(id, session) {
                    // As a call it is in the history, so the model learns of it.
                    let input = json!({"id": job.unreported.id, "stop": true});
                    let calls = vec![CallRequest::new(Self::NAME, input)];
                    return Ok(Some(Expansion::Work(Work::Calls { calls })));
                }
                Error::new(Code::NotFound, format!("no background command has the id `{id:.40}`"))
            }
            _ => Error::new(Code::InvalidInput, "`/jobs` takes nothing, or `stop ID`"),
        };
        Err(refusal.hint("`/jobs` lists those that run"))
    }

    fn list(&self, session: &SessionInfo) -> View {
        let stop = |job: Arc<Job>| {
            let (title, id) = (&job.unreported.title, &job.unreported.id);
            ViewAction::new(format!("Stop {title}"), format!("/jobs stop {id}"))
        };
        let actions = Vec::from_iter(self.of(session).filter(|job| job.is_running()).map(stop));
        if actions.is_empty() {
            return View::text("No background command is running.");
        }
        View::Actions { actions }
    }

    fn find(&self, id: &str, session: &SessionInfo) -> Option<Arc<Job>> {
        self.of(session).find(|job| job.unreported.id.eq_ignore_ascii_case(id.trim()))
    }

    /// The root reaches all of them, and a sub-agent only its own.
    fn of(&self, session: &SessionInfo) -> impl Iterator<Item = Arc<Job>> {
        let all = self.all.lock().clone();
        all.into_iter()
            .filter(|job| session.parent.is_none() || job.unreported.session == session.id)
    }
}
