use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    Body, ContextView, Event, Frame, Item, ItemStatus, Meta, Origin, Part, SessionId, ToolCall,
    ToolOutput,
};

/// Writes a session's frames by hand, with small ids and a clock that stands still.
#[derive(Clone, Debug)]
pub struct FrameWriter {
    pub session: SessionId,
    pub frames: Vec<Frame>,
    round: u32,
}

impl Default for FrameWriter {
    fn default() -> Self {
        Self { session: 1.into(), frames: Vec::new(), round: 0 }
    }
}

impl FrameWriter {
    pub fn event(&mut self, event: Event) -> &mut Self {
        let (seq, ts) = (self.frames.len() as u64 + 1, Timestamp::UNIX_EPOCH);
        self.frames.push(Frame { seq, ts, session: self.session, cause: None, event });
        self
    }

    /// An item of the current round, with the next id, that is not in any frame yet.
    pub fn draft(&self, status: ItemStatus, body: Body) -> Item {
        Item {
            id: (self.frames.len() as u128 + 1).into(),
            turn: None,
            round: self.round,
            status,
            started_at: Timestamp::UNIX_EPOCH,
            completed_at: None,
            intent: None,
            body,
            meta: Meta::new(),
        }
    }

    /// Completes an item in the current round.
    pub fn item(&mut self, body: Body, meta: Meta) -> &mut Self {
        let item = Item { meta, ..self.draft(ItemStatus::Completed, body) };
        self.event(Event::ItemCompleted { item: Arc::new(item) })
    }

    pub fn next_round(&mut self) -> &mut Self {
        self.round += 1;
        self
    }

    pub fn user(&mut self, text: &str) -> &mut Self {
        let body = Body::User { parts: vec![Part::text(text)], origin: Origin::user("test") };
        self.item(body, Meta::new()).next_round()
    }

    pub fn assistant(&mut self, text: &str) -> &mut Self {
        self.item(Body::Assistant { text: text.into() }, Meta::new())
    }

    pub fn call(&mut self, id: &str, name: &str, input: Value, output: ToolOutput) -> &mut Self {
        let (call_id, name, output) = (id.into(), name.into(), Some(output));
        let call = ToolCall { call_id, name, input, output, ..ToolCall::default() };
        self.item(Body::ToolCall(Box::new(call)), Meta::new())
    }

    pub fn context(&self) -> ContextView {
        ContextView::fold(&self.frames)
    }
}
