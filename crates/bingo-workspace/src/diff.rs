//! `/diff`: what a rewind would take back, as a summary and then file by file.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use bingo_sdk::View;
use bingo_sdk::limits::{PLUGIN_PAYLOAD, encoded_len};
use bingo_sdk::text::decode_lossy;
use similar::{ChangeTag, TextDiff};

use crate::checkpoint::{Change, Entry};
use crate::plan::Outcome;
use crate::store::{Hash, Store};

/// After this long the diff is still right, but no longer the shortest.
const TIME_LIMIT: Duration = Duration::from_millis(200);
const LARGEST_COMPARED: usize = 16 << 20;
/// In bytes of JSON. The summary may take a quarter of it.
const ROOM: usize = PLUGIN_PAYLOAD - 4096;

struct FileDiff {
    summary: String,
    text: String,
}

/// The changes that a rewind with these outcomes would take back. Each comes with whether somebody
/// else changed the file too.
pub(crate) fn taken_back(outcomes: Vec<Outcome>) -> Vec<(Change, bool)> {
    let taken_back = |Outcome { change, original, obstacle, .. }| match obstacle {
        Some(_) => (Change::new(change.path, original, change.before), true),
        None => (change.reversed(), false),
    };
    outcomes.into_iter().map(taken_back).collect()
}

pub(crate) fn view(
    store: &Store,
    changes: &[(Change, bool)],
    name: impl Fn(&Path) -> String,
    is_hidden: impl Fn(&Path) -> bool,
    secret: &HashSet<Hash>,
) -> View {
    let mut summaries = String::new();
    let mut texts = Vec::new();
    let mut unlisted = 0;
    let mut used = 0;
    for (change, is_mixed) in changes.iter().filter(|(change, _)| change.alters_a_file()) {
        if used > ROOM / 4 {
            unlisted += 1;
            continue;
        }
        let is_secret =
            is_hidden(&change.path) || change.contents().any(|hash| secret.contains(&hash));
        let FileDiff { summary, text } = file(store, change, &name(&change.path), is_secret);
        let note = if *is_mixed { ", with changes that are not the session's" } else { "" };
        let line = format!("{summary}{note}\n");
        used += encoded_len(&line);
        summaries += &line;
        texts.push(text);
    }
    if summaries.is_empty() {
        return View::text("There is no change to show.");
    }
    let mut text = summaries;
    if unlisted > 0 {
        text += &format!("and {unlisted} more files\n");
    }
    text.push('\n');
    let mut lines = texts.iter().flat_map(|text| text.split_inclusive('\n')).peekable();
    while let Some(line) = lines.next_if(|line| {
        used += encoded_len(line);
        used <= ROOM
    }) {
        text += line;
    }
    if let left @ 1.. = lines.count() {
        text +=
            &format!("\\ {left} more lines do not fit; `/diff PATH` shows one file or folder\n");
    }
    View::Diff { text }
}

fn file(
    store: &Store,
    Change { before, after, .. }: &Change,
    name: &str,
    is_secret: bool,
) -> FileDiff {
    let before = before.as_ref().filter(|it| !it.is_folder());
    let after = after.as_ref().filter(|it| !it.is_folder());
    let verb = match (before, after) {
        (None, _) => "added   ",
        (_, None) => "deleted ",
        _ => "modified",
    };
    let mut summary = format!("{verb} {name}");
    if let (Some(Entry::File { mode: old, .. }), Some(Entry::File { mode: new, .. })) =
        (before, after)
        && old != new
    {
        summary += &format!("  mode {old:o} to {new:o}");
    }
    let texts = if is_secret {
        Err("its content is secret")
    } else {
        text(store, before).and_then(|old| Ok((old, text(store, after)?)))
    };
    let (old, new) = match texts {
        Ok(texts) => texts,
        Err(why) => {
            return FileDiff { summary: format!("{summary}  ({why})"), text: String::new() };
        }
    };
    let diff = TextDiff::configure().timeout(TIME_LIMIT).diff_lines(&old, &new);
    let count = |tag| diff.iter_all_changes().filter(|line| line.tag() == tag).count();
    let [old_name, new_name] = [before, after].map(|side| side.map_or("/dev/null", |_| name));
    FileDiff {
        summary: format!("{summary}  +{} -{}", count(ChangeTag::Insert), count(ChangeTag::Delete)),
        text: diff.unified_diff().header(old_name, new_name).to_string(),
    }
}

fn text(store: &Store, entry: Option<&Entry>) -> Result<String, &'static str> {
    let content = match entry {
        None => return Ok(String::new()),
        Some(Entry::Link { target }) => return Ok(format!("a link to {}\n", target.display())),
        Some(file) => {
            file.stored().and_then(|hash| store.get(hash)).ok_or("it has no checkpoint")?
        }
    };
    if content.len() > LARGEST_COMPARED {
        return Err("too large to compare");
    }
    let text = decode_lossy(&content);
    if text.contains('\0') { Err("binary") } else { Ok(text.into_owned()) }
}
