//! Pages of a session's items, read from its journal in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use bingo_sdk::limits::{SNAPSHOT_ITEMS, encoded_len};
use bingo_sdk::{Event, History, Item, ItemId, Result, Seq, SessionId, Store};
use futures::TryStreamExt;

use crate::machine::Index;
use crate::snapshot::{self, StoredFrames};

/// With an index, a page starts this many marks before its end.
const MARKS_PER_PAGE: usize = 4;

pub(crate) async fn page(
    store: &dyn Store,
    session: SessionId,
    mut until: Option<ItemId>,
) -> Result<History> {
    let (index, last_indexed) = snapshot::index(store, session).await.unwrap_or_default();
    loop {
        let page = read_page(store, session, &index, last_indexed, until).await?;
        // A rewind may have dropped every item between two marks.
        if page.items.is_empty() && page.earlier.is_some() {
            until = page.earlier;
            continue;
        }
        let items = page.items.into_values().map(|(item, _)| item).collect();
        return Ok(History::new(items, page.earlier));
    }
}

async fn read_page(
    store: &dyn Store,
    session: SessionId,
    index: &Index,
    last_indexed: Seq,
    until: Option<ItemId>,
) -> Result<Page> {
    let marks = &index.marks;
    let last = marks.partition_point(|mark| until.is_none_or(|until| mark.newest_item < until));
    let start = last.checked_sub(MARKS_PER_PAGE + 1).map(|first| marks[first]);
    let end = marks.get(last).map_or(Seq::MAX, |mark| mark.seq);
    let mut page = Page { until, earlier: start.map(|mark| mark.newest_item), ..Page::default() };
    page.read(store.read(session, start.map_or(0, |mark| mark.seq)), end).await?;
    if end == Seq::MAX {
        return Ok(page);
    }
    // Of the indexed frames after the end, only a rewind or a redo can change these items.
    for &(seq, turn) in &index.rewinds {
        if seq > end && until.is_none_or(|until| until.follows(turn)) {
            page.read(store.read(session, seq - 1), seq).await?;
        }
    }
    page.read(store.read(session, last_indexed), Seq::MAX).await?;
    Ok(page)
}

#[derive(Default)]
struct Page {
    until: Option<ItemId>,
    items: BTreeMap<ItemId, (Arc<Item>, usize)>,
    bytes: usize,
    earlier: Option<ItemId>,
}

impl Page {
    async fn read(&mut self, mut frames: StoredFrames, end: Seq) -> Result<()> {
        while let Some(frame) = frames.try_next().await?
            && frame.seq <= end
        {
            if let Some(item) = frame.event.item() {
                self.put(item);
            }
            match frame.event {
                Event::TurnRetrying { dropped, .. } | Event::Rewound { dropped, .. } => {
                    for id in dropped {
                        self.remove(id);
                    }
                }
                Event::Redone { items, .. } => items.iter().for_each(|item| self.put(item)),
                Event::TextStored { item, kind, offset, data } => {
                    if let Some((item, size)) = self.items.get_mut(&item) {
                        Arc::make_mut(item).overwrite(&kind, offset, &data);
                        let added = encoded_len(&data);
                        *size += added;
                        self.bytes += added;
                        self.trim();
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn put(&mut self, item: &Arc<Item>) {
        if Some(item.id) <= self.earlier || self.until.is_some_and(|until| item.id > until) {
            return;
        }
        self.remove(item.id);
        let size = encoded_len(item);
        self.bytes += size;
        self.items.insert(item.id, (item.clone(), size));
        self.trim();
    }

    /// An item that is larger than a page gets one to itself.
    fn trim(&mut self) {
        while self.bytes > SNAPSHOT_ITEMS
            && self.items.len() > 1
            && let Some((oldest, (_, size))) = self.items.pop_first()
        {
            self.bytes -= size;
            self.earlier = Some(oldest);
        }
    }

    fn remove(&mut self, id: ItemId) {
        self.bytes -= self.items.remove(&id).map_or(0, |(_, size)| size);
    }
}
