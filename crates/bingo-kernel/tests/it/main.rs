//! The real kernel on a store in memory, with doubles for its parts. Time is virtual.

#![allow(clippy::unwrap_used)]

mod budgets;
mod calls;
mod commands;
mod compaction;
mod doubles;
mod fork;
mod intents;
mod opening;
mod requests;
mod rewind;
mod rig;
mod simulation;
mod subscriptions;
