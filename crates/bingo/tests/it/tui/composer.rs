//! Writing a prompt: new lines, history, completion, `$EDITOR` and images.

use bingo_sdk::testing::PNG;
use bingo_sdk::{BlobId, Body, Part};
use serde_json::json;

use super::{READY, prompts, quit, state};
use crate::support::Sandbox;
use crate::support::pty::Pty;
use crate::support::pty::key::{BACKSPACE, DOWN, ENTER, TAB, UP, ctrl};

fn start(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Pty {
    let model = sandbox.script(json!([{"text": "Noted."}]));
    let mut bingo = sandbox.bingo();
    bingo.args(["--model", &model]).envs(variables.iter().copied());
    let mut tui = sandbox.pty(&bingo, (80, 24));
    tui.wait_for(READY);
    tui
}

fn finish(tui: &mut Pty) {
    quit(tui.wait_for("Noted.").wait_for_no("Working"));
}

fn images(sandbox: &Sandbox) -> Vec<BlobId> {
    let state = state(sandbox);
    let parts = state.items.iter().flat_map(|item| match &item.body {
        Body::User { parts, .. } => &parts[..],
        _ => &[],
    });
    let blob = |part: &Part| match part {
        Part::Image { blob, .. } => Some(blob.clone()),
        _ => None,
    };
    parts.filter_map(blob).collect()
}

#[test]
fn four_keys_make_a_new_line_and_only_enter_sends() {
    let sandbox = Sandbox::new();
    let mut tui = start(&sandbox, &[]);
    tui.send("a\nb\\\rc\x1b\rd\x1b[13;2ue").wait_for("› a\n  b\n  c\n  d\n  e");
    finish(tui.send(ENTER));
    assert_eq!(prompts(&sandbox), ["a\nb\nc\nd\ne"]);
}

#[test]
fn readline_keys_work_as_a_terminal_sends_them() {
    let sandbox = Sandbox::new();
    let mut tui = start(&sandbox, &[]);
    tui.send("one two three").send(ctrl('w')).send("\x1bb").send(ctrl('y'));
    tui.wait_for("› one threetwo").send(ctrl('a')).send("\x1bd").wait_for("›  threetwo");
    tui.send(ctrl('_')).send(ctrl('e')).send("\x1b\x7f").send("ba").send(ctrl('t'));
    tui.wait_for("› one ab\n");
}

#[test]
fn a_later_process_recalls_and_searches_what_was_sent() {
    let sandbox = Sandbox::new();
    let mut first = start(&sandbox, &[]);
    finish(first.submit("mend the parser").wait_for("Noted.").submit("/usage").wait_for("Input"));

    let mut tui = start(&sandbox, &[]);
    tui.send("unsent").send(ctrl('r')).send("PARS").wait_for("1/1");
    tui.send(ENTER).wait_for_no("Search history").wait_for("› mend the parser");
    tui.send(DOWN).wait_for("› /usage").send(UP).wait_for("› mend the parser");
    tui.send(DOWN.repeat(5)).wait_for("› unsent");
}

#[test]
fn a_prompt_sent_to_steer_is_in_the_history_too() {
    let sandbox = Sandbox::new();
    finish(start(&sandbox, &[]).send("turn left").send(ctrl('s')));
    start(&sandbox, &[]).send(UP).wait_for("› turn left");
}

#[test]
fn a_command_is_offered_with_its_description_and_completed() {
    let sandbox = Sandbox::new();
    let mut tui = start(&sandbox, &[]);
    tui.send("/tit").wait_for("/title [text]  Show or change the session's title");
    tui.send(TAB).submit("Parsers").submit("hello");
    finish(&mut tui);
    assert_eq!(state(&sandbox).summary.title.as_deref(), Some("Parsers"));
}

#[test]
fn a_completed_path_is_read_however_it_is_spelled() {
    let sandbox = Sandbox::new();
    sandbox.write("my notes/it's (new) @home.md", "The secret word.");
    sandbox.write("build/home.md", "");
    sandbox.write(".gitignore", "build/");
    let mut tui = start(&sandbox, &[]);
    tui.send("see @homemd").wait_for("▸ my notes/it's (new) @home.md");
    assert!(!tui.screen().contains("build/"));
    finish(tui.send(TAB).send(ENTER));

    let state = state(&sandbox);
    let read = state.items.iter().find_map(|item| item.call()?.output.as_ref()).unwrap();
    assert!(Part::plain_text(&read.parts).contains("The secret word."));
}

#[test]
fn a_paste_of_a_megabyte_is_editable_and_stays_whole() {
    let sandbox = Sandbox::new();
    let text: String = (0..100_000).map(|number| format!("row {number:06}\r")).collect();
    sandbox.executable("save", "/bin/cp \"$1\" saved; echo short >\"$1\"");
    let mut tui = start(&sandbox, &[("EDITOR", "./save")]);
    tui.paste(&text).send("!").wait_for("[Paste #1, 100000 lines]!");
    tui.send(ctrl('g')).wait_for("› short");
    assert!(sandbox.read("saved") == text.replace('\r', "\n") + "!");
}

#[test]
fn an_editor_changes_the_draft_and_keeps_its_image() {
    let sandbox = Sandbox::new();
    sandbox.executable("append", r#"printf '%s\r\n' "$1" >>"$2""#);
    let image = sandbox.write("a.png", PNG);
    let mut tui = start(&sandbox, &[("EDITOR", "./append 'and more'")]);
    tui.paste(&image.display().to_string()).send(ctrl('x')).send(ctrl('e'));
    finish(tui.wait_for("› [Image #1 a.png] and more").send(ENTER));
    assert_eq!(images(&sandbox), [BlobId::of(PNG)]);
}

#[test]
fn a_missing_editor_is_named_and_the_draft_stays() {
    let sandbox = Sandbox::new();
    let mut tui = start(&sandbox, &[("EDITOR", "./absent")]);
    tui.send("keep").send(ctrl('g')).wait_for("cannot run `./absent`");
    tui.send(" this").wait_for("› keep this");
}

#[test]
fn a_dropped_image_is_sent_unless_its_token_is_deleted() {
    let sandbox = Sandbox::new();
    let kept = sandbox.write("my shot.png", PNG);
    let deleted = sandbox.write("other.png", [PNG, b"2"].concat());
    let mut tui = start(&sandbox, &[]);
    tui.send("see").paste(&format!("'{}' file://{}", kept.display(), deleted.display()));
    tui.wait_for("› see [Image #1 my shot.png] [Image #2 other.png]");
    finish(tui.send(BACKSPACE.repeat(2)).wait_for_no("Image #2").send(ENTER));
    assert_eq!(images(&sandbox), [BlobId::of(PNG)]);
}

#[test]
#[cfg(target_os = "linux")]
fn ctrl_v_attaches_the_clipboards_image_or_says_what_is_missing() {
    let sandbox = Sandbox::new();
    let tools = sandbox.project.join("tools").display().to_string();
    let mut tui = start(&sandbox, &[("PATH", &tools)]);
    tui.send(ctrl('v')).wait_for("xclip is not installed");
    sandbox.write("copied", PNG);
    sandbox.executable("tools/xclip", "/bin/cat copied");
    finish(tui.send(ctrl('v')).wait_for("› [Image #1 clipboard]").send(ENTER));
    assert_eq!(images(&sandbox), [BlobId::of(PNG)]);
}
