//! Steps one session's state and rules, frame by frame. It is pure, so a replay is the same code.
//!
//! No rules can loop: a proactive fact reaches only gates, and each rule has a cap per turn.

use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{Act, CallRequest, Event, Frame, Level, Proposal, Timestamp};
use serde::{Deserialize, Serialize};

use crate::fact::TOOL_BEFORE;
use crate::{Action, Fact, Facts, Payload, Rule, Seen, State};

/// What a rule made of a fact.
#[derive(Clone, Debug, PartialEq)]
pub struct Firing {
    pub rule: String,
    pub cause: Arc<Fact>,
    /// An error says how the rule failed.
    pub action: Result<Action, String>,
}

/// Where `rules` fire in one session's frames, if each may act `cap` times a turn.
pub fn replay<'a>(
    frames: impl IntoIterator<Item = &'a Frame>,
    rules: &[Arc<dyn Rule>],
    cap: u32,
) -> Vec<Firing> {
    let mut engine = Engine::new(rules.into(), cap);
    frames.into_iter().flat_map(|frame| engine.step(frame)).collect()
}

pub struct Engine {
    rules: Arc<[Arc<dyn Rule>]>,
    cap: u32,
    memory: Memory,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Memory {
    facts: Facts,
    state: State,
    /// As it was before each rewind since the last turn.
    rewound: Vec<State>,
    cwd: PathBuf,
    now: Timestamp,
    /// How often each rule has wanted to act in this turn.
    acted: Vec<u32>,
    /// The calls asked for since the model last spoke. Ten edits need one run of a formatter.
    asked: Vec<CallRequest>,
}

impl Engine {
    pub fn new(rules: Arc<[Arc<dyn Rule>]>, cap: u32) -> Self {
        Self { memory: Memory { acted: vec![0; rules.len()], ..Memory::default() }, rules, cap }
    }

    pub(crate) fn save(&self) -> Memory {
        let Memory { facts, state, rewound, cwd, now, acted, asked } = &self.memory;
        Memory {
            facts: facts.clone(),
            state: state.for_saving(),
            rewound: rewound.iter().map(State::for_saving).collect(),
            cwd: cwd.clone(),
            now: *now,
            acted: acted.clone(),
            asked: asked.clone(),
        }
    }

    /// `memory` must be of the same rules.
    pub(crate) fn restore(&mut self, memory: Memory) {
        self.memory = memory;
    }

    pub(crate) fn forget(&mut self) {
        *self = Self::new(self.rules.clone(), self.cap);
    }

    pub fn state(&self) -> &State {
        &self.memory.state
    }

    pub fn step(&mut self, frame: &Frame) -> Vec<Firing> {
        self.memory.now = frame.ts;
        match &frame.event {
            Event::SessionUpdated { summary, .. } => self.memory.cwd.clone_from(&summary.cwd),
            Event::TurnStarted { turn, .. } => {
                self.memory.state.begin(*turn);
                self.memory.rewound.clear();
                self.memory.acted.fill(0);
                self.memory.asked.clear();
            }
            Event::TurnUsage { .. } => self.memory.asked.clear(),
            Event::Rewound { to_turn, .. } => {
                self.memory.rewound.push(self.memory.state.clone());
                self.memory.state.rewind(*to_turn);
            }
            Event::Redone { .. } if let Some(state) = self.memory.rewound.pop() => {
                self.memory.state = state
            }
            _ => {}
        }
        let mut firings = Vec::new();
        for fact in self.memory.facts.step(frame).into_iter().map(Arc::new) {
            self.memory.state.step(&fact);
            for index in 0..self.rules.len() {
                if let Some(action) = self.fire(index, &fact).transpose() {
                    let rule = self.rules[index].name().into();
                    firings.push(Firing { rule, cause: fact.clone(), action });
                }
            }
        }
        firings
    }

    /// What a gate says of a call that the journal does not have yet. Nothing changes.
    pub(crate) fn judge(&self, rule: &dyn Rule, call: &Proposal) -> Result<Option<Action>, String> {
        let fact = Fact::proposed(call, self.memory.now);
        let seen = self.seen(rule, &fact);
        let folded = if fact.is_proactive() { None } else { rule.fold(seen)? };
        rule.act(Seen { own: folded.as_ref().unwrap_or(seen.own), ..seen })
    }

    fn seen<'a>(&'a self, rule: &dyn Rule, fact: &'a Fact) -> Seen<'a> {
        Seen {
            fact,
            state: &self.memory.state,
            own: self.memory.state.value(rule.name()),
            cwd: &self.memory.cwd,
        }
    }

    fn fire(&mut self, index: usize, fact: &Fact) -> Result<Option<Action>, String> {
        let rule = &*self.rules[index];
        // Input that is no object is refused before any gate sees it.
        let is_judging = rule.is_gate()
            && matches!(&fact.payload, Payload::ToolBefore { input, .. } if input.is_object());
        if !rule.wants(fact.kind()) || (fact.is_proactive() && !is_judging) {
            return Ok(None);
        }
        if !fact.is_proactive()
            && let Some(value) = rule.fold(self.seen(rule, fact))?
        {
            self.memory.state.set_value(rule.name(), value);
        }
        match rule.act(self.seen(rule, fact))? {
            Some(Action::React(_)) if fact.is_proactive() => Ok(None),
            Some(Action::React(act)) => Ok(self.admit(index, act).map(Action::React)),
            Some(_) if !rule.is_gate() || fact.kind() != TOOL_BEFORE => {
                Err(format!("only a gate can ask or deny, and only for {TOOL_BEFORE}"))
            }
            objection => Ok(objection.filter(|_| is_judging)),
        }
    }

    fn admit(&mut self, index: usize, act: Act) -> Option<Act> {
        match &act {
            Act::Stop(_) => return Some(act),
            Act::Call(call) if self.memory.asked.contains(call) => return None,
            _ => {}
        }
        let (rule, before) = (&self.rules[index], self.memory.acted[index]);
        self.memory.acted[index] = before.saturating_add(1);
        if before >= self.cap.min(rule.cap()) {
            let (name, cap) = (rule.name(), self.cap);
            let is_news = before == cap && cap < rule.cap();
            return is_news.then(|| {
                let text = format!(
                    "the rule `{name}` has acted {cap} times in this turn, and rests until the \
                     next; rules.max_per_turn sets the limit"
                );
                Act::Tell(Level::Warning, text)
            });
        }
        if let Act::Call(call) = &act {
            self.memory.asked.push(call.clone());
        }
        Some(act)
    }
}
