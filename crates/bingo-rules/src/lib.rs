//! Rules with memory: each sees a fact, and the state folded from all the facts before it.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod builtin;
mod claim;
mod config;
mod danger;
mod engine;
mod fact;
mod facts;
mod line;
mod plugin;
mod rule;
mod script;
mod state;

pub use crate::config::RulesConfig;
pub use crate::engine::{Engine, Firing, replay};
pub use crate::fact::{Fact, Finished, Payload, Source};
pub use crate::facts::Facts;
pub use crate::plugin::Rules;
pub use crate::rule::{Action, Rule, Seen};
pub use crate::script::Script;
pub use crate::state::{Claim, State};
