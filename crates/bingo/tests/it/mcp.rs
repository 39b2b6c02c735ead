//! MCP servers, from config to a call's result. Most are `mcp/mock.py`.

mod everything;
mod faults;
mod official;
mod on_demand;
mod sources;

use bingo_sdk::{Answer, Catalog, Event, Part, SessionId, ToolDefinition};
use serde_json::{Value, json};

use crate::support::rpc::{Rpc, eventually};
use crate::support::{Ran, Sandbox, fold};

const MOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/mcp/mock.py");
const BYPASS: [&str; 2] = ["--permission-mode", "bypass"];

/// The config of a mock, to which more keys can be added.
pub(crate) fn mock(name: &str, mode: &str) -> String {
    format!("\n[mcp.{name}]\ncommand = 'python3'\nargs = ['{MOCK}', '{mode}']\n")
}

fn with_mock(more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(&(mock("m", "plain") + "wait_s = 60\n" + more));
    sandbox
}

/// One call a round, each named without `mcp__`.
fn rounds(tools: &[&str]) -> Value {
    let round = |name| json!({"tools": [{"name": format!("mcp__{name}"), "input": {}}]});
    tools.iter().map(round).chain([json!({"text": "Done."})]).collect()
}

fn run(sandbox: &Sandbox, tools: &[&str], flags: &[&str]) -> Ran {
    sandbox.print(rounds(tools), &[flags, &["go"]].concat()).exits(0)
}

fn failures(ran: &Ran) -> Vec<bool> {
    ran.results().iter().map(|result| result.0).collect()
}

fn notices(ran: &Ran) -> String {
    let text = |event| match event {
        Event::Notice { text, .. } => Some(text + "\n"),
        _ => None,
    };
    ran.frames().into_iter().filter_map(|frame| text(frame.event)).collect()
}

fn offered(ran: &Ran) -> Vec<ToolDefinition> {
    let tools = fold(&ran.frames()).config.tools.clone().unwrap();
    tools.iter().filter(|tool| tool.name.starts_with("mcp__")).cloned().collect()
}

/// The rows of `/mcp`.
fn states(rpc: &mut Rpc, session: SessionId) -> String {
    rpc.submit(session, "/mcp");
    rpc.until(|event| match event {
        Event::ItemCompleted { item } => {
            Some(json!(item).to_string()).filter(|it| it.contains("rows"))
        }
        _ => None,
    })
}

fn tail(rpc: &mut Rpc) -> String {
    rpc.until(|event| {
        let event = json!(event);
        (event["kind"] == "tail").then(|| event["data"].as_str().unwrap().to_owned())
    })
}

fn interrupt(rpc: &mut Rpc, session: SessionId) {
    let params = json!({"session": session, "intent": "stop", "scope": {"kind": "head"}});
    rpc.call("session/interrupt", params);
}

#[test]
fn tools_of_every_page_are_offered_in_order_and_called_by_their_own_names() {
    let sandbox = with_mock("");
    let tool = offered(&run(&sandbox, &[], &[])).remove(0);
    let parameter = tool.input_schema["properties"].as_object().unwrap().keys().next().unwrap();
    assert!(parameter.starts_with("ids__-"), "{parameter}");
    let replies =
        json!([{"tools": [{"name": tool.name, "input": {parameter: [1]}}]}, {"text": "."}]);
    let ran = sandbox.print(replies, &["--allow", "mcp__m", "go"]).exits(0);
    assert_eq!(ran.results(), [(false, r#"a.b {"ids[]": [1]}"#.into())]);
    let names: Vec<_> =
        offered(&ran).iter().map(|tool| tool.name.replace("mcp__m__", "")).collect();
    assert_eq!(names.join(" "), "a_b crash echo env freeze grow huge look noisy odd wait");
    assert!(ran.stdout.contains("Echo twice."));
    assert_eq!(notices(&ran), "");
}

#[test]
fn a_tool_that_a_call_adds_is_in_the_next_request() {
    let ran = run(&with_mock(""), &["m__grow", "m__new"], &BYPASS);
    assert_eq!(failures(&ran), [false, false]);
    assert!(offered(&ran).iter().any(|tool| tool.name == "mcp__m__new"));
}

#[test]
fn rules_name_a_tool_or_a_server_and_a_hint_counts_only_if_config_says_so() {
    let sandbox = with_mock(&(mock("mm", "plain") + "wait_s = 60"));
    let trust = "--set mcp.m.trust_read_only_hints=true";
    for (flags, fails) in [
        ("--permission-mode edits".into(), [true, true, true]),
        ("--allow mcp__m__echo".into(), [false, true, true]),
        ("--allow MCP__M".into(), [false, false, true]),
        ("--permission-mode bypass --deny mcp__m".into(), [true, true, false]),
        ("--permission-mode plan --allow mcp__*".into(), [true, true, true]),
        (format!("--permission-mode plan {trust}"), [true, false, true]),
        (format!("--deny mcp__m__look {trust}"), [true, true, true]),
    ] {
        let flags: Vec<_> = flags.split(' ').collect();
        let ran = run(&sandbox, &["m__echo", "m__look", "mm__look"], &flags);
        assert_eq!(failures(&ran), fails, "{flags:?}");
    }
    sandbox.run(&["-p", "--deny", "mcp__my.server", "go"]).exits(2);
}

#[test]
fn always_allows_that_tool_alone_in_later_sessions() {
    let sandbox = with_mock("");
    let mut rpc = Rpc::start(&sandbox, rounds(&["m__echo"]), &[]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "go");
    let interaction = rpc.until(|event| match event {
        Event::InteractionOpened { interaction } => Some(interaction.id),
        _ => None,
    });
    let params = json!({"session": session, "intent": "yes", "interaction": interaction,
                        "answer": Answer::AllowAlways, "activation": "keyboard"});
    rpc.call("session/answer", params);
    rpc.turn_end();
    eventually(|| sandbox.read("../bingo/config.toml").contains("mcp__m__echo").then_some(()));
    assert_eq!(failures(&run(&sandbox, &["m__echo", "m__look"], &[])), [false, true]);
}

#[test]
fn progress_is_the_tail_and_an_interrupt_reaches_the_server() {
    let sandbox = with_mock("");
    let mut rpc = Rpc::start(&sandbox, rounds(&["m__wait"]), &BYPASS);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "go");
    assert_eq!(tail(&mut rpc), "1/2 halfway");
    interrupt(&mut rpc, session);
    let output = rpc.until(|event| event.item()?.call()?.output.clone());
    assert!(Part::plain_text(&output.parts).contains("told to stop"));
    eventually(|| sandbox.project.join("cancelled").exists().then_some(()));
}

#[test]
fn the_open_the_catalog_and_commands_do_not_wait_for_a_server() {
    let sandbox = Sandbox::new();
    sandbox.configure(&(mock("m", "gated") + "wait_s = 600\nstart_timeout_s = 600"));
    let mut rpc = Rpc::start(&sandbox, rounds(&["m__echo"]), &BYPASS);
    let session = rpc.create(&sandbox);
    for params in [json!({}), json!({"session": session})] {
        let catalog: Catalog = serde_json::from_value(rpc.call("catalog/read", params)).unwrap();
        assert!(catalog.commands.iter().any(|command| command.name == "mcp"));
    }
    assert!(states(&mut rpc, session).contains(r#"["m","mcp__m","0","starting"]"#));
    rpc.submit(session, "go");
    rpc.ack("go");
    sandbox.write("gate", "");
    assert!(!rpc.until(|event| event.item()?.call()?.output.clone()).is_error);
    assert_eq!(sandbox.read("gated.pids").lines().count(), 1);
}
