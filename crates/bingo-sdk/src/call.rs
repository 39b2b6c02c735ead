//! A tool call as the journal keeps it: what was asked, what it gave and which files it touched.

use std::borrow::Cow;
use std::ops::Not;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::open::tagged;
use crate::{BlobId, Effect, Interception, Label, Objection, Origin, Part, View};

/// A call, from the request for it to its result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    /// The provider's name for the call, which need not be unique.
    pub call_id: String,
    /// The tool that was asked for, which need not exist.
    pub name: String,
    /// An object, or else the text that could not be used as one.
    pub input: Value,
    /// It is filled in when the call is judged. [`Self::label`] has one for every call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Label>,
    /// Who asked for the call, when the model did not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// A call that was denied or malformed has one too, as an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<ToolOutput>,
    /// What the call would do. It is filled in when the call is judged.
    #[serde(default)]
    pub effects: Vec<Effect>,
    /// What the observers' gates had against it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objections: Vec<Objection>,
    /// What plugins made of it before it was judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interception: Option<Interception>,
    /// What kept it from running: a gate's denial, or the objection of a question that got a no.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub denial: Option<Objection>,
    /// The paths that it did change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<PathBuf>,
    /// The paths that changed while it ran together with another command.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uncertain: Vec<PathBuf>,
    /// The files whose content the model now knows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileRecord>,
    /// The end of what it has printed so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    /// How long the tool ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
}

impl ToolCall {
    /// What its tool says of it, or else what its input and effects suggest.
    pub fn label(&self) -> Cow<'_, Label> {
        match &self.label {
            Some(label) => Cow::Borrowed(label),
            None => Cow::Owned(Label::infer(&self.input, &self.effects)),
        }
    }
}

/// What a call gave, for the model and for people.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolOutput {
    /// What the model is sent.
    pub parts: Vec<Part>,
    /// The model is told that the call failed. The turn goes on.
    pub is_error: bool,
    /// The output at length, when `parts` holds only its head and tail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blob: Option<BlobId>,
    /// A better way to show it to people, such as a diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<View>,
    /// How the checks in a shell line ended, which the line's own status may hide.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exits: Vec<Exit>,
    /// The status of a shell line that exited with a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// It holds instructions or a person's words, so it is never elided.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub lasting: bool,
}

/// How one command of a shell line ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Exit {
    /// Its words, as the line has them.
    pub argv: Vec<String>,
    /// Its exit status.
    pub code: i32,
}

impl Exit {
    /// Takes the fields in their order.
    pub fn new(argv: Vec<String>, code: i32) -> Self {
        Self { argv, code }
    }
}

impl ToolOutput {
    /// A success that is only text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { parts: vec![Part::text(text)], ..Self::default() }
    }

    /// A success that is never elided.
    pub fn lasting_text(text: impl Into<String>) -> Self {
        Self { lasting: true, ..Self::text(text) }
    }

    /// A failure. Tell the model what to do instead.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}

/// A file as a call left it. This is how a later write notices that someone else changed the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileRecord {
    /// Absolute, with links resolved.
    pub path: PathBuf,
    /// Of the content, which is not stored.
    pub hash: BlobId,
    /// What the call replaced, if it wrote the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Checkpoint>,
    /// The call was about to write this, and has not said that it did.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub unconfirmed: bool,
    /// The lines of that content which the call left unknown to the model, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<LineRange>,
}

impl FileRecord {
    /// A record of what has happened, and so is not `unconfirmed`.
    pub fn new(path: PathBuf, hash: BlobId, before: Option<Checkpoint>) -> Self {
        Self { path, hash, before, unconfirmed: false, unseen: Vec::new() }
    }

    /// Sets [`Self::unseen`].
    #[must_use]
    pub fn with_unseen(self, unseen: Vec<LineRange>) -> Self {
        Self { unseen, ..self }
    }

    /// Takes in the file's previous record. If that is of the same content, its seen lines count.
    #[doc(hidden)]
    #[must_use]
    pub fn following(self, previous: Option<&Self>) -> Self {
        let Some(previous) = previous.filter(|previous| previous.hash == self.hash) else {
            return self;
        };
        let overlaps = self.unseen.iter().flat_map(|ours| {
            previous.unseen.iter().filter_map(|theirs| {
                LineRange::new(ours.first.max(theirs.first), ours.last.min(theirs.last))
            })
        });
        let unseen = overlaps.collect();
        self.with_unseen(unseen)
    }
}

/// Consecutive lines of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LineRange {
    /// Counted from 1.
    pub first: u32,
    /// It belongs to the range, and may lie past the end of the file.
    pub last: u32,
}

impl LineRange {
    /// Every line of any file.
    pub const ALL: Self = Self { first: 1, last: u32::MAX };

    /// Gives `None` if the range would be empty.
    pub fn new(first: u32, last: u32) -> Option<Self> {
        (first <= last).then_some(Self { first, last })
    }
}

tagged! {
    /// What a path held before it was written.
    pub enum Checkpoint by "kind" {
        Absent,
        Content { blob: BlobId },
        /// It is among the project's checkpoints. Of a small file, clients can also read a copy.
        Workspace {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            copy: Option<BlobId>,
        },
    }
}
