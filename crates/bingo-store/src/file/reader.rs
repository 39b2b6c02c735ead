//! Reading a journal: a header line, then one frame a line.
//!
//! A crash can leave half a line at the end, which is left out. Damage anywhere else is reported
//! with its line number, never skipped.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{mem, thread};

use bingo_sdk::{Code, Error, Frame, Result, Seq, SessionId};
use futures::future::ready;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::FileStore;
use super::disk::{Context, blocking};
use super::lines::{Backward, Forward};
use crate::line::{self, Line};

const FORMAT: &str = "bingo-journal";
const VERSION: u64 = 1;
pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();
/// The bytes that are parsed in one go.
const BATCH: u64 = 128 << 10;
const MOST_THREADS: usize = 4;
const PAGE: usize = 4 << 10;

pub(super) fn header(session: SessionId) -> String {
    format!("{{\"format\":\"{FORMAT}\",\"version\":{VERSION},\"session\":\"{session}\"}}\n")
}

/// Where the parts of a journal lie.
pub(super) struct Extent {
    /// The whole lines after the header. It is `0..0` if a crash tore the header itself.
    pub(super) frames: Range<u64>,
    /// The bytes after them.
    pub(super) torn: u64,
    /// The last whole line has no line break after it.
    pub(super) unterminated: bool,
}

impl Extent {
    pub(super) fn of(file: &File, path: &Path, session: SessionId) -> Result<Self> {
        let len = file.metadata().at("read", path)?.len();
        let Some(start) = header_end(file, path, session, len)? else {
            return Ok(Self { frames: 0..0, torn: len, unterminated: false });
        };
        let last = match Backward::new(file, len).next() {
            // A new holder has just cut the torn line off.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                return Self::of(file, path, session);
            }
            last => last.at("read", path)?.unwrap_or_default(),
        };
        let whole = start == len || !is_torn(&last);
        let torn = if whole { 0 } else { last.len() as u64 };
        Ok(Self { frames: start..len - torn, torn, unterminated: whole && !last.is_empty() })
    }
}

/// Whether a crash can have left this after the last line break: the start of a line, or the zeros
/// that a file system gives for what did not reach the disk. A line that was written to its end
/// and is still no frame is damaged instead.
fn is_torn(tail: &[u8]) -> bool {
    let first = serde_json::Deserializer::from_slice(tail).into_iter::<IgnoredAny>().next();
    tail.ends_with(&[0]) || first.is_some_and(|value| value.is_err())
}

#[derive(Deserialize)]
struct Header {
    format: String,
    version: u64,
    session: Option<String>,
}

impl Header {
    fn parse(line: &[u8]) -> Option<Self> {
        let found = serde_json::from_slice::<Self>(line).ok();
        found.filter(|found| found.format == FORMAT && found.version > 0)
    }

    fn names(&self, session: SessionId) -> bool {
        self.session.as_ref().and_then(|id| id.parse().ok()) == Some(session)
    }
}

pub(super) fn is_header(line: &[u8], session: SessionId) -> bool {
    Header::parse(line).is_some_and(|header| header.names(session))
}

/// Checks the header and gives the offset after it, or `None` if it was never written whole.
fn header_end(file: &File, path: &Path, session: SessionId, len: u64) -> Result<Option<u64>> {
    let mut lines = Forward::new(file, 0..len, PAGE);
    while let Some((start, line)) = lines.next().at("read", path)? {
        let line = line.strip_prefix(BOM).unwrap_or(line);
        if line.trim_ascii().is_empty() {
            continue;
        }
        let Some(found) = Header::parse(line) else {
            if header(session).as_bytes().starts_with(line) {
                return Ok(None);
            }
            // Nothing tells how much these stand for, so they are not taken for a torn header.
            let why = if line.ends_with(&[0]) {
                "it has zeros in place of its content"
            } else {
                "it is not the header of a bingo journal"
            };
            return Err(damaged(file, path, session, start, why));
        };
        if found.version > VERSION {
            let (path, version) = (path.display(), found.version);
            let message = format!("{path} has version {version}, and this bingo reads {VERSION}");
            return Err(Error::new(Code::Version, message).hint("upgrade bingo to open it"));
        }
        if !found.names(session) {
            return Err(damaged(file, path, session, start, "the header names another session"));
        }
        return Ok(Some(lines.offset));
    }
    Ok(None)
}

/// Lines are counted only now, so that a reader that starts in the middle need not count them.
fn damaged(file: &File, path: &Path, session: SessionId, offset: u64, why: impl Display) -> Error {
    let mut before = Forward::new(file, 0..offset, BATCH as usize);
    let line = 1 + std::iter::from_fn(|| before.next().ok()?.map(drop)).count();
    Error::new(Code::Damaged, format!("{} is damaged at line {line}: {why}", path.display()))
        .hint(format!("to keep a copy and salvage the rest, run `bingo sessions repair {session}`"))
}

/// The frames past `after` that the journal has when the stream is first polled.
pub(super) fn frames(
    store: FileStore,
    session: SessionId,
    after: Seq,
) -> BoxStream<'static, Result<Frame>> {
    let opened = async move { store.run(move |store| Reader::open(store, session, after)).await };
    let all = stream::once(opened).map_ok(Reader::frames).try_flatten();
    let until_error = all.scan(false, |failed, frame| {
        ready((!mem::replace(failed, frame.is_err())).then_some(frame))
    });
    until_error.try_filter(move |frame| ready(frame.seq > after)).fuse().boxed()
}

struct Reader {
    file: File,
    path: PathBuf,
    session: SessionId,
    lines: Range<u64>,
    /// The `seq` before the first of `lines`, where that is known.
    previous: Option<Seq>,
    threads: usize,
}

impl Reader {
    fn open(store: &FileStore, session: SessionId, after: Seq) -> Result<Self> {
        if after == 0 {
            store.check_finished(session)?;
        }
        let path = store.journal_path(session);
        let file = store.open_journal(session, File::options().read(true))?;
        let mut lines = Extent::of(&file, &path, session)?.frames;
        if after > 0 {
            lines.start = bisect(&file, lines.clone(), after).at("read", &path)?;
        }
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let previous = (after == 0).then_some(0);
        Ok(Self { file, path, session, lines, previous, threads })
    }

    /// Parsing is most of the work of opening a session, so the next few batches are parsed side
    /// by side while the caller folds this one.
    fn frames(self) -> impl Stream<Item = Result<Frame>> {
        let reader = Arc::new(self);
        let parser = reader.clone();
        let batches =
            stream::iter(reader.lines.clone().step_by(BATCH as usize)).map(move |start| {
                let parser = parser.clone();
                blocking(move || {
                    let mut batch = Vec::new();
                    let failure = parser.parse_batch(start, &mut batch).err();
                    Ok(stream::iter(batch.into_iter().map(Ok).chain(failure.map(Err))))
                })
            });
        let mut previous = reader.previous;
        batches.buffered(reader.threads + 1).try_flatten().map(move |parsed| {
            let (offset, line) = parsed?;
            match previous.replace(line.value.seq).and_then(|before| line.misplaced(before)) {
                Some(why) => Err(damaged(&reader.file, &reader.path, reader.session, offset, why)),
                None => Ok(line.value),
            }
        })
    }

    /// Parses the lines that begin in the batch at `start`, and keeps each one's offset.
    fn parse_batch(&self, start: u64, batch: &mut Vec<(u64, Line)>) -> Result<()> {
        let Self { file, path, .. } = self;
        let end = self.lines.end.min(start + BATCH);
        // The header or a line comes before every batch, and the first line begins after its break.
        let mut before = Forward::new(file, start - 1..end, PAGE);
        before.next().at("read", path)?;
        let mut lines = Forward::new(file, before.offset..self.lines.end, 8 * PAGE);
        while lines.offset < end
            && let Some((offset, line)) = lines.next().at("read", path)?
        {
            let line = line.trim_ascii_end();
            if !line.is_empty() {
                let damage =
                    |error| damaged(file, path, self.session, offset, without_line(&error));
                batch.push((offset, line::parse(line).map_err(damage)?));
            }
        }
        Ok(())
    }
}

/// The parser sees one line at a time, so its own line number would mislead.
fn without_line(error: &serde_json::Error) -> String {
    let text = error.to_string();
    format!("{:.200}", text.rsplit_once(" at line ").map_or(&*text, |(why, _)| why))
}

/// The start of a line that is at, or shortly before, the first frame past `after`.
fn bisect(file: &File, frames: Range<u64>, after: Seq) -> io::Result<u64> {
    let Range { start: mut low, end: mut high } = frames;
    while low + PAGE as u64 <= high {
        let middle = low.midpoint(high);
        let mut lines = Forward::new(file, middle..frames.end, PAGE);
        lines.next()?;
        let mut probe = None;
        while probe.is_none()
            && let Some((start, line)) = lines.next()?.filter(|(start, _)| *start < high)
        {
            probe = line::frame(line).ok().map(|frame| (start, frame.seq));
        }
        match probe {
            Some((start, seq)) if seq <= after => low = start,
            _ => high = middle,
        }
    }
    Ok(low)
}
