//! Journals that are torn, damaged, contested, huge, from the future or long forgotten.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use bingo_sdk::testing::PNG;
use bingo_sdk::{BlobId, Block, Code, ContextView, Event, Message, Mode, Outcome, SessionId};
use serde_json::{Value, json};

use crate::support::rpc::Rpc;
use crate::support::{Ran, Run, Sandbox, fold};

/// A closed session whose one turn ran a command that leaves a mark each time.
struct Stored {
    sandbox: Sandbox,
    session: SessionId,
    id: String,
    lines: Vec<String>,
}

impl Stored {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.configure("store.sync = false");
        let call = json!({"name": "bash", "input": {"command": "echo ran >> marks"}});
        let replies = json!([{"text": "Marking.", "tools": [call]}, {"text": "Marked."}]);
        let session =
            sandbox.print(replies, &["--permission-mode", "bypass", "mark it"]).exits(0).session();
        let lines = sandbox.read(sandbox.journal_path(session)).lines().map(Into::into).collect();
        Self { sandbox, session, id: session.to_string(), lines }
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(self.sandbox.journal_path(self.session)).unwrap()
    }

    /// Saves the first journal again, with a change.
    fn edit(&self, change: impl FnOnce(&mut Vec<String>)) {
        let mut lines = self.lines.clone();
        change(&mut lines);
        self.sandbox.write(self.sandbox.journal_path(self.session), lines.join("\n") + "\n");
    }

    fn resume(&self, prompt: &str) -> Ran {
        self.sandbox.print(json!([{"text": "Again."}]), &["--resume", &self.id, prompt])
    }

    fn sessions(&self, task: &str) -> Ran {
        self.sandbox.run(&["sessions", task, &self.id])
    }

    fn repair(&self) -> Value {
        let run = self.sandbox.run(&["sessions", "repair", &self.id, "--output-format", "json"]);
        serde_json::from_str(&run.exits(0).stdout).unwrap()
    }
}

fn notices(run: &Ran) -> Vec<Code> {
    let code = |event| if let Event::Notice { code, .. } = event { Some(code) } else { None };
    run.frames().into_iter().filter_map(|frame| code(frame.event)).collect()
}

#[test]
fn a_torn_journal_is_cut_and_reported_once_and_old_and_new_turns_load() {
    let stored = Stored::new();
    let (whole, path) = (stored.bytes(), stored.sandbox.journal_path(stored.session));
    fs::write(path, &whole[..whole.len() - 20]).unwrap();
    assert!(stored.sessions("verify").exits(0).stdout.contains("torn last line"));

    assert_eq!(notices(&stored.resume("second").exits(0)), [Code::JournalRepaired]);
    assert_eq!(notices(&stored.resume("third").exits(0)), []);
    let log = stored.sandbox.run(&["log"]).exits(0).stdout;
    let prompts: Vec<_> = log.lines().filter(|line| line.starts_with("user: ")).collect();
    assert_eq!(prompts, ["user: mark it", "user: second", "user: third"]);
}

#[test]
fn damage_names_the_file_and_line_points_to_repair_and_changes_nothing() {
    let stored = Stored::new();
    let path = stored.sandbox.journal_path(stored.session);
    for line in [1, 5, stored.lines.len()] {
        stored.edit(|lines| lines[line - 1].truncate(30));
        let before = stored.bytes();
        let log = stored.sandbox.run(&["log", &stored.id]);
        let [fork, export, verify] = ["fork", "export", "verify"].map(|task| stored.sessions(task));
        for run in [stored.resume("go on"), log, fork, export, verify].map(|run| run.exits(1)) {
            let said = run.stdout + &run.stderr;
            assert!(
                said.contains(&format!("{} is damaged at line {line}:", path.display())),
                "{said}"
            );
            assert!(said.contains(&format!("bingo sessions repair {}", stored.id)), "{said}");
        }
        assert_eq!((stored.bytes(), stored.sandbox.sessions()), (before, vec![stored.session]));
    }
}

#[test]
fn a_changed_intent_id_or_a_lost_line_is_damage_and_runs_nothing_again() {
    let stored = Stored::new();
    let ack = stored.lines.iter().position(|line| line.contains("intentAck")).unwrap();
    let refused = |why: &str| {
        assert!(stored.sessions("verify").exits(1).stdout.contains(why));
        assert!(stored.resume("go on").exits(1).stderr.contains(why));
        stored.repair();
        stored.resume("go on").exits(0);
        assert_eq!(stored.sandbox.read("marks"), "ran\n");
    };
    stored.edit(|lines| lines[ack] = lines[ack].replace(r#""intent":"0"#, r#""intent":"1"#));
    refused("does not match its check");
    stored.edit(|lines| _ = lines.remove(ack));
    refused("is missing");
}

#[test]
fn a_journal_of_zeros_fails_verify_and_is_named_by_continue_and_list() {
    let stored = Stored::new();
    let Stored { sandbox, id, .. } = &stored;
    sandbox.write(sandbox.journal_path(stored.session), vec![0; stored.bytes().len()]);
    assert!(stored.sessions("verify").exits(1).stdout.contains("zeros in place of its content"));
    let refusal = sandbox.print(json!([{"text": "No."}]), &["--continue", "push it"]).exits(1);
    assert!(refusal.stderr.contains(&format!("session {id} may be the latest")), "{refusal:?}");
    assert!(sandbox.run(&["sessions", "list"]).stderr.contains(&format!("{id} is left out")));
}

#[test]
fn repair_keeps_a_copy_and_salvages_frames_among_garbage_nuls_repeats_and_disorder() {
    let stored = Stored::new();
    stored.edit(|lines| {
        lines[0] = "no header".into();
        lines[2].insert_str(0, "\0\0\0\0");
        lines[3] = format!("{}{} junk", &lines[3][..40], lines[3]);
        lines[5] = format!("{}\0{}", lines[5], lines[4]);
        lines.swap(7, 8);
    });
    let damaged = stored.bytes();
    let repair = stored.repair();
    assert_eq!(repair["damagedLines"], json!([1, 3, 4, 6, 9]));
    assert_eq!(fs::read(repair["copy"].as_str().unwrap()).unwrap(), damaged);
    let repaired = stored.bytes();
    assert!(repaired.starts_with((stored.lines.join("\n") + "\n").as_bytes()));
    assert_eq!((&stored.repair()["copy"], stored.bytes()), (&Value::Null, repaired));
    stored.resume("go on").exits(0);
}

#[test]
fn repair_does_not_take_a_calls_input_for_a_frame() {
    let stored = Stored::new();
    let mut forged = stored.sandbox.journal(stored.session).remove(1);
    forged.seq += 90;
    let forged = serde_json::to_string(&forged).unwrap();
    stored.edit(|lines| lines.insert(4, format!("\0\0\"input\":{forged},\"effects\":[]}}")));
    assert_eq!(stored.repair()["frames"], stored.lines.len() - 1);
}

#[test]
fn whichever_frames_are_lost_a_repaired_session_goes_on_and_runs_nothing_again() {
    let stored = Stored::new();
    let (count, last_seq) = (stored.lines.len(), fold(&stored.sandbox.journal(stored.session)).seq);
    for lost in (0..count).flat_map(|first| [first..first + 1, first..count.min(first + 4)]) {
        stored.edit(|lines| lines[lost.clone()].fill("\0\0garbage".into()));
        stored.repair();
        let run = stored.resume("go on").exits(0);
        assert!(run.frames()[0].seq > last_seq, "{lost:?}");
        assert_eq!(stored.sandbox.read("marks"), "ran\n", "{lost:?}");

        let frames = stored.sandbox.journal(stored.session);
        let (state, context) = (fold(&frames), ContextView::fold(&frames));
        assert!(state.turn.is_none() && state.items.iter().all(|item| !item.is_open()), "{lost:?}");
        let messages = context.messages();
        assert!(
            matches!(messages[0], Message::User(_)) && !context.system().is_empty(),
            "{lost:?}"
        );
        for message in messages {
            let Message::Assistant(blocks) = message else { continue };
            for block in blocks {
                let Block::Call(call) = block else { continue };
                assert!(!format!("{:?}", call.result).contains("not run"), "{lost:?}");
            }
        }
    }
}

#[test]
fn repair_hands_back_queued_input_that_may_have_run_and_keeps_what_came_after_the_damage() {
    let stored = Stored::new();
    let queued = |seq: u64, text: &str| {
        let entry = json!({"intent": text, "input": {"kind": "text", "text": text}, "origin": {"kind": "user", "name": "test"}});
        let event = json!({"type": "queueChanged", "joined": [entry], "left": []});
        json!({"seq": seq, "ts": "2030-01-01T00:00:00Z", "session": stored.id, "event": event})
            .to_string()
    };
    stored.edit(|lines| lines.extend([queued(900, "early"), "junk".into(), queued(990, "late")]));
    stored.repair();
    stored.resume("go on").exits(0);
    let log = stored.sandbox.run(&["log"]).stdout;
    assert!(log.contains("from the queue: early") && !log.contains("user: early"), "{log}");
    assert!(log.contains("user: late"), "{log}");
}

#[test]
fn a_journal_with_no_summary_left_is_still_verified_and_is_listed_after_repair() {
    let stored = Stored::new();
    stored.edit(|lines| {
        lines
            .iter_mut()
            .filter(|line| line.contains("sessionUpdated"))
            .for_each(|line| line.truncate(9));
    });
    assert!(stored.sandbox.run(&["sessions", "verify"]).exits(1).stdout.contains("line 2:"));
    stored.repair();
    assert!(stored.sandbox.run(&["sessions", "list", "--here"]).stdout.starts_with(&stored.id));
}

#[test]
fn repair_leaves_alone_a_later_version_and_a_journal_with_no_sound_frame() {
    let stored = Stored::new();
    let refused = |hint: &str| {
        let before = stored.bytes();
        assert!(stored.sessions("repair").exits(1).stderr.contains(hint));
        assert_eq!(stored.bytes(), before);
    };
    stored.edit(|lines| lines[0] = lines[0].replace("\"version\":1", "\"version\":2"));
    refused("upgrade bingo");
    stored.edit(|lines| lines.fill("garbage".into()));
    refused("bingo sessions delete");
    stored.sessions("delete").exits(0);
    assert_eq!(stored.sandbox.sessions(), []);
}

#[test]
fn verify_finds_a_changed_blob_and_a_missing_one() {
    let sandbox = Sandbox::new();
    sandbox.write("a.png", PNG);
    let read =
        json!([{"tools": [{"name": "read", "input": {"path": "a.png"}}]}, {"text": "A dot."}]);
    let session = sandbox.print(read, &["look"]).exits(0).session();
    let verify = || sandbox.run(&["sessions", "verify"]);
    assert!(verify().exits(0).stdout.ends_with("blobs: 1\n"));
    let blob = sandbox.journal_path(session).with_file_name(format!("{}.blob", BlobId::of(PNG)));
    fs::write(&blob, "changed").unwrap();
    assert!(verify().exits(1).stdout.contains("does not match its hash"));
    fs::remove_file(blob).unwrap();
    fs::remove_dir_all(sandbox.bingo_home.join("blobs")).unwrap();
    assert!(verify().exits(1).stdout.contains("there is no blob"));
}

#[test]
fn a_held_session_cannot_be_repaired_or_deleted_and_the_lock_dies_with_its_holder() {
    let stored = Stored::new();
    let mut holder = Rpc::start(&stored.sandbox, json!([{"text": "ok"}]), &[]);
    holder.reopen(stored.session);
    let before = stored.bytes();
    for run in [stored.sessions("repair"), stored.sessions("delete")] {
        assert!(run.exits(1).stderr.contains("open in another bingo process"));
    }
    stored.sessions("verify").exits(0);
    stored.sessions("export").exits(0);
    assert_eq!(stored.bytes(), before);
    holder.child.kill().unwrap();
    holder.child.wait().unwrap();
    stored.resume("my turn").exits(0);
}

#[test]
fn an_unknown_event_is_kept_and_skipped_even_by_repair_and_is_never_called_damage() {
    let stored = Stored::new();
    let event = r#"{"type":"hologram","depth":[1,2]}"#;
    let frame = format!(
        r#"{{"seq":9000,"ts":"2030-01-01T00:00:00.000Z","session":"{}","new":1,"event":{event}}}"#,
        stored.id
    );
    stored.edit(|lines| lines.push(frame.clone()));
    for task in ["verify", "export", "fork"] {
        stored.sessions(task).exits(0);
    }
    stored.resume("go on").exits(0);
    assert!(
        stored.sandbox.run(&["log", &stored.id, "--output-format", "json"]).stdout.contains(event)
    );

    stored.edit(|lines| lines.push(format!("junk{frame}")));
    stored.repair();
    assert!(String::from_utf8(stored.bytes()).unwrap().lines().any(|line| line == frame));
}

#[test]
fn a_session_resumes_with_its_model_and_mode_after_a_rename_and_ninety_days() {
    let stored = Stored::new();
    let Stored { sandbox, session, .. } = &stored;
    let model = fold(&sandbox.journal(*session)).config.model.clone();
    stored.edit(|lines| {
        for line in &mut lines[1..] {
            let mut frame: Value = serde_json::from_str(line).unwrap();
            frame["ts"] = "2020-01-01T00:00:00.000Z".into();
            frame.as_object_mut().unwrap().remove("check");
            *line = frame.to_string();
        }
    });
    let long_ago = SystemTime::now() - Duration::from_secs(91 * 24 * 3600);
    File::open(sandbox.journal_path(*session)).unwrap().set_modified(long_ago).unwrap();
    sandbox.print(json!([{"text": "ok"}]), &["other work"]).exits(0);
    let moved = sandbox.root.join("renamed");
    fs::rename(&sandbox.project, &moved).unwrap();

    sandbox.bingo().current_dir(&moved).args(["-p", "--resume", &stored.id, "hi"]).ran().exits(0);
    let state = fold(&sandbox.journal(*session));
    assert_eq!((&state.config.model, &state.config.mode), (&model, &Some(Mode::Bypass)));
    assert_eq!((state.summary.cwd, sandbox.sessions().len()), (moved, 2));
}

#[test]
fn a_journal_grows_linearly_keeps_no_progress_and_stores_an_image_once() {
    let sandbox = Sandbox::new();
    sandbox.configure("store.sync = false");
    sandbox.write("a.png", PNG);
    let read = json!({"name": "read", "input": {"path": "a.png"}});
    let ticks = json!({"text": "t".repeat(10_000), "chunks": 10_000});
    let run = sandbox.print(json!([{"tools": [read, read]}, ticks]), &["look"]).exits(0);
    let (session, path) = (run.session(), sandbox.journal_path(run.session()));
    assert!(sandbox.journal(session).len() < 40);

    let mut rpc = Rpc::start(&sandbox, json!([{"text": "Brief."}]), &[]);
    rpc.reopen(session);
    let sizes: Vec<u64> = (0..200)
        .map(|number| {
            rpc.submit(session, &format!("prompt {number:03}"));
            rpc.turn_end();
            let compact = format!("/compact {number:03}");
            rpc.submit(session, &compact);
            assert_eq!([rpc.ack(&compact), rpc.ack(&compact)], [Outcome::Queued, Outcome::Applied]);
            fs::metadata(&path).unwrap().len()
        })
        .collect();
    let (early, late) = (sizes[60] - sizes[10], sizes[199] - sizes[149]);
    assert!(late < early + early / 10, "50 compactions took {early} bytes, and later {late}");
    let names = fs::read_dir(path.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(names.filter(|name| name.extension().unwrap() == "blob").count(), 1);
    assert!(!sandbox.read(&path).contains("iVBOR"), "the image is in the journal, as base64");
    // This is what a resume keeps for the model.
    assert!(ContextView::fold(&sandbox.journal(session)).items().count() < 20);

    if cfg!(target_os = "linux") {
        let mut lister = Rpc::start(&sandbox, json!([{"text": "ok"}]), &[]);
        let counters = format!("/proc/{}/io", lister.child.id());
        let read =
            || sandbox.read(&counters).split_whitespace().nth(1).unwrap().parse::<u64>().unwrap();
        let before = read();
        lister.call("session/list", json!({}));
        assert!(read() - before < sizes[199] / 10);
    }
}
