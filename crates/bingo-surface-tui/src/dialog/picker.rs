//! One choice out of many, narrowed by typing. The choices keep their order.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Position;
use ratatui::text::{Line, Span};

use super::{Choice, List};
use crate::field::{CTRL, Field, chord};
use crate::{text, theme};

#[derive(Debug, PartialEq)]
pub(crate) enum Pick<T> {
    Open,
    Cancelled,
    Chosen(T),
}

pub(crate) struct Picker<T> {
    title: String,
    choices: Vec<Choice<T>>,
    filter: Field,
    /// The choices that hold every word of the filter.
    matches: Vec<usize>,
    list: List,
}

impl<T: Clone> Picker<T> {
    pub(crate) fn new(title: impl Into<String>, choices: Vec<Choice<T>>) -> Self {
        let (title, matches) = (title.into(), (0..choices.len()).collect());
        Self { title, choices, filter: Field::default(), matches, list: List::default() }
    }

    pub(crate) fn select(&mut self, index: usize) {
        self.list.selected = self.matches.binary_search(&index).unwrap_or(0);
    }

    pub(crate) fn filter(&self) -> &str {
        self.filter.text()
    }

    /// Enter leaves it open when nothing matches.
    pub(crate) fn key(&mut self, key: KeyEvent) -> Pick<T> {
        match chord(key) {
            (_, KeyCode::Esc) | (CTRL, KeyCode::Char('c')) => return Pick::Cancelled,
            (_, KeyCode::Enter) | (CTRL, KeyCode::Char('j')) => {
                if let Some(&index) = self.matches.get(self.list.selected) {
                    return Pick::Chosen(self.choices[index].value.clone());
                }
            }
            _ if self.list.key(key, self.matches.len()) => {}
            _ => {
                let before = self.filter().to_owned();
                if self.filter.key(key) && self.filter() != before {
                    self.narrow();
                }
            }
        }
        Pick::Open
    }

    pub(crate) fn paste(&mut self, text: &str) {
        self.filter.insert(&text.trim().replace(['\r', '\n'], " "));
        self.narrow();
    }

    fn narrow(&mut self) {
        let filter = self.filter().to_lowercase();
        let fits = |&index: &usize| {
            let Choice { label, detail, .. } = &self.choices[index];
            let whole = format!("{label} {detail}").to_lowercase();
            filter.split_whitespace().all(|word| whole.contains(word))
        };
        self.matches = (0..self.choices.len()).filter(fits).collect();
        self.list = List::default();
    }

    pub(crate) fn render(&self, width: u16, max_rows: usize) -> (Vec<Line<'static>>, Position) {
        let place = (self.list.selected + 1).min(self.matches.len());
        let title = Line::from(vec![
            Span::styled(text::glimpse(&self.title), theme::STRONG),
            Span::styled(format!("  {place}/{}", self.matches.len()), theme::FAINT),
        ]);
        let mut lines = Vec::from_iter((max_rows > 2).then(|| text::clip(title, width)));
        let (mut filter, caret) = self.filter.render(Span::styled("/ ", theme::FAINT), width, 1);
        if self.filter().is_empty() {
            filter[0].push_span(Span::styled("type to filter · Esc closes", theme::FAINT));
        }
        let caret = Position::new(caret.x, lines.len() as u16);
        lines.extend(filter.into_iter().map(|line| text::clip(line, width)));

        let room = max_rows.saturating_sub(lines.len());
        let matches = self.matches.iter().map(|&index| &self.choices[index]);
        lines.extend(self.list.render(matches, '›', width, room));
        if self.matches.is_empty() && room > 0 {
            lines.push(text::clip(Span::styled("  Nothing matches", theme::FAINT).into(), width));
        }
        (lines, caret)
    }
}
