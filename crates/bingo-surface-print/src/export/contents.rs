//! Which frames an export shows, and in what order.

use std::collections::{BTreeMap, HashMap, HashSet};

use bingo_sdk::{Code, Error, Event, Frame, Result, Seq, SessionId, SessionState, Summary};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use super::entry::{Entry, Kind};

pub(super) struct Contents {
    /// The session as of the last frame that was read.
    state: SessionState,
    /// For each entry in the document's order, the last frame that tells of it.
    order: Vec<Seq>,
}

impl Contents {
    pub(super) async fn read(mut frames: BoxStream<'static, Result<Frame>>) -> Result<Self> {
        // Entries are sorted by the id of their turn or item, since those ids rise with time. An
        // event that has no id follows the newest entry so far, and its `seq` breaks the tie.
        let mut places = BTreeMap::<(u128, Seq), Seq>::new();
        let mut rewound = Vec::new();
        let mut state = None;
        let mut newest = 0;
        while let Some(frame) = frames.try_next().await? {
            state.get_or_insert_with(|| SessionState::new(frame.session)).apply(&frame);
            let place = match &frame.event {
                Event::TurnStarted { turn, .. } => {
                    rewound.clear();
                    ((*turn).into(), 0)
                }
                Event::TurnCompleted { .. } | Event::Compacted { .. } => (newest, frame.seq),
                Event::TurnRetrying { dropped, .. } => {
                    for &id in dropped {
                        places.remove(&(id.into(), 0));
                    }
                    continue;
                }
                // The rewind's own item comes back with its `itemCompleted`.
                Event::Rewound { to_turn, .. } => {
                    rewound.push(places.split_off(&((*to_turn).into(), 0)));
                    continue;
                }
                Event::Redone { .. } => {
                    for (place, seq) in rewound.pop().unwrap_or_default() {
                        places.entry(place).or_insert(seq);
                    }
                    continue;
                }
                event => match event.item() {
                    Some(item) => (item.id.into(), 0),
                    None => continue,
                },
            };
            newest = newest.max(place.0);
            places.insert(place, frame.seq);
        }
        let state = state.ok_or_else(|| Error::new(Code::NotFound, "the session has no frames"))?;
        Ok(Self { state, order: places.into_values().collect() })
    }

    pub(super) fn session(&self) -> SessionId {
        self.state.summary.id
    }

    pub(super) fn title(&self) -> &str {
        self.state.summary.title.as_deref().unwrap_or("bingo session")
    }

    pub(super) fn facts(&self) -> impl Iterator<Item = (&'static str, String)> {
        let Summary { id, cwd, model, usage, .. } = &self.state.summary;
        let tokens = format!("{} in, {} out", usage.input, usage.output);
        [("Session", id.to_string()), ("Folder", cwd.display().to_string())]
            .into_iter()
            .chain(model.clone().map(|model| ("Model", model)))
            .chain([("Tokens", tokens)])
    }

    /// The entries, from a second reading of the same journal, and then the queued input.
    pub(super) fn entries(
        &self,
        frames: BoxStream<'static, Result<Frame>>,
        children: &[Summary],
    ) -> impl Stream<Item = Result<Entry>> {
        let picker =
            Picker { frames, wanted: self.order.iter().copied().collect(), early: HashMap::new() };
        let shown =
            stream::try_unfold((picker, self.order.iter()), async |(mut picker, mut order)| {
                match order.next() {
                    Some(&seq) => Ok(Some((picker.take(seq).await?, (picker, order)))),
                    None => Ok(None),
                }
            });
        let has_model = self.state.config.model.is_some();
        let mut turns = 0;
        let entries = shown.try_filter_map(move |frame| {
            let mut entry = Entry::of(&frame, has_model, children);
            if let Some(turn) = entry.as_mut().filter(|entry| entry.kind == Kind::Turn) {
                turns += 1;
                turn.label = format!("Turn {turns} · {}", turn.label);
            }
            std::future::ready(Ok(entry))
        });
        entries.chain(stream::iter(self.state.queue.iter().map(Entry::queued).map(Ok)))
    }
}

/// Takes frames from a journal in another order than they were written in.
struct Picker {
    frames: BoxStream<'static, Result<Frame>>,
    wanted: HashSet<Seq>,
    /// Frames read ahead of their place, such as that of a call which ended before an earlier call.
    early: HashMap<Seq, Frame>,
}

impl Picker {
    async fn take(&mut self, seq: Seq) -> Result<Frame> {
        loop {
            if let Some(frame) = self.early.remove(&seq) {
                return Ok(frame);
            }
            let Some(frame) = self.frames.try_next().await? else {
                let error = Error::new(Code::Io, "the journal was replaced during the export");
                return Err(error.hint("export it again"));
            };
            if self.wanted.contains(&frame.seq) {
                self.early.insert(frame.seq, frame);
            }
        }
    }
}
