//! The surface against frames written by hand. `crates/bingo` tests it against the real kernel.
#![cfg(test)]

mod log;
mod replay;
mod run;

use std::sync::Arc;

use bingo_sdk::testing::FrameWriter;
use bingo_sdk::{Body, Event, Item, ItemStatus, Origin, Stop, TurnStatus, Usage};

const END: TurnStatus = TurnStatus::Completed { stop: Stop::End };

fn start(frames: &mut FrameWriter, turn: u128, intent: &str) {
    let (turn, inputs, origin) = (turn.into(), vec![intent.into()], Origin::user("test"));
    frames.event(Event::TurnStarted { turn, inputs, origin });
}

fn say(frames: &mut FrameWriter, turn: u128, text: &str) -> Arc<Item> {
    let item = frames.draft(ItemStatus::Completed, Body::Assistant { text: text.into() });
    let item = Arc::new(Item { turn: Some(turn.into()), ..item });
    frames.event(Event::ItemCompleted { item: item.clone() });
    item
}

fn retry(frames: &mut FrameWriter, turn: u128, dropped: &Item) {
    let (turn, dropped, reason) = (turn.into(), vec![dropped.id], "the stream was cut".into());
    frames.event(Event::TurnRetrying { turn, attempt: 1, delay_ms: 500, dropped, reason });
}

fn end(frames: &mut FrameWriter, turn: u128, status: TurnStatus) {
    frames.event(Event::TurnCompleted { turn: turn.into(), usage: Usage::default(), status });
}
