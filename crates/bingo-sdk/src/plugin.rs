//! Plugins: everything that a session can do beyond talking to a model.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;

use crate::{
    Changes, Command, Expansion, Frame, Gate, IdleCause, Input, Interception, Item, Observer, Part,
    Proposal, Result, Review, Section, SessionInfo, SessionLink, SessionReader, Stage, Timestamp,
    Tool, ToolResult, Undo,
};

/// A bundle of tools, gates, commands and instructions. Implement only what it has.
#[async_trait]
pub trait Plugin: Send + Sync {
    /// Names it when it fails.
    fn name(&self) -> &str;

    /// Starts once a session is open, and is dropped when it closes. Sub-agents share their root's
    /// plugins, so it runs once for each session of a tree.
    async fn run(&self, _session: Arc<dyn SessionLink>) {}

    /// Asked before each request. Giving other tools than last time costs the provider's cache.
    async fn tools(&self, _session: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        Vec::new()
    }

    /// Gates that judge every call. One that needs a session's history belongs to an [`Observer`].
    fn gates(&self) -> Vec<Arc<dyn Gate>> {
        Vec::new()
    }

    /// Takes each frame once it is journaled, but none from before the session was opened. The
    /// session waits for this, so it must be quick.
    fn stored(&self, _frame: &Frame) {}

    /// Asked once each time that a session opens.
    fn observer(&self, _session: &SessionInfo) -> Option<Arc<dyn Observer>> {
        None
    }

    /// May change, approve or oppose a call. It is asked once at each stage, and may take as long
    /// as it needs. The gates then judge what it has made of the call.
    async fn intercept(
        &self,
        _call: &Proposal,
        _stage: Stage,
        _session: &dyn SessionLink,
    ) -> Option<Interception> {
        None
    }

    /// A call has run, and this may add to its result. What it changes in files counts as the
    /// call's.
    async fn after_call(
        &self,
        _call: &Proposal,
        _result: &mut ToolResult,
        _session: &dyn SessionLink,
    ) {
    }

    /// A person's prompt is about to be accepted, and later input waits for this. It gives parts to
    /// add, and an error rejects the prompt.
    async fn admit(&self, _prompt: &Input, _session: &dyn SessionLink) -> Result<Vec<Part>> {
        Ok(Vec::new())
    }

    /// The history is about to be summarised, because a person asked for that or else for room.
    async fn before_compaction(&self, _is_asked: bool, _session: &dyn SessionLink) {}

    /// The session is closing. This gets a second and a half.
    async fn before_close(&self, _session: &SessionInfo) {}

    /// A call that may change something is about to run, and waits for this. What it returns is
    /// awaited once the call has ended, and says which files that changed.
    async fn watch(&self, _call: &Proposal) -> Option<BoxFuture<'static, Changes>> {
        None
    }

    /// Like [`Self::watch`], but it may take as long as it needs. On an
    /// error the call is not run.
    async fn before_change(
        &self,
        _call: &Proposal,
        _session: Arc<dyn SessionLink>,
    ) -> Result<Option<BoxFuture<'static, Changes>>> {
        Ok(None)
    }

    /// What the model should know, asked before each request. The first answer goes into the
    /// system prompt; a section that differs later is sent as a note. An error fails the turn.
    async fn brief(&self, _session: &SessionInfo) -> Result<Vec<Section>> {
        Ok(Vec::new())
    }

    /// Like [`Self::brief`], but asked only once the history has been compacted: what the model
    /// must know again.
    async fn recall(&self, _session: &dyn SessionReader) -> Result<Vec<Section>> {
        Ok(Vec::new())
    }

    /// The commands that [`Self::expand`] knows.
    async fn commands(&self, _session: &SessionInfo) -> Vec<Command> {
        Vec::new()
    }

    /// What typed input stands for, if this plugin knows. The first plugin to answer decides, and
    /// an error rejects the input. It must change nothing, and later input waits for it.
    async fn expand(&self, _text: &str, _session: &dyn SessionReader) -> Result<Option<Expansion>> {
        Ok(None)
    }

    /// Undo what the turns that a rewind drops have done, and say what happened, a line each.
    /// After a crash it may be asked to undo the same ones again, as after an error, which keeps
    /// the turns.
    async fn undo(&self, _undo: &Undo, _session: &dyn SessionLink) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// What [`Self::undo`] would do, a line each. It must change nothing.
    async fn preview_undo(
        &self,
        _undo: &Undo,
        _session: &dyn SessionReader,
    ) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Bring back what [`Self::undo`] took, and say what happened. It too may be asked again.
    async fn redo(&self, _undo: &Undo, _session: &dyn SessionLink) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The model has had its last word, and the observers theirs. The first plugin that does not
    /// accept decides, and an error fails the turn. Only the budget limits how often it sends back.
    async fn review(&self, _session: &dyn SessionLink) -> Result<Review> {
        Ok(Review::Accept)
    }

    /// The session has [unfinished work](crate::UNFINISHED), and no turn. Wake it, or mark the work
    /// as finished. Queued input waits for this.
    async fn on_idle(&self, _cause: &IdleCause, _session: &dyn SessionLink) -> Result<()> {
        Ok(())
    }

    /// An [alarm](crate::ALARM) is due, perhaps another plugin's. Move or remove those up to `now`.
    async fn on_alarm(&self, _now: Timestamp, _session: &dyn SessionLink) -> Result<()> {
        Ok(())
    }

    /// A room has a new post. It stays open until this returns. Calls may overlap.
    async fn posted(&self, _post: &Item, _room: Arc<dyn SessionLink>) {}

    /// The user answered "always": keep these allow rules for later sessions.
    async fn remember(&self, _session: &SessionInfo, _rules: &[String]) -> Result<()> {
        Ok(())
    }
}
