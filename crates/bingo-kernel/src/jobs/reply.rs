//! Passes a model's reply on to the actor: masked, and no faster than the actor takes it.

use std::collections::BTreeMap;
use std::mem;

use bingo_sdk::limits::encoded_len;
use bingo_sdk::{BlockKind, ModelEvent};

use super::Workshop;
use crate::machine::{Message, Ticket};

/// After so many bytes, the stream waits until the actor has read its mail.
const MOST_UNREAD: usize = 1 << 20;

pub(super) struct Relay<'a> {
    shop: &'a Workshop,
    ticket: Ticket,
    /// The open blocks of text and reasoning.
    texts: BTreeMap<u32, Text>,
    unread: usize,
}

#[derive(Default)]
struct Text {
    /// An end that may be the start of a secret, until the next piece shows whether it is.
    held: String,
    is_altered: bool,
}

impl<'a> Relay<'a> {
    pub(super) fn new(shop: &'a Workshop, ticket: Ticket) -> Self {
        Self { shop, ticket, texts: BTreeMap::new(), unread: 0 }
    }

    pub(super) async fn send(&mut self, read: Vec<ModelEvent>) {
        let mut events = Vec::with_capacity(read.len());
        read.into_iter().for_each(|event| self.mask(event, &mut events));
        self.unread += events.iter().map(weight).sum::<usize>();
        self.shop.report(Message::Streamed { ticket: self.ticket, events });
        if self.unread > MOST_UNREAD {
            self.unread = 0;
            self.shop.look(|_| ()).await.ok();
        }
    }

    fn mask(&mut self, mut event: ModelEvent, out: &mut Vec<ModelEvent>) {
        match &mut event {
            ModelEvent::Start { block, kind } => {
                self.close(*block, out);
                if matches!(kind, BlockKind::Text | BlockKind::Reasoning) {
                    self.texts.insert(*block, Text::default());
                }
            }
            ModelEvent::Delta { block, data } => {
                if let Some(text) = self.texts.get_mut(block) {
                    data.insert_str(0, &text.held);
                    let original = data.clone();
                    self.shop.secrets.mask(data);
                    text.is_altered |= *data != original;
                    text.held = data.split_off(data.len() - self.shop.secrets.unfinished_len(data));
                }
            }
            ModelEvent::End { block, meta } => {
                // A signature does not fit the masked text, and other fields may repeat the secret.
                if self.texts.get(block).is_some_and(|text| text.is_altered) {
                    meta.clear();
                }
                self.close(*block, out);
            }
            ModelEvent::Finish(finish) => {
                self.shop.secrets.mask(&mut finish.raw);
                let texts = mem::take(&mut self.texts).into_iter();
                out.extend(texts.filter_map(|(block, text)| text.rest(block)));
            }
            _ => {}
        }
        out.push(event);
    }

    fn close(&mut self, block: u32, out: &mut Vec<ModelEvent>) {
        out.extend(self.texts.remove(&block).and_then(|text| text.rest(block)));
    }
}

impl Text {
    fn rest(self, block: u32) -> Option<ModelEvent> {
        (!self.held.is_empty()).then_some(ModelEvent::Delta { block, data: self.held })
    }
}

fn weight(event: &ModelEvent) -> usize {
    let content = match event {
        ModelEvent::Start { kind: BlockKind::ToolInput { call_id, name }, .. } => {
            call_id.len() + name.len()
        }
        ModelEvent::Delta { data, .. } => data.len(),
        ModelEvent::End { meta, .. } => encoded_len(meta),
        _ => 0,
    };
    size_of::<ModelEvent>() + content
}
