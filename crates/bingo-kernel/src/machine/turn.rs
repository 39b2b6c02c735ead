//! A turn, from its input to the model's last word: brief, request, calls, and round again.

use std::sync::Arc;

use bingo_sdk::{
    Body, Event, InterruptReason, ItemStatus, ModelError, Origin, Outcome, Part, QueueEntry,
    Result, Section, SessionConfig, Summary, ToolOutput, TurnStatus,
};

use super::calls::Calls;
use super::request::Request;
use super::{Briefing, Job, Machine, Ticket};

const TITLE_CHARS: usize = 80;

pub(super) struct Round {
    /// From 1. It is 0 while the turn's input is written.
    pub(super) number: u32,
    pub(super) phase: Phase,
}

pub(super) enum Phase {
    /// Within a step only.
    Deciding,
    Briefing(Ticket),
    Requesting(Request),
    Calling(Calls),
}

impl Machine {
    pub(super) fn phase(&mut self) -> Option<&mut Phase> {
        self.round.as_mut().map(|round| &mut round.phase)
    }

    /// Gives the phase before.
    pub(super) fn enter(&mut self, phase: Phase) -> Phase {
        self.phase().map_or(Phase::Deciding, |current| std::mem::replace(current, phase))
    }

    pub(super) fn start_turn(&mut self, entry: QueueEntry) {
        self.cause = Some(entry.intent.clone());
        let (turn, inputs) = (self.mint(), vec![entry.intent.clone()]);
        self.emit(Event::TurnStarted { turn, inputs, origin: entry.origin.clone() });
        self.round = Some(Round { number: 0, phase: Phase::Deciding });
        let title = self.state().summary.title.is_none().then(|| title_of(&entry));
        self.take(entry, Outcome::TurnStarted { turn });
        if let Some(title) = title {
            let summary = Summary { title, ..self.state().summary.clone() };
            self.emit(Event::SessionUpdated { summary, opened: false });
        }
        self.next_round();
    }

    pub(super) fn next_round(&mut self) {
        let ticket = self.ticket();
        let number = self.round.as_ref().map_or(0, |round| round.number).saturating_add(1);
        self.round = Some(Round { number, phase: Phase::Briefing(ticket) });
        self.step.jobs.push(Job::Brief { ticket, session: self.state().info() });
    }

    pub(super) fn briefed(&mut self, ticket: Ticket, briefing: Result<Briefing>) {
        if !matches!(self.phase(), Some(Phase::Briefing(awaited)) if *awaited == ticket) {
            return;
        }
        let Briefing { sections, tools, window } = match briefing {
            Ok(briefing) => briefing,
            Err(error) => return self.fail_turn(error.into()),
        };
        let system = self.state().config.system.is_none().then(|| sections.as_slice().into());
        self.configure(SessionConfig { system, tools: Some(tools.into()), ..Default::default() });
        sections.into_iter().for_each(|section| self.tell(section));
        self.take_steering();
        self.request(window);
    }

    pub(super) fn configure(&mut self, change: SessionConfig) {
        let config = change.differing_from(&self.state().config);
        if config != SessionConfig::default() {
            self.emit(Event::ConfigChanged { config });
        }
    }

    /// Rewriting the system prompt would spoil the provider's cache, so news goes in a note.
    fn tell(&mut self, Section { topic, text }: Section) {
        let told = self.record.context.told(&topic).unwrap_or_default();
        let text = match text.is_empty() && !told.is_empty() {
            true => format!("What you were told about {topic} no longer holds."),
            false => text,
        };
        if text != told {
            let origin = Origin::System { name: topic };
            self.add(Body::User { parts: vec![Part::text(text)], origin }, None);
        }
    }

    pub(super) fn interrupt_turn(&mut self, reason: InterruptReason) {
        if self.state().turn.is_none() {
            return;
        }
        self.step.jobs.push(Job::Cancel);
        self.cancel_interactions(|_| true, &reason);
        match self.phase() {
            Some(Phase::Calling(_)) => self.stop_calls(reason),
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
        self.step.jobs.push(Job::Cancel);
        self.cut_items_short(&ItemStatus::Failed);
        let ModelError { error, http_status, .. } = failure;
        self.end_turn(TurnStatus::Failed {
            message: error.explained(),
            code: error.code,
            http_status,
        });
    }

    /// Completes every open item. A text keeps what was said; a call says whether it ran.
    pub(super) fn cut_items_short(&mut self, status: &ItemStatus) {
        for item in self.record.open_items().cloned().collect::<Vec<_>>() {
            let mut item = Arc::unwrap_or_clone(item);
            if let Body::ToolCall(call) = &mut item.body {
                call.output = Some(ToolOutput::cut_short(&item.status));
                call.progress = None;
            }
            self.complete(item, status.clone());
        }
    }

    pub(super) fn end_turn(&mut self, status: TurnStatus) {
        self.round = None;
        let Some(turn) = &self.state().turn else { return };
        let (turn, usage) = (turn.id, turn.usage);
        self.update_summary();
        self.emit(Event::TurnCompleted { turn, usage, status });
        self.step.sync = true;
    }
}

fn title_of(entry: &QueueEntry) -> Option<String> {
    let text = Part::plain_text(&entry.input.to_parts());
    let line = text.lines().map(str::trim).find(|line| !line.is_empty())?;
    Some(line.chars().take(TITLE_CHARS).collect())
}
