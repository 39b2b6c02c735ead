use std::time::{Duration, Instant};

use bingo_sdk::{Answer, Preview, View};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Line;
use serde_json::{Value, json};

use super::*;
use crate::text;

/// Each character is a key, and so is a name such as `<Enter>`, `<C-a>` or `<A-Up>`.
pub(crate) fn keys(script: &str) -> Vec<KeyEvent> {
    use KeyCode::*;

    let named = |name: &str| {
        let (modifiers, name) = match name.split_once('-') {
            Some(("C", name)) => (KeyModifiers::CONTROL, name),
            Some(("A", name)) => (KeyModifiers::ALT, name),
            Some((_, name)) => (KeyModifiers::SHIFT, name),
            None => (KeyModifiers::NONE, name),
        };
        let codes = [Enter, Esc, Tab, Backspace, Left, Right, Up, Down, Home, End];
        let code = codes.into_iter().find(|code| format!("{code:?}") == name);
        KeyEvent::new(code.unwrap_or_else(|| Char(name.parse().unwrap())), modifiers)
    };
    let pieces = script.split(['<', '>']).enumerate().flat_map(|(index, piece)| match index % 2 {
        0 => piece.chars().map(|c| Char(c).into()).collect(),
        _ => vec![named(piece)],
    });
    pieces.collect()
}

fn shown(lines: Vec<Line>) -> String {
    lines.iter().map(|line| line.to_string().trim_end().to_owned() + "\n").collect()
}

fn question(mut fields: Value) -> Question {
    for id in ["id", "item"] {
        fields[id] = "01ARZ3NDEKTSV4RRFFQ69G5FAV".into();
    }
    Question::new(serde_json::from_value(fields).unwrap(), Instant::now())
}

fn command(command: &str, rules: &[&str]) -> Question {
    let fields = json!({
        "kind": "permission", "tool": "bash", "input": {"command": command}, "effects": [],
        "preview": Preview::new("Run this command", View::code("bash", command)),
        "reason": "it runs cargo", "rules": rules,
        "asker": {"session": "01ARZ3NDEKTSV4RRFFQ69G5FAV", "name": "tester"},
    });
    question(fields)
}

fn ask(choices: &[&str]) -> Question {
    question(json!({"kind": "question", "text": "Which?", "choices": choices}))
}

fn answer(mut question: Question, script: &str) -> Option<Answer> {
    let now = question.armed_at();
    keys(script).into_iter().find_map(|key| question.key(key, now))
}

#[test]
fn a_permission_names_its_asker_command_reason_and_rules() {
    let question = command("cargo test \x1b[2J", &["bash(cargo test *)"]);
    insta::assert_snapshot!(shown(question.render(40, 20, question.armed_at()).0), @r"
    Agent “tester” asks: Run this command?
      cargo test \u{1b}[2J

    › 1. Allow once
      2. Allow for this session
      3. Allow always in this project
      4. Deny, and say why

    Why: it runs cargo
    2 and 3 allow bash(cargo test *)
    Enter answers · Esc refuses and stops
    ");
}

#[test]
fn arrows_and_digits_choose_and_escape_declines() {
    let deny = |reason: Option<&str>| Some(Answer::Deny { reason: reason.map(Into::into) });
    let text = |text: &str| Some(Answer::Text { text: text.into() });
    let permission = || command("ls", &["bash(ls *)"]);
    assert_eq!(answer(permission(), "<Enter>"), Some(Answer::AllowOnce));
    assert_eq!(answer(permission(), "<Down><Enter>"), Some(Answer::AllowSession));
    assert_eq!(answer(permission(), "3"), Some(Answer::AllowAlways));
    assert_eq!(answer(permission(), "4use 1 job<Enter>"), deny(Some("use 1 job")));
    assert_eq!(answer(permission(), "<Esc>"), deny(None));
    assert_eq!(answer(command("ls", &[]), "2<Enter>"), deny(None));
    assert_eq!(answer(ask(&["red", "blue"]), "2"), text("blue"));
    assert_eq!(answer(ask(&["red", "blue"]), "all 2<Enter>"), text("all 2"));
    assert_eq!(answer(ask(&["red", "blue"]), "x<Up><Enter>"), text("blue"));
    assert_eq!(answer(ask(&[]), "<Enter>12<Enter>"), text("12"));
}

#[test]
fn keys_that_were_meant_for_the_draft_answer_nothing() {
    let mut question = command("ls", &[]);
    let mut now = Instant::now().min(question.armed_at() - Duration::from_millis(500));
    for key in keys("1<Enter>2<Esc>1<Enter>") {
        now += Duration::from_millis(300);
        assert_eq!(question.key(key, now), None);
    }
    assert_eq!(question.key(KeyCode::Enter.into(), question.armed_at()), Some(Answer::AllowOnce));
    assert_eq!(answer(command("ls", &[]), "and 1 more<Enter>"), None);
}

#[test]
fn a_command_is_shown_whole_or_said_not_to_be() {
    for filler in ["a\n", "word ", " ", "名"] {
        for count in [1, 30, 3000] {
            let question = command(&format!("echo {}; END", filler.repeat(count)), &["a", "b"]);
            assert!(shown(question.in_full(40)).contains("END"));
            for max_rows in 3..24 {
                let screen = shown(question.render(40, max_rows, Instant::now()).0);
                assert!(screen.contains("END") || screen.contains("Ctrl-O"), "{screen}");
                assert!(screen.contains("› 1. Allow"), "{screen}");
            }
        }
    }
}

#[test]
fn a_question_with_no_preview_shows_its_whole_input() {
    let input = json!({"path": "a.txt", "replace_all": true});
    let fields = json!({"kind": "permission", "tool": "edit", "input": input, "reason": "", "rules": [], "effects": []});
    let screen = shown(question(fields).render(40, 20, Instant::now()).0);
    assert!(screen.starts_with("Allow edit?\n  path: a.txt\n  replace_all: true\n"), "{screen}");
}

fn picker() -> Picker<usize> {
    let choice =
        |value| Choice { label: format!("Item {value}"), detail: "名".repeat(value), value };
    Picker::new("Pick", (0..20).map(choice).collect())
}

#[test]
fn a_picker_filters_by_every_word_and_scrolls_to_the_selection() {
    let pick = |script| {
        let mut picker = picker();
        keys(script).into_iter().fold(Pick::Open, |_, key| picker.key(key))
    };
    assert_eq!(pick("7 ITEM<Down><Enter>"), Pick::Chosen(17));
    assert_eq!(pick("<Up><Enter>"), Pick::Chosen(19));
    assert_eq!(pick("none<Down><Enter>"), Pick::Open);
    assert_eq!(pick("<Esc>"), Pick::Cancelled);
    let mut picker = picker();
    picker.select(3);
    insta::assert_snapshot!(shown(picker.render(40, 4).0), @r"
    Pick  4/20
    / type to filter · Esc closes
      Item 2  名名
    › Item 3  名名名
    ");
}

#[test]
fn a_pager_wraps_keeps_its_place_and_follows_the_end() {
    let lines = |count| (0..count).map(|number| Line::raw(format!("{number} ab cd"))).collect();
    let mut pager = Pager::new("All".into());
    for (count, script, top) in
        [(9, "", "0 ab"), (9, " j", "2 ab"), (12, "", "2 ab"), (12, "G", "cd"), (14, "k", "12 ab")]
    {
        pager.set(lines(count));
        keys(script).into_iter().for_each(|key| assert_eq!(pager.key(key, (5, 4)), Paged::Handled));
        assert_eq!(pager.render((5, 4))[0].to_string(), top, "{count} {script}");
    }
    assert_eq!(pager.render((9, 2))[0].to_string(), "12 ab cd");
    assert_eq!(pager.key(KeyCode::Char('q').into(), (5, 4)), Paged::Closed);
}

#[test]
fn a_pager_finds_words_in_its_lines_and_in_an_output() {
    let mut pager = Pager::new("All".into());
    pager.set(vec![Line::raw("head"), Line::raw("a név")]);
    pager.end_with(Printed::new("x\r\n\x1b[1mb név\x1b[0m\r\ny\nc név\nz\n".as_bytes()));
    let mut after = |script| {
        keys(script)
            .into_iter()
            .for_each(|key| assert_eq!(pager.key(key, (60, 2)), Paged::Handled));
        pager.render((60, 2))
    };
    assert_eq!(shown(after("/nq<Backspace>év")), "head\n/név▏\n");
    let found = after("<Enter>");
    assert_eq!(
        found[0].spans[1],
        ratatui::text::Span::styled("név", crate::theme::PLAIN.reversed())
    );
    assert_eq!(["n", "n"].map(|key| after(key)[0].to_string()), ["b név", "c név"]);
    assert!(shown(after("n")).starts_with("c név\nNo more matches of név"));
    assert_eq!(["N", "N"].map(|key| after(key)[0].to_string()), ["b név", "a név"]);
}

#[test]
fn a_pager_shows_every_character_of_an_output_with_one_huge_line() {
    let mut pager = Pager::new("All".into());
    pager.end_with(Printed::new("名".repeat(20_000).as_bytes()));
    assert_eq!(shown(pager.render((200, 300))).matches('名').count(), 20_000);
}

#[test]
fn dialogs_fit_any_size() {
    let mut typing = ask(&["a long choice 名名名名名名", "b"]);
    typing.paste("one\ntwo 名名名");
    let mut pager = Pager::new("All".into());
    pager.set(typing.in_full(9));
    for (width, rows) in (2..12).flat_map(|width| (1..12).map(move |rows| (width, rows))) {
        for lines in [
            typing.render(width, rows, Instant::now()).0,
            command("cargo test", &["a"]).render(width, rows, Instant::now()).0,
            picker().render(width, rows).0,
            pager.render((width, rows as u16)),
        ] {
            let fits = lines.iter().all(|line| text::line_width(line) <= width.into());
            assert!(fits && lines.len() <= rows, "{width}x{rows}\n{}", shown(lines));
        }
    }
}
