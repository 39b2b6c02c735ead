//! Finding the sound frames in a damaged journal.

use std::collections::HashSet;

use bingo_sdk::{Seq, SessionId};
use memchr::memmem;
use serde::de::IgnoredAny;

use super::reader::{BOM, is_header};
use crate::line::{self, Line};

/// How every frame that bingo writes begins. Inside a string, its quotes would be escaped.
const OPENING: &[u8] = br#"{"seq":"#;

#[derive(Default)]
pub(super) struct Salvage<'a> {
    /// Each frame once and as it was written, in the order of `seq`.
    pub(super) frames: Vec<(Seq, &'a [u8])>,
    /// The lines, from 1, that held anything but the session's next frame.
    pub(super) damaged_lines: Vec<usize>,
    /// The `seq` of the last frame before the last damage.
    pub(super) damaged_after: Seq,
    /// Another session that some frames name.
    pub(super) stranger: Option<SessionId>,
}

impl<'a> Salvage<'a> {
    pub(super) fn of(journal: &'a [u8], session: SessionId) -> Self {
        let mut salvage = Self::default();
        let journal = journal.strip_prefix(BOM).unwrap_or(journal);
        let lines = journal.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).zip(1..);
        let mut previous = 0;
        let mut gaps = Vec::new();
        let mut follows_damage = false;
        for (index, (line, number)) in lines.filter(|(line, _)| !line.is_empty()).enumerate() {
            if index == 0 && is_header(line, session) {
                continue;
            }
            let whole = line::parse(line).ok();
            let mut is_sound = index > 0 && whole.is_some();
            for (found, bytes) in whole.map_or_else(|| within(line), |found| vec![(found, line)]) {
                let Line { value: frame, after } = found;
                // A damaged line explains the gap after it, and is named in its place.
                if after > previous && !follows_damage {
                    gaps.push(Gap { line: number, previous, missing: after });
                }
                is_sound &= frame.session == session && frame.seq > previous;
                if frame.session == session {
                    previous = frame.seq;
                    salvage.frames.push((frame.seq, bytes));
                } else {
                    salvage.stranger = Some(frame.session);
                }
            }
            if !is_sound {
                salvage.damaged_lines.push(number);
                salvage.damaged_after = previous;
            }
            follows_damage = !is_sound;
        }
        let mut seen = HashSet::new();
        salvage.frames.retain(|&frame| seen.insert(frame));
        salvage.frames.sort_by_key(|&(seq, _)| seq);
        salvage.add_unfilled(gaps);
        salvage
    }

    /// A gap is no damage of its own if its frame has turned up elsewhere.
    fn add_unfilled(&mut self, gaps: Vec<Gap>) {
        for Gap { line, previous, missing } in gaps {
            if self.frames.binary_search_by_key(&missing, |&(seq, _)| seq).is_err() {
                self.damaged_lines.push(line);
                self.damaged_after = self.damaged_after.max(previous);
            }
        }
        self.damaged_lines.sort_unstable();
        self.damaged_lines.dedup();
    }
}

/// A line whose check names another frame than the one before it.
struct Gap {
    line: usize,
    previous: Seq,
    missing: Seq,
}

/// The frames that share a line with garbage, or with each other.
fn within(line: &[u8]) -> Vec<(Line, &[u8])> {
    let (mut found, mut taken) = (Vec::new(), 0);
    for start in memmem::find_iter(line, OPENING) {
        if start < taken {
            continue;
        }
        let mut values = serde_json::Deserializer::from_slice(&line[start..]).into_iter();
        let Some(Ok(IgnoredAny)) = values.next() else { continue };
        let end = start + values.byte_offset();
        // A model can put what looks like a frame in a call's input. That must not become one.
        let is_nested = matches!(line[..start].last(), Some(b':' | b',' | b'['))
            && matches!(line.get(end), Some(b',' | b'}' | b']'));
        if !is_nested && let Ok(sound) = line::parse(&line[start..end]) {
            found.push((sound, &line[start..end]));
            taken = end;
        }
    }
    found
}
