//! Agents that are defined in files.

use bingo_sdk::{ContextView, SessionState};

use super::*;

/// Has the agent `name` try to write a file.
fn start(sandbox: &Sandbox, name: &str) -> (String, SessionState) {
    let replies = json!([call("agent", json!({"prompt": "job A", "name": name})), {"text": "Ok."},
        {"when": "job A", "tools": [write("x", "1")]}, {"when": "job A", "text": "Done."}]);
    let ran = sandbox.print(replies, &["go"]).exits(0);
    (ran.stdout, fold(&stored(sandbox, *sandbox.sessions().last().unwrap())))
}

#[test]
fn a_file_for_claude_code_gives_a_prompt_and_tools_but_no_permission() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/agents/c.md", "---\nname: checker\ndescription: Far\n---\n");
    sandbox.write(".claude/agents/b.md", "\u{feff}---\r\nname: Checker\r\ndescription: Use for: reviews\r\n\
        tools: Read, Grep, Write, WebSearch\r\nmodel: sonnet\r\npermissionMode: bypassPermissions\r\n---\r\nBe strict.\r\n");
    let (output, child) = start(&sandbox, "CHECKER");
    assert!(output.contains("b.md names tools that this session lacks: WebSearch;"), "{output}");
    let root = stored(&sandbox, child.summary.parent.unwrap().session);
    let system = ContextView::fold(&root).system();
    assert!(system.contains("- Checker: Use for: reviews") && !system.contains("Far"));

    let context = ContextView::fold(&stored(&sandbox, child.summary.id));
    assert!(context.system().ends_with("Be strict."));
    assert_eq!(
        Vec::from_iter(context.tools().iter().map(|it| &*it.name)),
        ["read", "write", "grep"]
    );
    assert_eq!(child.summary.model, fold(&root).summary.model);
    assert!(!sandbox.project.join("x").exists());
}

#[test]
fn only_the_users_own_file_may_name_another_provider() {
    let sandbox = Sandbox::new();
    let file = "---\ndescription: d\nmodel: elsewhere/big\n---\n";
    sandbox.write(".bingo/agents/theirs.md", file);
    sandbox.write(sandbox.bingo_home.join("agents/mine.md"), file);
    let (output, child) = start(&sandbox, "theirs");
    assert!(output.contains("theirs.md names another provider"));
    assert!(child.summary.parent.is_some() && child.summary.model.unwrap().starts_with("script/"));
    assert!(start(&sandbox, "mine").0.contains("there is no provider `elsewhere`"));
    assert!(start(&sandbox, "nobody").0.contains("use one of theirs, mine"));
}

#[test]
fn a_file_in_a_subfolder_counts_and_bash_brings_job() {
    let sandbox = Sandbox::new();
    let file =
        sandbox.write(".claude/agents/x/a.md", "---\ndescription: d\ntools: Read, Bash\n---");
    std::os::unix::fs::symlink("..", file.with_file_name("circle")).unwrap();
    let (output, child) = start(&sandbox, "a");
    assert_eq!(child.config.toolset.as_deref().unwrap(), ["read", "bash", "job"]);
    assert!(output.contains("circle: it links to a folder"));
}

/// Whether each call of an agent with these `fields` failed, in a session whose mode is `mode`.
fn failures(sandbox: &Sandbox, fields: &str, mode: &str, calls: &[Value]) -> Vec<bool> {
    sandbox.write(".claude/agents/a.md", format!("---\ndescription: d\n{fields}\n---\n"));
    let mut replies = vec![call("agent", json!({"prompt": "job A", "name": "a"}))];
    replies.push(json!({"text": "Ok."}));
    replies.extend(calls.iter().map(|call| json!({"when": "job A", "tools": [call]})));
    replies.push(json!({"when": "job A", "text": "Done."}));
    sandbox.print(replies.into(), &["--permission-mode", mode, "go"]).exits(0);
    let results = results(sandbox, *sandbox.sessions().last().unwrap());
    results.into_iter().map(|(failed, _)| failed).collect()
}

#[test]
fn a_pattern_in_a_list_of_tools_is_all_that_the_tool_may_do() {
    let sandbox = Sandbox::new();
    sandbox.write("src/a", "1");
    sandbox.write("b", "2");
    let read = |path| json!({"name": "read", "input": {"path": path}});
    let lines = ["git diff --no-index b b", "ls", "echo 1 > x", "git diff --no-index b b > x"];
    let tools = "tools: Read, Bash(git diff:*)";
    let calls = lines.map(crate::support::bash);
    assert_eq!(failures(&sandbox, tools, "edits", &calls), [false, true, true, true]);

    let reads = [read("src/a"), read("b")];
    assert_eq!(failures(&sandbox, "tools: Read(src/**)", "bypass", &reads), [false, true]);
    let calls = ["ls", "touch x"].map(crate::support::bash);
    let never = "disallowedTools: Bash(touch:*)";
    assert_eq!(failures(&sandbox, never, "bypass", &calls), [false, true]);
    assert_eq!(failures(&sandbox, "permissionMode: “plan”", "bypass", &calls), [false, true]);
    assert!(!sandbox.project.join("x").exists());
}

#[test]
fn an_agent_whose_limit_cannot_be_read_does_not_start_and_that_is_said() {
    for field in ["permissionMode: read-only", "disalowedTools: Write", "tools: Bash(git diff"] {
        let sandbox = Sandbox::new();
        let file =
            sandbox.write(".claude/agents/a.md", format!("---\ndescription: d\n{field}\n---"));
        let (output, last) = start(&sandbox, "a");
        assert!(output.contains(&format!("cannot use {}", file.display())), "{output}");
        assert!(last.summary.parent.is_none());
    }
}
