//! Makes items of a provider's events. Past this point no dialect is left.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use bingo_sdk::limits::{MESSAGE, REPLY_BLOCKS, check_nesting, check_values};
use bingo_sdk::{
    BlockKind, Body, Code, DeltaKind, Error, Event, Finish, Item, ItemId, ItemStatus, Meta,
    ModelEvent, Result, ToolCall,
};
use serde_json::{Map, Value};

use super::Machine;

#[derive(Default)]
pub(super) struct Accumulator {
    open: BTreeMap<u32, Block>,
    /// Those that clients have been told of.
    items: Vec<ItemId>,
    blocks: usize,
    bytes: usize,
    has_text: bool,
}

struct Block {
    id: ItemId,
    kind: BlockKind,
    /// Text that is in no frame yet, or all of a call's input.
    unsent: String,
    sent: usize,
    /// How much of what was sent is in the journal.
    stored: usize,
}

impl Accumulator {
    /// Takes what one read brought, and joins its deltas. Calls are left pending.
    pub(super) fn feed(
        &mut self,
        machine: &mut Machine,
        events: Vec<ModelEvent>,
    ) -> Result<Option<Finish>> {
        for event in events {
            match event {
                ModelEvent::Start { block, kind } => {
                    self.end(machine, block, Meta::new());
                    self.blocks += 1;
                    let started = Block {
                        id: machine.mint(),
                        kind,
                        unsent: String::new(),
                        sent: 0,
                        stored: 0,
                    };
                    self.open.insert(block, started);
                }
                ModelEvent::Delta { block, data } => {
                    self.bytes += data.len();
                    if let Some(block) = self.open.get_mut(&block) {
                        block.unsent.push_str(&data);
                        self.has_text |= block.kind == BlockKind::Text && !data.trim().is_empty();
                    }
                }
                ModelEvent::End { block, meta } => self.end(machine, block, meta),
                ModelEvent::Finish(finish) => {
                    for block in self.open_in_order() {
                        self.end(machine, block, Meta::new());
                    }
                    return Ok(Some(finish));
                }
                _ => {}
            }
            self.check_size()?;
        }
        self.flush(machine);
        Ok(None)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn has_text(&self) -> bool {
        self.has_text
    }

    pub(super) fn has_unstored_text(&self) -> bool {
        self.open.values().any(|block| block.stored < block.sent)
    }

    /// Journals what is new of each open text, and only that, so the cost is linear in its length.
    pub(super) fn store_text(&mut self, machine: &mut Machine) {
        for block in self.open.values_mut().filter(|block| block.stored < block.sent) {
            let (kind, text) = match machine.state().items.get(block.id).map(|item| &item.body) {
                Some(Body::Assistant { text }) => (DeltaKind::Text, text),
                Some(Body::Reasoning { text }) => (DeltaKind::Reasoning, text),
                _ => continue,
            };
            let offset = mem::replace(&mut block.stored, block.sent);
            let data = text[offset..].to_owned();
            machine.emit(Event::TextStored { item: block.id, kind, offset, data });
        }
    }

    pub(super) fn into_items(self) -> Vec<ItemId> {
        self.items
    }

    fn check_size(&self) -> Result<()> {
        if self.bytes <= MESSAGE && self.blocks <= REPLY_BLOCKS {
            return Ok(());
        }
        let mib = MESSAGE >> 20;
        let message = format!("the reply is past the limit of {mib} MiB and {REPLY_BLOCKS} blocks");
        Err(Error::new(Code::Limit, message).hint("try again, or use another model"))
    }

    fn open_in_order(&self) -> Vec<u32> {
        let mut numbers: Vec<u32> = self.open.keys().copied().collect();
        numbers.sort_by_key(|number| self.open[number].id);
        numbers
    }

    /// Publishes the text that has come. An item starts with its first text, so none is empty.
    fn flush(&mut self, machine: &mut Machine) {
        let mut blocks: Vec<&mut Block> =
            self.open.values_mut().filter(|block| !block.unsent.is_empty()).collect();
        blocks.sort_by_key(|block| block.id);
        for block in blocks {
            let (kind, body) = match block.kind {
                BlockKind::Text => (DeltaKind::Text, Body::Assistant { text: String::new() }),
                BlockKind::Reasoning => {
                    (DeltaKind::Reasoning, Body::Reasoning { text: String::new() })
                }
                _ => continue,
            };
            if block.sent == 0 {
                let item = Arc::new(machine.draft(block.id, ItemStatus::Running, body));
                machine.emit(Event::ItemStarted { item });
                self.items.push(block.id);
            }
            let (offset, data) = (block.sent, mem::take(&mut block.unsent));
            block.sent += data.len();
            machine.emit(Event::ItemDelta { item: block.id, kind, offset, data });
        }
    }

    fn end(&mut self, machine: &mut Machine, block: u32, meta: Meta) {
        if !self.open.contains_key(&block) {
            return;
        }
        self.flush(machine);
        let Some(Block { id, kind, unsent, .. }) = self.open.remove(&block) else { return };
        match (kind, machine.open_item(id)) {
            (_, Some(item)) => {
                machine.complete(Item { meta, ..item }, ItemStatus::Completed);
            }
            (BlockKind::ToolInput { call_id, name }, None) => {
                let call_id = if call_id.is_empty() { format!("call_{id}") } else { call_id };
                let input = parse_input(&unsent).map_or(Value::String(unsent), Value::Object);
                let call = Box::new(ToolCall { call_id, name, input, ..ToolCall::default() });
                let item = machine.draft(id, ItemStatus::Pending, Body::ToolCall(call));
                machine.emit(Event::ItemStarted { item: Arc::new(Item { meta, ..item }) });
                self.items.push(id);
            }
            // Sealed reasoning has no text, yet the provider needs it back.
            (BlockKind::Reasoning, None) if !meta.is_empty() => {
                let body = Body::Reasoning { text: String::new() };
                let item = machine.draft(id, ItemStatus::Running, body);
                machine.complete(Item { meta, ..item }, ItemStatus::Completed);
                self.items.push(id);
            }
            (_, None) => {}
        }
    }
}

/// Input is never repaired: a guess at the rest of a cut-off `write` would destroy a file.
pub(super) fn parse_input(json: &str) -> Result<Map<String, Value>, String> {
    if json.trim().is_empty() {
        return Ok(Map::new());
    }
    check_values(json.as_bytes()).map_err(|error| error.message)?;
    check_nesting(json.as_bytes()).map_err(|error| error.message)?;
    serde_json::from_str(json).map_err(|error| format!("{:.200}", error.to_string()))
}
