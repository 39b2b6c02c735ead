//! Chat Completions, in the dialects of the servers that copy it.

mod calls;
mod chunks;
mod request;
mod think;

pub(super) use self::chunks::Chunks;
pub(super) use self::request::request;

/// The longest call id that OpenAI takes on this wire.
const LONGEST_ID: usize = 40;
