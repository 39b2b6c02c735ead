//! The recipes of the manual, as they stand there.

use std::process::Command;

use serde_json::json;

use super::{goal_of, says, write};
use crate::support::rpc::eventually;
use crate::support::{Ran, Run, Sandbox, program};

fn run_recipe(heading: &str, sandbox: &Sandbox, replies: serde_json::Value) -> Ran {
    let manual = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/guides/unattended.md"
    ))
    .unwrap();
    let recipe = manual
        .split_once(heading)
        .unwrap()
        .1
        .split("```")
        .nth(1)
        .unwrap()
        .strip_prefix("sh")
        .unwrap();
    sandbox.executable("test.sh", "grep -q fixed code.txt");
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-ec", recipe])
        .current_dir(&sandbox.project)
        .env_clear()
        .stdin(std::process::Stdio::null());
    shell.envs(sandbox.bingo().get_envs().map(|(name, value)| (name, value.unwrap())));
    let path = format!("{}:/usr/bin:/bin", program().parent().unwrap().display());
    shell.env("PATH", path).env("BINGO_MODEL", sandbox.script(replies)).ran()
}

#[test]
fn an_overnight_task() {
    let sandbox = Sandbox::new();
    run_recipe(
        "## An overnight task",
        &sandbox,
        json!([write("code.txt", "fixed"), says("Fixed.")]),
    )
    .exits(0);
    eventually(|| (goal_of(&sandbox)["status"] == "met").then_some(()));
}

#[test]
fn a_step_in_a_ci_job() {
    let sandbox = Sandbox::new();
    let replies = json!([write("code.txt", "fixed"), says(r#"{"cause": "a typo"}"#)]);
    run_recipe("## A step in a CI job", &sandbox, replies).exits(0);
    let result: serde_json::Value = serde_json::from_str(&sandbox.read("result.json")).unwrap();
    assert_eq!(result["structured"], json!({"cause": "a typo"}));
    run_recipe("## A step in a CI job", &Sandbox::new(), json!([says(r#"{"cause": "none"}"#)]))
        .exits(1);
}
