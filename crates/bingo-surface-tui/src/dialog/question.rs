//! A permission prompt, or a question from a tool.
//!
//! It appears while the user may be typing, so it takes no key until the keyboard has been quiet
//! for a moment. Whatever does not fit is said to be missing, never cut silently.

use std::time::{Duration, Instant};

use bingo_client::{choices, is_lifted_by_edits_mode, preview};
use bingo_sdk::{Answer, Interaction, InteractionId, Question as Asked};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Position;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::List;
use super::fit::{cut, fit, wrapped};
use crate::field::{CTRL, Field, NONE, chord};
use crate::render::{self, Lines};
use crate::{text, theme};

/// Longer than the gaps in typing, and than the delay before a held key repeats.
const QUIET: Duration = Duration::from_millis(600);
/// After an answer the user is choosing and not typing, so only a double press needs ruling out.
const QUIET_AFTER_AN_ANSWER: Duration = Duration::from_millis(300);
/// A permission's choices keep their numbers, whichever of them it has.
const DENY: usize = 4;
const ALL_EDITS: usize = 5;
/// The most rows for a heading, a reason, the rules, an option or what is typed.
const PART_ROWS: usize = 4;

pub(crate) struct Question {
    interaction: Interaction,
    heading: Line<'static>,
    body: Lines,
    /// The reason for asking, and the rules that a lasting yes would add.
    notes: Lines,
    /// After these comes one more, which is typed: an answer, or the reason for a no.
    options: Vec<(String, Answer)>,
    /// A last row allows the call, and changes the mode to `edits`.
    offers_all_edits: bool,
    list: List,
    typed: Field,
    armed_at: Instant,
}

impl Question {
    pub(crate) fn new(interaction: Interaction, now: Instant) -> Self {
        let styled = |text: &str, style: Style| Span::styled(text::inert(text), style);
        let mut options = choices(&interaction.question);
        // A no is the last row, where its reason can be typed.
        options.retain(|choice| !matches!(choice.answer, Answer::Deny { .. }));
        let options =
            Vec::from_iter(options.into_iter().map(|it| (text::inert(&it.label), it.answer)));
        let mut notes = Lines::new();
        let (heading, body) = match &interaction.question {
            Asked::Permission { reason, rules, .. }
                if let Some(preview) = preview(&interaction.question) =>
            {
                notes.push(styled(&format!("Why: {reason}"), theme::FAINT).into());
                if !rules.is_empty() {
                    let rules = styled(&rules.join(", "), theme::PLAIN);
                    notes.push(vec![styled("2 and 3 allow ", theme::FAINT), rules].into());
                }
                // These come first, since a long change loses its end.
                let mut body = Lines::new();
                for note in &preview.notes {
                    body.push(styled(&format!("Note: {note}"), theme::WARNING).into());
                }
                body.extend(render::proposed(&preview.view));
                (format!("{}?", preview.title), body)
            }
            Asked::Question { text, .. } => {
                let lines = text.lines().map(|line| styled(line, theme::PLAIN).into());
                ("Question".into(), lines.collect())
            }
            _ => ("A question that this version cannot show. Esc declines it.".into(), Vec::new()),
        };
        let asker = interaction.asker.iter().map(|asker| format!("Agent “{}” asks: ", asker.name));
        let asker = asker.map(|asker| styled(&asker, theme::OTHER));
        let heading = asker.chain([styled(&heading, theme::WARNING.bold())]).collect();
        Self {
            offers_all_edits: is_lifted_by_edits_mode(&interaction.question),
            interaction,
            heading,
            body,
            notes,
            options,
            list: List::default(),
            typed: Field::default(),
            armed_at: now + QUIET,
        }
    }

    pub(crate) fn follow_an_answer(&mut self, now: Instant) {
        self.armed_at = now + QUIET_AFTER_AN_ANSWER;
    }

    pub(crate) fn has_chosen_all_edits(&self) -> bool {
        self.list.selected > self.options.len()
    }

    /// The number of each row.
    fn numbers(&self) -> Vec<usize> {
        let typed = if self.is_permission() { DENY } else { self.options.len() + 1 };
        (1..=self.options.len())
            .chain([typed])
            .chain(self.offers_all_edits.then_some(ALL_EDITS))
            .collect()
    }

    pub(crate) fn id(&self) -> InteractionId {
        self.interaction.id
    }

    pub(crate) fn armed_at(&self) -> Instant {
        self.armed_at
    }

    pub(crate) fn is_armed(&self, now: Instant) -> bool {
        now >= self.armed_at
    }

    /// Call it for each key that goes elsewhere, and when this takes another question's place.
    pub(crate) fn postpone(&mut self, now: Instant) {
        self.armed_at = now + QUIET;
    }

    /// Whether `key` is for this question. A letter where a permission is to be chosen is not:
    /// the user has gone on with the draft after a pause, and its Enter must not mean yes.
    pub(crate) fn takes(&self, key: KeyEvent, now: Instant) -> bool {
        let is_prose = match chord(key) {
            (NONE, KeyCode::Char(c)) => !('1'..='5').contains(&c),
            (_, code) => code == KeyCode::Backspace,
        };
        self.is_armed(now) && !(is_prose && self.is_permission() && !self.is_typing())
    }

    pub(crate) fn key(&mut self, key: KeyEvent, now: Instant) -> Option<Answer> {
        if !self.takes(key, now) {
            self.postpone(now);
            return None;
        }
        match chord(key) {
            (_, KeyCode::Esc) | (CTRL, KeyCode::Char('c')) => {
                return Some(Answer::Deny { reason: None });
            }
            _ if self.is_typing() && self.typed.key(key) => {}
            (NONE, KeyCode::Enter) => return self.answer(),
            (NONE, KeyCode::Char(c)) if let Some(index) = self.numbered(c) => {
                self.list.selected = index;
                return self.answer().filter(|_| !self.is_typing());
            }
            // This question lacks that choice, and an Enter after it must not mean yes.
            (NONE, KeyCode::Char(_)) if self.is_permission() => {
                self.list.selected = self.options.len()
            }
            (NONE, KeyCode::Char(c)) => self.paste(c.encode_utf8(&mut [0; 4])),
            _ => {
                self.list.key(key, self.numbers().len());
            }
        }
        None
    }

    pub(crate) fn paste(&mut self, text: &str) {
        self.list.selected = self.options.len();
        self.typed.insert(text);
    }

    fn is_permission(&self) -> bool {
        matches!(self.interaction.question, Asked::Permission { .. })
    }

    fn is_typing(&self) -> bool {
        self.list.selected == self.options.len()
    }

    fn numbered(&self, digit: char) -> Option<usize> {
        let number = digit.to_digit(10)? as usize;
        self.numbers().iter().position(|it| *it == number)
    }

    fn answer(&self) -> Option<Answer> {
        let typed = Some(self.typed.text().trim().to_owned()).filter(|text| !text.is_empty());
        match self.options.get(self.list.selected) {
            Some((_, answer)) => Some(answer.clone()),
            None if self.has_chosen_all_edits() => Some(Answer::AllowOnce),
            None if self.is_permission() => Some(Answer::Deny { reason: typed }),
            None => typed.map(|text| Answer::Text { text }),
        }
    }

    /// With the caret, if there is something to type.
    pub(crate) fn render(
        &self,
        width: u16,
        max_rows: usize,
        now: Instant,
    ) -> (Lines, Option<Position>) {
        let most = (max_rows / 6).clamp(2, PART_ROWS);
        let mut lines = fit(std::slice::from_ref(&self.heading), "", width, most);
        let (options, caret) =
            self.options(width, (max_rows / 2).max(4).min(max_rows.saturating_sub(2)));
        let mut room = max_rows.saturating_sub(lines.len() + options.len());

        let mut notes = Lines::new();
        for note in self.notes.chunks(1) {
            notes.extend(fit(note, "", width, most));
        }
        // The body is the last to give way.
        let notes = cut(notes, width, room.saturating_sub(1));
        room -= notes.len();
        let body = fit(&self.body, "  ", width, room);
        let is_airy = room >= body.len() + 3;

        lines.extend(body);
        lines.extend(is_airy.then(Line::default));
        let caret = caret.map(|at| Position::new(at.x, at.y + lines.len() as u16));
        lines.extend(options);
        lines.extend(is_airy.then(Line::default));
        lines.extend(notes);
        if is_airy {
            let keys = if self.is_armed(now) {
                "Enter answers · Esc refuses and stops"
            } else {
                "One moment…"
            };
            let keys = Span::styled(keys, theme::FAINT);
            lines.push(text::clip(keys.into(), width));
        }
        lines.truncate(max_rows);
        (lines, caret.filter(|caret| usize::from(caret.y) < max_rows))
    }

    /// As many rows of options as fit, with the selected one among them.
    fn options(&self, width: u16, max_rows: usize) -> (Lines, Option<Position>) {
        let own = if self.is_permission() { "Deny, and say why" } else { "Something else" };
        let labels = self.options.iter().map(|(label, _)| label.as_str());
        let labels = labels.chain([own, "Allow all edits in this session"]);
        let mut lines = Lines::new();
        let mut selection_end = 0;
        let mut caret = None;
        for (index, (label, number)) in labels.zip(self.numbers()).enumerate() {
            let is_selected = index == self.list.selected;
            let (mark, style) =
                if is_selected { ("›", theme::ACCENT) } else { (" ", theme::PLAIN) };
            let lead = Span::styled(format!("{mark} {number}. "), style);
            if is_selected && self.is_typing() {
                let lead = if self.options.is_empty() {
                    Span::styled("› ", style)
                } else if self.is_permission() {
                    Span::styled(format!("{lead}Deny:  "), style)
                } else {
                    lead
                };
                let (mut rows, at) = self.typed.render(lead, width, PART_ROWS.min(max_rows));
                if self.typed.text().is_empty() {
                    let hint =
                        if self.is_permission() { "why, if you like" } else { "your answer" };
                    rows[0].push_span(Span::styled(hint, theme::FAINT));
                }
                caret = Some((at.x, lines.len() + usize::from(at.y)));
                lines.extend(rows.into_iter().map(|row| text::clip(row, width)));
            } else {
                let line = Line::from(vec![lead, Span::styled(label.to_owned(), style)]);
                lines.extend(cut(wrapped(&line, "     ", width, PART_ROWS), width, PART_ROWS));
            }
            if is_selected {
                selection_end = lines.len();
            }
        }
        let top = selection_end.saturating_sub(max_rows.max(1));
        let caret = caret.map(|(x, y)| Position::new(x, y.saturating_sub(top) as u16));
        (lines.into_iter().skip(top).take(max_rows.max(1)).collect(), caret)
    }

    /// Everything, for the pager.
    pub(crate) fn in_full(&self, width: u16) -> Lines {
        let numbered = self.options.iter().zip(1..);
        let options = numbered.map(|((label, _), number)| Line::raw(format!("{number}. {label}")));
        let parts = [vec![self.heading.clone()], self.body.clone(), options.collect()];
        let lines = parts.join(&Line::default()).into_iter().chain(self.notes.clone());
        lines.flat_map(|line| text::wrap(line, width, "")).collect()
    }
}
