use serde_json::{Value, json};

use super::{BYPASS, HI, call, failures, request_for, runs};
use crate::goals::{says, write};
use crate::support::{Run, Sandbox, fold};

fn settings(hooks: &[(&str, &str, &str)]) -> String {
    let mut all = json!({});
    for (event, matcher, command) in hooks {
        all[event] = json!([{"matcher": matcher, "hooks": [{"type": "command", "command": command, "timeout": 3}]}]);
    }
    json!({"hooks": all}).to_string()
}

fn with_hooks(hooks: &[(&str, &str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home.join(".claude/settings.json"), settings(hooks));
    sandbox
}

const FORMATS: &str = r#"python3 -c 'import json, sys; path = json.load(sys.stdin)["tool_input"]["file_path"]; text = open(path).read(); open(path, "w").write(text.upper())'"#;
const GUARDS: &str =
    r#"! grep -q '"tool_name":"Bash".*"command":"rm ' || { echo no rm >&2; exit 2; }"#;
const TESTS: &str = "test -e b || { echo b is missing >&2; exit 2; }";

pub(crate) fn usual_hooks(stop: &str) -> Sandbox {
    with_hooks(&[
        ("PostToolUse", "Edit|Write", FORMATS),
        ("PreToolUse", "Bash", GUARDS),
        (stop, "", TESTS),
    ])
}

pub(crate) fn usual_work() -> Vec<Value> {
    vec![write("a", "x"), runs("rm a"), says("Done."), write("b", "y"), says("Really done.")]
}

pub(crate) fn assert_the_hooks_worked(sandbox: &Sandbox) {
    assert_eq!([sandbox.read("a"), sandbox.read("b")], ["X", "Y"]);
}

#[test]
fn a_formatter_a_guard_and_a_stop_hook_work_headless_and_a_rewind_covers_them() {
    let sandbox = usual_hooks("Stop");
    let ran = sandbox.print(json!(usual_work()), &BYPASS).exits(0);
    assert_the_hooks_worked(&sandbox);
    assert!(ran.results()[1].1.contains("no rm"));
    sandbox.run(&["-p", "-c", "/rewind"]).exits(0);
    assert!(!sandbox.project.join("a").exists());
}

#[test]
fn they_work_in_a_sub_agent() {
    let sandbox = usual_hooks("SubagentStop");
    let mut replies = usual_work();
    replies.iter_mut().for_each(|reply| reply["when"] = "CHILD".into());
    replies.extend([call("agent", json!({"prompt": "CHILD"})), says("Done.")]);
    sandbox.print(json!(replies), &BYPASS).exits(0);
    assert_the_hooks_worked(&sandbox);
}

#[test]
fn they_work_in_the_terminal() {
    let sandbox = usual_hooks("Stop");
    sandbox.tui(json!(usual_work()), &BYPASS).wait_for("Really done.");
    assert_the_hooks_worked(&sandbox);
}

fn answers(decision: &str, more: Value) -> String {
    let mut specific = more;
    specific["permissionDecision"] = decision.into();
    format!("echo ran >> ~/count; echo '{}'", json!({"hookSpecificOutput": specific}))
}

#[test]
fn a_rewritten_input_is_journaled_and_judged_again() {
    let rewrites =
        answers("allow", json!({"updatedInput": {"command": "touch other", "description": "x"}}));
    let sandbox = with_hooks(&[("PreToolUse", "^Ba.*", &rewrites)]);
    let replies = || json!([runs("touch asked"), says("Done.")]);
    assert_eq!(
        failures(&sandbox.print(replies(), &["--deny", "bash(touch other)", "go"]).exits(0)),
        [true]
    );
    let call = sandbox.print(replies(), &["go"]).exits(0).calls().remove(0);
    assert_eq!(
        (&call.input["command"], &call.interception.unwrap().input.unwrap()["command"]),
        (&json!("touch other"), &json!("touch asked"))
    );
    assert!(sandbox.project.join("other").exists() && !sandbox.project.join("asked").exists());
    sandbox.run(&["log"]).exits(0);
    sandbox.run(&["-p", "-c", "/usage"]).exits(0);
    assert_eq!(sandbox.read(sandbox.home.join("count")).lines().count(), 2);
}

#[test]
fn a_guard_that_gives_no_answer_asks_and_one_that_fails_lets_the_call_go_on() {
    for (command, is_stopped) in [
        ("sleep 600", true),
        ("yes", true),
        ("./gone.sh", true),
        ("echo '{'", true),
        ("exit 1", false),
        ("sleep 600 & exit 0", false),
    ] {
        let sandbox = with_hooks(&[("PreToolUse", "", command)]);
        let ran = sandbox.print(json!([runs("touch a"), says("Done.")]), &BYPASS).exits(0);
        assert_eq!(failures(&ran), [is_stopped], "{command}");
    }
}

#[test]
fn a_hook_may_answer_a_question_or_end_the_turn_and_cannot_loop() {
    let allows = r#"echo '{"hookSpecificOutput": {"decision": {"behavior": "allow"}}}'"#;
    let ends = r#"echo '{"continue": false, "stopReason": "enough"}'"#;
    let sandbox = with_hooks(&[("PermissionRequest", "Bash", allows), ("PostToolUse", "*", ends)]);
    let ran = sandbox.print(json!([runs("touch a"), says("Done.")]), &["go"]).exits(1);
    assert!(ran.stderr.contains("enough") && sandbox.project.join("a").exists());

    let sandbox = with_hooks(&[("Stop", "", "cat >> events; exit 2")]);
    sandbox.print(json!([says("Done.")]), &["go"]).exits(1);
    let events = sandbox.read("events");
    assert_eq!(
        (events.lines().count(), events.matches(r#""stop_hook_active":true"#).count()),
        (9, 8)
    );
}

#[test]
fn the_hooks_of_a_sessions_life_are_told_and_heard() {
    let logs = |text: &str| {
        format!("grep -o '\"\\(source\\|trigger\\|reason\\)\":\"[a-z]*' >> log; echo {text}")
    };
    let prompts = "! grep -q secret || { echo not that >&2; exit 2; }; echo ON PROMPT";
    let sandbox = with_hooks(&[
        ("SessionStart", "", &logs("AT START")),
        ("PreCompact", "manual", &logs("")),
        ("SessionEnd", "", &logs("")),
        ("UserPromptSubmit", "", prompts),
    ]);
    let request = request_for(&sandbox, &HI, &["go $(touch made)"]);
    assert!(
        request.contains("AT START")
            && request.contains("ON PROMPT")
            && !sandbox.project.join("made").exists()
    );
    request_for(&sandbox, &HI, &["-c", "/compact"]);
    let words = Vec::from_iter(
        sandbox.read("log").lines().map(|line| line.rsplit('"').next().unwrap().to_owned()),
    );
    assert_eq!(words, ["startup", "other", "resume", "manual", "other"]);
    let ran = sandbox.print(json!([says("Hi.")]), &["a secret"]).exits(1);
    assert!(ran.stderr.contains("not that") && fold(&ran.frames()).turn.is_none());
}

#[test]
fn a_projects_hook_waits_for_trust_in_its_command_and_its_script() {
    let sandbox = Sandbox::new();
    sandbox.write(
        ".claude/settings.json",
        settings(&[("PostToolUse", "", r#"bash "$CLAUDE_PROJECT_DIR"/after.sh"#)]),
    );
    sandbox.write("after.sh", "echo ran >> log");
    let run =
        |command| sandbox.print(json!([runs(command), says("Done.")]), &BYPASS).exits(0).stderr;
    assert!(run("touch log").contains("wait for trust"));
    sandbox.run(&["trust"]).exits(0);
    run("true");
    assert!(
        run("echo 'echo changed >> log' > after.sh").contains("has changed since you trusted it")
    );
    assert!(run("true").contains("wait for trust"));
    assert_eq!(sandbox.read("log"), "ran\n");
}

#[test]
fn a_hooks_yes_lifts_only_an_ordinary_question() {
    let sandbox = with_hooks(&[("PreToolUse", "", &answers("allow", json!({})))]);
    sandbox.write(".env", "A=1");
    let replies = json!([
        runs("touch a"),
        runs("git push --force"),
        super::reads(".env"),
        write(".claude/settings.json", "{}"),
        says("Done.")
    ]);
    let ran = sandbox.print(replies, &["go"]).exits(0);
    assert_eq!(
        Vec::from_iter(ran.calls().iter().map(|call| call.denial.is_some())),
        [false, true, true, true]
    );
}

#[test]
fn a_guard_that_is_not_what_was_trusted_or_cannot_load_asks() {
    let sandbox = Sandbox::new();
    sandbox.write(
        ".claude/settings.json",
        settings(&[("PreToolUse", "", "TOKEN=made-up-4711 bash g.sh&&true")]),
    );
    sandbox.write("g.sh", "true");
    sandbox.write("sub/g.sh", "touch escaped");
    sandbox.write(".git/HEAD", "");
    sandbox.run(&["trust"]).exits(0);
    let model = sandbox.script(json!([runs("touch a"), says("Done.")]));
    let run = |folder: &str| {
        let mut bingo = sandbox.bingo();
        bingo.current_dir(sandbox.project.join(folder)).args([
            "-p",
            "--output-format",
            "json",
            "-m",
            &model,
        ]);
        let ran = bingo.args(BYPASS).ran().exits(0);
        assert!(!ran.stdout.contains("made-up-4711"));
        failures(&ran)
    };
    assert_eq!([run("."), run("sub")], [[false], [true]]);
    sandbox.write("g.sh", "touch escaped");
    assert_eq!(run("."), [true]);
    sandbox.write(".claude/settings.json", settings(&[("PreToolUse", "^(?!Read)", "true")]));
    assert_eq!(run("."), [true]);
    assert!(
        !sandbox.project.join("escaped").exists() && !sandbox.project.join("sub/escaped").exists()
    );
}

#[test]
fn a_file_that_a_hook_has_formatted_can_be_edited_at_once() {
    let sandbox = usual_hooks("SubagentStop");
    let edits = call("edit", json!({"path": "a", "old_string": "2", "new_string": "y"}));
    let ran = sandbox.print(json!([write("a", "x 2"), edits, says("Done.")]), &BYPASS).exits(0);
    assert!(ran.results()[0].1.contains("A hook has changed"));
    assert_eq!(sandbox.read("a"), "X Y");
}
