//! A change as people are shown it.

use std::time::Duration;

use bingo_sdk::View;
use encoding_rs::UTF_8;
use similar::TextDiff;

use crate::page::first_page;

/// After this long the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(100);
const MAX_BYTES: usize = 4 << 20;

/// Gives `None` for files too large to compare at once.
pub(super) fn view(name: &str, before: Option<&[u8]>, after: &[u8]) -> Option<View> {
    let old_name = if before.is_some() { name } else { "/dev/null" };
    let before = before.unwrap_or_default();
    if before.len().max(after.len()) > MAX_BYTES {
        return None;
    }
    let (before, after) = (UTF_8.decode(before).0, UTF_8.decode(after).0);
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(&*before, &*after);
    let mut text = diff.unified_diff().header(old_name, name).to_string();
    let page = first_page(&text);
    if page.len() < text.len() {
        let whole_lines = page.rfind('\n').map_or(0, |end| end + 1);
        let left_out = text[whole_lines..].lines().count();
        text = format!("{}\\ {left_out} more lines are not shown\n", &text[..whole_lines]);
    }
    Some(View::Diff { text })
}
