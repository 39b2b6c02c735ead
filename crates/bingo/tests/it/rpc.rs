//! `bingo serve --stdio`. The client checks each frame and result against `bingo schema`.

mod bad_input;
mod commands;
mod ending;
mod following;
mod plugin_state;
mod trees;

use bingo_sdk::testing::PNG;
use bingo_sdk::{
    BlobId, Body, Code, Event, Frame, Interaction, Origin, Outcome, Part, SessionState, Stop,
    TurnStatus,
};
use serde_json::{Value, json};

use crate::support::rpc::{Rpc, SCHEMA};
use crate::support::{Sandbox, fold};

const DONE: TurnStatus = TurnStatus::Completed { stop: Stop::End };
const PNG_BASE64: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAACklEQVR4nGMAAQAABQABDQottAAAAABJRU5ErkJggg==";

/// A reply that says a little and then never ends.
fn hang() -> Value {
    json!({"text": "Let me think about it.", "chunks": 4, "stall_after": 2})
}

fn first_delta(rpc: &mut Rpc) {
    rpc.until(|event| matches!(event, Event::ItemDelta { .. }).then_some(()));
}

fn question(rpc: &mut Rpc) -> Interaction {
    rpc.until(|event| match event {
        Event::InteractionOpened { interaction } => Some(interaction),
        _ => None,
    })
}

/// One line an item.
fn transcript(state: &SessionState) -> Vec<String> {
    let line = |body: &Body| match body {
        Body::User { parts, origin: Origin::User { name, .. } } => {
            format!("{name}: {}", Part::plain_text(parts))
        }
        Body::Assistant { text } => format!("model: {text}"),
        Body::ToolCall(call) => match &call.output {
            Some(output) if !output.is_error => format!("{} ran", call.name),
            _ => format!("{} failed", call.name),
        },
        Body::PermissionReceipt(receipt) | Body::QuestionAnswer(receipt) => {
            format!("{} by {}", json!(receipt.answer)["kind"].as_str().unwrap(), receipt.activation)
        }
        body => json!(body)["kind"].as_str().unwrap().to_owned(),
    };
    state.items.iter().map(|item| line(&item.body)).collect()
}

fn durable(frames: &[Frame]) -> Vec<Frame> {
    frames.iter().filter(|frame| frame.event.is_durable()).cloned().collect()
}

#[test]
fn a_client_fixes_a_file_answers_questions_and_sees_the_whole_journal() {
    let sandbox = Sandbox::new();
    sandbox.write("a.txt", "1 - 1");
    let tool = |name, input| json!({"tools": [{"name": name, "input": input}]});
    let replies = json!([
        {"reasoning": "Look first.", "tools": [{"name": "read", "input": {"path": "a.txt"}}]},
        tool("edit", json!({"path": "a.txt", "old_string": "-", "new_string": "+"})),
        tool("bash", json!({"command": "touch denied"})),
        tool("ask", json!({"question": "More?"})),
        {"text": "Fixed.", "chunks": 3},
    ]);
    let mut rpc = Rpc::start(&sandbox, replies, &[]);
    let session = rpc.create(&sandbox);
    assert_eq!(rpc.frames, [], "the result comes before any frame");

    rpc.submit(session, "fix it");
    for answer in [
        json!({"kind": "allowOnce"}),
        json!({"kind": "deny"}),
        json!({"kind": "text", "text": "no"}),
    ] {
        let id = question(&mut rpc).id;
        let params = json!({
            "session": session, "intent": id, "interaction": id,
            "answer": answer, "activation": "pointer",
        });
        assert_eq!(rpc.call("session/answer", params), json!({}));
    }
    assert_eq!(rpc.turn_end(), DONE);
    assert_eq!(rpc.close_stdin().exit_code(), Some(0));

    insta::assert_snapshot!(transcript(&fold(&rpc.frames)).join("\n"), @r"
    test: fix it
    reasoning
    read ran
    edit ran
    allowOnce by pointer
    bash failed
    deny by pointer
    ask ran
    text by pointer
    model: Fixed.
    ");
    assert_eq!(sandbox.read("a.txt"), "1 + 1");
    assert!(!sandbox.project.join("denied").exists());
    assert_eq!(durable(&rpc.frames), sandbox.journal(session));
}

#[test]
fn pipelined_input_is_queued_withdrawn_and_interrupted_in_the_order_sent() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([hang(), {"text": "Done."}]), &[]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "first");
    first_delta(&mut rpc);
    for text in ["second", "third", "fourth", "fourth"] {
        rpc.submit(session, text);
    }
    rpc.send("session/withdraw", json!({"session": session, "intent": "w", "target": "third"}));
    rpc.send("session/interrupt", json!({"session": session, "intent": "stop"}));

    assert_eq!(rpc.ack("third"), Outcome::Queued);
    assert!(matches!(rpc.ack("third"), Outcome::Rejected { code: Code::Withdrawn, .. }));
    assert_eq!([(); 3].map(|()| rpc.turn_end()), [TurnStatus::Interrupted, DONE, DONE]);
    assert_eq!(
        transcript(&fold(&rpc.frames))[2..],
        ["interruption", "test: second", "model: Done.", "test: fourth", "model: Done."]
    );
}

#[test]
fn interrupting_all_hands_the_queue_back() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([hang()]), &[]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "first");
    rpc.submit(session, "second");
    let all = json!({"session": session, "intent": "stop", "scope": {"kind": "all"}});
    rpc.call("session/interrupt", all);
    assert_eq!(rpc.turn_end(), TurnStatus::Interrupted);
    let state = rpc.reopen(session);
    assert_eq!((state.turn, state.queue), (None, vec![]));
}

#[test]
fn an_inline_image_is_stored_read_back_and_keeps_its_place_in_line() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "A dot."}]), &[]);
    let (session, blob) = (rpc.create(&sandbox), BlobId::of(PNG));
    let wrapped = format!("{}\r\n{}\n", &PNG_BASE64[..76], &PNG_BASE64[76..]);
    let inline = json!({"kind": "image", "mediaType": "image/jpeg", "data": wrapped});
    let stored = json!({"kind": "image", "mediaType": "image/png", "blob": blob});
    for (intent, part) in [("inline", &inline), ("stored", &stored)] {
        let input = json!({"kind": "parts", "parts": [part]});
        rpc.send("session/submit", json!({"session": session, "intent": intent, "input": input}));
    }
    rpc.submit(session, "text");
    assert_eq!([(); 3].map(|()| rpc.turn_end()), [DONE; 3]);

    let state = fold(&rpc.frames);
    let said = state.items.iter().filter_map(|item| json!(item.body).get("parts").cloned());
    assert_eq!(json!(said.collect::<Vec<_>>()), json!([[stored], [stored], [Part::text("text")]]));
    let whole = json!({"data": PNG_BASE64, "size": PNG.len()});
    assert_eq!(rpc.call("blob/read", json!({"blob": blob})), whole);
    let middle = rpc.call("blob/read", json!({"blob": blob, "offset": 1, "length": 3}));
    assert_eq!(middle, json!({"data": "UE5H", "size": PNG.len()}));
    let past = rpc.refusal("blob/read", json!({"blob": blob, "offset": 68}));
    assert_eq!(past["message"], "offset: the blob has only 67 bytes");
}

#[test]
fn a_session_is_listed_closed_found_again_read_and_deleted() {
    let sandbox = Sandbox::new();
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "Hello."}]), &[]);
    let create = json!({"kind": "create", "spec": {"cwd": sandbox.project, "key": "../my key"}});
    let session = rpc.open(create.clone()).summary.id;
    let named = json!({"session": session});
    rpc.submit(session, "Hi");
    rpc.turn_end();
    let taken = rpc.refusal("session/open", json!({"selector": create}));
    assert_eq!(taken["data"]["code"], "keyTaken");
    let catalog = rpc.call("catalog/read", named.clone());
    assert_eq!(catalog["tools"], json!(fold(&rpc.frames).config.tools));
    assert_eq!(rpc.call("catalog/read", json!({})), catalog);

    rpc.call("session/close", named.clone());
    assert!(matches!(rpc.frames.last().unwrap().event, Event::SessionClosed { .. }));
    let state = fold(&rpc.frames);
    assert_eq!(rpc.call("session/history", named.clone()), json!({"items": state.items}));
    let listed = rpc.call("session/list", json!({}));
    assert_eq!(listed["sessions"][0]["key"], "../my key");
    for selector in [
        json!({"kind": "byKey", "key": "../my key"}),
        json!({"kind": "latest", "cwd": sandbox.project}),
    ] {
        rpc.send("session/open", json!({"selector": selector}));
        let submitted = rpc.submit(session, "Hi");
        rpc.call("session/close", named.clone());
        assert_eq!(rpc.response(submitted), Ok(json!({})));
    }
    assert_eq!(rpc.reopen(session).items, state.items, "a repeated intent does nothing");

    rpc.call("session/delete", named);
    assert_eq!(rpc.call("session/list", json!({})), json!({"sessions": []}));
    assert_eq!(sandbox.sessions(), []);
}

#[test]
fn the_schema_takes_the_golden_journal_and_refuses_a_damaged_frame() {
    let printed = Sandbox::new().run(&["schema"]).exits(0).stdout;
    let schema: Value = serde_json::from_str(&printed).unwrap();
    jsonschema::meta::validate(&schema).unwrap();
    let root = jsonschema::validator_for(&schema).unwrap();
    let golden = include_str!("../../../bingo-sdk/tests/it/journal_v1.jsonl");
    for line in golden.lines().skip(1) {
        let mut frame: Value = serde_json::from_str(line).unwrap();
        assert!(root.is_valid(&frame), "{line}");
        if let Some(item) = frame["event"].get_mut("item") {
            item["body"] = json!({"kind": "assistant"});
            assert!(!root.is_valid(&frame) && !SCHEMA.is_valid(&json!({"frame": frame})));
        }
    }
    assert!(!SCHEMA.is_valid(&json!({"session/open": {"result": {"session": "a"}}})));
}
