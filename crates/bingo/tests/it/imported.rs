//! Other agents' settings, commands, hooks and plugins, and memory. Every file here is made up.

pub(crate) mod hooks;
mod plugins;

use bingo_sdk::{Event, Item};
use serde_json::{Value, json};

use crate::goals::{says, write};
use crate::support::rpc::Rpc;
use crate::support::server::{Block, Server, Wire};
use crate::support::{Ran, Run, Sandbox, bash};

const BYPASS: [&str; 3] = ["--permission-mode", "bypass", "go"];

fn call(name: &str, input: Value) -> Value {
    json!({"tools": [{"name": name, "input": input}]})
}

fn runs(command: &str) -> Value {
    json!({"tools": [bash(command)]})
}

fn reads(path: &str) -> Value {
    call("read", json!({"path": path}))
}

fn failures(ran: &Ran) -> Vec<bool> {
    ran.results().iter().map(|result| result.0).collect()
}

/// The text of the last request that a prompt leads to.
fn request_for(sandbox: &Sandbox, first: &[Block<'_>], arguments: &[&str]) -> String {
    let wire = Wire::Chat;
    let server = Server::start([wire.reply(first), wire.says("Done.")]);
    wire.bingo(sandbox, &server.url).args(arguments).ran().exits(0);
    server.requests().pop().unwrap().body["messages"].to_string()
}

const HI: [Block<'static>; 1] = [Block::Text("Hi.")];

#[test]
fn denies_and_asks_hold_at_once_and_allows_wait_for_trust() {
    let sandbox = Sandbox::new();
    let outside = sandbox.write(sandbox.home.join("outside.txt"), "x");
    let permissions = json!({
        "allow": ["Bash(touch ok:*)", "WebFetch(domain:a.test)", "Bash(touch asks)"],
        "ask": ["Bash(touch asks)"],
        "deny": ["Read(/notes.txt)", format!("Read(/{})", outside.display()), "NoSuchTool"],
    });
    sandbox.write(
        ".claude/settings.json",
        format!("\u{feff}{:#}\r\n", json!({"permissions": permissions})),
    );
    for file in ["notes.txt", "sub/notes.txt"] {
        sandbox.write(file, "x");
    }
    let looks = json!([
        reads("notes.txt"),
        reads("sub/notes.txt"),
        reads(outside.to_str().unwrap()),
        runs("touch asks"),
        says("Done.")
    ]);
    assert_eq!(failures(&sandbox.print(looks, &BYPASS).exits(0)), [true, false, true, true]);

    let touches = || {
        sandbox
            .print(json!([runs("touch ok"), runs("touch asks"), says("Done.")]), &["go"])
            .exits(0)
    };
    assert!(touches().stderr.contains("wait for trust"));
    assert_eq!(failures(&touches()), [true, true]);
    assert!(sandbox.run(&["trust"]).exits(0).stdout.contains("allows Bash(touch ok:*)"));
    assert_eq!(failures(&touches()), [false, true]);
}

#[test]
fn a_deny_that_cannot_be_understood_is_named_and_makes_its_tool_ask() {
    for (text, named) in [
        (r#"{"permissions": {"deny": ["Read(*.{pem,key})"]}}"#, "Read(*.{pem,key})"),
        ("{\"permissions\": {\n\"deny\": [\"Read(a)\" }", "line 2"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("a.txt", "x");
        sandbox.write(sandbox.home.join(".claude/settings.json"), text);
        let ran = sandbox.print(json!([reads("a.txt"), says("Done.")]), &BYPASS).exits(0);
        assert!(ran.stderr.contains(named) && failures(&ran) == [true], "{}", ran.stderr);
    }
}

#[test]
fn a_command_file_is_a_command_whose_calls_are_gated_and_whose_arguments_are_data() {
    let sandbox = Sandbox::new();
    sandbox.write("style.md", "USE TABS");
    sandbox.write(".claude/commands/plan.next.md", "Plan $ARGUMENTS for $1.50.\r\n@style.md\r\n");
    sandbox.write(
        ".claude/commands/git/say.md",
        "---\ndescription: Says\n---\n!`echo \"<$ARGUMENTS>\" > said`",
    );
    let request = request_for(&sandbox, &HI, &["/Plan.next the trip"]);
    assert!(
        request.contains("Plan the trip for $1.50.") && request.contains("USE TABS"),
        "{request}"
    );

    sandbox.write(".claude/commands/make.md", "!`touch $ARGUMENTS`");
    request_for(&sandbox, &HI, &["--allow", "bash(touch *)", "/make plain.txt"]);
    assert!(sandbox.project.join("plain.txt").exists());

    let words = "a\"; touch made; echo '$(touch made)";
    request_for(&sandbox, &HI, &[&format!("/git:say {words}")]);
    assert!(!sandbox.project.join("said").exists());
    request_for(&sandbox, &HI, &["--permission-mode", "bypass", &format!("/say {words}")]);
    assert_eq!(
        (sandbox.read("said"), sandbox.project.join("made").exists()),
        (format!("<{words}>\n"), false)
    );
    sandbox.print(json!([says("Hi.")]), &["/plan.later"]).exits(2);
}

#[test]
fn instructions_come_with_their_imports_and_a_subfolders_once_the_model_works_there() {
    let sandbox = Sandbox::new();
    let private = sandbox.write(sandbox.home.join("private.md"), "PRIVATE");
    for (file, text) in [
        ("AGENTS.md", "FIRST @docs/a.md `@docs/code.md`"),
        ("docs/a.md", "IMPORTED @../AGENTS.md @a.md @../.env"),
        ("docs/code.md", "IN CODE"),
        (".env", "HIDDEN=1"),
        ("CLAUDE.md", &format!("SECOND @AGENTS.md @{}", private.display())),
        (".claude/CLAUDE.md", "THIRD"),
        ("CLAUDE.local.md", "FOURTH"),
        ("web/AGENTS.md", "FOR THE WEB"),
        ("web/src/a.js", "x"),
    ] {
        sandbox.write(file, text);
    }
    let request = request_for(&sandbox, &HI, &["go"]);
    let counts = [
        "FIRST",
        "IMPORTED",
        "SECOND",
        "THIRD",
        "FOURTH",
        "IN CODE",
        "HIDDEN",
        "PRIVATE",
        "FOR THE WEB",
    ]
    .map(|it| request.matches(it).count());
    assert_eq!(counts, [1, 1, 1, 1, 1, 0, 0, 0, 0], "{request}");
    sandbox.run(&["trust"]).exits(0);
    let request =
        request_for(&sandbox, &[Block::Call("read", r#"{"path": "web/src/a.js"}"#)], &["/init"]);
    assert!(
        ["FOR THE WEB", "PRIVATE", "write an AGENTS.md"].iter().all(|it| request.contains(it)),
        "{request}"
    );
}

#[test]
fn a_long_skill_in_a_group_comes_whole_and_is_recalled_after_a_compaction() {
    let sandbox = Sandbox::new();
    let body = format!("${{CLAUDE_PLUGIN_ROOT}}\n{0}MIDDLE\n{0}", "filler\n".repeat(5000));
    sandbox.write(
        ".claude/skills/web/lint-css/SKILL.md",
        format!("---\ndescription: Lints\n---\n{body}"),
    );
    let request =
        request_for(&sandbox, &[Block::Call("skill", r#"{"name": "lint-css"}"#)], &["go"]);
    assert!(request.contains("MIDDLE") && !request.contains("PLUGIN_ROOT"));
    request_for(&sandbox, &HI, &["-c", "/compact"]);
    assert!(request_for(&sandbox, &HI, &["-c", "more"]).contains("no longer see: lint-css"));
}

#[test]
fn a_note_reaches_later_sessions_is_bounded_and_asks_from_afar() {
    let sandbox = Sandbox::new();
    let note = |name: &str, text: &str| call("memory", json!({"name": name, "text": text}));
    let replies = json!([
        note("Build", "USE MAKE"),
        note("../x", "y"),
        note("long", &"x".repeat(5000)),
        says("Done.")
    ]);
    assert_eq!(failures(&sandbox.print(replies, &["go"]).exits(0)), [false, true, true]);
    assert!(request_for(&sandbox, &HI, &["go"]).contains("USE MAKE"));
    sandbox.print(json!([says("Hi.")]), &["/memory build USE JUST"]).exits(0);
    assert!(
        sandbox
            .print(json!([says("Hi.")]), &["/memory"])
            .exits(0)
            .stdout
            .contains("Build: USE JUST")
    );
    sandbox.print(json!([says("Hi.")]), &["/memory forget build"]).exits(0);
    assert!(!request_for(&sandbox, &HI, &["go"]).contains("USE "));

    let mut rpc = Rpc::start(&sandbox, json!([note("a", "b")]), &["--permission-mode", "bypass"]);
    rpc.call("initialize", json!({"client": {"name": "far", "remote": true}, "protocol": 1}));
    let session = rpc.create(&sandbox);
    rpc.submit(session, "go");
    let has_asked = rpc.until(|event| match event {
        Event::InteractionOpened { .. } => Some(true),
        _ => event.item().map(|it| &**it).and_then(Item::call)?.output.as_ref().map(|_| false),
    });
    assert!(has_asked);
}

#[test]
fn doctor_says_what_is_used_what_waits_and_what_is_not_supported() {
    let sandbox = Sandbox::new();
    let hooks =
        json!({"Stop": [{"hooks": [{"command": "true"}, {"type": "prompt"}]}], "TeammateIdle": []});
    sandbox.write(
        ".claude/settings.json",
        json!({"statusLine": {}, "hooks": hooks, "permissions": {"deny": ["Read(a)"]}}).to_string(),
    );
    sandbox.write(".claude/agents/a.md", "---\ndescription: A\nmemory: user\n---\nx");
    sandbox.write(".claude/commands/help.md", "Mine");
    sandbox.write(sandbox.home.join(".codex/config.toml"), "[mcp_servers.docs]\ncommand = 'x'");
    let said = sandbox.run(&["doctor", "-m", &sandbox.script(json!([write("a", "b")]))]).stdout;
    for expected in [
        "1 permission rules",
        "wait for trust",
        "`prompt`",
        "TeammateIdle",
        "statusLine",
        "`memory`, in a",
        "/help is bingo's own",
        "servers: docs",
    ] {
        assert!(said.contains(expected), "{expected} in {said}");
    }
}
