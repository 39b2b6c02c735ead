//! What every client of a [`Host`](bingo_sdk::Host) needs, written once.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

pub mod diff;
mod enduring;
pub mod goal;
pub mod markdown;
pub mod paths;
mod question;
pub mod room;
pub mod schema;
mod submission;
pub mod unattended;

use bingo_sdk::{SessionState, TreeState, View};

pub use crate::enduring::enduring;
pub use crate::question::{Choice, choices, is_lifted_by_edits_mode, preview};
pub use crate::submission::{End, Step, Submission};

/// Whether an interrupt would stop anything: a turn, input that is about to start, a sub-agent,
/// or work outside a turn, such as a compaction.
pub fn is_busy(tree: &TreeState) -> bool {
    !tree.is_settled() || tree.root().items.has_open()
}

/// Each signal and extension that is a view or has one under `view`, with its plugin.
pub fn plugin_views(state: &SessionState) -> impl Iterator<Item = (&str, View)> {
    state.signals.iter().chain(&state.extensions).flat_map(|(plugin, kinds)| {
        kinds.values().filter_map(|payload| {
            let payload = payload.get("view").unwrap_or(payload);
            payload.get("kind")?;
            Some((plugin.as_str(), serde_json::from_value(payload.clone()).ok()?))
        })
    })
}
