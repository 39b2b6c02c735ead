//! Judging a call, and running it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bingo_sdk::{
    Answer, BlobId, ItemId, Proposal, Question, Result, SessionInfo, SessionLink, Tool,
    ToolContext, ToolOutput, ToolResult, Verdict,
};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Workshop, guarded, in_time};
use crate::machine::{Call, Judgement, Message, leave};

/// How long a cancelled call has to say how far it got.
const GRACE: Duration = Duration::from_secs(1);
const TAIL_BYTES: usize = 8 << 10;

impl Workshop {
    async fn tool(&self, name: &str, session: &SessionInfo) -> Result<Arc<dyn Tool>, String> {
        let tools = self.kit.tools(session).await;
        let found = tools.iter().find(|(definition, _)| definition.name == name);
        found.map(|(_, tool)| tool.clone()).ok_or_else(|| {
            let names: Vec<&str> = tools.iter().map(|(definition, _)| &*definition.name).collect();
            format!("Unknown tool `{name:.100}`. Use one of these: {}.", names.join(", "))
        })
    }

    pub(super) async fn judge(&self, call: Call) {
        let (item, who) = (call.item, format!("the tool `{:.100}`", call.name));
        let judgement = guarded(&who, self.judgement(call)).await.map_err(|error| error.message);
        let judgement = judgement.flatten().map_err(|flaw| self.fit_error(flaw));
        self.report(Message::Judged { item, judgement });
    }

    async fn judgement(&self, call: Call) -> Result<Judgement, String> {
        let Call { item, session, name, input, is_typed_here } = call;
        let session = self.confine(session).await.map_err(|error| error.message)?;
        let effects = self.tool(&name, &session).await?.effects(&input, &session)?;
        let proposal = Proposal { session, tool: name, input, effects };
        let mut verdict = Verdict::Allow;
        for gate in self.kit.plugins.iter().flat_map(|plugin| plugin.gates()).collect::<Vec<_>>() {
            let judged =
                in_time(&format!("the gate `{}`", gate.name()), gate.judge(&proposal)).await;
            let failed =
                |error: bingo_sdk::Error| Verdict::Ask { reason: error.message, rules: vec![] };
            verdict = verdict.strictest(judged.unwrap_or_else(failed));
        }
        if let Verdict::Ask { reason, .. } | Verdict::Deny { reason } = &mut verdict {
            *reason = self.fit_error(std::mem::take(reason));
        }
        let Proposal { session, tool, input, effects } = proposal;
        let verdict = match verdict {
            Verdict::Ask { .. } if is_typed_here => Verdict::Allow,
            Verdict::Ask { reason, rules } if session.parent.is_some() => {
                let question =
                    Question::Permission { tool, input, effects: effects.clone(), reason, rules };
                let leave = leave(self.ask(item, question).await);
                leave.map_or_else(|reason| Verdict::Deny { reason }, |()| Verdict::Allow)
            }
            verdict => verdict,
        };
        Ok(Judgement { effects, verdict })
    }

    pub(super) async fn run(
        self: &Arc<Self>,
        call: Call,
        seen: HashMap<PathBuf, BlobId>,
        turn: CancellationToken,
    ) {
        let Call { item, session, name, input, .. } = call;
        let session = match self.confine(session).await {
            Ok(session) => session,
            Err(_) => {
                let result = Box::new(ToolOutput::error("Not run: the parent has stopped.").into());
                return self.report(Message::Ran { item, result });
            }
        };
        let context = Context { shop: self, item, session, seen, turn };
        let run = async {
            match self.tool(&name, &context.session).await {
                Ok(tool) => tool.run(input, &context).await,
                Err(gone) => ToolOutput::error(gone).into(),
            }
        };
        let who = format!("the tool `{name}`");
        let result = match within_grace(&context.turn, guarded(&who, run)).await {
            Some(Ok(result)) => result,
            Some(Err(panic)) => ToolOutput::error(panic.message).into(),
            None => {
                let text = "Interrupted while it was running. Check what it did before a new try.";
                ToolResult { interrupted: true, ..ToolOutput::error(text).into() }
            }
        };
        let result = Box::new(self.fit(context.session.id, result).await);
        self.report(Message::Ran { item, result });
    }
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
    item: ItemId,
    session: SessionInfo,
    seen: HashMap<PathBuf, BlobId>,
    turn: CancellationToken,
}

#[async_trait]
impl ToolContext for Context<'_> {
    fn session(&self) -> &SessionInfo {
        &self.session
    }

    fn item(&self) -> ItemId {
        self.item
    }

    fn link(&self) -> Arc<dyn SessionLink> {
        Arc::new(self.shop.link(self.session.clone()))
    }

    fn show_tail(&self, text: &str) {
        let start = text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES));
        let mut tail = text[start..].to_owned();
        self.shop.secrets.mask_window(&mut tail);
        self.shop.report(Message::Printed { item: self.item, tail });
    }

    fn last_seen(&self, path: &Path) -> Option<&BlobId> {
        self.seen.get(path)
    }

    async fn cancelled(&self) {
        self.turn.cancelled().await;
    }

    async fn ask(&self, text: String, choices: Vec<String>) -> Answer {
        let declined = Answer::Deny { reason: None };
        let Some(question) = self.shop.secrets.masked(Question::Question { text, choices }) else {
            return declined;
        };
        let answer = self.shop.ask(self.item, question);
        self.turn.run_until_cancelled(answer).await.unwrap_or(declined)
    }

    async fn store(&self, bytes: Vec<u8>) -> Result<BlobId> {
        self.shop.store.put_blob(self.session.id, self.shop.secrets.seal(bytes)).await
    }
}
