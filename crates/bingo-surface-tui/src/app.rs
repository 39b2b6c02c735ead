//! The loop: keys, frames and finished host calls go in; one draw comes out.
//!
//! Nothing here waits for the host. Each call runs as a task, and its result comes back as a step.

mod commands;
mod help;
mod keys;
mod launch;
mod leaving;
mod link;
mod offer;
mod outbox;
mod paint;
mod pickers;
mod questions;
mod reader;
mod sessions;
mod status;

use std::collections::VecDeque;
use std::future::pending;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use bingo_sdk::{Code, Command, Error, Frame, Host, Level, Result};
use crossterm::event::Event;
use futures::future::poll_immediate;
use futures::{FutureExt, Stream, StreamExt};
use ratatui::style::Style;
use ratatui::text::Line;
use tokio::task::{JoinError, JoinSet};

pub use self::launch::{Departure, Exit, Launch};
use self::link::Link;
use self::outbox::Outgoing;
use self::pickers::Pick;
use self::reader::Reader;
use crate::composer::Composer;
use crate::dialog::{Picker, Question};
use crate::render::Lines;
use crate::screen::Screen;
use crate::{render, text};

/// Keys that are already waiting are taken together, up to this many, and drawn once.
const KEY_BATCH: usize = 256;

/// What to do with the result of a task.
type Step = Box<dyn FnOnce(&mut App) + Send>;

/// Runs the UI on this process's terminal until the user quits or `stop` yields.
///
/// It detaches from its sessions and leaves the host running. Host calls are spawned, so on a
/// runtime with worker threads even a host that blocks never holds up a key.
pub async fn run(
    host: Arc<dyn Host>,
    launch: Launch,
    stop: impl Stream<Item = Departure>,
) -> Result<Exit> {
    let screen = Screen::enter(launch.colour).map_err(terminal_failure)?;
    let mut app = App::new(host, launch, screen);
    app.departure = app.live(stop).await;
    app.leave().await
}

fn terminal_failure(error: io::Error) -> Error {
    Error::new(Code::Io, format!("cannot use the terminal: {error}"))
        .hint("run without one: bingo --print \"PROMPT\"")
}

struct App {
    host: Arc<dyn Host>,
    launch: Launch,
    screen: Screen,
    tasks: JoinSet<Step>,
    /// The session on show.
    link: Option<Link>,
    /// The session to go back to, while `link` is a room.
    home: Option<Link>,
    opening: bool,
    /// Input that the host has not been given yet.
    unsent: VecDeque<Outgoing>,
    /// The images of the next input are being stored, so it and those behind it wait.
    storing: bool,
    commands: Vec<Command>,
    composer: Composer,
    question: Option<Question>,
    /// Tab has moved the keys from the draft to the question.
    left_draft: bool,
    answered_at: Option<Instant>,
    overlay: Option<Overlay>,
    /// On their way to the scrollback.
    finished: Lines,
    /// The last finished line is the UI's own, so the transcript goes on after a blank line.
    wants_gap: bool,
    /// Shown in place of the status, until the next key.
    hint: Option<String>,
    title: String,
    /// `$EDITOR` has the terminal.
    editing: bool,
    /// When the screen will be out of date. While idle, never.
    due: Option<Instant>,
    drawn: Instant,
    /// Set once the UI is to end.
    ending: Option<Result<()>>,
    departure: Departure,
}

enum Overlay {
    Picker(Picker<Pick>),
    Reader(Reader),
}

impl App {
    fn new(host: Arc<dyn Host>, launch: Launch, screen: Screen) -> Self {
        let mut app = Self {
            host,
            screen,
            tasks: JoinSet::new(),
            link: None,
            home: None,
            opening: false,
            unsent: VecDeque::new(),
            storing: false,
            commands: Vec::new(),
            composer: Composer::new(launch.cwd.clone(), launch.history_file.clone())
                .masking(launch.masker.clone()),
            question: None,
            left_draft: false,
            answered_at: None,
            overlay: None,
            finished: Lines::new(),
            wants_gap: false,
            hint: None,
            title: String::new(),
            editing: false,
            due: Some(Instant::now()),
            drawn: Instant::now(),
            ending: None,
            departure: Departure::Quit,
            launch,
        };
        app.set_commands(Vec::new());
        app.start();
        app
    }

    async fn live(&mut self, stop: impl Stream<Item = Departure>) -> Departure {
        let mut stop = pin!(stop);
        loop {
            self.settle();
            if self.ending.is_some() {
                return self.departure;
            }
            let is_due = !self.editing && self.due.is_some_and(|due| due <= Instant::now());
            if is_due && self.draw().is_err() {
                return Departure::HangUp;
            }
            tokio::select! {
                biased;
                Some(departure) = stop.next() => return departure,
                event = self.screen.event(), if !self.editing => {
                    let Some(event) = event else { return Departure::HangUp };
                    self.take_events(event).await;
                    self.due = Some(Instant::now());
                    continue;
                }
                () = until(self.due), if !self.editing => continue,
                Some(step) = self.tasks.join_next() => self.step(step),
                () = self.composer.changed() => {}
                frames = next_frames(&mut self.link) => self.take_frames(frames),
                frames = next_frames(&mut self.home) => {
                    if let Some(home) = &mut self.home {
                        home.take(frames.as_deref());
                    }
                }
            }
            self.draw_soon();
        }
    }

    async fn take_events(&mut self, first: Event) {
        self.event(first);
        for _ in 1..KEY_BATCH {
            self.settle();
            if self.editing || self.ending.is_some() {
                break;
            }
            // Not `now_or_never`: crossterm keeps the first waker that it is given.
            let Some(Some(event)) = poll_immediate(self.screen.event()).await else { break };
            self.event(event);
        }
    }

    fn take_frames(&mut self, frames: Option<Vec<Arc<Frame>>>) {
        let Some(link) = &mut self.link else { return };
        link.take(frames.as_deref());
        if let Some(Overlay::Reader(reader)) = &mut self.overlay {
            reader.notice(frames.iter().flatten());
        }
    }

    /// Acts on whatever the last key, frames or step left to be done.
    fn settle(&mut self) {
        self.hear_news();
        self.send_next();
        self.show_oldest_question();
    }

    /// Runs `work` beside the keys, and then `then` with its result.
    fn later<T: Send + 'static>(
        &mut self,
        work: impl Future<Output = T> + Send + 'static,
        then: impl FnOnce(&mut Self, T) + Send + 'static,
    ) {
        self.tasks.spawn(work.map(|done| Box::new(|app: &mut Self| then(app, done)) as Step));
    }

    /// Like [`Self::later`], for a host call whose failure is only to be shown.
    fn ask<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &mut self,
        call: impl FnOnce(Arc<dyn Host>) -> F,
        then: impl FnOnce(&mut Self, T) + Send + 'static,
    ) {
        self.later(call(self.host.clone()), |app, result| match result {
            Ok(answer) => then(app, answer),
            Err(error) => app.complain(&error.explained()),
        });
    }

    fn step(&mut self, step: Result<Step, JoinError>) {
        match step {
            Ok(step) => step(self),
            Err(fault) => self.ending = Some(Err(Error::new(Code::Internal, fault.to_string()))),
        }
    }

    fn width(&self) -> u16 {
        self.screen.size().0
    }

    /// Adds a paragraph to the scrollback, after all that the session has finished.
    fn print(&mut self, lines: Lines) {
        self.collect_finished();
        self.finished.push(Line::default());
        self.finished.extend(lines);
        self.wants_gap = true;
    }

    fn say(&mut self, words: &str, style: Style) {
        self.print(text::wrap(Line::styled(text::inert(words), style), self.width(), ""));
    }

    fn complain(&mut self, words: &str) {
        self.print(render::notice(&Level::Error, words, self.width()));
    }
}

async fn until(due: Option<Instant>) {
    match due {
        Some(due) => tokio::time::sleep_until(due.into()).await,
        None => pending().await,
    }
}

async fn next_frames(link: &mut Option<Link>) -> Option<Vec<Arc<Frame>>> {
    match link {
        Some(link) if !link.is_lost && !link.is_full() => link.next_frames().await,
        _ => pending().await,
    }
}
