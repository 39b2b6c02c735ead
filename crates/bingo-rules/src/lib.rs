//! Rules with memory: each sees a fact, and the state folded from all the facts before it.

mod claim;
mod engine;
mod fact;
mod facts;
mod rule;
mod state;

pub use crate::engine::{Engine, Firing, replay};
pub use crate::fact::{Fact, Finished, Payload, Source};
pub use crate::facts::Facts;
pub use crate::rule::{Action, Rule, Seen};
pub use crate::state::{Claim, State};
