//! `/help` and `/keys`.

use bingo_sdk::Command;
use ratatui::text::{Line, Span};

use super::Lines;
use crate::{text, theme};

const KEYS: [(&str, &str); 19] = [
    ("Enter", "Send; during a turn, steer it"),
    ("Ctrl-Q", "Queue the draft for after the turn"),
    ("Ctrl-B", "Send the running command to the background"),
    ("Ctrl-J", "New line; also Alt-Enter, Shift-Enter, or \\ then Enter"),
    ("Esc", "Interrupt the turn; the queue goes on"),
    ("Esc Esc", "Rewind to before a turn"),
    ("Ctrl-C", "Clear the draft, then interrupt; twice to quit"),
    ("Ctrl-D", "Quit, on an empty draft"),
    ("Ctrl-S", "Steer the turn with the draft, or else with the queue"),
    ("Alt-Up", "Take the last queued input back to edit"),
    ("Shift-Tab", "Change the mode: ask, edits, auto, plan"),
    ("Tab", "Complete; on an empty draft, approve a plan or choose an action"),
    ("Ctrl-O", "Open a call, a diff or the whole transcript"),
    ("Ctrl-T", "Open a sub-agent or a room"),
    ("Up, Ctrl-R", "Recall or search earlier prompts"),
    ("Ctrl-G", "Edit the draft in $EDITOR"),
    ("Ctrl-V", "Paste an image"),
    ("Ctrl-L", "Redraw"),
    ("Ctrl-Z", "Suspend"),
];

pub(super) fn keys(width: u16) -> Lines {
    columns(KEYS.map(|(key, meaning)| (key.to_owned(), meaning.to_owned())).into(), width)
}

pub(super) fn commands(commands: &[Command], width: u16) -> Lines {
    let row = |Command { name, arguments, description, .. }: &Command| {
        (text::glimpse(format!("/{name} {arguments}").trim_end()), text::glimpse(description))
    };
    let others = [("@path", "Attach a file"), ("!command", "Run a shell command")];
    let others = others.map(|(form, meaning)| (form.to_owned(), meaning.to_owned()));
    columns(commands.iter().map(row).chain(others).collect(), width)
}

fn columns(rows: Vec<(String, String)>, width: u16) -> Lines {
    let widest = rows.iter().map(|(name, _)| text::width(name)).max().unwrap_or(0);
    let column = widest.min(usize::from(width) / 3) + 2;
    let indent = " ".repeat(column);
    let row = |(name, meaning): (String, String)| {
        let gap = " ".repeat(column.saturating_sub(text::width(&name)).max(2));
        let spans = vec![Span::styled(name, theme::ACCENT), gap.into(), meaning.into()];
        text::wrap(Line::from(spans), width, &indent)
    };
    rows.into_iter().flat_map(row).collect()
}
