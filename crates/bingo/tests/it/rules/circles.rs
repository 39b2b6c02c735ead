//! Circles that fresh ids, times or different inputs would hide.

use super::*;

/// How many calls the model gets to make before it is stopped.
fn calls_until_stopped(replies: Value) -> usize {
    let sandbox = Sandbox::new();
    let root = sandbox.print(replies, BYPASS).exits(1).session();
    let acts = acted(&sandbox, root);
    assert_eq!(acts.last().unwrap(), "going-in-circles stop");
    assert!(acts.contains(&"going-in-circles note".into()), "{acts:?}");
    results(&sandbox, root).len()
}

#[test]
fn the_same_sub_agent_again_and_again_is_a_circle() {
    let again = call("agent", json!({"prompt": "errand"}));
    assert_eq!(calls_until_stopped(json!([again, when("errand", say("No luck."))])), 6);
}

#[test]
fn job_ids_times_and_durations_hide_no_circle() {
    let job = call("bash", json!({"command": "echo up; tail -f /dev/null", "background": true}));
    assert_eq!(calls_until_stopped(json!([job])), 6);
    for line in ["date +%T.%s", "echo took 0.$RANDOM s", "time ls"] {
        assert_eq!(calls_until_stopped(json!([bash(line)])), 6, "{line}");
    }
}

#[test]
fn calls_that_differ_and_all_fail_are_stopped() {
    let commands = (0..99).map(|n| bash(&format!("exit {}", n + 1)));
    assert_eq!(calls_until_stopped(commands.collect()), 24);
    let mixed = (0..99).map(|n| call(["read", "nope"][n % 2], json!({"path": format!("{n}.txt")})));
    assert_eq!(calls_until_stopped(mixed.collect()), 24);
}

#[test]
fn failures_with_a_success_between_them_or_in_one_reply_are_not() {
    let missing = |n| json!({"name": "read", "input": {"path": format!("{n}.txt")}});
    let mut replies = vec![json!({"tools": Vec::from_iter((0..40).map(missing))})];
    for n in 0..40 {
        replies.push(if n % 10 == 0 {
            bash(&format!("echo {n}"))
        } else {
            json!({"tools": [missing(n)]})
        });
    }
    replies.push(say("Ok."));
    let sandbox = Sandbox::new();
    let acts = acted(&sandbox, sandbox.print(json!(replies), BYPASS).exits(0).session());
    assert!(acts.iter().all(|act| act == "stuck-tool note"), "{acts:?}");
}
