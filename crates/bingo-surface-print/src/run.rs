//! One headless run: open, submit, follow the frames, close.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bingo_sdk::{
    Activation, Attachment, Event, Frame, Frames, Host, Input, IntentId, OpenOptions, Result,
    Scope, Selector, Session,
};
use futures::{FutureExt, Stream, StreamExt, stream};
use tokio::io::AsyncWrite;
use ulid::Ulid;

use crate::backlog::Backlog;
use crate::denial;
use crate::inert::inert;
use crate::output::{Format, Output};
use crate::progress::{Progress, failure};
use crate::request::{Ending, Request};

/// One input for one session.
#[derive(Clone, Debug)]
pub struct Job {
    pub selector: Selector,
    pub options: OpenOptions,
    pub input: Input,
    pub format: Format,
    /// stdout is a terminal, so the answer is made inert. Otherwise it is written as it came.
    pub terminal: bool,
}

/// Runs `job` to its end. It fails only if a session cannot be opened.
///
/// The first of the `interrupts` ends the turn and waits for that. The second returns at once.
pub async fn run(
    host: &dyn Host,
    job: Job,
    stdout: impl AsyncWrite,
    stderr: impl AsyncWrite,
    interrupts: impl Stream<Item = ()>,
) -> Result<Ending> {
    let mut interrupts = pin!(interrupts.chain(stream::pending()));
    let Attachment { session, snapshot, frames } = tokio::select! {
        biased;
        opened = host.open(job.selector, job.options.clone()) => opened?.self_healing(),
        _ = interrupts.next() => return Ok(Ending::Interrupted),
    };
    let intent = mint();
    session.submit(intent.clone(), job.input);

    let stop = Stop { session: &*session, intent: mint(), sent: AtomicBool::new(false) };
    let (stdout, stderr) = (pin!(stdout), pin!(stderr));
    let mut printer = Printer {
        session: &*session,
        stop: &stop,
        format: job.format,
        terminal: job.terminal,
        stdout: Output::new(stdout),
        stderr: Output::new(stderr),
        request: Request::new(session.id(), intent),
        backlog: Backlog::new(snapshot.queue.clone()),
        progress: Progress::default(),
        cwd: snapshot.summary.cwd.clone(),
        added_dirs: snapshot.config.dirs.clone().unwrap_or_default(),
        turn_is_running: snapshot.turn.is_some(),
    };
    drop(snapshot);
    // Apart from the printer, so that interrupts work while it waits on a full pipe.
    let impatience = async {
        interrupts.next().await;
        stop.send();
        interrupts.next().await;
    };
    let ending = tokio::select! {
        biased;
        () = impatience => return Ok(Ending::Interrupted),
        ending = printer.follow(frames) => ending,
    };
    if let Some(id) = printer.request.successor {
        // Closing wrote to the old session, and `--continue` takes the one written last.
        host.open(Selector::ById { id }, job.options).await?.session.close().await;
    }
    Ok(ending)
}

fn mint() -> IntentId {
    Ulid::generate().to_string().into()
}

/// The one interrupt that a run may send.
struct Stop<'a> {
    session: &'a dyn Session,
    intent: IntentId,
    sent: AtomicBool,
}

impl Stop<'_> {
    fn send(&self) {
        if !self.sent.swap(true, Relaxed) {
            self.session.interrupt(self.intent.clone(), Scope::All);
        }
    }
}

struct Printer<'a, O, E> {
    session: &'a dyn Session,
    stop: &'a Stop<'a>,
    format: Format,
    terminal: bool,
    stdout: Output<O>,
    stderr: Output<E>,
    request: Request,
    backlog: Backlog,
    progress: Progress,
    cwd: PathBuf,
    added_dirs: Vec<PathBuf>,
    turn_is_running: bool,
}

impl<O: AsyncWrite + Unpin, E: AsyncWrite + Unpin> Printer<'_, O, E> {
    async fn follow(&mut self, mut frames: Frames) -> Ending {
        while !self.is_over() && self.step(&mut frames).await {}
        self.request.abandon(&mut self.progress);
        let session = self.session;
        tokio::join!(session.close(), async { while self.step(&mut frames).await {} });

        self.stdout.flush().await;
        if let Some(error) = self.stdout.error() {
            self.progress.say(&failure(&error.code, &error.explained()));
        }
        self.progress.end_line();
        self.report().await;
        self.request.ending.filter(|_| !self.stdout.has_failed()).unwrap_or(Ending::Failed)
    }

    /// An interrupt withdraws a queued prompt at once, and the turn ahead of it ends later. A
    /// command such as `/usage` overtakes the backlog, which leaving would cut short.
    fn is_over(&self) -> bool {
        let is_stopping = self.stop.sent.load(Relaxed) && self.turn_is_running;
        self.request.ending.is_some() && self.backlog.is_done() && !is_stopping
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
        if self.stdout.has_failed() && self.request.ending.is_none() {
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
        self.react(&frame.event);
        let answer = self.request.apply(&frame.event, &mut self.progress);
        match self.format {
            Format::Json => self.stdout.write_frame(frame).await,
            Format::Text => {
                if let Some(item) = frame.event.item() {
                    self.progress.show_call(item);
                }
                if let Some(answer) = answer.filter(|answer| !answer.is_empty()) {
                    self.write_answer(answer).await;
                }
            }
        }
        self.report().await;
    }

    fn react(&mut self, event: &Event) {
        self.progress.warn(event);
        self.backlog.apply(event, &mut self.progress);
        match event {
            Event::SessionUpdated { summary, .. } => self.cwd.clone_from(&summary.cwd),
            Event::ConfigChanged { config } => {
                if let Some(dirs) = &config.dirs {
                    self.added_dirs.clone_from(dirs);
                }
            }
            Event::TurnStarted { .. } => self.turn_is_running = true,
            Event::TurnCompleted { .. } => self.turn_is_running = false,
            Event::InteractionOpened { interaction } => {
                let (id, answer) = (interaction.id, denial::answer());
                self.session.answer(mint(), id, answer, Activation::Programmatic);
                let project: Vec<_> = self.added_dirs.iter().chain([&self.cwd]).collect();
                self.progress.say(&denial::explain(&interaction.question, &project));
            }
            _ => {}
        }
    }

    async fn write_answer(&mut self, answer: String) {
        let answer = if self.terminal { inert(&answer) } else { answer };
        self.stdout.write(&answer).await;
        if !answer.ends_with('\n') {
            self.stdout.write("\n").await;
        }
        self.stdout.flush().await;
    }

    /// The run goes on if stderr cannot be written, as there is nowhere left to say so.
    async fn report(&mut self) {
        let text = self.progress.take();
        if !text.is_empty() {
            self.stderr.write(&text).await;
            self.stderr.flush().await;
        }
    }
}
