use std::num::NonZeroU16;

use ratatui::layout::Position;
use ratatui::text::{Line, Span};

use super::canvas::Canvas;
use super::paint::Painter;
use super::reflow::Reflow;
use crate::theme::BAD;

const PAINTER: Painter = Painter { colour: true };

/// A canvas on an emulated terminal, which does not reflow.
struct Rig {
    canvas: Canvas,
    terminal: vt100::Parser,
    size: (u16, u16),
}

fn count(n: u16) -> NonZeroU16 {
    n.try_into().expect("a size is at least one")
}

fn lines(texts: &[impl AsRef<str>]) -> Vec<Line<'static>> {
    texts.iter().map(|text| Span::raw(text.as_ref().to_owned()).into()).collect()
}

impl Rig {
    fn after(shell: &str, size: (u16, u16)) -> Self {
        let mut terminal = vt100::Parser::new(count(size.1), count(size.0), 10_000);
        let mut canvas = Canvas::new(Reflow::Unknown);
        terminal.process((shell.to_owned() + &canvas.open(size)).as_bytes());
        Self { canvas, terminal, size }
    }

    fn draw(&mut self, finished: &[&str], live: &[&str], cursor: Option<(u16, u16)>) -> String {
        self.canvas.finish(&PAINTER.logical(&lines(finished)));
        self.show(live, cursor, false)
    }

    fn show(&mut self, live: &[&str], cursor: Option<(u16, u16)>, full: bool) -> String {
        let picture = PAINTER.picture(&lines(live), cursor.map(Position::from), self.size);
        let bytes = self.canvas.frame(picture, full);
        self.terminal.process(bytes.as_bytes());
        bytes
    }

    fn resize(&mut self, size: (u16, u16)) {
        self.size = size;
        self.terminal.set_size(count(size.1), count(size.0));
    }

    /// The scrollback and the screen, row by row.
    fn rows(&mut self) -> Vec<String> {
        let (screen, mut rows) = (self.terminal.screen_mut(), Vec::new());
        for back in (0..=screen.scrollback_len()).rev() {
            screen.set_scrollback(back);
            rows.extend(screen.rows(0, u16::MAX).take(if back > 0 { 1 } else { usize::MAX }));
        }
        rows.join("\n").trim_end().lines().map(|row| row.trim_end().to_owned()).collect()
    }

    fn cursor(&self) -> (u16, u16) {
        let (row, column) = self.terminal.screen().cursor_position();
        (column, row)
    }
}

#[test]
fn it_starts_below_what_the_shell_wrote_and_ends_below_the_finished_lines() {
    for shell in ["$ bingo\r\n", "$ bingo"] {
        let mut rig = Rig::after(shell, (20, 6));
        rig.draw(&["done"], &["working", "› hi", "status"], Some((4, 1)));
        assert_eq!(rig.rows(), ["$ bingo", "done", "working", "› hi", "status"]);
        assert_eq!(rig.cursor(), (4, 3));

        rig.terminal.process(rig.canvas.close(rig.size).as_bytes());
        assert_eq!(rig.rows(), ["$ bingo", "done"]);
        assert_eq!(rig.cursor(), (0, 2));
    }
}

#[test]
fn only_changed_rows_are_written() {
    let mut rig = Rig::after("", (20, 6));
    rig.draw(&[], &["same", "old"], None);
    assert_eq!(rig.draw(&[], &["same", "old  "], None), "");

    let frame = rig.draw(&[], &["same", "new"], None);
    assert!(frame.starts_with("\x1b[?2026h") && frame.ends_with("\x1b[?2026l"), "{frame:?}");
    assert!(!frame.contains("same"), "{frame:?}");
    rig.canvas.distrust();
    assert!(rig.draw(&[], &["same", "new"], None).contains("same"));
}

#[test]
fn a_long_finished_line_is_left_for_the_terminal_to_wrap() {
    let mut rig = Rig::after("", (10, 9));
    rig.draw(&["0123456789abcdefghijk", "0123456789"], &["›"], None);
    assert_eq!(rig.terminal.screen().contents(), "0123456789abcdefghijk\n0123456789\n›");
}

#[test]
fn controls_are_spelled_out() {
    let mut rig = Rig::after("", (40, 6));
    rig.draw(&["a\x1b[2J\x07\tb\nc"], &["d\u{9b}2J\r\x08"], None);
    assert_eq!(rig.rows(), [r"a\u{1b}[2J\u{7}    b", "c", r"d\u{9b}2J\r\u{8}"]);
}

#[test]
fn the_cursor_follows_the_caret_through_wraps_and_wide_characters() {
    let mut rig = Rig::after("", (5, 4));
    rig.draw(&[], &["top", "ab名名x"], Some((6, 1)));
    assert_eq!(rig.rows(), ["top", "ab名", "名x"]);
    assert_eq!(rig.cursor(), (2, 2));

    rig.draw(&[], &["1", "2", "3", "4", "5", "6"], Some((1, 1)));
    assert_eq!(rig.rows(), ["2", "3", "4", "5"]);
    assert_eq!(rig.cursor(), (1, 0));
}

#[test]
fn the_cursor_is_at_the_caret_however_wide_the_terminal_draws_an_emoji() {
    let mut rig = Rig::after("", (20, 4));
    rig.draw(&[], &["👩‍💻ab"], Some((3, 0)));
    let under_cursor = rig.terminal.screen().cell(0, rig.cursor().0);
    assert_eq!(under_cursor.map(vt100::Cell::contents), Some("b"));
}

#[test]
fn without_colour_the_other_styles_stay() {
    let line = [Line::from(Span::styled("x", BAD.bold()))];
    assert_eq!(PAINTER.logical(&line), "\x1b[0;1;31mx\x1b[0m\r\n");
    assert_eq!(Painter { colour: false }.logical(&line), "\x1b[0;1mx\x1b[0m\r\n");
}

#[test]
fn the_alternate_screen_leaves_the_inline_one_intact() {
    let mut rig = Rig::after("$\r\n", (20, 4));
    rig.draw(&["one"], &["live", "›"], Some((2, 1)));
    rig.show(&["a", "b", "c", "d"], None, true);
    rig.canvas.finish("two\r\n");
    rig.show(&["b", "c", "d", "e"], None, true);
    assert_eq!(rig.terminal.screen().contents(), "b\nc\nd\ne");

    rig.draw(&[], &["live", "›"], Some((2, 1)));
    assert_eq!(rig.rows(), ["$", "one", "two", "live", "›"]);
}

#[test]
fn any_frames_and_widths_leave_each_finished_line_once_and_no_stale_row() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::after("", (rng.u16(4..20), rng.u16(1..9)));
        let mut expected = Vec::new();
        for _ in 0..30 {
            if rng.u8(..5) == 0 {
                rig.resize((rng.u16(4..20), rig.size.1));
            }
            let finished: Vec<_> =
                (0..rng.usize(..3)).map(|n| format!("{}", expected.len() + n)).collect();
            let row = |rng: &mut fastrand::Rng| "x".repeat(rng.usize(1..=rig.size.0.into()));
            let live: Vec<_> = (0..rng.u16(..=rig.size.1)).map(|_| row(&mut rng)).collect();
            let cursor = rng.bool().then(|| (rng.u16(..20), rng.u16(..9)));
            let [new, rows] =
                [&finished, &live].map(|it| Vec::from_iter(it.iter().map(String::as_str)));
            rig.draw(&new, &rows, cursor);
            expected.extend(finished);
            assert_eq!(rig.rows(), [&expected[..], &live].concat(), "seed {seed}");
        }
    }
}

#[test]
fn after_a_resize_only_rows_that_are_surely_there_are_counted() {
    let live = lines(&[&"a".repeat(25), &"b".repeat(10), &"❤\u{fe0f}".repeat(6), &"c".repeat(25)]);
    let shown = PAINTER.picture(&live, Some(Position::new(25, 3)), (30, 9));
    let counted = [Reflow::Unknown, Reflow::AboveCursor, Reflow::Tmux];
    assert_eq!(counted.map(|reflow| reflow.rows_above_cursor(&shown, 10)), [3, 5, 7]);
    assert_eq!(counted.map(|reflow| reflow.rows_above_cursor(&shown, 60)), [3, 3, 3]);
}

#[test]
fn a_terminal_is_not_taken_for_the_one_that_started_it() {
    let detect = |variables: &str| {
        let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
        Reflow::detect(|name| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    };
    assert_eq!(detect("TERM=screen TMUX=1"), Reflow::Tmux);
    assert_eq!(detect("TERM=xterm-256color VTE_VERSION=1"), Reflow::AboveCursor);
    assert_eq!(detect("TERM=xterm-256color VTE_VERSION=1 XTERM_VERSION=1"), Reflow::Unknown);
    assert_eq!(detect("TERM=st-256color TMUX=1 VTE_VERSION=1"), Reflow::Unknown);
}
