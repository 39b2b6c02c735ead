//! What the terminal UI does to the terminal itself.

use std::process::Command;

use bingo_sdk::{Answer, Event};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::agents::{call, stored, when};
use crate::support::pty::{Pty, key};
use crate::support::rpc::eventually;
use crate::support::{Run, Sandbox, program};

const READY: &str = "/help";

fn bingo(sandbox: &Sandbox, replies: Value) -> Command {
    let mut bingo = sandbox.bingo();
    bingo.args(["--model", &sandbox.script(replies)]);
    bingo
}

/// `program`, with the environment and folder that the binary would get.
fn beside_bingo(sandbox: &Sandbox, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let (bingo, mut command) = (sandbox.bingo(), Command::new(program));
    let variables = bingo.get_envs().filter_map(|(name, value)| Some((name, value?)));
    command.env_clear().envs(variables).current_dir(&sandbox.project);
    command.env("BINGO", bingo.get_program());
    command
}

fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("line-{n:03}")).collect()
}

fn slow_code(lines: &[String]) -> Value {
    let text = format!("```\n{}\n```\n\nThe end.", lines.join("\n"));
    json!([{"text": text, "chunks": 600, "delay_ms": 5}])
}

fn numbered_in(history: &str) -> Vec<&str> {
    history.lines().filter(|line| line.contains("line-")).collect()
}

fn ended(tui: &mut Pty, last_words: &str) {
    tui.wait_for(last_words).wait_for_no("Working");
}

#[test]
fn editing_takes_whole_graphemes_with_the_cursor_at_the_caret_even_at_three_columns() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([{"text": "Got it."}]), &[]);
    tui.wait_for(READY).paste("名👩‍💻e\u{301}").wait_for("› 名👩‍💻e\u{301}");
    let row = tui.cursor().1;
    tui.send(key::LEFT).send(key::BACKSPACE).wait_for("› 名e\u{301}").wait_for_cursor((4, row));

    tui.resize((3, 24)).wait_for_no("› 名").paste("👩‍💻").send(key::LEFT).send(key::LEFT);
    tui.send("x").wait_for("x").resize((80, 24)).wait_for("› x名👩‍💻e\u{301}");
    assert_eq!(tui.cursor().0, 3);
    tui.send(key::ENTER).wait_for("Got it.");
}

#[test]
fn a_paste_with_line_breaks_is_one_unsent_draft() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([{"text": "Got it."}]), &[]);
    tui.wait_for(READY).paste("a\r\nb\n").send("c").wait_for("› a\n  b\n  c");
    ended(tui.send(key::ENTER), "Got it.");

    let journal = sandbox.read(sandbox.journal_path(sandbox.sessions()[0]));
    assert_eq!(journal.matches("turnStarted\",\"turn\"").count(), 2, "an event and its ack");
    assert!(journal.contains(r#""text":"a\nb\nc""#), "{journal}");
}

#[test]
fn a_burst_of_keys_arrives_whole() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.tui(json!([{"text": "Got it."}]), &[]);
    tui.wait_for(READY).send("word ".repeat(600) + "last").wait_for("last");
}

#[test]
fn resizing_during_a_reply_leaves_each_line_once_and_clears_nothing() {
    let (sandbox, lines) = (Sandbox::new(), numbered(300));
    let mut tui = sandbox.tui(slow_code(&lines), &[]);
    tui.wait_for(READY).submit("Count.");
    for (step, size) in [(60, 24), (100, 30), (56, 12), (120, 40), (80, 24)].into_iter().enumerate()
    {
        tui.wait_for_raw(&lines[20 + 50 * step]).resize(size);
    }
    ended(&mut tui, "The end.");

    let (history, raw) = (tui.history(), tui.raw());
    assert_eq!(numbered_in(&history), lines);
    assert_eq!((history.matches("ask mode").count(), history.matches("Working").count()), (1, 0));
    // Each of these would clear, move the reader's place, or wait for the terminal's answer.
    for bytes in ["\x1b[2J", "\x1b[3J", "\x1bc", "\x1b[H", "\x1b[?1049h", "\x1b[6n", "\x1b[c"] {
        assert!(!raw.contains(bytes), "{bytes:?}");
    }
}

/// A tmux server with its socket in the sandbox.
struct Tmux<'a>(&'a Sandbox);

impl Tmux<'_> {
    fn run(&self, arguments: &[&str]) -> String {
        let mut tmux = beside_bingo(self.0, "tmux");
        tmux.env("TMUX_TMPDIR", &self.0.root).args(["-u", "-L", "bingo", "-f", "/dev/null"]);
        tmux.args(arguments).ran().stdout
    }

    fn wait_until(&self, holds: impl Fn(&str) -> bool) -> String {
        eventually(|| Some(self.run(&["capture-pane", "-pJ", "-S-"])).filter(|it| holds(it)))
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs tmux"]
fn resizing_in_tmux_which_rewraps_rows_leaves_each_line_once() {
    let (sandbox, lines) = (Sandbox::new(), numbered(300));
    let (tmux, model) = (Tmux(&sandbox), sandbox.script(slow_code(&lines)));
    tmux.run(&[
        "new-session",
        "-d",
        "-x100",
        "-y24",
        program().to_str().unwrap(),
        "--permission-mode=ask",
        "--model",
        &model,
    ]);
    tmux.wait_until(|pane| pane.contains(READY));
    tmux.run(&["send-keys", "Count.", "Enter", &"draft ".repeat(30)]);
    for (step, width) in ["60", "25", "120", "40", "100"].into_iter().enumerate() {
        tmux.wait_until(|pane| pane.contains(&lines[40 + 50 * step]));
        tmux.run(&["resize-window", "-x", width]);
    }
    let pane = tmux.wait_until(|pane| pane.contains("The end."));
    // A frame that crosses a resize on its way can leave a stale row, but never costs a line.
    let mut found = numbered_in(&pane);
    found.retain(|line| line.len() == lines[0].len());
    found.dedup();
    assert_eq!(found, lines, "{pane}");
}

#[test]
fn escapes_from_a_tool_or_the_model_are_inert_and_quitting_restores_the_terminal() {
    let sandbox = Sandbox::new();
    let print = call("bash", json!({"command": r"printf 'a\033[2Jb\033]0;title\007'"}));
    let replies = json!([print, {"text": "c\u{1b}[2Jd The end."}]);
    let mut tui = sandbox.tui(replies, &["--permission-mode", "bypass"]);
    ended(tui.wait_for(READY).submit("Print."), "The end.");
    assert!(tui.screen().contains(r"c\u{1b}[2Jd") && tui.screen().contains("› Print."));
    assert!(!tui.raw().contains("\x1b[2J") && !tui.raw().contains("\x1b]0;"));

    assert!(!tui.is_restored());
    assert_eq!(tui.send(key::ctrl('d')).exit_code(), 0);
    assert!(tui.is_restored());
}

/// The binary has no way to panic on request, so this test runs itself as a program that does.
#[test]
fn a_panic_restores_the_terminal_and_can_be_read() {
    if std::env::var_os("BINGO_TEST_PANICS").is_some() {
        return tokio::runtime::Runtime::new().unwrap().block_on(panic_on_signal());
    }
    let sandbox = Sandbox::new();
    let mut program = beside_bingo(&sandbox, std::env::current_exe().unwrap());
    program.args(["--nocapture", "a_panic_restores_the_terminal"]).env("BINGO_TEST_PANICS", "1");
    program.env("BINGO_MODEL", sandbox.script(json!([{"text": "Hello."}])));
    let mut tui = sandbox.pty(&program, (120, 40));
    tui.wait_for(READY);
    kill_process(tui.pid(), Signal::USR1).unwrap();

    assert_eq!(tui.exit_code(), 101);
    assert!(tui.is_restored());
    let screen = tui.screen();
    assert!(screen.contains("\non purpose\n") && !screen.contains("ask mode"), "{screen}");
}

async fn panic_on_signal() {
    use tokio::signal::unix::{SignalKind, signal};

    let (cwd, mut asked) =
        (std::env::current_dir().unwrap(), signal(SignalKind::user_defined1()).unwrap());
    let host = bingo::host(bingo::Options::new(std::env::vars().collect(), cwd.clone())).unwrap();
    let stop = futures::stream::once(async move {
        asked.recv().await;
        panic!("on purpose")
    });
    bingo_surface_tui::run(host, bingo_surface_tui::Launch::new(cwd), stop).await.unwrap();
}

#[test]
fn ctrl_z_gives_the_shell_its_terminal_and_fg_brings_the_draft_back() {
    let sandbox = Sandbox::new();
    let model = sandbox.script(json!([{"text": "Hello."}]));
    let mut shell = beside_bingo(&sandbox, "sh");
    let script = r#""$BINGO" --permission-mode ask --model "$0"; echo stopped; read line; echo "got $line"; fg"#;
    let mut tui = sandbox.pty(shell.args(["-mc", script, &model]), (80, 24));
    tui.wait_for(READY).send("draft").wait_for("› draft").send(key::ctrl('z')).wait_for("stopped");
    assert!(tui.is_restored() && !tui.screen().contains("draft"), "{}", tui.screen());

    tui.submit("keys").wait_for("got keys").wait_for("› draft").send("s").wait_for("› drafts");
    assert!(tui.screen().contains("got keys"));
    assert_eq!(tui.send(key::ctrl('c')).send(key::ctrl('d')).exit_code(), 0);
}

#[test]
fn an_editor_gets_every_key() {
    let sandbox = Sandbox::new();
    let editor = sandbox.write("editor.sh", r#"echo editing; read line; printf %s "$line" >"$1""#);
    let mut bingo = bingo(&sandbox, json!([{"text": "Hello."}]));
    let mut tui = sandbox.pty(bingo.env("EDITOR", format!("sh {}", editor.display())), (80, 24));
    tui.wait_for(READY).send(key::ctrl('g')).wait_for("editing");
    assert!(tui.is_restored());
    tui.submit("every key").wait_for("› every key").send("!").wait_for("› every key!");
}

#[test]
fn a_long_line_of_code_is_copied_as_it_was_written() {
    let (sandbox, line) = (Sandbox::new(), format!("    let x = [{}];", "1234, ".repeat(31)));
    let text = format!("```rust\n{line}\n```\n\nThe end.");
    let mut tui = sandbox.tui(json!([{"text": text, "chunks": 40, "delay_ms": 2}]), &[]);
    ended(tui.wait_for(READY).submit("Write."), "The end.");
    let history = tui.history();
    assert_eq!(Vec::from_iter(history.lines().filter(|it| it.contains("1234"))), [line]);
}

#[test]
fn typing_answers_no_prompt_and_an_answer_is_for_the_prompt_on_show() {
    let sandbox = Sandbox::new();
    let touch = |name: &str| call("bash", json!({"command": format!("touch {name}")}));
    let agent = |prompt| json!({"name": "agent", "input": {"prompt": prompt}});
    let mut replies = vec![json!({"tools": [agent("Make alpha."), agent("Make beta.")]})];
    replies.push(json!({"text": "The end."}));
    for name in ["alpha", "beta"] {
        replies.extend([touch(name), json!({"text": "Tried."})].map(|it| when(name, it)));
    }
    let mut tui = sandbox.tui(replies.into(), &[]);
    let events = || {
        let root = sandbox.sessions().first().copied();
        root.into_iter().flat_map(|root| stored(&sandbox, root)).map(|frame| frame.event)
    };
    let opened = || {
        Vec::from_iter(events().filter_map(|event| match event {
            Event::InteractionOpened { interaction } => Some(interaction),
            _ => None,
        }))
    };
    let answers = || {
        Vec::from_iter(events().filter_map(|event| match event {
            Event::InteractionResolved { id, answer, .. } => Some((id, answer)),
            _ => None,
        }))
    };

    // Each of these keys would allow the call, if the prompt took it.
    tui.wait_for(READY).submit("Go.");
    eventually(|| {
        (tui.send("1").screen().contains("Allow once") && opened().len() == 2).then_some(())
    });
    tui.send("y123.").wait_for_typed("y123.");
    assert_eq!(answers(), []);
    let [first, second] = &opened()[..] else { unreachable!() };
    let is_alpha = format!("{first:?}").contains("touch alpha");
    let [shown, waiting] = if is_alpha { ["alpha", "beta"] } else { ["beta", "alpha"] };

    // A key that bounces answers once, and the second goes to the draft.
    tui.send(key::TAB).wait_for_bright("Allow once").send("11");
    tui.wait_for_typed("y123.1")
        .send(key::TAB)
        .wait_for_bright("Allow once")
        .send("4")
        .send(key::ENTER)
        .wait_for("The end.");
    assert_eq!(
        answers(),
        [(first.id, Answer::AllowOnce), (second.id, Answer::Deny { reason: None })]
    );
    assert!(sandbox.project.join(shown).exists() && !sandbox.project.join(waiting).exists());
}

fn varied_turn() -> Value {
    let text = "# Title\n\nSome **bold** words, and enough of them to need a second row.\n\n\
        | name | what it is for |\n|---|---|\n| one | the first thing that a reader would need |\n\n\
        ```rust\nfn main() {}\n```\n\nThe end.";
    json!([call("write", json!({"path": "a.rs", "content": "fn main() {}\n"})), {"text": text}])
}

/// Whether any frame sets a colour.
fn has_colour(tui: &Pty) -> bool {
    regex::Regex::new(r"\x1b\[(\d+;)*(3|4|9|10)\d(;\d+)*m").unwrap().is_match(&tui.raw())
}

#[test]
fn no_color_takes_the_colours_and_nothing_else() {
    let [coloured, plain] = ["", "1"].map(|no_color| {
        let sandbox = Sandbox::new();
        let mut bingo = bingo(&sandbox, varied_turn());
        bingo.env("NO_COLOR", no_color).args(["--permission-mode", "edits"]);
        let mut tui = sandbox.pty(&bingo, (80, 40));
        ended(tui.wait_for(READY).submit("Write."), "The end.");
        // Only a slow call shows its time.
        (has_colour(&tui), tui.masked().replace(" · [time]", ""))
    });
    assert_eq!((coloured.0, plain.0), (true, false));
    assert_eq!(coloured.1, plain.1);
}

#[test]
fn a_whole_turn_fits_forty_columns() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.pty(&bingo(&sandbox, varied_turn()), (40, 40));
    tui.wait_for("ask mode").submit("Write.").wait_for_bright("Allow once");
    let prompt = tui.masked();
    assert!(prompt.contains("fn main() {}") && prompt.contains("Deny, and say why"), "{prompt}");
    ended(tui.send("1"), "The end.");
    let history = tui.history();
    let mut from_prompt = history.lines().skip_while(|line| !line.starts_with('›'));
    assert!(from_prompt.all(|line| line.chars().count() <= 40), "{history}");
    assert!(history.contains("second row.") && history.contains("need"), "{history}");
}
