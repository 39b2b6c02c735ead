//! Views, whoever made them.

use bingo_sdk::{SessionState, View};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::table::Columns;
use super::{Lines, code, diff, markdown};
use crate::text::{clip, glimpse, inert, wrap};
use crate::theme::{ACCENT, FAINT, PLAIN, STRONG};

pub(crate) fn view(view: &View, width: u16) -> Lines {
    match view {
        View::Text { text } => text.trim_end().lines().flat_map(|it| prose(it, width)).collect(),
        View::Markdown { text } => markdown(text, width),
        View::Diff { text } => diff(text),
        View::Code { language, text } => code(text, language),
        View::Table { header, rows } => {
            let cells = |row: &[String], style: Style| -> Lines {
                row.iter().map(|cell| Span::styled(inert(cell), style).into()).collect()
            };
            let rows: Vec<Lines> = rows.iter().map(|row| cells(row, PLAIN)).collect();
            Columns::measure(cells(header, STRONG), Vec::new(), &rows).start(&rows, width)
        }
        View::Progress { label, done, total } => vec![clip(progress(label, *done, *total), width)],
        View::Actions { actions } => {
            let lines = actions.iter().map(|action| {
                let input = Span::styled(inert(&action.input), ACCENT);
                Line::from(vec![input, Span::raw("  "), Span::raw(inert(&action.label))])
            });
            lines.flat_map(|line| wrap(line, width, "  ")).collect()
        }
        _ => Vec::new(),
    }
}

/// A call's preview, not yet wrapped. Its title names the file, so a diff does not.
pub(crate) fn proposed(preview: &View) -> Lines {
    match preview {
        View::Diff { text } => {
            diff::paint(diff::classify(text).filter(|line| line.0 != diff::Kind::File))
        }
        _ => view(preview, u16::MAX),
    }
}

/// A line of a checklist hangs from its box, and shows how far it has come.
fn prose(line: &str, width: u16) -> Lines {
    let (style, indent) = match line.get(..4) {
        Some("[x] ") => (FAINT, "    "),
        Some("[>] ") => (ACCENT, "    "),
        Some("[ ] ") => (PLAIN, "    "),
        _ => (PLAIN, ""),
    };
    wrap(Span::styled(inert(line), style).into(), width, indent)
}

fn progress(label: &str, done: u64, total: Option<u64>) -> Line<'static> {
    const CELLS: usize = 10;

    let label = Span::raw(glimpse(label));
    Line::from(match total {
        Some(total) => {
            let share = u128::from(done.min(total)) * CELLS as u128 / u128::from(total.max(1));
            let (full, empty) = ("█".repeat(share as usize), "░".repeat(CELLS - share as usize));
            let rest = Span::styled(format!("{empty} {done}/{total} "), FAINT);
            vec![Span::styled(full, ACCENT), rest, label]
        }
        // With no total and no unit, the count would tell the reader nothing.
        None => vec![Span::styled("◌ ", ACCENT), label],
    })
}

/// A checklist whose tasks are all done is no longer shown above the draft.
fn is_ticked_off(view: &View) -> bool {
    matches!(view, View::Text { text } if text.lines().all(|line| line.starts_with("[x] ")))
}

/// Each signal and extension that is a view or has one under `view`, in at most `max_rows` rows.
pub(crate) fn plugin_state(state: &SessionState, width: u16, max_rows: usize) -> Lines {
    let views = bingo_client::plugin_views(state).map(|(_, view)| view);
    let mut blocks: Vec<Lines> =
        views.filter(|it| !is_ticked_off(it)).map(|it| view(&it, width)).collect();
    blocks.retain(|lines| !lines.is_empty());
    // Short ones are whole, and the long ones share the rest.
    let mut order = Vec::from_iter(&mut blocks);
    order.sort_by_key(|lines| lines.len());
    let (mut room, mut waiting) = (max_rows, order.len());
    for lines in order {
        let share = room.div_ceil(waiting);
        if lines.len() > share {
            let more = Span::styled(format!(" … +{}", lines.len() - share), FAINT);
            lines.truncate(share);
            if let Some(last) = lines.last_mut() {
                *last = clip(std::mem::take(last), width.saturating_sub(more.width() as u16));
                last.spans.push(more);
            }
        }
        room -= lines.len();
        waiting -= 1;
    }
    blocks.into_iter().flatten().map(|line| clip(line, width)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::render::shown;

    #[test]
    fn a_checklist_leaves_once_all_of_it_is_done() {
        let rows = |text| {
            let mut state = SessionState::new(1.into());
            state.signals.insert("one".into(), [("a".into(), json!(View::text(text)))].into());
            plugin_state(&state, 40, 9).len()
        };
        assert_eq!(["[x] a\n[ ] b", "[x] a\n[x] b"].map(rows), [2, 0]);
    }

    #[test]
    fn a_checklist_hangs_from_its_boxes_and_dims_what_is_done() {
        let lines = view(&View::text("[x] one\n[>] two and three"), 12);
        assert_eq!(shown(&lines), "[x] one\n[>] two and\n    three\n");
        assert_eq!([lines[0].spans[0].style, lines[1].spans[0].style], [FAINT, ACCENT]);
    }

    #[test]
    fn progress_with_no_total_shows_no_bare_number() {
        let progress = View::Progress { label: "serve".into(), done: 88, total: None };
        assert_eq!(shown(&view(&progress, 40)), "◌ serve\n");
    }

    #[test]
    fn every_payload_with_a_view_gets_its_share_of_the_rows() {
        let mut state = SessionState::new(1.into());
        let progress = View::Progress { label: "build".into(), done: 1, total: Some(2) };
        let signals = [("a".into(), json!(progress)), ("b".into(), json!(7))];
        state.signals.insert("one".into(), signals.into());
        let list = json!({"view": View::text("a\nb\nc\nd"), "more": 1});
        state.extensions.insert("two".into(), [("a".into(), list)].into());
        assert_eq!(shown(&plugin_state(&state, 40, 3)), "█████░░░░░ 1/2 build\na\nb … +2\n");
        assert!(plugin_state(&state, 1, 0).is_empty());
    }
}
