//! OAuth, elicitation, resources and prompts, against a server on the official Python SDK.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use bingo_sdk::{Event, Part};
use serde_json::json;

use super::{BYPASS, notices};
use crate::logins::{PYTHON, browse, credentials, sign_in};
use crate::support::Sandbox;
use crate::support::rpc::{Rpc, eventually};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/mcp/official.py");

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

fn works_in(revision: &str, version: &str) {
    let sandbox = Sandbox::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut python = Command::new(PYTHON);
    python.args([SERVER, &port.to_string(), revision]).env_clear().current_dir(&sandbox.project);
    let _server = Running(python.spawn().unwrap());
    eventually(|| TcpStream::connect(("127.0.0.1", port)).ok());

    sandbox.run(&["mcp", "add", "cafe", &format!("http://127.0.0.1:{port}/mcp")]).exits(0);
    let list = || sandbox.run(&["mcp", "list"]).exits(0).stdout;
    assert!(list().contains("bingo mcp login"), "{}", list());
    sign_in(&sandbox, &["mcp", "login", "cafe"], |page| browse(page).1).exits(0);
    std::thread::sleep(std::time::Duration::from_millis(1100));
    assert!(list().contains("ready, with 2 tools"), "{}", list());
    assert!(sandbox.project.join("refreshed").exists());

    let read = |input| json!({"tools": [{"name": "mcp__cafe__read_resource", "input": input}]});
    let shows_tokens = crate::support::bash(&format!("cat {}", credentials(&sandbox).display()));
    let replies = json!([read(json!({})), read(json!({"uri": "menu://today"})), {"tools": [shows_tokens]}, {"text": "Done."}]);
    let ran = sandbox
        .print(replies, &[&BYPASS[..], &["/mcp__cafe__review soup very briefly"]].concat())
        .exits(0);
    assert!(ran.stdout.contains("Review the soup very briefly."));
    let results = ran.results();
    assert!(results[0].1.contains("menu://today") && results[1].1.ends_with("soup"), "{results:?}");
    assert_eq!(results[2].1.matches("secret masked").count(), 2, "{results:?}");

    let order = json!([{"tools": [{"name": "mcp__cafe__order", "input": {}}]}, {"text": "Done."}]);
    let mut rpc = Rpc::start(&sandbox, order, &BYPASS);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "go");
    for (number, text) in ["two", "99", "2", "LARGE"].into_iter().enumerate() {
        let id = rpc.until(|event| {
            if let Event::InteractionOpened { interaction } = event {
                Some(interaction.id)
            } else {
                None
            }
        });
        let answer = json!({"kind": "text", "text": text});
        let intent = format!("answer {number}");
        rpc.call("session/answer", json!({"session": session, "intent": intent, "interaction": id, "answer": answer, "activation": "keyboard"}));
    }
    let output = rpc.until(|event| event.item()?.call()?.output.clone());
    assert_eq!(Part::plain_text(&output.parts), format!("2 large in {version}"));

    std::fs::remove_file(sandbox.project.join("granted")).unwrap();
    let ran = sandbox.print(json!([{"text": "Hi."}]), &["go"]).exits(0);
    assert!(notices(&ran).contains("bingo mcp login"), "{}", notices(&ran));
    sandbox.run(&["mcp", "logout", "cafe"]).exits(0);
    assert_eq!(std::fs::read_to_string(credentials(&sandbox)).unwrap().trim(), "{}");
}

#[test]
#[ignore = "needs the packages of .ci/vendors/requirements.txt in target/vendors-venv"]
fn a_server_of_the_older_revision() {
    works_in("old", "2025-11-25");
}

#[test]
#[ignore = "needs the packages of .ci/vendors/requirements.txt in target/vendors-venv"]
fn a_server_of_only_the_new_revision() {
    works_in("new", "2026-07-28");
}
