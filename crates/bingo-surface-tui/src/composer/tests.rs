use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bingo_sdk::testing::PNG;
use unicode_segmentation::UnicodeSegmentation;

use super::*;
use crate::dialog::tests::keys;

fn composer() -> Composer {
    Composer::new("/nowhere".into(), None)
}

/// Draws after each key, as the app does, and gives the last reply.
fn press(composer: &mut Composer, script: &str) -> Reply {
    let replies = keys(script).into_iter().map(|key| {
        let reply = composer.key(key);
        composer.render(20, 10);
        reply
    });
    replies.fold(Reply::Unhandled, |_, reply| reply)
}

fn with_caret(composer: &Composer) -> String {
    let mut text = composer.text();
    text.insert(composer.field.buffer.caret(), '|');
    text
}

fn screen(composer: &Composer, width: u16, max_rows: usize) -> (Vec<String>, (u16, u16)) {
    let (lines, caret) = composer.render(width, max_rows);
    (lines.iter().map(|line| line.to_string().trim_end().into()).collect(), caret.into())
}

fn sent(text: &str) -> Reply {
    Reply::Submit(Draft { text: text.into(), images: Vec::new() })
}

#[test]
fn the_keys_of_readline_edit_the_draft() {
    for (script, expected) in [
        ("a<C-j>b\\<Enter>c<A-Enter>d<S-Enter>", "a\nb\nc\nd\n|"),
        ("one two<C-a><C-f>x<C-e><C-b>", "oxne tw|o"),
        ("src/a.rs b<A-b><A-b>", "src/a.|rs b"),
        ("one two<Home><A-f><A-d>", "one|"),
        ("cat src/a.rs<C-w>", "cat |"),
        ("cat src/a.rs<A-Backspace>", "cat src/a.|"),
        ("a b c<C-w><C-w><C-a><C-y>", "b c|a "),
        ("a<C-j>b c<C-u><C-u>", "a|"),
        ("a b<C-j>c<Up><C-k><C-k><C-e><C-y>", "ac b\n|"),
        ("ab<C-t>", "ba|"),
        ("a名c<Left><Left><C-t>", "名a|c"),
        ("a<C-t>", "a|"),
        ("one two<C-7>", "one|"),
        ("one<C-u><C-x><C-u>", "one|"),
        ("ab<Home><C-d><Backspace>", "|b"),
        ("abcd<C-j>x<C-j>名名名<Left><Up><Up>", "abcd|\nx\n名名名"),
        ("the quick brown fox jumps<Up>", "the quick| brown fox jumps"),
    ] {
        let mut composer = composer();
        assert_eq!(press(&mut composer, script), Reply::Handled, "{script}");
        assert_eq!(with_caret(&composer), expected, "{script}");
    }
}

#[test]
fn the_apps_keys_are_left_to_it() {
    for key in ["<Esc>", "<C-c>", "<C-d>", "<C-o>", "<C-t>", "<C-s>", "<A-Up>", "<C-l>", "<C-z>"] {
        assert_eq!(press(&mut composer(), key), Reply::Unhandled, "{key}");
    }
    assert_eq!(press(&mut composer(), "<C-g>"), Reply::Edit);
    assert_eq!(press(&mut composer(), "<C-x><C-e>"), Reply::Edit);
    assert_eq!(press(&mut composer(), "<C-v>"), Reply::PasteImage);
    assert_eq!(press(&mut composer(), " <Enter>"), Reply::Handled);
}

#[test]
fn graphemes_stay_whole_at_three_columns() {
    let mut composer = composer();
    composer.paste("名👩‍💻e\u{301}");
    press(&mut composer, "<Left><Backspace>");
    assert_eq!(screen(&composer, 3, 5), (vec!["名".into(), "e\u{301}".into()], (0, 1)));
}

#[test]
fn a_paste_is_one_inert_draft() {
    let mut composer = composer();
    composer.paste("a\r\nb\r\tc\x1b[2J\n");
    assert_eq!(screen(&composer, 40, 5).0, ["› a", "  b", "      c\\u{1b}[2J", ""]);
    assert_eq!(press(&mut composer, "<Enter>"), sent("a\nb\n\tc\x1b[2J\n"));
}

#[test]
fn a_long_draft_scrolls_with_the_caret() {
    let mut composer = composer();
    composer.set_text(&(1..=200_000).map(|number| format!("{number}\n")).collect::<String>());
    assert_eq!(screen(&composer, 20, 3).0, ["↑ 199999", "  200000", ""]);
    press(&mut composer, "<C-Home><Down>");
    assert_eq!(screen(&composer, 20, 3), (vec!["› 1".into(), "  2".into(), "↓ 3".into()], (2, 1)));
}

#[test]
fn the_rows_of_a_very_long_line_cover_it_from_any_side() {
    let text = "word 名👩‍💻e\u{301}".repeat(1500);
    let layout = crate::field::layout::Layout { text: &text, room: 37 };
    let (rows, _) = layout.around(0, usize::MAX);
    assert_eq!(rows.iter().map(|row| &text[row.range.clone()]).collect::<String>(), text);
    assert_eq!(layout.around(text.len(), usize::MAX), (rows.clone(), rows.len() - 1));
}

#[test]
fn any_keys_at_any_size_keep_the_caret_on_screen_and_between_graphemes() {
    let mut rng = fastrand::Rng::with_seed(6);
    let keys = keys(
        "ab  名👩\u{200d}💻\u{301}/<C-j><Left><Right><Up><Down><Backspace><C-d><C-w><C-u><C-k><C-y>\
         <C-t><C-7><A-b><A-f><A-d><Home><End><C-r><Esc><Enter><Tab>",
    );
    for _ in 0..200 {
        let mut composer = composer();
        for _ in 0..80 {
            match rng.u8(..30) {
                0 => composer.paste("\t\x07🇫🇷 x\r"),
                1 => composer.attach("a.png".into(), PNG.into()),
                _ => drop(composer.key(keys[rng.usize(..keys.len())])),
            }
            let (width, max_rows) = (rng.u16(1..14), rng.usize(1..6));
            let (lines, caret) = composer.render(width, max_rows);
            let (text, at) = (composer.text(), composer.field.buffer.caret());
            assert!(lines.len() <= max_rows && usize::from(caret.y) < lines.len(), "{text:?}");
            assert!(caret.x < width && lines.iter().all(|it| text::line_width(it) <= width.into()));
            assert!(
                at == text.len() || text.grapheme_indices(true).any(|it| it.0 == at),
                "{text:?}"
            );
        }
    }
}

#[test]
fn history_is_shared_private_and_keeps_the_draft() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("data/history.jsonl");
    let open = || Composer::new("/nowhere".into(), Some(file.clone()));
    let (mut first, mut second) = (open(), open());
    press(&mut first, "one<Enter>");
    press(&mut second, "two<C-j>lines<Enter>one<Enter>cleared");
    second.take();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    press(&mut second, "<Up>");
    assert_eq!(second.text(), "cleared");

    let mut third = open();
    for (script, expected) in [
        ("draft<Up>", "one"),
        ("<Up><Up><Up>", "two\nlines"),
        ("<Down><Down><Down><Down>", "draft"),
        ("<C-r>LIN<Esc>", "draft"),
        ("<C-r>n<C-r><Enter>", "two\nlines"),
    ] {
        assert_eq!(press(&mut third, script), Reply::Handled);
        assert_eq!(third.text(), expected, "{script}");
    }
}

#[test]
fn history_is_bounded_and_outlives_a_damaged_line() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("history.jsonl");
    fs::write(&file, b"\"first\"\r\n\"cut \xff\n").unwrap();
    let mut history = History::new(Some(file.clone()));
    assert_eq!(history.entries(), ["first"]);
    let entry = |number| format!("{number}{}", "x".repeat(50_000));
    (0..50).for_each(|number| history.save(&entry(number)).unwrap());
    let mut history = History::new(Some(file));
    assert!(history.entries()[..10].iter().cloned().eq((40..50).rev().map(entry)));
    assert!(history.entries().concat().len() < 3 * history::FULL as usize);
}

#[test]
fn a_command_is_completed_and_a_whole_one_is_sent() {
    let mut composer = composer();
    let command = |(name, arguments, description): (&str, &str, &str)| {
        Command::new(name, arguments, description)
    };
    let known = [("model", "[name]", "Which"), ("mode", "[mode]", "How"), ("help", "", "List")];
    composer.set_commands(known.map(command).into());
    press(&mut composer, "/mo");
    assert_eq!(
        screen(&composer, 40, 9).0,
        ["› /mo", "▸ /model [name]  Which", "  /mode [mode]   How"]
    );
    assert_eq!(press(&mut composer, "de<Enter>"), sent("/mode"));
    assert_eq!(press(&mut composer, "/m<Down><Tab>plan<Enter>"), sent("/mode plan"));
    assert_eq!(press(&mut composer, "/H<Enter>"), sent("/help"));
    assert_eq!(press(&mut composer, "/h<Esc><Enter>"), sent("/h"));
    assert_eq!(press(&mut composer, "see /h<Enter>"), sent("see /h"));
}

#[tokio::test]
async fn a_path_is_found_by_some_of_its_letters_unless_it_is_ignored() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["src/deep/er/Main.rs", "target/main.rs", "my notes/a b.txt", "sr", ".git/main"] {
        let path = folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    fs::write(folder.path().join(".gitignore"), "target\nsr\n").unwrap();
    let mut composer = Composer::new(folder.path().into(), None);
    press(&mut composer, "see @main");
    composer.changed().await;
    assert_eq!(screen(&composer, 40, 9).0, ["› see @main", "▸ src/deep/er/Main.rs"]);
    for (script, expected) in [
        ("<Enter><Enter>", "see @src/deep/er/Main.rs "),
        ("(@sdm<Tab><Enter>", "(@src/deep/er/Main.rs "),
        ("@my<Tab>a<Tab><Enter>", "@my\\ notes/a\\ b.txt "),
        ("@./tar<Tab>m<Tab><Enter>", "@./target/main.rs "),
        ("@src/deep/er/Main.rs<Enter>", "@src/deep/er/Main.rs"),
        ("@sr<Enter>", "@sr"),
        ("me@main<Enter>", "me@main"),
    ] {
        assert_eq!(press(&mut composer, script), sent(expected));
    }
}

fn with_image(folder: &Path) -> (Composer, String) {
    fs::write(folder.join("a b.PNG"), PNG).unwrap();
    (Composer::new(folder.into(), None), folder.display().to_string())
}

#[test]
fn a_dropped_image_is_one_token() {
    let folder = tempfile::tempdir().unwrap();
    let (mut composer, folder) = with_image(folder.path());
    let draft = Draft { text: "see [Image #1 a b.PNG] ".into(), images: vec![PNG.into()] };
    for form in ["{}/a b.PNG", "'{}/a b.PNG' ", "{}/a\\ b.PNG", "file://{}/a%20b.PNG\r\n"] {
        press(&mut composer, "see");
        composer.paste(&form.replace("{}", &folder));
        assert_eq!(composer.take(), draft, "{form}");
    }
    composer.restore(draft.clone());
    press(&mut composer, "<Backspace><Backspace>");
    assert_eq!(composer.text(), "see ");
    assert_eq!(press(&mut composer, "<C-7><C-7><Enter>"), Reply::Submit(draft.clone()));
    composer.restore(draft);
    assert_eq!(press(&mut composer, "<C-w><Enter>"), sent("see "));
}

#[test]
fn a_restored_draft_keeps_what_was_typed_since() {
    let (mut composer, other) = (composer(), [PNG, b"2"].concat());
    composer.attach("a".into(), PNG.into());
    let first = composer.take();
    composer.attach("a".into(), other.clone());
    composer.restore(first);
    let text = "[Image #1 a] \n[Image #2] ".into();
    assert_eq!(composer.take(), Draft { text, images: vec![PNG.into(), other] });
}

#[test]
fn a_damaged_image_stays_a_path_and_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let (mut composer, folder) = with_image(folder.path());
    fs::write(format!("{folder}/cut.png"), &PNG[..40]).unwrap();
    composer.paste(&format!("{folder}/cut.png"));
    assert!(
        screen(&composer, 200, 5).0[1].starts_with("cannot attach cut.png: the image is damaged")
    );
    assert_eq!(press(&mut composer, "<Enter>"), sent(&format!("{folder}/cut.png ")));
}

#[test]
fn an_editor_is_a_shell_command_and_its_failure_is_named() {
    assert_eq!(edit("a", r"printf ' b\r\n' >>").unwrap(), "a b");
    assert!(edit("a", "false").unwrap_err().to_string().contains("the draft is unchanged"));
}
