//! Services that refuse something in a request. Each mock holds every request to its service's rule.

use bingo_sdk::testing::PNG;
use bingo_sdk::{Body, Code, Event};
use serde_json::{Value, json};

use crate::mcp::mock;
use crate::support::server::{Block, Reply, Server, Wire};
use crate::support::{Ran, Run, Sandbox};

/// Answers with `first` once, and refuses whatever `breaks` its rule.
fn strict(
    wire: Wire,
    first: Reply,
    status: u16,
    error: Value,
    breaks: fn(&Value) -> bool,
) -> Server {
    let first = std::sync::Mutex::new(Some(first));
    Server::answering(move |_, request| match breaks(&request.body) {
        true => Reply::error(status, &[], error.clone()),
        false => first.lock().unwrap().take().unwrap_or_else(|| wire.says("Done.")),
    })
}

fn stored_notices(ran: &Ran, wanted: &Code) -> Vec<String> {
    let text = |event: &Event| match event {
        Event::ItemCompleted { item } if let Body::Notice { code, text, .. } = &item.body => {
            (code == wanted).then(|| text.clone())
        }
        _ => None,
    };
    ran.frames().iter().filter_map(|frame| text(&frame.event)).collect()
}

/// The prompt succeeds with one change, which the next process knows without being refused.
fn adapts(sandbox: &Sandbox, wire: Wire, server: &Server, arguments: &[&str], change: &str) {
    let ran = wire
        .bingo(sandbox, &server.url)
        .args(["--permission-mode", "bypass"])
        .args(arguments)
        .ran()
        .exits(0);
    let notices = stored_notices(&ran, &Code::Adapted);
    assert!(matches!(&notices[..], [only] if only.contains(change)), "{notices:?}");
    assert!(ran.stderr.contains(change), "{}", ran.stderr);
    let before = server.requests().len();
    wire.bingo(sandbox, &server.url).args(["-c", "more"]).ran().exits(0);
    assert_eq!(server.requests().len(), before + 1);
}

fn count(body: &Value, text: &str) -> usize {
    body.to_string().matches(text).count()
}

#[test]
fn a_field_that_is_refused_is_left_out_or_changed() {
    type Case = (Wire, Value, fn(&Value) -> bool, &'static str);
    let said = |message: &str| json!({"message": message});
    let cases: [Case; 6] = [
        (
            Wire::Responses,
            json!({"message": "Your organization must be verified.", "param": "reasoning.summary"}),
            |body| !body["reasoning"]["summary"].is_null(),
            "no `reasoning.summary`",
        ),
        (
            Wire::Responses,
            json!({"message": "Unsupported value: 'minimal'. Supported values are: 'low' and 'high'.", "param": "reasoning.effort"}),
            |body| body["reasoning"]["effort"] != "low",
            "only the efforts low, high",
        ),
        (
            Wire::Chat,
            said(
                "Function tools with reasoning_effort are not supported for gpt-6 in /v1/chat/completions.",
            ),
            |body| body["reasoning_effort"] != "none",
            "the effort `none`",
        ),
        (
            Wire::Chat,
            said("Extra inputs are not permitted: stream_options"),
            |body| !body["stream_options"].is_null(),
            "no `stream_options`",
        ),
        (
            Wire::Anthropic,
            said("adaptive thinking is not supported on this model"),
            |body| !body["thinking"].is_null(),
            "no `thinking`",
        ),
        (
            Wire::Anthropic,
            said("max_tokens: 16384 > 8192, which is the maximum allowed number of output tokens"),
            |body| body["max_tokens"].as_u64() > Some(8192),
            "an output limit of 8192",
        ),
    ];
    for (wire, error, breaks, change) in cases {
        let server = strict(wire, wire.says("Hi."), 400, error, breaks);
        adapts(&Sandbox::new(), wire, &server, &["--effort", "minimal", "go"], change);
    }
}

#[test]
fn images_that_are_refused_give_way() {
    let too_large = "image dimensions exceed max allowed size for many-image requests: 2000 pixels";
    type Case = (Wire, &'static str, fn(&Value) -> bool, &'static str);
    let cases: [Case; 3] = [
        (
            Wire::Anthropic,
            too_large,
            |body| count(body, "media_type") > 20,
            "only the newest 20 images",
        ),
        (
            Wire::Chat,
            "This model does not support image input",
            |body| count(body, "image_url") > 0,
            "no images",
        ),
        (
            Wire::Anthropic,
            "Could not process image",
            |body| count(body, "media_type") > 0,
            "none of the images so far",
        ),
    ];
    for (wire, message, breaks, change) in cases {
        let sandbox = Sandbox::new();
        let inputs = Vec::from_iter((0..21).map(|n| {
            json!({"path": sandbox.write(format!("{n}.png"), [PNG, &[n]].concat())}).to_string()
        }));
        let reads = Vec::from_iter(inputs.iter().map(|input| Block::Call("read", input)));
        let server = strict(wire, wire.reply(&reads), 400, json!({"message": message}), breaks);
        adapts(&sandbox, wire, &server, &["go"], change);
    }
}

#[test]
fn too_many_tools_are_cut_down_to_the_limit() {
    let (sandbox, wire) = (Sandbox::new(), Wire::Chat);
    sandbox.configure(&(mock("m", "hundreds") + "on_demand = false\n"));
    let error = json!({"message": "Invalid 'tools': array too long. Expected an array with maximum length 128, but got an array with length 312 instead."});
    let server = strict(wire, wire.says("Hi."), 400, error, |body| {
        body["tools"].as_array().unwrap().len() > 128
    });
    adapts(&sandbox, wire, &server, &["go"], "only 128 of the");
    assert_eq!(count(&server.requests()[1].body, r#""name":"agent""#), 1);
}

#[test]
fn a_rejected_signature_is_dropped_and_later_ones_are_kept() {
    let (sandbox, wire) = (Sandbox::new(), Wire::Anthropic);
    let thinks = |thought| {
        wire.reply(&[Block::Thought(thought), Block::Call("glob", r#"{"pattern": "*"}"#)])
    };
    let rejected =
        Reply::error(400, &[], json!({"message": "Invalid `signature` in `thinking` block"}));
    let server = Server::start([thinks("stale"), rejected, thinks("fresh"), wire.says("Done.")]);
    adapts(&sandbox, wire, &server, &["go"], "none of the earlier reasoning");
    let last = server.requests().pop().unwrap().body;
    assert_eq!((count(&last, "stale"), count(&last, "fresh")), (0, 1));
}

#[test]
fn user_messages_in_a_row_are_joined_for_a_template_that_wants_turns() {
    let (sandbox, wire) = (Sandbox::new(), Wire::Chat);
    sandbox.write("a.txt", "hello");
    let error =
        json!({"message": "Conversation roles must alternate user/assistant/user/assistant/..."});
    let server = strict(wire, wire.says("Hi."), 500, error, |body| {
        body["messages"]
            .as_array()
            .unwrap()
            .windows(2)
            .any(|pair| pair[0]["role"] == pair[1]["role"])
    });
    adapts(&sandbox, wire, &server, &["explain @a.txt"], "in strict turns");
    assert_eq!(count(&server.requests()[1].body, "hello"), 1);
}

#[test]
fn a_refused_turn_leaves_the_history_and_its_reason_is_told() {
    let (sandbox, wire) = (Sandbox::new(), Wire::Anthropic);
    let details = json!({"type": "refusal", "category": "cyber", "explanation": "Not this."});
    let delta = json!({"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": details}});
    let refusal = Reply::events([delta, json!({"type": "message_stop"})]);
    let server = Server::start([wire.says("Hi."), refusal, wire.says("Fine.")]);
    let bingo = |arguments: &[&str]| wire.bingo(&sandbox, &server.url).args(arguments).ran();
    bingo(&["first"]).exits(0);
    assert!(
        stored_notices(&bingo(&["-c", "forbidden"]).exits(3), &Code::Refused)[0]
            .ends_with("cyber: Not this.")
    );
    bingo(&["-c", "third"]).exits(0);
    let last = &server.requests()[2].body["messages"];
    assert_eq!(["first", "forbidden", "third"].map(|word| count(last, word)), [1, 0, 1]);
}

#[test]
fn what_no_change_mends_is_sent_once_and_names_a_way_out() {
    let in_stream =
        |code: &str| Reply::events([json!({"type": "error", "code": code, "message": "No."})]);
    for (reply, hint) in [
        (Reply::error(400, &[], json!({"message": "Something is off."})), "/rewind"),
        (in_stream("bio_policy"), "/rewind"),
        (
            Reply::error(
                429,
                &[],
                json!({"details": {"error_code": "contract_spend_limit_reached"}}),
            ),
            "spending limit",
        ),
        (in_stream("subscription_sharing_usage_limit_exceeded"), "ChatGPT"),
    ] {
        let server = Server::start([reply]);
        let stderr =
            Wire::Responses.bingo(&Sandbox::new(), &server.url).arg("go").ran().exits(1).stderr;
        assert!(stderr.contains(hint) && server.requests().len() == 1, "{stderr}");
    }
}

#[test]
fn a_wait_in_the_body_is_kept_to_and_a_slip_of_the_model_is_retried() {
    let gemini = json!([{"error": {"code": 429, "details": [{"retryDelay": "0.123s"}]}}]);
    let openai = json!({"error": {"code": "rate_limit_exceeded", "message": "Please try again in 234ms. Visit"}});
    let slip = Reply::error(400, &["retry-after-ms: 5"], json!({"code": "tool_use_failed"}));
    let server = Server::start([
        Reply::new(429, &[], &[gemini.to_string()]),
        Reply::events([openai]),
        slip,
        Wire::Chat.says("Hi."),
    ]);
    let frames = Wire::Chat.bingo(&Sandbox::new(), &server.url).arg("go").ran().exits(0).frames();
    let wait = |event| {
        if let Event::TurnRetrying { delay_ms, .. } = event { Some(delay_ms) } else { None }
    };
    assert_eq!(
        Vec::from_iter(frames.into_iter().filter_map(|frame| wait(frame.event))),
        [123, 234, 5]
    );
}

#[test]
fn think_tags_split_surrogates_and_no_finish_reason_are_a_dialect() {
    let pieces = ["<thi", "nk>hm</think>\\n42 \\ud83d", "\\ude00"];
    let events = pieces
        .map(|it| format!("data: {{\"choices\":[{{\"delta\":{{\"content\":\"{it}\"}}}}]}}\n\n"));
    let server =
        Server::start([Reply::new(200, &[], &[events.concat(), "data: [DONE]\n\n".into()])]);
    let ran = Wire::Chat
        .bingo(&Sandbox::new(), &server.url)
        .args(["--output-format", "text", "go"])
        .ran()
        .exits(0);
    assert_eq!((ran.stdout.as_str(), server.requests().len()), ("42 😀\n", 2));
}

#[test]
fn a_socks_proxy_is_used() {
    use std::io::{Read, Write};

    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, server) = (proxy.local_addr().unwrap(), Server::start([Wire::Chat.says("Hi.")]));
    let target = server.url.replace("http://", "");
    std::thread::spawn(move || {
        let (mut client, _) = proxy.accept().unwrap();
        for answer in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
            assert!(client.read(&mut [0; 512]).unwrap() > 0);
            client.write_all(answer).unwrap();
        }
        let mut service = std::net::TcpStream::connect(target).unwrap();
        let (mut from, mut to) = (client.try_clone().unwrap(), service.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        std::io::copy(&mut service, &mut client)
    });
    let sandbox = Sandbox::new();
    let mut bingo = Wire::Chat.bingo(&sandbox, "http://service.invalid");
    bingo.env("ALL_PROXY", format!("socks5h://{address}")).arg("go").ran().exits(0);
}

#[test]
fn a_refusal_after_work_keeps_the_task_and_the_calls() {
    let (sandbox, wire) = (Sandbox::new(), Wire::Chat);
    sandbox.write("a.txt", "forbidden");
    let refusal = Reply::events([
        json!({"choices": [{"delta": {"content": "No"}, "finish_reason": "content_filter"}]}),
    ]);
    let server = Server::start([
        wire.reply(&[Block::Call("read", r#"{"path": "a.txt"}"#)]),
        refusal,
        wire.says("Fine."),
    ]);
    wire.bingo(&sandbox, &server.url).arg("my task").ran().exits(3);
    wire.bingo(&sandbox, &server.url).args(["-c", "go on"]).ran().exits(0);
    let last = &server.requests()[2].body["messages"];
    assert_eq!(["my task", "tool_calls", "forbidden"].map(|word| count(last, word)), [1, 1, 0]);
}

#[test]
fn a_passing_error_changes_nothing_and_a_new_setting_forgets_a_change() {
    let (sandbox, wire) = (Sandbox::new(), Wire::Chat);
    let passing =
        Reply::error(500, &["retry-after-ms: 1"], json!({"message": "reasoning_effort broke"}));
    let refused =
        Reply::error(400, &[], json!({"message": "reasoning_effort 'max' is not supported"}));
    let server = Server::start([passing, refused, wire.says("Hi.")]);
    for arguments in [&["--effort", "max", "go"][..], &["-c", "/effort max"], &["-c", "more"]] {
        wire.bingo(&sandbox, &server.url).args(arguments).ran().exits(0);
    }
    let efforts =
        Vec::from_iter(server.requests().iter().map(|it| it.body["reasoning_effort"].clone()));
    assert_eq!(efforts, ["max", "max", "xhigh", "max"]);
}

#[test]
#[ignore = "needs openssl"]
fn a_bad_certificate_is_not_retried_and_names_the_variable() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    let sandbox = Sandbox::new();
    let openssl = |line: &str| {
        let mut openssl = Command::new("openssl");
        openssl.args(line.split(' ')).current_dir(&sandbox.project);
        openssl
    };
    openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=a -keyout key -out cert").ran().exits(0);
    let mut server = openssl("s_server -www -accept 127.0.0.1:0 -key key -cert cert");
    let mut server = server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map_while(Result::ok);
    let url =
        lines.find_map(|line| Some(format!("https://{}", line.strip_prefix("ACCEPT ")?))).unwrap();
    let ran = Wire::Chat.bingo(&sandbox, &url).arg("go").ran();
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(
        ran.stderr.contains("SSL_CERT_FILE") && !ran.stderr.contains("retry"),
        "{}",
        ran.stderr
    );
}
