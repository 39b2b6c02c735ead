//! Frames, and stored items, as `session/update` notifications.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use agent_client_protocol_schema::v1::{self as acp, SessionUpdate};
use bingo_sdk::{
    Body, DeltaKind, Event, Frame, Host, Item, ItemId, Level, Origin, Result, SessionId,
    SessionState, Summary, TreeState,
};
use serde_json::Value;

use super::calls;
use super::peer::Peer;

/// The plugin and the kind of the extension that holds the task list.
const TASK_LIST: (&str, &str) = ("tasks", "list");
const WITHDRAWN: &str = "The unfinished reply above is withdrawn.";

pub(super) struct Updates {
    host: Arc<dyn Host>,
    peer: Peer,
    session: SessionId,
    cwd: PathBuf,
    title: Option<String>,
    /// What the editor has of each text in this turn. The protocol cannot take any of it back.
    sent: HashMap<ItemId, String>,
    /// The unfinished calls that the editor knows of.
    announced: HashSet<ItemId>,
}

impl Updates {
    pub(super) fn new(host: Arc<dyn Host>, peer: Peer, root: &SessionState) -> Self {
        let Summary { id: session, cwd, title, .. } = root.summary.clone();
        Self { host, peer, session, cwd, title, sent: HashMap::new(), announced: HashSet::new() }
    }

    pub(super) async fn send(&self, update: SessionUpdate) {
        let params = acp::SessionNotification::new(self.session.to_string(), update);
        self.peer.output.notify("session/update", &params).await;
    }

    pub(super) async fn replay(&mut self, root: &SessionState) -> Result<()> {
        self.sent.clear();
        self.announced.clear();
        let mut pages = Vec::new();
        let mut earlier = root.earlier;
        while earlier.is_some() {
            let page = self.host.history(self.session, earlier).await?;
            earlier = page.earlier;
            pages.push(page.items);
        }
        let older = pages.iter().rev().flatten().filter(|item| root.items.get(item.id).is_none());
        for item in Vec::from_iter(older.chain(root.items.iter())) {
            self.item(item, false).await;
            self.sent.retain(|id, _| *id != item.id || item.is_open());
        }
        if let Some(list) =
            root.extensions.get(TASK_LIST.0).and_then(|kinds| kinds.get(TASK_LIST.1))
        {
            self.send(plan(list)).await;
        }
        Ok(())
    }

    /// `tree` has applied `frame`. `is_own` says that its item carries out this editor's request.
    pub(super) async fn show(&mut self, frame: &Frame, tree: &TreeState, is_own: bool) {
        let Some(state) = tree.get(frame.session) else { return };
        let is_root = frame.session == self.session;
        match &frame.event {
            Event::ItemDelta { item, kind: DeltaKind::Tail, data, .. }
                if self.announced.contains(item) =>
            {
                let fields = acp::ToolCallUpdateFields::new().content(vec![calls::verbatim(data)]);
                self.amend(*item, fields).await;
            }
            Event::TurnRetrying { dropped, reason, .. } => {
                for &item in dropped {
                    if self.announced.remove(&item) {
                        let failed = acp::ToolCallStatus::Failed;
                        self.amend(item, acp::ToolCallUpdateFields::new().status(failed)).await;
                    }
                }
                let is_shown = |item| self.sent.get(item).is_some_and(|text| !text.is_empty());
                let withdrawal = if dropped.iter().any(is_shown) { WITHDRAWN } else { "" };
                if is_root {
                    self.remark(&format!("Trying again ({reason}). {withdrawal}")).await;
                }
            }
            // Of a sub-agent, only the calls are shown. Its answer is the output of its own call.
            event if !is_root => {
                if let Some(item) = event.item() {
                    self.call(item, Some(state.summary.title.as_deref().unwrap_or("agent"))).await;
                }
            }
            Event::ItemStarted { item }
            | Event::ItemUpdated { item }
            | Event::ItemCompleted { item } => self.item(item, is_own).await,
            Event::ItemDelta { item, offset, .. } => {
                if let Some(item) = state.items.get(*item) {
                    self.text(item, *offset).await;
                }
            }
            Event::TurnCompleted { .. } => self.sent.clear(),
            Event::TurnUsage { context, .. } => {
                let micro_dollars = state.summary.usage.micro_dollars;
                let cost = micro_dollars.map(|it| acp::Cost::new(it as f64 / 1e6, "USD"));
                let usage = acp::UsageUpdate::new(context.used, context.window).cost(cost);
                self.send(SessionUpdate::UsageUpdate(usage)).await;
            }
            Event::SessionUpdated { summary, .. } if summary.title != self.title => {
                self.title.clone_from(&summary.title);
                let info = acp::SessionInfoUpdate::new().title(self.title.clone());
                self.send(SessionUpdate::SessionInfoUpdate(info)).await;
            }
            Event::Extension { plugin, kind, payload } if (&**plugin, &**kind) == TASK_LIST => {
                self.send(plan(payload)).await;
            }
            Event::Compacted { tokens_before: before, tokens_after: after, .. } => {
                self.remark(&format!("Compacted the history from {before} tokens to {after}."))
                    .await;
            }
            Event::Notice { level, text, .. } if *level != Level::Info => self.remark(text).await,
            _ => {}
        }
    }

    async fn item(&mut self, item: &Item, is_own: bool) {
        match &item.body {
            Body::Assistant { .. } | Body::Reasoning { .. } => self.text(item, 0).await,
            Body::ToolCall(_) => self.call(item, None).await,
            _ if item.is_open() => {}
            Body::User { parts, origin: Origin::User { .. } } if !is_own => {
                for part in parts {
                    if let Some(block) = calls::block(part, &*self.host).await {
                        self.send(SessionUpdate::UserMessageChunk(chunk(item.id, block))).await;
                    }
                }
            }
            Body::Action { session: Some(new), .. } => {
                self.remark(&format!("Started session {new}. This thread stays in its own.")).await;
            }
            Body::Action { view, .. } | Body::Rewind { view, .. } => {
                let text = format!("\n\n{}\n\n", calls::markdown(view));
                self.send(SessionUpdate::AgentMessageChunk(chunk(item.id, text))).await;
            }
            Body::Notice { text, .. } => self.remark(text).await,
            _ => {}
        }
    }

    /// Sends what is new in an item's text, which has not changed before the byte `same`.
    async fn text(&mut self, item: &Item, same: usize) {
        let (Body::Assistant { text: whole } | Body::Reasoning { text: whole }) = &item.body else {
            return;
        };
        let mut sent = self.sent.remove(&item.id).unwrap_or_default();
        let same = same.min(sent.len());
        let rest = whole.get(same..).zip(sent.get(same..));
        let new = match rest.and_then(|(whole, sent)| whole.strip_prefix(sent)) {
            Some(new) => new,
            None => {
                self.remark(WITHDRAWN).await;
                sent.clear();
                whole
            }
        };
        if !new.is_empty() {
            let update = match item.body {
                Body::Reasoning { .. } => SessionUpdate::AgentThoughtChunk(chunk(item.id, new)),
                _ => SessionUpdate::AgentMessageChunk(chunk(item.id, new)),
            };
            self.send(update).await;
        }
        self.sent.insert(item.id, sent + new);
    }

    async fn call(&mut self, item: &Item, who: Option<&str>) {
        let Some(call) = item.call() else { return };
        let Some(mut update) = calls::describe(item, who, &self.cwd) else { return };
        update.content = calls::content(call, &*self.host).await;
        let is_new = self.announced.insert(item.id);
        if !item.is_open() {
            self.announced.remove(&item.id);
        }
        if is_new {
            return self.send(SessionUpdate::ToolCall(update)).await;
        }
        let mut update = acp::ToolCallUpdate::from(update);
        // An empty list would take away the preview that the editor is showing.
        update.fields.content.take_if(|content| content.is_empty());
        self.send(SessionUpdate::ToolCallUpdate(update)).await;
    }

    async fn amend(&self, call: ItemId, fields: acp::ToolCallUpdateFields) {
        let update = acp::ToolCallUpdate::new(call.to_string(), fields);
        self.send(SessionUpdate::ToolCallUpdate(update)).await;
    }

    /// bingo's own word, set apart from the model's.
    async fn remark(&self, text: &str) {
        let text = format!("\n\n> **bingo:** {}\n\n", text.trim().replace('\n', "\n> "));
        self.send(SessionUpdate::AgentMessageChunk(acp::ContentChunk::new(text.into()))).await;
    }
}

fn chunk(message: ItemId, content: impl Into<acp::ContentBlock>) -> acp::ContentChunk {
    acp::ContentChunk::new(content.into()).message_id(acp::MessageId::new(message.to_string()))
}

fn plan(list: &Value) -> SessionUpdate {
    let entries = list[TASK_LIST.0].as_array().into_iter().flatten().filter_map(|task| {
        let status = match task["status"].as_str() {
            Some("doing") => acp::PlanEntryStatus::InProgress,
            Some("done") => acp::PlanEntryStatus::Completed,
            _ => acp::PlanEntryStatus::Pending,
        };
        Some(acp::PlanEntry::new(task["text"].as_str()?, acp::PlanEntryPriority::Medium, status))
    });
    SessionUpdate::Plan(acp::Plan::new(entries.collect()))
}
