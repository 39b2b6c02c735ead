//! What the built-in rules cost for each fact, early in a session and late.

use std::hint::black_box;
use std::time::Instant;

use bingo_rules::{Engine, Facts, RulesConfig};
use bingo_sdk::testing::FrameWriter;
use bingo_sdk::{
    Body, ContextUsage, Effect, Event, Meta, Origin, Summary, ToolCall, ToolOutput, Usage,
};
use serde_json::json;

/// A prompt, ten edits of new files, ten test runs with 2 KB of output, and a claim.
fn turn(journal: &mut FrameWriter) {
    let number = journal.frames.len();
    let turn = (number as u128).into();
    journal.event(Event::TurnStarted { turn, inputs: Vec::new(), origin: Origin::user("bench") });
    journal.user("Mend the parser, and add a test.");
    let usage = Event::TurnUsage {
        turn,
        model: "bench".into(),
        duration_ms: 0,
        request_id: None,
        usage: Usage::default(),
        estimated: false,
        context: ContextUsage::default(),
    };
    for round in 0..10 {
        let path = format!("/project/src/module_{number}_{round}.rs");
        let edit = ToolCall {
            name: "edit".into(),
            input: json!({"path": path, "old_string": "a", "new_string": "b"}),
            effects: vec![Effect::Write { path: path.clone().into() }],
            changed: vec![path.into()],
            output: Some(ToolOutput::text("Edited.")),
            ..ToolCall::default()
        };
        let argv = ["cargo", "test", "parser"].map(String::from).into();
        let test = ToolCall {
            name: "bash".into(),
            input: json!({"command": "cargo test parser"}),
            effects: vec![Effect::Run { argv, read_only: false, folders: Default::default() }],
            output: Some(ToolOutput::text("test parser::reads ... ok\n".repeat(80))),
            ..ToolCall::default()
        };
        journal
            .assistant("I will change the next module, then run the tests.")
            .event(usage.clone());
        for call in [edit, test] {
            let call = ToolCall { duration_ms: Some(1), ..call };
            journal.item(Body::ToolCall(Box::new(call)), Meta::new());
        }
    }
    journal.assistant("Done. The parser is mended, and all tests pass.").event(usage);
}

fn main() {
    let mut config = json!({});
    config["test-gap"]["enabled"] = true.into();
    let config: RulesConfig = serde_json::from_value(config).expect("a valid config");
    for size in [100, 100_000] {
        let (mut journal, mut view, mut facts) = (FrameWriter::default(), Facts::default(), 0);
        let summary = Summary::new(journal.session, "/project".into());
        journal.event(Event::SessionUpdated { summary, opened: true });
        while facts < size {
            let from = journal.frames.len();
            turn(&mut journal);
            facts += journal.frames[from..].iter().map(|it| view.step(it).len()).sum::<usize>();
        }
        let runs = 500_000 / size;
        let start = Instant::now();
        for _ in 0..runs {
            let mut engine = Engine::new(config.built_in(None).into(), config.max_per_turn);
            journal.frames.iter().for_each(|frame| drop(black_box(engine.step(frame))));
        }
        let each = start.elapsed().as_secs_f64() * 1e6 / (runs * facts) as f64;
        println!("{facts:>7} facts  {each:6.2} µs a fact");
    }
}
