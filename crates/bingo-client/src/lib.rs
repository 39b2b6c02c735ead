//! What every client of a [`Host`](bingo_sdk::Host) needs, written once.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod enduring;
pub mod goal;
mod question;
pub mod room;
pub mod schema;
mod submission;
pub mod unattended;

use bingo_sdk::TreeState;

pub use crate::enduring::enduring;
pub use crate::question::{Choice, choices, is_lifted_by_edits_mode, preview};
pub use crate::submission::{End, Step, Submission};

/// Whether an interrupt would stop anything: a turn, input that is about to start, a sub-agent,
/// or work outside a turn, such as a compaction.
pub fn is_busy(tree: &TreeState) -> bool {
    !tree.is_settled() || tree.root().items.has_open()
}
