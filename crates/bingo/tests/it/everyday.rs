//! Tools that meet the model halfway, and commands and rules that spare the person a step.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use bingo_sdk::Remedy;
use serde_json::{Value, json};

use crate::support::server::Block::Call;
use crate::support::server::{Server, Wire, print};
use crate::support::{Ran, Run, Sandbox, bash};

fn call(name: &str, input: Value) -> Value {
    json!({"name": name, "input": input})
}

/// Makes each call in a round of its own.
fn run(sandbox: &Sandbox, mode: &str, calls: &[Value]) -> Ran {
    let replies =
        calls.iter().map(|call| json!({"tools": [call]})).chain([json!({"text": "Over."})]);
    // A model of such a name has `apply_patch` too.
    let script =
        sandbox.write(sandbox.root.join("gpt-5.json"), Value::from_iter(replies).to_string());
    print(sandbox, &format!("script/{}", script.display()))
        .args(["--permission-mode", mode, "go"])
        .ran()
        .exits(0)
}

fn command(sandbox: &Sandbox, text: &str) -> Ran {
    sandbox.run(&["-p", "-c", text])
}

fn patch(body: &str) -> Value {
    call("apply_patch", json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch")}))
}

/// Gives each call the word of `length` bytes that starts with `mark` in the request before it.
fn converse(mark: &'static str, length: usize, calls: Vec<Value>) -> Vec<(bool, String)> {
    let (sandbox, wire) = (Sandbox::new(), Wire::Chat);
    let server = Server::answering(move |round, request| {
        let Some(call) = calls.get(round) else { return wire.says("Over.") };
        let history = request.body["messages"].to_string();
        let word = history.find(mark).map_or("", |at| &history[at + mark.len()..][..length]);
        wire.reply(&[Call(
            call["name"].as_str().unwrap(),
            &call["input"].to_string().replace("WORD", word),
        )])
    });
    wire.bingo(&sandbox, &server.url)
        .args(["--permission-mode", "bypass", "go"])
        .ran()
        .exits(0)
        .results()
}

#[test]
fn long_output_is_short_at_first_and_can_be_read_and_searched_without_another_run() {
    let calls = vec![
        bash("seq 60000"),
        call("read", json!({"path": "WORD", "offset": 30000, "limit": 1})),
        call("grep", json!({"path": "WORD", "pattern": "^31337$"})),
        call("read", json!({"path": "output:0000000"})),
    ];
    let results = converse("on the path ", 14, calls);
    assert!(results[0].1.len() < 9000 && results[0].1.ends_with("60000\n"));
    assert!(results[1].1.starts_with("30000\t30000\n"), "{results:?}");
    assert!(results[2].1.ends_with(":31337:31337\n"));
    assert!(results[3].0 && results[3].1.contains("has no output:0000000"));
}

#[test]
fn a_background_command_takes_input_and_the_end_of_it() {
    let calls = vec![
        call(
            "bash",
            json!({"command": "while read -r line; do echo got $line; done; echo bye", "background": true}),
        ),
        call("job", json!({"id": "WORD", "input": "one\n"})),
        call("job", json!({"id": "WORD", "close_input": true, "wait_s": 30})),
    ];
    let results = converse("background with id ", 6, calls);
    let printed = results[1].1.clone() + &results[2].1;
    assert!(
        printed.starts_with("got one\n")
            && printed.contains("bye\n")
            && printed.ends_with("Exit code 0.]"),
        "{printed}"
    );
}

#[test]
fn redraws_and_colours_are_resolved_and_other_characters_stay() {
    let line =
        r"for n in $(seq 3000); do printf '\r\033[32m%s\033[0m' $n; done; printf '\na\tb\a\r\n'";
    let results = run(&Sandbox::new(), "bypass", &[bash(line)]).results();
    assert_eq!(results[0].1, "3000\na\tb\x07\r\n[Left out: 2999 lines that a CR drew over.]");
}

#[test]
fn slips_with_one_meaning_are_taken_and_are_judged_as_what_they_mean() {
    let sandbox = Sandbox::new();
    sandbox.write("web app/a", "one\ntwo\n");
    sandbox.configure("permissions.deny = ['bash(rm *)']");
    let ran = run(
        &sandbox,
        "bypass",
        &[
            call("read", json!({"file_path": "web app/a", "offset": "2"})),
            call(
                "bash",
                json!({"cmd": "true; cat a", "workdir": "web app", "timeout": 120000, "description": "Show it"}),
            ),
            call("bash", json!({"cmd": "rm a", "cwd": "web app"})),
            call("read", json!({"path": "web app/a", "file_path": "b"})),
            call("bash", json!({"command": "ls", "cwd": "nowhere"})),
        ],
    );
    let results = ran.results();
    assert_eq!(results[..2], [(false, "2\ttwo\n".into()), (false, "one\ntwo\n".into())]);
    assert_eq!(ran.calls()[1].input["timeout_s"], 120);
    assert!(
        results[2].1.starts_with("Denied") && results[3].1.contains("unknown field `file_path`")
    );
    assert_eq!(results[4].1, "Not run: the cwd nowhere is not a folder.");
}

#[test]
fn edits_in_several_files_apply_whole_or_not_at_all_and_are_undone_together() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "one\n");
    sandbox.write("b", "start\n\tindented\u{a0}text\n");
    let edits = |old: &str| {
        call(
            "edit",
            json!({"path": "a", "edits": [
                {"old_string": "one", "new_string": "two"},
                {"old_string": "two", "new_string": "three"},
                {"path": "b", "old_string": old, "new_string": "new"},
            ]}),
        )
    };

    let miss = run(&sandbox, "ask", &[edits("start\n    indented text")]);
    let (_, why) = &miss.results()[0];
    assert!(
        why.starts_with("Edit 3 of 3 fails")
            && why.ends_with(
                r"Line 2 has `\tindented\u{a0}text` where you have `    indented text`."
            ),
        "{why}"
    );
    assert!(!miss.stdout.contains("interactionOpened") && sandbox.read("a") == "one\n");

    let asked = run(&sandbox, "ask", &[edits("start")]).stdout;
    assert!(asked.contains("Change 2 files") && asked.contains(r"+three\n--- b"), "{asked}");

    run(&sandbox, "edits", &[edits("start")]);
    assert_eq!((sandbox.read("a"), &sandbox.read("b")[..3]), ("three\n".into(), "new"));
    command(&sandbox, "/undo").exits(0);
    assert_eq!((sandbox.read("a"), &sandbox.read("b")[..5]), ("one\n".into(), "start"));
}

#[test]
fn a_patch_adds_updates_moves_and_deletes_and_is_undone() {
    let sandbox = Sandbox::new();
    let source = "\u{feff}def a():\r\n    return 1\r\ndef b():\r\n    return 1";
    fs::set_permissions(sandbox.write("old.py", source), fs::Permissions::from_mode(0o755))
        .unwrap();
    sandbox.write("gone", "x\n");
    let whole = |anchor| {
        patch(&format!(
            "*** Add File: docs/new\n+hello\n*** Delete File: gone\n*** Update File: old.py\n*** Move to: new.py\n@@{anchor}\n-    return 1\n+    return 2"
        ))
    };

    let results = run(
        &sandbox,
        "edits",
        &[whole(""), whole(" def c():"), patch("*** Update File: gone\nx"), whole(" def b():")],
    )
    .results();
    assert!(
        results[0].1.contains("at lines 2 and 4")
            && results[1].1.contains("does not match")
            && results[2].1.starts_with("Line 3 of"),
        "{results:?}"
    );
    assert!(!results[3].0, "{results:?}");
    assert_eq!(
        sandbox.read("new.py"),
        "\u{feff}def a():\r\n    return 1\r\ndef b():\r\n    return 2"
    );
    assert_eq!(
        fs::metadata(sandbox.project.join("new.py")).unwrap().permissions().mode() & 0o777,
        0o755
    );
    assert_eq!(sandbox.read("docs/new"), "hello\n");
    let exists = |name| sandbox.project.join(name).exists();
    assert!(!exists("gone") && !exists("old.py"));

    command(&sandbox, "/undo").exits(0);
    assert_eq!((sandbox.read("old.py"), sandbox.read("gone")), (source.into(), "x\n".into()));
    assert!(!exists("new.py") && !exists("docs/new"));
}

#[test]
fn what_guards_an_edit_guards_each_file_of_a_batch_and_of_a_patch() {
    let sandbox = Sandbox::new();
    for name in ["open", "locked", ".env"] {
        sandbox.write(name, "old\n");
    }
    let hook = json!({"type": "command", "command": r#"! grep -q '"file_path":"[^"]*/locked"' || exit 2"#});
    sandbox.write(
        sandbox.home.join(".claude/settings.json"),
        json!({"hooks": {"PreToolUse": [{"matcher": "Edit", "hooks": [hook]}]}}).to_string(),
    );
    let edit = |path| json!({"path": path, "old_string": "old", "new_string": "new"});
    let calls = [
        call("edit", json!({"edits": [edit("open"), edit("locked")]})),
        patch("*** Delete File: open\n*** Delete File: locked"),
        patch("*** Update File: .env\n*** Move to: shown"),
    ];
    assert!(run(&sandbox, "edits", &calls).calls().iter().all(|call| call.denial.is_some()));

    sandbox.configure("permissions.deny = ['tool(edit)']");
    assert!(run(&sandbox, "bypass", &[patch("*** Delete File: open")]).calls()[0].denial.is_some());
    assert_eq!([sandbox.read("open"), sandbox.read("locked")], ["old\n"; 2]);
}

#[test]
fn brackets_missing_paths_line_ends_and_a_formatter_cost_no_extra_round() {
    let sandbox = Sandbox::new();
    sandbox.write("app/[post-id]/page.tsx", "a\r\nb\r\n");
    let path = "app/[post-id]/page.tsx";
    let results = run(&sandbox, "bypass", &[
        call("glob", json!({"pattern": "app/[post-id]/*.tsx"})),
        call("read", json!({"path": "app/Page.ts"})),
        call("edit", json!({"path": path, "old_string": "\r\n", "new_string": "\n", "replace_all": true})),
        bash("echo c >> app/*/page.tsx"),
        call("edit", json!({"path": path, "old_string": "b", "new_string": "B"})),
        call("write", json!({"path": path, "content": "lost"})),
    ]).results();
    assert_eq!(results[0].1, format!("{path}\n"));
    assert_eq!(results[1].1, format!("app/Page.ts does not exist. The nearest are: {path}"));
    assert!(results[5].0);
    assert_eq!(sandbox.read(path), "a\nB\nc\n");
}

/// For each line, the rules that its question offers, if it has one.
fn offered(sandbox: &Sandbox, mode: &str, lines: &[&str]) -> Vec<Option<String>> {
    let calls = run(sandbox, mode, &Vec::from_iter(lines.iter().map(|line| bash(line)))).calls();
    let rules = |remedy: &Remedy| {
        if let Remedy::Allow { rules } = remedy { rules.join(" ") } else { String::new() }
    };
    calls
        .iter()
        .map(|call| Some(call.denial.as_ref()?.remedies.iter().map(rules).collect()))
        .collect()
}

#[test]
fn harmless_commands_pass_and_the_offered_rule_fits_the_program() {
    let sandbox = Sandbox::new();
    for name in ["x.json", ".env", "web/a"] {
        sandbox.write(name, "{}");
    }
    let passing = [
        "python --version",
        "pip list",
        "jq . x.json",
        "git -C web log",
        "mkdir -p a/b && touch a/b/c",
        "cp x.json y.json",
        "mv y.json a",
    ];
    assert_eq!(offered(&sandbox, "edits", &passing), [const { None }; 7]);
    assert_eq!(sandbox.read("a/y.json"), "{}");

    let asking = [
        "cp x.json web/a",
        "mv x.json b && mv b c",
        "jq -n env",
        "jq . .env",
        "cp .env shown",
        "mv x.json ../out",
        "cp -r web copy",
        "touch .git/hooks/pre-commit",
        "cp x.json .bingo/config.toml",
        "mv x.json $HOME",
        "git -C ../home log -p",
        "git -C web push",
        "pip list --outdated",
    ];
    for (line, rules) in asking.iter().zip(offered(&sandbox, "edits", &asking)) {
        assert!(rules.is_some(), "{line}");
    }
    let lines = [
        "pytest -q",
        "git add a",
        "python -m pytest -x a",
        "uv run ruff check",
        "npm run test -- a",
        "python -m http.server",
        "mkdir b",
    ];
    let rules = [
        "pytest *",
        "git add *",
        "python -m pytest *",
        "uv run ruff *",
        "npm run test *",
        "python -m http.server",
        "mkdir b",
    ];
    assert_eq!(offered(&sandbox, "ask", &lines), rules.map(|rule| Some(format!("bash({rule})"))));
}

#[test]
fn permissions_lists_the_rules_with_their_sources_and_removes_one_for_good() {
    let sandbox = Sandbox::new();
    let config =
        sandbox.configure("# Mine.\n[permissions]\nallow = ['bash(touch *)', 'bash(make *)']\n");
    sandbox.write(".bingo/config.toml", "permissions.deny = ['read(private)']");
    sandbox.print(json!([{"text": "Hi."}]), &["--allow", "bash(mkdir *)", "hi"]).exits(0);

    let listed = bingo_sdk::text::one_line(&command(&sandbox, "/permissions").exits(0).stdout);
    for row in [
        "allow bash(mkdir *) this session".into(),
        format!("allow bash(touch *) {}", config.display()),
        "deny read(private) /".into(),
    ] {
        assert!(listed.contains(&row), "{listed}");
    }
    command(&sandbox, "/permissions remove bash(touch *)").exits(0);
    command(&sandbox, "/permissions remove bash(mkdir *)").exits(0);
    assert!(
        command(&sandbox, "/permissions remove read(private)").stderr.contains("remove it there")
    );
    let listed = command(&sandbox, "/permissions").stdout;
    assert!(
        !listed.contains("touch") && !listed.contains("mkdir") && listed.contains("make"),
        "{listed}"
    );
    assert!(
        sandbox.read(&config).starts_with("# Mine.") && !sandbox.read(&config).contains("touch")
    );
}

#[test]
fn a_review_is_made_by_a_sub_agent_that_can_change_nothing() {
    let sandbox = Sandbox::new();
    let write = call("write", json!({"path": "a", "content": "x"}));
    let replies = json!([{"when": "Review the uncommitted", "tools": [write]}, {"when": "Review the uncommitted", "text": "One bug."}, {"text": "It found a bug."}]);
    let ran = sandbox.print(replies, &["--permission-mode", "bypass", "/review"]).exits(0);
    let results = ran.results();
    assert!(
        results[0].1.contains("plan mode") && results[1].1.starts_with("One bug."),
        "{results:?}"
    );
    assert!(!sandbox.project.join("a").exists());
}

#[test]
fn familiar_commands_work_and_give_way_to_a_users_own() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run(&["-p", "/help"]).exits(0).stdout.contains("/permissions"));
    assert!(sandbox.run(&["sesions"]).exits(2).stderr.contains("did you mean `bingo sessions`?"));
    assert_eq!(sandbox.sessions(), []);

    let usage = json!({"input": 1_002_000, "cached": 501_000});
    let session = sandbox.print(json!([{"text": "Hi.", "usage": usage}]), &["hi"]).session();
    assert!(command(&sandbox, "/cost").exits(0).stdout.contains("501,000 (50.0%)"));
    assert!(command(&sandbox, "/status").exits(0).stdout.contains(&session.to_string()));
    command(&sandbox, "/clear").exits(0);
    assert_eq!(sandbox.sessions().len(), 2);

    sandbox.write(".bingo/commands/status.md", "Report on the build.");
    assert_eq!(command(&sandbox, "/status").exits(0).stdout, "Hi.\n");
}

#[test]
fn usage_shows_what_the_cache_saved() {
    let (sandbox, wire) = (Sandbox::new(), Wire::Chat);
    sandbox.configure(
        "[providers.openai-chat.models.test]\nprice = { input = 10, cached = 1, output = 0 }",
    );
    let usage = json!({"prompt_tokens": 100_000, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 90_000}});
    let reply = json!({"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}], "usage": usage});
    let server = Server::start([crate::support::server::Reply::events([reply])]);
    wire.bingo(&sandbox, &server.url).arg("hi").ran().exits(0);
    let shown = wire.bingo(&sandbox, &server.url).args(["-c", "/usage"]).ran().exits(0).stdout;
    assert!(shown.contains(r#"["Cost","$0.1900"],["Saved by the cache","$0.8100"]"#), "{shown}");
}

#[test]
fn a_hunk_lands_where_it_says_or_nowhere() {
    let sandbox = Sandbox::new();
    let source = "top\ndef get_all():\n    x = 1\ndef get():\n    x = 1\n";
    sandbox.write("a", source);
    let update = |hunks| patch(&format!("*** Update File: a\n{hunks}"));
    let calls = [
        update("@@\n-top\n+TOP\n@@\n-    x = 1\n+    x = 2"),
        update("@@ def get():\n-    x = 1\n+    x = 2\n@@ top\n+added"),
        update("@@ def get():\n-x = 1\n+x = 2"),
        update("@@ def get\n-    x = 1\n+    x = 2\n\n*** Add File: b\n+b\n\n*** Add File: c\n+c"),
    ];
    let failed = Vec::from_iter(run(&sandbox, "edits", &calls).results().iter().map(|it| it.0));
    assert_eq!(failed, [true, true, true, false]);
    assert_eq!(
        (sandbox.read("a"), sandbox.read("b")),
        ("top\ndef get_all():\n    x = 1\ndef get():\n    x = 2\n".into(), "b\n".into())
    );
}
