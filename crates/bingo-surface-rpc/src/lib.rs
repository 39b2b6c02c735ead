//! The JSON-RPC 2.0 surface: requests become calls on a [`Host`](bingo_sdk::Host), and frames
//! become `event` notifications.
//!
//! [`serve`] speaks it over a pair of byte streams, and [`schema`] describes it.

mod connection;
mod fault;
mod lines;
mod message;
mod methods;
mod outbox;
mod perform;
mod schedule;
mod schema;
mod subscriptions;

pub use crate::lines::serve;
pub use crate::schema::schema;

/// The version of the protocol, as `initialize` names it.
pub const PROTOCOL: u32 = 1;
