//! The rules as a plugin: an engine for each session.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use bingo_sdk::{
    Act, Event, Frame, Gate, Level, Moment, Observer, Plugin, Proposal, Reaction, Remedy,
    SessionInfo, Verdict, async_trait,
};
use parking_lot::Mutex;
use serde_json::json;

use crate::engine;
use crate::fact::TOOL_BEFORE;
use crate::{Action, Engine, Firing, Rule, RulesConfig};

const NAME: &str = "rules";

pub struct Rules {
    rules: Arc<[Arc<dyn Rule>]>,
    cap: u32,
    /// Names the rules and their settings. A state that other rules have saved is not restored.
    fingerprint: String,
}

impl Rules {
    /// Each rule may act `cap` times in a turn.
    pub fn new(rules: Vec<Arc<dyn Rule>>, cap: u32) -> Self {
        let fingerprint =
            rules.iter().map(|rule| format!("{} {}\n", rule.name(), rule.version())).collect();
        Self { rules: rules.into(), cap, fingerprint }
    }

    /// Names the settings that the rules were made with.
    #[must_use]
    pub fn with_settings(mut self, settings: &RulesConfig) -> Self {
        self.fingerprint += &json!(settings).to_string();
        self
    }
}

#[async_trait]
impl Plugin for Rules {
    fn name(&self) -> &str {
        NAME
    }

    fn observer(&self, _session: &SessionInfo) -> Option<Arc<dyn Observer>> {
        if self.rules.is_empty() {
            return None;
        }
        let engine = Engine::new(self.rules.clone(), self.cap);
        let memory =
            Memory { engine, due: Vec::new(), reported: BTreeSet::new(), has_lost_track: false };
        Some(Arc::new(Session {
            fingerprint: self.fingerprint.clone(),
            rules: self.rules.clone(),
            memory: Arc::new(memory.into()),
        }))
    }
}

struct Session {
    fingerprint: String,
    rules: Arc<[Arc<dyn Rule>]>,
    memory: Arc<Mutex<Memory>>,
}

struct Memory {
    engine: Engine,
    /// What has fired in this turn, and is not done yet.
    due: Vec<Firing>,
    /// The rules whose failure the user has been told of.
    reported: BTreeSet<String>,
    /// A rewind has gone back further than what was saved.
    has_lost_track: bool,
}

#[async_trait]
impl Observer for Session {
    fn name(&self) -> &str {
        NAME
    }

    fn see(&self, frame: &Frame) {
        let mut memory = self.memory.lock();
        // Rules do not act on history, nor again on a turn that has outlasted its process.
        if matches!(
            frame.event,
            Event::TurnStarted { .. } | Event::SessionUpdated { opened: true, .. }
        ) {
            memory.due.clear();
        }
        if let Event::Rewound { to_turn, .. } = frame.event {
            memory.has_lost_track |= !memory.engine.state().can_rewind(to_turn);
        }
        let firings = memory.engine.step(frame);
        memory.due.extend(firings);
    }

    fn save(&self) -> Option<Vec<u8>> {
        let memory = self.memory.lock();
        if memory.has_lost_track {
            return None;
        }
        serde_json::to_vec(&(&self.fingerprint, memory.engine.save())).ok()
    }

    fn restore(&self, saved: &[u8]) -> bool {
        match serde_json::from_slice::<(String, engine::Memory)>(saved) {
            Ok((fingerprint, memory)) if fingerprint == self.fingerprint => {
                self.memory.lock().engine.restore(memory);
                true
            }
            _ => false,
        }
    }

    fn starts_over(&self) -> bool {
        let mut memory = self.memory.lock();
        if memory.has_lost_track {
            memory.engine.forget();
        }
        mem::take(&mut memory.has_lost_track)
    }

    fn gates(&self) -> Vec<Arc<dyn Gate>> {
        let gates = self.rules.iter().filter(|rule| rule.is_gate() && rule.wants(TOOL_BEFORE));
        let gate = |rule| Arc::new(RuleGate { rule, memory: self.memory.clone() }) as _;
        gates.cloned().map(gate).collect()
    }

    async fn react(&self, _moment: Moment, _session: &SessionInfo) -> Vec<Reaction> {
        let Memory { due, reported, .. } = &mut *self.memory.lock();
        let has_asked = |name: &str| self.rules.iter().any(|it| it.name() == name && it.is_gate());
        let reaction = |Firing { rule, cause, action }| {
            let act = match action {
                Ok(Action::React(act)) => act,
                Err(_) if cause.kind() == TOOL_BEFORE && has_asked(&rule) => return None,
                Err(why) if reported.insert(rule.clone()) => {
                    Act::Tell(Level::Warning, format!("the rule `{rule}` failed: {why}"))
                }
                _ => return None,
            };
            Some(Reaction::new(rule, &cause.id, act))
        };
        due.drain(..).filter_map(reaction).collect()
    }
}

struct RuleGate {
    rule: Arc<dyn Rule>,
    memory: Arc<Mutex<Memory>>,
}

#[async_trait]
impl Gate for RuleGate {
    fn name(&self) -> &str {
        self.rule.name()
    }

    async fn judge(&self, call: &Proposal) -> Verdict {
        let action = match self.rule.inspect(call) {
            Some(inspection) => Ok(inspection.await),
            None => self.memory.lock().engine.judge(&*self.rule, call),
        };
        let reason = match action {
            Ok(Some(Action::Deny(reason))) => return Verdict::Deny { reason },
            Ok(Some(Action::Ask(reason))) => reason,
            Ok(_) => return Verdict::Allow,
            Err(why) => format!("a rule failed: {why}"),
        };
        if call.is_ordered_here() {
            Verdict::Allow
        } else {
            Verdict::Ask { reason, rules: Vec::new() }
        }
    }

    async fn remedies(&self, _: &Proposal) -> Vec<Remedy> {
        vec![Remedy::DisableRule { name: self.name().into() }]
    }
}
