//! Laying out the live part of the screen, and deciding when it is next drawn.

use std::io;
use std::time::{Duration, Instant};

use bingo_sdk::{Input, Origin, Part};
use ratatui::layout::Position;
use ratatui::style::Style;
use ratatui::text::Line;

use super::outbox::Purpose;
use super::{App, Lines, Overlay, status};
use crate::transcript::Transcript;
use crate::{render, text, theme};

const FRAME: Duration = Duration::from_millis(16);
const QUEUE_ROWS: usize = 4;
const LAST_ROWS: usize = 10_000;

impl App {
    pub(super) fn draw_soon(&mut self) {
        self.draw_at(Some(self.drawn + FRAME));
    }

    fn draw_at(&mut self, time: Option<Instant>) {
        self.due = self.due.into_iter().chain(time).min();
    }

    pub(super) fn collect_finished(&mut self) {
        let width = self.width();
        let Some(link) = &mut self.link else { return };
        let lines = link.transcript.take_finished(link.tree.root(), width);
        let lines = self.parted(lines);
        self.wants_gap &= lines.is_empty();
        self.finished.extend(lines);
    }

    /// No more frames will be shown, so what is unfinished goes to the scrollback as it is.
    pub(super) fn finish_transcript(&mut self) {
        self.collect_finished();
        self.finished.extend(self.unfinished(LAST_ROWS));
        if let Some(link) = &mut self.link {
            link.transcript = Transcript::new();
        }
    }

    /// The part of the transcript that may still change.
    fn unfinished(&self, rows: usize) -> Lines {
        let Some(link) = &self.link else { return Lines::new() };
        let rows = rows.saturating_sub(self.wants_gap.into());
        self.parted(link.transcript.live(&link.tree, link.session.id(), self.width(), rows))
    }

    fn parted(&self, mut lines: Lines) -> Lines {
        if self.wants_gap && lines.first().is_some_and(|first| first.width() > 0) {
            lines.insert(0, Line::default());
        }
        lines
    }

    pub(super) fn draw(&mut self) -> io::Result<()> {
        self.drawn = Instant::now();
        self.due = None;
        self.collect_finished();
        self.retitle();
        let size @ (width, height) = self.screen.size();
        if let (Some(Overlay::Reader(reader)), Some(link)) = (&mut self.overlay, &self.link) {
            self.due = reader.refresh(&link.tree, width);
            return self.screen.draw_full(&reader.pager.render(size), None);
        }
        let height = usize::from(height);
        let (input, cursor) = self.input_area(width, height);
        let mut below = self.notices(width, height.saturating_sub(input.len() + 2));
        below.push(Line::default());
        let room = height.saturating_sub(input.len() + below.len());
        let mut live = self.unfinished(room);
        live.extend(below);
        let cursor = cursor.map(|at| Position { y: at.y.saturating_add(live.len() as u16), ..at });
        live.extend(input);
        if let Some(link) = &mut self.link {
            link.unprinted = 0;
        }
        self.screen.draw(&std::mem::take(&mut self.finished), &live, cursor)
    }

    fn retitle(&mut self) {
        let title = self.link.as_ref().and_then(|link| link.root().summary.title.as_deref());
        let title = title.map_or("bingo".into(), |it| format!("bingo: {}", text::glimpse(it)));
        if title != self.title {
            _ = self.screen.set_title(&title);
            self.title = title;
        }
    }

    /// Whatever takes keys, with the status below it.
    fn input_area(&mut self, width: u16, height: usize) -> (Lines, Option<Position>) {
        let rows = |most: usize| most.min(height.saturating_sub(3)).max(1);
        let is_drafting = self.is_drafting();
        let (mut lines, cursor) = match (&mut self.overlay, &mut self.question) {
            (Some(Overlay::Picker(picker)), _) => {
                let (lines, cursor) = picker.render(width, rows(14));
                (lines, Some(cursor))
            }
            (_, Some(question)) => {
                let arms = Some(question.armed_at()).filter(|_| !question.is_armed(self.drawn));
                let (draft, caret) = self.composer.render(width, rows(3));
                let shows_draft = !self.composer.is_empty();
                let taken = if shows_draft { draft.len() + 1 } else { 0 };
                let (mut lines, mut cursor) =
                    question.render(width, rows(height).saturating_sub(taken).max(1), self.drawn);
                if is_drafting || arms.is_some() {
                    lines.iter_mut().for_each(|line| line.style = theme::FAINT);
                }
                if shows_draft {
                    lines.push(Line::default());
                    let caret = Position { y: caret.y + lines.len() as u16, ..caret };
                    cursor = if is_drafting { Some(caret) } else { cursor };
                    lines.extend(draft);
                }
                self.draw_at(arms);
                (lines, cursor)
            }
            _ => {
                let (lines, cursor) = self.composer.render(width, rows((height / 2).max(10)));
                (lines, Some(cursor))
            }
        };
        lines.push(match (&self.hint, self.link.as_ref().zip(self.coming_mode())) {
            (Some(hint), _) => row(format!("  {hint}"), theme::WARNING, width),
            _ if is_drafting && self.question.is_some() && self.overlay.is_none() => {
                row("  Tab moves to the question".into(), theme::WARNING, width)
            }
            (_, Some((link, mode))) if !self.opening => {
                status::standing(link, mode, self.home.as_ref(), width)
            }
            _ => row(if self.opening { "  opening…" } else { "" }.into(), theme::FAINT, width),
        });
        (lines, cursor)
    }

    /// Between the transcript and the input: plugins' state, the activity, the queue and the offer.
    fn notices(&mut self, width: u16, room: usize) -> Lines {
        let mut lines = self.queue(width);
        let Some(link) = &self.link else { return paragraph(lines, room) };
        let is_ticking = link.is_busy() && self.question.is_none();
        if is_ticking {
            lines.insert(0, status::activity(link, width));
        }
        let is_free = self.overlay.is_none() && self.question.is_none();
        let offer = match (link.offer.has_plan, link.offer.actions.len()) {
            (true, _) => Some("Tab approves this plan, or type what to change"),
            (_, 1..) => Some("Tab chooses an action"),
            _ => None,
        };
        let offer = offer.filter(|_| is_free && self.composer.is_empty());
        lines.extend(offer.map(|offer| row(offer.into(), theme::ACCENT, width)));

        let most = room.saturating_sub(lines.len() + 1) / 2;
        let state = render::plugin_state(link.root(), width, most);
        self.draw_at(is_ticking.then(|| self.drawn + status::TICK));
        paragraph([state, lines].concat(), room)
    }

    fn queue(&self, width: u16) -> Lines {
        let queue = self.link.iter().flat_map(|link| &link.root().queue);
        let queued = queue.filter(|it| matches!(it.origin, Origin::User { .. })).map(|entry| {
            let text = match &entry.input {
                Input::Text { text, .. } => text::glimpse(text),
                other => text::glimpse(&Part::plain_text(&other.to_parts())),
            };
            (if entry.input.steers() { "steers" } else { "queued" }, text)
        });
        let unsent = self.unsent.iter().filter(|it| it.purpose == Purpose::Typed);
        let mut all = queued.chain(unsent.map(|it| ("unsent", text::glimpse(&it.draft.text))));
        let shown = all.by_ref().take(QUEUE_ROWS);
        let mut lines: Lines =
            shown.map(|(how, text)| row(format!("  {how}: {text}"), theme::PLAIN, width)).collect();
        let more = match all.count() {
            0 => String::new(),
            more => format!("{more} more · "),
        };
        if let Some(pause) = self.link.as_ref().and_then(|link| link.root().paused.as_ref()) {
            let cause = format!("Queue paused: {}", text::glimpse(&pause.message));
            lines.insert(0, row(cause, theme::WARNING, width));
            let keys = format!("  {more}Enter goes on · Alt-Up edits · Ctrl-C takes back");
            lines.push(row(keys, theme::FAINT, width));
        } else if self.link.as_ref().is_some_and(|link| link.is_busy()) && !lines.is_empty() {
            let keys = format!("  {more}Alt-Up edits · Enter steers · Ctrl-Q queues");
            lines.push(row(keys, theme::FAINT, width));
        }
        lines
    }
}

fn row(text: String, style: Style, width: u16) -> Line<'static> {
    text::clip(Line::styled(text, style), width)
}

/// At most `room` rows, the first of them blank.
fn paragraph(mut lines: Lines, room: usize) -> Lines {
    if !lines.is_empty() {
        lines.insert(0, Line::default());
    }
    lines.truncate(room);
    lines
}
