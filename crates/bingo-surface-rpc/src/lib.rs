//! The JSON-RPC 2.0 surface: requests become calls on a [`Host`](bingo_sdk::Host), and frames
//! become `event` notifications.
//!
//! [`serve`] speaks it over a pair of byte streams, and [`schema`] describes it.
//! [`serve_lines`] serves one client of many. [`Client`] is the other end.
//! [`listen`] and [`Remote`] are the two ends on WebSocket.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

pub mod acp;
mod backlog;
mod client;
mod connection;
pub mod copilot;
mod fault;
#[cfg(test)]
mod fuzz;
mod lines;
mod message;
mod methods;
mod outbox;
mod output;
mod peer;
mod perform;
mod schedule;
mod schema;
mod subscriptions;
mod web;

pub use crate::client::Client;
pub use crate::connection::Peer;
pub use crate::lines::{serve, serve_lines};
pub use crate::schema::schema;
pub use crate::web::{Access, Node, Remote, Token, listen};

/// The version of the protocol, as `initialize` names it.
const PROTOCOL: u32 = 1;
