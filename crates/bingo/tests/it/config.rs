//! Config files, the environment and `--set`.

use bingo_sdk::{Effort, Mode, SessionConfig};
use serde_json::{Value, json};

use crate::support::{Ran, Run, Sandbox, fold};

const HINT: &str = "hint: correct it or remove it; bingo skips no setting\n";

fn hello() -> Value {
    json!([{"text": "Hello."}])
}

fn touch(files: &[&str]) -> Value {
    let call = |file| json!({"name": "bash", "input": {"command": format!("touch {file}")}});
    json!([{"tools": files.iter().map(call).collect::<Vec<_>>()}, {"text": "Done."}])
}

/// The settings in the journal of a run's session.
fn stored(sandbox: &Sandbox, ran: Ran) -> SessionConfig {
    let config = fold(&sandbox.journal(ran.exits(0).session())).config;
    SessionConfig { system: None, tools: None, ..(*config).clone() }
}

#[test]
fn each_source_ranks_above_the_one_before() {
    let sandbox = Sandbox::new();
    let model = sandbox.script(hello());
    let effort = |variable: &str, flags: &[&str]| {
        let mut bingo = sandbox.bingo();
        bingo.env("BINGO_MODEL", &model).env("BINGO_EFFORT", variable);
        let ran = bingo.args(["-p", "--output-format", "json", "hi"]).args(flags).ran();
        stored(&sandbox, ran).effort.unwrap()
    };
    sandbox.configure("effort = 'minimal'\n");
    assert_eq!(effort("", &[]), Effort::Minimal);
    sandbox.write(".bingo/config.toml", "effort = 'Low'\n");
    sandbox.run(&["trust"]).exits(0);
    assert_eq!(effort("", &[]), Effort::Low);
    assert_eq!(effort("medium", &[]), Effort::Medium);
    assert_eq!(effort("medium", &["--set", "effort=high"]), Effort::High);
    assert_eq!(effort("medium", &["--effort", "max", "--set", "effort=high"]), Effort::Max);
}

#[test]
fn the_denies_of_all_sources_add_up_and_only_those_of_flags_are_journaled() {
    let sandbox = Sandbox::new();
    sandbox.configure("permissions = {mode = 'bypass', deny = ['bash(touch user)']}");
    sandbox.write("../.git/HEAD", "");
    sandbox.write("../.bingo/config.toml", "permissions.deny = ['bash(touch root)']");
    sandbox.write(".bingo/config.toml", "permissions.deny = ['bash(touch near)']");
    let files = ["user", "root", "near", "set", "flag", "free"];
    let set = "permissions.deny=['bash(touch set)']";
    let ran = sandbox.print(touch(&files), &["--set", set, "--deny", "bash(touch flag)", "go"]);

    let made: Vec<_> = files.into_iter().filter(|f| sandbox.project.join(f).exists()).collect();
    assert_eq!(made, ["free"]);
    assert_eq!(stored(&sandbox, ran).deny.unwrap(), ["bash(touch flag)"]);
}

#[test]
fn config_silent_a_mistake_beside_a_deny_is_located_and_nothing_runs() {
    let mistakes = [
        ("alow = []", "permissions.alow: unknown key `alow`, expected one of `mode`, `allow`"),
        ("allow = ['bash(ls']", "permissions.allow[0]: "),
        ("allow = 'bash(ls)'", "permissions.allow: invalid type: string"),
        ("mode = 'yolo'", "permissions.mode: `yolo` is not one of ask, edits, auto, plan, bypass"),
        ("[permisions]", "permisions: unknown key `permisions`"),
        ("deny = []", "duplicate key"),
        ("allow = [bash]", ""),
    ];
    for (mistake, problem) in mistakes {
        for file in ["bingo/config.toml", "project/.bingo/config.toml"] {
            let sandbox = Sandbox::new();
            let text = format!("[permissions]\ndeny = ['bash(touch *)']\n{mistake}\n");
            let file = sandbox.write(sandbox.root.join(file), text);
            let ran = sandbox.print(touch(&["x"]), &["--permission-mode", "bypass", "go"]).exits(2);

            let start = format!("bingo: {}, line 3: {problem}", file.display());
            assert!(ran.stderr.starts_with(&start) && ran.stderr.ends_with(HINT), "{ran:?}");
            assert_eq!((ran.stdout.as_str(), sandbox.sessions()), ("", vec![]));
        }
    }
}

#[test]
fn config_silent_a_file_that_cannot_be_read_is_not_taken_for_an_empty_one() {
    let sandbox = Sandbox::new();
    let file = sandbox.bingo_home.join("config.toml");
    let complaint = || sandbox.print(hello(), &["hi"]).exits(2).stderr;
    std::os::unix::fs::symlink("gone", &file).unwrap();
    assert!(complaint().starts_with(&format!("bingo: cannot read {}: ", file.display())));
    sandbox.write(&file, b"\n# caf\xe9\n");
    assert!(complaint().contains("line 2: it is not UTF-8"));
    sandbox.write(&file, "#".repeat((1 << 20) + 1));
    assert!(complaint().contains("past the limit of 1 MiB"));
}

#[test]
fn a_bad_override_is_named_and_no_secret_is_repeated() {
    let sandbox = Sandbox::new();
    let complaint = |set| sandbox.print(hello(), &["--set", set, "hi"]).exits(2).stderr;
    let problem = "stream.idle_timeout_s: expected more than 0 seconds";
    assert_eq!(complaint("stream.idle_timeout_s=0"), format!("bingo: --set: {problem}\n{HINT}"));
    assert!(complaint("event_buffer_capacity=0").contains("--set: event_buffer_capacity: "));
    assert!(!complaint("sk-secret").contains("sk-secret"));
    assert!(!complaint("key=sk-secret").contains("sk-secret"));
    sandbox.configure("key = sk-secret");
    assert!(!complaint("effort=low").contains("sk-secret"));
}

#[test]
fn a_config_reads_the_same_however_it_was_saved() {
    let text = "\n# 模式\n\n[permissions]\nmode = \"PLAN\"\n";
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into(), windows.into_bytes(), utf16] {
        let sandbox = Sandbox::new();
        sandbox.write(sandbox.bingo_home.join("config.toml"), bytes);
        assert_eq!(stored(&sandbox, sandbox.print(hello(), &["hi"])).mode, Some(Mode::Plan));
    }
}

#[test]
fn a_resumed_session_keeps_its_settings_until_a_flag_changes_them() {
    let sandbox = Sandbox::new();
    let script = sandbox.write("replies.json", hello().to_string());
    let print = ["-p", "--output-format", "json", "hi"];
    let flags = ["--model", "script/replies.json", "--effort", "low", "--deny", "read(a)"];
    let first = sandbox.bingo().args(print).args(flags).ran().exits(0);
    let session = first.session().to_string();
    let mut expected = SessionConfig {
        model: Some(format!("script/{}", script.display())),
        effort: Some(Effort::Low),
        mode: Some(Mode::Ask),
        deny: Some(vec!["read(a)".into()]),
        ..SessionConfig::default()
    };
    assert_eq!(stored(&sandbox, first), expected);

    sandbox.configure("effort = 'max'\npermissions.mode = 'bypass'");
    let resume = |flags: &[&str]| {
        let mut bingo = sandbox.bingo();
        bingo.current_dir(&sandbox.home).env("BINGO_MODEL", "nobody/nothing");
        stored(&sandbox, bingo.args(print).args(["--resume", &session]).args(flags).ran())
    };
    assert_eq!(resume(&[]), expected);

    expected.effort = Some(Effort::High);
    expected.mode = Some(Mode::Plan);
    expected.deny = Some(vec!["read(a)".into(), "read(b)".into()]);
    let flags = ["--set", "effort=high", "--permission-mode", "plan", "--deny", "read(b)"];
    assert_eq!(resume(&flags), expected);
}

#[test]
fn without_bingo_home_config_and_data_follow_xdg() {
    let sandbox = Sandbox::new();
    let config = format!("model = '{}'", sandbox.script(hello()));
    sandbox.write(sandbox.home.join(".config/bingo/config.toml"), config);
    let ran = sandbox.bingo().env_remove("BINGO_HOME").args(["-p", "hi"]).ran().exits(0);
    assert_eq!(ran.stdout, "Hello.\n");
    assert!(sandbox.home.join(".local/share/bingo/sessions").is_dir());
}
