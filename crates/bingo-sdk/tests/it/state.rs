//! `SessionState`: what every client shows.

use bingo_sdk::limits::{SNAPSHOT_ITEMS, encoded_len};
use bingo_sdk::testing::FrameWriter;
use bingo_sdk::{
    Body, DeltaKind, Event, Item, ItemId, ItemStatus, SessionState, Summary, ToolCall,
};
use serde_json::{Value, json};

use crate::journals::{self, state_of};

fn through_json(state: &SessionState) -> SessionState {
    serde_json::from_str(&serde_json::to_string(state).unwrap()).unwrap()
}

fn start(writer: &mut FrameWriter, body: Body) -> Item {
    let item = writer.draft(ItemStatus::Running, body);
    writer.event(Event::ItemStarted { item: item.clone().into() });
    item
}

fn said(text: &str) -> Body {
    Body::Assistant { text: text.into() }
}

/// What a running item's `body` becomes.
fn after_deltas(body: Body, deltas: &[(DeltaKind, usize, &str)]) -> Body {
    let mut writer = FrameWriter::default();
    let item = start(&mut writer, body).id;
    for (kind, offset, data) in deltas.iter().cloned() {
        writer.event(Event::ItemDelta { item, kind, offset, data: data.into() });
    }
    state_of(&writer.frames).items.get(item).unwrap().body.clone()
}

fn ids(state: &SessionState) -> Vec<u128> {
    state.items.iter().map(|item| item.id.into()).collect()
}

#[test]
fn a_snapshot_sent_as_json_at_any_frame_steps_to_the_same_end() {
    for (name, frames) in journals::all().take(10) {
        let end = state_of(&frames);
        let mut state = state_of(&[]);
        for (index, frame) in frames.iter().enumerate() {
            state.apply(frame);
            let mut client = through_json(&state);
            assert_eq!(client, state, "{name}, seq {}", frame.seq);
            frames[index + 1..].iter().for_each(|frame| client.apply(frame));
            assert_eq!(client, end, "{name}, seq {}", frame.seq);
        }
    }
}

#[test]
fn frames_that_come_again_change_nothing() {
    let frames = journals::golden();
    for end in 0..=frames.len() {
        let seen = &frames[..end];
        assert_eq!(state_of(&[seen, seen].concat()), state_of(seen));
    }
}

#[test]
fn lagged_does_not_advance_the_seq() {
    let mut writer = FrameWriter::default();
    let before = state_of(&writer.user("Hi").frames);
    assert_eq!(state_of(&writer.event(Event::Lagged { from: 2, to: 9 }).frames), before);
}

#[test]
fn a_delta_overwrites_from_its_offset_in_bytes() {
    use DeltaKind::{Reasoning, Text};
    assert_eq!(after_deltas(said(""), &[(Text, 0, "hé"), (Text, 3, "llo")]), said("héllo"));
    assert_eq!(after_deltas(said("héllo"), &[(Text, 3, "!")]), said("hé!"));
    assert_eq!(after_deltas(said("stale"), &[(Text, 0, "whole")]), said("whole"));
    let thought = |text: &str| Body::Reasoning { text: text.into() };
    assert_eq!(after_deltas(thought("a"), &[(Reasoning, 1, "b")]), thought("ab"));
}

#[test]
fn a_delta_that_does_not_fit_is_skipped() {
    let inside_a_character = (DeltaKind::Text, 2, "x");
    let past_the_end = (DeltaKind::Text, 4, "x");
    let of_another_kind = (DeltaKind::Reasoning, 0, "x");
    let deltas = [inside_a_character, past_the_end, of_another_kind];
    assert_eq!(after_deltas(said("hé"), &deltas), said("hé"));
}

#[test]
fn a_tail_replaces_the_one_before() {
    let call = |progress| Body::ToolCall(ToolCall { progress, ..ToolCall::default() }.into());
    let tails = [(DeltaKind::Tail, 0, "a long first line"), (DeltaKind::Tail, 0, "next")];
    assert_eq!(after_deltas(call(None), &tails), call(Some("next".into())));
}

#[test]
fn changes_to_a_finished_or_missing_item_are_skipped() {
    let mut writer = FrameWriter::default();
    let before = state_of(&writer.assistant("Done.").frames);
    let missing = writer.draft(ItemStatus::Running, said("?"));
    for item in [1.into(), missing.id] {
        writer.event(Event::ItemDelta { item, kind: DeltaKind::Text, offset: 0, data: "x".into() });
    }
    writer.event(Event::ItemUpdated { item: missing.into() });
    assert_eq!(state_of(&writer.frames).items, before.items);
}

#[test]
fn items_hold_the_running_ones_and_the_newest_that_fit() {
    let mut writer = FrameWriter::default();
    start(&mut writer, said("still running"));
    for _ in 0..5 {
        writer.assistant(&"x".repeat(1 << 20));
    }
    let state = state_of(&writer.frames);
    assert_eq!((ids(&state), state.earlier), (vec![1, 4, 5, 6], Some(ItemId::from(3))));
    assert!(through_json(&state) == state);
}

#[test]
fn the_window_is_exactly_four_mib_of_encoded_items() {
    let mut writer = FrameWriter::default();
    let empty = encoded_len(&writer.draft(ItemStatus::Completed, said("")));
    writer.assistant("");
    let with = |text_len| {
        let state = state_of(&writer.clone().assistant(&"x".repeat(text_len)).frames);
        (ids(&state), state.earlier)
    };
    assert_eq!(with(SNAPSHOT_ITEMS - 2 * empty), (vec![1, 2], None));
    assert_eq!(with(SNAPSHOT_ITEMS - 2 * empty + 1), (vec![2], Some(1.into())));
    assert_eq!(with(SNAPSHOT_ITEMS), (vec![], Some(2.into())));
}

#[test]
fn a_signal_goes_with_null_or_a_reopening_and_an_extension_stays() {
    let signal =
        |kind: &str, payload| Event::Signal { plugin: "p".into(), kind: kind.into(), payload };
    let mut writer = FrameWriter::default();
    writer
        .event(Event::Extension { plugin: "p".into(), kind: "kept".into(), payload: json!([1]) })
        .event(signal("a", json!(1)))
        .event(signal("b", json!(2)))
        .event(signal("a", Value::Null));
    assert_eq!(json!(state_of(&writer.frames).signals), json!({"p": {"b": 2}}));

    let summary = Summary::new(writer.session, "/project".into());
    let state = state_of(&writer.event(Event::SessionUpdated { summary, opened: true }).frames);
    assert_eq!(json!([state.signals, state.extensions]), json!([{}, {"p": {"kept": [1]}}]));
}
