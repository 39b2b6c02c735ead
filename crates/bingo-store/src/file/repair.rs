//! Rewriting a damaged journal from its sound frames.
//!
//! The copy of the old journal is on disk before the new one takes its name, in one rename.
//! A crash therefore leaves one of the two, whole.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::limits::EPOCH;
use bingo_sdk::{
    Body, Code, Error, Event, Frame, IntentId, InterruptReason, Item, ItemStatus, Level, Meta,
    Outcome, Part, Result, Seq, SessionConfig, SessionId, SessionState, Summary, Timestamp,
};
use serde::Serialize;
use serde_json::{Map, Value};

use super::disk::Context;
use super::reader::{Extent, header};
use super::salvage::Salvage;
use super::{FileStore, caches, drafts, index, writer};
use crate::line;

/// What a repair found and did.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Repair {
    pub session: SessionId,
    /// How many frames were sound.
    pub frames: usize,
    /// In the old journal, whose header is line 1.
    pub damaged_lines: Vec<usize>,
    /// Where the old journal is kept. `None` if it was sound, and so nothing was changed.
    pub copy: Option<PathBuf>,
}

pub(super) fn run(store: &FileStore, session: SessionId, fallback_cwd: PathBuf) -> Result<Repair> {
    let (held, path) = (writer::lock(store, session)?, store.journal_path(session));
    match Extent::of(&held, &path, session) {
        Err(error) if error.code != Code::Damaged => return Err(error),
        _ => {}
    }
    let old = fs::read(&path).at("read", &path)?;
    let Salvage { frames, damaged_lines, damaged_after, stranger } = Salvage::of(&old, session);
    if frames.is_empty() {
        let message = format!("{} has no sound frame of session {session}", path.display());
        return Err(Error::new(Code::Damaged, message).hint(match stranger {
            Some(other) => format!("it is the journal of {other}, so give its folder that name"),
            None => format!("restore it from a backup, or run `bingo sessions delete {session}`"),
        }));
    }
    let mut repair = Repair { session, frames: frames.len(), damaged_lines, copy: None };
    if repair.damaged_lines.is_empty() {
        return Ok(repair);
    }

    let now = Timestamp::now();
    let copy = path.with_file_name(format!("journal.damaged-{}.jsonl", now.as_millisecond()));
    let mut new = Rewrite::new(session, damaged_after);
    frames.iter().try_for_each(|&(_, bytes)| new.keep(bytes)).at("repair", &path)?;
    new.finish(fallback_cwd, &copy, now).at("repair", &path)?;
    save(store, &copy, &old).at("write", &copy)?;
    caches::remove_all(store, session);
    index::remove(store);
    save(store, &path, &new.bytes).at("write", &path)?;
    repair.copy = Some(copy);
    Ok(repair)
}

/// It syncs whatever `store.sync` says, because it replaces what was already safe.
fn save(store: &FileStore, path: &Path, bytes: &[u8]) -> io::Result<()> {
    drafts::save(store, path, bytes, true)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

struct Rewrite {
    bytes: Vec<u8>,
    state: SessionState,
    last_seq: Seq,
    summary: Option<Summary>,
    newest_id: u128,
    damaged_after: Seq,
    /// Input that was queued before some damage, and has no sign of having been served.
    doubtful: HashSet<IntentId>,
}

impl Rewrite {
    fn new(session: SessionId, damaged_after: Seq) -> Self {
        Self {
            bytes: header(session).into_bytes(),
            state: SessionState::new(session),
            last_seq: 0,
            summary: None,
            newest_id: 0,
            damaged_after,
            doubtful: HashSet::new(),
        }
    }

    /// Copies a frame as it was written, so that the fields of a later version stay in it.
    fn keep(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut frame = line::frame(bytes)?;
        // No counter gets so far, and such a `seq` would leave no room for the frames after it.
        if frame.seq > self.last_seq && frame.seq < Seq::MAX / 2 {
            line::rewrite(&mut self.bytes, bytes, self.last_seq)?;
        } else {
            frame.seq = self.last_seq.saturating_add(1);
            let mut renumbered: Map<String, Value> = serde_json::from_slice(bytes)?;
            renumbered.insert("seq".into(), frame.seq.into());
            renumbered.shift_remove("check");
            line::write(&mut self.bytes, &renumbered, self.last_seq)?;
        }
        self.bytes.push(b'\n');
        self.last_seq = frame.seq;
        self.state.apply(&frame);
        match frame.event {
            Event::SessionUpdated { summary, .. } => self.summary = Some(summary),
            Event::TurnStarted { turn, .. } => self.saw_id(turn),
            Event::InteractionOpened { interaction } => self.saw_id(interaction.id),
            Event::QueueChanged { joined, .. } if frame.seq <= self.damaged_after => {
                self.doubtful.extend(joined.into_iter().map(|entry| entry.intent));
            }
            Event::IntentAck { intent, outcome } if outcome != Outcome::Queued => {
                self.doubtful.remove(&intent);
            }
            event => {
                if let Some(item) = event.item() {
                    self.saw_id(item.id);
                }
            }
        }
        Ok(())
    }

    fn saw_id(&mut self, id: impl Into<u128>) {
        self.newest_id = self.newest_id.max(id.into());
    }

    /// Recovery assumes that only the end of a journal can be lost. Here any frame may be, so this
    /// adds the frames that make recovery safe all the same.
    fn finish(&mut self, fallback_cwd: PathBuf, copy: &Path, now: Timestamp) -> io::Result<()> {
        let Self { state, .. } = self;
        let mut events = Vec::new();
        let model = self.summary.as_ref().and_then(|summary| summary.model.clone());
        if state.config.model.is_none() && model.is_some() {
            let config = SessionConfig { model, ..SessionConfig::default() };
            events.push(Event::ConfigChanged { config });
        }
        if self.summary.is_none() {
            let summary = Summary { cwd: fallback_cwd, ..state.summary.clone() };
            events.push(Event::SessionUpdated { summary, opened: false });
        }
        // The frame that started a call may be among the lost, so none can be called "not run".
        for item in state.items.iter().filter(|item| item.status == ItemStatus::Pending) {
            let item = Arc::new(Item { status: ItemStatus::Running, ..Item::clone(item) });
            events.push(Event::ItemUpdated { item });
        }
        for question in &state.interactions {
            let (id, reason) = (question.id, InterruptReason::Crash);
            events.push(Event::InteractionCancelled { id, reason });
        }
        let copy = copy.file_name().unwrap_or_default().display();
        let mut text =
            format!("the journal was repaired and may lack frames; the old one is {copy}");
        for entry in state.queue.iter().filter(|entry| self.doubtful.contains(&entry.intent)) {
            let why = "this input may have run already, so it was taken from the queue";
            text += &format!("\n{why}: {}", Part::plain_text(&entry.input.to_parts()));
            let (intent, outcome) = (entry.intent.clone(), Error::new(Code::Withdrawn, why).into());
            events.push(Event::QueueChanged { joined: Vec::new(), left: vec![intent.clone()] });
            events.push(Event::IntentAck { intent, outcome });
        }
        let item = Arc::new(notice(self.newest_id.saturating_add(1), text, now));
        events.push(Event::ItemCompleted { item });

        let first = (self.last_seq / EPOCH + 1).saturating_mul(EPOCH);
        let session = state.summary.id;
        for (event, seq) in events.into_iter().zip(first..=Seq::MAX) {
            let frame = Frame { seq, ts: now, session, cause: None, event };
            line::write(&mut self.bytes, &frame, self.last_seq)?;
            self.bytes.push(b'\n');
            self.last_seq = seq;
        }
        Ok(())
    }
}

fn notice(id: u128, text: String, now: Timestamp) -> Item {
    Item {
        id: id.into(),
        turn: None,
        round: 0,
        status: ItemStatus::Completed,
        started_at: now,
        completed_at: Some(now),
        intent: None,
        body: Body::Notice {
            level: Level::Warning,
            code: Code::JournalRepaired,
            text,
            origin: None,
        },
        meta: Meta::new(),
    }
}
