//! The fold from a tree's frames to Copilot's events. It reads no clock and makes no random id.

use std::collections::HashMap;

use bingo_sdk::{
    Code, Event, Frame, Interaction, InteractionId, ItemId, Outcome, SessionId, SessionState,
    Summary, TreeState, TurnStatus, Usage,
};
use serde_json::{Value, json};

use super::agent::Agent;
use super::envelope::{Chain, Drafts, Envelope, time};
use super::{VERSION, permission, tool};

pub(super) struct Projection {
    root: SessionId,
    /// The client's id for the session.
    name: String,
    chain: Chain,
    agents: HashMap<SessionId, Agent>,
    /// The fields that each sub-agent's own events share.
    labels: HashMap<SessionId, Value>,
    /// Who asked each open permission, and for which call.
    permissions: HashMap<InteractionId, (SessionId, String)>,
    tree: TreeState,
    /// A `session.idle` is due once the tree has settled.
    is_busy: bool,
    is_aborted: bool,
}

impl Projection {
    pub(super) fn new(root: SessionId, name: String) -> Self {
        Self {
            root,
            name,
            chain: Chain::default(),
            agents: HashMap::new(),
            labels: HashMap::new(),
            permissions: HashMap::new(),
            tree: TreeState::new(SessionState::new(root)),
            is_busy: false,
            is_aborted: false,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.tree.is_settled()
    }

    pub(super) fn last_compaction(&self) -> Value {
        self.agents.get(&self.root).map(|root| root.compacted.clone()).unwrap_or_default()
    }

    pub(super) fn apply(&mut self, frame: &Frame) -> Vec<Envelope> {
        let mut out = Drafts::new(frame.session);
        let agent = self.agents.entry(frame.session).or_default();
        agent.apply(&frame.event, &mut out);
        if let Some(item) = tool::handed_over(&frame.event) {
            agent.hand_over(item, &self.name, &mut out);
        }
        if frame.session == self.root {
            self.of_root(frame, &mut out);
        } else {
            self.of_sub_agent(frame, &mut out);
        }
        self.tree.apply(frame);
        if self.is_idle() && std::mem::take(&mut self.is_busy) {
            out.agent = self.root;
            let aborted = std::mem::take(&mut self.is_aborted).then_some(true);
            out.ephemeral("session.idle", json!({"aborted": aborted}));
        }
        self.chain.seal(self.root, frame, out)
    }

    fn of_root(&mut self, frame: &Frame, out: &mut Drafts) {
        match &frame.event {
            Event::SessionUpdated { summary, opened } if *opened || self.chain.length == 0 => {
                self.opened(frame, summary, out);
            }
            Event::TurnStarted { .. } => {
                self.is_busy = true;
                self.is_aborted = false;
            }
            Event::TurnCompleted { status, .. } => self.turn_ended(status, out),
            Event::QueuePaused { code, message, .. } => self.paused(code, message, out),
            Event::IntentAck {
                intent,
                outcome: Outcome::Rejected { code: code @ Code::Withdrawn, .. },
            } => {
                let message = format!("the queued message {intent} was not run");
                let data = json!({
                    "warningType": code, "message": message, "originatingMessageId": intent,
                });
                out.durable("session.warning", data);
            }
            Event::InteractionOpened { interaction } => self.asked(interaction, out),
            Event::InteractionResolved { id, answer, .. } => {
                self.answered(*id, permission::result(answer), out);
            }
            Event::InteractionCancelled { id, .. } => {
                self.answered(*id, json!({"kind": "cancelled"}), out);
            }
            Event::Notice { code, text, .. } => {
                out.ephemeral("session.warning", json!({"warningType": code, "message": text}));
                if *code == Code::SessionLost {
                    out.ephemeral("session.error", json!({"errorType": code, "message": text}));
                }
            }
            _ => {}
        }
    }

    fn opened(&mut self, frame: &Frame, summary: &Summary, out: &mut Drafts) {
        // The end of a turn that a crash cut short is no news to this client.
        self.is_busy = false;
        let (kind, mut data) = match self.chain.length {
            0 => (
                "session.start",
                json!({
                    "sessionId": self.name, "version": 1, "producer": "bingo",
                    "copilotVersion": VERSION, "startTime": time(frame),
                }),
            ),
            count => ("session.resume", json!({"resumeTime": time(frame), "eventCount": count})),
        };
        data["selectedModel"] = json!(summary.model);
        data["context"] = json!({"cwd": summary.cwd.to_string_lossy()});
        out.durable(kind, data);
    }

    /// A client that sent a message waits for `session.idle` or `session.error`.
    fn paused(&mut self, code: &Code, cause: &str, out: &mut Drafts) {
        let message = format!("the queue is paused until the next message: {cause}");
        if self.tree.root().paused.is_some() {
            // A message has joined the paused queue, so no failed turn has told its sender.
            out.durable("session.error", json!({"errorType": code, "message": message}));
        } else {
            out.durable("session.warning", json!({"warningType": code, "message": message}));
        }
        self.is_busy = true;
    }

    fn turn_ended(&mut self, status: &TurnStatus, out: &mut Drafts) {
        // bingo spends none of the units that GitHub bills in.
        let Usage { input, output, .. } = self.tree.root().summary.usage;
        let spent = json!({"totalNanoAiu": 0, "inputTokens": input, "outputTokens": output});
        out.durable("session.usage_checkpoint", spent);
        match status {
            TurnStatus::Interrupted => {
                self.is_aborted = true;
                out.durable("abort", json!({"reason": "user_initiated"}));
            }
            TurnStatus::Failed { code, message, http_status } => {
                let kind = match code {
                    Code::Auth => "authentication",
                    Code::RateLimit => "rate_limit",
                    Code::ContextOverflow => "context_limit",
                    _ => "query",
                };
                let error = json!({
                    "errorType": kind, "errorCode": code, "message": message,
                    "statusCode": http_status,
                });
                out.durable("session.error", error);
            }
            _ => {}
        }
    }

    fn asked(&mut self, Interaction { id, item, asker, question }: &Interaction, out: &mut Drafts) {
        out.agent = asker.as_ref().map_or(self.root, |asker| asker.session);
        self.agents.entry(out.agent).or_default().start_call(*item, out);
        let call = self.call_id(out.agent, *item);
        if let Some(request) = permission::request(question, &call) {
            self.permissions.insert(*id, (out.agent, call));
            let data = json!({"requestId": id, "permissionRequest": request});
            out.durable("permission.requested", data);
        }
    }

    fn answered(&mut self, id: InteractionId, result: Value, out: &mut Drafts) {
        let Some((agent, call)) = self.permissions.remove(&id) else { return };
        out.agent = agent;
        let data = json!({"requestId": id, "toolCallId": call, "result": result});
        out.durable("permission.completed", data);
    }

    /// What a room's post started has no call, so the post stands for one.
    fn call_id(&self, session: SessionId, item: ItemId) -> String {
        let call = self.agents.get(&session).and_then(|agent| agent.call_id(item));
        call.map_or_else(|| item.to_string(), str::to_owned)
    }

    fn of_sub_agent(&mut self, frame: &Frame, out: &mut Drafts) {
        let id = frame.session;
        let label = || self.labels.get(&id).cloned().unwrap_or_default();
        match &frame.event {
            Event::SessionUpdated {
                summary: Summary { parent: Some(parent), title, .. }, ..
            } => {
                let call = self.call_id(parent.session, parent.item);
                let name = title.as_deref().unwrap_or("agent");
                let label = json!({
                    "toolCallId": call, "agentName": name, "agentDisplayName": name,
                    "agentDescription": name,
                });
                self.labels.entry(id).or_insert(label);
            }
            Event::TurnStarted { .. } => {
                out.durable("subagent.started", label());
            }
            Event::TurnCompleted { status, usage, .. } => {
                let mut data = label();
                data["totalTokens"] = usage.total().into();
                if let TurnStatus::Failed { message, .. } = status {
                    data["error"] = message.as_str().into();
                    return out.durable("subagent.failed", data);
                }
                data["cancelled"] = json!((*status == TurnStatus::Interrupted).then_some(true));
                out.durable("subagent.completed", data);
            }
            _ => {}
        }
    }
}
