//! Frames, and stored items, as `session/update` notifications.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{
    Body, DeltaKind, Event, Frame, Host, Item, ItemId, Level, Origin, Result, SessionId,
    SessionState, TreeState,
};
use serde_json::{Value, json};

use super::peer::Peer;
use super::{calls, settings};

const MESSAGE: &str = "agent_message_chunk";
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
        let (summary, (sent, announced)) = (root.summary.clone(), Default::default());
        let (session, cwd, title) = (summary.id, summary.cwd, summary.title);
        Self { host, peer, session, cwd, title, sent, announced }
    }

    pub(super) async fn send(&self, update: Value) {
        let params = json!({"sessionId": self.session, "update": update});
        self.peer.notify("session/update", params).await;
    }

    pub(super) async fn replay(&mut self, root: &SessionState) -> Result<()> {
        (self.sent, self.announced) = Default::default();
        let (mut pages, mut earlier) = (Vec::new(), root.earlier);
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
        if let Some(list) = root.extensions.get("tasks").and_then(|kinds| kinds.get("list")) {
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
                self.amend(*item, json!({"content": [calls::verbatim(data)]})).await;
            }
            Event::TurnRetrying { dropped, reason, .. } => {
                for &item in dropped {
                    if self.announced.remove(&item) {
                        self.amend(item, json!({"status": "failed"})).await;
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
                let (used, size) = (context.used, context.window);
                let mut update =
                    json!({"sessionUpdate": "usage_update", "used": used, "size": size});
                if let Some(micro_dollars) = state.summary.usage.micro_dollars {
                    update["cost"] =
                        json!({"amount": micro_dollars as f64 / 1e6, "currency": "USD"});
                }
                self.send(update).await;
            }
            Event::SessionUpdated { summary, .. } if summary.title != self.title => {
                self.title.clone_from(&summary.title);
                self.send(json!({"sessionUpdate": "session_info_update", "title": self.title}))
                    .await;
            }
            Event::Extension { plugin, kind, payload } if plugin == "tasks" && kind == "list" => {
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
            _ if item.is_open() || item.intent.as_ref().is_some_and(settings::is_picked) => {}
            Body::User { parts, origin: Origin::User { .. } } if !is_own => {
                for part in parts {
                    if let Some(block) = calls::block(part, &*self.host).await {
                        self.send(chunk("user_message_chunk", item.id, block)).await;
                    }
                }
            }
            Body::Action { session: Some(new), .. } => {
                self.remark(&format!("Started session {new}. This thread stays in its own.")).await;
            }
            Body::Action { view, .. } | Body::Rewind { view, .. } => {
                let text = format!("\n\n{}\n\n", calls::markdown(view));
                self.send(chunk(MESSAGE, item.id, calls::text(&text))).await;
            }
            Body::Notice { text, .. } => self.remark(text).await,
            _ => {}
        }
    }

    /// Sends what is new in an item's text, which has not changed before the byte `same`.
    async fn text(&mut self, item: &Item, same: usize) {
        let (kind, whole) = match &item.body {
            Body::Assistant { text } => (MESSAGE, text),
            Body::Reasoning { text } => ("agent_thought_chunk", text),
            _ => return,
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
            self.send(chunk(kind, item.id, calls::text(new))).await;
        }
        self.sent.insert(item.id, sent + new);
    }

    async fn call(&mut self, item: &Item, who: Option<&str>) {
        let Some((call, mut update)) = item.call().zip(calls::describe(item, who, &self.cwd))
        else {
            return;
        };
        if let Some(content) = calls::content(call, &*self.host).await {
            update["content"] = content.into();
        }
        let is_new = self.announced.insert(item.id);
        if !item.is_open() {
            self.announced.remove(&item.id);
        }
        update["sessionUpdate"] = if is_new { "tool_call" } else { "tool_call_update" }.into();
        self.send(update).await;
    }

    async fn amend(&self, call: ItemId, mut fields: Value) {
        (fields["sessionUpdate"], fields["toolCallId"]) = (json!("tool_call_update"), json!(call));
        self.send(fields).await;
    }

    /// bingo's own word, set apart from the model's.
    async fn remark(&self, text: &str) {
        let text = format!("\n\n> **bingo:** {}\n\n", text.trim().replace('\n', "\n> "));
        self.send(json!({"sessionUpdate": MESSAGE, "content": calls::text(&text)})).await;
    }
}

fn chunk(kind: &str, message: ItemId, content: Value) -> Value {
    json!({"sessionUpdate": kind, "messageId": message, "content": content})
}

fn plan(list: &Value) -> Value {
    let entries = list["tasks"].as_array().into_iter().flatten().filter_map(|task| {
        let status = match task["status"].as_str() {
            Some("doing") => "in_progress",
            Some("done") => "completed",
            _ => "pending",
        };
        Some(json!({"content": task["text"].as_str()?, "priority": "medium", "status": status}))
    });
    json!({"sessionUpdate": "plan", "entries": Value::from_iter(entries)})
}
