//! Many tools, odd tools, and `bingo mcp`.

use serde_json::{Value, json};

use super::{BYPASS, MOCK, failures, mock, notices, offered, run};
use crate::support::server::{Block, Server, Wire};
use crate::support::{Run, Sandbox};

/// Without the marks for the cache, which move.
fn unmarked(value: &Value) -> String {
    value.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "")
}

#[test]
fn with_300_tools_the_first_request_is_small_and_the_last_tool_is_found() {
    for (wire, model) in [
        (Wire::Anthropic, "anthropic/claude-opus-5-6"),
        (Wire::Responses, "openai/gpt-6.2-sol"),
        (Wire::Chat, "openai-chat/test"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.configure(&mock("m", "hundreds"));
        let server = Server::start([
            wire.reply(&[Block::Call("tool_search", r#"{"query": "feed the zebras"}"#)]),
            wire.reply(&[Block::Text("Found."), Block::Call("mcp__m__zooFeedZebra", "{}")]),
            wire.says("Done."),
        ]);
        let ran =
            wire.bingo(&sandbox, &server.url).args(BYPASS).args(["-m", model, "go"]).ran().exits(0);
        assert_eq!(ran.results()[1], (false, "zooFeedZebra {}".into()));
        let [first, second, _] = &server.requests()[..] else { panic!() };
        assert!(first.headers["content-length"].parse::<usize>().unwrap() < 10_000);
        let (before, after) =
            (first.body["tools"].as_array().unwrap(), second.body["tools"].as_array().unwrap());
        assert!(after.starts_with(before));
        match wire {
            Wire::Anthropic => {
                assert_eq!(after[before.len()]["defer_loading"], true);
                let reference = r#"[{"type":"tool_reference","tool_name":"mcp__m__zooFeedZebra"}]"#;
                assert!(unmarked(&second.body["messages"]).contains(reference));
            }
            Wire::Responses => {
                let last = second.body["input"].as_array().unwrap().last().unwrap();
                assert_eq!(
                    (after, &last["tools"][0]["name"]),
                    (before, &json!("mcp__m__zooFeedZebra"))
                );
            }
            Wire::Chat => assert_eq!(after.len(), before.len() + 1),
        }
        wire.bingo(&sandbox, &server.url).args(["-m", model, "-c", "more"]).ran().exits(0);
        assert_eq!(server.requests()[3].body["tools"], second.body["tools"]);
    }
}

#[test]
fn one_odd_tool_or_part_costs_no_other() {
    let sandbox = Sandbox::new();
    sandbox.configure(&mock("m", "odd"));
    let ran = run(&sandbox, &["m__bare"], &BYPASS);
    assert_eq!(
        Vec::from_iter(offered(&ran).into_iter().map(|it| it.name)),
        ["mcp__m__bare", "mcp__m__echo"]
    );
    assert_eq!(
        ran.results(),
        [(false, "bare {}\n[A part that cannot be read is left out.]".into())]
    );
    assert!(notices(&ran).contains("cannot be read"));
}

#[test]
fn a_file_may_have_comments_a_tilde_and_no_wrapper() {
    let sandbox = Sandbox::new();
    std::fs::copy(MOCK, sandbox.home.join("mock.py")).unwrap();
    let server =
        r#""m": {"command": "python3", "args": ["~/mock.py", "plain",], "cwd": "~"}, // mine"#;
    for file in [format!("{{\"mcpServers\": {{{server}\n}}}}"), format!("/* top */ {{{server}\n}}")]
    {
        sandbox.write("servers.json", file);
        let ran =
            run(&sandbox, &["m__echo"], &[&BYPASS[..], &["--mcp-config", "servers.json"]].concat());
        assert_eq!(failures(&ran), [false]);
    }
}

#[test]
fn a_server_is_added_listed_and_removed_and_the_rest_of_the_config_stays() {
    let sandbox = Sandbox::new();
    let file = sandbox.configure("# mine\neffort = 'low'\n");
    let add = ["mcp", "add", "my.db", "-e", "A=b=c", "--", "python3", MOCK, "plain"];
    sandbox.run(&add).exits(0);
    sandbox.run(&add).exits(2);
    sandbox.run(&["mcp", "add", "x", "-H", "A: b", "--", "python3"]).exits(2);
    assert!(sandbox.run(&["mcp", "list"]).exits(0).stdout.contains("ready, with 11 tools"));
    sandbox.run(&["mcp", "login", "my.db"]).exits(2);
    sandbox.run(&["mcp", "remove", "my.db"]).exits(0);
    sandbox.run(&["mcp", "remove", "my.db"]).exits(2);
    assert_eq!(std::fs::read_to_string(file).unwrap(), "# mine\neffort = 'low'\n");
}
