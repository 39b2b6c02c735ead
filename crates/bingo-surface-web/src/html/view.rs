//! A `View`, from a tool, a command or a plugin.

use bingo_sdk::text::inert;
use bingo_sdk::{SessionId, View};
use maud::{Markup, html};

use super::{code, diff, form, markdown};

pub(super) fn render(session: SessionId, view: &View) -> Markup {
    html! {
        @match view {
            View::Text { text } => div.plain dir="auto" {
                @for line in inert(text).lines() { (text_line(line)) }
            },
            View::Markdown { text } => div.prose dir="auto" { (markdown::render(text, true)) },
            View::Code { language, text } => (code::block(text, language)),
            View::Diff { text } => (diff::render(text, false)),
            View::Table { header, rows } => (table(header, rows)),
            View::Progress { label, done, total } => label.progress {
                (inert(label))
                progress value=[total.map(|_| done)] max=[total] {}
            },
            View::Actions { actions } => div.answers {
                @for action in actions {
                    (form::shortcut(session, &inert(&action.label), &action.input))
                }
            },
            _ => p.faint { "This version cannot show that." },
        }
    }
}

fn table(header: &[String], rows: &[Vec<String>]) -> Markup {
    html! {
        div.scrolls tabindex="0" role="group" aria-label="Table" {
            table {
                thead {
                    tr {
                        @for cell in header {
                            @if cell.is_empty() { td {} } @else { th { (inert(cell)) } }
                        }
                    }
                }
                tbody {
                    @for row in rows {
                        tr {
                            @for cell in row { td { (inert(cell)) } }
                        }
                    }
                }
            }
        }
    }
}

/// In a line of a checklist, a mark replaces the box.
fn text_line(line: &str) -> Markup {
    let (class, mark, name, rest) = match line.split_at_checked(4) {
        Some(("[x] ", rest)) => ("task done", "✓", "Done", rest),
        Some(("[>] ", rest)) => ("task doing", "▸", "Under way", rest),
        Some(("[ ] ", rest)) => ("task", "○", "To do", rest),
        _ => return html! { div { (line) "\n" } },
    };
    html! {
        div class=(class) {
            span role="img" aria-label=(name) { (mark) }
            span { (rest) }
        }
    }
}
