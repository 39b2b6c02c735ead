//! What one session's facts add up to.
//!
//! A turn's mark shares every part with the state, so a turn copies only the parts that it changes.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::TurnId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fact::{Fact, Finished, Payload};
use crate::line::{Check, checks};

/// A rewind further back than this has the rules read the journal again.
const SAVED_MARKS: usize = 32;
const MOST_COMMANDS: usize = 32;
/// A model can make up any number of tool names.
const MOST_TOOLS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// Each with the number of marks that there were when it first changed.
    changed: BTreeMap<PathBuf, usize>,
    latest: Latest,
    /// As it was when each turn began.
    marks: Vec<(TurnId, Latest)>,
    /// How many marks before those were left out when the state was saved.
    forgotten: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Latest {
    failures: Arc<BTreeMap<String, u32>>,
    ran: Arc<VecDeque<Arc<str>>>,
    claim: Option<Arc<Claim>>,
    values: Arc<BTreeMap<Arc<str>, Arc<Value>>>,
}

/// The model said that the work was done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// The id of the fact.
    pub fact: String,
    pub text: String,
}

impl State {
    pub fn changed_files(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.changed.keys().map(PathBuf::as_path)
    }

    /// Failures in a row of the model's calls, by tool. A tool with none is left out.
    pub fn failures(&self) -> &BTreeMap<String, u32> {
        &self.latest.failures
    }

    /// The last 32 shell lines that the model or the user ran since a file changed, oldest first.
    pub(crate) fn ran_since_change(&self) -> impl ExactSizeIterator<Item = &str> {
        self.latest.ran.iter().map(|line| &**line)
    }

    pub(crate) fn last_claim(&self) -> Option<&Claim> {
        self.latest.claim.as_deref()
    }

    /// What a rule has folded. It is null at first.
    pub fn value(&self, rule: &str) -> &Value {
        self.latest.values.get(rule).map_or(&Value::Null, |value| value)
    }

    pub(crate) fn set_value(&mut self, rule: &str, value: Value) {
        if *self.value(rule) != value {
            Arc::make_mut(&mut self.latest.values).insert(rule.into(), Arc::new(value));
        }
    }

    pub(crate) fn step(&mut self, fact: &Fact) {
        match &fact.payload {
            Payload::FileChanged { path, uncertain: false } => {
                self.changed.entry(path.clone()).or_insert(self.forgotten + self.marks.len());
                // What a formatter does leaves a test run as good as it was.
                if !fact.is_proactive() && !self.latest.ran.is_empty() {
                    self.latest.ran = Arc::default();
                }
            }
            Payload::ToolAfter(call) if !fact.is_proactive() && !call.interrupted => {
                self.latest.finish(call);
            }
            Payload::ResponseCompleted { text, claims_done: true, .. } => {
                let claim = Claim { fact: fact.id.clone(), text: text.clone() };
                self.latest.claim = Some(Arc::new(claim));
            }
            _ => {}
        }
    }

    pub(crate) fn begin(&mut self, turn: TurnId) {
        self.marks.push((turn, self.latest.clone()));
    }

    pub(crate) fn for_saving(&self) -> Self {
        let (older, newest) = self.marks.split_at(self.marks.len().saturating_sub(SAVED_MARKS));
        Self {
            changed: self.changed.clone(),
            latest: self.latest.clone(),
            marks: newest.into(),
            forgotten: self.forgotten + older.len(),
        }
    }

    pub(crate) fn can_rewind(&self, turn: TurnId) -> bool {
        self.forgotten == 0 || self.marks.first().is_some_and(|(oldest, _)| *oldest <= turn)
    }

    /// Goes back to just before `turn`.
    pub(crate) fn rewind(&mut self, turn: TurnId) {
        let kept = self.marks.partition_point(|(marked, _)| *marked < turn);
        if let Some((_, latest)) = self.marks.drain(kept..).next() {
            self.latest = latest;
            self.changed.retain(|_, marks| *marks <= self.forgotten + kept);
        }
    }
}

impl Latest {
    fn finish(&mut self, call: &Finished) {
        if let Some(line) = call.command() {
            let ran = Arc::make_mut(&mut self.ran);
            if ran.len() == MOST_COMMANDS {
                ran.pop_front();
            }
            ran.push_back(line.into());
        }
        // The tool did its job if it ran the tests and they are red.
        let failed = call.failed && !checks(call).iter().any(Check::is_red);
        match (failed, self.failures.get(&call.tool).copied()) {
            _ if call.by_user => {}
            (false, None) => {}
            (false, Some(_)) => {
                Arc::make_mut(&mut self.failures).remove(&call.tool);
            }
            (true, None) if self.failures.len() == MOST_TOOLS => {}
            (true, before) => {
                let count = before.unwrap_or(0).saturating_add(1);
                Arc::make_mut(&mut self.failures).insert(call.tool.clone(), count);
            }
        }
    }
}
