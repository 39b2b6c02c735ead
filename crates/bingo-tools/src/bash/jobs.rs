//! The background commands of a session and its sub-agents: the `job` tool, and `/jobs`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bingo_sdk::syntax::slash;
use bingo_sdk::{
    Action, CallKind, CallRequest, Code, Command, Effect, Error, Expansion, Label, Observer,
    Origin, Result, SessionInfo, SessionLink, ToolContext, ToolResult, TurnId, TypedTool, View,
    ViewAction, Work,
};
use futures::FutureExt;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::job::Job;
use super::reminder::Reminder;
use super::unreported::Unreported;
use crate::work::Outcome;

const MOST_RUNNING: usize = 8;
/// Those that have ended stay readable until there are this many in all.
const MOST_KEPT: usize = 40;

/// Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Jobs {
    /// The oldest first.
    all: Arc<Mutex<Vec<Arc<Job>>>>,
    /// The latest prompt came from `--print`, which leaves once it has its answer.
    is_print_run: Arc<AtomicBool>,
}

/// Get the new output of a background command, wait for it or stop it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    id: String,
    /// First wait up to so many seconds for its end.
    wait_s: Option<u64>,
    stop: Option<bool>,
}

impl TypedTool for Jobs {
    const NAME: &str = "job";
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        let kind = if input.wait_s.is_some() { CallKind::Wait } else { CallKind::Other };
        let verb = if input.stop == Some(true) { "stop " } else { "" };
        Label::new(kind, format!("{verb}{}", input.id))
    }

    /// The gates judged the command when it started.
    fn effects(&self, _: Input, _: &SessionInfo) -> Outcome<Vec<Effect>> {
        Ok(Vec::new())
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
        let Some(seconds) = input.wait_s else { return Ok(job.read().output().into()) };
        let give_up = tokio::time::timeout(Duration::from_secs(seconds), context.cancelled());
        let report = job.wait(give_up.map(drop)).await;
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
        if all.len() >= MOST_KEPT {
            all.extract_if(.., |job| !job.is_running()).next();
        }
        all.push(job.clone());
        Ok(started)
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
    pub(crate) async fn note_the_lost(&self, link: &dyn SessionLink) -> Result<()> {
        for unreported in Unreported::all(link).await? {
            if !self.find(&unreported.id, link.session()).is_some_and(|job| job.is_running()) {
                unreported.tell_of_loss(link).await?;
            }
        }
        Ok(())
    }

    pub(crate) fn rewind(&self, turn: TurnId, session: &SessionInfo) {
        self.of(session)
            .filter(|job| job.unreported.call.follows(turn))
            .for_each(|job| job.rewind());
    }

    pub(crate) fn command() -> Command {
        Command::new("jobs", "[stop ID]", "List the background commands, or stop one")
    }

    pub(crate) fn expand(&self, text: &str, session: &SessionInfo) -> Result<Option<Expansion>> {
        let Some((_, argument)) = slash(text).filter(|(name, _)| name.eq_ignore_ascii_case("jobs"))
        else {
            return Ok(None);
        };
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
