//! The protocol's reference server, on both transports. `npm ci --prefix .ci/mcp` installs it.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use bingo_sdk::Part;
use serde_json::json;

use super::{BYPASS, failures, interrupt, notices, offered, tail};
use crate::support::Sandbox;
use crate::support::rpc::{Rpc, eventually};

const INSTALLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.ci/mcp");
const MAIN: &str = "node_modules/@modelcontextprotocol/server-everything/dist/index.js";

fn node() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let mut found = std::env::split_paths(&path).map(|folder| folder.join("node"));
    found.find(|node| node.is_file()).expect("node is on the PATH")
}

struct Listening(Child);

impl Listening {
    fn on(port: u16) -> Self {
        let mut node = Command::new(node());
        node.args(["--require", "./loopback.cjs", MAIN, "streamableHttp"]).current_dir(INSTALLED);
        node.env_clear().env("PORT", port.to_string()).stdout(Stdio::null()).stderr(Stdio::null());
        let server = Self(node.spawn().unwrap());
        eventually(|| TcpStream::connect(("127.0.0.1", port)).ok());
        server
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

fn exercise(route: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("[mcp.e]\nwait_s = 60\n{route}"));
    let call = |name: &str, input| json!({"name": format!("mcp__e__{name}"), "input": input});
    let calls = [
        call("echo", json!({"message": "héllo 世界"})),
        call("get-tiny-image", json!({})),
        call("get-structured-content", json!({"location": "Chicago"})),
        call("get-resource-links", json!({"count": 1})),
        call("get-resource-reference", json!({})),
        call("get-sum", json!({"a": "one"})),
    ];
    let replies = json!([{"tools": calls}, {"text": "Done."}]);
    let ran = sandbox.print(replies, &["--allow", "mcp__e", "go"]).exits(0);
    assert_eq!((notices(&ran), offered(&ran).len() > 10), (String::new(), true));
    assert_eq!(failures(&ran), [false, false, false, false, false, true]);
    let results = ran.results();
    assert_eq!(results[0].1, "Echo: héllo 世界");
    let parts = ran.calls().remove(1).output.unwrap().parts;
    assert!(matches!(&parts[1], Part::Image { media_type, .. } if media_type == "image/png"));
    assert_eq!(results[2].1.matches("temperature").count(), 1);
    assert!(results[3].1.contains("](demo://") && results[4].1.contains("plaintext resource"));

    let long = call("trigger-long-running-operation", json!({"duration": 600, "steps": 3000}));
    let replies = json!([{"tools": [long]}, {"tools": [calls[0]]}, {"text": "Done."}]);
    let mut rpc = Rpc::start(&sandbox, replies, &BYPASS);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "go");
    assert!(tail(&mut rpc).contains("/3000"));
    interrupt(&mut rpc, session);
    rpc.turn_end();
    rpc.submit(session, "again");
    assert!(!rpc.until(|event| event.item()?.call()?.output.clone()).is_error);
    sandbox
}

#[test]
#[ignore = "needs Node and the packages in .ci/mcp"]
fn the_reference_server_works_on_stdio() {
    exercise(&format!("command = {:?}\nargs = ['{INSTALLED}/{MAIN}', 'stdio']", node()));
}

#[test]
#[ignore = "needs Node and the packages in .ci/mcp"]
fn the_reference_server_works_on_http_and_may_restart_or_die() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = Listening::on(port);
    let sandbox = exercise(&format!("url = 'http://127.0.0.1:{port}/mcp'"));

    let echo = json!({"tools": [{"name": "mcp__e__echo", "input": {"message": "hi"}}]});
    let name = "mcp__e__trigger-long-running-operation";
    let long = json!({"tools": [{"name": name, "input": {"duration": 600, "steps": 3000}}]});
    let replies = json!([{"text": "Ready."}, echo, echo, long, {"text": "Done."}]);
    let mut rpc = Rpc::start(&sandbox, replies, &BYPASS);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "go");
    rpc.turn_end();
    drop(server);
    let server = Listening::on(port);
    rpc.submit(session, "again");
    let outputs = [(); 2].map(|()| rpc.until(|event| event.item()?.call()?.output.clone()));
    assert_eq!(Part::plain_text(&outputs[1].parts), "Echo: hi", "{outputs:?}");
    tail(&mut rpc);
    drop(server);
    let output = rpc.until(|event| event.item()?.call()?.output.clone());
    assert!(Part::plain_text(&output.parts).contains("failed during this call"), "{output:?}");
}
