//! One open session: its frames go out as events, and the client's calls come in as intents.

use std::collections::HashMap;
use std::sync::Arc;

use bingo_sdk::{
    Activation, Answer, Code, Error, Event, Frame, Frames, Host, Input, Intent, IntentId,
    Interaction, InteractionId, OpenOptions, Origin, Outcome, Question, Result, Scope, Selector,
    Session,
};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::envelope::{Envelope, fresh_uuid};
use super::framing::{Output, decode};
use super::order::Order;
use super::params::{CallResult, Decided, Prompt};
use super::projection::Projection;
use super::setup::Wishes;
use super::stored;
use super::tool::Waiting;
use crate::message::Id;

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
    wishes: Wishes,
    host: Arc<dyn Host>,
    session: Arc<dyn Session>,
    calls: Waiting,
    output: Output,
    projection: Projection,
    order: Order,
    /// The durable events, as JSON with commas between.
    history: String,
    unacknowledged: HashMap<IntentId, (Option<Id>, Call)>,
}

impl Conversation {
    /// What opening causes is sent before this returns, and what came before it is not sent.
    pub(super) async fn open(
        (name, selector): (String, Selector),
        wishes: Wishes,
        (host, calls): (Arc<dyn Host>, Waiting),
        output: Output,
    ) -> Result<(Self, Frames)> {
        let mut options = OpenOptions::new(Origin::user("copilot"));
        (options.children, options.fallback_cwd) = (true, wishes.working_directory.clone());
        let mut attached = host.open(selector, options).await?;
        let (session, known) = (attached.session, attached.snapshot.seq);
        let (mut past, frames) = match known {
            0 => (Vec::from_iter(attached.frames.next().await), attached.frames),
            _ => stored::replay(&*session).await?,
        };
        let projection = Projection::new(session.id(), name.clone());
        let (order, history, unacknowledged) = Default::default();
        let mut this = Self {
            name,
            wishes,
            host,
            session,
            calls,
            output,
            projection,
            order,
            history,
            unacknowledged,
        };
        this.order.restore(&mut past);
        for frame in past {
            let is_news = frame.session == this.session.id() && frame.seq > known;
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
            owed.extend(if let Mail::Call { id, .. } = mail { Some(id) } else { None });
        }
        for id in owed {
            let error = Error::new(Code::Closed, "the session has closed").hint("resume it");
            self.output.reply(id, Err::<Value, _>(error)).await;
        }
    }

    fn fold(&mut self, frame: &Frame) -> Vec<String> {
        let encode = |envelope: Envelope| {
            let event = serde_json::to_string(&envelope).ok()?;
            if !envelope.ephemeral {
                self.history.extend([if self.history.is_empty() { "" } else { "," }, &event]);
            }
            Some(event)
        };
        self.projection.apply(frame).into_iter().filter_map(encode).collect()
    }

    async fn tell(&mut self, frame: &Frame, events: Vec<String>) {
        if matches!(frame.event, Event::ItemDelta { .. }) && self.wishes.streaming != Some(true) {
            return;
        }
        for event in events {
            let params = format!(r#"{{"sessionId":{},"event":{event}}}"#, json!(self.name));
            let head = r#""jsonrpc":"2.0","method":"session.event""#;
            self.output.send(format!(r#"{{{head},"params":{params}}}"#)).await;
        }
        match &frame.event {
            _ if frame.session != self.session.id() => {}
            Event::InteractionOpened { interaction } => self.ask(interaction).await,
            Event::IntentAck { intent, outcome } => self.acknowledge(intent, outcome).await,
            // A compaction is answered only once it has run, which it will not in a paused queue.
            Event::QueuePaused { .. } => {
                for (intent, (_, call)) in &self.unacknowledged {
                    if matches!(call, Call::Compact) {
                        self.session.send(fresh_uuid().into(), Intent::Withdraw(intent.clone()));
                    }
                }
            }
            _ => {}
        }
    }

    /// A client that has no handler would never answer.
    async fn ask(&self, Interaction { id, question, .. }: &Interaction) {
        match question {
            Question::Permission { .. } if self.wishes.request_permission == Some(true) => {}
            Question::Question { text, choices }
                if self.wishes.request_user_input == Some(true) =>
            {
                let request = json!({
                    "jsonrpc": "2.0", "id": format!("{id}:{}", self.name),
                    "method": "userInput.request",
                    "params": {
                        "sessionId": self.name, "question": text, "choices": choices,
                        "allowFreeform": true,
                    },
                });
                self.output.send(request.to_string()).await;
            }
            _ => self.answer(*id, Answer::Deny { reason: Some("Nobody can be asked.".into()) }),
        }
    }

    fn answer(&self, interaction: InteractionId, answer: Answer) {
        self.session.answer(fresh_uuid().into(), interaction, answer, Activation::Programmatic);
    }

    async fn receive(&mut self, mail: Mail) {
        match mail {
            Mail::Answer { interaction, result } => {
                let text = result.and_then(|result| result["answer"].as_str().map(str::to_owned));
                let declined = Answer::Deny { reason: None };
                self.answer(interaction, text.map_or(declined, |text| Answer::Text { text }));
            }
            Mail::Call { id, call, params } => match self.perform(call, &params).await {
                Ok(Step::Done(result)) => self.output.reply(id, Ok(result)).await,
                Ok(Step::Send(intent)) => {
                    let name = IntentId::from(fresh_uuid());
                    self.unacknowledged.insert(name.clone(), (id, call));
                    self.session.send(name, intent);
                }
                Err(error) => self.output.reply(id, Err::<Value, _>(error)).await,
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
                let focus = params["customInstructions"].as_str().unwrap_or_default();
                Step::Send(Intent::Submit(Input::text(format!("/compact {focus}"))))
            }
            Call::Permission => {
                let decided: Decided = decode(params)?;
                let (interaction, activation) = (decided.request_id, Activation::Programmatic);
                Step::Send(Intent::Answer {
                    interaction,
                    answer: decided.into_answer(),
                    activation,
                })
            }
        })
    }

    async fn acknowledge(&mut self, intent: &IntentId, outcome: &Outcome) {
        let Some((id, call)) = self.unacknowledged.remove(intent) else { return };
        let result = match (call, outcome) {
            (Call::Compact, Outcome::Queued) => {
                return drop(self.unacknowledged.insert(intent.clone(), (id, call)));
            }
            (Call::Permission, Outcome::Rejected { .. }) => Ok(json!({"success": false})),
            (_, Outcome::Rejected { code, message }) => Err(Error::new(code.clone(), message)),
            (Call::Send, _) => Ok(json!({"messageId": intent})),
            (Call::Compact, _) => Ok(self.projection.last_compaction()),
            _ => Ok(json!({"success": true})),
        };
        self.output.reply(id, result).await;
    }
}

enum Step {
    /// The JSON of the result.
    Done(String),
    /// Its ack decides the result.
    Send(Intent),
}
