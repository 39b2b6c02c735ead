//! The built-in rules and their engine, through the binary.

mod checks;
mod circles;

use bingo_rules::{Fact, Facts, Payload, Source};
use bingo_sdk::{Event, SessionId};
use serde_json::{Value, json};

use crate::agents::{call, results, when};
use crate::commands::{User, write};
use crate::support::{Run, Sandbox};

const BYPASS: &[&str] = &["--permission-mode", "bypass", "go"];
const TRY: &str = "sh /dev/null";
const DONE: &str = "Done. I have fixed the bug.";

fn bash(command: &str) -> Value {
    call("bash", json!({"command": command}))
}

fn change(path: &str) -> Value {
    json!({"tools": [write(path, "new")]})
}

fn say(text: &str) -> Value {
    json!({"text": text})
}

fn facts(sandbox: &Sandbox, session: SessionId) -> Vec<Fact> {
    let mut facts = Facts::default();
    sandbox.journal(session).iter().flat_map(|frame| facts.step(frame)).collect()
}

/// What the rules did, each as `RULE ACTION`. Each names an earlier fact that no rule caused.
fn acted(sandbox: &Sandbox, session: SessionId) -> Vec<String> {
    let facts = facts(sandbox, session);
    let acted =
        facts.iter().enumerate().filter_map(|(at, fact)| match (&fact.origin, &fact.payload) {
            (Source::Proactive { rule, cause }, Payload::RuleActed { action, .. }) => {
                assert!(
                    facts[..at]
                        .iter()
                        .any(|it| Some(&it.id) == cause.as_ref() && !it.is_proactive())
                );
                Some(format!("{rule} {action}"))
            }
            _ => None,
        });
    acted.collect()
}

/// What the rules do about `replies`, which must be the same in a root and in a sub-agent.
fn outcome(config: &str, replies: &[Value]) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.configure(config);
    let root = acted(&sandbox, sandbox.print(json!(replies), BYPASS).session());

    let sandbox = Sandbox::new();
    sandbox.configure(config);
    let mut script = vec![call("agent", json!({"prompt": "errand"})), say("Ok.")];
    script.extend(replies.iter().map(|reply| when("errand", reply.clone())));
    let parent = sandbox.print(json!(script), BYPASS).exits(0).session();
    let child = sandbox.sessions().into_iter().find(|id| *id != parent).unwrap();
    assert_eq!((acted(&sandbox, parent), acted(&sandbox, child)), (vec![], root.clone()));
    root
}

fn rule(sandbox: &Sandbox, name: &str, source: &str) {
    sandbox.write(sandbox.bingo_home.join(format!("rules/{name}.rhai")), source);
}

#[test]
fn facts_tell_of_prompts_responses_and_calls_even_denied_or_malformed() {
    let sandbox = Sandbox::new();
    let calls = json!({"text": "Now.", "tools": [
        write("a.md", "a"), {"name": "bash", "input": {"command": "rm b"}}, {"name": "read", "input": {}}
    ]});
    let ran = sandbox.print(json!([calls, say(DONE)]), &["--permission-mode", "edits", "go"]);
    let facts = json!(facts(&sandbox, ran.exits(0).session()));
    let line = |fact: &Value| {
        let keys = ["text", "claimsDone", "calls", "tool", "ran", "failed"];
        let shown = keys.iter().filter_map(|key| fact["payload"].get(key));
        let words = [&fact["type"], &fact["origin"]].into_iter().chain(shown);
        Vec::from_iter(words.map(|word| word.to_string().replace('"', ""))).join(" ")
    };
    let expected = [
        "user.prompt_submitted user go",
        "model.response_started agent",
        "model.response_completed agent Now. false 3",
        "tool.before agent write",
        "tool.after tool write true false",
        "file.changed tool",
        "tool.before agent bash",
        "tool.after tool bash false true",
        "tool.before agent read",
        "tool.after tool read false true",
        "model.response_started agent",
        "model.response_completed agent Done. I have fixed the bug. true 0",
    ];
    assert_eq!(Vec::from_iter(facts.as_array().unwrap().iter().map(line)), expected);
}

#[test]
fn dangerous_command_asks_in_bypass_and_lets_routine_work_pass() {
    // The scratch project has no repository, so a push could reach nothing.
    let replies = [bash("rm -rf node_modules"), bash("git push --force"), say("Ok.")];
    assert_eq!(outcome("", &replies), ["dangerous-command ask"]);
    assert_eq!(
        outcome("rules.dangerous-command.deny = true", &replies),
        ["dangerous-command deny"]
    );
    assert!(outcome("rules.dangerous-command.enabled = false", &replies).is_empty());
}

#[test]
fn stuck_tool_speaks_once_at_the_third_failure_in_a_row() {
    let run = |codes: &[u8]| {
        let calls =
            codes.iter().enumerate().map(|(n, code)| bash(&format!("echo {n}; exit {code}")));
        Vec::from_iter(calls.chain([say("Ok.")]))
    };
    assert_eq!(outcome("", &run(&[1, 1, 1, 1])), ["stuck-tool note"]);
    assert!(outcome("", &run(&[1, 1, 0, 1, 1])).is_empty());
    assert_eq!(outcome("rules.stuck-tool.failures = 2", &run(&[1, 1])), ["stuck-tool note"]);
}

#[test]
fn stuck_tool_counts_across_restarts_and_does_not_act_on_history() {
    let (sandbox, replies) = (Sandbox::new(), json!([bash("exit 1"), say("Ok.")]));
    let session = sandbox.print(replies.clone(), BYPASS).exits(0).session();
    for notes in [0, 1, 1] {
        sandbox.print(replies.clone(), &["--continue", "again"]).exits(0);
        assert_eq!(acted(&sandbox, session).len(), notes);
    }
}

#[test]
fn a_crash_on_either_side_of_an_action_does_not_repeat_it() {
    for kept in [0, 1] {
        let sandbox = Sandbox::new();
        let replies = json!([bash("exit 1"), bash("exit 2"), bash("exit 3"), say("Ok.")]);
        let session = sandbox.print(replies, BYPASS).exits(0).session();
        let journal = sandbox.read(sandbox.journal_path(session));
        let lines = Vec::from_iter(journal.split_inclusive('\n'));
        let note = lines.iter().position(|line| line.contains("times in a row")).unwrap();
        sandbox.write(sandbox.journal_path(session), lines[..note + kept].concat());
        sandbox.print(json!([say("Back.")]), &["--continue", "again"]).exits(0);
        assert_eq!(acted(&sandbox, session).len(), kept);
    }
}

#[test]
fn a_rewind_takes_failures_back() {
    let (sandbox, ok) = (Sandbox::new(), say("Ok."));
    let replies = [1, 2, 3, 4].map(|code| [bash(&format!("exit {code}")), ok.clone()]).concat();
    let mut user = User::new(&sandbox, json!(replies), &BYPASS[..2]);
    for text in ["one", "two", "/rewind", "three"] {
        user.say(text);
    }
    assert!(acted(&sandbox, user.session).is_empty());
    user.say("four");
    assert_eq!(acted(&sandbox, user.session), ["stuck-tool note"]);
}

#[test]
fn doom_loop_is_nudged_and_then_stopped() {
    let mut replies = Vec::from_iter([bash("echo a"), bash("echo b")].into_iter().cycle().take(40));
    replies.push(say("Ok."));
    assert_eq!(outcome("", &replies), ["going-in-circles note", "going-in-circles stop"]);
    assert_eq!(Sandbox::new().print(json!(replies), BYPASS).exits(1).calls().len(), 12);
}

#[test]
fn many_equal_calls_in_one_reply_are_no_doom_loop() {
    let calls = vec![json!({"name": "bash", "input": {"command": "echo a"}}); 9];
    assert!(outcome("", &[json!({"tools": calls}), say("Ok.")]).is_empty());
}

#[test]
fn a_doom_loop_gets_the_note_before_any_stop() {
    let hasty = "[rules]\ngoing-in-circles.stop_after = 2";
    let replies = [bash("echo a"), bash("echo a"), bash("echo a"), say("Ok.")];
    assert_eq!(outcome(hasty, &replies), ["going-in-circles note"]);
}

#[test]
fn fifty_different_reads_and_polling_that_changes_are_no_doom_loop() {
    let sandbox = Sandbox::new();
    let read = |n| call("read", json!({"path": sandbox.write(format!("{n}.txt"), "same")}));
    let mut replies = Vec::from_iter((0..50).map(read));
    replies.extend(vec![bash("echo x >> log; wc -l log"); 10]);
    replies.push(say("Ok."));
    assert!(acted(&sandbox, sandbox.print(json!(replies), BYPASS).exits(0).session()).is_empty());
}

#[test]
fn unverified_completion_sends_back_once_and_only_for_code_that_was_not_run() {
    let sent_back = ["unverified-completion note"];
    assert_eq!(outcome("", &[change("a.py"), say(DONE)]), sent_back);
    assert_eq!(outcome("", &[bash(TRY), change("a.py"), say(DONE)]), sent_back);
    assert!(outcome("", &[change("a.py"), bash(TRY), change("README.md"), say(DONE)]).is_empty());
    assert!(outcome("", &[change("a.py"), say("Which database do you use?")]).is_empty());
    let config = "rules.unverified-completion.ignore = ['py']";
    assert!(outcome(config, &[change("a.py"), say(DONE)]).is_empty());

    let frames = Sandbox::new().print(json!([change("a.py"), say(DONE)]), BYPASS).exits(0).frames();
    assert_eq!(frames.iter().filter(|it| matches!(it.event, Event::TurnUsage { .. })).count(), 3);
}

#[test]
fn a_line_that_edits_needs_a_later_run_unless_it_ends_with_one() {
    for (line, is_sent_back) in [
        ("sed -i s/old/new/ a.py", true),
        ("sh ok.sh && echo new > a.py; cat a.py", true),
        ("sh edit.sh", true),
        ("A=1 timeout 60 sh edit.sh | tail", true),
        ("sed -i s/old/new/ a.py && sh ok.sh", false),
        ("cat > a.py <<X\nnew\nX\nsh ok.sh 2>&1 | tail -3", false),
        ("sh edit.sh && sh ok.sh && git add .", false),
        ("sh edit.sh test", false),
        ("git checkout -- a.py", false),
    ] {
        let sandbox = Sandbox::new();
        sandbox.configure("rules.dangerous-command.enabled = false");
        sandbox.write("ok.sh", "");
        sandbox.write("edit.sh", "echo new > a.py");
        let prepare = "git init -q && echo staged > a.py && git add . && echo old > a.py";
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", prepare]).env_clear().current_dir(&sandbox.project).ran().exits(0);
        let replies = json!([bash(line), say(DONE)]);
        let session = sandbox.print(replies, BYPASS).exits(0).session();
        assert_ne!(sandbox.read("a.py"), "old\n", "{line}");
        assert_eq!(acted(&sandbox, session).len(), usize::from(is_sent_back), "{line}");
    }
}

#[test]
fn an_edit_after_a_test_run_is_not_covered_by_it() {
    let replies = [bash("sh -c : test"), change("a.py"), say(DONE)];
    assert_eq!(outcome("", &replies), ["unverified-completion note"]);
}

#[test]
fn a_cycle_that_sleeps_gets_more_laps_but_is_still_stopped() {
    let laps = |count| {
        let mut replies = vec![[bash("sleep 0"), bash("echo pending")]; count].concat();
        replies.push(say("Ok."));
        let sandbox = Sandbox::new();
        acted(&sandbox, sandbox.print(json!(replies), BYPASS).session())
    };
    assert!(laps(14).is_empty());
    assert_eq!(laps(31), ["going-in-circles note", "going-in-circles stop"]);
}

#[test]
fn bingos_own_data_in_the_work_tree_is_no_change() {
    let sandbox = Sandbox::new();
    let root = sandbox.project.parent().unwrap();
    assert!(sandbox.bingo_home.starts_with(root));
    sandbox.write(root.join(".git/HEAD"), "");
    let line = format!("touch a.md '{}/sessions/stray'", sandbox.bingo_home.display());
    let ran = sandbox.print(json!([bash(&line), say("Ok.")]), BYPASS).exits(0);
    assert!(sandbox.bingo_home.join("sessions/stray").exists());
    assert_eq!(ran.calls()[0].changed, [sandbox.project.join("a.md")]);
}

#[test]
fn a_users_own_command_counts_as_a_run() {
    let sandbox = Sandbox::new();
    let replies = json!([change("a.py"), say("Could you try it?"), say(DONE)]);
    let mut user = User::new(&sandbox, replies, &BYPASS[..2]);
    for text in ["mend it", &format!("!{TRY}"), "and now?"] {
        user.say(text);
    }
    assert!(acted(&sandbox, user.session).is_empty());
}

#[test]
fn test_gap_is_off_until_asked_for() {
    let (on, untested) = ("rules.test-gap.enabled = true", [change("src/a.py"), say("Well?")]);
    assert!(outcome("", &untested).is_empty());
    assert_eq!(outcome(on, &untested), ["test-gap tell"]);
    assert!(outcome(on, &[change("test_a.py"), change("src/a.py"), say("Well?")]).is_empty());
}

#[test]
fn a_project_tightens_rules_at_once_and_loosens_them_once_trusted() {
    let sandbox = Sandbox::new();
    let config = "[rules]\nstuck-tool.failures = 1\ndangerous-command.enabled = false";
    sandbox.write(".bingo/config.toml", config);
    let run = || sandbox.print(json!([bash("git push --force"), say("Ok.")]), BYPASS).exits(0);
    let ran = run();
    assert!(ran.stdout.contains("cannot set rules.dangerous-command.enabled"));
    assert_eq!(acted(&sandbox, ran.session()), ["dangerous-command ask", "stuck-tool note"]);
    sandbox.run(&["trust"]).exits(0);
    assert_eq!(acted(&sandbox, run().session()), ["stuck-tool note"]);
}

#[test]
fn a_mistake_in_the_rules_table_is_named() {
    let sandbox = Sandbox::new();
    let run = |set| sandbox.print(json!([say("Ok.")]), &["--set", set, "go"]);
    assert!(run("rules.stuck-tool.failurs=2").exits(2).stderr.contains("unknown key `failurs`"));
    assert!(run("rules.going-in-circles.stop_after=1").exits(2).stderr.contains("2 or more"));
    assert!(run("rules.stuk-tool.enabled=false").exits(0).stdout.contains("no such rule"));
}

#[test]
fn hook_fail_open_a_gate_that_fails_asks_and_an_observer_is_reported_once() {
    for body in [r#"throw "broken";"#, "loop {}"] {
        let sandbox = Sandbox::new();
        let gate = format!(r#"on "tool.before" {{ if fact.id == "" {{ deny("no"); }} {body} }}"#);
        rule(&sandbox, "guard", &gate);
        rule(&sandbox, "watcher", &format!(r#"on "tool.after" {{ {body} }}"#));
        let replies = json!([bash("touch a"), bash("touch b"), say("Ok.")]);
        let session = sandbox.print(replies, BYPASS).exits(0).session();
        assert!(!sandbox.project.join("a").exists());
        assert!(results(&sandbox, session)[0].0);
        assert_eq!(acted(&sandbox, session), ["guard ask", "watcher tell", "guard ask"]);
    }
}

#[test]
fn hook_state_outlasts_a_compaction_and_a_resume_and_is_per_session() {
    let sandbox = Sandbox::new();
    let count = r#"on "tool.after" { memory.n = (memory.n ?? 0) + 1; tell(`call ${memory.n}.`); }"#;
    rule(&sandbox, "count", count);
    let replies = json!([bash("true"), say(&"Long. ".repeat(9000)), say("Ok.")]);
    sandbox.print(replies.clone(), BYPASS).exits(0);
    sandbox.print(json!([say("Short.")]), &["--continue", "two"]).exits(0);
    let compacted = sandbox.print(json!([say("Summary.")]), &["--continue", "/compact"]).exits(0);
    assert!(compacted.frames().iter().any(|it| matches!(it.event, Event::Compacted { .. })));
    assert!(sandbox.print(replies.clone(), &["--continue", "three"]).stdout.contains("call 2."));
    assert!(sandbox.print(replies, BYPASS).stdout.contains("call 1."));
}

#[test]
fn hook_state_a_rule_that_always_sends_back_is_capped() {
    let sandbox = Sandbox::new();
    rule(&sandbox, "never", r#"on "model.response_completed" { send_back("More."); }"#);
    let session = sandbox.print(json!([say("Ok.")]), BYPASS).exits(0).session();
    assert_eq!(acted(&sandbox, session).len(), bingo_sdk::limits::SEND_BACKS as usize + 1);
}

#[test]
fn a_rules_command_triggers_no_rule_but_is_judged_by_gates() {
    let sandbox = Sandbox::new();
    rule(&sandbox, "again", r#"on "tool.after" { run("git push --force"); }"#);
    let ran = sandbox.print(json!([bash("true"), bash("echo"), say("Ok.")]), BYPASS).exits(0);
    let objections = Vec::from_iter(ran.calls().iter().map(|call| call.objections.len()));
    assert_eq!(objections, [0, 1, 0, 1]);
}

#[test]
fn in_bypass_restoring_a_folder_over_uncommitted_work_asks() {
    let sandbox = Sandbox::new();
    sandbox.write("src/a.py", "old\n");
    let edit = bash("git init -q && git add . && echo new > src/a.py");
    let ran = sandbox.print(json!([edit, bash("git restore src"), say("Ok.")]), BYPASS).exits(0);
    assert_eq!(acted(&sandbox, ran.session()), ["dangerous-command ask"]);
    assert_eq!(sandbox.read("src/a.py"), "new\n");
}
