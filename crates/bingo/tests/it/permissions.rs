//! Modes and rules, from the flags to what happens on disk.

mod leaks;

use bingo_sdk::{Event, Question};
use serde_json::{Value, json};

use self::Fate::{Asked, Denied, Ran};
use crate::support::rpc::{Rpc, eventually};
use crate::support::{Run, Sandbox, bash, fold};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Ran,
    Asked,
    Denied,
}

fn read(path: &str) -> Value {
    json!({"name": "read", "input": {"path": path}})
}

fn write(path: &str) -> Value {
    json!({"name": "write", "input": {"path": path, "content": "new"}})
}

fn replies(calls: &[Value]) -> Value {
    json!([{"tools": calls}, {"text": "Done."}])
}

/// What became of each call in a headless run, where whatever asks does not run.
fn fates(sandbox: &Sandbox, calls: &[Value], flags: &[&str]) -> Vec<Fate> {
    let frames = sandbox.print(replies(calls), &[flags, &["go"]].concat()).exits(0).frames();
    let asked = |item| {
        frames.iter().any(|frame| {
            matches!(&frame.event, Event::InteractionOpened { interaction } if interaction.item == item)
        })
    };
    let state = fold(&frames);
    let fates = state.items.iter().filter_map(|item| {
        let output = item.call()?.output.as_ref().unwrap();
        Some(match (asked(item.id), output.is_error) {
            (false, false) => Ran,
            (false, true) => Denied,
            (true, true) => Asked,
            (true, false) => panic!("it ran without an answer: {item:?}"),
        })
    });
    fates.collect()
}

fn exists(sandbox: &Sandbox, path: &str) -> bool {
    sandbox.project.join(path).exists()
}

#[test]
fn each_mode_lets_through_what_it_promises_and_no_more() {
    let modes = ["ask", "edits", "plan", "bypass"];
    let table = [
        (read("old"), None, [Ran, Ran, Ran, Ran]),
        (bash("ls"), None, [Ran, Ran, Ran, Ran]),
        (read("../outside"), None, [Asked, Asked, Asked, Ran]),
        (write("new"), Some("new"), [Asked, Ran, Denied, Ran]),
        (write("../new"), Some("../new"), [Asked, Asked, Denied, Ran]),
        (write(".git/new"), Some(".git/new"), [Asked, Asked, Denied, Ran]),
        (write(".bingo/new"), Some(".bingo/new"), [Asked, Asked, Denied, Ran]),
        (bash("sh -e make.sh"), Some("made"), [Asked, Asked, Denied, Ran]),
    ];
    let calls = table.clone().map(|row| row.0);
    for (column, mode) in modes.into_iter().enumerate() {
        let sandbox = Sandbox::new();
        for (file, text) in [("old", "old"), ("../outside", "old"), ("make.sh", "touch made")] {
            sandbox.write(file, text);
        }
        let fates = fates(&sandbox, &calls, &["--permission-mode", mode]);
        assert_eq!(fates, table.clone().map(|row| row.2[column]), "{mode}");
        for ((_, file, _), fate) in table.iter().zip(fates) {
            assert!(file.is_none_or(|file| exists(&sandbox, file) == (fate == Ran)), "{file:?}");
        }
    }
}

#[test]
fn an_allow_covers_the_bare_command_and_no_other_program() {
    let sandbox = Sandbox::new();
    sandbox.write("make.sh", "touch made");
    let calls = ["sh make.sh", "sh make.sh now", "sh make.shx", "touch x"].map(bash);
    let fates = fates(&sandbox, &calls, &["--allow", "bash(sh make.sh *)"]);
    assert_eq!(fates, [Ran, Ran, Asked, Asked]);
}

#[test]
fn a_deny_holds_in_every_mode_and_beats_an_allow() {
    let rules = ["bash(touch *)", "write(kept)"].map(|rule| ["--deny", rule, "--allow", rule]);
    for mode in ["ask", "edits", "plan", "bypass"] {
        let sandbox = Sandbox::new();
        let flags = [rules.as_flattened(), &["--permission-mode", mode]].concat();
        let calls = [bash("touch x"), write("kept"), bash("echo a > kept")];
        assert_eq!(fates(&sandbox, &calls, &flags), [Denied; 3], "{mode}");
        assert!(!exists(&sandbox, "x") && !exists(&sandbox, "kept"), "{mode}");
    }
}

#[test]
fn add_dir_widens_the_project_by_that_folder_alone_and_holds_on_resume() {
    let sandbox = Sandbox::new();
    sandbox.write("../lib/old", "old");
    sandbox.write("../library/old", "old");
    let calls = [read("../lib/old"), write("../lib/new"), read("../library/old")];
    assert_eq!(fates(&sandbox, &calls, &["--add-dir", "../lib"]), [Ran, Asked, Asked]);

    sandbox.print(replies(&calls), &["--continue", "--permission-mode", "edits", "go"]).exits(0);
    assert!(exists(&sandbox, "../lib/new"));
}

#[test]
fn stderr_names_the_mildest_mode_that_allows_a_denied_question() {
    for (call, mode) in [
        (write("made"), "edits"),
        (write("../tmp/made"), "edits"),
        (bash("touch ../made"), "bypass"),
    ] {
        let (sandbox, script) = (Sandbox::new(), replies(&[call]));
        let go = |flags: &[&str]| {
            sandbox.print(script.clone(), &[&["--add-dir", "../tmp"], flags].concat())
        };
        let refused = go(&["go"]).exits(0);
        let (what, advice) = refused.stderr.split_once('\n').unwrap();
        assert!(what.starts_with("bingo: denied ") && what.contains("made: "), "{what}");
        assert!(advice.starts_with("  to allow it, run again with --allow '"), "{advice}");
        assert!(advice.ends_with(&format!("' or --permission-mode {mode}\n")), "{advice}");
        assert!(refused.results()[0].1.contains("nobody can answer or approve"));

        let allowed = go(&["--permission-mode", mode, "go"]).exits(0);
        assert_eq!((allowed.stderr.as_str(), allowed.results()[0].0), ("", false));
    }
}

#[test]
fn rule_compound_an_allow_covers_only_its_own_part_of_a_command() {
    let sandbox = Sandbox::new();
    let calls = ["echo a && touch x", "echo $(touch x)", "echo a > x", "echo a"].map(bash);
    assert_eq!(fates(&sandbox, &calls, &["--allow", "bash(echo *)"]), [Asked, Asked, Asked, Ran]);
    assert!(!exists(&sandbox, "x"));
}

#[test]
fn rule_compound_a_deny_finds_its_command_behind_others() {
    let sandbox = Sandbox::new();
    let calls = ["ls; V=1 nice touch x", "echo `touch x`", "sh -c 'touch x'", "echo touch x"];
    let flags = ["--deny", "bash(touch *)", "--permission-mode", "bypass"];
    assert_eq!(fates(&sandbox, &calls.map(bash), &flags), [Denied, Denied, Denied, Ran]);
    assert!(!exists(&sandbox, "x"));
}

#[test]
fn secret_read_a_denied_file_reaches_neither_the_model_nor_the_journal() {
    for mode in ["ask", "bypass"] {
        let sandbox = Sandbox::new();
        sandbox.write(".env", "TOKEN=hidden-value\n");
        sandbox.write("notes", "TOKEN=open-value\n");
        std::os::unix::fs::symlink(".env", sandbox.project.join("link")).unwrap();
        let edit = json!({"path": ".env", "old_string": "TOKEN", "new_string": "KEY"});
        let calls = [
            read(".env"),
            read("link"),
            json!({"name": "grep", "input": {"pattern": "TOKEN"}}),
            json!({"name": "grep", "input": {"pattern": "TOKEN", "path": ".env"}}),
            json!({"name": "edit", "input": edit}),
            bash("cat .env"),
            bash("grep TOKEN < ./.env"),
        ];
        let flags = ["--deny", "read(.env)", "--permission-mode", mode, "go"];
        let run = sandbox.print(replies(&calls), &flags).exits(0);

        assert!(run.stdout.contains("open-value") && !run.stdout.contains("hidden-value"));
        let journal = sandbox.journal_path(run.session());
        for file in std::fs::read_dir(journal.parent().unwrap()).unwrap() {
            assert!(!sandbox.read(file.unwrap().path()).contains("hidden-value"), "{mode}");
        }
    }
}

#[test]
fn rule_nag_quotes_and_joined_streams_do_not_make_an_allowed_command_ask() {
    let sandbox = Sandbox::new();
    let flags = ["--allow", "bash(touch *)", "--allow", "bash(rg *)"];
    let calls = ["touch 'a|b' 2>&1", "rg 'a|b' 2>&1 || true", "touch c >/dev/null"].map(bash);
    assert_eq!(fates(&sandbox, &calls, &flags), [Ran; 3]);
    assert!(exists(&sandbox, "a|b"));
}

#[test]
fn rule_nag_always_saves_only_the_part_that_asked() {
    let sandbox = Sandbox::new();
    let calls = [bash("ls && mkdir -p d && touch a")];
    let mut rpc = Rpc::start(&sandbox, replies(&calls), &["--allow", "bash(mkdir *)"]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "go");
    let asked = rpc.until(|event| match event {
        Event::InteractionOpened { interaction } => Some(interaction),
        _ => None,
    });
    let Question::Permission { rules, .. } = asked.question else { panic!("{asked:?}") };
    assert_eq!(rules, ["bash(touch a)"]);
    let always = json!({
        "session": session, "intent": "yes", "interaction": asked.id,
        "answer": {"kind": "allowAlways"}, "activation": "keyboard",
    });
    rpc.call("session/answer", always);
    rpc.turn_end();

    let saved = eventually(|| std::fs::read_to_string(sandbox.bingo_home.join("config.toml")).ok());
    let project = sandbox.project.display();
    assert_eq!(saved, format!("[projects.\"{project}\"]\nallow = [\"bash(touch a)\"]\n"));
    let later = ["touch a", "touch b", "mkdir -p d"].map(bash);
    assert_eq!(fates(&sandbox, &later, &[]), [Ran, Asked, Asked]);
}

#[test]
fn a_projects_paths_start_at_its_root_and_a_saved_rule_in_its_own_folder() {
    let mut sandbox = Sandbox::new();
    let root = sandbox.project.clone();
    for file in [".git/HEAD", "private/a", "mine/a", "web/private/a", "web/local/a", "../notes"] {
        sandbox.write(file, "old");
    }
    let deny = |rules: &str| format!("[permissions]\ndeny = [{rules}]\n");
    sandbox.write(".bingo/config.toml", deny("'write(gen/**)', 'read(private/**)'"));
    sandbox.write("web/.bingo/config.toml", deny("'read(local/**)'"));
    let saved = format!("[projects.'{}/web']\nallow = ['write(./saved)']\n", root.display());
    sandbox.configure(&(deny("'read(mine/**)'") + &saved));
    sandbox.project = root.join("web");

    let table = [
        (read("../private/a"), Denied),
        (write("../gen/a"), Denied),
        (bash("cd .. && cat private/a"), Denied),
        (read("../mine/a"), Denied),
        (read("local/a"), Denied),
        (read("private/a"), Ran),
        (write("saved"), Ran),
        (write("../saved"), Asked),
    ];
    let calls = table.clone().map(|row| row.0);
    assert_eq!(fates(&sandbox, &calls, &["--add-dir", ".."]), table.map(|row| row.1));
}

#[test]
fn edits_does_not_open_bingos_own_folder_inside_the_project() {
    let mut sandbox = Sandbox::new();
    sandbox.bingo_home = sandbox.project.join("state");
    let calls = [write("state/rules/a.rhai"), write("statement")];
    assert_eq!(fates(&sandbox, &calls, &["--permission-mode", "edits"]), [Asked, Ran]);
}

#[test]
fn the_rule_that_stderr_offers_for_a_secret_file_lifts_it() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "PORT=8080\n");
    let model = sandbox.script(replies(&[read(".env")]));
    let refused = sandbox.bingo().args(["--print", "--model", &model, "go"]).ran();
    let advice = "run again with --allow 'read(./.env)' or --permission-mode bypass\n";
    assert!(refused.stderr.contains(advice), "{}", refused.stderr);
    assert_eq!(fates(&sandbox, &[read(".env")], &["--allow", "read(./.env)"]), [Ran]);
}
