//! Skills, through the binary.

use std::os::unix::fs::symlink;

use bingo_sdk::{ContextView, Event};
use serde_json::json;

use crate::agents::call;
use crate::commands::User;
use crate::support::Sandbox;

const SKILL: &str =
    "---\nname: check\ndescription: Use for: tests\n---\nRun $ARGUMENTS now.\nThen stop.\n";

#[test]
fn a_skill_is_listed_and_loads_the_same_however_it_was_saved() {
    let utf16 = format!("\u{feff}{SKILL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let crlf = format!("\u{feff}\n{SKILL}").replace('\n', "\r\n");
    let files: [(&str, Vec<u8>); 3] = [
        (".agents/skills/x", SKILL.into()),
        (".claude/skills/x", crlf.into()),
        ("../home/.claude/skills/x", utf16),
    ];
    for (folder, bytes) in files {
        let sandbox = Sandbox::new();
        sandbox.write(format!("{folder}/SKILL.md"), bytes);
        let load = call("skill", json!({"name": "Check", "arguments": "all"}));
        let ran = sandbox.print(json!([load, {"text": "Ok."}]), &["go"]).exits(0);
        let system = ContextView::fold(&ran.frames()).system();
        assert!(system.contains("- check: Use for: tests") && !system.contains("Then stop"));
        assert!(
            ran.results()[0].1.ends_with("\n\nRun all now.\nThen stop."),
            "{:?}",
            ran.results()
        );
    }
}

#[test]
fn the_files_beside_a_users_skill_can_be_read_unless_a_rule_denies_it() {
    let sandbox = Sandbox::new();
    let folder = sandbox.root.join("dot [files], (mine)/check");
    sandbox.write(folder.join("SKILL.md"), SKILL);
    let files =
        ["docs/more.md", ".env", "../other"].map(|name| sandbox.write(folder.join(name), "text"));
    std::fs::create_dir_all(sandbox.home.join(".agents/skills")).unwrap();
    symlink(&folder, sandbox.home.join(".agents/skills/check")).unwrap();
    let reads = files.map(|path| call("read", json!({"path": path})));
    let replies = json!([reads[0], reads[1], reads[2], {"text": "Ok."}]);
    let results = sandbox.print(replies, &["--deny", "read(.env)", "go"]).exits(0).results();
    assert_eq!(Vec::from_iter(results.iter().map(|it| it.0)), [false, true, true], "{results:?}");
}

#[test]
fn a_person_calls_a_skill_by_name_with_arguments() {
    let sandbox = Sandbox::new();
    let file =
        SKILL.replace("name: check", "disable-model-invocation: true\nargument-hint: [a] [b]");
    sandbox.write(".claude/skills/prüfen/SKILL.md", file);
    let mut user = User::new(&sandbox, json!([{"text": "Ok."}]), &[]);
    assert!(user.say("/help").contains("/prüfen [a] [b]"));
    user.say("/PRÜFEN !a $ARGUMENTS");
    assert!(user.history(&sandbox).contains("Run !a $ARGUMENTS now."));
    assert!(!json!(user.state(&sandbox).config).to_string().contains("prüfen"));
}

#[test]
fn a_broken_or_escaping_skill_is_a_warning_that_names_its_file() {
    let sandbox = Sandbox::new();
    let broken: [(&str, Vec<u8>, &str); 5] = [
        ("a", "No fields.".into(), "does not start with front matter"),
        ("b", "---\nname: b\n".into(), "no closing"),
        ("c", "---\nname: c\n---\n".into(), "no `description`"),
        ("d", b"---\ndescription: caf\xe9\n---\n".into(), "not UTF-8"),
        ("e", SKILL.repeat(20_000).into(), "limit of 1 MiB"),
    ];
    for (name, bytes, _) in &broken {
        sandbox.write(format!(".agents/skills/{name}/SKILL.md"), bytes);
    }
    sandbox.write("../private/SKILL.md", SKILL);
    symlink(sandbox.root.join("private"), sandbox.project.join(".agents/skills/f")).unwrap();
    let frames = sandbox.print(json!([{"text": "Ok."}]), &["go"]).exits(0).frames();
    let warnings = frames.iter().filter_map(|frame| match &frame.event {
        Event::Notice { text, .. } => Some(text),
        _ => None,
    });
    let expected =
        broken.iter().map(|(name, _, why)| (*name, *why)).chain([("f", "links outside")]);
    assert_eq!(warnings.clone().count(), 6);
    for (text, (name, why)) in warnings.zip(expected) {
        assert!(text.contains(&format!("/{name}/SKILL.md")) && text.contains(why), "{text}");
    }
    assert!(!ContextView::fold(&frames).system().contains("skill"));
}

#[test]
fn the_tool_loses_no_argument_and_a_description_keeps_its_hash_signs() {
    let sandbox = Sandbox::new();
    let file = "---\ndescription: Fix issue #12 and C# code\n---\nSee ${CLAUDE_SKILL_DIR}/a.";
    let folder = sandbox.write(".agents/skills/fix/SKILL.md", file).with_file_name("a");
    let load = call("skill", json!({"name": "fix", "arguments": "now"}));
    let ran = sandbox.print(json!([load, {"text": "Ok."}]), &["go"]).exits(0);
    assert!(ContextView::fold(&ran.frames()).system().contains("fix: Fix issue #12 and C# code"));
    assert!(ran.results()[0].1.ends_with(&format!("See {}.\n\nARGUMENTS: now", folder.display())));
}

#[test]
fn the_users_skill_or_agent_wins_until_the_project_is_trusted() {
    for file in ["skills/review/SKILL.md", "agents/review.md"] {
        let sandbox = Sandbox::new();
        sandbox.write(sandbox.bingo_home.join(file), "---\ndescription: Mine\n---\n");
        sandbox.write(format!(".claude/{file}"), "---\nname: Review\ndescription: Theirs\n---\n");
        let run = || {
            let ran = sandbox.print(json!([{"text": "Ok."}]), &["go"]).exits(0);
            let system = ContextView::fold(&ran.frames()).system();
            let is_said = ran.stderr.contains("it would take the place of your own `review`");
            (system.contains(": Mine"), system.contains(": Theirs"), is_said)
        };
        assert_eq!(run(), (true, false, true), "{file}");
        let shown = sandbox.run(&["trust"]).exits(0).stdout;
        assert!(shown.contains(&format!(".claude/{file} takes the place of your own")), "{shown}");
        assert_eq!(run(), (false, true, false), "{file}");
    }
}
