//! The file tools, through the binary: many writers, secrets, crashes and little memory.

use std::fs;
use std::process::Command;

use bingo_sdk::secrets::MASK;
use serde_json::{Value, json};

use crate::agents::{results, when};
use crate::commands::{EDITS, User, edit, write};
use crate::support::server::{KEY, print};
use crate::support::{Ran, Run, Sandbox, limited};

const MIB: usize = 1 << 20;

fn read(path: &str, offset: usize, limit: usize) -> Value {
    json!({"name": "read", "input": {"path": path, "offset": offset, "limit": limit}})
}

/// A model that makes each call in a round of its own.
fn rounds(calls: &[Value]) -> Value {
    calls.iter().map(|call| json!({"tools": [call]})).chain([json!({"text": "Done."})]).collect()
}

fn editor(sandbox: &Sandbox, replies: Value) -> Command {
    let mut bingo = print(sandbox, &sandbox.script(replies));
    bingo.args(EDITS).args(["--context-window", "9000000", "Go"]);
    bingo
}

/// Makes all the calls in one reply, with 1 GiB of memory.
pub(crate) fn side_by_side(sandbox: &Sandbox, calls: Vec<Value>) -> Ran {
    let mut bingo = editor(sandbox, json!([{"tools": calls}, {"text": "Done."}]));
    limited(&["-d 1048576"], bingo.args(["--allow", "fetch"])).ran().exits(0)
}

#[test]
fn eight_sub_agents_and_four_processes_lose_none_of_a_thousand_edits() {
    const TRIES: usize = 1000;
    const WRITERS: usize = 12;

    let sandbox = Sandbox::new();
    let line = |state, number| format!("{state} {number}.\n");
    sandbox.write("f", String::from_iter((0..TRIES).map(|number| line("old", number))));
    let work = |writer| {
        let calls = (writer..TRIES).step_by(WRITERS).flat_map(|number| {
            [read("f", number + 1, 1), edit("f", &line("old", number), &line("new", number))]
        });
        json!({"tools": Vec::from_iter(calls)})
    };
    let done = json!({"text": "Done."});
    let prompts = Vec::from_iter((0..8).map(|writer| format!("Writer {writer}")));
    let starts = prompts.iter().map(|prompt| json!({"name": "agent", "input": {"prompt": prompt}}));
    let mut parent = vec![json!({"tools": Vec::from_iter(starts)}), done.clone()];
    for (writer, prompt) in prompts.iter().enumerate() {
        parent.extend([when(prompt, work(writer)), when(prompt, done.clone())]);
    }
    let scripts = (8..WRITERS).map(|writer| json!([work(writer), done])).chain([json!(parent)]);
    std::thread::scope(|threads| {
        for script in scripts {
            threads.spawn(|| editor(&sandbox, script).ran().exits(0));
        }
    });

    let mut expected = Vec::from_iter((0..TRIES).map(|number| line("old", number)));
    let (mut landed, mut refused) = (0, 0);
    for (_, text) in sandbox.sessions().into_iter().flat_map(|id| results(&sandbox, id)) {
        if let Some(at) = text.strip_prefix("Edited f at line ") {
            let number = at.trim_end_matches('.').parse::<usize>().unwrap() - 1;
            expected[number] = line("new", number);
            landed += 1;
        } else if text.starts_with("f has changed since you last read it") {
            refused += 1;
        }
    }
    assert_eq!(sandbox.read("f"), expected.concat());
    assert_eq!(landed + refused, TRIES);
    // An edit that lands outdates at most one read of each other writer.
    assert!(landed >= TRIES / WRITERS, "{landed}");
    assert_eq!(fs::read_dir(&sandbox.project).unwrap().count(), 1);
    println!("{landed} landed and {refused} were refused");
}

#[test]
fn a_file_that_holds_the_key_cannot_be_written_back_but_can_be_edited() {
    let sandbox = Sandbox::new();
    sandbox.write("f", format!("key={KEY}\nend\n"));
    let calls = [
        read("f", 1, 9),
        write("f", &format!("key={MASK}\nend\nmore\n")),
        write("f", "key=\nend\nmore\n"),
        edit("f", "end", "end\nmore"),
    ];
    let ran = editor(&sandbox, rounds(&calls)).env("ANTHROPIC_API_KEY", KEY).ran().exits(0);
    let [(false, shown), (true, masked), (true, dropped), (false, _)] = &ran.results()[..] else {
        panic!("{:?}", ran.results())
    };
    assert_eq!(*shown, format!("1\tkey={MASK}\n2\tend\n"));
    assert!(masked.contains("stands for a secret that you were not shown"), "{masked}");
    assert!(dropped.starts_with("You have not seen all of f"), "{dropped}");
    assert_eq!(sandbox.read("f"), format!("key={KEY}\nend\nmore\n"));
}

#[test]
fn what_has_been_seen_outlasts_a_resume() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "a\nb\nc\n");
    let run = |calls: &[Value], flags: &[&str]| {
        let ran = editor(&sandbox, rounds(calls)).args(flags).ran().exits(0);
        Vec::from_iter(ran.results().into_iter().map(|(_, text)| text))
    };
    run(&[read("f", 1, 2)], &[]);
    let told = run(&[write("f", "a\nb\n")], &["--continue"]);
    assert!(told[0].contains("read the rest, from offset=3."), "{told:?}");
    assert_eq!(run(&[read("f", 3, 1), write("f", "x\n")], &["--continue"])[1], "Replaced f.");
}

#[test]
fn a_read_that_was_rewound_has_not_been_seen() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "a\nb\n");
    let replies = json!([
        {"tools": [read("f", 1, 1)]}, {"text": "One."},
        {"tools": [read("f", 2, 1)]}, {"text": "Two."},
        {"tools": [write("f", "x\n")]}, {"text": "Three."},
    ]);
    let mut user = User::new(&sandbox, replies, EDITS);
    for text in ["Read", "Read on", "/rewind", "Write"] {
        user.say(text);
    }
    let (_, told) = results(&sandbox, user.session).pop().unwrap();
    assert!(told.contains("read the rest, from offset=2."), "{told}");
    assert_eq!(sandbox.read("f"), "a\nb\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_during_a_write_leaves_no_temporary_file_for_ever() {
    let sandbox = Sandbox::new();
    let content = |word| format!("{word}\n{}", "x".repeat(16 * MIB));
    // This is how Linux shows a file that has no name yet.
    let unnamed = format!("{}/#", sandbox.project.display());
    let killed_while_writing = |_| {
        sandbox.write("f", content("old"));
        let mut bingo = editor(&sandbox, rounds(&[edit("f", "old", "new")]));
        let mut bingo = bingo.stdout(std::process::Stdio::null()).spawn().unwrap();
        while bingo.try_wait().unwrap().is_none() {
            let open = fs::read_dir(format!("/proc/{}/fd", bingo.id())).into_iter().flatten();
            let mut files = open.flatten().filter_map(|fd| fs::read_link(fd.path()).ok());
            if files.any(|file| file.to_string_lossy().starts_with(&unnamed)) {
                bingo.kill().unwrap();
                bingo.wait().unwrap();
                return true;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        false
    };
    assert!((0..20).any(killed_while_writing));
    assert!([content("old"), content("new")].contains(&sandbox.read("f")));

    editor(&sandbox, rounds(&[write("g", "")])).ran().exits(0);
    assert_eq!(fs::read_dir(&sandbox.project).unwrap().count(), 2);
}

#[test]
fn reads_of_a_63_mib_file_side_by_side_fit_in_memory() {
    let sandbox = Sandbox::new();
    let line = "x".repeat(1023) + "\n";
    sandbox.write("f", line.repeat(63 << 10));
    let ran = side_by_side(&sandbox, (1..=24).map(|page| read("f", 20 * page, 20)).collect());
    let shown =
        ran.results().iter().map(|(_, text)| text.matches(&line).count()).collect::<Vec<_>>();
    assert_eq!(shown, [20; 24]);
}

#[test]
fn ten_times_as_many_reads_fit_and_a_file_ten_times_as_large_is_refused() {
    let sandbox = Sandbox::new();
    let line = "x".repeat(1023) + "\n";
    sandbox.write("f", line.repeat(6 << 10));
    fs::File::create(sandbox.project.join("huge")).unwrap().set_len(630 << 20).unwrap();
    let calls = (1..=240).flat_map(|page| [read("f", 20 * page, 1), read("huge", 20 * page, 20)]);
    let results = side_by_side(&sandbox, calls.collect()).results();
    let count = |part: &str| results.iter().filter(|(_, text)| text.contains(part)).count();
    assert_eq!([count(&line), count("past the limit of 64 MiB")], [240, 240]);
}

#[test]
fn searches_of_one_63_mib_line_side_by_side_fit_in_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "x".repeat(63 * MIB) + "needle");
    let grep = |number| json!({"name": "grep", "input": {"pattern": "needle", "context": number, "files_only": true}});
    let ran = side_by_side(&sandbox, (0..24).map(grep).collect());
    assert_eq!(ran.results(), vec![(false, "f\n".into()); 24]);
}

#[test]
fn a_read_in_the_same_reply_does_not_let_a_write_through() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "unseen\n");
    let ran = side_by_side(&sandbox, vec![read("f", 1, 9), write("f", "x")]);
    assert!(ran.results()[1].1.starts_with("You have not seen all of f"), "{ran:?}");
    assert_eq!(sandbox.read("f"), "unseen\n");
}
