//! One open session: its frames go out as events, and the client's calls come in as intents.

use std::collections::HashMap;
use std::sync::Arc;

use bingo_sdk::{
    Activation, Answer, Code, Error, Event, Frame, Frames, Host, Intent, IntentId, Interaction,
    InteractionId, OpenOptions, Origin, Outcome, Question, Result, Scope, Selector, Session,
};
use futures::StreamExt;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::envelope::{Envelope, fresh_uuid};
use super::order::FrameOrder;
use super::params::{CallResult, Decided, Prompt};
use super::projection::Projection;
use super::setup::SessionParams;
use super::stored;
use super::tool::Waiting;
use crate::fault::Fault;
use crate::message::{Id, decode};
use crate::output::Output;

pub(super) enum Mail {
    Call {
        id: Option<Id>,
        call: Call,
        params: Value,
    },
    /// What came back for a `userInput.request`.
    Answer {
        interaction: InteractionId,
        result: Option<Value>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    Send,
    Abort,
    Compact,
    Messages,
    ToolResult,
    Permission,
}

pub(super) struct Conversation {
    name: String,
    settings: SessionParams,
    host: Arc<dyn Host>,
    session: Arc<dyn Session>,
    calls: Waiting,
    output: Output,
    projection: Projection,
    order: FrameOrder,
    /// The durable events, as JSON with commas between.
    history: String,
    unacknowledged: HashMap<IntentId, (Option<Id>, Call)>,
}

impl Conversation {
    /// What opening causes is sent before this returns, and what came before it is not sent.
    pub(super) async fn open(
        name: String,
        selector: Selector,
        settings: SessionParams,
        host: Arc<dyn Host>,
        calls: Waiting,
        output: Output,
    ) -> Result<(Self, Frames)> {
        let mut options = OpenOptions::new(Origin::user("copilot"));
        options.children = true;
        options.fallback_cwd = settings.working_directory.clone();
        let mut attached = host.open(selector, options).await?;
        let waiting = attached.snapshot.interactions.clone();
        let session = attached.session;
        let known = attached.snapshot.seq;
        let (mut past, frames) = match known {
            0 => (Vec::from_iter(attached.frames.next().await), attached.frames),
            _ => stored::replay(&*session).await?,
        };
        let projection = Projection::new(session.id(), name.clone());

        // The SDK's programs expect a question from an earlier process only if they ask for that.
        let continues = settings.continue_pending_work == Some(true);
        if !waiting.is_empty() && !continues {
            session.interrupt(IntentId::generate(), Scope::Head);
        }
        let mut this = Self {
            name,
            settings,
            host,
            session,
            calls,
            output,
            projection,
            order: FrameOrder::default(),
            history: String::new(),
            unacknowledged: HashMap::new(),
        };
        this.order.restore(&mut past);
        for frame in past {
            let is_asked_again = match &frame.event {
                Event::InteractionOpened { interaction } => {
                    continues && waiting.contains(interaction)
                }
                _ => false,
            };
            let is_news =
                frame.session == this.session.id() && (frame.seq > known || is_asked_again);
            let events = this.fold(&frame);
            if is_news {
                this.tell(&frame, events).await;
            }
        }
        Ok((this, frames))
    }

    /// Runs until `mail` is closed or the session is, and leaves nothing running.
    pub(super) async fn run(mut self, mut frames: Frames, mut mail: mpsc::UnboundedReceiver<Mail>) {
        loop {
            tokio::select! {
                frame = frames.next() => {
                    let Some(frame) = frame else { break };
                    self.order.note(&frame);
                    let events = self.fold(&frame);
                    if self.projection.is_idle() {
                        self.order.save(&*self.session).await;
                    }
                    self.tell(&frame, events).await;
                }
                mail = mail.recv() => match mail {
                    Some(mail) => self.receive(mail).await,
                    None => break,
                },
            }
        }
        self.order.save(&*self.session).await;
        self.host.shutdown().await;
        mail.close();
        let mut owed = Vec::from_iter(self.unacknowledged.into_values().map(|(id, _)| id));
        while let Some(mail) = mail.recv().await {
            if let Mail::Call { id, .. } = mail {
                owed.push(id);
            }
        }
        for id in owed {
            let error = Error::new(Code::Closed, "the session has closed").hint("resume it");
            self.output.respond(id, Err(error.into())).await;
        }
    }

    fn fold(&mut self, frame: &Frame) -> Vec<Box<RawValue>> {
        let encode = |envelope: Envelope| {
            let event = to_raw_value(&envelope).ok()?;
            if !envelope.ephemeral {
                self.history.extend([if self.history.is_empty() { "" } else { "," }, event.get()]);
            }
            Some(event)
        };
        self.projection.apply(frame).into_iter().filter_map(encode).collect()
    }

    async fn tell(&mut self, frame: &Frame, events: Vec<Box<RawValue>>) {
        if matches!(frame.event, Event::ItemDelta { .. }) && self.settings.streaming != Some(true) {
            return;
        }
        for event in events {
            let params = EventParams { session_id: &self.name, event: &event };
            self.output.notify("session.event", &params).await;
        }
        match &frame.event {
            _ if frame.session != self.session.id() => {}
            Event::InteractionOpened { interaction } => self.ask(interaction).await,
            Event::IntentAck { intent, outcome } => self.acknowledge(intent, outcome).await,
            // A compaction is answered only once it has run, which it will not in a paused queue.
            Event::QueuePaused { .. } => {
                for (intent, (_, call)) in &self.unacknowledged {
                    if matches!(call, Call::Compact) {
                        self.session.send(IntentId::generate(), Intent::Withdraw(intent.clone()));
                    }
                }
            }
            _ => {}
        }
    }

    /// A client that has no handler would never answer.
    async fn ask(&self, Interaction { id, question, .. }: &Interaction) {
        match question {
            Question::Permission { .. } if self.settings.request_permission == Some(true) => {}
            Question::Question { text, choices }
                if self.settings.request_user_input == Some(true) =>
            {
                let params = json!({
                    "sessionId": self.name, "question": text, "choices": choices,
                    "allowFreeform": true,
                });
                let request_id = format!("{id}:{}", self.name);
                self.output.request(&request_id, "userInput.request", params).await;
            }
            _ => self.answer(*id, Answer::Deny { reason: Some("Nobody can be asked.".into()) }),
        }
    }

    fn answer(&self, interaction: InteractionId, answer: Answer) {
        self.session.answer(IntentId::generate(), interaction, answer, Activation::Programmatic);
    }

    async fn receive(&mut self, mail: Mail) {
        match mail {
            Mail::Answer { interaction, result } => {
                let text = result.and_then(|result| result["answer"].as_str().map(str::to_owned));
                let declined = Answer::Deny { reason: None };
                self.answer(interaction, text.map_or(declined, |text| Answer::Text { text }));
            }
            Mail::Call { id, call, params } => match self.perform(call, &params).await {
                Ok(Step::Done(result)) => self.output.respond(id, Ok(result)).await,
                Ok(Step::Send(intent)) => {
                    let name = IntentId::from(fresh_uuid());
                    self.unacknowledged.insert(name.clone(), (id, call));
                    self.session.send(name, intent);
                }
                Err(error) => self.output.respond(id, Err(error.into())).await,
            },
        }
    }

    async fn perform(&mut self, call: Call, params: &Value) -> Result<Step> {
        Ok(match call {
            Call::Messages => Step::Done(format!(r#"{{"events":[{}]}}"#, self.history)),
            Call::ToolResult => {
                let result: CallResult = decode(params)?;
                let success = self.calls.finish(&result.request_id, result.output());
                Step::Done(json!({"success": success}).to_string())
            }
            Call::Send => {
                let input = decode::<Prompt>(params)?.into_input(&*self.session).await?;
                Step::Send(Intent::Submit(input))
            }
            Call::Abort => Step::Send(Intent::Interrupt(Scope::All)),
            Call::Compact => {
                let focus =
                    params["customInstructions"].as_str().filter(|it| !it.trim().is_empty());
                Step::Send(Intent::Compact { focus: focus.map(Into::into) })
            }
            Call::Permission => {
                let decided: Decided = decode(params)?;
                Step::Send(Intent::Answer {
                    interaction: decided.request_id,
                    answer: decided.into_answer(),
                    activation: Activation::Programmatic,
                })
            }
        })
    }

    async fn acknowledge(&mut self, intent: &IntentId, outcome: &Outcome) {
        let Some((id, call)) = self.unacknowledged.remove(intent) else { return };
        let result = match (call, outcome) {
            (Call::Compact, Outcome::Queued) => {
                self.unacknowledged.insert(intent.clone(), (id, call));
                return;
            }
            (Call::Permission, Outcome::Rejected { .. }) => Ok(json!({"success": false})),
            (_, Outcome::Rejected { code, message }) => Err(Error::new(code.clone(), message)),
            (Call::Send, _) => Ok(json!({"messageId": intent})),
            (Call::Compact, _) => Ok(self.projection.last_compaction()),
            _ => Ok(json!({"success": true})),
        };
        self.output.respond(id, result.map(|it| it.to_string()).map_err(Fault::from)).await;
    }
}

enum Step {
    /// The JSON of the result.
    Done(String),
    /// Its ack decides the result.
    Send(Intent),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EventParams<'a> {
    session_id: &'a str,
    event: &'a RawValue,
}
