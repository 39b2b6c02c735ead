//! `/rewind`: what it drops, and what becomes of the files.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use bingo_sdk::{Body, Code, Outcome};
use serde_json::{Value, json};

use crate::commands::{EDITS, User, edit, write};
use crate::support::{Run, Sandbox, bash, limited};

/// The replies of a model that makes each list of calls in a turn of its own.
fn turns<const N: usize>(calls: [&[Value]; N]) -> Value {
    calls.iter().flat_map(|calls| [json!({"tools": calls}), json!({"text": "Done."})]).collect()
}

#[test]
fn files_come_back_byte_for_byte_with_their_links_and_modes() {
    let sandbox = Sandbox::new();
    let path = |name| sandbox.project.join(name);
    let odd = b"\xef\xbb\xbfone\r\ncaf\xe9\nend";
    fs::set_permissions(sandbox.write("odd.sh", odd), Permissions::from_mode(0o751)).unwrap();
    symlink("odd.sh", path("link")).unwrap();
    fs::hard_link(sandbox.write("hard", "one"), path("twin")).unwrap();
    let calls = [
        edit("link", "one", "two"),
        edit("hard", "one", "two"),
        edit("twin", "two", "three"),
        write("new/file", "one"),
        edit("new/file", "one", "two"),
    ];
    let mut user = User::new(&sandbox, turns([&calls]), EDITS);
    user.say("Change them");
    assert_eq!(sandbox.read("hard"), "three");

    insta::assert_snapshot!(user.say("/rewind"), @r"
    Rewound to before turn 1: Change them
    Restored hard.
    Deleted new/file.
    Restored odd.sh.
    Restored twin.
    ");
    assert_eq!(fs::read(path("odd.sh")).unwrap(), odd);
    assert_eq!(path("odd.sh").metadata().unwrap().permissions().mode() & 0o777, 0o751);
    assert!(path("link").is_symlink() && !path("new/file").exists());
    assert_eq!([sandbox.read("hard"), sandbox.read("twin")], ["one", "one"]);
}

#[test]
fn edit_clobber_a_later_change_by_the_user_is_kept_and_reported() {
    let sandbox = Sandbox::new();
    let path = |name| sandbox.project.join(name);
    let names = ["saved", "deleted", "linked", "untouched"];
    let mut calls = vec![write("created", "two")];
    for name in names {
        sandbox.write(name, "one");
        calls.push(edit(name, "one", "two"));
    }
    let mut user = User::new(&sandbox, turns([&calls]), EDITS);
    user.say("Change them");
    sandbox.write("saved", "mine");
    sandbox.write("created", "mine");
    fs::remove_file(path("deleted")).unwrap();
    fs::rename(path("linked"), path("moved")).unwrap();
    symlink("moved", path("linked")).unwrap();

    insta::assert_snapshot!(user.say("/rewind"), @r"
    Rewound to before turn 1: Change them
    Conflict: kept created as it is: it has changed since the session wrote it.
    Conflict: kept deleted as it is: it has changed since the session wrote it.
    Conflict: kept linked as it is: it has changed since the session wrote it.
    Conflict: kept saved as it is: it has changed since the session wrote it.
    Restored untouched.
    ");
    let contents = ["saved", "created", "moved", "untouched"].map(|name| sandbox.read(name));
    assert_eq!(contents, ["mine", "mine", "two", "one"]);
    assert!(!path("deleted").exists());
}

#[test]
fn a_change_between_two_writes_is_kept_also_when_a_crash_makes_the_rewind_run_twice() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "one");
    sandbox.write("b", "one");
    let first = [edit("a", "one", "two"), edit("b", "one", "two"), write("c", "new")];
    let session = sandbox.print(turns([&first]), &[EDITS, &["First"]].concat()).exits(0).session();
    sandbox.write("a", "two, mine");
    sandbox.print(turns([&[edit("a", "two", "three")]]), &["--continue", "Then @a"]).exits(0);
    assert_eq!(sandbox.read("a"), "three, mine");

    for conflict in ["Conflict: restored a only in part", "Conflict: kept a as it is"] {
        let ran = sandbox.run(&["-p", "--continue", "/rewind 1"]).exits(0);
        assert!(ran.stdout.contains(conflict), "{ran:?}");
        assert_eq!(ran.stdout.matches("Conflict").count(), 1);
        assert_eq!([sandbox.read("a"), sandbox.read("b")], ["two, mine", "one"]);
        assert!(!sandbox.project.join("c").exists());
        // As if the process had died with the files restored and nothing more written.
        let journal = sandbox.read(sandbox.journal_path(session));
        let rewound = journal.find(r#""type":"rewound""#).unwrap();
        sandbox.write(
            sandbox.journal_path(session),
            &journal[..=journal[..rewound].rfind('\n').unwrap()],
        );
    }
}

#[test]
fn a_file_that_holds_bingos_own_key_is_restored_though_the_key_is_never_stored() {
    const KEY: &str = "sk-made-up-for-this-test";
    let sandbox = Sandbox::new();
    sandbox.write("env", format!("one {KEY}"));
    let model = sandbox.script(turns([&[edit("env", "one", "two"), edit("env", "two", "six")]]));
    let print = |arguments: &[&str]| {
        let mut bingo = sandbox.bingo();
        bingo.env("ANTHROPIC_API_KEY", KEY).args(["-p", "--model", &model]).args(EDITS);
        bingo.args(arguments).ran().exits(0).stdout
    };
    print(&["Change it"]);
    let diff = print(&["--continue", "/diff"]);
    assert!(diff.contains("+six") && !diff.contains(KEY), "{diff}");
    assert!(print(&["--continue", "/rewind"]).contains("Restored env."));
    assert_eq!(sandbox.read("env"), format!("one {KEY}"));
}

#[test]
fn a_rewind_across_a_compaction_brings_the_history_back_and_keeps_usage_and_settings() {
    let sandbox = Sandbox::new();
    let replies = json!([
        {"tools": [write("a", "one")]}, {"text": "First done."},
        {"tools": [edit("a", "one", "two")]}, {"text": "Second done."},
        {"text": "The gist."},
        {"tools": [edit("a", "two", "three")]}, {"text": "Third done."},
    ]);
    let mut user = User::new(&sandbox, replies, EDITS);
    user.say("First");
    let after_first = user.history(&sandbox);
    user.say("Second");
    user.say("/compact the files");
    let focus = Body::Compaction { focus: Some("the files".into()), error: None };
    assert!(user.state(&sandbox).items.iter().any(|item| item.body == focus));
    let compacted = user.history(&sandbox);
    assert!(compacted.contains("The gist."));
    user.say("Third");
    user.say("/effort low");
    assert_eq!(user.say("/rewind list"), "Turn  Input\n1     First\n2     Second\n3     Third");
    let before = user.state(&sandbox);

    user.say("/rewind");
    assert_eq!((sandbox.read("a"), user.history(&sandbox)), ("two".into(), compacted));
    user.say("/rewind 2");
    assert_eq!((sandbox.read("a"), user.history(&sandbox)), ("one".into(), after_first));
    let after = user.state(&sandbox);
    assert_eq!((after.summary.usage, after.config), (before.summary.usage, before.config));
    assert!(user.say("/diff").ends_with("+one\n\\ No newline at end of file\n"));
}

#[test]
fn a_rewind_is_rejected_with_no_such_turn_and_during_one() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": "Done."}, {"text": "Never ends", "stall_after": 1}]);
    let mut user = User::new(&sandbox, replies, &[]);
    assert!(user.try_say("/rewind").unwrap_err().contains("no turn to rewind"));
    user.say("First");
    assert!(user.try_say("/rewind 2").unwrap_err().contains("from 1 to 1"));
    user.rpc.submit(user.session, "Second");
    user.rpc.submit(user.session, "/rewind");
    let outcome = user.rpc.ack("/rewind");
    assert!(matches!(outcome, Outcome::Rejected { code: Code::Busy, .. }), "{outcome:?}");
    assert!(user.say("/usage").contains("Input tokens"));
}

#[test]
fn a_write_that_a_crash_cut_short_is_undone_whether_or_not_it_landed() {
    for left_on_disk in ["two", "three"] {
        let sandbox = Sandbox::new();
        sandbox.write("a", "one");
        let calls = [edit("a", "one", "two"), edit("a", "two", "three")];
        let ran = sandbox.print(turns([&calls]), &[EDITS, &["Go"]].concat()).exits(0);
        let path = sandbox.journal_path(ran.session());
        let journal = sandbox.read(&path);
        let announced = journal.rfind(r#""unconfirmed":true"#).unwrap();
        sandbox.write(&path, &journal[..=announced + journal[announced..].find('\n').unwrap()]);
        sandbox.write("a", left_on_disk);

        let ran = sandbox.run(&["-p", "--continue", "/rewind"]).exits(0);
        assert!(ran.stdout.contains("Restored a."), "{ran:?}");
        assert_eq!(sandbox.read("a"), "one");
    }
}

#[test]
fn a_file_that_cannot_be_restored_keeps_the_turn_for_another_try() {
    let sandbox = Sandbox::new();
    let content = "line\n".repeat(100_000);
    sandbox.write("a", &content);
    sandbox.print(turns([&[bash("rm a")]]), &["--permission-mode", "bypass", "Go"]).exits(0);
    let mut rewind = sandbox.bingo();
    rewind.args(["-p", "--continue", "/rewind 1"]);
    assert!(limited(&["-f 100"], &rewind).ran().exits(1).stderr.contains("cannot restore a"));
    assert!(rewind.ran().stdout.contains("Restored a.") && sandbox.read("a") == content);
}

#[test]
fn a_rewind_follows_a_project_that_was_moved() {
    let mut sandbox = Sandbox::new();
    sandbox.write("a", "one");
    let ran = sandbox.print(turns([&[edit("a", "one", "two")]]), &[EDITS, &["Go"]].concat());
    let (session, moved) = (ran.exits(0).session(), sandbox.project.with_extension("moved"));
    fs::rename(std::mem::replace(&mut sandbox.project, moved), &sandbox.project).unwrap();
    sandbox.run(&["-p", "--resume", &session.to_string(), "/rewind"]).exits(0);
    assert_eq!(sandbox.read("a"), "one");
}

#[test]
fn what_was_read_before_the_dropped_turn_still_counts_as_read() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "one");
    sandbox.print(json!([{"text": "Seen."}]), &[EDITS, &["See @a"]].concat()).exits(0);
    for text in ["two", "three"] {
        sandbox.print(turns([&[write("a", text)]]), &["--continue", "Write"]).exits(0);
        assert_eq!(sandbox.read("a"), text);
        sandbox.run(&["-p", "--continue", "/rewind"]).exits(0);
    }
}
