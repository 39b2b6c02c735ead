//! Snapshots, from which a long session opens without reading its whole journal.
//!
//! A snapshot is a cache in four parts. Each names the frame that it was taken at, and is used only
//! if the journal has that frame. If a part is missing, stale or damaged, the journal is read from
//! its start instead.

use bingo_sdk::{Code, Error, Frame, Result, Seq, SessionId, SessionState, Store, Timestamp};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::machine::{Index, SavedRecord, SessionRecord};
use crate::observers::SavedObservers;

/// Raise the number when a fold changes within one version.
const FORMAT: &str = concat!(env!("CARGO_PKG_VERSION"), "/2");
const STATE: &str = "state";
const INDEX: &str = "index";
const RECORD: &str = "record";
const OBSERVERS: &str = "observers";
/// A larger part is parsed off the runtime's threads.
const MOST_PARSED_INLINE: usize = 256 << 10;

/// The frame that a part was taken at.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Position {
    seq: Seq,
    /// After a power cut another frame may get the same `seq`, but not the same time.
    time: Timestamp,
}

/// Every part starts with its format, its session and its position.
type Header = (String, SessionId, Position);

struct SavedPart<T> {
    position: Position,
    value: T,
}

pub(crate) type StoredFrames = BoxStream<'static, Result<Frame>>;

/// A session as of its snapshot, or as it was before its first frame if it has none.
pub(crate) struct Snapshot {
    pub(crate) record: SessionRecord,
    pub(crate) observers: SavedObservers,
    /// The rest of the journal, which `record` has not been given yet.
    pub(crate) later_frames: StoredFrames,
}

pub(crate) async fn save(store: &dyn Store, record: SessionRecord, observers: SavedObservers) {
    let session = record.state.summary.id;
    let position = Position { seq: record.last_stored, time: record.last_stored_at };
    let header = (FORMAT, session, position);
    // The observers may have seen later frames by now, which a power cut may take.
    let Some(seen) = position_of(store, session, observers.seen.max(position.seq)).await else {
        return;
    };
    let (record, state, index) = SavedRecord::split(record);
    let parts = [
        (STATE, serde_json::to_vec(&(header, state))),
        (INDEX, serde_json::to_vec(&(header, index))),
        (RECORD, serde_json::to_vec(&(header, record))),
        (OBSERVERS, serde_json::to_vec(&(header, (seen, observers)))),
    ];
    for (name, bytes) in parts {
        if let Ok(bytes) = bytes {
            store.put_cache(session, name, bytes).await;
        }
    }
}

async fn read_part<T: DeserializeOwned + Send + 'static>(
    store: &dyn Store,
    session: SessionId,
    name: &'static str,
) -> Option<SavedPart<T>> {
    let bytes = store.cache(session, name).await?;
    let is_small = bytes.len() < MOST_PARSED_INLINE;
    let parse = move || serde_json::from_slice::<(Header, T)>(&bytes).ok();
    let parsed = if is_small { parse() } else { tokio::task::spawn_blocking(parse).await.ok()? };
    let ((format, owner, position), value) = parsed?;
    (format == FORMAT && owner == session).then_some(SavedPart { position, value })
}

async fn position_of(store: &dyn Store, session: SessionId, seq: Seq) -> Option<Position> {
    let frame = store.read(session, seq.checked_sub(1)?).next().await?.ok()?;
    Some(Position { seq: frame.seq, time: frame.ts })
}

/// Gives `None` if the journal does not have the frame at `position`.
async fn frames_after(
    store: &dyn Store,
    session: SessionId,
    position: Position,
) -> Option<StoredFrames> {
    let mut frames = store.read(session, position.seq.checked_sub(1)?);
    let Frame { seq, ts: time, .. } = frames.next().await?.ok()?;
    (Position { seq, time } == position).then_some(frames)
}

pub(crate) async fn load(store: &dyn Store, session: SessionId) -> Snapshot {
    load_saved(store, session).await.unwrap_or_else(|| Snapshot {
        record: SessionRecord::new(session),
        observers: SavedObservers::default(),
        later_frames: store.read(session, 0),
    })
}

async fn load_saved(store: &dyn Store, session: SessionId) -> Option<Snapshot> {
    let SavedPart { position, value: (seen, observers) } =
        read_part::<(Position, SavedObservers)>(store, session, OBSERVERS).await?;
    if seen != position && position_of(store, session, seen.seq).await != Some(seen) {
        return None;
    }
    let (state, index, record) = tokio::join!(
        read_part::<SessionState>(store, session, STATE),
        read_part::<Index>(store, session, INDEX),
        read_part::<SavedRecord>(store, session, RECORD)
    );
    let (state, index, record) = (state?, index?, record?);
    // The parts are written one by one, so a crash can leave some from an earlier snapshot.
    if [state.position, index.position, record.position] != [position; 3] {
        return None;
    }
    let record = record.value.join(state.value, index.value)?;
    let later_frames = frames_after(store, session, position).await?;
    Some(Snapshot { record, observers, later_frames })
}

/// The state as of the journal's last frame.
pub(crate) async fn state(store: &dyn Store, session: SessionId) -> Result<SessionState> {
    let saved = async {
        let SavedPart { position, value } =
            read_part::<SessionState>(store, session, STATE).await?;
        Some((value, frames_after(store, session, position).await?))
    };
    let (mut state, mut frames) =
        saved.await.unwrap_or_else(|| (SessionState::new(session), store.read(session, 0)));
    while let Some(frame) = frames.try_next().await? {
        state.apply(&frame);
    }
    Ok(state)
}

/// The saved index, and the `seq` of the last frame that it covers.
pub(crate) async fn index(store: &dyn Store, session: SessionId) -> Option<(Index, Seq)> {
    let SavedPart { position, value } = read_part::<Index>(store, session, INDEX).await?;
    let is_in_journal = frames_after(store, session, position).await.is_some();
    is_in_journal.then_some((value, position.seq))
}

/// Checks that opening from the snapshot gives the same as folding the whole journal.
/// Gives `false` if the session has no usable snapshot.
#[doc(hidden)]
pub async fn check_snapshot(store: &dyn Store, session: SessionId) -> Result<bool> {
    let Some(Snapshot { record, later_frames, .. }) = load_saved(store, session).await else {
        return Ok(false);
    };
    let resumed = fold(record, later_frames).await?;
    let folded = fold(SessionRecord::new(session), store.read(session, 0)).await?;
    let Some(part) = folded.difference(&resumed) else { return Ok(true) };
    let message = format!("the snapshot of {session} differs from its journal in {part}");
    Err(Error::new(Code::Damaged, message))
}

async fn fold(mut record: SessionRecord, mut frames: StoredFrames) -> Result<SessionRecord> {
    while let Some(frame) = frames.try_next().await? {
        record.apply(&frame);
    }
    Ok(record)
}
