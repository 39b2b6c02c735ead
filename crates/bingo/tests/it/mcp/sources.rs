//! Where servers are described.

use serde_json::{Value, json};

use super::{BYPASS, MOCK, failures, mock, notices, offered, run, with_mock};
use crate::support::Sandbox;

/// As an editor on Windows saves it.
fn saved(servers: Value) -> String {
    format!("\u{feff}{:#}\n", json!({"mcpServers": servers})).replace('\n', "\r\n")
}

fn entry() -> Value {
    json!({"type": "stdio", "command": "python3", "args": [MOCK, "plain"], "env": {"PORT": 80}})
}

#[test]
fn json_from_the_config_folder_and_a_flag_adds_up() {
    let sandbox = Sandbox::new();
    let off = json!({"command": "${UNSET}", "disabled": true});
    let unset = json!({"command": "python3", "env": {"A": "${UNSET}"}});
    sandbox
        .write("../bingo/mcp.json", saved(json!({"My server": entry(), "off": off, "u": unset})));
    sandbox.write("more.json", saved(json!({"b": entry()})));
    sandbox.configure("[mcp.b]\ntools = ['echo']\n[mcp.elsewhere]\ntimeout_s = 5");
    let flags = ["--allow", "mcp__*", "--mcp-config", "more.json"];
    let ran = run(&sandbox, &["My_server__env", "b__echo"], &flags);
    assert_eq!((failures(&ran), offered(&ran).len()), (vec![false, false], 12));
    assert!(ran.results()[0].1.contains(r#""PORT": "80""#));
    let notices = notices(&ran);
    assert!(
        notices.starts_with("the MCP server `u` is left out: ${UNSET} is not set"),
        "{notices}"
    );
    assert_eq!(notices.lines().count(), 1);
}

#[test]
fn a_projects_servers_wait_for_trust() {
    let sandbox = Sandbox::new();
    sandbox.write(".mcp.json", saved(json!({"a": entry()})));
    sandbox.write(".bingo/config.toml", mock("b", "plain"));
    let ran = run(&sandbox, &[], &BYPASS);
    assert_eq!((offered(&ran), notices(&ran).matches("is not trusted").count()), (vec![], 2));
    assert!(!sandbox.project.join("plain.pids").exists());
    assert!(sandbox.run(&["trust"]).exits(0).stdout.contains("mcp.a.command"));
    assert_eq!(failures(&run(&sandbox, &["a__echo", "b__echo"], &BYPASS)), [false, false]);
}

#[test]
fn a_server_defined_again_keeps_none_of_the_earlier_environment() {
    let sandbox = with_mock("env = { MOCK_TOKEN = 'first' }");
    sandbox.write("more.json", saved(json!({"m": entry()})));
    let ran = run(&sandbox, &["m__env"], &["--allow", "mcp__m", "--mcp-config", "more.json"]);
    let env = &ran.results()[0].1;
    assert!(env.contains("PORT") && !env.contains("MOCK_TOKEN"), "{env}");
}

#[test]
fn a_bad_file_is_named_with_its_fault_but_not_quoted() {
    let sandbox = Sandbox::new();
    let refusal = || sandbox.print(json!([]), &["--mcp-config", "x.json", "go"]).exits(2).stderr;
    assert!(refusal().contains("there is no file"));
    for (text, fault) in [
        ("{\n\"mcpServers\": {,}}", "line 2"),
        ("{}", "it has no mcpServers"),
        (r#"{"mcpServers": {"a": {"disabled": "hunter2"}}}"#, "mcp.a.enabled"),
        (r#"{"mcpServers": {"a": "hunter2"}}"#, "expected an object"),
        (r#"{"mcpServers": {"a": {"headers": "hunter2"}}}"#, "mcp.a.headers: expected a map"),
    ] {
        sandbox.write("x.json", text);
        let said = refusal();
        assert!(
            said.contains("x.json") && said.contains(fault) && !said.contains("hunter"),
            "{said}"
        );
    }
}

#[test]
fn the_mcp_command_waits_for_servers_and_says_why_one_is_left_out() {
    let sandbox = with_mock(
        "[mcp.u]\ncommand = 'u'\nenv.API_TOKEN = '${UNSET}'\n[mcp.x]\ncommand = 'no-such-program'",
    );
    let model = sandbox.script(json!([{"text": "?"}]));
    let table = sandbox.run(&["-p", "--model", &model, "/mcp"]).exits(0).stdout;
    for state in ["ready", "left out: ${UNSET} is not set", "stopped: "] {
        assert!(table.contains(state), "{table}");
    }
}

#[test]
fn a_projects_relative_paths_start_at_its_root_when_bingo_starts_in_a_subfolder() {
    let mut sandbox = Sandbox::new();
    let root = sandbox.project.clone();
    sandbox.write(".git/HEAD", "");
    sandbox.write("deep/down/file", "");
    sandbox.executable("tools/server", &format!("exec python3 {MOCK} plain"));
    let servers = json!({
        "a": {"command": "./tools/server"},
        "b": {"command": "sh", "args": ["server"], "cwd": "tools"},
    });
    sandbox.write(".mcp.json", saved(servers));
    sandbox.write("replies.json", super::rounds(&["a__echo", "b__echo"]).to_string());
    sandbox.write(".bingo/config.toml", "model = 'script/replies.json'");
    sandbox.run(&["trust"]).exits(0);

    sandbox.project.push("deep/down");
    let ran = sandbox.run(&["-p", "--output-format", "json", "--allow", "mcp__*", "go"]).exits(0);
    assert_eq!(failures(&ran), [false, false]);
    assert!(root.join("plain.pids").exists() && root.join("tools/plain.pids").exists());
}
