//! What a watch rule remembers of a long session, with its snapshot and without.

use std::fs;
use std::path::PathBuf;

use bingo_sdk::SessionId;
use serde_json::json;

use crate::support::rpc::Rpc;
use crate::support::{Sandbox, bash};

const TURNS: usize = 40;

struct Long {
    sandbox: Sandbox,
    session: SessionId,
}

impl Long {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.configure("store.sync = false");
        count_prompts(&sandbox, 1);
        let mut rpc = Rpc::start(&sandbox, json!([{"text": "word ".repeat(1200)}]), &[]);
        let session = rpc.create(&sandbox);
        for turn in 0..TURNS {
            rpc.submit(session, &format!("turn {turn}"));
            rpc.turn_end();
        }
        assert_eq!(rpc.close_stdin().exit_code(), Some(0));
        let long = Self { sandbox, session };
        assert_eq!(long.caches().len(), 4);
        long
    }

    fn caches(&self) -> Vec<PathBuf> {
        let files =
            fs::read_dir(self.sandbox.journal_path(self.session).parent().unwrap()).unwrap();
        files
            .map(|file| file.unwrap().path())
            .filter(|path| path.extension().is_some_and(|it| it == "cache"))
            .collect()
    }

    /// Sends one more prompt, and checks what the rule has then counted.
    #[track_caller]
    fn has_counted(&self, count: usize) {
        let replies = json!([{"tools": [bash(&format!("echo {count}"))]}, {"text": "Refused."}]);
        let ran = self.sandbox.print(replies, &["-c", "--permission-mode", "bypass", "count"]);
        assert!(
            ran.stdout.contains(&format!("counted {count}.")),
            "{:.3000}{}",
            ran.stdout,
            ran.stderr
        );
    }
}

fn count_prompts(sandbox: &Sandbox, step: usize) {
    let rule = format!(
        r#"on "user.prompt_submitted" {{ memory.count = (memory.count ?? 0) + {step}; }}
           on "tool.before" {{ deny(`counted ${{memory.count}}.`); }}"#
    );
    sandbox.write(sandbox.bingo_home.join("rules/count.rhai"), rule);
}

#[test]
fn a_damaged_or_missing_snapshot_is_made_again() {
    let long = Long::new();
    long.has_counted(TURNS + 1);
    for (done, cache) in long.caches().iter().enumerate() {
        let mut bytes = fs::read(cache).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(cache, &bytes).unwrap();
        long.has_counted(TURNS + 2 + done);
        assert_ne!(fs::read(cache).unwrap(), bytes);
    }
    for cache in long.caches() {
        fs::remove_file(cache).unwrap();
    }
    long.has_counted(TURNS + 6);
    assert_eq!(long.caches().len(), 4);
}

#[test]
fn a_rule_that_was_changed_reads_the_whole_journal() {
    let long = Long::new();
    count_prompts(&long.sandbox, 10);
    long.has_counted(10 * (TURNS + 1));
}

#[test]
fn a_rewind_goes_back_further_than_the_snapshot_remembers() {
    let long = Long::new();
    long.sandbox.print(json!([{"text": "Unused."}]), &["-c", "/rewind 3"]).exits(0);
    long.has_counted(3);
    long.has_counted(4);
}

#[test]
fn what_a_person_has_cut_out_of_the_journal_is_not_sent_again() {
    let long = Long::new();
    let path = long.sandbox.journal_path(long.session);
    let edit =
        |line: &str| match line.rsplit_once(r#","check":"#).filter(|_| line.contains("turn 7")) {
            Some((frame, _)) => format!("{}}}\n", frame.replace("turn 7", "cut out")),
            None => format!("{line}\n"),
        };
    fs::write(&path, String::from_iter(long.sandbox.read(&path).lines().map(edit))).unwrap();

    let mut rpc = Rpc::start(&long.sandbox, json!([{"text": "Unused."}]), &[]);
    let state = json!(rpc.reopen(long.session)).to_string();
    assert!(state.contains("cut out") && !state.contains("turn 7"));
}
