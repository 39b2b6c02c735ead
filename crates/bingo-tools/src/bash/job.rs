//! One command in the background, from its start to the news of its end.

use std::convert::Infallible;
use std::mem::take;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{Effect, Exit, SessionLink, ToolContext, ToolOutput, View};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::capture::{Kept, Pipe};
use super::exits::Recorder;
use super::redraws::resolved;
use super::unreported::{PLUGIN, Unreported};
use super::{End, Started, append_note, supervise};
use crate::work::Outcome;

/// Of what a command prints between two reads.
const UNREAD: usize = 4 << 20;
/// How long a command has to take its input.
const WAIT_TO_WRITE: Duration = Duration::from_secs(5);
const PROGRESS_PERIOD: Duration = Duration::from_secs(1);
const WAIT_FOR_OUTPUT: Duration = Duration::from_millis(500);
/// A command that fails at once prints first and exits next.
const WAIT_AFTER_OUTPUT: Duration = Duration::from_millis(200);

pub(super) struct Job {
    pub(super) unreported: Unreported,
    stop: CancellationToken,
    state: watch::Sender<State>,
    stdin: tokio::sync::Mutex<Option<pipe::Sender>>,
    /// It runs in the sandbox of the mode `auto`.
    pub(super) is_confined: bool,
}

struct State {
    unread: Kept,
    printed: u64,
    /// The calls that wait for it, at first the one that starts it. They report an end themselves.
    waiters: usize,
    /// A rewind dropped the call that started it, so its end is not worth a turn.
    is_rewound: bool,
    end: Option<Ending>,
}

struct Ending {
    note: String,
    is_success: bool,
    exits: Vec<Exit>,
}

/// What a job has printed since the last report, and how it stands.
#[derive(Default)]
pub(super) struct Report {
    pub(super) text: String,
    pub(super) is_running: bool,
    pub(super) has_failed: bool,
    exits: Vec<Exit>,
}

impl Report {
    pub(super) fn output(self) -> ToolOutput {
        ToolOutput { exits: self.exits, ..ToolOutput::text(self.text) }
    }
}

/// Records the end of a job whose task is dropped.
struct Running(Arc<Job>);

impl Drop for Running {
    fn drop(&mut self) {
        let note = "It was killed when its session closed.".into();
        self.0.state.send_modify(|state| {
            state.end.get_or_insert(Ending { note, is_success: false, exits: Vec::new() });
        });
    }
}

impl Job {
    pub(super) fn new(command: &str, context: &dyn ToolContext) -> Self {
        // A counter would start again with the process, and give an old id to a new command.
        let call = context.item().to_string();
        let id = call[call.len() - 6..].to_lowercase();
        let start: String = command.trim().chars().take_while(|&c| c != '\n').take(80).collect();
        let more = if start.len() < command.trim().len() { "…" } else { "" };
        let state = State {
            unread: Kept::new(UNREAD),
            printed: 0,
            waiters: 1,
            is_rewound: false,
            end: None,
        };
        let title = format!("background command {id} ({start}{more})");
        Self {
            unreported: Unreported {
                id,
                title,
                session: context.session().id,
                call: context.item(),
            },
            stop: CancellationToken::new(),
            state: watch::Sender::new(state),
            stdin: Default::default(),
            is_confined: context.proposal().is_some_and(|call| {
                !call.is_typed_here() && call.effects.contains(&Effect::Confined { writes: true })
            }),
        }
    }

    pub(super) fn is_running(&self) -> bool {
        self.state.borrow().end.is_none()
    }

    pub(super) fn rewind(&self) {
        self.change(|state| state.is_rewound = true);
    }

    /// Hands the command to the session, and gives its first output.
    pub(super) async fn launch(
        self: Arc<Self>,
        mut started: Started,
        timeout_s: Option<NonZeroU64>,
        link: Arc<dyn SessionLink>,
    ) -> Report {
        *self.stdin.lock().await =
            started.stdin.take().and_then(|writer| pipe::Sender::from_owned_fd(writer.into()).ok());
        let running = Running(self.clone());
        if let Err(error) = self.unreported.record(&*link).await {
            link.warn(error);
        }
        self.show_progress(&*link, 0).await;
        link.beside(Box::pin(running.run(started, timeout_s, link.clone())));
        self.await_output(0).await;
        self.stop_waiting()
    }

    /// Gives the command a moment to print more than the bytes that it has `printed`.
    async fn await_output(&self, printed: u64) {
        let has_begun = self.until(|state| state.printed > printed || state.end.is_some());
        if timeout(WAIT_FOR_OUTPUT, has_begun).await.is_ok() {
            let _ = timeout(WAIT_AFTER_OUTPUT, self.until(|state| state.end.is_some())).await;
        }
    }

    /// Writes to the command's input, and perhaps closes it. Then it waits as [`Self::wait`] does.
    pub(super) async fn send(
        &self,
        text: Option<&str>,
        closes: bool,
        give_up: impl Future<Output = ()>,
    ) -> Outcome<Report> {
        let mut stdin = self.stdin.lock().await;
        let pipe = stdin
            .as_mut()
            .ok_or("The command takes no input. Give it input with a pipe or a file instead.")?;
        let printed = self.state.borrow().printed;
        let written =
            timeout(WAIT_TO_WRITE, pipe.write_all(text.unwrap_or_default().as_bytes())).await;
        if !matches!(written, Ok(Ok(()))) {
            return Err("The command did not read all of that. It may have ended.".into());
        }
        if closes {
            *stdin = None;
        }
        drop(stdin);
        let give_up_after_output = async {
            self.await_output(printed).await;
            give_up.await
        };
        Ok(self.wait(give_up_after_output).await)
    }

    pub(super) fn add_output(&self, bytes: &[u8]) {
        self.change(|state| {
            state.printed += bytes.len() as u64;
            state.unread.push(bytes, false);
        });
    }

    pub(super) fn read(&self) -> Report {
        self.change(|state| self.report(state))
    }

    /// Reads it once it has ended, or once `give_up` resolves.
    pub(super) async fn wait(&self, give_up: impl Future<Output = ()>) -> Report {
        self.change(|state| state.waiters += 1);
        tokio::select! {
            () = self.until(|state| state.end.is_some()) => {}
            () = give_up => {}
        }
        self.stop_waiting()
    }

    /// One step, so that an end is either in this report or sent as news.
    fn stop_waiting(&self) -> Report {
        self.change(|state| {
            state.waiters -= 1;
            self.report(state)
        })
    }

    pub(super) async fn stop(&self) {
        self.stop.cancel();
        self.until(|state| state.end.is_some()).await;
    }

    fn report(&self, state: &mut State) -> Report {
        let note = match &state.end {
            None => format!("Running in the background with id {}.", self.unreported.id),
            Some(end) => format!("The {} has ended. {}", self.unreported.title, end.note),
        };
        Report {
            text: append_note(state.unread.take().0, &note),
            is_running: state.end.is_none(),
            has_failed: state.end.as_ref().is_some_and(|end| !end.is_success),
            // They are given once, so that a later read is not taken for another run.
            exits: state.end.as_mut().map(|end| take(&mut end.exits)).unwrap_or_default(),
        }
    }

    fn change<T: Default>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = T::default();
        self.state.send_modify(|state| result = change(state));
        result
    }

    async fn until(&self, condition: impl FnMut(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(condition).await;
    }

    async fn collect(&self, pipe: &mut Pipe) -> Infallible {
        loop {
            self.add_output(pipe.next().await);
        }
    }

    async fn keep_showing_progress(&self, link: &dyn SessionLink) -> Infallible {
        let mut shown = 0;
        loop {
            sleep(PROGRESS_PERIOD).await;
            self.until(|state| state.printed > shown).await;
            shown = self.state.borrow().printed;
            self.show_progress(link, shown).await;
        }
    }

    /// A signal that is refused costs only the display, so the command goes on.
    async fn show_progress(&self, link: &dyn SessionLink, done: u64) {
        let view = View::Progress { label: self.unreported.title.clone(), done, total: None };
        let _ = link.signal(PLUGIN, &self.unreported.id, json!(view)).await;
    }
}

impl Running {
    async fn run(
        self,
        Started { mut tree, mut pipe, recorder, confined, .. }: Started,
        timeout_s: Option<NonZeroU64>,
        link: Arc<dyn SessionLink>,
    ) {
        let job = &self.0;
        let waited = Default::default();
        let ended = tokio::select! {
            ended = supervise(&mut tree, timeout_s, &waited, job.stop.cancelled()) => ended,
            never = job.collect(&mut pipe) => match never {},
            never = job.keep_showing_progress(&*link) => match never {},
        };
        drop(tree);
        let is_success = ended.as_ref().is_ok_and(|(end, _)| end.is_success());
        let note = match ended {
            Ok((End::Interrupted, _)) => "It was stopped.".into(),
            Ok((end, had_stragglers)) => {
                let success = is_success.then(|| "Exit code 0.".to_owned());
                Vec::from_iter(success.into_iter().chain(end.note(had_stragglers))).join(" ")
            }
            Err(error) => format!("Lost track of it: {error}."),
        };
        // A check that was stopped has neither passed nor failed.
        let recorder = recorder.filter(|_| !job.stop.is_cancelled());
        let exits = recorder.as_ref().map(Recorder::exits).unwrap_or_default();
        let news = job.change(|state| {
            state.unread.push(&pipe.rest(), true);
            let refusals = confined.and_then(|it| it.note(state.unread.tail(), is_success));
            let note = Vec::from_iter([note].into_iter().chain(refusals)).join(" ");
            let mut news = format!("The {} has ended. {note}", job.unreported.title);
            let tail = state.unread.tail();
            if !tail.is_empty() {
                news += &format!(" Its last output:\n{}", resolved(tail.into()));
            }
            state.end = Some(Ending { note, is_success, exits });
            (state.waiters == 0 && !job.stop.is_cancelled()).then_some(news)
        });
        let wakes = !job.state.borrow().is_rewound;
        let hide_progress = link.signal(PLUGIN, &job.unreported.id, Value::Null);
        let told = match news {
            // In this order, no client finds the session at rest before the news has woken it.
            Some(news) => job.unreported.tell(news, wakes, &*link).await.and(hide_progress.await),
            None => hide_progress.await.and(job.unreported.erase(&*link).await),
        };
        if let Err(error) = told {
            link.warn(error);
        }
    }
}
