//! The chat surface. A conversation is a session, and a channel is a client that folds frames.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod backoff;
mod channel;
mod command;
mod config;
mod conversation;
mod delivery;
mod driver;
mod feishu;
mod folder;
#[cfg(test)]
mod fuzz;
mod http;
mod inbox;
mod json;
mod link;
mod markup;
mod matrix;
mod pacer;
mod platform;
mod publisher;
mod question;
mod record;
mod slack;
mod socket;
mod split;
mod state;
mod telegram;
mod timeline;
mod wording;

pub use crate::channel::{Channel, Log, run};
pub use crate::config::ChatConfig;
