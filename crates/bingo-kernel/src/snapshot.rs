//! Snapshots, from which a long session opens without reading its whole journal.
//!
//! A snapshot is a cache in four parts. Each names the frame that it was taken at, and counts only
//! if the journal has that frame. One that is missing, stale or damaged costs time and nothing else.

use bingo_sdk::{Code, Error, Frame, Result, Seq, SessionId, SessionState, Store, Timestamp};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::machine::{Index, SavedRecord, SessionRecord};
use crate::observers::SavedObservers;

/// Raise the number when a fold changes within one version.
const FORMAT: &str = concat!(env!("CARGO_PKG_VERSION"), "/1");
const STATE: &str = "state";
const INDEX: &str = "index";
const RECORD: &str = "record";
const OBSERVERS: &str = "observers";

/// The frame that a part was taken at. Its time tells it from one that took its `seq` after a power cut.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Place {
    seq: Seq,
    time: Timestamp,
}

pub(crate) type Rest = BoxStream<'static, Result<Frame>>;

pub(crate) async fn save(store: &dyn Store, record: SessionRecord, observers: SavedObservers) {
    let (session, place) =
        (record.state.summary.id, Place { seq: record.last_stored, time: record.last_stored_at });
    let (record, state, index) = SavedRecord::split(record);
    let header = (FORMAT, session, place);
    let parts = [
        (STATE, serde_json::to_vec(&(header, state))),
        (INDEX, serde_json::to_vec(&(header, index))),
        (RECORD, serde_json::to_vec(&(header, record))),
        (OBSERVERS, serde_json::to_vec(&(header, observers))),
    ];
    for (name, bytes) in parts {
        if let Ok(bytes) = bytes {
            store.put_cache(session, name, bytes).await;
        }
    }
}

async fn part<T: DeserializeOwned + Send + 'static>(
    store: &dyn Store,
    session: SessionId,
    name: &'static str,
) -> Option<(Place, T)> {
    const SMALL: usize = 256 << 10;
    let bytes = store.cache(session, name).await?;
    let is_small = bytes.len() < SMALL;
    let parse = move || serde_json::from_slice::<((String, SessionId, Place), T)>(&bytes).ok();
    let ((format, owner, place), value) =
        if is_small { parse()? } else { tokio::task::spawn_blocking(parse).await.ok()?? };
    (format == FORMAT && owner == session).then_some((place, value))
}

/// The frames after `place`, if the journal has the one there.
async fn rest(store: &dyn Store, session: SessionId, place: Place) -> Option<Rest> {
    let mut frames = store.read(session, place.seq.checked_sub(1)?);
    let Frame { seq, ts: time, .. } = frames.next().await?.ok()?;
    (Place { seq, time } == place).then_some(frames)
}

/// A record, what its observers knew, and the frames that it lacks.
pub(crate) async fn load(
    store: &dyn Store,
    session: SessionId,
) -> (SessionRecord, SavedObservers, Rest) {
    let loaded = async {
        let (place, observers) = part(store, session, OBSERVERS).await?;
        let (state, index, record) = tokio::join!(
            part(store, session, STATE),
            part(store, session, INDEX),
            part::<SavedRecord>(store, session, RECORD)
        );
        let (state, index, record) = (state?, index?, record?);
        let record = ([state.0, index.0, record.0] == [place; 3])
            .then(|| record.1.join(state.1, index.1))??;
        Some((record, observers, rest(store, session, place).await?))
    };
    loaded.await.unwrap_or_else(|| {
        (SessionRecord::new(session), SavedObservers::default(), store.read(session, 0))
    })
}

pub(crate) async fn state(store: &dyn Store, session: SessionId) -> Result<SessionState> {
    let loaded = async {
        let (place, state) = part(store, session, STATE).await?;
        Some((state, rest(store, session, place).await?))
    };
    let (mut state, mut frames) =
        loaded.await.unwrap_or_else(|| (SessionState::new(session), store.read(session, 0)));
    while let Some(frame) = frames.try_next().await? {
        state.apply(&frame);
    }
    Ok(state)
}

/// With the last frame that it knows of.
pub(crate) async fn index(store: &dyn Store, session: SessionId) -> Option<(Index, Seq)> {
    let (place, index) = part(store, session, INDEX).await?;
    rest(store, session, place).await.map(|_| (index, place.seq))
}

/// Checks that opening from the snapshot gives what the whole journal does. Says whether there is one.
#[doc(hidden)]
pub async fn check_snapshot(store: &dyn Store, session: SessionId) -> Result<bool> {
    let (mut resumed, _, mut frames) = load(store, session).await;
    if resumed.last_stored == 0 {
        return Ok(false);
    }
    while let Some(frame) = frames.try_next().await? {
        resumed.apply(&frame);
    }
    let (mut folded, mut frames) = (SessionRecord::new(session), store.read(session, 0));
    while let Some(frame) = frames.try_next().await? {
        folded.apply(&frame);
    }
    match folded.difference(&resumed) {
        None => Ok(true),
        Some(part) => Err(Error::new(
            Code::Damaged,
            format!("the snapshot of {session} differs from its journal in {part}"),
        )),
    }
}
