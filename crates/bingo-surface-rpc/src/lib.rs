//! The JSON-RPC 2.0 surface: requests become calls on a [`Host`](bingo_sdk::Host), and frames
//! become `event` notifications.
//!
//! [`serve`] speaks it over a pair of byte streams, and [`schema`] describes it.
//! [`serve_lines`] and [`serve_messages`] serve one client of many. [`Client`] is the other end.

mod client;
mod connection;
mod enduring;
mod fault;
mod lines;
mod message;
mod methods;
mod outbox;
mod peer;
mod perform;
mod schedule;
mod schema;
mod subscriptions;

pub use crate::client::Client;
pub use crate::enduring::enduring;
pub use crate::lines::{serve, serve_lines};
pub use crate::peer::{Peer, serve_messages};
pub use crate::schema::schema;

/// The version of the protocol, as `initialize` names it.
pub const PROTOCOL: u32 = 1;
