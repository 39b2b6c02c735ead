//! A model service on loopback that plays back replies and keeps the requests.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use super::Sandbox;

pub(crate) const KEY: &str = "test-key-0123456789";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wire {
    Anthropic,
    Responses,
    Chat,
}

/// One block of a reply.
#[derive(Clone, Copy)]
pub(crate) enum Block<'a> {
    Text(&'a str),
    /// Signed with [`seal`], on the wires that sign.
    Thought(&'a str),
    /// A name, and an input that need not be valid.
    Call(&'a str, &'a str),
}

pub(crate) fn seal(thought: &str) -> String {
    format!("seal/{}+==", thought.len())
}

impl Wire {
    pub(crate) const ALL: [Self; 3] = [Self::Anthropic, Self::Responses, Self::Chat];

    pub(crate) fn model(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic/test",
            Self::Responses => "openai/test",
            Self::Chat => "openai-chat/test",
        }
    }

    pub(crate) fn key_variable(self) -> &'static str {
        if self == Self::Anthropic { "ANTHROPIC_API_KEY" } else { "OPENAI_API_KEY" }
    }

    /// `bingo --print` with JSON output, aimed at the service at `url`.
    pub(crate) fn bingo(self, sandbox: &Sandbox, url: &str) -> Command {
        let mut bingo = print(sandbox, self.model());
        match self {
            Self::Anthropic => bingo.env("ANTHROPIC_BASE_URL", url),
            _ => bingo.env("OPENAI_BASE_URL", format!("{url}/v1")),
        };
        bingo.env(self.key_variable(), KEY);
        bingo
    }

    pub(crate) fn reply(self, blocks: &[Block<'_>]) -> Reply {
        Reply::events([self.blocks(blocks, true), self.finish(false)].concat())
    }

    pub(crate) fn says(self, text: &str) -> Reply {
        self.reply(&[Block::Text(text)])
    }

    /// A reply whose last block runs into the output limit.
    pub(crate) fn at_the_limit(self, blocks: &[Block<'_>]) -> Reply {
        Reply::events([self.blocks(blocks, false), self.finish(true)].concat())
    }

    /// A reply that gets no further than the middle of its last block, and then has `more` events.
    pub(crate) fn unfinished(self, blocks: &[Block<'_>], more: &[Value]) -> Reply {
        Reply::events([&self.blocks(blocks, false), more].concat())
    }

    fn blocks(self, blocks: &[Block<'_>], close_last: bool) -> Vec<Value> {
        let mut events = Vec::new();
        for (index, block) in blocks.iter().enumerate() {
            let (open, close) = match self {
                Self::Anthropic => anthropic(index, *block),
                Self::Responses => responses(index, *block),
                Self::Chat => (vec![chat(index, *block)], Vec::new()),
            };
            events.extend(open);
            events.extend(close.into_iter().filter(|_| close_last || index + 1 < blocks.len()));
        }
        events
    }

    fn finish(self, at_limit: bool) -> Vec<Value> {
        let word = |limit, usual| if at_limit { limit } else { usual };
        match self {
            Self::Anthropic => {
                let delta = json!({"stop_reason": word("max_tokens", "end_turn")});
                let stop = json!({"type": "message_stop"});
                vec![json!({"type": "message_delta", "delta": delta}), stop]
            }
            Self::Responses => {
                let details = at_limit.then(|| json!({"reason": "max_output_tokens"}));
                let kind = word("response.incomplete", "response.completed");
                vec![json!({"type": kind, "response": {"incomplete_details": details}})]
            }
            Self::Chat => vec![json!({"choices": [{"finish_reason": word("length", "stop")}]})],
        }
    }
}

/// The events that open and fill a block, and those that close it.
type Halves = (Vec<Value>, Vec<Value>);

fn anthropic(index: usize, block: Block<'_>) -> Halves {
    let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let mut close = vec![json!({"type": "content_block_stop", "index": index})];
    let (start, more) = match block {
        Block::Text(text) => (json!({"type": "text"}), json!({"type": "text_delta", "text": text})),
        Block::Thought(text) => {
            close.insert(0, delta(json!({"type": "signature_delta", "signature": seal(text)})));
            (json!({"type": "thinking"}), json!({"type": "thinking_delta", "thinking": text}))
        }
        Block::Call(name, input) => (
            json!({"type": "tool_use", "id": format!("call_{index}"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input}),
        ),
    };
    let start = json!({"type": "content_block_start", "index": index, "content_block": start});
    (vec![start, delta(more)], close)
}

fn responses(index: usize, block: Block<'_>) -> Halves {
    let (mut item, kind, delta) = match block {
        Block::Text(text) => (json!({"type": "message"}), "output_text", text),
        Block::Thought(text) => {
            let summary = json!([{"type": "summary_text", "text": text}]);
            let item =
                json!({"type": "reasoning", "summary": summary, "encrypted_content": seal(text)});
            (item, "reasoning_summary_text", text)
        }
        Block::Call(name, input) => {
            let call_id = format!("call_{index}");
            let item = json!({"type": "function_call", "call_id": call_id, "name": name});
            (item, "function_call_arguments", input)
        }
    };
    item["id"] = json!(format!("item_{index}"));
    let event = |kind: &str, field: &str, value: &Value| {
        let kind = format!("response.{kind}");
        json!({"type": kind, "output_index": index, field: value})
    };
    let added = event("output_item.added", "item", &item);
    let delta = event(&format!("{kind}.delta"), "delta", &json!(delta));
    (vec![added, delta], vec![event("output_item.done", "item", &item)])
}

fn chat(index: usize, block: Block<'_>) -> Value {
    let delta = match block {
        Block::Text(text) => json!({"content": text}),
        Block::Thought(text) => json!({"reasoning_content": text}),
        Block::Call(name, input) => {
            let (id, function) =
                (format!("call_{index}"), json!({"name": name, "arguments": input}));
            json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
        }
    };
    json!({"choices": [{"delta": delta}]})
}

/// `bingo --print` with JSON output, and no key.
pub(crate) fn print(sandbox: &Sandbox, model: &str) -> Command {
    let mut bingo = sandbox.bingo();
    bingo.args(["--print", "--output-format", "json", "--model", model]);
    bingo
}

/// The bytes of a response, and what the server does after them.
#[derive(Clone, Default)]
pub(crate) struct Reply {
    bytes: Vec<u8>,
    then: Then,
}

#[derive(Clone, Copy, Default)]
enum Then {
    #[default]
    Leaves,
    Stalls,
    Repeats(&'static str),
}

const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

impl Reply {
    /// Each of `reads` is one HTTP chunk, which a client never joins with the next.
    pub(crate) fn new(status: u16, headers: &[&str], reads: &[impl AsRef<[u8]>]) -> Self {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let framing = "connection: close\r\ntransfer-encoding: chunked";
        let mut bytes = format!("HTTP/1.1 {status} -\r\n{headers}{framing}\r\n\r\n").into_bytes();
        for read in reads.iter().map(AsRef::as_ref).filter(|read| !read.is_empty()) {
            bytes.extend([format!("{:x}\r\n", read.len()).as_bytes(), read, b"\r\n"].concat());
        }
        bytes.extend(LAST_CHUNK);
        Self { bytes, then: Then::Leaves }
    }

    pub(crate) fn events(events: impl IntoIterator<Item = Value>) -> Self {
        let reads: Vec<_> = events.into_iter().map(|event| format!("data: {event}\n\n")).collect();
        Self::new(200, &["content-type: text/event-stream"], &reads)
    }

    pub(crate) fn error(status: u16, headers: &[&str], error: Value) -> Self {
        Self::new(status, headers, &[json!({"error": error}).to_string()])
    }

    /// Drops the connection before the body's end.
    pub(crate) fn cut(mut self) -> Self {
        self.bytes.truncate(self.bytes.len().saturating_sub(LAST_CHUNK.len()));
        self
    }

    /// Goes silent before the body's end, until the client leaves.
    pub(crate) fn stalled(self) -> Self {
        Self { then: Then::Stalls, ..self.cut() }
    }

    /// Goes on with `text`, over and over, until the client leaves.
    pub(crate) fn endless(self, text: &'static str) -> Self {
        Self { then: Then::Repeats(text), ..self.cut() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Value,
}

pub(crate) struct Server {
    pub(crate) url: String,
    address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Gives its replies in order, and repeats the last.
    pub(crate) fn start(replies: impl Into<Vec<Reply>>) -> Self {
        let replies = replies.into();
        Self::answering(move |number, _| replies[number.min(replies.len() - 1)].clone())
    }

    /// `answer` is told how many requests came before.
    pub(crate) fn answering(
        answer: impl Fn(usize, &Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (answer, requests) = (Arc::new(answer), Arc::<Mutex<_>>::default());
        let log = Arc::downgrade(&requests);
        thread::spawn(move || {
            while let (Ok((client, _)), Some(log)) = (listener.accept(), log.upgrade()) {
                let answer = answer.clone();
                thread::spawn(move || serve(client, &*answer, log));
            }
        });
        Self { url: format!("http://{address}"), address, requests }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Server {
    /// Wakes the listener, which finds that the requests have no owner.
    fn drop(&mut self) {
        self.requests = Arc::default();
        TcpStream::connect(self.address).ok();
    }
}

fn serve(
    client: TcpStream,
    answer: &impl Fn(usize, &Request) -> Reply,
    log: Arc<Mutex<Vec<Request>>>,
) -> io::Result<()> {
    let mut input = BufReader::new(&client);
    let mut head = input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let Some(start) = head.next() else { return Ok(()) };
    let header = |line: String| line.split_once(": ").map(|(a, b)| (a.into(), b.into()));
    let headers: BTreeMap<String, String> = head.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
    input.read_exact(&mut body)?;

    let path = start.split(' ').nth(1).unwrap().into();
    let reply = {
        let mut requests = log.lock().unwrap();
        requests.push(Request {
            path,
            headers,
            body: serde_json::from_slice(&body)
                .unwrap_or_else(|_| String::from_utf8_lossy(&body).into()),
        });
        answer(requests.len() - 1, requests.last().unwrap())
    };
    drop(log);
    (&client).write_all(&reply.bytes)?;
    match reply.then {
        Then::Leaves => Ok(()),
        Then::Stalls => io::copy(&mut input, &mut io::sink()).map(drop),
        Then::Repeats(text) => {
            let read = text.repeat((1 << 16) / text.len());
            let chunk = format!("{:x}\r\n{read}\r\n", read.len());
            loop {
                (&client).write_all(chunk.as_bytes())?;
            }
        }
    }
}
