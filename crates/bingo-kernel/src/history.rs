//! Pages of a session's items, read from its journal in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use bingo_sdk::limits::{SNAPSHOT_ITEMS, encoded_len};
use bingo_sdk::{Event, History, Item, ItemId, Result, SessionId, Store};
use futures::TryStreamExt;

pub(crate) async fn page(
    store: &dyn Store,
    session: SessionId,
    until: Option<ItemId>,
) -> Result<History> {
    let mut page = Page::default();
    let mut frames = store.read(session, 0);
    while let Some(frame) = frames.try_next().await? {
        if let Some(item) = frame.event.item().filter(|it| until.is_none_or(|until| it.id <= until))
        {
            page.put(item);
        }
        match frame.event {
            Event::TurnRetrying { dropped, .. } | Event::Rewound { dropped, .. } => {
                dropped.into_iter().for_each(|id| page.remove(id));
            }
            Event::Redone { items, .. } => {
                items
                    .iter()
                    .filter(|it| until.is_none_or(|until| it.id <= until))
                    .for_each(|it| page.put(it));
            }
            Event::TextStored { item, kind, offset, data } => {
                if let Some((item, size)) = page.items.get_mut(&item) {
                    Arc::make_mut(item).overwrite(&kind, offset, &data);
                    let added = encoded_len(&data);
                    *size += added;
                    page.bytes += added;
                    page.trim();
                }
            }
            _ => {}
        }
    }
    let items = page.items.into_values().map(|(item, _)| item).collect();
    Ok(History::new(items, page.earlier))
}

#[derive(Default)]
struct Page {
    items: BTreeMap<ItemId, (Arc<Item>, usize)>,
    bytes: usize,
    earlier: Option<ItemId>,
}

impl Page {
    fn put(&mut self, item: &Arc<Item>) {
        if Some(item.id) <= self.earlier {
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
