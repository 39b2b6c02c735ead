//! A change as people are shown it.

use std::time::Duration;

use bingo_sdk::limits::{PLUGIN_PAYLOAD, TOOL_OUTPUT, encoded_len};
use bingo_sdk::text::decode_lossy;
use similar::TextDiff;

/// After this long the diff is still right, but no longer the shortest.
const TIME_LIMIT: Duration = Duration::from_millis(100);
const MAX_BYTES: usize = 4 << 20;
pub(super) const ROOM_IN_RESULT: usize = TOOL_OUTPUT - 2048;
pub(super) const ROOM_IN_PREVIEW: usize = PLUGIN_PAYLOAD / 2;

/// Gives `None` for files too large to compare at once.
pub(super) fn unified(name: &str, before: Option<&[u8]>, after: Option<&[u8]>) -> Option<String> {
    let [old_name, new_name] = [before, after].map(|side| side.map_or("/dev/null", |_| name));
    let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
    if before.len().max(after.len()) > MAX_BYTES {
        return None;
    }
    let (before, after) = (decode_lossy(before), decode_lossy(after));
    let diff = TextDiff::configure().timeout(TIME_LIMIT).diff_lines(&*before, &*after);
    let hunks = diff.unified_diff().to_string();
    Some(format!("--- {old_name}\n+++ {new_name}\n{hunks}"))
}

/// The first lines of `diff` that fit in `room` bytes of JSON, and a count of the rest.
pub(super) fn abridged(diff: String, room: usize) -> String {
    let mut used = 0;
    let fitting = diff.split_inclusive('\n').take_while(|line| {
        used += encoded_len(line) - "\"\"".len();
        used <= room
    });
    match diff.split_at(fitting.map(str::len).sum()) {
        (_, "") => diff,
        (shown, rest) => format!("{shown}\\ {} more lines are not shown\n", rest.lines().count()),
    }
}
