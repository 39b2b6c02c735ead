//! Hears of all that the kernel does to the world outside, and judges it by the books.
//!
//! The kernel catches panics in its parts, so a broken promise is noted here and raised by the run.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use bingo_sdk::testing::MemoryStore;
use bingo_sdk::*;

use super::book::Book;
use super::critic::Consultations;
use crate::doubles::KEY;

pub(super) type Checked = Result<(), String>;

/// Names the check, and shows the evidence if it fails.
macro_rules! ensure {
    ($check:literal, $holds:expr, $evidence:expr) => {
        match $holds {
            true => {}
            false => {
                return Err(format!("[{}] {}\n{:?}", $check, stringify!($holds), $evidence));
            }
        }
    };
}
pub(super) use ensure;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Report {
    pub(super) tally: BTreeMap<&'static str, u64>,
    /// Of every frame written or told, in order.
    digest: u64,
}

#[derive(Default)]
pub(super) struct Referee {
    pub(super) store: MemoryStore,
    pub(super) books: BTreeMap<SessionId, Book>,
    pub(super) blobs: BTreeSet<(SessionId, BlobId)>,
    pub(super) broken: Option<String>,
    pub(super) report: Report,
    pub(super) trace: bool,
    /// The intents of which some client has seen an ack.
    pub(super) acked: BTreeSet<IntentId>,
    pub(super) consultations: BTreeMap<(SessionId, TurnId), Consultations>,
    /// Until when each session must leave its provider alone, in this process.
    pub(super) waits: BTreeMap<SessionId, tokio::time::Instant>,
    /// The path of each write that a call was told it could make.
    announced: BTreeMap<(SessionId, ItemId), String>,
    told: BTreeMap<(SessionId, Seq), Arc<Frame>>,
    /// Whether each call that was started could change something.
    runs: BTreeMap<(SessionId, String), bool>,
}

impl Referee {
    pub(super) fn judge(&mut self, check: impl FnOnce(&mut Self) -> Checked) {
        if self.broken.is_none() {
            self.broken = check(self).err();
        }
    }

    pub(super) fn count(&mut self, what: &'static str) {
        *self.report.tally.entry(what).or_default() += 1;
        if self.trace && !matches!(what, "frames" | "view compared") {
            println!("-- {what}");
        }
    }

    fn inspect(&mut self, frame: &Frame) -> Checked {
        let json = serde_json::to_string(frame).unwrap();
        if self.trace {
            println!("{json:.700}");
        }
        let mut hasher = DefaultHasher::new();
        (self.report.digest, &json).hash(&mut hasher);
        self.report.digest = hasher.finish();
        self.count("frames");
        ensure!("no-secret", !json.contains(KEY), frame);
        Ok(())
    }

    pub(super) fn written(&mut self, frame: &Frame) -> Checked {
        self.inspect(frame)?;
        match &frame.event {
            Event::Compacted { .. } => self.count("compacted"),
            Event::TextStored { .. } => self.count("text stored"),
            Event::QueuePaused { .. } => self.count("paused"),
            Event::Rewound { .. } => self.count("rewound"),
            Event::TurnRetrying { .. } => self.count("retried"),
            Event::Extension { .. } => self.count("extension"),
            Event::TurnStarted { origin: Origin::Tool { .. }, .. } => self.count("woken"),
            Event::ItemCompleted { item }
                if matches!(item.body, Body::User { .. }) && item.turn.is_none() =>
            {
                self.count("noted")
            }
            Event::InteractionResolved { .. } => self.count("answered"),
            // The goal's review goes on with a turn as a reply would.
            Event::ItemCompleted { item }
                if matches!(item.body, Body::User { origin: Origin::Plugin { .. }, .. }) =>
            {
                self.consultations.retain(|(session, _), _| *session != frame.session)
            }
            Event::IntentAck {
                outcome: Outcome::Rejected { code: Code::Withdrawn, .. }, ..
            } => {
                self.count("withdrawn");
            }
            _ => {}
        }
        if let Some(item) = frame.event.item() {
            let is_stored = |blob: &BlobId| self.blobs.contains(&(frame.session, blob.clone()));
            ensure!("blob-first", item.blobs().into_iter().all(is_stored), frame);
            self.check_honesty(frame.session, item)?;
        }
        self.check_unattended(frame)?;
        let book = self.books.entry(frame.session).or_insert_with(|| Book::new(frame.session));
        book.add(frame)?;
        self.check_kinship(frame)
    }

    fn check_honesty(&self, session: SessionId, item: &Item) -> Checked {
        let Some(ToolCall { input, output: Some(output), .. }) = item.call() else { return Ok(()) };
        let id = input["id"].as_str().unwrap_or_default().to_owned();
        let may_have_changed = self.runs.get(&(session, id)) == Some(&true);
        let denies_it = Part::plain_text(&output.parts).contains("not run");
        let keeps = |path: &String| {
            item.call().is_some_and(|it| it.files.iter().any(|it| it.path == *path))
        };
        ensure!("write-announced", self.announced.get(&(session, item.id)).is_none_or(keeps), item);
        ensure!("call-recorded", !(may_have_changed && denies_it), item);
        Ok(())
    }

    pub(super) fn told(&mut self, frame: &Arc<Frame>) -> Checked {
        let (session, event) = (frame.session, &frame.event);
        if let Some(before) = self.told.insert((session, frame.seq), frame.clone()) {
            ensure!("seq-reuse", before == *frame, (before, frame));
            return Ok(());
        }
        let book = &self.books[&session];
        let position = book.position(frame.seq);
        if !event.is_durable() {
            ensure!("seq-reuse", position.is_none(), frame);
            if let Event::Signal { .. } = event {
                self.count("signal");
            }
            return self.inspect(frame);
        }
        ensure!("written-first", position.is_some_and(|at| book.frames[at] == **frame), frame);
        if let Event::IntentAck { .. }
        | Event::TurnCompleted { .. }
        | Event::Extension { .. }
        | Event::SessionUpdated { opened: true, .. } = event
        {
            ensure!("synced-first", position < Some(self.store.synced(session)), frame);
        }
        if let Event::IntentAck { intent, .. } = event {
            self.acked.insert(intent.clone());
        }
        Ok(())
    }

    pub(super) fn started(&mut self, session: SessionId, id: &str, changes: bool) -> Checked {
        self.count("call run");
        ensure!("call-once", self.runs.insert((session, id.into()), changes).is_none(), id);
        let records_it = |item: &Arc<Item>| {
            item.status == ItemStatus::Running && item.call().is_some_and(|it| it.input["id"] == id)
        };
        let frames = &self.books[&session].frames;
        let position = frames.iter().rposition(|it| it.event.item().is_some_and(records_it));
        ensure!("call-recorded", position.is_some(), id);
        ensure!("call-recorded", !changes || position < Some(self.store.synced(session)), id);
        Ok(())
    }

    pub(super) fn announced(&mut self, session: SessionId, id: ItemId, path: &str) -> Checked {
        self.count("write announced");
        self.announced.insert((session, id), path.into());
        let synced = &self.books[&session].frames[..self.store.synced(session)];
        let item = synced.iter().rev().filter_map(|it| it.event.item()).find(|it| it.id == id);
        let files = item.and_then(|item| item.call()).map(|call| &call.files);
        ensure!(
            "write-announced",
            files.is_some_and(|it| it.iter().any(|it| it.path == *path)),
            item
        );
        Ok(())
    }

    pub(super) fn requested(&mut self, session: SessionId, context: &ContextView) -> Checked {
        let messages = context.messages();
        check_validity(&messages)?;
        self.check_wait(session)?;
        // A request for a summary stands outside the history.
        if context.tools().is_empty() {
            return Ok(());
        }
        if let Some(Message::User(last)) = messages.last()
            && Part::plain_text(last).contains("Reply with the summary only")
        {
            let (history, shared) =
                (self.books[&session].context.messages(), &messages[..messages.len() - 1]);
            ensure!("request-is-fold", history.starts_with(shared), messages);
            return Ok(());
        }
        let book = self.books.get_mut(&session).unwrap();
        if let Some(turn) = &book.state.turn {
            self.consultations.entry((session, turn.id)).or_default().since_request = 0;
        }
        ensure!("valid-request", context.items().all(|item| !item.is_open()), messages);
        ensure!("request-is-fold", book.context.messages().starts_with(&messages), messages);
        let system = book
            .state
            .config
            .system
            .iter()
            .flat_map(|it| it.iter())
            .map(|it| &*it.text)
            .filter(|it| !it.is_empty());
        ensure!(
            "request-extends",
            context.system() == Vec::from_iter(system).join("\n\n"),
            context.system()
        );
        let before = std::mem::replace(&mut book.last_request, messages);
        ensure!("request-extends", book.last_request.starts_with(&before), before);
        ensure!(
            "request-extends",
            context.system().starts_with(super::cast::FIRST_NEWS),
            context.system()
        );
        if !before.is_empty() {
            self.count("request extended");
        }
        Ok(())
    }

    /// A power cut has left the session so many frames.
    pub(super) fn cut(&mut self, session: SessionId, len: usize) -> Checked {
        self.store.truncate(session, len);
        let mut book = Book::new(session);
        self.books[&session].frames[..len].iter().try_for_each(|frame| book.add(frame))?;
        self.books.insert(session, book);
        Ok(())
    }
}

fn check_validity(messages: &[Message]) -> Checked {
    let ends_with_a_prompt = match messages.last() {
        Some(Message::Assistant(blocks)) => blocks.iter().any(|it| matches!(it, Block::Call(_))),
        last => last.is_some(),
    };
    ensure!("valid-request", ends_with_a_prompt, messages.last());
    ensure!("valid-request", matches!(messages[0], Message::User(_)), messages[0]);
    let mut ids = HashSet::from([""]);
    for message in messages {
        let is_sound = match message {
            Message::User(parts) => !Part::plain_text(parts).trim().is_empty(),
            Message::Assistant(blocks) => {
                !matches!(blocks.last(), None | Some(Block::Reasoning { .. }))
                    && blocks.iter().all(|block| match block {
                        Block::Text { text, .. } => !text.trim().is_empty(),
                        Block::Call(call) => ids.insert(&call.id) && !call.result.is_empty(),
                        Block::Reasoning { .. } => true,
                    })
            }
        };
        ensure!("valid-request", is_sound, message);
    }
    Ok(())
}
