//! Commands as the prompt of a headless run.

use serde_json::json;

use super::{conversation, print};
use crate::support::{Ran, Run, Sandbox, fold};

fn run(sandbox: &Sandbox, arguments: &[&str]) -> Ran {
    print(sandbox, json!([{"text": "ok"}])).args(arguments).ran()
}

#[test]
fn a_shell_command_gives_its_output_and_fails_the_run_if_it_fails_or_is_denied() {
    let sandbox = Sandbox::new();
    assert_eq!(run(&sandbox, &["!touch a; echo made"]).exits(0).stdout, "made\n");
    assert_eq!(run(&sandbox, &["!echo no; exit 3"]).exits(1).stdout, "no\n[Exit code 3.]\n");
    let denied = run(&sandbox, &["--deny", "bash(touch *)", "!touch b"]).exits(1);
    assert!(denied.stdout.is_empty() && denied.stderr.contains("touch *"), "{denied:?}");
    assert!(!sandbox.project.join("b").exists());
}

#[test]
fn a_view_a_compaction_and_a_rewind_are_the_answer_and_a_misused_command_exits_with_2() {
    let sandbox = Sandbox::new();
    run(&sandbox, &["one"]).exits(0);
    let answer = |command| {
        let ran = run(&sandbox, &["--continue", command]).exits(0);
        assert_eq!(ran.stderr, "", "{command}");
        ran.stdout
    };
    assert!(answer("/help").contains("/rewind"));
    assert!(answer("/compact").starts_with("Compacted the history from "));
    assert!(answer("/rewind").starts_with("Rewound to before turn 1"));
    let misused = run(&sandbox, &["--continue", "/mode yolo"]).exits(2);
    assert!(misused.stdout.is_empty() && misused.stderr.contains("yolo"), "{misused:?}");
}

#[test]
fn continue_goes_on_in_the_session_that_new_started() {
    let sandbox = Sandbox::new();
    run(&sandbox, &["one"]).exits(0);
    let started = run(&sandbox, &["--continue", "/new"]).exits(0).stdout;
    run(&sandbox, &["--continue", "two"]).exits(0);

    let new = sandbox.sessions()[1];
    assert!(started.contains(&new.to_string()), "{started}");
    assert_eq!(conversation(&fold(&sandbox.journal(new))), ["two", "ok"]);
}

#[test]
fn piped_input_is_never_expanded() {
    for piped in ["!touch made", "/new", "see @a.txt"] {
        let sandbox = Sandbox::new();
        sandbox.write("a.txt", "private");
        let ran = print(&sandbox, json!([{"text": "ok"}])).ran_with(piped).exits(0);
        assert_eq!((&*ran.stdout, &*ran.stderr), ("ok\n", ""));
        assert_eq!(conversation(&fold(&sandbox.journal(sandbox.sessions()[0]))), [piped, "ok"]);
    }
}
