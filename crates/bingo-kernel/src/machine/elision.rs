//! Deciding when old results give way to stubs.
//!
//! Each request pays for an old result again, though at the cache's low price. To elide it spoils
//! the cache, so the next request pays in full. The total is least if a batch is elided when
//! keeping it has cost as much as that request will.

use std::sync::Arc;

use bingo_sdk::{ContextView, Event, Item, ItemId};

use super::Machine;
use super::compaction::threshold;

/// The model is still working with the results of these rounds.
const RECENT_ROUNDS: usize = 8;
/// So many stay when the window is nearly full.
const RECENT_ROUNDS_WHEN_FULL: usize = 2;
/// A batch spans at least so many rounds, so that a short session never pays for one.
const LEAST_ROUNDS: usize = 24;
/// A history that fills less than one of so many parts of the window is left whole. A large window
/// is chosen so that the model can see much.
const WINDOW_PARTS_KEPT: u64 = 16;
/// A token that is written to the cache costs about so many that are read from it.
const WRITE_COST: u64 = 12;

/// The results that could be elided together.
struct Batch {
    through: ItemId,
    rounds: usize,
    tokens: u64,
    /// What keeping them has cost, in tokens read from the cache.
    wasted: u64,
}

impl Batch {
    fn before(recent_rounds: usize, context: &ContextView) -> Option<Self> {
        let items =
            context.items().rev().take_while(|item| Some(item.id) > context.elided_through());
        let calls: Vec<&Arc<Item>> = items.filter(|item| item.call().is_some()).collect();
        let rounds = calls.chunk_by(|one, next| (one.turn, one.round) == (next.turn, next.round));
        let mut rounds = rounds.skip(recent_rounds).peekable();
        let mut batch = Self { through: rounds.peek()?[0].id, rounds: 0, tokens: 0, wasted: 0 };
        for round in rounds {
            let tokens: u64 = round
                .iter()
                .filter(|item| item.is_elidable())
                .map(|item| item.result_tokens())
                .sum();
            batch.wasted += tokens * batch.rounds as u64;
            batch.tokens += tokens;
            batch.rounds += 1;
        }
        Some(batch)
    }
}

impl Machine {
    pub(super) fn elide_if_worthwhile(&mut self, window: u64) {
        let context = &self.record.context;
        let tokens_before = self.record.expected_tokens();
        let left = |batch: &Batch| tokens_before.saturating_sub(batch.tokens);
        let batch = if tokens_before > threshold(window) {
            // With less room than this, the next few rounds would each need another batch.
            let makes_room = |batch: &Batch| left(batch) <= threshold(window) / 4 * 3;
            let batches = [RECENT_ROUNDS, RECENT_ROUNDS_WHEN_FULL].into_iter();
            batches.filter_map(|recent| Batch::before(recent, context)).find(makes_room)
        } else if tokens_before < window / WINDOW_PARTS_KEPT {
            None
        } else {
            let pays = |batch: &Batch| {
                batch.rounds >= LEAST_ROUNDS && batch.wasted > WRITE_COST * left(batch)
            };
            Batch::before(RECENT_ROUNDS, context).filter(pays)
        };
        let Some(Batch { through, .. }) = batch else { return };
        let tokens_after =
            self.record.tokens_after(&Event::Elided { through, tokens_before, tokens_after: 0 });
        self.emit(Event::Elided { through, tokens_before, tokens_after });
    }
}
