//! The lists of tools that sessions are offered. Most have the same, and it is the larger part of
//! an idle session's memory, so equal lists are kept once.

use std::sync::{Arc, Weak};

use bingo_sdk::ToolDefinition;
use parking_lot::Mutex;

const MOST_KEPT: usize = 16;

/// Clones share their lists.
#[derive(Clone, Default)]
pub(crate) struct Toolsets(Arc<Mutex<Vec<Weak<[ToolDefinition]>>>>);

impl Toolsets {
    pub(crate) fn intern(&self, tools: Arc<[ToolDefinition]>) -> Arc<[ToolDefinition]> {
        let mut kept = self.0.lock();
        if let Some(same) = kept.iter().filter_map(Weak::upgrade).find(|known| *known == tools) {
            return same;
        }
        kept.retain(|known| known.strong_count() > 0);
        kept.insert(0, Arc::downgrade(&tools));
        kept.truncate(MOST_KEPT);
        tools
    }
}
