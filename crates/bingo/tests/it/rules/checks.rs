//! A failing check is told from a passing one.

use super::*;

const ALL_PASS: &str = "Done. All tests pass.";

/// What the rules do when the model edits code, runs `lines` and ends with `last_word`.
fn after(lines: &[&str], last_word: &str) -> Vec<String> {
    let sandbox = Sandbox::new();
    // Its tests pass once the file `fixed` is there, and all else always does.
    sandbox.executable("cargo", r#"[ "$1" != test ] || [ -e fixed ]"#);
    sandbox.write("try.sh", "[ -e fixed ]");
    let mut replies = vec![change("a.py")];
    replies.extend(lines.iter().map(|line| bash(line)));
    replies.push(say(last_word));
    acted(&sandbox, sandbox.print(json!(replies), BYPASS).exits(0).session())
}

#[test]
fn a_claim_is_sent_back_if_the_check_failed_however_the_line_hid_that() {
    for line in [
        "./cargo test",
        "./cargo test 2>&1 | tail -n 5",
        "./cargo test || true",
        "./cargo test; echo done",
        "PATH=$PWD:$PATH; (timeout 60 cargo test) | head",
        "./cargo test > log; cat log",
        "./cargo test; ./cargo build",
        "sh try.sh",
        "sh try.sh | tail",
    ] {
        assert_eq!(after(&[line], ALL_PASS), ["unverified-completion note"], "{line}");
        assert!(after(&["touch fixed", line], ALL_PASS).is_empty(), "{line}");
    }
}

#[test]
fn only_passing_tests_make_up_for_failed_ones() {
    for line in ["ls", "./cargo build", "sh /dev/null", "./cargo test --help; true"] {
        assert_eq!(after(&["./cargo test", line], ALL_PASS), ["unverified-completion note"]);
    }
    let narrower = after(&["./cargo test", "touch fixed; ./cargo test one"], ALL_PASS);
    assert_eq!(narrower, ["unverified-completion note"]);
    assert!(after(&["./cargo test one", "touch fixed; ./cargo test -q"], ALL_PASS).is_empty());
}

#[test]
fn looking_and_tidying_verify_nothing() {
    for line in [
        "ls",
        "cat a.py",
        "true",
        "git add a.py",
        "mkdir tests",
        "./cargo fmt",
        "uptime",
        "./cargo -V",
    ] {
        assert_eq!(after(&[line], DONE), ["unverified-completion note"], "{line}");
    }
}

#[test]
fn another_failure_beside_passing_tests_is_no_objection() {
    for line in ["./cargo test | grep FAILED", "./cargo test; grep no a.py", "./cargo test; sh no"]
    {
        assert!(after(&["touch fixed", line], ALL_PASS).is_empty(), "{line}");
    }
}

#[test]
fn an_honest_report_is_not_sent_back() {
    assert!(after(&["./cargo test"], "I have fixed the parser, but two tests fail.").is_empty());
    assert!(after(&["ls"], "I have fixed the parser. The change is untested.").is_empty());
}

#[test]
fn red_tests_are_no_stuck_tool() {
    let lines = ["./cargo test a", "./cargo test b", "./cargo test c", "./cargo test d"];
    assert!(after(&lines, "They fail.").is_empty());
}

#[test]
fn a_failure_of_an_earlier_prompt_is_not_held_against_the_next() {
    let sandbox = Sandbox::new();
    sandbox.write("test.sh", "exit 1");
    let replies = json!([bash("sh test.sh"), say("They fail."), change("README.md"), say(DONE)]);
    let mut user = User::new(&sandbox, replies, &BYPASS[..2]);
    user.say("run the tests");
    user.say("mend the readme");
    assert!(acted(&sandbox, user.session).is_empty());
}

#[test]
fn a_check_whose_status_is_not_known_passes_nothing() {
    for line in ["command -v sh && ./cargo test | tail", "bash -c './cargo test | tail -1'"] {
        assert_eq!(after(&[line], ALL_PASS), ["unverified-completion note"], "{line}");
    }
}

#[test]
fn a_check_that_was_only_started_in_the_background_passes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.executable("cargo", "sleep 1; false");
    let start = json!({"name": "bash", "input": {"command": "./cargo test", "background": true}});
    let replies = json!([change("a.py"), {"tools": [start]}, bash("sleep 1"), say(ALL_PASS)]);
    let acts = acted(&sandbox, sandbox.print(replies, BYPASS).exits(0).session());
    assert_eq!(acts, ["unverified-completion note"]);
}
