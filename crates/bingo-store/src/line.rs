//! A frame as it is stored: one line of JSON whose last field is a check.
//!
//! The field reads `"check":"AFTER:CRC"`. `AFTER` is the `seq` of the frame that was stored before
//! this one, so a lost line shows. `CRC` is the CRC-32 of the line up to the colon, so a changed
//! one does. The field is optional, and a line without it is taken as it is.

use std::io::Write;

use bingo_sdk::{Frame, Seq};
use memchr::memmem;
use serde::Serialize;
use serde::de::{DeserializeOwned, Error as _};
use serde_json::{Error, Result};

const OPENING: &[u8] = br#","check":""#;
const CLOSING: &[u8] = br#""}"#;
/// The field's length with a `seq` of 20 digits.
const LONGEST_FIELD: usize = OPENING.len() + 20 + ":01234567".len() + CLOSING.len();

/// What a line holds.
pub(crate) struct Line<T = Frame> {
    pub(crate) value: T,
    /// The `seq` that it was stored after. It is 0 for the first line, and for one with no check.
    pub(crate) after: Seq,
}

impl Line {
    /// Why this cannot be the line after the frame numbered `previous`, if it cannot.
    pub(crate) fn misplaced(&self, previous: Seq) -> Option<String> {
        if self.value.seq <= previous {
            Some(format!("seq {} comes after seq {previous}", self.value.seq))
        } else if self.after > previous {
            Some(format!("the frame before it, seq {}, is missing", self.after))
        } else {
            None
        }
    }
}

/// Appends `value`, which is a JSON object, with its check and with no line break.
pub(crate) fn write(bytes: &mut Vec<u8>, value: &impl Serialize, after: Seq) -> Result<()> {
    let start = bytes.len();
    serde_json::to_writer(&mut *bytes, value)?;
    bytes.pop();
    finish(bytes, start, after)
}

/// Appends a sound line again, for a new place. Fields that this version does not know stay in it.
pub(crate) fn rewrite(bytes: &mut Vec<u8>, line: &[u8], after: Seq) -> Result<()> {
    let start = bytes.len();
    match field_start(line) {
        Some(end) => {
            bytes.extend(&line[..end]);
            finish(bytes, start, after)
        }
        None => bytes.write_all(line).map_err(Error::io),
    }
}

/// Closes the object that begins at `start` with the check.
fn finish(bytes: &mut Vec<u8>, start: usize, after: Seq) -> Result<()> {
    bytes.extend(OPENING);
    write!(bytes, "{after}").map_err(Error::io)?;
    let crc = crc32fast::hash(&bytes[start..]);
    write!(bytes, ":{crc:08x}").map_err(Error::io)?;
    bytes.extend(CLOSING);
    Ok(())
}

pub(crate) fn parse<T: DeserializeOwned>(line: &[u8]) -> Result<Line<T>> {
    let line = line.trim_ascii();
    // Checking the whole line at once is quicker than letting the parser check each string.
    let text = str::from_utf8(line).map_err(Error::custom)?;
    let value = serde_json::from_str(text)?;
    let after = match field_start(line) {
        Some(start) => verify(text, start)
            .ok_or_else(|| Error::custom("it does not match its check, so it has been changed"))?,
        None => 0,
    };
    Ok(Line { value, after })
}

/// The frame of a line whose place does not matter.
pub(crate) fn frame(line: &[u8]) -> Result<Frame> {
    parse(line).map(|line| line.value)
}

fn field_start(line: &[u8]) -> Option<usize> {
    let tail = line.len().saturating_sub(LONGEST_FIELD);
    let fields = line[tail..].strip_suffix(CLOSING)?;
    Some(tail + memmem::rfind(fields, OPENING)?)
}

/// Gives `AFTER` if the field at `start` agrees with the line.
fn verify(line: &str, start: usize) -> Option<Seq> {
    let (covered, crc) = line[..line.len() - CLOSING.len()].rsplit_once(':')?;
    let after = covered.get(start + OPENING.len()..)?.parse().ok()?;
    let is_intact = u32::from_str_radix(crc, 16) == Ok(crc32fast::hash(covered.as_bytes()));
    is_intact.then_some(after)
}
