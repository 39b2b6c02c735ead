//! The part of the transcript that may still change.

use bingo_sdk::{Body, Item, SessionId, SessionState, TreeState};
use ratatui::text::{Line, Span};

use super::{Entry, Transcript};
use crate::render::{self, Lines};
use crate::text::{clip, line_width};
use crate::theme::FAINT;

const TAIL_ROWS: usize = 5;

impl Transcript {
    /// What `take_finished` has left, in at most `max_rows` rows of the terminal.
    pub(crate) fn live(
        &self,
        tree: &TreeState,
        session: SessionId,
        width: u16,
        max_rows: usize,
    ) -> Lines {
        let Some(state) = tree.get(session) else { return Vec::new() };
        let tail_rows = (max_rows / self.queue.len().max(1)).saturating_sub(2).clamp(1, TAIL_ROWS);
        let (mut lines, mut spacing) = (Vec::new(), self.spacing);
        let mut is_replying = false;
        for (index, entry) in self.queue.iter().enumerate().take(max_rows + 1) {
            let shape = entry.shape(state);
            let block = match (entry.item(state), &self.reply) {
                (Some(Item { body: Body::Assistant { text }, .. }), Some(reply)) if index == 0 => {
                    is_replying = true;
                    let block = reply.markdown.preview(text, width);
                    spacing.add(&mut lines, block, reply.shape());
                    continue;
                }
                (Some(item), _) if matches!(entry, Entry::Open(_)) => match &item.body {
                    Body::Assistant { text } => render::Markdown::default().preview(text, width),
                    Body::Reasoning { text } => vec![render::thinking(text, width)],
                    Body::ToolCall(_) => {
                        let works_for_it = |child: &&SessionState| {
                            let parent = child.summary.parent;
                            parent.is_some_and(|it| it.session == session && it.item == item.id)
                        };
                        let children: Vec<_> = tree.working().filter(works_for_it).collect();
                        render::running(item, &children, tail_rows, width)
                    }
                    _ => entry.lines(state, width),
                },
                _ => entry.lines(state, width),
            };
            spacing.add(&mut lines, block, shape);
        }
        if is_replying {
            last_rows(lines, max_rows, width)
        } else {
            first_rows(lines, max_rows, width)
        }
    }
}

/// As many of `lines` as fit. One that the terminal would wrap past the end is cut.
fn fitting(lines: impl Iterator<Item = Line<'static>>, mut room: usize, width: u16) -> Lines {
    let fit = |line: Line<'static>| {
        let rows = line_width(&line).div_ceil(width.max(1).into()).max(1);
        let (line, rows) = if rows > room { (clip(line, width), 1) } else { (line, rows) };
        room = room.checked_sub(rows)?;
        Some(line)
    };
    lines.map_while(fit).collect()
}

fn last_rows(lines: Lines, max_rows: usize, width: u16) -> Lines {
    fitting(lines.into_iter().rev(), max_rows, width).into_iter().rev().collect()
}

fn first_rows(lines: Lines, max_rows: usize, width: u16) -> Lines {
    let all = lines.len();
    let mut lines = fitting(lines.into_iter(), max_rows, width);
    if lines.len() < all
        && let [_, _, .., last] = &mut *lines
    {
        *last = clip(Span::styled("… more below (Ctrl-O)", FAINT).into(), width);
    }
    lines
}
