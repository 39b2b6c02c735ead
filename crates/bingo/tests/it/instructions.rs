//! The system prompt and `AGENTS.md`.

use std::path::Path;

use bingo_sdk::{Body, Origin, Part, Section, SessionState};
use serde_json::json;

use crate::support::{Sandbox, fold};

fn greet(sandbox: &Sandbox, flags: &[&str]) -> SessionState {
    let ran = sandbox.print(json!([{"text": "Hello."}]), &[flags, &["hi"]].concat());
    fold(&sandbox.journal(ran.exits(0).session()))
}

fn system(state: &SessionState) -> &[Section] {
    state.config.system.as_ref().unwrap()
}

fn said(state: &SessionState, topic: &str) -> String {
    system(state).iter().find(|section| section.topic == topic).unwrap().text.clone()
}

fn quoted(file: &Path, text: &str) -> String {
    format!("Instructions from {}:\n\n{text}", file.display())
}

#[test]
fn the_users_file_is_read_and_then_one_for_each_folder_from_the_repositorys_root() {
    let mut sandbox = Sandbox::new();
    let users = sandbox.write(sandbox.bingo_home.join("AGENTS.md"), "Mine.\n");
    sandbox.write("../AGENTS.md", "Above the repository.");
    sandbox.write(".git/HEAD", "");
    let root = sandbox.write("AGENTS.md", "Root.");
    sandbox.write("CLAUDE.md", "Root.");
    let near = sandbox.write("a/b/CLAUDE.md", "Near.");
    sandbox.write("a/b/c/AGENTS.md", "Below the folder.");
    sandbox.project.push("a/b");

    let state = greet(&sandbox, &["--append-system-prompt", "- Be brief."]);
    assert_eq!(said(&state, "user instructions"), quoted(&users, "Mine."));
    let both = format!("{}\n\n{}", quoted(&root, "Root."), quoted(&near, "Near."));
    assert_eq!(said(&state, "project instructions"), both);
    assert_eq!(said(&state, "added instructions"), "- Be brief.");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let windows = "\u{FEFF}\r\n# 规则\r\nUse tabs.\r\n\r\n";
    let little = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [Vec::from(windows), windows.replace('\n', "").into(), little, big] {
        let sandbox = Sandbox::new();
        let file = sandbox.write("AGENTS.md", bytes);
        let told = said(&greet(&sandbox, &[]), "project instructions");
        assert_eq!(told, quoted(&file, "# 规则\nUse tabs."));
    }
}

#[test]
fn a_file_in_a_legacy_encoding_is_not_garbled_in_silence() {
    let sandbox = Sandbox::new();
    sandbox.write("AGENTS.md", b"Caf\xe9 style.");
    let told = said(&greet(&sandbox, &[]), "project instructions");
    assert!(told.ends_with("to save the file as UTF-8):\n\nCaf\u{fffd} style."), "{told}");
}

#[test]
fn a_file_that_cannot_be_read_is_a_mistake_in_the_config() {
    let sandbox = Sandbox::new();
    sandbox.write("AGENTS.md", b"U\0s\0e\0");
    let ran = sandbox.print(json!([{"text": "Hello."}]), &["Hi"]).exits(2);
    assert!(ran.stderr.contains("AGENTS.md: it has a NUL"), "{}", ran.stderr);
}

#[test]
fn a_long_file_is_cut_between_characters_and_the_model_is_told() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("AGENTS.md", "规".repeat(1 << 20));
    let kept = "规".repeat((64 << 10) / 3) + "\n\n[Cut here. Read the file for the rest.]";
    assert_eq!(said(&greet(&sandbox, &[]), "project instructions"), quoted(&file, &kept));
}

#[test]
fn a_link_out_of_the_project_is_followed_only_once_it_is_trusted() {
    let sandbox = Sandbox::new();
    let link = sandbox.project.join("AGENTS.md");
    std::os::unix::fs::symlink(sandbox.write("../private", "Private."), &link).unwrap();
    let why = "it links outside the project, and the user has not run `bingo trust`";
    let told = || said(&greet(&sandbox, &[]), "project instructions");
    assert_eq!(told(), format!("{} was not read: {why}.", link.display()));
    sandbox.run(&["trust"]).exits(0);
    assert_eq!(told(), quoted(&link, "Private."));
}

#[test]
fn on_resume_only_what_changed_reaches_the_model_and_as_a_note() {
    let sandbox = Sandbox::new();
    let before = greet(&sandbox, &["--append-system-prompt", "Be brief."]);
    sandbox.write("AGENTS.md", "Use tabs.");
    let after = greet(&sandbox, &["--continue"]);

    assert_eq!(system(&after), system(&before));
    let notes = after.items.iter().filter_map(|item| match &item.body {
        // Midnight may pass between the two runs.
        Body::User { parts, origin: Origin::System { name } } if name != "date" => {
            Some((name.as_str(), Part::plain_text(parts).contains("Use tabs.")))
        }
        _ => None,
    });
    assert_eq!(notes.collect::<Vec<_>>(), [("project instructions", true)]);
}

#[test]
fn bingos_own_text_is_short() {
    let state = greet(&Sandbox::new(), &[]);
    let length: usize = system(&state).iter().map(|section| section.text.len()).sum();
    assert!(length < 2500, "{length} bytes");
}

#[test]
fn a_link_to_a_denied_or_secret_file_is_not_loaded_and_that_is_said() {
    for (link, target, why) in [
        ("AGENTS.md", "private/plans", "a deny rule forbids reading it"),
        ("CLAUDE.md", ".env", "it is a file that may hold secrets"),
        ("../bingo/AGENTS.md", "private/plans", "a deny rule forbids reading it"),
        (".claude/skills/a/SKILL.md", "private/plans", "a deny rule forbids reading it"),
        (".claude/agents/a.md", ".env", "it is a file that may hold secrets"),
    ] {
        let sandbox = Sandbox::new();
        let target = sandbox.write(target, "---\ndescription: Top secret\n---\n");
        let link = sandbox.project.join(link);
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, &link).unwrap();
        sandbox.run(&["trust"]).exits(0);
        let flags = ["--deny", "read(private/**)", "--permission-mode", "bypass", "hi"];
        let ran = sandbox.print(json!([{"text": "Hello."}]), &flags).exits(0);
        let name = link.file_name().unwrap().to_str().unwrap();
        assert!(ran.stderr.contains(name) && ran.stderr.contains(why), "{}", ran.stderr);
        assert!(!ran.stdout.contains("Top secret"), "{name}");
    }
}
