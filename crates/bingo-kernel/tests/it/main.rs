//! The real kernel on a store in memory, with doubles for its parts. Time is virtual.

#![allow(clippy::unwrap_used)]

mod agents;
mod budgets;
mod calls;
mod commands;
mod compaction;
mod doubles;
mod following;
mod fork;
mod grove;
mod intents;
mod leased;
mod leases;
mod observers;
mod opening;
mod pauses;
mod plugin_state;
mod posts;
mod reactions;
mod requests;
mod rewind;
mod rig;
mod simulation;
mod snapshots;
mod stored_text;
mod subscriptions;
mod trees;
mod watcher;
mod writes;
