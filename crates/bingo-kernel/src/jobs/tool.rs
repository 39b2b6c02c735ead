//! Running a call.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Answer, BlobId, Changes, Effect, FileRecord, ItemId, ItemStatus, LineRange, Objection, Preview,
    Proposal, Question, Remedy, Result, SessionInfo, SessionLink, Tool, ToolContext, ToolOutput,
    ToolResult, View, async_trait,
};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::gates;
use crate::contain::{guarded, in_time};
use crate::kit::Kit;
use crate::link::PluginLink;
use crate::machine::Message;
use crate::services::Services;

/// How long a cancelled call has to say how far it got.
const GRACE: Duration = Duration::from_secs(1);
const TAIL_BYTES: usize = 8 << 10;

pub(super) async fn find(
    kit: &Kit,
    name: &str,
    session: &SessionInfo,
) -> Result<Arc<dyn Tool>, String> {
    if let Some(tool) = kit.tool(name, session).await {
        return Ok(tool);
    }
    let tools = kit.offered_tools(session).await;
    let names: Vec<&str> = tools.iter().map(|definition| &*definition.name).collect();
    Err(format!("Unknown tool `{name:.100}`. Use one of these: {}.", names.join(", ")))
}

pub(super) async fn run(
    services: &Arc<Services>,
    call: Proposal,
    seen: HashMap<PathBuf, FileRecord>,
    turn: CancellationToken,
) {
    let mut changes = Changes::default();
    let mut context = Context { services, call, seen, turn };
    let result = match services.node.confine(context.call.session.clone()).await {
        Ok(session) => {
            context.call.session = session;
            watched_run(&context, &mut changes).await
        }
        Err(_) => ToolOutput::error("Not run: the parent has stopped.").into(),
    };
    if let Some(logins) = &services.kit.logins {
        services.secrets().add(logins.secrets());
    }
    let result = Box::new(services.secrets().fit(result, &context.call, &*services.store).await);
    services.mailbox().report(Message::Ran { item: context.call.item, result, changes });
}

/// Adds to `changes` what the plugins saw the call do.
async fn watched_run(context: &Context<'_>, changes: &mut Changes) -> ToolResult {
    let services = context.services;
    let watches = match context.turn.run_until_cancelled(watches(context)).await {
        Some(Ok(watches)) => watches,
        Some(Err(error)) => {
            return ToolOutput::error(format!("Not run: {}", error.explained())).into();
        }
        None => return never_started(),
    };
    let Proposal { session, tool: name, input, .. } = &context.call;
    let run = async {
        let tool = match find(&services.kit, name, session).await {
            Ok(tool) => tool,
            Err(gone) => return ToolOutput::error(gone).into(),
        };
        match context.turn.run_until_cancelled(services.lease.confirm()).await {
            Some(Ok(())) => {
                let mut result = tool.run(input.clone(), context).await;
                let link = PluginLink::new(services, session.clone());
                for plugin in &services.kit.plugins {
                    context
                        .turn
                        .run_until_cancelled(plugin.after_call(&context.call, &mut result, &link))
                        .await;
                }
                result
            }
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
    for watch in watches {
        let seen = within_grace(&context.turn, in_time("a plugin's watch", watch)).await;
        let seen = seen.and_then(|seen| seen.map_err(|error| services.mailbox().warn(error)).ok());
        let Changes { changed, uncertain, .. } = seen.unwrap_or_default();
        changes.changed.extend(changed);
        changes.uncertain.extend(uncertain);
    }
    result
}

async fn watches(context: &Context<'_>) -> Result<Vec<BoxFuture<'static, Changes>>> {
    let Context { services, call, .. } = context;
    let mut watches = Vec::new();
    if call.effects.iter().any(Effect::changes_something) {
        for plugin in &services.kit.plugins {
            watches.extend(
                guarded(plugin.name(), plugin.before_change(call, context.link()))
                    .await
                    .flatten()?,
            );
            match in_time(plugin.name(), plugin.watch(call)).await {
                Ok(watch) => watches.extend(watch),
                Err(error) => services.mailbox().warn(error),
            }
        }
    }
    Ok(watches)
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

pub(super) struct Context<'a> {
    pub(super) services: &'a Arc<Services>,
    pub(super) call: Proposal,
    pub(super) seen: HashMap<PathBuf, FileRecord>,
    pub(super) turn: CancellationToken,
}

#[async_trait]
impl ToolContext for Context<'_> {
    fn session(&self) -> &SessionInfo {
        &self.call.session
    }

    fn item(&self) -> ItemId {
        self.call.item
    }

    fn proposal(&self) -> Option<&Proposal> {
        Some(&self.call)
    }

    async fn ask_permission(&self, effect: Effect, reason: String, rules: Vec<String>) -> Answer {
        let Proposal { tool, input, label, item, .. } = self.call.clone();
        let remedies = vec![Remedy::Allow { rules: rules.clone() }];
        let objections =
            vec![Objection { gate: tool.clone(), denies: false, reason: reason.clone(), remedies }];
        let preview = Some(Box::new(Preview::new(
            "Let the running call go on",
            View::text(label.subject.clone()),
        )));
        let question = Question::Permission {
            tool,
            input,
            effects: vec![effect],
            reason,
            rules,
            objections,
            label: Some(label),
            preview,
        };
        let answer = self.turn.run_until_cancelled(self.services.node.ask(item, question));
        answer.await.unwrap_or(Answer::Deny { reason: None })
    }

    fn link(&self) -> Arc<dyn SessionLink> {
        Arc::new(PluginLink::new(self.services, self.call.session.clone()))
    }

    fn show_tail(&self, text: &str) {
        let start = text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES));
        let tail = self.services.secrets().masked_window(text[start..].to_owned());
        self.services.mailbox().report(Message::Printed { item: self.call.item, tail });
    }

    fn last_seen(&self, path: &Path) -> Option<&BlobId> {
        self.seen.get(path).map(|file| &file.hash)
    }

    fn unseen(&self, path: &Path) -> &[LineRange] {
        self.seen.get(path).map_or(&[], |file| &file.unseen)
    }

    async fn may_continue_with(&self, input: Value) -> bool {
        let mut next = self.call.clone();
        next.input = input;
        let tool = find(&self.services.kit, &next.tool, &next.session).await;
        tool.and_then(|tool| gates::describe(&mut next, &*tool)).is_ok()
            && gates::may_continue(self.services, &self.call, &next).await
    }

    async fn cancelled(&self) {
        self.turn.cancelled().await;
    }

    async fn ask(&self, text: String, choices: Vec<String>) -> Answer {
        let answer = self.services.node.ask(self.call.item, Question::Question { text, choices });
        self.turn.run_until_cancelled(answer).await.unwrap_or(Answer::Deny { reason: None })
    }

    async fn will_write(&self, file: FileRecord) -> Result<()> {
        self.services.mailbox().report(Message::Writing { item: self.call.item, file });
        self.services.mailbox().wait_until_journaled().await
    }

    async fn store(&self, bytes: Vec<u8>) -> Result<BlobId> {
        self.link().store(bytes).await
    }
}
