//! Decides what goes to the scrollback, where it can never be changed, and what stays live.
//!
//! Each line leaves once, in the order of the items. Only an answer to the user, such as a
//! command's view or a rejection, overtakes a call that is still running.

mod entry;
mod live;
mod remark;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

use bingo_sdk::{
    Body, Code, Event, Frame, IntentId, Item, ItemId, ItemStatus, Level, Origin, Outcome, Seq,
    SessionState,
};

use self::entry::{Entry, Shape, Spacing};
use self::remark::{remark, tokens};
use crate::render::{Lines, Markdown};

const REPLAYED_PROMPTS: usize = 3;
const REPLAYED_ITEMS: usize = 80;

#[derive(Default)]
pub(crate) struct Transcript {
    seq: Seq,
    queue: VecDeque<Entry>,
    /// How far the reply at the front of the queue has been printed.
    reply: Option<Reply>,
    /// The newest reply of which something was printed.
    printed: Option<ItemId>,
    spacing: Spacing,
    /// An intent whose item has said why it failed, as its rejection will again.
    explained: Option<IntentId>,
}

#[derive(Default)]
struct Reply {
    markdown: Markdown,
    has_begun: bool,
}

impl Reply {
    fn shape(&self) -> Shape {
        if self.has_begun { Shape::Attached } else { Shape::Block }
    }
}

impl Transcript {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    /// Starts over with the last few turns of `state`.
    pub(crate) fn replay(&mut self, state: &SessionState) {
        *self = Self { seq: state.seq, spacing: self.spacing, ..Self::default() };
        let (mut prompts, mut has_earlier) = (0, state.earlier.is_some());
        for item in state.items.iter().rev() {
            if item.is_open() || prompts < REPLAYED_PROMPTS && self.queue.len() < REPLAYED_ITEMS {
                self.queue.push_front(Entry::of(item));
                let is_prompt = matches!(item.body, Body::User { origin: Origin::User { .. }, .. });
                prompts += usize::from(is_prompt);
            } else {
                has_earlier |=
                    !matches!(item.body, Body::User { origin: Origin::System { .. }, .. });
            }
        }
        if has_earlier {
            let text = "Earlier turns are left out. Ctrl-O shows more.";
            self.queue.push_front(Entry::Remark(Level::Info, text.into()));
        }
    }

    pub(crate) fn apply(&mut self, frame: &Frame) {
        match frame.event {
            // As in the reducer, these two stand outside the count.
            Event::Lagged { .. } | Event::Notice { code: Code::SessionLost, .. } => {}
            // What never reached the session is rejected under the last `seq`.
            Event::IntentAck { outcome: Outcome::Rejected { .. }, .. } if frame.seq == self.seq => {
            }
            _ if frame.seq <= self.seq => return,
            _ => self.seq = frame.seq,
        }
        let mut aside = None;
        match &frame.event {
            Event::ItemStarted { item } | Event::ItemCompleted { item } => self.put(item),
            Event::TurnRetrying { dropped, .. } => {
                self.forget(dropped);
                if self.printed.is_some_and(|id| dropped.contains(&id)) {
                    aside = Some("The unfinished reply above is withdrawn.".into());
                }
            }
            Event::Rewound { dropped, .. } => {
                self.forget(dropped);
                aside = Some("The rewound turns stay on the screen, but no longer count.".into());
            }
            Event::Redone { .. } => aside = Some("The rewound turns count again.".into()),
            Event::Compacted { tokens_before, tokens_after, .. } => {
                aside =
                    Some(format!("{} → {} tokens", tokens(*tokens_before), tokens(*tokens_after)));
            }
            Event::IntentAck { intent, .. } if self.explained.as_ref() == Some(intent) => return,
            _ => {}
        }
        self.queue.extend(remark(&frame.event).map(|(level, text)| Entry::Remark(level, text)));
        self.queue.extend(aside.map(Entry::Aside));
    }

    fn put(&mut self, item: &Arc<Item>) {
        let place = |id| self.queue.iter().rposition(|entry| entry.id() == Some(id));
        let at = match &item.body {
            // The turn's failure follows, with the same words.
            Body::Notice { code: Code::Stopped, .. } => return,
            Body::PermissionReceipt(receipt) | Body::QuestionAnswer(receipt) => {
                place(receipt.item).map(|call| call + 1)
            }
            Body::Rewind { .. } | Body::Compaction { .. } if item.status == ItemStatus::Failed => {
                self.explained.clone_from(&item.intent);
                None
            }
            _ => None,
        };
        match place(item.id) {
            Some(known) => self.queue[known] = Entry::of(item),
            None => self.queue.insert(at.unwrap_or(self.queue.len()), Entry::of(item)),
        }
    }

    fn forget(&mut self, dropped: &[ItemId]) {
        let is_dropped = |entry: &Entry| entry.id().is_some_and(|id| dropped.contains(&id));
        if self.queue.front().is_some_and(is_dropped) {
            self.reply = None;
        }
        self.queue.retain(|entry| !is_dropped(entry));
    }

    /// The lines that have become final since the last call.
    pub(crate) fn take_finished(&mut self, state: &SessionState, width: u16) -> Lines {
        let mut lines = Vec::new();
        while let Some(entry) = self.queue.front() {
            let is_open = matches!(entry, Entry::Open(_));
            if let Some(Item { id, body: Body::Assistant { text }, .. }) = entry.item(state) {
                let mut reply = self.reply.take().unwrap_or_default();
                let block = if is_open {
                    reply.markdown.settle(text, width)
                } else {
                    std::mem::take(&mut reply.markdown).finish(text, width)
                };
                if !block.is_empty() {
                    self.spacing.add(&mut lines, block, reply.shape());
                    reply.has_begun = true;
                    self.printed = Some(*id);
                }
                self.reply = is_open.then_some(reply);
            } else if !is_open {
                self.spacing.add(&mut lines, entry.lines(state, width), entry.shape(state));
            }
            if is_open {
                break;
            }
            self.queue.pop_front();
        }
        if !self.reply.as_ref().is_some_and(|reply| reply.has_begun) {
            self.queue.retain(|entry| {
                if entry.is_urgent() {
                    self.spacing.add(&mut lines, entry.lines(state, width), entry.shape(state));
                }
                !entry.is_urgent()
            });
        }
        lines
    }
}
