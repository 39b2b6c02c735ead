//! A client stops reading while the model makes writes of 1 MB, in a bingo with little memory.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::process::Stdio;
use std::time::Duration;

use bingo_sdk::SessionId;
use serde_json::{Value, json};

use crate::support::{Sandbox, limited};

fn write_past_a_stalled_client(writes: usize, follows_tree: bool) {
    let sandbox = Sandbox::new();
    let content = format!("{}\n", "x".repeat(999)).repeat(1000);
    let write = json!({"name": "write", "input": {"path": "big.txt", "content": content}});
    // Compaction keeps the history itself small.
    let summary = json!({"when": "<conversation>", "text": "Again."});
    let model = sandbox.script(json!([summary, {"tools": [write]}]));
    let mut bingo = sandbox.bingo();
    bingo.args(["serve", "--stdio", "--model", &model, "--permission-mode", "edits"]);
    bingo.args(["--max-rounds", &writes.to_string(), "--set", "store.sync=false"]);
    bingo.args(["--set", "rules.going-in-circles.enabled=false"]);
    // A quarter of a gibibyte: what waits for the client must not grow with the writes.
    let mut capped = limited(&["-d 262144"], &bingo);
    let mut child = capped.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut call = |method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        writeln!(stdin, "{request}").unwrap();
        let parse = |line: std::io::Result<String>| serde_json::from_str(&line.unwrap()).unwrap();
        stdout.by_ref().map(parse).find(|it: &Value| it["id"] == method).unwrap()["result"].take()
    };
    call("initialize", json!({"client": {"name": "stalled"}, "protocol": 1}));
    let selector = json!({"kind": "create", "spec": {"cwd": sandbox.project}});
    let options = json!({"children": follows_tree});
    let opened = call("session/open", json!({"selector": selector, "options": options}));
    let session: SessionId = opened["session"].as_str().unwrap().parse().unwrap();
    let input = json!({"kind": "text", "text": "go"});
    call("session/submit", json!({"session": session, "intent": "go", "input": input}));

    let end = loop {
        assert_eq!(child.try_wait().unwrap(), None, "bingo ran out of memory");
        let end = journal_end(&sandbox, session);
        if end.contains("turnCompleted") && end.ends_with('\n') {
            break end;
        }
        std::thread::sleep(Duration::from_millis(100));
    };
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(end.contains(&format!("the limit of {writes} rounds")), "{end}");
    assert_eq!(sandbox.read("big.txt"), content);
}

fn journal_end(sandbox: &Sandbox, session: SessionId) -> String {
    let mut journal = std::fs::File::open(sandbox.journal_path(session)).unwrap();
    let start = journal.metadata().unwrap().len().saturating_sub(1000);
    journal.seek(SeekFrom::Start(start)).unwrap();
    let mut end = Vec::new();
    journal.read_to_end(&mut end).unwrap();
    String::from_utf8_lossy(&end).into_owned()
}

#[test]
fn fifty_large_writes_do_not_pile_up_for_a_stalled_client() {
    write_past_a_stalled_client(50, false);
}

#[test]
#[ignore = "writes a journal of 2 GB, which takes minutes without optimisation"]
fn five_hundred_large_writes_do_not_pile_up_for_a_stalled_client_of_a_tree() {
    write_past_a_stalled_client(500, true);
}
