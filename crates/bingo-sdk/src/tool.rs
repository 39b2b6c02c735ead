//! Tools. One first says what a call would do, and does it only once the gates agree.

use std::borrow::Cow;
use std::ops::Not;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::open::tagged;
use crate::{
    Answer, BlobId, FileRecord, ItemId, Label, LineRange, Preview, Proposal, Result, SessionInfo,
    SessionLink, ToolDefinition, ToolOutput, Usage,
};

/// Something that a model can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its name, and what the model is told of it.
    fn definition(&self) -> ToolDefinition;

    /// The name in its definition. Implement it where that is costly to make.
    fn name(&self) -> Cow<'_, str> {
        self.definition().name.into()
    }

    /// Whether requests hold its definition. The model may call it either way.
    fn is_offered(&self) -> bool {
        true
    }

    /// The input that the model must have meant, if it made a slip that has one meaning. That is
    /// then what plugins and gates see, and what runs.
    fn corrected(&self, _input: &Value) -> Option<Value> {
        None
    }

    /// The call's kind and subject. Without one, they are [inferred](Label::infer).
    fn label(&self, _input: &Value) -> Option<Label> {
        None
    }

    /// What the call would do, judged just before it runs. It must change nothing and be quick.
    /// An error goes to the model as the call's result, so it says what to do instead.
    fn effects(&self, input: &Value, session: &SessionInfo) -> Result<Vec<Effect>, String>;

    /// What to show the person who is asked about the call. It must change nothing. An error says
    /// that the call cannot succeed: it becomes the call's result, and nobody is asked.
    async fn preview(
        &self,
        _input: &Value,
        _context: &dyn ToolContext,
    ) -> Result<Option<Preview>, String> {
        Ok(None)
    }

    /// The kernel masks secrets in the result and cuts it down to what the model is sent.
    async fn run(&self, input: Value, context: &dyn ToolContext) -> ToolResult;
}

tagged! {
    /// One thing that a call would do. Paths are absolute, with links resolved.
    pub enum Effect by "kind" {
        /// Reads a file, or anything under a folder.
        Read { path: PathBuf },
        Write { path: PathBuf },
        Fetch { url: String },
        /// Has the model's provider search the web.
        Search { query: String },
        /// Runs one simple command of a shell line.
        Run {
            argv: Vec<String>,
            /// It is known to change nothing.
            #[serde(default, skip_serializing_if = "Not::not")]
            read_only: bool,
            /// Where a `cd` may have left it. Empty for the session's folder, or if it only reads.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            folders: Vec<PathBuf>,
        },
        /// Does something that cannot be described beforehand.
        Opaque { reason: String },
        /// Its commands run in the sandbox, and may write the project only if `writes`.
        Confined { writes: bool },
        /// Its commands run outside the sandbox, in a mode that has them inside.
        Unconfined { reason: String },
    }
}

impl Effect {
    /// Calls with no such effect run side by side. The others run in order, after a sync.
    pub fn changes_something(&self) -> bool {
        !matches!(
            self,
            Self::Read { .. }
                | Self::Fetch { .. }
                | Self::Search { .. }
                | Self::Run { read_only: true, .. }
                | Self::Confined { .. }
                | Self::Unconfined { .. }
        )
    }
}

/// What a running call may ask of its session.
#[async_trait]
pub trait ToolContext: Send + Sync {
    /// The session that the call is in.
    fn session(&self) -> &SessionInfo;

    /// The call's own item.
    fn item(&self) -> ItemId;

    /// The call as the gates judged it.
    fn proposal(&self) -> Option<&Proposal> {
        None
    }

    /// Asks whether the running call may also have `effect`. An answer may keep the allow `rules`.
    async fn ask_permission(
        &self,
        _effect: Effect,
        _reason: String,
        _rules: Vec<String>,
    ) -> Answer {
        Answer::Deny { reason: None }
    }

    /// For sub-agents, plugin state, and work that outlasts the call.
    fn link(&self) -> Arc<dyn SessionLink>;

    /// Shows clients the end of the output so far, in place of what was shown before.
    fn show_tail(&self, text: &str);

    /// The hash that a file among the call's effects had when the session last read or wrote it.
    fn last_seen(&self, path: &Path) -> Option<&BlobId>;

    /// The lines of that content which no call has shown the model.
    fn unseen(&self, _path: &Path) -> &[LineRange] {
        &[]
    }

    /// Whether the call may go on as if it had been given `input`, as after a redirect. It may not
    /// if a gate denies that, or asks about it and did not ask about the call itself.
    async fn may_continue_with(&self, _input: Value) -> bool {
        false
    }

    /// Resolves on an interrupt. The call then has a second to return before it is dropped.
    async fn cancelled(&self);

    /// Gives [`Answer::Text`], or [`Answer::Deny`] when nobody will answer.
    async fn ask(&self, question: String, choices: Vec<String>) -> Answer;

    /// Journals a write before it is made, so that a rewind knows of it however the call ends.
    async fn will_write(&self, file: FileRecord) -> Result<()>;

    /// Keeps an image or a checkpoint for as long as the session.
    async fn store(&self, bytes: Vec<u8>) -> Result<BlobId>;
}

/// An output, with what the kernel should know of the call. Make one `from` a [`ToolOutput`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolResult {
    /// Whole: the kernel cuts it down for the model.
    pub output: ToolOutput,
    /// Bytes that the tool itself left out of the middle of its text, to bound its memory.
    pub omitted: u64,
    /// The files that it read or wrote. Those with a `before` count as changed.
    pub files: Vec<FileRecord>,
    /// It stopped early because it was cancelled.
    pub interrupted: bool,
    /// What a request of its own to the session's model took. It counts towards the budget.
    pub usage: Option<Usage>,
}

impl ToolResult {
    /// The result of a call that stopped early because it was cancelled.
    pub fn interrupted(output: ToolOutput) -> Self {
        Self::from(output).with_interrupted(true)
    }

    /// Sets [`interrupted`](#structfield.interrupted).
    #[must_use]
    pub fn with_interrupted(self, interrupted: bool) -> Self {
        Self { interrupted, ..self }
    }

    /// Sets [`Self::files`].
    #[must_use]
    pub fn with_files(self, files: Vec<FileRecord>) -> Self {
        Self { files, ..self }
    }

    /// Sets [`Self::omitted`].
    #[must_use]
    pub fn with_omitted(self, omitted: u64) -> Self {
        Self { omitted, ..self }
    }
}

impl From<ToolOutput> for ToolResult {
    fn from(output: ToolOutput) -> Self {
        Self { output, ..Self::default() }
    }
}
