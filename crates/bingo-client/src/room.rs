//! How a room says that it has dealt with a post.

use bingo_sdk::{Seq, SessionState};

/// The plugin that keeps rooms.
pub const PLUGIN: &str = "rooms";
/// The kind of its signal that [`heard`] reads.
pub const HEARD: &str = "heard";

/// The `seq` up to which the room's posts have woken the members that they name.
pub fn heard(room: &SessionState) -> Option<Seq> {
    room.signals.get(PLUGIN)?.get(HEARD)?.as_u64()
}
