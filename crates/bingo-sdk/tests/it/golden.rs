//! Journal version 1. If one of these tests must change, so has the format.

use std::collections::BTreeSet;

use bingo_sdk::{Body, ContextView, Event, Frame};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::journals::{GOLDEN, golden, state_of};

fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap()
}

/// The cases that the schema of `T` knows, and that `held` lacks.
fn missing<'a, T: JsonSchema + Serialize + 'a>(
    tag: &str,
    held: impl Iterator<Item = &'a T>,
) -> Vec<String> {
    let held: BTreeSet<_> = held.map(|case| json!(case)[tag].to_string()).collect();
    let schema = schemars::schema_for!(T).to_value();
    let cases = schema["anyOf"].as_array().unwrap().iter();
    let known: Vec<&Value> =
        cases.filter_map(|case| case["properties"][tag].get("const")).collect();
    assert!(known.len() > 5, "{schema}");
    let lacking = known.into_iter().filter(|name| !held.contains(&name.to_string()));
    lacking.map(|name| name.as_str().unwrap().to_owned()).collect()
}

#[test]
fn it_holds_every_durable_event_and_every_body() {
    let frames = golden();
    let events = || frames.iter().map(|frame| &frame.event);
    let bodies = || events().filter_map(Event::item).map(|item| &item.body);
    // The durable ones came after this journal was written. The `bingo` crate's golden one has them.
    let absent = [
        "itemDelta",
        "textStored",
        "queuePaused",
        "queueResumed",
        "elided",
        "redone",
        "notice",
        "signal",
        "lagged",
    ];
    assert_eq!(missing("type", events()), absent);
    assert_eq!(missing("kind", bodies()), [""; 0]);
    assert!(events().all(Event::is_durable));
    assert_eq!(events().filter(|event| matches!(event, Event::Unknown(_))).count(), 1);
    assert_eq!(bodies().filter(|body| matches!(body, Body::Unknown(_))).count(), 1);
}

#[test]
fn every_line_is_written_back_byte_for_byte() {
    for line in GOLDEN.lines().skip(1) {
        let frame: Frame = serde_json::from_str(line).unwrap();
        assert_eq!(serde_json::to_string(&frame).unwrap(), line);
    }
}

#[test]
fn a_writer_that_sorts_its_keys_is_read_the_same() {
    for frame in golden() {
        let mut sorted = json!(frame);
        sorted.sort_all_objects();
        assert_eq!(serde_json::from_str::<Frame>(&sorted.to_string()).unwrap(), frame);
    }
}

#[test]
fn it_folds_to_these_messages_before_its_compaction() {
    let frames = golden();
    let before = frames.iter().take_while(|frame| !matches!(frame.event, Event::Compacted { .. }));
    insta::assert_snapshot!(pretty(&ContextView::fold(before).messages()));
}

#[test]
fn it_folds_to_this_request() {
    let view = ContextView::fold(&golden());
    let request =
        json!({"system": view.system(), "tools": view.tools(), "messages": view.messages()});
    insta::assert_snapshot!(pretty(&request));
    assert_eq!(view.told("date"), Some("Today is Saturday."));
}

#[test]
fn it_folds_to_this_state() {
    insta::assert_snapshot!(pretty(&state_of(&golden())));
}
