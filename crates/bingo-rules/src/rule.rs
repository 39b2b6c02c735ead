//! What a rule is. It keeps nothing itself, so one serves every session of a tree.

use std::path::Path;

use bingo_sdk::{Act, Proposal};
use futures::future::BoxFuture;
use serde_json::Value;

use crate::{Fact, State};

/// For each fact that it wants, a rule first folds and then acts. Both are pure.
///
/// An error says what went wrong. The engine adds the rule's name.
pub trait Rule: Send + Sync {
    fn name(&self) -> &str;

    /// Differs between two rules of one name whose folds may differ, apart from their settings.
    fn version(&self) -> &str {
        ""
    }

    /// Whether it wants the facts of this type.
    fn wants(&self, kind: &str) -> bool;

    /// A gate is asked about each `tool.before` before the tool runs, and asks the user if it
    /// fails.
    fn is_gate(&self) -> bool {
        false
    }

    /// How often it may act in one turn, if that is less than the config allows.
    fn cap(&self) -> u32 {
        u32::MAX
    }

    /// Its own value after the fact, if that changes it.
    fn fold(&self, _seen: Seen<'_>) -> Result<Option<Value>, String> {
        Ok(None)
    }

    fn act(&self, seen: Seen<'_>) -> Result<Option<Action>, String>;

    /// For a gate that can judge a live call better with I/O. It then stands in for [`Self::act`].
    fn inspect<'a>(&'a self, _call: &'a Proposal) -> Option<BoxFuture<'a, Option<Action>>> {
        None
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Seen<'a> {
    pub fact: &'a Fact,
    /// With the fact in it.
    pub state: &'a State,
    /// The rule's own value: before the fact in `fold`, after it in `act`. It is null at first.
    pub own: &'a Value,
    pub cwd: &'a Path,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Only from a gate, for `tool.before`.
    Ask(String),
    /// Only from a gate, for `tool.before`.
    Deny(String),
    /// Done before the next request, or before the turn ends.
    React(Act),
}
