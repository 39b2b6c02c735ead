//! A runtime for GitHub's Copilot SDK, in its protocol 3.
//!
//! Its events are a pure fold over a session's frames, so a replay gives what was sent live.
//! The id that a client gives a session is the session's `key`.

mod agent;
mod connection;
mod conversation;
mod envelope;
mod framing;
#[cfg(test)]
mod fuzz;
mod hooks;
mod order;
mod params;
mod permission;
mod projection;
mod setup;
mod stored;
mod tool;

pub use self::connection::serve;
pub use self::hooks::ClientHooks;
pub use self::setup::{Endpoint, Hosts, Setup};

/// The name under which this module keeps state in a session.
const PLUGIN: &str = "copilot";
const VERSION: &str = env!("CARGO_PKG_VERSION");
