//! A user's rule, written in Rhai: `on "TYPE" { … }` blocks that may change `memory` and act.
//!
//! Mistakes that can be found without a fact are found when it loads.

mod check;
mod order;
mod record;
mod sandbox;

use std::collections::BTreeSet;

use bingo_sdk::{BlobId, Code, Error, Result};
use rhai::{AST, Dynamic, EvalAltResult, Position};
use serde::Deserialize;
use serde_json::{Value, json};

use self::check::{Flaw, check};
use self::order::Order;
use self::record::Record;
use crate::{Action, Rule, Seen};

/// Each turn keeps a copy, for a rewind.
const MEMORY_BYTES: usize = 64 << 10;
const MEMORY_DEPTH: usize = 16;

pub struct Script {
    name: String,
    file: String,
    ast: AST,
    source_hash: BlobId,
    wanted: BTreeSet<&'static str>,
    is_gate: bool,
    /// It is the one part of the state that grows, so only a rule that names it pays for it.
    reads_changed_files: bool,
}

impl Script {
    /// `file` is what messages call it.
    pub fn compile(name: &str, file: &str, source: &str) -> Result<Self> {
        let refuse = |Flaw { at, what }| Error::new(Code::Config, located(file, at, &what));
        let ast = sandbox::compile(&source.replace("\r\n", "\n")).map_err(refuse)?;
        let (wanted, is_gate) = check(&ast).map_err(refuse)?;
        let reads_changed_files = source.contains(record::CHANGED_FILES);
        let source_hash = BlobId::of(source.as_bytes());
        Ok(Self {
            name: name.into(),
            file: file.into(),
            ast,
            source_hash,
            wanted,
            is_gate,
            reads_changed_files,
        })
    }

    /// Whether two sources differ only in comments, spaces and line ends.
    pub fn is_same_code(one: &str, other: &str) -> bool {
        let [one, other] = [one, other].map(|source| source.replace("\r\n", "\n"));
        one == other
            || sandbox::compact(&one).is_some_and(|code| Some(code) == sandbox::compact(&other))
    }

    /// Gives the memory after the fact, and what the rule asked for.
    fn run(&self, seen: Seen<'_>) -> Result<(Value, Option<Order>), String> {
        let memory = match &seen.own["memory"] {
            Value::Null => rhai::Map::new().into(),
            kept => rhai::serde::to_dynamic(kept).map_err(|error| self.explain(&error))?,
        };
        let (fact, state) = (Record::fact(seen), Record::state(seen, self.reads_changed_files));
        let (memory, order) =
            sandbox::run(&self.ast, fact, state, memory).map_err(|error| self.explain(&error))?;
        let memory = keep(&memory).map_err(|why| located(&self.file, Position::NONE, &why))?;
        Ok((memory, order))
    }

    fn explain(&self, error: &EvalAltResult) -> String {
        let cause = error.unwrap_inner();
        let what = match cause {
            EvalAltResult::ErrorRuntime(said, _) | EvalAltResult::ErrorTerminated(said, _) => {
                said.to_string()
            }
            EvalAltResult::ErrorTooManyOperations(_) => {
                format!("it took more than {} steps for one fact", sandbox::STEPS)
            }
            other => other.to_string().replace(&format!(" ({})", other.position()), ""),
        };
        located(&self.file, cause.position().or_else(error.position()), &format!("{what:.500}"))
    }
}

impl Rule for Script {
    fn version(&self) -> &str {
        self.source_hash.as_str()
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn wants(&self, kind: &str) -> bool {
        self.wanted.contains(kind)
    }

    fn is_gate(&self) -> bool {
        self.is_gate
    }

    /// One run both remembers and acts, so its order waits in the rule's value for `act`.
    fn fold(&self, seen: Seen<'_>) -> Result<Option<Value>, String> {
        let (memory, order) = self.run(seen)?;
        Ok(Some(json!({"memory": memory, "order": order})))
    }

    fn act(&self, seen: Seen<'_>) -> Result<Option<Action>, String> {
        let order = if seen.fact.is_proactive() {
            // A gate judges another rule's command, but does not fold it.
            self.run(seen)?.1
        } else {
            Option::deserialize(&seen.own["order"]).map_err(|error| error.to_string())?
        };
        Ok(order.map(Action::from))
    }
}

fn keep(memory: &Dynamic) -> Result<Value, String> {
    if !is_data(memory, MEMORY_DEPTH) {
        return Err(format!("`memory` can hold only plain data, at most {MEMORY_DEPTH} deep"));
    }
    let memory = serde_json::to_value(memory).map_err(|error| error.to_string())?;
    if memory.to_string().len() > MEMORY_BYTES {
        return Err(format!("`memory` is past its limit of {} KiB", MEMORY_BYTES >> 10));
    }
    Ok(memory)
}

fn is_data(value: &Dynamic, depth: usize) -> bool {
    let within = |inner: &Dynamic| depth > 0 && is_data(inner, depth - 1);
    if let Ok(list) = value.as_array_ref() {
        list.iter().all(within)
    } else if let Ok(map) = value.as_map_ref() {
        map.values().all(within)
    } else {
        !value.is_variant() && !value.is_fnptr()
    }
}

fn located(file: &str, at: Position, what: &str) -> String {
    match at.line() {
        Some(line) => format!("{file}:{line}: {what}"),
        None => format!("{file}: {what}"),
    }
}
