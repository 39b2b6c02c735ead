//! From frames to facts. The same journal always gives the same facts, with the same ids.

use std::collections::BTreeSet;

use bingo_sdk::{Body, Code, Event, Frame, Item, ItemId, ItemStatus, Origin, Part, ToolCall};
use serde::{Deserialize, Serialize};

use crate::claim::claims_done;
use crate::fact::{Fact, Finished, Payload, Source, before_id};

/// Reads one session's frames, in order and from the first.
#[derive(Debug, Default, Serialize, Deserialize, Clone)]
pub struct Facts {
    response: Option<Response>,
    /// The newest item of the model's. An older one is being updated, not begun.
    newest: Option<ItemId>,
    /// The open calls whose `tool.before` has been given.
    announced: BTreeSet<ItemId>,
    running: BTreeSet<ItemId>,
}

#[derive(Debug, Serialize, Deserialize, Clone)]
struct Response {
    first: ItemId,
    texts: Vec<String>,
    calls: usize,
}

type Draft = (String, Source, Payload);

impl Facts {
    pub fn step(&mut self, frame: &Frame) -> Vec<Fact> {
        let mut drafts = Vec::new();
        match &frame.event {
            Event::TurnUsage { .. } => drafts.extend(self.response.take().map(Response::completed)),
            Event::TurnRetrying { .. } | Event::TurnStarted { .. } => self.response = None,
            event => {
                if let Some(item) = event.item() {
                    drafts.extend(self.respond(item));
                    match item.call() {
                        Some(call) => self.call(item, call, &mut drafts),
                        None => drafts.extend(said(item)),
                    }
                }
            }
        }
        let Frame { ts, session, .. } = *frame;
        let fact = |(id, origin, payload)| Fact { id, ts, origin, session, payload };
        drafts.into_iter().map(fact).collect()
    }

    fn respond(&mut self, item: &Item) -> Option<Draft> {
        let is_models = matches!(item.body, Body::Assistant { .. } | Body::Reasoning { .. })
            || item.call().is_some_and(|call| call.origin.is_none());
        let mut started = None;
        if is_models && self.newest < Some(item.id) {
            self.newest = Some(item.id);
            let response = self.response.get_or_insert_with(|| {
                let id = format!("{}.started", item.id);
                started = Some((id, Source::Agent, Payload::ResponseStarted {}));
                Response { first: item.id, texts: Vec::new(), calls: 0 }
            });
            response.calls += usize::from(item.call().is_some());
        }
        if let (Body::Assistant { text }, Some(response)) = (&item.body, &mut self.response) {
            response.texts.extend((!item.is_open()).then(|| text.clone()));
        }
        started
    }

    fn call(&mut self, item: &Item, call: &ToolCall, drafts: &mut Vec<Draft>) {
        let id = item.id;
        let asker = call.origin.as_ref().map_or(Source::Agent, Source::from);
        let is_judged = item.status != ItemStatus::Pending || !call.objections.is_empty();
        if is_judged && self.announced.insert(id) {
            let (tool, input, effects) =
                (call.name.clone(), call.input.clone(), call.effects.clone());
            drafts.push((
                before_id(id),
                asker.clone(),
                Payload::ToolBefore { tool, input, effects },
            ));
            drafts.extend(call.objections.iter().enumerate().map(|(n, objection)| {
                let (rule, cause) = (objection.gate.clone(), Some(before_id(id)));
                let action = if objection.denies { "deny" } else { "ask" };
                let acted = Payload::RuleActed { action, text: objection.reason.clone() };
                (format!("{id}.objection{n}"), Source::Proactive { rule, cause }, acted)
            }));
        }
        if item.status == ItemStatus::Running {
            self.running.insert(id);
        }
        if item.is_open() {
            return;
        }
        self.announced.remove(&id);
        let interrupted = item.status == ItemStatus::Interrupted;
        let finished = Finished {
            label: call.label().into_owned(),
            tool: call.name.clone(),
            input: call.input.clone(),
            effects: call.effects.clone(),
            result: call.output.as_ref().map(|it| Part::plain_text(&it.parts)).unwrap_or_default(),
            failed: !interrupted && call.output.as_ref().is_some_and(|it| it.is_error),
            exits: call.output.as_ref().map(|it| it.exits.clone()).unwrap_or_default(),
            ran: self.running.remove(&id) || call.duration_ms.is_some(),
            interrupted,
            by_user: asker == Source::User,
        };
        let origin = if let Source::Proactive { .. } = asker { asker } else { Source::Tool };
        drafts.push((format!("{id}.after"), origin.clone(), Payload::ToolAfter(finished)));
        let changed = call.changed.iter().map(|path| (path, false));
        let paths = changed.chain(call.uncertain.iter().map(|path| (path, true)));
        drafts.extend(paths.enumerate().map(|(n, (path, uncertain))| {
            let payload = Payload::FileChanged { path: path.clone(), uncertain };
            (format!("{id}.file{n}"), origin.clone(), payload)
        }));
    }
}

impl Response {
    fn completed(self) -> Draft {
        let (text, calls) = (self.texts.join("\n"), self.calls);
        let payload = Payload::ResponseCompleted { claims_done: claims_done(&text), text, calls };
        (format!("{}.completed", self.first), Source::Agent, payload)
    }
}

/// A prompt, or what a rule said. A sub-agent's prompts come from an agent.
fn said(item: &Item) -> Option<Draft> {
    let (origin, suffix, payload) = match &item.body {
        _ if item.is_open() => return None,
        Body::User { parts, origin: origin @ (Origin::User { .. } | Origin::Agent { .. }) } => {
            (origin, "prompt", Payload::PromptSubmitted { text: Part::plain_text(parts) })
        }
        Body::User { parts, origin: origin @ Origin::Proactive { .. } } => {
            (origin, "acted", Payload::RuleActed { action: "note", text: Part::plain_text(parts) })
        }
        Body::Notice { code, text, origin: Some(origin @ Origin::Proactive { .. }), .. } => {
            let action = if *code == Code::Stopped { "stop" } else { "tell" };
            (origin, "acted", Payload::RuleActed { action, text: text.clone() })
        }
        _ => return None,
    };
    Some((format!("{}.{suffix}", item.id), origin.into(), payload))
}
