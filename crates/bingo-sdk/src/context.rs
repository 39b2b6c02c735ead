//! The second reducer: what the model is sent.
//!
//! Any prefix of any journal, followed by a user message, folds to a request that providers accept.
//! Each request extends the one before it, until an elision, a compaction, a rewind, a refusal or a
//! change of tools.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::limits::encoded_len;
use crate::{
    Body, Event, Frame, Item, ItemId, ItemStatus, Message, Origin, Part, Section, Stop,
    ToolDefinition, ToolOutput, TurnId, TurnStatus, estimate_tokens, message,
};

/// About what providers charge for an image of common size.
const IMAGE_TOKENS: u64 = 1500;

/// The part of a session that the model sees.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContextView {
    system: Arc<[Section]>,
    tools: Arc<[ToolDefinition]>,
    summary: Option<String>,
    elided_through: Option<ItemId>,
    items: BTreeMap<ItemId, Arc<Item>>,
    /// The newest of `items` that is a note on each topic.
    notes: HashMap<String, ItemId>,
    item_tokens: u64,
    fixed_tokens: u64,
}

impl ContextView {
    /// The view after `frames`, which start at a session's first.
    pub fn fold<'a>(frames: impl IntoIterator<Item = &'a Frame>) -> Self {
        let mut view = Self::default();
        frames.into_iter().for_each(|frame| view.apply(&frame.event));
        view
    }

    /// Takes one step. Ephemeral events change nothing.
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::ItemStarted { item }
            | Event::ItemUpdated { item }
            | Event::ItemCompleted { item } => {
                self.put(item);
            }
            Event::TurnRetrying { dropped, .. } => dropped.iter().for_each(|&id| self.remove(id)),
            Event::Rewound { restored: Some(restored), .. }
            | Event::Redone { restored: Some(restored), .. } => {
                self.retain(|_| false);
                self.elided_through = restored.elided_through;
                restored.items.iter().for_each(|item| self.put(item));
                self.summary.clone_from(&restored.summary);
            }
            Event::Rewound { dropped, .. } => {
                dropped.iter().for_each(|&id| self.remove(id));
                self.retain(|_| true);
            }
            Event::Redone { items, .. } => {
                items.iter().for_each(|item| self.put(item));
                self.retain(|_| true);
            }
            Event::Compacted { boundary, kept, summary, .. } => {
                // Signed reasoning is bound to the messages before it, which have just changed.
                self.retain(|item| {
                    (item.id > *boundary || kept.contains(&item.id))
                        && !matches!(item.body, Body::Reasoning { .. })
                });
                self.summary = Some(summary.clone());
            }
            Event::Elided { through, .. } => {
                self.elided_through = Some(*through);
                self.retain(|_| true);
            }
            Event::TurnCompleted {
                turn,
                status: TurnStatus::Completed { stop: Stop::Refusal },
                ..
            } => {
                self.forget_refused(*turn);
            }
            Event::ConfigChanged { config } => {
                self.system = config.system.clone().unwrap_or_else(|| self.system.clone());
                self.tools = config.tools.clone().unwrap_or_else(|| self.tools.clone());
                self.fixed_tokens = estimate_tokens(self.system().len() + encoded_len(&self.tools));
            }
            Event::SessionUpdated { .. }
            | Event::SessionClosed { .. }
            | Event::TurnStarted { .. }
            | Event::TurnUsage { .. }
            | Event::TurnCompleted { .. }
            | Event::ItemDelta { .. }
            | Event::TextStored { .. }
            | Event::QueueChanged { .. }
            | Event::QueuePaused { .. }
            | Event::QueueResumed
            | Event::InteractionOpened { .. }
            | Event::InteractionResolved { .. }
            | Event::InteractionCancelled { .. }
            | Event::IntentAck { .. }
            | Event::CatalogChanged { .. }
            | Event::Notice { .. }
            | Event::Extension { .. }
            | Event::Signal { .. }
            | Event::Lagged { .. }
            | Event::Unknown(_) => {}
        }
    }

    /// The system prompt. It is empty until the session has one.
    pub fn system(&self) -> String {
        let texts = self.system.iter().map(|section| section.text.as_str());
        texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// The tools that the model is offered.
    pub fn tools(&self) -> &[ToolDefinition] {
        &self.tools
    }

    /// The history. It starts with a user message, and no message, block or text in it is empty.
    pub fn messages(&self) -> Vec<Message> {
        message::render(self.summary(), self.items())
    }

    /// What stands for the compacted part of the history.
    pub fn summary(&self) -> Option<&str> {
        self.summary.as_deref()
    }

    /// The newest item whose result may have given way to a stub.
    pub fn elided_through(&self) -> Option<ItemId> {
        self.elided_through
    }

    /// The items that [`Self::messages`] is made from, oldest first.
    pub fn items(&self) -> impl DoubleEndedIterator<Item = &Arc<Item>> {
        self.items.values()
    }

    /// What the model was last told on a topic, by a note or else by the system prompt.
    pub fn told(&self, topic: &str) -> Option<&str> {
        let note = self.notes.get(topic).and_then(|id| self.items.get(id));
        if let Some(Body::User { parts, .. }) = note.map(|note| &note.body)
            && let [Part::Text { text }] = parts.as_slice()
        {
            return Some(text);
        }
        self.system.iter().find(|section| section.topic == topic).map(|section| &*section.text)
    }

    /// A guess at the tokens of the whole request.
    pub fn tokens(&self) -> u64 {
        self.fixed_tokens + estimate_tokens(self.summary().map_or(0, str::len)) + self.item_tokens
    }

    /// A guess at the tokens of the system prompt and the tools, which no compaction can shrink.
    #[doc(hidden)]
    pub fn fixed_tokens(&self) -> u64 {
        self.fixed_tokens
    }

    /// With what was refused in the history, the next turn would be refused too. That is the last
    /// reply and what the model heard just before it. Earlier work stays, with its task.
    fn forget_refused(&mut self, turn: TurnId) {
        let own = || self.items().rev().take_while(|item| item.turn == Some(turn));
        let is_call = |item: &&Arc<Item>| {
            item.call().is_some_and(|it| it.origin.is_none() && it.duration_ms.is_some())
        };
        let Some(last_work) = own().find(is_call).map(|item| item.round) else {
            return self.retain(|item| item.turn != Some(turn));
        };
        let is_later = |item: &Item| item.turn == Some(turn) && item.round > last_work;
        let results =
            Vec::from_iter(own().filter(|item| item.round == last_work).filter(is_call).cloned());
        self.retain(|item| !is_later(item));
        for mut item in results {
            if let Body::ToolCall(call) = &mut Arc::make_mut(&mut item).body {
                call.output = Some(ToolOutput::text(
                    "The call ran. Its result is left out, since the next reply was refused.",
                ));
            }
            self.put(&item);
        }
    }

    fn put(&mut self, item: &Arc<Item>) {
        self.remove(item.id);
        if !is_for_the_model(item) {
            return;
        }
        if let Body::User { origin: Origin::System { name }, .. } = &item.body {
            self.notes.insert(name.clone(), item.id);
        }
        let stubbed = if Some(item.id) <= self.elided_through { item.elided() } else { None };
        let item = stubbed.map_or_else(|| item.clone(), Arc::new);
        self.item_tokens += item.tokens();
        self.items.insert(item.id, item);
    }

    fn remove(&mut self, id: ItemId) {
        self.item_tokens -= self.items.remove(&id).map_or(0, |item| item.tokens());
    }

    fn retain(&mut self, keep: impl Fn(&Item) -> bool) {
        self.notes.clear();
        self.item_tokens = 0;
        for item in std::mem::take(&mut self.items).values().filter(|item| keep(item)) {
            self.put(item);
        }
    }
}

fn is_for_the_model(item: &Item) -> bool {
    match item.body {
        Body::User { .. } | Body::ToolCall(_) | Body::Interruption { .. } => true,
        Body::Assistant { .. } => {
            matches!(item.status, ItemStatus::Completed | ItemStatus::Interrupted)
        }
        // Reasoning that was cut off has no signature, and providers refuse it.
        Body::Reasoning { .. } => item.status == ItemStatus::Completed,
        Body::Action { .. }
        | Body::Compaction { .. }
        | Body::Rewind { .. }
        | Body::Notice { .. }
        | Body::QuestionAnswer(_)
        | Body::PermissionReceipt(_)
        | Body::Unknown(_) => false,
    }
}

impl Item {
    /// A guess at the tokens that it takes in a request.
    pub fn tokens(&self) -> u64 {
        match &self.body {
            Body::User { parts, .. } => tokens_of(parts),
            Body::Assistant { text } | Body::Reasoning { text } => estimate_tokens(text.len()),
            Body::ToolCall(call) => {
                estimate_tokens(call.name.len() + encoded_len(&call.input)) + self.result_tokens()
            }
            _ => 0,
        }
    }

    /// The share of [`Self::tokens`] that a call's result takes.
    #[doc(hidden)]
    pub fn result_tokens(&self) -> u64 {
        self.call()
            .and_then(|call| call.output.as_ref())
            .map_or(0, |output| tokens_of(&output.parts))
    }
}

fn tokens_of(parts: &[Part]) -> u64 {
    let of_part = |part: &Part| match part {
        Part::Text { text } => estimate_tokens(text.len()),
        Part::Image { .. } => IMAGE_TOKENS,
        Part::Unknown(_) => 0,
    };
    parts.iter().map(of_part).sum()
}
