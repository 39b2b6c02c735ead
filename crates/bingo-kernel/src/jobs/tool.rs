//! Running a call.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Answer, BlobId, Changes, Effect, FileRecord, ItemId, ItemStatus, LineRange, Proposal, Question,
    Result, SessionId, SessionInfo, SessionLink, Tool, ToolContext, ToolOutput, ToolResult,
    async_trait,
};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Workshop, guarded, in_time};
use crate::machine::Message;

/// How long a cancelled call has to say how far it got.
const GRACE: Duration = Duration::from_secs(1);
const TAIL_BYTES: usize = 8 << 10;

impl Workshop {
    pub(super) async fn tool(
        &self,
        name: &str,
        session: &SessionInfo,
    ) -> Result<Arc<dyn Tool>, String> {
        if let Some(tool) = self.kit.tool(name, session).await {
            return Ok(tool);
        }
        let tools = self.kit.tools(session).await;
        let names: Vec<&str> = tools.iter().map(|definition| &*definition.name).collect();
        Err(format!("Unknown tool `{name:.100}`. Use one of these: {}.", names.join(", ")))
    }

    pub(super) async fn run(
        self: &Arc<Self>,
        mut call: Proposal,
        seen: HashMap<PathBuf, FileRecord>,
        turn: CancellationToken,
    ) {
        let item = call.item;
        let Ok(session) = self.confine(call.session).await else {
            let result = Box::new(ToolOutput::error("Not run: the parent has stopped.").into());
            return self.report(Message::Ran { item, result, changes: Changes::default() });
        };
        call.session = session;
        let Some(watches) = turn.run_until_cancelled(self.watches(&call)).await else {
            let result = Box::new(never_started());
            return self.report(Message::Ran { item, result, changes: Changes::default() });
        };
        let context = Context { shop: self, call, seen, turn };
        let Proposal { session, tool: name, input, .. } = &context.call;
        let run = async {
            let tool = match self.tool(name, session).await {
                Ok(tool) => tool,
                Err(gone) => return ToolOutput::error(gone).into(),
            };
            match context.turn.run_until_cancelled(self.confirm_lease()).await {
                Some(Ok(())) => tool.run(input.clone(), &context).await,
                Some(Err(_)) | None => never_started(),
            }
        };
        let who = format!("the tool `{name}`");
        let result = match within_grace(&context.turn, guarded(&who, run)).await {
            Some(Ok(result)) => result,
            Some(Err(panic)) => ToolOutput::error(panic.message).into(),
            None => {
                let text = "Interrupted while it was running. Check what it did before a new try.";
                ToolResult::interrupted(ToolOutput::error(text))
            }
        };
        let mut changes = Changes::default();
        for watch in watches {
            let seen = within_grace(&context.turn, in_time("a plugin's watch", watch)).await;
            let seen = seen.and_then(|seen| seen.map_err(|error| self.warn(error)).ok());
            let Changes { changed, uncertain, .. } = seen.unwrap_or_default();
            changes.changed.extend(changed);
            changes.uncertain.extend(uncertain);
        }
        let result = Box::new(self.fit_with_files(session.id, result).await);
        self.report(Message::Ran { item, result, changes });
    }

    /// A read whose result had to be cut or masked has not shown the model the lines that it says.
    async fn fit_with_files(&self, session: SessionId, result: ToolResult) -> ToolResult {
        if result.files.iter().all(|file| file.before.is_some()) {
            return self.fit(session, result).await;
        }
        let given = result.output.parts.clone();
        let mut result = self.fit(session, result).await;
        if result.output.parts != given {
            for file in result.files.iter_mut().filter(|file| file.before.is_none()) {
                file.unseen = vec![LineRange::ALL];
            }
        }
        result
    }

    async fn watches(&self, call: &Proposal) -> Vec<BoxFuture<'static, Changes>> {
        let mut watches = Vec::new();
        if call.effects.iter().any(Effect::changes_something) {
            for plugin in &self.kit.plugins {
                match in_time(plugin.name(), plugin.watch(call)).await {
                    Ok(watch) => watches.extend(watch),
                    Err(error) => self.warn(error),
                }
            }
        }
        watches
    }
}

fn never_started() -> ToolResult {
    ToolResult::interrupted(ToolOutput::cut_short(&ItemStatus::Pending))
}

async fn within_grace<T>(turn: &CancellationToken, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    tokio::select! {
        biased;
        done = &mut work => Some(done),
        () = turn.cancelled() => timeout(GRACE, work).await.ok(),
    }
}

struct Context<'a> {
    shop: &'a Arc<Workshop>,
    call: Proposal,
    seen: HashMap<PathBuf, FileRecord>,
    turn: CancellationToken,
}

#[async_trait]
impl ToolContext for Context<'_> {
    fn session(&self) -> &SessionInfo {
        &self.call.session
    }

    fn item(&self) -> ItemId {
        self.call.item
    }

    fn link(&self) -> Arc<dyn SessionLink> {
        Arc::new(self.shop.link(self.call.session.clone()))
    }

    fn show_tail(&self, text: &str) {
        let start = text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES));
        let mut tail = text[start..].to_owned();
        self.shop.secrets.mask_window(&mut tail);
        self.shop.report(Message::Printed { item: self.call.item, tail });
    }

    fn last_seen(&self, path: &Path) -> Option<&BlobId> {
        self.seen.get(path).map(|file| &file.hash)
    }

    fn unseen(&self, path: &Path) -> &[LineRange] {
        self.seen.get(path).map_or(&[], |file| &file.unseen)
    }

    async fn may_continue_with(&self, input: Value) -> bool {
        let Proposal { tool, session, .. } = &self.call;
        let tool = self.shop.tool(tool, session).await;
        let Ok(effects) = tool.and_then(|tool| tool.effects(&input, session)) else {
            return false;
        };
        let mut next = self.call.clone();
        next.input = input;
        next.effects = effects;
        self.shop.may_continue(&self.call, &next).await
    }

    async fn cancelled(&self) {
        self.turn.cancelled().await;
    }

    async fn ask(&self, text: String, choices: Vec<String>) -> Answer {
        let declined = Answer::Deny { reason: None };
        let Some(question) = self.shop.secrets.masked(Question::Question { text, choices }) else {
            return declined;
        };
        let answer = self.shop.ask(self.call.item, question);
        self.turn.run_until_cancelled(answer).await.unwrap_or(declined)
    }

    async fn will_write(&self, file: FileRecord) -> Result<()> {
        self.shop.report(Message::Writing { item: self.call.item, file });
        self.shop.look(|_| ()).await
    }

    async fn store(&self, bytes: Vec<u8>) -> Result<BlobId> {
        self.shop.store.put_blob(self.call.session.id, self.shop.secrets.seal(bytes)).await
    }
}
