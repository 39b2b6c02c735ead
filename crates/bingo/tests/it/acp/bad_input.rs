//! What is refused, with the connection going on.

use bingo_sdk::limits;
use serde_json::json;

use super::editor::{Editor, rounds, text};
use crate::support::Sandbox;

#[test]
fn a_malformed_or_oversized_message_is_refused_alone() {
    let sandbox = Sandbox::new();
    let mut editor = Editor::open(&sandbox, rounds(&[]), &[]);
    let huge = format!(r#"{{"id":"big","params":"{}"}}"#, "x".repeat(limits::MESSAGE));
    let deep = format!(
        r#"{{"jsonrpc":"2.0","id":"deep","method":"initialize","params":{}{}}}"#,
        "[".repeat(1000),
        "]".repeat(1000)
    );
    for (line, id, code) in [
        (&b"{not json"[..], json!(null), -32700),
        (b"\xff\xfe", json!(null), -32700),
        (b"[1]", json!(null), -32600),
        (br#"{"id":"old","method":"initialize"}"#, json!("old"), -32600),
        (br#"{"jsonrpc":"2.0","id":"what","method":"fs/dance"}"#, json!("what"), -32601),
        (
            br#"{"jsonrpc":"2.0","id":"new","method":"session/new","params":7}"#,
            json!("new"),
            -32602,
        ),
        (huge.as_bytes(), json!("big"), -32600),
        (deep.as_bytes(), json!("deep"), -32600),
    ] {
        editor.write(line);
        let refusal = editor.until(|message| message.get("error").is_some());
        assert_eq!((&refusal["id"], &refusal["error"]["code"]), (&id, &json!(code)));
    }
    let before = editor.received.len();
    editor.write("\r");
    editor.write("\u{feff}{\"jsonrpc\":\"2.0\",\"method\":\"_unknown/notification\"}\r");
    editor.write(r#"{"jsonrpc":"2.0","id":"never asked","result":{}}"#);
    assert_eq!(editor.prompt("go"), "end_turn");
    assert!(editor.received[before..].iter().all(|message| message.get("error").is_none()));
}

#[test]
fn a_bad_prompt_or_session_is_named_in_the_error() {
    let sandbox = Sandbox::new();
    let mut editor = Editor::open(&sandbox, rounds(&[]), &[]);
    for (block, cause) in [
        (json!({"type": "audio", "data": ""}), "audio"),
        (json!({"type": "image", "data": "%%"}), "base64"),
        (json!({"type": "text", "text": " "}), "empty"),
    ] {
        let error = editor.call("session/prompt", json!({"prompt": [block]})).unwrap_err();
        assert!(error["code"] == -32602 && error["message"].to_string().contains(cause), "{error}");
    }
    editor.session = json!("0".repeat(26));
    assert_eq!(editor.call("session/prompt", text("go")).unwrap_err()["code"], -32002);
    let load = json!({"cwd": sandbox.project, "mcpServers": []});
    assert_eq!(editor.call("session/load", load).unwrap_err()["code"], -32002);
}

#[test]
fn a_missing_key_is_an_error_that_names_the_variable() {
    let sandbox = Sandbox::new();
    let error = Editor::spawn(&sandbox, &[]).new_session(&sandbox, json!([])).unwrap_err();
    assert!(error["message"].to_string().contains("ANTHROPIC_API_KEY"), "{error}");
}

#[test]
fn a_failed_turn_is_the_prompts_error() {
    let sandbox = Sandbox::new();
    let mut editor = Editor::open(&sandbox, json!([{"status": 401, "body": "bad key"}]), &[]);
    assert_eq!(editor.call("session/prompt", text("go")).unwrap_err()["data"]["code"], "auth");
}
