//! Anthropic Messages.

mod events;
mod request;

pub(super) use self::events::Events;
pub(super) use self::request::{request, search_tool};
