//! Follows a headless run's frames: the answer goes to stdout, and the rest to stderr.

use bingo_client::goal::{self, Goal};
use bingo_client::{room, schema, unattended};
use bingo_sdk::{
    Activation, Body, Code, Error, Event, Frame, Frames, IntentId, Origin, Part, Seq, Session,
    SessionState, Sharing, TreeState, Turn,
};
use futures::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::io::AsyncWrite;

use crate::backlog::Backlog;
use crate::denial;
use crate::ending::Ending;
use crate::inert::inert;
use crate::job::Job;
use crate::output::{Format, Output};
use crate::progress::{Progress, failure, label, remark};
use crate::questions::{self, OnQuestion, Questions};
use crate::response::Response;
use crate::stop::Stop;

fn name(agent: Option<&SessionState>) -> &str {
    agent.and_then(|state| state.summary.title.as_deref()).unwrap_or("agent")
}

pub(crate) struct Printer<'a, O, E> {
    session: &'a dyn Session,
    stop: &'a Stop<'a>,
    job: &'a Job,
    stdout: Output<O>,
    stderr: Output<E>,
    pub(crate) response: Response,
    backlog: Backlog,
    pub(crate) progress: Progress,
    pub(crate) tree: TreeState,
    /// No turn began, and nothing was posted.
    pub(crate) is_blank: bool,
    questions: Questions,
    /// The goal that `--until` replaced, to put back if the prompt never reaches the model.
    earlier_goal: Value,
    /// A room's latest post, until it has woken the members that it names. The run waits for that.
    last_post: Option<Seq>,
}

impl<'a, O: AsyncWrite + Unpin, E: AsyncWrite + Unpin> Printer<'a, O, E> {
    pub(crate) fn new(
        session: &'a dyn Session,
        stop: &'a Stop<'a>,
        snapshot: SessionState,
        response: Response,
        (stdout, stderr): (Output<O>, Output<E>),
        job: &'a Job,
    ) -> Self {
        // The queue of a session that is running elsewhere is its other clients' business.
        let left_over = if stop.sharing() == Sharing::Guest { &[][..] } else { &snapshot.queue };
        Self {
            session,
            stop,
            job,
            stdout,
            stderr,
            response,
            questions: Questions::new(job.on_question, &snapshot),
            earlier_goal: Goal::of(&snapshot).map_or(Value::Null, |goal| goal.payload()),
            backlog: Backlog::new(left_over),
            progress: Progress::default(),
            tree: TreeState::new(snapshot),
            is_blank: true,
            last_post: None,
        }
    }

    pub(crate) async fn follow(&mut self, mut frames: Frames) -> Ending {
        self.handle_questions();
        self.report().await;
        while !self.is_over() && self.step(&mut frames).await {}
        if self.job.until.is_some() && !self.response.answers_for_goal() {
            // The model never got the prompt, so its goal is undone. If the session is gone by
            // now, this fails and the new goal stays.
            let _ = self.session.extend(goal::PLUGIN, goal::KIND, self.earlier_goal.take()).await;
        }
        let answer = self.conclude();
        self.write_answer(answer).await;
        let session = self.session;
        tokio::join!(session.close(), async { while self.step(&mut frames).await {} });
        self.progress.show_stopped("", self.tree.root());
        if self.tree.root().alarm().is_some() && self.stop.sharing() == Sharing::Alone {
            self.progress.say(unattended::SCHEDULES_REST);
        }

        self.stdout.flush().await;
        if let Some(error) = self.stdout.error() {
            self.progress.say(&failure(&error.code, &error.explained()));
        }
        self.progress.end_line();
        self.report().await;
        self.response.ending.filter(|_| !self.stdout.has_failed()).unwrap_or(Ending::Failed)
    }

    fn conclude(&mut self) -> Option<String> {
        let goal = Goal::of(self.tree.root());
        let answer = self.response.conclude(goal, self.job.until.as_deref(), &mut self.progress);
        let is_structured = self.job.schema.is_some() && self.response.ending == Some(Ending::Done);
        let structured =
            answer.as_deref().filter(|_| is_structured).and_then(|it| schema::parse(it).ok());
        self.job.report.send_modify(|report| {
            report.structured.clone_from(&structured);
            self.response.fill_in(report);
        });
        structured.map(|json| json.to_string()).or(answer)
    }

    /// The end of the input is not enough, since leaving would cut other work short. An interrupt
    /// withdraws a queued prompt before the turn ahead of it ends, and a command such as `/usage`
    /// is answered before the backlog has run.
    fn is_over(&self) -> bool {
        let root = self.tree.root();
        let waits_for_goal = self.response.answers_for_goal() && root.has_unfinished_work();
        let is_settled = self.is_backlog_over() && self.tree.is_settled() && !waits_for_goal;
        let is_left_waiting =
            self.response.submission.turn().is_none() && self.questions.has_earlier(root);
        let has_ended = self.response.ending.is_some() || self.response.is_following && is_settled;
        has_ended
            && (is_settled || is_left_waiting || self.is_left_to_others())
            && self.last_post.is_none()
    }

    fn is_backlog_over(&self) -> bool {
        self.backlog.is_done() || self.tree.root().paused.is_some()
    }

    /// What still runs is another client's.
    fn is_left_to_others(&self) -> bool {
        let running = self.tree.root().turn.as_ref().map(|turn| turn.id);
        let is_overtaken = |ours| {
            running.is_some_and(|running| running != ours) && self.tree.working().next().is_none()
        };
        self.response.submission.turn().is_none_or(is_overtaken)
            && self.stop.sharing() != Sharing::Alone
    }

    /// Follows a room, and gives what agents and bingo post in it.
    fn hear(&mut self, frame: &Frame) -> Option<String> {
        let root = self.tree.root();
        if !root.summary.is_room() {
            return None;
        }
        let heard = room::heard(root);
        let is_broken = matches!(frame.event, Event::Notice { code: Code::Internal, .. });
        self.last_post.take_if(|post| Some(*post) <= heard || is_broken);
        let Body::User { parts, origin } = &frame.event.item()?.body else { return None };
        self.last_post = Some(frame.seq);
        let (Origin::Agent { name } | Origin::System { name }) = origin else { return None };
        Some(format!("{name}: {}", Part::plain_text(parts)))
    }

    /// Takes the next frame, or says that there is none.
    async fn step(&mut self, frames: &mut Frames) -> bool {
        let ready = frames.next().now_or_never();
        if ready.is_none() {
            self.stdout.flush().await;
        }
        // Whoever closed the pipe needs no word about the interrupt that this causes.
        if self.stdout.has_failed() && self.stdout.error().is_none() {
            self.progress.hush();
        }
        if self.stdout.has_failed() && !self.is_over() {
            self.stop.send();
        }
        let frame = match ready {
            Some(frame) => frame,
            None => frames.next().await,
        };
        let Some(frame) = frame else { return false };
        self.print(&frame).await;
        true
    }

    async fn print(&mut self, frame: &Frame) {
        let is_root = frame.session == self.session.id();
        let state = self.tree.get(frame.session);
        let who = if is_root { String::new() } else { label(name(state)) };
        if let (Event::SessionClosed { .. }, Some(state)) = (&frame.event, state) {
            self.progress.show_stopped(&who, state);
        }
        if self.stop.is_sent() && !self.tree.is_settled() && !is_root {
            self.response.cut_short(&mut self.progress);
        }
        self.response.see_goal(self.tree.root());
        self.tree.apply(frame);
        self.progress.warn(&who, &frame.event);
        let mut shown = None;
        if is_root {
            self.backlog.apply(&frame.event, &mut self.progress);
            shown = self.response.apply(&frame.event, &mut self.progress).or(self.hear(frame));
            self.react(&frame.event);
        } else if let Event::TurnCompleted { status, .. } = &frame.event
            && let Some(remark) = remark(status)
        {
            self.progress.say(&format!("{who}{remark}"));
        }
        if frame.event.is_durable() && self.response.is_accepted {
            self.job.report.send_modify(|report| {
                report.is_accepted = true;
                if self.response.is_at_work() {
                    report.add(&frame.event);
                }
            });
        }
        match (self.job.format, frame.event.item()) {
            (Format::Json, _) => self.stdout.write_frame(frame).await,
            (Format::Text, Some(item)) => self.progress.show_call(&who, item),
            (Format::Text, None) => {}
        }
        self.write_answer(shown).await;
        self.report().await;
    }

    fn react(&mut self, event: &Event) {
        let is_ours = |turn: &Turn| Some(turn.id) == self.response.submission.turn();
        let is_ours_or_idle = self.tree.root().turn.as_ref().is_none_or(is_ours);
        self.stop.set_at_work(self.response.submission.turn().is_some() && is_ours_or_idle);
        let is_post = event.item().is_some_and(|item| matches!(item.body, Body::User { .. }));
        // Input that was accepted, but whose turn was never seen, must outlast a lost session.
        let is_work = matches!(
            event,
            Event::TurnStarted { .. }
                | Event::QueueChanged { .. }
                | Event::Notice { code: Code::SessionLost, .. }
        );
        self.is_blank &= !is_post && !is_work && self.tree.root().summary.due.is_none();
        match event {
            Event::TurnStarted { origin, .. } => self.stop.turn_started(origin),
            Event::QueuePaused { .. } => self.leave_paused_queue(),
            _ => {}
        }
        self.questions.apply(event);
        self.handle_questions();
    }

    /// Nobody is here to let the queue go on. The prompt is taken back, so that a script can send
    /// it again without having it run twice.
    fn leave_paused_queue(&mut self) {
        let root = self.tree.root();
        let was_ours = self.response.submission.withdraw_if_paused(root, self.session);
        let others = root.queue.len() - usize::from(was_ours);
        if others > 0 {
            self.progress.say(&format!(
                "the queue is paused with {others} waiting; the session's next prompt lets it go on"
            ));
        }
    }

    fn handle_questions(&mut self) {
        let has_work = self.response.is_accepted && self.response.ending.is_none();
        for interaction in self.questions.take(self.tree.root(), has_work) {
            // An earlier client left this question for a person. A run with no input of its own is
            // not held up by it, so it must not deny it.
            let is_left = self.response.is_following && self.questions.is_earlier(&interaction);
            match self.questions.policy {
                OnQuestion::Deny if !is_left => {
                    let intent = IntentId::generate();
                    let answer = denial::answer();
                    self.session.answer(intent, interaction.id, answer, Activation::Programmatic);
                    self.progress.say(&denial::explain(&interaction));
                }
                OnQuestion::Fail => {
                    let message =
                        format!("a question needs an answer:\n{}", questions::show(&interaction));
                    self.progress.say(&failure(&Code::Unattended, &message));
                    self.response.failure = Some(Error::new(Code::Unattended, message));
                    self.stop.send();
                }
                OnQuestion::Deny | OnQuestion::Wait => {
                    let how = questions::how_to_answer(self.session.id(), &interaction.question);
                    let question = questions::show(&interaction);
                    self.progress.say(&format!("waiting for an answer: {how}\n{question}"));
                }
            }
        }
    }

    async fn write_answer(&mut self, answer: Option<String>) {
        let is_wanted = |answer: &String| self.job.format == Format::Text && !answer.is_empty();
        let Some(answer) = answer.filter(is_wanted) else { return };
        let answer = if self.job.terminal { inert(&answer) } else { answer };
        self.stdout.write(&answer).await;
        if !answer.ends_with('\n') {
            self.stdout.write("\n").await;
        }
        self.stdout.flush().await;
    }

    /// The run goes on if stderr cannot be written, as there is nowhere left to say so.
    pub(crate) async fn report(&mut self) {
        let text = self.progress.take();
        if !text.is_empty() {
            self.stderr.write(&text).await;
            self.stderr.flush().await;
        }
    }
}
