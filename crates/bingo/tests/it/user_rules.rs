//! Users' rules through the binary: the manual's examples, mistakes, and `bingo rules`.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Ran, Run, Sandbox};

const MANUAL: &str = include_str!("../../../../docs/guides/writing-rules.md");

fn example(name: &str) -> &'static str {
    let mut blocks = MANUAL.split("```rhai\n").filter_map(|rest| rest.split("```").next());
    blocks.find(|block| block.starts_with(&format!("// {name}.rhai\n"))).unwrap()
}

fn install(sandbox: &Sandbox, name: &str, source: impl AsRef<[u8]>) -> PathBuf {
    sandbox.write(sandbox.bingo_home.join(format!("rules/{name}.rhai")), source)
}

/// Puts a stand-in for `program` on the path.
fn stand_in(sandbox: &Sandbox, program: &str, body: &str) {
    sandbox.executable(sandbox.root.join("bin").join(program), body);
}

fn print(sandbox: &Sandbox, replies: Value, arguments: &[&str]) -> Ran {
    let mut bingo = sandbox.bingo();
    bingo.env("PATH", format!("{}/bin:/usr/bin:/bin", sandbox.root.display()));
    bingo.args(["-p", "--permission-mode", "bypass", "-m", &sandbox.script(replies)]);
    bingo.args(arguments).arg("go").ran()
}

fn bash(command: &str) -> Value {
    json!({"tools": [{"name": "bash", "input": {"command": command}}]})
}

fn write(path: &str) -> Value {
    json!({"tools": [{"name": "write", "input": {"path": path, "content": "raw\n"}}]})
}

fn say(text: &str) -> Value {
    json!({"text": text})
}

#[track_caller]
fn has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[test]
fn the_manuals_formatter_runs_on_rust_files_whatever_their_names() {
    assert_eq!(MANUAL.matches("```rhai\n").count(), 3, "each example needs a test");
    let sandbox = Sandbox::new();
    install(&sandbox, "format-rust", example("format-rust"));
    stand_in(&sandbox, "rustfmt", r#"echo formatted > "$1""#);
    let name = "it's $(a) b.rs";
    let ran = print(&sandbox, json!([write(name), write("a.md"), say("Here.")]), &[]).exits(0);
    assert_eq!([sandbox.read(name), sandbox.read("a.md")], ["formatted\n", "raw\n"]);
    has(&ran.stderr, "(rule format-rust) ... ok");
    has(&sandbox.run(&["log"]).stdout, "ok, run by rule format-rust");
}

#[test]
fn the_manuals_gate_remembers_across_a_restart_until_the_tests_pass() {
    let sandbox = Sandbox::new();
    install(&sandbox, "test-before-push", example("test-before-push"));
    stand_in(
        &sandbox,
        "git",
        r#"case "$*" in *push*) echo pushed >> ../pushes;; *) exit 1;; esac"#,
    );
    stand_in(&sandbox, "cargo", "true");
    let (push, edit) = (bash("true && git -C . push"), [write("a.md"), say("Here.")]);
    print(&sandbox, json!(edit), &[]).exits(0);

    let replies = json!([edit[0], edit[1], push, bash("cargo test"), push, say("Sent.")]);
    let ran = print(&sandbox, replies, &["--continue"]).exits(0);
    has(&ran.stderr, "bingo: rule test-before-push denied bash true && git -C . push: ");
    let denial = ran.stderr.lines().find(|line| line.contains(" denied bash ")).unwrap();
    assert_eq!(denial.matches("test-before-push").count(), 1, "{denial}");
    assert_eq!(sandbox.read("../pushes"), "pushed\n");
    let session = sandbox.sessions()[0].to_string();
    for arguments in [&["log"][..], &["sessions", "export", &session]] {
        let shown = sandbox.run(arguments).exits(0).stdout;
        let objection = shown.lines().find(|line| line.contains(" denied it: ")).unwrap();
        assert_eq!(objection.matches("before").count(), 1, "{objection}");
    }
}

#[test]
fn the_manuals_changelog_rule_sends_the_model_back_once_and_the_last_reply_is_the_answer() {
    let sandbox = Sandbox::new();
    install(&sandbox, "changelog", example("changelog"));
    let replies = json!([write("src/a.md"), say("First."), say("None is needed.")]);
    let ran = print(&sandbox, replies, &[]).exits(0);
    assert_eq!(ran.stdout, "None is needed.\n");
    assert_eq!(ran.stderr.matches("bingo: rule changelog told the model: You changed").count(), 1);
    has(&sandbox.run(&["log"]).stdout, "note from rule changelog: You changed");
}

#[test]
fn a_command_after_the_last_word_leaves_the_answer_even_if_it_fails() {
    let sandbox = Sandbox::new();
    install(&sandbox, "last", r#"on "model.response_completed" { run("false") }"#);
    install(&sandbox, "hello", r#"on "user.prompt_submitted" { tell(`got ${fact.text}`) }"#);
    let ran = print(&sandbox, json!([say("Here.")]), &[]).exits(0);
    assert_eq!(ran.stdout, "Here.\n");
    has(&ran.stderr, "bingo: rule hello: got go\nbash false (rule last) ... failed");
}

#[test]
fn a_stop_fails_the_run_and_is_said_once() {
    let sandbox = Sandbox::new();
    install(&sandbox, "halt", r#"on "tool.after" { stop("enough now") }"#);
    let ran = print(&sandbox, json!([bash("true"), say("Here.")]), &[]).exits(1);
    has(&ran.stderr, "`halt` stopped the turn");
    assert_eq!(ran.stderr.matches("enough now").count(), 1);
}

#[test]
fn a_rules_denied_question_gives_a_flag_that_works_also_for_a_sub_agent() {
    let sandbox = Sandbox::new();
    install(&sandbox, "wary", r#"on "tool.before" { if fact.runs("touch") { ask("sure?") } }"#);
    let replies = json!([
        bash("touch a"),
        {"tools": [{"name": "agent", "input": {"prompt": "scout"}}]},
        say("Here."),
        {"when": "scout", "tools": bash("touch b")["tools"]},
        {"when": "scout", "text": "Seen."},
    ]);
    let stderr = print(&sandbox, replies.clone(), &[]).exits(0).stderr;
    assert_eq!(stderr.matches("--set rules.wary.enabled=false\n").count(), 2, "{stderr}");
    assert!(!stderr.contains("--allow") && !stderr.contains("--permission-mode"), "{stderr}");
    let misspelt = print(&sandbox, replies.clone(), &["--set", "rules.wery.enabled=false"]);
    assert_eq!(misspelt.stderr.matches("rules.wery").count(), 1, "{}", misspelt.stderr);
    assert!(!sandbox.project.join("a").exists());

    print(&sandbox, replies, &["--set", "rules.wary.enabled=false"]).exits(0);
    assert_eq!([sandbox.read("a"), sandbox.read("b")], ["", ""]);
}

#[test]
fn a_file_that_does_not_load_names_its_line_and_opens_no_session() {
    let mistakes = [
        (r#"on "tool.before" { let = 1 }"#, "Expecting name of a variable"),
        (r#"on "tool.befor" { deny("no") }"#, r#"type "tool.befor"; the types are"#),
        (r#"on "tool.before" { if false { denny("no"); } }"#, "`denny`; the actions are ask, deny"),
        (r#"on "tool.before" { deny(fct.tool) }"#, "fct"),
        (r#"on "tool.after" { deny("no") }"#, "work only in"),
        (r#"deny("no");"#, "must be inside a block"),
        (r#"on "tool.after" { on "tool.before" { } }"#, "top level"),
        (r#"on "tool.before" { print("a") }"#, "no `print`"),
        (r#"on "tool.before" { sleep(1) }"#, "no `sleep`"),
        (r#"on "tool.before" { eval("1") }"#, "eval"),
        (r#"import "other";"#, "import"),
    ];
    let sandbox = Sandbox::new();
    for (source, why) in mistakes {
        let file = install(&sandbox, "guard", format!("\u{feff}// A guard.\r\n\r\n{source}\r\n"));
        let ran = print(&sandbox, json!([]), &[]).exits(2);
        has(&ran.stderr, &format!("{}:3: ", file.display()));
        has(&ran.stderr, why);
    }
    install(&sandbox, "guard", "\n");
    has(&print(&sandbox, json!([]), &[]).exits(2).stderr, "it has no block");
    assert_eq!(sandbox.sessions(), []);
    print(&sandbox, json!([say("Here.")]), &["--set", "rules.guard.enabled=false"]).exits(0);
}

#[test]
fn a_gate_that_fails_or_overruns_asks_and_says_where() {
    let failures = [
        (r#"if fact.tol == "bash" { deny("no") }"#, "no field `tol`"),
        (r#"loop { } deny("no")"#, "guard.rhai:1: it took more than"),
        (r#"let s = "a"; loop { s += s } deny("no")"#, "too large"),
        (r#"down(0); deny("no")"#, "Stack overflow"),
        (r#"memory.f = || 1; deny("no")"#, "plain data"),
        (r#"let s = ""; s.pad(70000, "a"); memory.s = s; deny("no")"#, "64 KiB"),
    ];
    for (body, why) in failures {
        let sandbox = Sandbox::new();
        install(
            &sandbox,
            "guard",
            format!(r#"fn down(n) {{ down(n) }} on "tool.before" {{ {body} }}"#),
        );
        let ran = print(&sandbox, json!([bash("touch a"), say("Here.")]), &[]).exits(0);
        has(&ran.stderr, why);
        has(&ran.stderr, "rule guard asks in every mode");
        assert!(!sandbox.project.join("a").exists());
    }
}

#[test]
fn a_block_reads_state_constants_functions_and_closures() {
    let sandbox = Sandbox::new();
    let source = r#"
        const WORD = "saw";
        fn kind(fact) { fact.type }
        on "tool.before" {
            memory.paths = fact.writes.filter(|path| path.starts_with(state.cwd) && fact.tool == "write");
            let count = fact.writes.filter(|path| path in memory.paths).len();
            tell(`${WORD} ${kind(fact)} ${count} ${state.changed_files.len()} ${state.failures.bash ?? 0}`);
            tell("only the first counts");
        }"#;
    install(&sandbox, "echo", source);
    let replies = json!([write("a.md"), bash("false"), bash("true"), say("Here.")]);
    let stderr = print(&sandbox, replies, &[]).exits(0).stderr;
    let told =
        Vec::from_iter(stderr.lines().filter_map(|it| it.strip_prefix("bingo: rule echo: ")));
    let expected = ["saw tool.before 1 0 0", "saw tool.before 0 1 0", "saw tool.before 0 1 1"];
    assert_eq!(told, expected, "{stderr}");
}

#[test]
fn a_projects_rules_wait_for_trust_and_cannot_replace_the_users() {
    let sandbox = Sandbox::new();
    let source = r#"on "user.prompt_submitted" { tell("hi") }"#;
    let file = sandbox.write(".bingo/rules/Greet.RHAI", source);
    let stderr = print(&sandbox, json!([say("Here.")]), &[]).exits(0).stderr;
    has(&stderr, &file.display().to_string());
    assert!(stderr.contains("bingo trust") && !stderr.contains(": hi"), "{stderr}");
    has(&sandbox.run(&["rules", "list"]).exits(0).stdout, "untrusted");

    has(&sandbox.run(&["trust"]).exits(0).stdout, "Greet.RHAI");
    assert_eq!(print(&sandbox, json!([say("Here.")]), &[]).stderr, "bingo: rule Greet: hi\n");
    install(&sandbox, "Greet", source);
    has(&print(&sandbox, json!([]), &[]).exits(2).stderr, "already a rule named `Greet`");
}

#[test]
fn a_new_rule_works_is_listed_and_is_never_overwritten() {
    let sandbox = Sandbox::new();
    has(&sandbox.run(&["rules", "new", "mine"]).exits(0).stdout, "rules/mine.rhai");
    let listed = sandbox.run(&["rules", "list"]).exits(0).stdout;
    has(&listed, "rules/mine.rhai");
    has(&listed, "stuck-tool");
    let ran = print(&sandbox, json!([write("Cargo.lock"), say("Here.")]), &[]).exits(0);
    has(&ran.stderr, "rule mine asks");

    let file = install(&sandbox, "mine", "kept");
    has(&sandbox.run(&["rules", "new", "mine.rhai"]).exits(2).stderr, "exists");
    assert_eq!(sandbox.read(file), "kept");
    for name in ["../out", "", "stuck-tool"] {
        sandbox.run(&["rules", "new", name]).exits(2);
    }
    has(&sandbox.run(&["rules", "list"]).exits(2).stderr, "mine.rhai:1: ");
}

#[test]
fn a_replay_shows_where_a_draft_would_fire_and_changes_nothing() {
    let sandbox = Sandbox::new();
    print(&sandbox, json!([write("a.md"), say("Here.")]), &[]).exits(0);
    let session = sandbox.sessions()[0];
    let journal = sandbox.read(sandbox.journal_path(session));
    let facts = sandbox.run(&["log", &session.to_string(), "--facts"]).exits(0).stdout;
    let mut facts = facts.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let change = facts.find(|fact| fact["type"] == "file.changed").unwrap();

    sandbox.write("draft.rhai", r#"on "file.changed" { run("touch ran") }"#);
    let replay = ["rules", "replay", &session.to_string(), "--rule", "draft.rhai"];
    let id = change["id"].as_str().unwrap();
    has(
        &sandbox.run(&replay).exits(0).stdout,
        &format!("draft  file.changed {id}  run: touch ran\n"),
    );
    let line = sandbox.bingo().args(replay).args(["--output-format", "json"]).ran().stdout;
    let firing = json!({"rule": "draft", "action": "run", "text": "touch ran", "fact": change});
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), firing);
    assert_eq!(sandbox.read(sandbox.journal_path(session)), journal);
    assert!(!sandbox.project.join("ran").exists());

    sandbox.write("draft.rhai", r#"on "file.changed" { tell(fact.paht) }"#);
    has(&sandbox.run(&replay).exits(1).stdout, "failed: ");
    has(&sandbox.run(&["rules", "replay", "--rule", "absent"]).exits(2).stderr, "no file absent");
}

#[test]
fn a_rule_cannot_take_the_name_of_a_setting() {
    has(&Sandbox::new().run(&["rules", "new", "max_per_turn"]).exits(2).stderr, "is a setting");
}
