//! The journals that the reducers are tried on.

use std::sync::Arc;

use bingo_sdk::testing::FrameWriter;
use bingo_sdk::{
    BlobId, Body, Event, Frame, InterruptReason, Item, ItemId, ItemStatus, Meta, Origin, Part,
    SessionState, ToolCall, ToolOutput, TurnId, Usage,
};
use fastrand::Rng;
use serde_json::json;

pub(crate) const GOLDEN: &str = include_str!("journal_v1.jsonl");

pub(crate) fn golden() -> Vec<Frame> {
    GOLDEN.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub(crate) fn state_of(frames: &[Frame]) -> SessionState {
    let mut state = SessionState::new(1.into());
    frames.iter().for_each(|frame| state.apply(frame));
    state
}

/// The golden journal and some generated ones, each with a name to report it by.
pub(crate) fn all() -> impl Iterator<Item = (String, Vec<Frame>)> {
    let generated = (0..40).map(|seed| (format!("seed {seed}"), Generator::journal(seed)));
    [("golden".into(), golden())].into_iter().chain(generated)
}

/// Writes the turns of a careless model and an impatient user.
struct Generator {
    rng: Rng,
    writer: FrameWriter,
    turn: TurnId,
}

impl Generator {
    fn journal(seed: u64) -> Vec<Frame> {
        let (rng, writer) = (Rng::with_seed(seed), FrameWriter::default());
        let mut generator = Self { rng, writer, turn: 0.into() };
        (0..4).for_each(|_| generator.turn());
        generator.writer.frames
    }

    fn turn(&mut self) {
        let first = self.writer.frames.len();
        self.turn = (first as u128).into();
        let origin = self.pick([Origin::user("test"), Origin::System { name: "date".into() }]);
        let parts = self.parts();
        self.writer.item(Body::User { parts, origin }, Meta::new());
        for _ in 0..self.rng.usize(1..4) {
            self.round();
        }
        match self.rng.u8(..6) {
            0 => {
                let reason = InterruptReason::User;
                self.writer.item(Body::Interruption { reason }, Meta::new());
            }
            1 => {
                let dropped = self.items_from(first);
                self.writer.event(Event::Rewound {
                    to_turn: self.turn,
                    dropped,
                    restored: None,
                    tokens_after: 0,
                });
            }
            2 => {
                let items = self.items_from(0);
                self.writer.event(Event::Compacted {
                    boundary: items[self.rng.usize(..items.len())],
                    kept: items.into_iter().filter(|_| self.rng.u8(..4) == 0).collect(),
                    summary: "So far, so good.".into(),
                    tokens_before: 2,
                    tokens_after: 1,
                    usage: Usage::default(),
                });
            }
            _ => {}
        }
    }

    fn round(&mut self) {
        let first = self.writer.next_round().frames.len();
        let mut items: Vec<Item> = (0..self.rng.usize(..5)).map(|_| self.start()).collect();
        if self.rng.u8(..5) == 0 {
            let (turn, dropped, reason) = (self.turn, self.items_from(first), "cut".into());
            self.writer.event(Event::TurnRetrying {
                turn,
                attempt: 1,
                delay_ms: 0,
                dropped,
                reason,
            });
            return;
        }
        self.rng.shuffle(&mut items);
        for mut item in items {
            use ItemStatus::{Completed, Failed, Interrupted};
            item.status = self.pick([Completed, Completed, Completed, Failed, Interrupted]);
            if let Body::ToolCall(call) = &mut item.body {
                let (parts, is_error) = (self.parts(), self.rng.bool());
                call.output = Some(ToolOutput { parts, is_error, ..ToolOutput::default() });
            }
            self.writer.event(Event::ItemCompleted { item: Arc::new(item) });
        }
    }

    fn start(&mut self) -> Item {
        let body = match self.rng.u8(..3) {
            0 => Body::Assistant { text: self.text() },
            1 => Body::Reasoning { text: self.text() },
            _ => Body::ToolCall(Box::new(ToolCall {
                call_id: self.pick(["", "call_0", "call_1", "call_2"]).into(),
                name: self.pick(["bash", "", "no such.tool", "读", &"x".repeat(99)]).into(),
                input: self.pick([json!({"path": "a"}), json!("{\"cut\":"), json!(null)]),
                ..ToolCall::default()
            })),
        };
        let status = self.pick([ItemStatus::Pending, ItemStatus::Running]);
        let item = Item { turn: Some(self.turn), ..self.writer.draft(status, body) };
        self.writer.event(Event::ItemStarted { item: Arc::new(item.clone()) });
        item
    }

    fn items_from(&self, first: usize) -> Vec<ItemId> {
        let items = self.writer.frames[first..].iter().filter_map(|frame| frame.event.item());
        items.map(|item| item.id).collect()
    }

    fn parts(&mut self) -> Vec<Part> {
        let image = Part::Image { blob: BlobId::of(b""), media_type: "image/png".into() };
        let count = self.rng.usize(..3);
        let part = |_| {
            let text = Part::text(self.text());
            self.pick([text, image.clone()])
        };
        (0..count).map(part).collect()
    }

    fn text(&mut self) -> String {
        self.pick(["", " \n", "Done.", "好的"]).into()
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }
}
