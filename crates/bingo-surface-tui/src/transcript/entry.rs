//! The blocks that wait to be printed, and the blank lines between them.

use std::sync::Arc;

use bingo_sdk::{Body, Item, ItemId, Level, SessionState};
use ratatui::text::Line;

use crate::render::{self, Detail, Lines};

pub(super) enum Entry {
    /// The session's state has it. A second owner would make each delta copy its text.
    Open(ItemId),
    /// The session's state may have let go of it already.
    Done(Arc<Item>),
    Remark(Level, String),
    /// Says more of the entry before it.
    Aside(String),
}

impl Entry {
    pub(super) fn of(item: &Arc<Item>) -> Self {
        if item.is_open() { Self::Open(item.id) } else { Self::Done(item.clone()) }
    }

    pub(super) fn id(&self) -> Option<ItemId> {
        match self {
            Self::Open(id) => Some(*id),
            Self::Done(item) => Some(item.id),
            Self::Remark(..) | Self::Aside(_) => None,
        }
    }

    pub(super) fn item<'a>(&'a self, state: &'a SessionState) -> Option<&'a Item> {
        match self {
            Self::Open(id) => state.items.get(*id).map(|item| &**item),
            Self::Done(item) => Some(item),
            Self::Remark(..) | Self::Aside(_) => None,
        }
    }

    /// Whether the user should see it at once, and not after a call that may take long.
    pub(super) fn is_urgent(&self) -> bool {
        match self {
            Self::Done(item) => matches!(item.body, Body::Action { .. } | Body::Notice { .. }),
            Self::Remark(..) => true,
            Self::Open(_) | Self::Aside(_) => false,
        }
    }

    pub(super) fn lines(&self, state: &SessionState, width: u16) -> Lines {
        match (self, self.item(state)) {
            (Self::Remark(level, text), _) => render::notice(level, text, width),
            (Self::Aside(text), _) => render::aside(text, width),
            // A room is a session without a model.
            (_, Some(item)) if state.summary.is_room() => render::post(item, width),
            (_, Some(item)) => render::item(item, Detail::Compact, width),
            (_, None) => Vec::new(),
        }
    }

    pub(super) fn shape(&self, state: &SessionState) -> Shape {
        match (self, self.item(state).map(|item| &item.body)) {
            (Self::Aside(_), _)
            | (_, Some(Body::PermissionReceipt(_) | Body::QuestionAnswer(_))) => Shape::Attached,
            (Self::Remark(..), _) | (_, Some(Body::Notice { .. })) => Shape::Notice,
            (_, Some(Body::ToolCall(_))) => Shape::Call,
            _ => Shape::Block,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Block,
    Call,
    Notice,
    /// Goes on from the lines above.
    Attached,
}

/// A blank line parts blocks, but one-line calls stand together, and so do one-line notices.
#[derive(Clone, Copy, Default)]
pub(super) struct Spacing {
    last: Option<Shape>,
}

impl Spacing {
    pub(super) fn add(&mut self, lines: &mut Lines, block: Lines, shape: Shape) {
        if block.is_empty() {
            return;
        }
        let is_joined =
            shape == Shape::Attached || shape != Shape::Block && self.last == Some(shape);
        if !is_joined && self.last.is_some() {
            lines.push(Line::default());
        }
        self.last = Some(if block.len() == 1 { shape } else { Shape::Block });
        lines.extend(block);
    }
}
