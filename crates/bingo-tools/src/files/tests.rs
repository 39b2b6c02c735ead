mod exclusion;
mod unseen;

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use bingo_sdk::Checkpoint;
use bingo_sdk::FileRecord;
use bingo_sdk::ToolOutput;
use bingo_sdk::limits::{TOOL_OUTPUT, encoded_len};
use bingo_sdk::testing::PNG;
use bingo_sdk::{Blobs, Part, View};
use serde_json::{Value, json};

use super::batch::Batch;
use super::*;
use crate::testing::Project;

fn edit(old: &str, new: &str) -> Value {
    json!({"path": "f", "old_string": old, "new_string": new})
}

fn write(content: &str) -> Value {
    json!({"path": "f", "content": content})
}

fn holding(content: impl AsRef<[u8]>) -> Project {
    let project = Project::new();
    project.save("f", content);
    project
}

async fn edited(content: impl AsRef<[u8]>, old: &str, new: &str) -> Vec<u8> {
    let mut project = holding(content);
    project.ok("edit", edit(old, new)).await;
    project.content("f")
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

#[tokio::test]
async fn edit_encoding_bytes_that_are_not_utf8_survive_or_the_call_is_refused() {
    assert_eq!(edited(b"k=1\n#\xE9\n", "k=1", "k=2").await, b"k=2\n#\xE9\n");

    let mut project = holding(b"k=1\n#\xE9\n");
    let shown = project.ok("read", json!({"path": "f"})).await;
    assert!(shown.starts_with("1\tk=1\n2\t#\u{fffd}\n[The file is not UTF-8. "), "{shown}");
    for (tool, input) in [
        ("edit", edit("#\u{fffd}", "#")),
        ("edit", edit("k=1", "k=é")),
        ("write", write("k=2\n#\u{fffd}\n")),
        ("write", write("k=2\n#é\n")),
        ("write", write("k=2\n")),
    ] {
        assert_eq!(project.err(tool, input).await, text::not_unicode("f"));
    }
    assert_eq!(project.content("f"), b"k=1\n#\xE9\n");
}

#[tokio::test]
async fn edit_encoding_a_match_inside_a_character_is_refused() {
    use encoding_rs::{BIG5, GB18030, GBK, SHIFT_JIS};

    for (encoding, character, old) in
        [(GBK, "東", "|"), (SHIFT_JIS, "表", "\\"), (BIG5, "功", "\\"), (GB18030, "À", "0")]
    {
        let stored = |text: String| encoding.encode(&text).0.into_owned();
        let before = stored(format!("a{old}b\n{character} c\n"));
        let mut project = holding(&before);
        let all = json!({"path": "f", "old_string": old, "new_string": ",", "replace_all": true});
        let refusal = project.err("edit", all).await;
        assert!(refusal.starts_with("f is not UTF-8, and the match at line 2 may"), "{refusal}");
        assert_eq!(project.content("f"), before);

        project.ok("edit", edit(&format!("a{old}"), "a,")).await;
        project.ok("edit", edit(" c", " d")).await;
        assert_eq!(project.content("f"), stored(format!("a,b\n{character} d\n")));
    }
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let (little, big) = (utf16("é\r\nb\r\n", u16::to_le_bytes), utf16("é\rb", u16::to_be_bytes));
    for content in ["é\rb\r".into(), "\u{feff}é\r\nb".into(), little, big] {
        let mut project = holding(&content as &Vec<u8>);
        assert_eq!(project.ok("read", json!({"path": "f"})).await, "1\té\n2\tb\n");
    }
    assert_eq!(
        holding("a\rb\n").ok("read", json!({"path": "f"})).await,
        "1\ta\rb\n[A CR with no LF after it is shown as it is, and does not end a line here.]\n"
    );
    let mut project = holding(&utf16("ab", u16::to_le_bytes)[2..]);
    assert_eq!(project.err("read", json!({"path": "f"})).await, text::binary("f"));
}

#[tokio::test]
async fn edit_eol_lines_that_end_in_cr_alone_stay_so() {
    assert_eq!(edited("a\rb\rc", "a\nb", "x\ny\nz").await, b"x\ry\rz\rc");
    let mut project = holding("a\rb\r");
    assert_eq!(project.ok("edit", edit("b", "b\nc")).await, "Edited f at line 2.");
    project.ok("read", json!({"path": "f"})).await;
    project.ok("write", write("x\ny\n")).await;
    assert_eq!(project.content("f"), b"x\ry\r");
}

#[tokio::test]
async fn a_mask_never_reaches_a_file_but_a_file_may_quote_it() {
    let mut project = holding("key=1\n");
    project.ok("read", json!({"path": "f"})).await;
    let masked = format!("key={MASK}\n");
    for (tool, input) in [
        ("write", write(&masked)),
        ("write", json!({"path": "new", "content": masked})),
        ("edit", edit("key=1\n", &masked)),
        ("edit", edit(&masked, "")),
    ] {
        assert!(project.err(tool, input).await.contains("Use edit on the text around it"));
    }
    assert_eq!(project.content("f"), b"key=1\n");
    assert!(!project.path("new").exists());

    let mut project = holding(&masked);
    project.ok("edit", edit(&masked, &format!("a={MASK}\n"))).await;
    project.ok("read", json!({"path": "f"})).await;
    project.ok("write", write(&format!("b={MASK}\n"))).await;
    assert_eq!(project.content("f"), format!("b={MASK}\n").as_bytes());
}

#[tokio::test]
async fn edit_encoding_utf16_stays_utf16() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let after = edited(utf16("名=1\r\n👩", order), "名=1\n", "名=é\n").await;
        assert_eq!(after, utf16("名=é\r\n👩", order));
    }
}

#[tokio::test]
async fn edit_eol_bom_line_ends_tabs_and_a_missing_last_newline_are_kept() {
    for (before, old, new, after) in [
        ("\u{feff}a\r\n\tb\r\nc", "a\n\tb", "x\n\ty", "\u{feff}x\r\n\ty\r\nc"),
        ("a\r\nb\r\n", "a", "a\nnew", "a\r\nnew\r\nb\r\n"),
        ("a\r\nb\r\n", "\nb", "", "a\r\n"),
        ("a\r\nb\r\n", "a\r\nb", "x\r\ny", "x\r\ny\r\n"),
        ("a\r\nb\r\nc\nd\r\n", "c\nd", "x\ny", "a\r\nb\r\nx\ny\r\n"),
        ("a\rb\n", "b", "$0\\1", "a\r$0\\1\n"),
    ] {
        assert_eq!(String::from_utf8(edited(before, old, new).await).unwrap(), after);
    }
}

#[tokio::test]
async fn edit_eol_a_write_keeps_what_read_did_not_show() {
    let mut project = holding("\u{feff}a\r\nb\r\n");
    assert_eq!(project.ok("read", json!({"path": "f"})).await, "1\ta\n2\tb\n");
    project.ok("write", write("x\ny\n")).await;
    assert_eq!(project.content("f"), "\u{feff}x\r\ny\r\n".as_bytes());
}

#[tokio::test]
async fn edit_clobber_what_the_model_has_not_seen_is_not_overwritten() {
    let mut project = holding("one\n");
    let unread = "f exists and you have not read it. Read it first, or use edit.";
    assert_eq!(project.err("write", write("mine\n")).await, unread);

    project.ok("read", json!({"path": "f"})).await;
    project.save("f", "one\nthe user's\n");
    for (tool, input) in [
        ("write", write("mine\n")),
        ("edit", json!({"path": "f", "old_string": "e", "new_string": "E", "replace_all": true})),
    ] {
        assert!(project.err(tool, input).await.starts_with("f has changed since you last read it"));
    }
    assert_eq!(project.content("f"), b"one\nthe user's\n");

    project.ok("read", json!({"path": "f"})).await;
    project.ok("edit", edit("one", "two")).await;
    assert_eq!(project.ok("write", write("mine\n")).await, "Replaced f.");
}

#[tokio::test]
async fn a_save_while_the_checkpoint_is_stored_is_kept_and_the_other_files_are_put_back() {
    let project = holding("old");
    project.save("a", "old");
    let policy = Policy::new(Vec::new(), Vec::new(), None);
    let batch = Batch::new(&Home(None), &policy, ["a", "new", "f"], &project.context).unwrap();
    let conflict = batch.drafts[2].target.conflict() + " No other file was changed.";
    let outcome = batch.change(&project.context, |batch| {
        fs::write(&batch.draft(2).target.path, "the user's").unwrap();
        batch.drafts.iter_mut().for_each(|draft| draft.content = Some("new".into()));
        Ok(())
    });
    assert_eq!((outcome.await, project.content("f")), (Err(conflict), "the user's".into()));
    assert_eq!((project.content("a"), project.path("new").exists()), ("old".into(), false));
}

#[tokio::test]
async fn edit_identity_symlink_mode_and_owner_are_kept() {
    let mut project = Project::new();
    project.save("bin/run", "old");
    let real = project.path("bin/run");
    symlink("bin/run", project.path("f")).unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o755)).unwrap();
    // Only root may give a file away. For anyone else, the owner to keep is themselves.
    let _ = std::os::unix::fs::chown(&real, Some(4321), Some(4321));
    let identity =
        || fs::metadata(&real).map(|file| (file.mode(), file.uid(), file.gid())).unwrap();
    let before = identity();

    project.ok("edit", edit("old", "new")).await;

    assert!(project.path("f").is_symlink());
    assert_eq!((identity(), project.content("bin/run")), (before, "new".into()));
    assert_eq!(fs::read_dir(project.path("bin")).unwrap().count(), 1);
}

#[tokio::test]
async fn edit_identity_hard_links_stay_one_file() {
    let mut project = holding("a long line");
    fs::hard_link(project.path("f"), project.path("twin")).unwrap();
    project.ok("edit", edit("long ", "")).await;
    assert_eq!(project.content("twin"), b"a line");
}

#[tokio::test]
async fn a_write_swaps_the_file_whole_so_a_reader_never_sees_half() {
    let mut project = holding("old");
    let opened_before = fs::File::open(project.path("f")).unwrap();
    project.ok("edit", edit("old", "new")).await;
    assert_eq!(std::io::read_to_string(opened_before).unwrap(), "old");
}

#[tokio::test]
async fn a_read_only_file_is_left_alone() {
    let mut project = holding("old");
    fs::set_permissions(project.path("f"), Permissions::from_mode(0o444)).unwrap();
    assert!(project.err("edit", edit("old", "new")).await.starts_with("Cannot write f: "));
    assert_eq!(project.content("f"), b"old");
}

#[tokio::test]
async fn a_change_gives_a_checkpoint_and_a_diff() {
    let mut project = Project::new();
    let path = project.path("new/f");
    let record =
        |content: &[u8], before| FileRecord::new(path.clone(), BlobId::of(content), Some(before));
    let created = project.call("write", json!({"path": "new/f", "content": "a\n"})).await;
    assert_eq!(created.files, [record(b"a\n", Checkpoint::Absent)]);

    let input = json!({"path": "new/f", "old_string": "a", "new_string": "b"});
    let (changed, blob) = (project.call("edit", input).await, BlobId::of(b"a\n"));
    assert_eq!(project.context.blobs.blob(&blob).await.unwrap(), b"a\n");
    assert_eq!(changed.files, [record(b"b\n", Checkpoint::Workspace { copy: Some(blob) })]);
    let view = Some(View::Diff { text: "--- new/f\n+++ new/f\n@@ -1 +1 @@\n-a\n+b\n".into() });
    assert_eq!(changed.output, ToolOutput { view, ..ToolOutput::text("Edited new/f at line 1.") });
}

#[tokio::test]
async fn a_long_diff_is_cut() {
    let result = Project::new().call("write", write(&"line\n".repeat(50_000))).await;
    let view = result.output.view.unwrap();
    assert!(encoded_len(&view) < TOOL_OUTPUT);
    assert!(view.to_string().ends_with(" more lines are not shown\n"));
}

#[tokio::test]
async fn an_edit_that_is_not_exact_says_where_to_look() {
    let mut project = holding("x\n\tfoo\nx\naaa\n");
    for (input, start) in [
        (edit("x", "y"), "old_string matches more than once in f, first at lines 1 and 3."),
        (edit("aa", "b"), "old_string matches more than once in f, first at lines 4 and 4."),
        (edit("    foo", "y"), "old_string is not in f. The nearest text is:\n1\tx\n2\t\tfoo"),
        (edit("bar", "y"), "old_string is not in f. Read the file"),
        (edit("", "y"), "old_string is empty."),
        (edit("foo", "foo"), "This edit changes nothing."),
    ] {
        let advice = project.err("edit", input).await;
        assert!(advice.starts_with(start), "{advice}");
    }
    let all = json!({"path": "f", "old_string": "x", "new_string": "xx", "replace_all": true});
    assert_eq!(project.ok("edit", all).await, "Edited f in 2 places, from line 1.");
    assert_eq!(project.content("f"), b"xx\n\tfoo\nxx\naaa\n");
}

#[tokio::test]
async fn pages_fit_the_limit_and_together_are_the_file() {
    let lines = || (1..=5000).map(|number| (number, format!("\"名\"\t\x1b{number}\n")));
    let mut project = holding(lines().map(|(_, line)| line).collect::<String>());
    let (mut whole, mut offset) = (String::new(), Some(1_u32));
    while offset.is_some() {
        let page = project.ok("read", json!({"path": "f", "offset": offset})).await;
        assert!(encoded_len(&page) < TOOL_OUTPUT);
        let (lines, note) = page.split_once('[').unwrap_or((&page, ""));
        whole += lines;
        offset = note.split_once('=').map(|(_, next)| next.trim_end_matches(".]").parse().unwrap());
    }
    assert_eq!(whole, lines().map(|(n, line)| format!("{n}\t{line}")).collect::<String>());

    let mut project = holding("a\nb\nc");
    let middle = project.ok("read", json!({"path": "f", "offset": 2, "limit": 1})).await;
    assert_eq!(middle, "2\tb\n[Lines 2-2 of 3. Read on with offset=3.]");
    let past = project.err("read", json!({"path": "f", "offset": 4})).await;
    assert_eq!(past, "The file ends at line 3. Give an offset of 3 or less.");
}

#[tokio::test]
async fn read_flood_one_20_mb_line_is_cut_between_characters() {
    let mut project = holding("名".repeat(7_000_000) + "\nnext");
    assert_eq!(
        project.ok("read", json!({"path": "f"})).await,
        format!(
            "1\t{}\n[Line 1 is cut after 30720 of 21000000 bytes. For the rest use grep, or cut -b \
             through bash.]\n[Lines 1-1 of 2. Read on with offset=2.]",
            "名".repeat(10_240)
        )
    );
}

#[tokio::test]
async fn read_flood_what_is_no_ordinary_file_is_refused() {
    let mut project = Project::new();
    project.make_fifo("f");
    project.save("folder/binary", b"\x7fELF\0\0");
    fs::File::create(project.path("huge")).unwrap().set_len(1 << 30).unwrap();
    let fifo = "Cannot read f: it is a pipe, socket or device. Give a regular file.";
    assert_eq!(project.err("write", write("a")).await, fifo);
    for (path, start) in [
        ("f", fifo),
        ("folder", "Cannot read folder: it is a folder."),
        ("folder/binary", "folder/binary is binary, not text."),
        ("huge", "Cannot read huge: it is past the limit of 64 MiB."),
        ("gone", "gone does not exist."),
    ] {
        let advice = project.err("read", json!({"path": path})).await;
        assert!(advice.starts_with(start), "{advice}");
    }
}

#[tokio::test]
async fn poisoned_history_an_image_is_known_by_its_content_not_its_name() {
    let mut project = holding(PNG);
    let image = Part::Image { blob: BlobId::of(PNG), media_type: "image/png".into() };
    assert_eq!(project.call("read", json!({"path": "f"})).await.output.parts, [image]);

    project.save("a.png", "GIF89a is a format");
    assert_eq!(project.ok("read", json!({"path": "a.png"})).await, "1\tGIF89a is a format\n");
    project.save("a.png", &PNG[..40]);
    let damaged = "Cannot show a.png: the image is damaged or cut off; save it again.";
    assert_eq!(project.err("read", json!({"path": "a.png"})).await, damaged);
    project.save("a.png", [&PNG[..40], &vec![0; 40 << 20], &PNG[40..]].concat());
    let large = "Cannot show a.png: it is past the limit of 3932160 bytes. Scale it down.";
    assert_eq!(project.err("read", json!({"path": "a.png"})).await, large);
}
