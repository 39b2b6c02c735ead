//! The budget. A tree shares one, and only a person's input renews it: otherwise agents that wake
//! each other would never run out.
//!
//! A limit that is set ends the work. Where none is set, a person is asked whether to go on.

use std::num::NonZeroU32;

use bingo_sdk::limits::{UNASKED_AGENTS, UNASKED_ROUNDS};
use bingo_sdk::{Body, Code, Error, Event, Frame, ItemId, Origin, Timestamp, dollars};
use serde::{Deserialize, Serialize};

use super::turn::Phase;
use super::{Job, Machine, Ticket};
use crate::kit::Tuning;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Limit {
    Rounds,
    Agents,
}

impl Limit {
    pub(crate) fn setting(self, tuning: &Tuning) -> Option<NonZeroU32> {
        match self {
            Self::Rounds => tuning.max_rounds,
            Self::Agents => tuning.max_agents,
        }
    }

    pub(crate) fn unasked(self) -> u32 {
        match self {
            Self::Rounds => UNASKED_ROUNDS,
            Self::Agents => UNASKED_AGENTS,
        }
    }

    pub(crate) fn describe(self, count: u32) -> String {
        let noun = match self {
            Self::Rounds => "round",
            Self::Agents => "sub-agent",
        };
        format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Spent {
    rounds: Count,
    agents: Count,
    tokens: u64,
    micro_dollars: u64,
    /// A reply came with no cost.
    has_unknown_cost: bool,
    /// When a person last gave input, as far as the journal was replayed.
    since: Timestamp,
    /// The limit that has ended the prompt's work, in every session of the tree.
    stopped_by: Option<Limit>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Count {
    used: u32,
    /// How many had been used when a person last said to go on.
    approved: u32,
}

impl Count {
    /// Work that went past the point of asking must have been approved.
    fn replay(&mut self, limit: Limit) {
        self.approved = self.used - self.used % limit.unasked();
        self.used = self.used.saturating_add(1);
    }
}

fn renews(event: &Event) -> bool {
    match event {
        Event::TurnStarted { origin, .. } => matches!(origin, Origin::User { .. }),
        Event::ItemCompleted { item } => {
            item.turn.is_none()
                && matches!(item.body, Body::User { origin: Origin::User { .. }, .. })
        }
        _ => false,
    }
}

impl Spent {
    pub(super) fn apply(&mut self, frame: &Frame) {
        if renews(&frame.event) {
            *self = Self { since: frame.ts, ..Self::default() };
        }
        self.add_usage(&frame.event);
    }

    /// Takes a frame of the root's journal. A request counts as a round only if it was answered.
    pub(crate) fn replay(&mut self, frame: &Frame) {
        self.apply(frame);
        self.replay_round(&frame.event);
    }

    /// Takes a frame of a descendant's journal, after all of the root's.
    pub(crate) fn replay_descendant(&mut self, frame: &Frame) {
        if frame.ts < self.since {
            return;
        }
        if frame.seq == 1 {
            self.agents.replay(Limit::Agents);
        }
        self.add_usage(&frame.event);
        self.replay_round(&frame.event);
    }

    fn replay_round(&mut self, event: &Event) {
        if let Event::TurnUsage { .. } = event {
            self.rounds.replay(Limit::Rounds);
        }
    }

    fn add_usage(&mut self, event: &Event) {
        let (Event::TurnUsage { usage, .. } | Event::Compacted { usage, .. }) = event else {
            return;
        };
        self.tokens = self.tokens.saturating_add(usage.total());
        self.micro_dollars = self.micro_dollars.saturating_add(usage.micro_dollars.unwrap_or(0));
        self.has_unknown_cost |= usage.micro_dollars.is_none();
    }

    pub(super) fn add_round(&mut self) {
        self.rounds.used = self.rounds.used.saturating_add(1);
    }

    /// Counts a sub-agent that is about to start, unless that is one too many.
    pub(crate) fn add_agent(&mut self, tuning: &Tuning) -> Result<(), Error> {
        if self.has_reached(Limit::Agents, tuning) {
            return Err(self.refusal(Limit::Agents));
        }
        self.agents.used = self.agents.used.saturating_add(1);
        Ok(())
    }

    pub(crate) fn used(&self, limit: Limit) -> u32 {
        self.count(limit).used
    }

    pub(crate) fn has_reached(&self, limit: Limit, tuning: &Tuning) -> bool {
        let Count { used, approved } = self.count(limit);
        match limit.setting(tuning) {
            Some(most) => used >= most.get(),
            None => used - approved >= limit.unasked(),
        }
    }

    pub(crate) fn approve(&mut self, limit: Limit) {
        match limit {
            Limit::Rounds => self.rounds.approved = self.rounds.used,
            Limit::Agents => self.agents.approved = self.agents.used,
        }
    }

    pub(crate) fn stop(&mut self, limit: Limit) {
        self.stopped_by.get_or_insert(limit);
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped_by.is_some()
    }

    fn count(&self, limit: Limit) -> Count {
        match limit {
            Limit::Rounds => self.rounds,
            Limit::Agents => self.agents,
        }
    }

    fn refusal(&self, limit: Limit) -> Error {
        let amount = limit.describe(self.used(limit));
        match limit {
            Limit::Rounds => reached(Code::MaxRounds, &amount, "max_rounds"),
            Limit::Agents => reached(Code::MaxAgents, &amount, "max_agents"),
        }
    }
}

fn reached(code: Code, amount: &str, setting: &str) -> Error {
    let scope = if code == Code::MaxAgents { "at every depth" } else { "counting any sub-agents" };
    let message = format!("the limit of {amount} since the last prompt is reached, {scope}");
    Error::new(code, message).hint(format!("send another prompt to go on, or raise {setting}"))
}

impl Machine {
    /// Why the turn may make no further request.
    pub(super) fn spent_budget(&self) -> Option<Error> {
        if let Some(limit) = self.spent.stopped_by {
            return Some(self.spent.refusal(limit));
        }
        if self.tuning.max_rounds.is_some() && self.spent.has_reached(Limit::Rounds, &self.tuning) {
            return Some(self.spent.refusal(Limit::Rounds));
        }
        if let Some(most) = self.tuning.max_tokens.filter(|most| self.spent.tokens >= most.get()) {
            return Some(reached(Code::MaxTokens, &format!("{most} tokens"), "max_tokens"));
        }
        let most = self.tuning.max_micro_dollars?.get();
        if self.spent.has_unknown_cost {
            let message =
                "the cost cannot be limited, since a reply came with no count of its tokens";
            return Some(
                Error::new(Code::MaxCost, message).hint("use --max-rounds in place of --max-cost"),
            );
        }
        (self.spent.micro_dollars >= most)
            .then(|| reached(Code::MaxCost, &dollars(most), "max_cost"))
    }

    /// `item` names the question.
    pub(super) fn ask_for_rounds(&mut self, item: ItemId) {
        let ticket = self.ticket();
        self.enter(Phase::AskingForRounds(ticket));
        self.step.jobs.push(Job::AskForRounds { ticket, item });
    }

    pub(super) fn budget_decided(&mut self, ticket: Ticket) {
        if matches!(self.phase(), Some(Phase::AskingForRounds(awaited)) if *awaited == ticket) {
            self.next_round();
        }
    }
}
