//! Masks a model's reply as it streams, though a secret may be split over two pieces.

use std::collections::BTreeMap;
use std::mem;

use bingo_sdk::{BlockKind, ModelEvent};

use super::{Masked, Secrets};

pub(crate) struct ReplyMasker<'a> {
    secrets: &'a Secrets,
    /// The open blocks of text and reasoning.
    texts: BTreeMap<u32, Text>,
}

#[derive(Default)]
struct Text {
    /// An end that may be the start of a secret, until the next piece shows whether it is.
    held: String,
    is_altered: bool,
}

impl<'a> ReplyMasker<'a> {
    pub(crate) fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, texts: BTreeMap::new() }
    }

    pub(crate) fn next(&mut self, read: Vec<ModelEvent>) -> Masked<Vec<ModelEvent>> {
        let mut events = Vec::with_capacity(read.len());
        read.into_iter().for_each(|event| self.mask(event, &mut events));
        Masked(events)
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
                    self.secrets.mask(data);
                    text.is_altered |= *data != original;
                    text.held = data.split_off(data.len() - self.secrets.unfinished_len(data));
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
                self.secrets.mask(&mut finish.raw);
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
