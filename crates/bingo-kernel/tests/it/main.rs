//! The real kernel on a store in memory, with doubles for its parts. Time is virtual.

#![allow(clippy::unwrap_used)]

mod calls;
mod doubles;
mod intents;
mod opening;
mod requests;
mod rig;
mod subscriptions;
