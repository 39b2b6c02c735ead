//! The session machine. It is pure: a message and the time go in, frames and jobs come out.
//!
//! Each frame is folded into the machine's own record as it is made, so a decision always sees the
//! frames before it. A crash may cut a step between any two frames; they are ordered such that
//! `recovery` can finish the job from every prefix.

mod accumulator;
pub(crate) mod adaptation;
mod alarms;
mod budget;
mod calls;
mod chores;
mod compaction;
mod digest;
mod elision;
mod index;
mod intents;
mod interactions;
mod ledger;
mod masking;
mod outage;
mod pause;
mod queue;
mod reactions;
mod record;
mod recovery;
mod request;
mod review;
mod snapshot;
mod step;
mod turn;
mod waiting;

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::sync::Arc;

use bingo_sdk::limits::EPOCH;
use bingo_sdk::{
    Body, CloseReason, ContextView, DeltaKind, Error, Event, Frame, IntentId, InteractionId,
    InterruptReason, Item, ItemId, ItemStatus, Level, Meta, Seq, SessionState, Summary,
};
use jiff::Timestamp;

use self::alarms::Alarms;
pub(crate) use self::budget::{Limit, Spent};
pub(crate) use self::index::Index;
pub(crate) use self::record::SessionRecord;
pub(crate) use self::snapshot::SavedRecord;
pub(crate) use self::step::*;
use self::turn::{Activity, Phase};
use crate::kit::Tuning;
use crate::secrets::Masked;
use crate::world::ulid;

/// Far more frames than one step can make.
const EPOCH_MARGIN: Seq = 1 << 28;

/// How far a session is on its way to closing.
#[derive(Clone, Copy, PartialEq)]
enum Life {
    Open,
    /// The running turn may finish.
    Retiring,
    /// Its own turn has finished, and its children's may.
    Retired,
    Stopped,
}

pub(crate) struct Machine {
    record: SessionRecord,
    /// None of it needs to survive a crash.
    activity: Option<Activity>,
    /// The job that waits for the answer to each open question.
    askers: HashMap<InteractionId, AskId>,
    life: Life,
    alarms: Alarms,
    has_children: bool,
    /// When the queue was paused, if this process did it.
    paused_at: Option<Timestamp>,
    /// Every signal that was set since the session opened, as a client may still hold it.
    signalled: BTreeSet<(String, String)>,
    is_observed: bool,
    tuning: Tuning,
    spent: Spent,
    seq: Seq,
    last_ticket: Ticket,
    rng: fastrand::Rng,
    now: Timestamp,
    cause: Option<IntentId>,
    step: Step,
}

impl Machine {
    pub(crate) fn new(record: SessionRecord, tuning: Tuning, is_observed: bool, seed: u64) -> Self {
        Self {
            seq: record.state.seq,
            record,
            activity: None,
            askers: HashMap::new(),
            life: Life::Open,
            alarms: Alarms::default(),
            has_children: false,
            paused_at: None,
            signalled: BTreeSet::new(),
            is_observed,
            tuning,
            spent: Spent::default(),
            last_ticket: 0,
            rng: fastrand::Rng::with_seed(seed),
            now: Timestamp::UNIX_EPOCH,
            cause: None,
            step: Step::default(),
        }
    }

    pub(crate) fn state(&self) -> &SessionState {
        &self.record.state
    }

    pub(crate) fn context(&self) -> Arc<ContextView> {
        self.record.context.clone()
    }

    pub(crate) fn last_stored(&self) -> Seq {
        self.record.last_stored
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.activity.is_none()
    }

    /// A turn that only waits for an answer needs no process.
    pub(crate) fn may_close(&self) -> bool {
        let is_left_waiting = self.life == Life::Stopped && self.can_wait_for_answer();
        (self.is_idle() || is_left_waiting) && !self.alarms.is_asking_plugins()
    }

    pub(crate) fn has_children(&self) -> bool {
        self.has_children
    }

    /// The holder is leaving, so the queue is kept rather than served.
    pub(crate) fn is_stopping(&self) -> bool {
        matches!(self.life, Life::Retired | Life::Stopped)
    }

    pub(crate) fn is_retiring(&self) -> bool {
        matches!(self.life, Life::Retiring | Life::Retired)
    }

    /// `spent` belongs to the whole tree.
    pub(crate) fn step(
        &mut self,
        message: Masked<Message>,
        now: Timestamp,
        spent: &mut Spent,
    ) -> Step {
        self.set_clock(now);
        self.cause = None;
        self.spent = *spent;
        let is_compacting = matches!(self.phase(), Some(Phase::Compacting(_)));
        match message.into_inner() {
            Message::Open(open) => self.open(*open),
            Message::Intent { id, intent, origin } => self.decide(id, intent, origin),
            Message::Briefed { ticket, briefing } => self.briefed(ticket, briefing),
            Message::Streamed { ticket, events } if is_compacting => {
                self.summary_streamed(ticket, events.into_inner());
            }
            Message::RequestFailed { ticket, error } if is_compacting => {
                self.summary_failed(ticket, error);
            }
            Message::Streamed { ticket, events } => self.streamed(ticket, events.into_inner()),
            Message::RequestFailed { ticket, error } => self.request_failed(ticket, error),
            Message::StoreText(ticket) => self.store_text(ticket),
            Message::BudgetDecided(ticket) => self.budget_decided(ticket),
            Message::Judged { item, judgement } => self.judged(item, *judgement),
            Message::Approval { item, question, answer } => self.answered(item, *question, answer),
            Message::Reviewed { ticket, review } => self.reviewed(ticket, review),
            Message::Waited(ticket) => self.waited(ticket),
            Message::Alarm(time) => self.alarms.ring(time),
            Message::PluginsAsked => self.alarms.plugins_answered(),
            Message::Awake => self.alarms.awake(),
            Message::Announce { level, code, text } => {
                self.add(Body::Notice { level, code, text, origin: None }, None);
            }
            Message::Printed { item, tail } => self.printed(item, tail.into_inner()),
            Message::Asked { item, asker, ask, question } => self.asked(item, asker, ask, question),
            Message::Writing { item, file } => self.writing(item, file),
            Message::Unasked(ask) => self.unasked(ask),
            Message::Ran { item, result, changes } => self.ran(item, result.into_inner(), changes),
            Message::Consulted { ticket, reactions } => self.consulted(ticket, reactions),
            Message::Rewound { ticket, rewinding } => self.rewound(ticket, rewinding),
            Message::Warn(warning) => self.warn(warning),
            Message::Publish(event) => self.publish(event),
            Message::HasChildren(has_children) => self.set_has_children(has_children),
            Message::Control(Control::Interrupt) => self.interrupt_all(),
            Message::Control(Control::Retire) if self.life == Life::Open => {
                self.life = Life::Retiring
            }
            Message::Control(Control::Retire) => {}
            Message::Control(Control::Stop) => {
                self.life = Life::Stopped;
                self.step.jobs.push(Job::TellChildren(Control::Stop));
                if !self.wait_for_answers(&InterruptReason::Shutdown) {
                    self.interrupt_activity(InterruptReason::Shutdown);
                }
            }
        }
        if self.life == Life::Retiring && self.is_idle() {
            self.life = Life::Retired;
            self.step.jobs.push(Job::TellChildren(Control::Retire));
        }
        self.attend_to_alarms();
        self.serve_queue();
        if self.is_summary_stale() {
            self.update_summary();
        }
        if self.seq % EPOCH > EPOCH - EPOCH_MARGIN {
            self.start_epoch();
            self.update_summary();
        }
        *spent = self.spent;
        mem::take(&mut self.step)
    }

    /// The session's last frame, until it is opened again.
    pub(crate) fn close(&mut self, reason: CloseReason, now: Timestamp) -> Arc<Frame> {
        self.set_clock(now);
        self.aside(Event::SessionClosed { reason })
    }

    /// A frame that changes nothing here, such as one for a single subscriber.
    pub(crate) fn aside(&mut self, event: Event) -> Arc<Frame> {
        self.seq += 1;
        let session = self.record.state.summary.id;
        Arc::new(Frame { seq: self.seq, ts: self.now, session, cause: None, event })
    }

    /// A `seq` that no frame of the machine will have.
    pub(crate) fn spare_seq(&mut self) -> Seq {
        self.seq += 1;
        self.seq
    }

    /// All that a client lacks once it has read the journal.
    pub(crate) fn unstored(&mut self) -> Vec<Arc<Frame>> {
        let whole_text = |item: &Arc<Item>| {
            let (kind, text) = match &item.body {
                Body::Assistant { text } => (DeltaKind::Text, text),
                Body::Reasoning { text } => (DeltaKind::Reasoning, text),
                Body::ToolCall(call) => (DeltaKind::Tail, call.progress.as_ref()?),
                _ => return None,
            };
            Some(Event::ItemDelta { item: item.id, kind, offset: 0, data: text.clone() })
        };
        let latest = |(plugin, kind): &(String, String)| {
            let payload = self.state().signals.get(plugin).and_then(|kinds| kinds.get(kind));
            let payload = payload.cloned().unwrap_or_default();
            Event::Signal { plugin: plugin.clone(), kind: kind.clone(), payload }
        };
        let texts = self.record.open_items().filter_map(whole_text);
        let events: Vec<Event> = texts.chain(self.signalled.iter().map(latest)).collect();
        events.into_iter().map(|event| self.aside(event)).collect()
    }

    /// The journal keeps milliseconds, and a replay must equal what was published.
    fn set_clock(&mut self, now: Timestamp) {
        self.now = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now);
    }

    fn emit(&mut self, event: Event) {
        self.seq += 1;
        let (session, cause) = (self.record.state.summary.id, self.cause.clone());
        let frame = Frame { seq: self.seq, ts: self.now, session, cause, event };
        self.record.apply(&frame);
        self.spent.apply(&frame);
        self.step.frames.push(Arc::new(frame));
    }

    fn publish(&mut self, event: Event) {
        match &event {
            Event::Signal { plugin, kind, .. } => {
                self.signalled.insert((plugin.clone(), kind.clone()));
            }
            Event::Extension { .. } => self.step.sync = true,
            _ => {}
        }
        self.emit(event);
    }

    fn start_epoch(&mut self) {
        self.seq = (self.seq + 1).next_multiple_of(EPOCH) - 1;
        self.step.sync = true;
    }

    fn set_has_children(&mut self, has_children: bool) {
        // A child is about to start, and may change things on behalf of a call.
        self.step.sync |= has_children;
        self.has_children = has_children;
        self.alarms.expect_idle();
    }

    /// Whether it is running, whether it is asking, and when it is due: what a list of sessions
    /// reads.
    fn standing(&self) -> (bool, bool, Option<Timestamp>) {
        let state = self.state();
        let has_turn = state.turn.is_some() && self.activity.is_some();
        let asking = !state.interactions.is_empty();
        let due =
            if self.record.is_unfinished { Some(Timestamp::UNIX_EPOCH) } else { self.next_alarm() };
        let running = has_turn || self.has_children || state.has_background_work();
        (running, asking, due.filter(|_| !self.can_wait_for_answer()))
    }

    fn is_summary_stale(&self) -> bool {
        let Summary { running, asking, due, .. } = self.state().summary;
        (running, asking, due) != self.standing()
    }

    fn summary(&self) -> Summary {
        let (running, asking, due) = self.standing();
        Summary { running, asking, due, ..self.state().summary.clone() }
    }

    fn update_summary(&mut self) {
        self.emit(Event::SessionUpdated { summary: self.summary(), opened: false });
    }

    fn warn(&mut self, warning: Error) {
        let text = warning.explained();
        self.emit(Event::Notice { level: Level::Warning, code: warning.code, text });
    }

    fn ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        self.last_ticket
    }

    /// Greater than every id before it, even if the clock has gone back.
    fn mint<Id: From<u128>>(&mut self) -> Id {
        let fresh = ulid(self.now, self.rng.u128(..));
        self.record.newest_id = fresh.max(self.record.newest_id.saturating_add(1));
        self.record.newest_id.into()
    }

    /// An item of the current round that is in no frame yet.
    fn draft(&self, id: ItemId, status: ItemStatus, body: Body) -> Item {
        Item {
            id,
            turn: self.state().turn.as_ref().map(|turn| turn.id),
            round: self.activity.as_ref().map_or(0, |activity| activity.round),
            status,
            started_at: self.now,
            completed_at: None,
            intent: None,
            body,
            meta: Meta::new(),
        }
    }

    /// Adds an item that is whole at once.
    fn add(&mut self, body: Body, intent: Option<IntentId>) -> Arc<Item> {
        let id = self.mint();
        let item = Item { intent, ..self.draft(id, ItemStatus::Running, body) };
        self.complete(item, ItemStatus::Completed)
    }

    fn complete(&mut self, item: Item, status: ItemStatus) -> Arc<Item> {
        let item = Arc::new(Item { status, completed_at: Some(self.now), ..item });
        self.emit(Event::ItemCompleted { item: item.clone() });
        item
    }

    fn open_item(&self, id: ItemId) -> Option<Item> {
        self.state().items.get(id).filter(|item| item.is_open()).map(|item| Item::clone(item))
    }

    fn millis_since(&self, start: Timestamp) -> u64 {
        u64::try_from(self.now.as_millisecond() - start.as_millisecond()).unwrap_or(0)
    }
}
