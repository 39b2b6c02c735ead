//! `going-in-circles`: the same calls in the same order with the same results, or only failures.

use std::hash::{DefaultHasher, Hash, Hasher};

use bingo_sdk::{Act, CallKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fresh::{hash_input, hash_result, is_id};
use crate::fact::{FILE_CHANGED, PROMPT_SUBMITTED, RESPONSE_STARTED, TOOL_AFTER};
use crate::line::waits;
use crate::{Action, Finished, Payload, Rule, Seen, Source};

const LONGEST_CYCLE: usize = 8;
/// A cycle that sleeps is waiting for something, such as CI, and gets so many times the laps.
const SLEEPING_FACTOR: usize = 5;
/// Calls that differ may be a search for the way, so failing ones get so many rounds for each lap.
const FAILED_ROUNDS_PER_LAP: usize = 4;
const MOST_IDS: usize = 8;
const LONGEST_ID: usize = 64;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { enabled = false }")]
pub(crate) struct GoingInCircles {
    pub(crate) enabled: bool,
    pub(crate) nudge_after: Laps,
    pub(crate) stop_after: Laps,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, Serialize)]
#[serde(try_from = "usize")]
pub(crate) struct Laps(usize);

impl TryFrom<usize> for Laps {
    type Error = &'static str;

    fn try_from(laps: usize) -> Result<Self, Self::Error> {
        (laps >= 2).then_some(Self(laps)).ok_or("expected 2 or more, since one call is no cycle")
    }
}

impl Default for GoingInCircles {
    fn default() -> Self {
        Self { enabled: true, nudge_after: Laps(3), stop_after: Laps(6) }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Track {
    /// Hashes of the latest calls with their results, newest first.
    recent: [u64; LONGEST_CYCLE],
    /// At `n`, how many calls in a row have equalled the one `n + 1` before.
    echoes: [usize; LONGEST_CYCLE],
    /// How many of `recent` are of the present round.
    in_round: usize,
    /// The latest call repeated one of its own round. That is no lap: the model had seen no result.
    is_twin: bool,
    /// How many calls ago one slept.
    slept: Option<usize>,
    /// The model has spoken since the nudge. Until then it has had no chance to heed it.
    warned: bool,
    /// The ids in the latest result. The next call may pass one on, as to `job`.
    ids: Vec<String>,
    /// It has called `agent`, so what an agent says is an answer and no new task.
    has_delegated: bool,
    failures: Failures,
}

/// The rounds in a row in which every call failed and no file changed.
#[derive(Default, Serialize, Deserialize)]
struct Failures {
    /// How many, before the present one.
    rounds: usize,
    /// Whether the present round is one so far. It is `None` before its first result.
    is_failing: Option<bool>,
}

impl Failures {
    fn add(&mut self, failed: bool) {
        self.is_failing = Some(failed && self.is_failing != Some(false));
        if !failed {
            self.rounds = 0;
        }
    }

    fn start_round(&mut self) {
        self.rounds += usize::from(self.is_failing.take() == Some(true));
    }

    /// With the present one.
    fn count(&self) -> usize {
        self.rounds + usize::from(self.is_failing == Some(true))
    }
}

impl Track {
    fn of(own: &Value) -> Self {
        Option::deserialize(own).ok().flatten().unwrap_or_default()
    }

    /// Equal for two calls that differ only in fresh ids, times and durations.
    fn hash(&mut self, call: &Finished, call_id: &str) -> u64 {
        let mut hasher = DefaultHasher::new();
        let known = std::mem::take(&mut self.ids);
        call.tool.hash(&mut hasher);
        hash_input(&call.input.to_string(), &mut hasher, &known);
        hash_result(&call.result, &mut hasher, |word| {
            let is_id = is_id(word, call_id) || known.iter().any(|id| id == word);
            if is_id && self.ids.len() < MOST_IDS && word.len() <= LONGEST_ID {
                self.ids.push(word.into());
            }
            is_id
        });
        hasher.finish()
    }

    fn add(&mut self, call: &Finished, call_id: &str) {
        self.has_delegated |= call.label.kind == CallKind::Delegate;
        if !call.interrupted {
            self.failures.add(call.failed);
        }
        let hash = self.hash(call, call_id);
        self.is_twin = self.recent[..self.in_round].contains(&hash);
        if self.is_twin {
            return;
        }
        self.in_round = LONGEST_CYCLE.min(self.in_round + 1);
        for (echoes, earlier) in self.echoes.iter_mut().zip(self.recent) {
            *echoes = if earlier == hash { *echoes + 1 } else { 0 };
        }
        self.recent.rotate_right(1);
        self.recent[0] = hash;
        self.slept = if waits(call) { Some(0) } else { self.slept.map(|ago| ago + 1) };
    }

    /// The length of the shortest cycle that has been gone round so often, and the calls since.
    fn cycle(&self, laps: Laps) -> Option<(usize, usize)> {
        (1..).zip(self.echoes).find_map(|(length, echoes)| {
            let needed = (self.allowed(laps, length) - 1).saturating_mul(length);
            Some((length, echoes.checked_sub(needed)?))
        })
    }

    fn allowed(&self, Laps(laps): Laps, length: usize) -> usize {
        let is_waiting = self.slept.is_some_and(|ago| ago < length);
        if is_waiting { laps.saturating_mul(SLEEPING_FACTOR) } else { laps }
    }
}

impl GoingInCircles {
    pub(crate) const NAME: &str = "going-in-circles";

    /// It acts at a round's first result, so once in a round.
    fn on_failures(&self, track: &Track) -> Option<Act> {
        // A cycle that waits for something has its own, longer count.
        let is_waiting = (1..).zip(track.echoes).any(|(length, echoes)| {
            echoes >= length && track.slept.is_some_and(|ago| ago < length)
        });
        if track.in_round != 1 || is_waiting {
            return None;
        }
        let rounds = track.failures.count();
        let allowed = |Laps(laps)| laps.saturating_mul(FAILED_ROUNDS_PER_LAP);
        if rounds == allowed(self.nudge_after) {
            return Some(Act::Note(format!(
                "Every call has failed for {rounds} rounds. Find the cause, or tell the user what \
                 blocks you. If this goes on, the turn will be stopped."
            )));
        }
        let is_hopeless = rounds > allowed(self.nudge_after) && rounds >= allowed(self.stop_after);
        is_hopeless.then(|| Act::Stop(format!("every call failed for {rounds} rounds in a row")))
    }
}

impl Rule for GoingInCircles {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn wants(&self, kind: &str) -> bool {
        [PROMPT_SUBMITTED, RESPONSE_STARTED, TOOL_AFTER, FILE_CHANGED].contains(&kind)
    }

    fn fold(&self, seen: Seen<'_>) -> Result<Option<Value>, String> {
        let mut track = Track::of(seen.own);
        match &seen.fact.payload {
            Payload::ToolAfter(call) if !call.by_user => {
                track.add(call, seen.fact.id.trim_end_matches(".after"));
                track.warned &= track.cycle(self.nudge_after).is_some();
            }
            Payload::ResponseStarted {} => {
                track.in_round = 0;
                track.failures.start_round();
                track.warned |= track.cycle(self.nudge_after).is_some();
            }
            Payload::FileChanged { .. } => track.failures.add(false),
            Payload::PromptSubmitted { .. }
                if seen.fact.origin == Source::Agent && track.has_delegated => {}
            // The user may well have asked for the same again.
            _ => return Ok(Some(Value::Null)),
        }
        Ok(Some(json!(track)))
    }

    fn act(&self, seen: Seen<'_>) -> Result<Option<Action>, String> {
        let Payload::ToolAfter(call) = &seen.fact.payload else { return Ok(None) };
        let track = Track::of(seen.own);
        let calls = |length| match length {
            1 => format!("the same `{:.100}` call", call.tool),
            _ => format!("the same {length} calls"),
        };
        let act = match (track.cycle(self.nudge_after), track.cycle(self.stop_after)) {
            _ if call.interrupted || track.is_twin => return Ok(None),
            (_, Some((length, _))) if track.warned => Act::Stop(format!(
                "the model kept making {} with the same results, even after a note",
                calls(length)
            )),
            (Some((length, 0)), _) if !track.warned => Act::Note(format!(
                "You have made {} {} times with the same results. Try something else, or tell the \
                 user what blocks you. If this goes on, the turn will be stopped.",
                calls(length),
                track.allowed(self.nudge_after, length)
            )),
            _ => return Ok(self.on_failures(&track).map(Action::React)),
        };
        Ok(Some(Action::React(act)))
    }
}
