//! Admits what arrives, and stores it with its conversation.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bingo_sdk::async_trait;
use futures::future::try_join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use crate::conversation::{Context, Conversation};
use crate::folder::Slot;
use crate::platform::{Action, Arrival, Audience, Fault, Inbox, Message, Place};
use crate::record::Record;

/// Past this many, strangers are forgotten and so logged again.
const STRANGERS: usize = 1024;

pub(crate) struct Router {
    context: Arc<Context>,
    /// Gets each conversation once, to run it.
    opened: UnboundedSender<Arc<Conversation>>,
    cursor_file: Slot,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    conversations: BTreeMap<Place, Arc<Conversation>>,
    cursor: Value,
    strangers: HashSet<String>,
    /// The bot's name, while it is connected.
    name: Option<String>,
}

impl Router {
    pub(crate) fn new(
        context: Arc<Context>,
        cursor: Value,
        records: Vec<Record>,
        opened: UnboundedSender<Arc<Conversation>>,
    ) -> Self {
        let known = Mutex::new(Known { cursor, ..Known::default() });
        let inbox = Self { cursor_file: context.folder.cursor(), context, opened, known };
        for mut record in records {
            // The list may have changed since they were stored.
            record.waiting.retain(|arrival| inbox.admits(&arrival.sender.id));
            inbox.open(&mut inbox.known.lock(), record);
        }
        inbox
    }

    /// Has the next connection logged.
    pub(crate) fn disconnected(&self) {
        self.known.lock().name = None;
    }

    fn open(&self, known: &mut Known, record: Record) -> Arc<Conversation> {
        let conversation = Conversation::new(self.context.clone(), record);
        known.conversations.insert(conversation.place.clone(), conversation.clone());
        self.opened.send(conversation.clone()).ok();
        conversation
    }

    /// The conversations that an arrival is for.
    fn route(&self, arrival: &Arrival) -> Vec<Arc<Conversation>> {
        let Arrival { place, sender, action, .. } = arrival;
        let mut known = self.known.lock();
        let conversation = known.conversations.get(place).cloned();
        let audience = match action {
            Action::Wrote(Message { audience, .. }) | Action::Unreadable { audience, .. } => {
                audience
            }
            Action::Chose { .. } => &Audience::Addressed,
        };
        if *audience == Audience::Others || *audience == Audience::Thread && conversation.is_none()
        {
            return Vec::new();
        }
        if !self.admits(&sender.id) {
            if known.strangers.len() == STRANGERS {
                known.strangers.clear();
            }
            if known.strangers.insert(sender.id.clone()) {
                let (id, name) = (&sender.id, self.context.channel.name);
                self.log(&format!("ignored user {id:.255}, who is not in chat.{name}.allow"));
            }
            return Vec::new();
        }
        if let Action::Chose { .. } = action {
            // A press may not name its thread. Only the one that shows the message acts on it.
            let first = Place { chat: place.chat.clone(), thread: None };
            let onward = known.conversations.range(first..).map(|(_, conversation)| conversation);
            let conversations = onward.take_while(|it| it.place.chat == place.chat);
            let may_ask = |conversation: &&Arc<Conversation>| {
                let state = conversation.state();
                state.record.awake && (!state.live || state.questions().next().is_some())
            };
            return conversations.filter(may_ask).cloned().collect();
        }
        vec![conversation.unwrap_or_else(|| self.open(&mut known, Record::new(place.clone())))]
    }
}

#[async_trait]
impl Inbox for Router {
    fn connected(&self, name: &str) {
        if self.known.lock().name.replace(name.into()).as_deref() != Some(name) {
            self.log(&format!("connected as {name}"));
        }
    }

    fn log(&self, text: &str) {
        self.context.log(text);
    }

    fn admits(&self, user: &str) -> bool {
        self.context.channel.allow.iter().any(|allowed| allowed == user)
    }

    fn cursor(&self) -> Value {
        self.known.lock().cursor.clone()
    }

    fn places(&self) -> Vec<Place> {
        self.known.lock().conversations.keys().cloned().collect()
    }

    async fn accept(&self, arrivals: Vec<Arrival>, cursor: Option<Value>) -> Result<(), Fault> {
        let mut touched = BTreeMap::new();
        for arrival in arrivals {
            for conversation in self.route(&arrival) {
                conversation.state().record.admit(arrival.clone());
                conversation.arrived.notify_one();
                touched.insert(conversation.place.clone(), conversation);
            }
        }
        let conversations: Vec<_> = touched.into_values().collect();
        // Each write takes a thread.
        for some in conversations.chunks(8) {
            try_join_all(some.iter().map(|conversation| conversation.save()))
                .await
                .map_err(Fault::Fatal)?;
        }
        if let Some(cursor) = cursor.filter(|cursor| *cursor != self.known.lock().cursor) {
            self.known.lock().cursor = cursor;
            self.cursor_file.write(|| self.cursor()).await.map_err(Fault::Fatal)?;
        }
        Ok(())
    }
}
