//! Going back to before a turn, and forward again.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::open::words;
use crate::{FileRecord, ItemId, TurnId};

words! {
    /// What a rewind takes back.
    pub enum RewindScope {
        /// The files and the conversation.
        All = "all",
        Files = "files",
        Chat = "chat",
    }
}

impl RewindScope {
    /// Whether files are put back.
    pub fn has_files(&self) -> bool {
        matches!(self, Self::All | Self::Files)
    }

    /// Whether turns leave the conversation.
    pub fn has_chat(&self) -> bool {
        matches!(self, Self::All | Self::Chat)
    }
}

/// A request to go back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Rewind {
    /// The first turn to take back.
    pub turn: TurnId,
    /// Both halves, unless it says otherwise.
    #[serde(default = "all")]
    pub scope: RewindScope,
    /// Only show what it would do, as an `action` item.
    #[serde(default)]
    pub preview: bool,
}

fn all() -> RewindScope {
    RewindScope::All
}

impl Rewind {
    /// One that is carried out.
    pub fn new(turn: TurnId, scope: RewindScope) -> Self {
        Self { turn, scope, preview: false }
    }

    /// Sets [`Self::preview`].
    #[must_use]
    pub fn with_preview(self, preview: bool) -> Self {
        Self { preview, ..self }
    }
}

/// What a rewind is about to take back, or a redo to bring back.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Undo {
    /// The first turn that is taken back.
    pub turn: TurnId,
    /// Those of these turns and their sub-agents, oldest first.
    pub writes: Vec<FileRecord>,
    /// Without the conversation, the turns stay.
    pub scope: RewindScope,
    /// The item of this rewind or redo.
    pub item: ItemId,
    /// In a redo, the item of the rewind that it undoes.
    pub redoes: Option<ItemId>,
}

impl Undo {
    /// Of both halves. It is for testing a [`Plugin::undo`](crate::Plugin::undo) without the
    /// kernel.
    pub fn new(turn: TurnId, writes: Vec<FileRecord>) -> Self {
        Self { turn, writes, scope: RewindScope::All, item: 0.into(), redoes: None }
    }
}
