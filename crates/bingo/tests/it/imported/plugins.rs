use std::process::Command;

use serde_json::{Value, json};

use super::{BYPASS, HI, call, failures, request_for};
use crate::goals::{says, write};
use crate::support::{Run, Sandbox, fold};

#[test]
fn a_new_plugin_works_and_keeps_state_over_json_rpc() {
    let sandbox = Sandbox::new();
    sandbox.run(&["plugin", "new", "mine"]).exits(0);
    assert!(
        sandbox
            .run(&["plugin", "add", "mine"])
            .exits(2)
            .stdout
            .contains("runs on PostToolUse Edit|Write")
    );
    sandbox.run(&["plugin", "add", "mine", "--yes"]).exits(0);
    sandbox.run(&["plugin", "add", "mine", "--yes"]).exits(2);
    let ran = sandbox
        .print(json!([write("a", "ALPHA"), write("b", "y"), says("Done.")]), &BYPASS)
        .exits(0);
    let state = fold(&ran.frames())
        .extension::<Value>("mine", "edits")
        .unwrap_or_else(|| panic!("{}", ran.stderr));
    assert_eq!(state["view"]["text"], "Edits so far: 2");
    assert!(request_for(&sandbox, &HI, &["/mine:explain a"]).contains("ALPHA"));
    sandbox.run(&["plugin", "remove", "mine"]).exits(0);
    sandbox.print(json!([says("Hi.")]), &["/mine:explain a"]).exits(2);
}

#[test]
fn an_entry_of_a_marketplace_is_pinned_until_it_is_updated() {
    let sandbox = Sandbox::new();
    let entries =
        json!({"plugins": [{"name": "tools", "source": "./p"}, {"name": "out", "source": "../"}]});
    sandbox.write("market/.claude-plugin/marketplace.json", entries.to_string());
    let server =
        json!({"m": {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/mock.py", "plain"]}});
    sandbox.write("market/p/.mcp.json", server.to_string());
    sandbox.write("market/p/mock.py", include_str!("../mcp/mock.py"));
    sandbox.write("market/p/agents/helper.md", "---\ndescription: Helps\n---\nx");
    let commit = |text: &str| {
        sandbox.write("market/p/commands/hi.md", text);
        let line =
            "git init -q; git add -A; git -c user.name=a -c user.email=a@a.test commit -qm a";
        Command::new("sh")
            .args(["-c", line])
            .current_dir(sandbox.project.join("market"))
            .ran()
            .exits(0);
    };
    commit("FIRST");
    let url = format!("file://{}", sandbox.project.join("market").display());
    assert!(sandbox.run(&["plugin", "add", &url, "-y"]).exits(2).stderr.contains("tools, out"));
    assert!(
        sandbox
            .run(&["plugin", "add", &url, "out", "-y"])
            .exits(2)
            .stderr
            .contains("not in the plugin's folder")
    );
    sandbox.run(&["plugin", "add", &url, "tools", "-y"]).exits(0);
    assert!(sandbox.run(&["plugin", "list"]).exits(0).stdout.contains(" at "));
    let ran = sandbox
        .print(json!([call("mcp__plugin_tools_m__echo", json!({})), says("Done.")]), &BYPASS)
        .exits(0);
    assert_eq!(failures(&ran), [false]);

    commit("SECOND");
    let request = request_for(&sandbox, &HI, &["/tools:hi"]);
    assert!(request.contains("FIRST") && request.contains("tools:helper"));
    sandbox.run(&["plugin", "update", "tools", "-y"]).exits(0);
    assert!(request_for(&sandbox, &HI, &["/hi"]).contains("SECOND"));
}

#[test]
fn a_plugin_whose_paths_leave_its_folder_is_refused() {
    for manifest in [
        json!({"name": "../up"}),
        json!({"name": "a", "commands": "../"}),
        json!({"name": "a", "hooks": ["/"]}),
        json!({"name": "link"}),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("p/.claude-plugin/plugin.json", manifest.to_string());
        if manifest["name"] == "link" {
            std::os::unix::fs::symlink(
                sandbox.write("private", "x"),
                sandbox.project.join("p/a.md"),
            )
            .unwrap();
        }
        sandbox.run(&["plugin", "add", "p", "--yes"]).exits(2);
        assert!(sandbox.run(&["plugin", "list"]).exits(0).stdout.starts_with("No plugin"));
    }
}
