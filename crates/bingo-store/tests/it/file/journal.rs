use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use bingo_sdk::limits::encoded_len;
use bingo_sdk::{Blobs, Code, Store};
use futures::StreamExt;

use super::{Scratch, walk};
use crate::{StoreExt, append, id, session};

#[tokio::test]
async fn looking_at_an_empty_store_creates_nothing() {
    let store = Scratch::new();
    assert_eq!(store.list().await, Ok(vec![]));
    assert_eq!(store.find("key").await, Ok(None));
    assert_eq!(store.frames(id(1), 0).await.unwrap_err().code, Code::NotFound);
    assert_eq!(store.hold(id(1)).await.err().unwrap().code, Code::NotFound);
    assert_eq!(store.sync(id(1)).await.unwrap_err().code, Code::NotFound);
    assert_eq!(store.delete(id(1)).await.unwrap_err().code, Code::NotFound);
    assert_eq!(store.put_blob(id(1), vec![1]).await.unwrap_err().code, Code::NotFound);
    assert!(!store.data.exists());
}

#[tokio::test]
async fn a_journal_is_a_header_and_then_one_frame_a_line() {
    let (store, written) = (Scratch::new(), session(1, None));
    store.save(&written).await;

    let header = r#"{"format":"bingo-journal","version":1,"session":"00000000000000000000000001"}"#;
    let lines = written.frames.iter().map(|frame| {
        let json = serde_json::to_string(frame).unwrap();
        let covered = format!("{},\"check\":\"{}", &json[..json.len() - 1], frame.seq - 1);
        format!("{covered}:{:08x}\"}}\n", crc32fast::hash(covered.as_bytes()))
    });
    let path = store.data.join("sessions/00000000000000000000000001/journal.jsonl");
    assert_eq!(
        fs::read_to_string(path).unwrap(),
        format!("{header}\n{}", String::from_iter(lines))
    );
    assert_eq!(store.frames(id(1), 0).await, Ok(written.frames));
}

#[tokio::test]
async fn a_journal_is_synced_without_its_lock_and_stays_as_it_is() {
    let store = Scratch::new();
    store.save(&session(1, None)).await;
    store.edit(id(1), |text| text + "{\"torn");
    let (_held, path) = (store.hold(id(1)).await.unwrap(), store.journal_path(id(1)));
    let before = fs::read(&path).unwrap();
    assert_eq!(store.sync(id(1)).await, Ok(()));
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[tokio::test]
async fn everything_stored_is_private_to_its_user() {
    let store = Scratch::new();
    store.save(session(1, Some("key")).assistant(&"long ".repeat(20_000))).await;
    store.put_blob(id(1), b"bytes".into()).await.unwrap();

    for path in walk(store.data.parent().unwrap()).iter().filter(|path| !path.is_symlink()) {
        let mode = path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
    }
}

#[tokio::test]
async fn a_late_reader_skips_what_came_before_and_still_counts_lines_from_the_top() {
    let (store, mut written) = (Scratch::new(), session(1, None));
    (0..997).for_each(|_| _ = written.assistant("more"));
    store.save(&written).await;

    store.edit(id(1), |text| text.replace(r#"{"seq":2,"#, "?"));
    assert_eq!(store.frames(id(1), 900).await.unwrap(), written.frames[900..]);
    store.edit(id(1), |text| text.replace(r#"{"seq":950,"#, "?"));
    let error = store.frames(id(1), 900).await.unwrap_err();
    assert!(error.message.ends_with("damaged at line 951: expected value"), "{error}");
}

#[tokio::test]
async fn a_line_is_read_once_wherever_it_falls_between_two_batches() {
    const BATCH: usize = 128 << 10;

    let store = Scratch::new();
    let lines = session(0, None).assistant("").frames.clone();
    let ending = ",\"check\":\"0:01234567\"\n";
    let bare: usize = lines.iter().map(|frame| encoded_len(frame) + ending.len()).sum();
    for (number, len) in (1..).zip([BATCH - 1, BATCH, BATCH + 1, 3 * BATCH]) {
        let mut written = session(number, None);
        store.save(written.assistant(&"x".repeat(len - bare)).assistant("next")).await;
        assert!(store.frames(id(number), 0).await == Ok(written.frames), "{len}");
    }
}

// Pitfall two-writers.
#[tokio::test]
async fn a_holders_commands_do_not_keep_the_lock() {
    let store = Scratch::new();
    let journal = store.create(id(1), None).await.unwrap();
    let mut command = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    assert_eq!(store.hold(id(1)).await.err().unwrap().code, Code::Locked);

    drop(journal);
    assert!(store.hold(id(1)).await.is_ok());
    command.wait().unwrap();
}

// Pitfall torn-journal.
#[tokio::test]
async fn a_journal_cut_at_any_byte_keeps_its_whole_frames_and_goes_on() {
    let (store, written) = (Scratch::new(), session(1, None));
    store.save(&written).await;
    let path = store.journal_path(id(1));
    let whole = fs::read(&path).unwrap();
    let line_ends: Vec<usize> = (0..whole.len()).filter(|&at| whole[at] == b'\n').collect();

    for len in 0..=whole.len() {
        fs::write(&path, &whole[..len]).unwrap();
        let lines = line_ends.iter().filter(|&&end| end <= len).count();
        let kept = lines.saturating_sub(1);
        let torn = len.saturating_sub(line_ends[..lines].last().map_or(0, |end| end + 1));
        assert_eq!(store.frames(id(1), 0).await.unwrap(), written.frames[..kept], "{len}");

        let mut journal = store.hold(id(1)).await.unwrap();
        assert_eq!(journal.torn_bytes(), torn as u64, "{len}");
        assert_eq!(fs::read(&path).unwrap(), whole[..len], "holding changes nothing");
        append(&mut *journal, &written.frames[kept..]).await;
        assert_eq!(fs::read(&path).unwrap(), whole, "{len}");
    }
}

#[tokio::test]
async fn zeros_that_a_power_cut_left_at_the_end_are_a_torn_line() {
    let (store, written) = (Scratch::new(), session(1, None));
    store.save(&written).await;
    store.edit(id(1), |text| text + &"\0".repeat(5000));
    assert_eq!(store.hold(id(1)).await.unwrap().torn_bytes(), 5000);
    assert_eq!(store.frames(id(1), 0).await, Ok(written.frames));
}

#[tokio::test]
async fn damage_names_the_file_and_line_after_the_sound_frames_and_changes_nothing() {
    let (store, written) = (Scratch::new(), session(1, None));
    store.save(&written).await;
    let path = store.journal_path(id(1));
    let whole = fs::read_to_string(&path).unwrap();
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    let cases = [
        (whole.replace(r#""seq":2"#, r#""sec":2"#), 1, "3: missing field `seq`"),
        (lines[..3].concat() + lines[2], 2, "4: seq 2 comes after seq 2"),
        (
            whole.replace("\"hi\"", "\"ho\""),
            1,
            "3: it does not match its check, so it has been changed",
        ),
        (whole.replace(lines[1], ""), 0, "2: the frame before it, seq 1, is missing"),
        (whole.replace(lines[2], ""), 1, "3: the frame before it, seq 2, is missing"),
        ("\0".repeat(5000), 0, "1: it has zeros in place of its content"),
        (whole[..9].to_owned() + "\0\0", 0, "1: it has zeros in place of its content"),
        (whole.clone() + "\n{\"seq\n", 3, "6: EOF while parsing a string"),
        (whole.replace("bingo-journal", "x"), 0, "1: it is not the header of a bingo journal"),
        (whole.replace('\n', "\r"), 0, "1: it is not the header of a bingo journal"),
        (whole.replacen("01\"", "02\"", 1), 0, "1: the header names another session"),
    ];
    for (text, sound, why) in cases {
        fs::write(&path, &text).unwrap();
        let mut read: Vec<_> = store.read(id(1), 0).collect().await;
        let error = read.pop().unwrap().unwrap_err();
        let message = format!("{} is damaged at line {why}", path.display());
        assert_eq!((error.code, error.message), (Code::Damaged, message));
        assert_eq!(read, Vec::from_iter(written.frames[..sound].iter().cloned().map(Ok)));
        drop(store.hold(id(1)).await);
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
    assert_eq!(store.delete(id(1)).await, Ok(()));
}

#[tokio::test]
async fn no_flipped_bit_changes_a_frame_unseen_and_a_repair_keeps_the_others() {
    let (store, written) = (Scratch::new(), session(1, None));
    store.save(&written).await;
    let path = store.journal_path(id(1));
    let whole = fs::read(&path).unwrap();
    let header = whole.iter().position(|&byte| byte == b'\n').unwrap();

    for bit in 8 * (header + 1)..8 * whole.len() {
        let mut flipped = whole.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        fs::write(&path, flipped).unwrap();
        match store.frames(id(1), 0).await {
            Ok(frames) => assert_eq!(frames, written.frames, "bit {bit}"),
            Err(error) => assert_eq!(error.code, Code::Damaged, "bit {bit}"),
        }
    }

    fs::write(&path, String::from_utf8(whole).unwrap().replace("\"hi\"", "\"ho\"")).unwrap();
    assert_eq!(store.repair(id(1), "/p".into()).await.unwrap().damaged_lines, [3]);
    let frames = store.frames(id(1), 0).await.unwrap();
    assert_eq!(frames[..2], [written.frames[0].clone(), written.frames[2].clone()]);
}

#[tokio::test]
async fn lines_without_a_check_are_read_among_those_with_one() {
    let (store, mut written) = (Scratch::new(), session(1, None));
    store.save(&written).await;
    let bare = serde_json::to_string(&written.user("bare").frames[3]).unwrap();
    store.edit(id(1), |text| text + &bare + "\n");
    append(&mut *store.hold(id(1)).await.unwrap(), &written.user("checked").frames[4..]).await;
    assert_eq!(store.frames(id(1), 0).await, Ok(written.frames));

    store.edit(id(1), |text| text.replace(&bare, ""));
    assert_eq!(store.frames(id(1), 0).await.unwrap_err().code, Code::Damaged);
    assert_eq!(store.repair(id(1), "/p".into()).await.unwrap().damaged_lines, [6]);
    assert!(store.frames(id(1), 0).await.is_ok());
}

#[tokio::test]
async fn a_later_version_is_not_called_damage() {
    let store = Scratch::new();
    store.save(&session(1, None)).await;
    store.edit(id(1), |text| text.replace(r#""version":1"#, r#""version":2"#));
    assert_eq!(store.frames(id(1), 0).await.unwrap_err().code, Code::Version);
    assert_eq!(store.hold(id(1)).await.err().unwrap().code, Code::Version);
}

#[tokio::test]
async fn a_journal_that_went_through_an_editor_reads_lists_and_goes_on() {
    let edits: [fn(String) -> String; 5] = [
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}\n{}  ", text.replace('\n', "\n \n\n")),
        |text| text.trim_end().into(),
        |text| text.replace(r#"":"#, r#"": "#),
    ];
    for edit in edits {
        let (store, mut written) = (Scratch::new(), session(1, None));
        store.save(&written).await;
        let listed = store.list().await;
        store.edit(id(1), edit);
        assert_eq!(store.list().await, listed);

        let mut journal = store.hold(id(1)).await.unwrap();
        assert_eq!(journal.torn_bytes(), 0);
        append(&mut *journal, &written.user("more").frames[3..]).await;
        assert_eq!(store.frames(id(1), 0).await, Ok(written.frames));
    }
}

#[tokio::test]
async fn a_journal_deleted_under_its_holder_fails_the_sync_and_all_that_follows() {
    let store = Scratch::new();
    let mut journal = store.create(id(1), None).await.unwrap();
    fs::remove_file(store.journal_path(id(1))).unwrap();

    let error = journal.sync().await.unwrap_err();
    assert!(error.message.ends_with("was deleted or replaced while in use"), "{error}");
    assert_eq!(journal.append(&[]).await, Err(error));
}
