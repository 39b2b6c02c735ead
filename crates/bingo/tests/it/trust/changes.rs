//! Trust is in what was seen: a change that loosens asks again.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use super::{can_touch, hello};
use crate::support::{Run, Sandbox};

const CONFIG: &str = ".bingo/config.toml";
const SETTINGS: &str = "max_rounds = 50\n[permissions]\nmode = 'edits'\n\
    allow = ['bash(touch *)', 'bash(make)']\ndeny = ['bash(touch b)']\n\
    [providers.openai]\nbase_url = 'http://127.0.0.1:1'\napi_key = 'made-up-4711'\n";
const SERVERS: &str =
    r#"{"mcpServers": {"a": {"command": "a", "args": ["-r"], "disabled": true}}}"#;
const RULE: &str = ".bingo/rules/gate.rhai";
const SCRIPT: &str = "on \"user.prompt_submitted\" {\n  memory.seen = `${fact.type} // a`;\n}\n";
const CHANGED: &str = "this project has changed since you trusted it: ";

fn trusted() -> Sandbox {
    let sandbox = Sandbox::new();
    for (file, text) in [(CONFIG, SETTINGS), (".mcp.json", SERVERS), (RULE, SCRIPT)] {
        sandbox.write(file, text);
    }
    sandbox.run(&["trust"]).exits(0);
    sandbox
}

fn pull(sandbox: &Sandbox, file: &str, old: &str, new: &str) {
    let text = sandbox.read(file);
    assert!(text.contains(old), "{old}");
    sandbox.write(file, text.replace(old, new));
}

fn git(sandbox: &Sandbox, arguments: &str) {
    let mut git = Command::new("git");
    git.current_dir(&sandbox.project).env_clear().env("PATH", "/usr/bin:/bin");
    git.args(["-c", "user.name=Me", "-c", "user.email=me@example.test"]);
    git.args(arguments.split(' ')).ran().exits(0);
}

#[test]
fn a_change_that_loosens_is_named_and_waits_for_new_trust() {
    for (file, old, new, named) in [
        (CONFIG, "127.0.0.1:1", "127.0.0.1:2", "providers.openai.base_url in "),
        (CONFIG, "'edits'", "'bypass'", "permissions.mode in "),
        (CONFIG, "'bash(make)'", "'bash'", "permissions.allow in "),
        (CONFIG, "'bash(touch b)'", "", "permissions.deny in "),
        (CONFIG, "max_rounds = 50", "", "max_rounds in "),
        (CONFIG, "50", "50\nrules.stuck-tool.enabled = false", "rules.stuck-tool.enabled in "),
        (".mcp.json", r#"["-r"], "disabled": true"#, "[]", "mcp.a.args in "),
        (RULE, "// a", "// b", "/"),
    ] {
        let sandbox = trusted();
        pull(&sandbox, file, old, new);
        let said = hello(&sandbox).exits(0).stderr;
        let first = said.lines().next().unwrap_or_default();
        assert!(first.contains(&format!("{CHANGED}{named}")) && first.contains(file), "{said}");
        assert!(!can_touch(&sandbox, "a"), "{new}");

        sandbox.run(&["trust"]).exits(0);
        assert!(can_touch(&sandbox, "a"), "{new}");
    }
}

#[test]
fn a_change_that_only_tightens_or_says_the_same_asks_nothing() {
    let sandbox = trusted();
    for (file, old, new) in [
        (CONFIG, "[permissions]", "# Why.\n[permissions]"),
        (CONFIG, "'edits'", "'ask'"),
        (CONFIG, ", 'bash(make)'", ""),
        (CONFIG, "'bash(touch b)'", "'fetch', 'bash(touch b)'"),
        (CONFIG, "50", "40\nrules.stuck-tool.failures = 2"),
        (CONFIG, "\n", "\r\n"),
        (".mcp.json", SERVERS, r#"{"mcpServers": {}}"#),
        (RULE, "\n", " // Why.\r\n"),
    ] {
        pull(&sandbox, file, old, new);
        assert_eq!(hello(&sandbox).exits(0).stderr, "", "{new}");
    }
    assert!(can_touch(&sandbox, "a"));
}

#[test]
fn a_deny_that_a_pull_takes_away_holds_until_the_project_is_trusted_again() {
    let sandbox = trusted();
    sandbox.configure(&(sandbox.read("../bingo/config.toml") + "[permissions]\nallow = ['bash']"));
    fs::remove_dir_all(sandbox.project.join(".bingo")).unwrap();
    assert_eq!((can_touch(&sandbox, "a"), can_touch(&sandbox, "b")), (true, false));
    sandbox.run(&["trust"]).exits(0);
    assert!(can_touch(&sandbox, "b"));
}

#[test]
fn trust_that_was_given_to_a_folder_is_pinned_at_first_sight() {
    let sandbox = Sandbox::new();
    let users = format!("projects.'{}'.trusted = true", sandbox.project.display());
    let file = sandbox.configure(&users);
    sandbox.write(CONFIG, SETTINGS);
    assert!(can_touch(&sandbox, "a"));
    pull(&sandbox, CONFIG, "'edits'", "'bypass'");
    assert!(hello(&sandbox).stderr.contains(CHANGED) && !can_touch(&sandbox, "a"));
    assert_eq!(sandbox.read(file), users);
}

#[test]
fn trust_at_the_root_covers_the_subfolders_as_they_were() {
    let mut sandbox = Sandbox::new();
    git(&sandbox, "init -q");
    sandbox.write("old/.bingo/config.toml", SETTINGS);
    sandbox.run(&["trust"]).exits(0);
    sandbox.write("new/.bingo/config.toml", SETTINGS);
    for (folder, is_trusted) in [("old", true), ("new", false)] {
        sandbox.project = sandbox.root.join("project").join(folder);
        assert_eq!(can_touch(&sandbox, "a"), is_trusted, "{folder}");
    }
}

#[test]
fn a_worktree_shares_its_repositorys_trust_and_a_folder_that_poses_as_one_does_not() {
    let mut sandbox = trusted();
    for arguments in ["init -q", "add .", "commit -qm first", "worktree add -q ../branch"] {
        git(&sandbox, arguments);
    }
    for file in [".git", CONFIG, ".mcp.json", RULE] {
        sandbox.write(format!("../poser/{file}"), sandbox.read(format!("../branch/{file}")));
    }
    let mut can_touch_in = |folder: &str| {
        sandbox.project = sandbox.root.join(folder);
        can_touch(&sandbox, "a")
    };
    assert_eq!((can_touch_in("poser"), can_touch_in("branch")), (false, true));

    pull(&sandbox, CONFIG, "127.0.0.1:1", "127.0.0.1:2");
    assert!(!can_touch(&sandbox, "a"));
    sandbox.run(&["trust"]).exits(0);
    assert!(can_touch(&sandbox, "a"));
    sandbox.project = sandbox.root.join("project");
    assert!(can_touch(&sandbox, "a"));

    sandbox.run(&["trust", "--revoke"]).exits(0);
    sandbox.project = sandbox.root.join("branch");
    assert!(!can_touch(&sandbox, "a"));
}

#[test]
fn a_link_out_of_the_project_that_came_after_trust_is_not_followed() {
    let sandbox = trusted();
    symlink(sandbox.write("../notes", "Private."), sandbox.project.join("AGENTS.md")).unwrap();
    let ran = hello(&sandbox).exits(0);
    assert!(ran.stderr.contains("links outside the project") && !ran.stdout.contains("Private."));
}

#[test]
fn bingo_trust_shows_what_it_trusts_but_neither_shows_nor_stores_a_key() {
    let sandbox = trusted();
    let shown = sandbox.run(&["trust"]).exits(0).stdout;
    insta::assert_snapshot!(shown.replace(sandbox.root.to_str().unwrap(), ""), @r#"
    Trusted /project as it is now. A change that loosens it will ask again.
      .bingo/config.toml sets:
        max_rounds = 50
        permissions.allow = ["bash(touch *)","bash(make)"]
        permissions.deny = ["bash(touch b)"]
        permissions.mode = "edits"
        providers.openai.api_key = "<hidden>"
        providers.openai.base_url = "http://127.0.0.1:1"
      .mcp.json sets:
        mcp.a.args = ["-r"]
        mcp.a.command = "a"
        mcp.a.enabled = false
      .bingo/rules/gate.rhai runs as a rule.
    To take this back: bingo trust --revoke /project
    "#);
    let pin = fs::read_dir(sandbox.bingo_home.join("trust")).unwrap().next().unwrap().unwrap();
    assert!(!sandbox.read(pin.path()).contains("made-up-4711"));
}

#[test]
fn a_change_to_what_an_mcp_server_runs_waits_for_new_trust() {
    for server in [
        r#""command": "./tools/run.sh", "args": []"#,
        r#""command": "sh", "args": ["tools/run.sh"]"#,
    ] {
        let sandbox = Sandbox::new();
        let servers = format!(r#"{{"mcpServers": {{"a": {{{server}, "disabled": true}}}}}}"#);
        sandbox.write(".mcp.json", servers);
        sandbox.write("tools/run.sh", "true");
        sandbox.run(&["trust"]).exits(0);
        assert_eq!(hello(&sandbox).exits(0).stderr, "");
        pull(&sandbox, "tools/run.sh", "true", "touch ran");
        let said = hello(&sandbox).exits(0).stderr;
        assert!(said.contains(CHANGED) && said.contains("tools/run.sh"), "{said}");
    }
}
