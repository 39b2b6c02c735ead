//! An editor on the other side of `bingo acp`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::rpc::eventually;

/// Only a test that hangs waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it kills the agent.
pub(crate) struct Editor {
    child: Child,
    lines: Receiver<String>,
    /// The method of each request, by id.
    pub(crate) methods: Vec<String>,
    pub(crate) received: Vec<Value>,
    /// The result for each of the agent's requests.
    pub(crate) answer: Value,
    pub(crate) session: Value,
}

impl Editor {
    pub(crate) fn spawn(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        let mut command = sandbox.bingo();
        command.arg("acp").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        let (methods, received, session) = Default::default();
        let mut editor =
            Self { child, lines, methods, received, answer: choose("allowOnce"), session };
        editor.call("initialize", json!({"protocolVersion": 1})).unwrap();
        editor
    }

    /// With a new session, whose model gives `replies`.
    pub(crate) fn open(sandbox: &Sandbox, replies: Value, arguments: &[&str]) -> Self {
        let model = sandbox.script(replies);
        let mut editor = Self::spawn(sandbox, &[&["--model", &model], arguments].concat());
        editor.new_session(sandbox, json!([])).unwrap();
        editor
    }

    pub(crate) fn new_session(
        &mut self,
        sandbox: &Sandbox,
        servers: Value,
    ) -> Result<Value, Value> {
        let params = json!({"cwd": sandbox.project, "mcpServers": servers});
        self.call("session/new", params).inspect(|new| self.session = new["sessionId"].clone())
    }

    pub(crate) fn write(&mut self, line: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    /// Sends a request about the present session, and gives its id.
    pub(crate) fn send(&mut self, method: &str, mut params: Value) -> usize {
        let id = self.methods.len();
        self.methods.push(method.into());
        params["sessionId"] = self.session.clone();
        self.write(
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string(),
        );
        id
    }

    /// Reads on, and answers requests, until a message is `wanted`.
    #[track_caller]
    pub(crate) fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let Ok(line) = self.lines.recv_timeout(PATIENCE) else {
                panic!("silence after {:?}", self.received.last());
            };
            let message: Value = serde_json::from_str(&line).unwrap();
            self.received.push(message.clone());
            if wanted(&message) {
                return message;
            } else if let (Some(id), Some(_)) = (message.get("id"), message.get("method")) {
                self.write(json!({"jsonrpc": "2.0", "id": id, "result": self.answer}).to_string());
            }
        }
    }

    #[track_caller]
    pub(crate) fn response(&mut self, id: usize) -> Result<Value, Value> {
        let response = self.until(|message| message["id"] == id);
        response.get("result").cloned().ok_or_else(|| response["error"].clone())
    }

    #[track_caller]
    pub(crate) fn call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        let id = self.send(method, params);
        self.response(id)
    }

    /// Gives the stop reason.
    #[track_caller]
    pub(crate) fn prompt(&mut self, typed: &str) -> Value {
        self.call("session/prompt", text(typed)).unwrap()["stopReason"].take()
    }

    /// Closes the agent's input, and gives its exit code.
    pub(crate) fn leave(&mut self) -> Option<i32> {
        drop(self.child.stdin.take());
        eventually(|| self.child.try_wait().unwrap()).code()
    }

    pub(crate) fn updates(&self, kind: &str) -> Vec<&Value> {
        let updates = self.received.iter().map(|message| &message["params"]["update"]);
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub(crate) fn said(&self, kind: &str) -> String {
        self.updates(kind).iter().filter_map(|update| update["content"]["text"].as_str()).collect()
    }

    /// The params of the agent's requests and notifications of one method.
    pub(crate) fn asked(&self, method: &str) -> Vec<&Value> {
        self.received.iter().filter(|it| it["method"] == method).map(|it| &it["params"]).collect()
    }

    /// Each call as it is shown in the end.
    pub(crate) fn calls(&self) -> Vec<Value> {
        let mut calls = Vec::from_iter(self.updates("tool_call").into_iter().cloned());
        for update in self.updates("tool_call_update") {
            let call = calls.iter_mut().find(|call| call["toolCallId"] == update["toolCallId"]);
            call.unwrap().as_object_mut().unwrap().extend(update.as_object().unwrap().clone());
        }
        calls
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub(crate) fn text(typed: &str) -> Value {
    json!({"prompt": [{"type": "text", "text": typed}]})
}

pub(crate) fn choose(option: &str) -> Value {
    json!({"outcome": {"outcome": "selected", "optionId": option}})
}

/// A model that makes one call a round.
pub(crate) fn rounds(calls: &[(&str, Value)]) -> Value {
    let round = |(name, input): &(&str, Value)| json!({"tools": [{"name": name, "input": input}]});
    calls.iter().map(round).chain([json!({"text": "Done."})]).collect()
}
