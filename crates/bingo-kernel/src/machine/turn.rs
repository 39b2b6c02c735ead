//! A turn, from its input to the model's last word: brief, request, calls, and round again.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use bingo_sdk::{
    Answer, Body, Code, Error, Event, InterruptReason, Item, ItemId, ItemStatus, ModelError,
    Moment, Origin, Outcome, Part, Question, QueueEntry, Receipt, Result, Section, SessionConfig,
    Stop, Summary, ToolOutput, TurnStatus, View,
};

use super::calls::Calls;
use super::compaction::{Compaction, Need, threshold};
use super::outage::Outage;
use super::request::SentRequest;
use super::{Briefing, Job, Limit, Machine, Ticket};

/// The one thing that a session is busy with.
pub(super) struct Activity {
    pub(super) task: Task,
    pub(super) phase: Phase,
    /// The number of the turn's latest request. One that is sent again keeps its number.
    pub(super) round: u32,
    /// That request has had no whole reply, so the next is the same round again.
    pub(super) awaits_reply: bool,
    /// How often the provider has refused this round's request as too large.
    pub(super) overflows: u32,
    /// How often this round's request was changed after a refusal.
    pub(super) adaptations: u32,
    pub(super) may_compact: bool,
    /// A compaction was tried since the last request.
    pub(super) is_compacted: bool,
    /// The observers have been asked since the last request.
    pub(super) is_consulted: bool,
    pub(super) send_backs: u32,
    /// The latest reply had no text and no call.
    pub(super) was_empty: bool,
    /// The model has had its last word, for this reason.
    pub(super) ending: Option<Stop>,
    /// The calls that reviews have asked for since then.
    pub(super) review_calls: u32,
    pub(super) outage: Outage,
    /// The tree has unfinished work, for which a long outage is waited out.
    pub(super) is_patient: bool,
    /// What was asked about an item, and answered.
    pub(super) answers: BTreeMap<ItemId, (Question, Answer)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Task {
    Reply,
    /// A turn that ends once the user's own calls have run.
    Calls,
    Compact(ItemId),
    Rewind(ItemId),
}

pub(super) enum Phase {
    /// Within a step only.
    Deciding,
    /// A job with one result, such as a briefing.
    Awaiting(Ticket),
    /// A person is asked whether to go on.
    AskingForRounds(Ticket),
    /// For the time of the next try.
    Waiting(Ticket),
    Requesting(SentRequest),
    Calling(Calls),
    Compacting(Compaction),
}

impl Activity {
    pub(super) fn new(task: Task) -> Self {
        let phase = Phase::Deciding;
        Self {
            task,
            phase,
            round: 0,
            awaits_reply: false,
            overflows: 0,
            adaptations: 0,
            may_compact: true,
            is_compacted: false,
            is_consulted: false,
            send_backs: 0,
            was_empty: false,
            ending: None,
            review_calls: 0,
            outage: Outage::default(),
            is_patient: false,
            answers: BTreeMap::new(),
        }
    }
}

impl Machine {
    pub(super) fn phase(&mut self) -> Option<&mut Phase> {
        self.activity.as_mut().map(|activity| &mut activity.phase)
    }

    /// Gives the phase before.
    pub(super) fn enter(&mut self, phase: Phase) -> Phase {
        self.phase().map_or(Phase::Deciding, |current| mem::replace(current, phase))
    }

    pub(super) fn task_awaiting(&self, ticket: Ticket) -> Option<Task> {
        let activity = self.activity.as_ref()?;
        matches!(activity.phase, Phase::Awaiting(awaited) if awaited == ticket)
            .then_some(activity.task)
    }

    pub(super) fn start_turn(&mut self, entry: QueueEntry) {
        let turn = self.mint();
        let inputs = vec![entry.intent.clone()];
        self.emit(Event::TurnStarted { turn, inputs, origin: entry.origin.clone() });
        self.activity = Some(Activity::new(Task::Calls));
        let title = self.take(entry, Outcome::TurnStarted { turn });
        if self.state().summary.title.is_none() && title.is_some() {
            let summary = Summary { title, ..self.summary() };
            self.emit(Event::SessionUpdated { summary, opened: false });
        }
        self.run_open_calls(None);
    }

    /// The calls have all ended.
    pub(super) fn next_round(&mut self) {
        let Some(activity) = &mut self.activity else { return };
        let ending =
            (activity.task == Task::Calls).then_some(Stop::End).or(activity.ending.clone());
        let is_reply = activity.task == Task::Reply;
        if is_reply {
            self.alarms.awake();
        }
        if self.is_observed && !mem::replace(&mut activity.is_consulted, true) {
            return self.consult(ending.map_or(Moment::BeforeRequest, |_| Moment::BeforeEnd));
        }
        match ending {
            Some(_) if is_reply => return self.ask_for_review(),
            Some(stop) => return self.end_turn(TurnStatus::Completed { stop }),
            None => {}
        }
        match self.spent_budget() {
            Some(error) => self.fail_turn(error.into()),
            None if self.spent.has_reached(Limit::Rounds, &self.tuning) => {
                let item = self.mint();
                self.ask_for_rounds(item);
            }
            None => {
                self.spent.add_round();
                self.brief_in_time();
            }
        }
    }

    pub(super) fn brief(&mut self) {
        let ticket = self.ticket();
        self.enter(Phase::Awaiting(ticket));
        self.step.jobs.push(Job::Brief { ticket, session: self.info_for_request() });
    }

    pub(super) fn briefed(&mut self, ticket: Ticket, briefing: Result<Briefing>) {
        match (self.task_awaiting(ticket), briefing) {
            (None, _) => {}
            (Some(Task::Compact(item)), Ok(briefing)) => {
                self.compact(item, Need::Command, briefing.window);
            }
            (Some(Task::Compact(item)), Err(error)) => {
                self.activity = None;
                self.close_compaction(item, Err(error));
            }
            (Some(_), Err(error)) => self.fail_turn(error.into()),
            // A command changed a setting while the plugins were being asked.
            (Some(_), Ok(briefing)) if briefing.config != self.info_for_request().config => {
                self.brief()
            }
            (Some(_), Ok(briefing)) => self.prepare_request(briefing),
        }
    }

    fn prepare_request(&mut self, Briefing { sections, tools, window, is_patient, .. }: Briefing) {
        if let Some(activity) = &mut self.activity {
            activity.is_patient = is_patient;
        }
        let system = self.state().config.system.is_none().then(|| sections.as_slice().into());
        self.configure(SessionConfig { system, tools: Some(tools), ..Default::default() });
        for section in sections {
            self.tell(section);
        }
        self.take_steering();
        if self.record.open_items().next().is_some() {
            return self.run_open_calls(None);
        }
        let fixed = self.record.context.fixed_tokens();
        if fixed > threshold(window) {
            let message = format!(
                "the system prompt and the tools take about {fixed} tokens, \
                 which leaves no room in a window of {window}"
            );
            let hint = "shorten the instructions, or use a larger context window";
            return self.fail_turn(Error::new(Code::ContextOverflow, message).hint(hint).into());
        }
        self.elide_if_worthwhile(window);
        let is_due = self.record.expected_tokens() > threshold(window);
        let is_free = self.activity.as_ref().is_some_and(|it| it.may_compact && !it.is_compacted);
        if is_due && is_free && self.can_shrink() {
            let item = self.open_compaction(None, None);
            return self.compact(item, Need::NearWindow, window);
        }
        self.request(window);
    }

    pub(super) fn configure(&mut self, change: SessionConfig) {
        let config = change.differing_from(&self.state().config);
        if config != SessionConfig::default() {
            self.emit(Event::ConfigChanged { config });
        }
    }

    /// Rewriting the system prompt would spoil the provider's cache, so news goes in a note.
    fn tell(&mut self, Section { topic, text, .. }: Section) {
        let told = self.record.context.told(&topic).unwrap_or_default();
        let text = if text.is_empty() && !told.is_empty() {
            format!("What you were told about {topic} no longer holds.")
        } else {
            text
        };
        if text != told {
            let origin = Origin::System { name: topic };
            self.add(Body::User { parts: vec![Part::text(text)], origin }, None);
        }
    }

    /// A rewind is left to finish: it is quick, and half of one helps nobody.
    pub(super) fn interrupt_activity(&mut self, reason: InterruptReason) {
        let Some(task) = self.activity.as_ref().map(|activity| activity.task) else { return };
        if let Task::Rewind(_) = task {
            return;
        }
        self.step.jobs.push(Job::CancelTurn);
        // A descendant takes its own question back, once the interrupt has reached it.
        self.cancel_interactions(|open| open.asker.is_none(), &reason);
        match (task, self.phase()) {
            (Task::Compact(_), _) => self.abandon_chore(),
            (_, Some(Phase::Calling(_))) => self.stop_calls(reason),
            _ => self.end_interrupted(reason),
        }
    }

    pub(super) fn end_interrupted(&mut self, reason: InterruptReason) {
        self.cut_items_short(&ItemStatus::Interrupted);
        // A crash may have come between this marker and the turn's end.
        let turn = self.state().turn.as_ref().map(|turn| turn.id);
        let last = self.state().items.iter().next_back().map(Arc::as_ref);
        if !last.is_some_and(|it| it.turn == turn && matches!(it.body, Body::Interruption { .. })) {
            self.add(Body::Interruption { reason }, None);
        }
        self.end_turn(TurnStatus::Interrupted);
    }

    pub(super) fn fail_turn(&mut self, failure: ModelError) {
        self.step.jobs.push(Job::CancelTurn);
        self.cut_items_short(&ItemStatus::Failed);
        self.end_turn(TurnStatus::Failed {
            message: failure.error.explained(),
            code: failure.error.code.clone(),
            http_status: failure.http_status,
        });
        self.pause_after(&failure);
    }

    /// Completes every open item. A text keeps what was said; a call says whether it ran.
    pub(super) fn cut_items_short(&mut self, status: &ItemStatus) {
        self.cut_short(|_| true, status);
    }

    pub(super) fn cut_short(&mut self, which: impl Fn(&Item) -> bool, status: &ItemStatus) {
        for item in self.record.open_items().filter(|item| which(item)).cloned().collect::<Vec<_>>()
        {
            let mut item = Arc::unwrap_or_clone(item);
            let mut status = status.clone();
            match (&mut item.body, self.record.chore_took_effect) {
                (Body::ToolCall(call), _) if self.was_just_denied(item.id) => {
                    call.output = Some(ToolOutput::error(
                        "The user refused this call, and stopped the turn.",
                    ));
                }
                (Body::ToolCall(call), _) => {
                    call.output = Some(ToolOutput::cut_short(&item.status));
                    call.progress = None;
                }
                (Body::Compaction { .. }, true) => status = ItemStatus::Completed,
                (Body::Compaction { error, .. }, false) => {
                    *error = Some("the compaction was interrupted, and changed nothing".into());
                }
                (Body::Rewind { view, redo, .. }, true) => {
                    *view = View::text(if *redo { "Undid the rewind." } else { "Rewound." });
                    status = ItemStatus::Completed;
                }
                _ => {}
            }
            self.complete(item, status);
        }
    }

    /// Whether a no is the last thing that happened, so that the call has not been told of it yet.
    fn was_just_denied(&self, call: ItemId) -> bool {
        let is_pending =
            self.state().items.get(call).is_some_and(|item| item.status == ItemStatus::Pending);
        let last = self.state().items.iter().next_back().map(|item| &item.body);
        let Some(Body::PermissionReceipt(Receipt { item, answer, .. })) = last else {
            return false;
        };
        is_pending && *item == call && matches!(answer, Answer::Deny { .. })
    }

    pub(super) fn end_turn(&mut self, status: TurnStatus) {
        self.activity = None;
        self.alarms.expect_idle();
        let Some(turn) = &self.state().turn else { return };
        let (turn, usage) = (turn.id, turn.usage);
        self.update_summary();
        self.emit(Event::TurnCompleted { turn, usage, status });
        self.step.sync = true;
    }
}
