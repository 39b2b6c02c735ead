//! Styled lines as the bytes that show them. All text passes through here, and leaves inert.

use std::fmt::Write;

use ratatui::layout::Position;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Line;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::text;

const RESET: &str = "\x1b[m";

/// Rows that fit a terminal of `size`.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Picture {
    pub(super) size: (u16, u16),
    pub(super) rows: Vec<Row>,
    pub(super) caret: Option<Caret>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Row {
    /// It starts and ends in the plain style, and has no blanks at its end for a resize to wrap.
    pub(super) bytes: String,
    /// The columns that it takes even in a terminal that draws emoji narrow.
    pub(super) least_width: usize,
    /// Whether it holds a grapheme on whose width terminals disagree.
    pub(super) is_doubtful: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Caret {
    pub(super) row: usize,
    pub(super) column: usize,
    /// The row up to the caret, if its width is in doubt. Writing it again finds the place.
    pub(super) lead: Option<String>,
}

impl Picture {
    /// The row and column where the cursor stays. Hidden, it waits at the top, where no resize can
    /// come between it and the finished lines.
    pub(super) fn rest(&self) -> (usize, usize) {
        self.caret.as_ref().map_or((0, 0), |caret| (caret.row, caret.column))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Painter {
    pub(super) colour: bool,
}

impl Painter {
    /// Each line whole and ended, for the terminal to wrap.
    pub(super) fn logical(self, lines: &[Line]) -> String {
        let mut pen = Pen::default();
        for line in lines {
            for (text, style) in self.pieces(line) {
                pen.write(&text.replace('\n', "\r\n"), style);
            }
            pen.write("\r\n", Style::new());
        }
        pen.bytes
    }

    /// Breaks `lines` into rows. The terminal is not left to wrap them: it would join them again
    /// when it grows, and the way up to the first would be shorter than counted.
    pub(super) fn picture(
        self,
        lines: &[Line],
        cursor: Option<Position>,
        size: (u16, u16),
    ) -> Picture {
        let (width, height) = (usize::from(size.0), usize::from(size.1));
        let mut picture = Picture { size, ..Picture::default() };
        for (index, line) in lines.iter().enumerate() {
            let caret = cursor.filter(|at| usize::from(at.y) == index).map(|at| at.x.into());
            self.lay_out(line, caret, width, &mut picture);
        }
        let excess = picture.rows.len().saturating_sub(height);
        let first = picture.caret.as_ref().map_or(excess, |caret| caret.row.min(excess));
        picture.rows.drain(..first);
        picture.rows.truncate(height);
        if let Some(caret) = &mut picture.caret {
            caret.row -= first;
        }
        picture
    }

    /// `caret` is a column of the unbroken line.
    fn lay_out(self, line: &Line, mut caret: Option<usize>, width: usize, picture: &mut Picture) {
        let (mut row, mut passed) = (RowPen::default(), 0);
        for (text, style) in self.pieces(line) {
            for grapheme in text.graphemes(true) {
                let grapheme = if grapheme.width() > width { "…" } else { grapheme };
                let columns = grapheme.width();
                if grapheme == "\n" || row.width + columns > width {
                    picture.rows.push(std::mem::take(&mut row).end());
                }
                if caret.take_if(|at| *at < passed + columns).is_some() {
                    picture.caret = Some(row.caret(picture.rows.len(), 0, width));
                }
                if grapheme != "\n" {
                    row.write(grapheme, style);
                    passed += columns;
                }
            }
        }
        if let Some(at) = caret {
            picture.caret = Some(row.caret(picture.rows.len(), at - passed, width));
        }
        picture.rows.push(row.end());
    }

    fn pieces(self, line: &Line) -> impl Iterator<Item = (String, Style)> {
        line.spans.iter().map(move |span| {
            let style = line.style.patch(span.style);
            let style = if self.colour { style } else { Style { fg: None, bg: None, ..style } };
            (text::inert(&span.content).replace('\t', text::TAB), style)
        })
    }
}

#[derive(Default)]
struct RowPen {
    pen: Pen,
    width: usize,
    least_width: usize,
    is_doubtful: bool,
    /// The length in bytes and the least width, up to the last cell that shows.
    inked: (usize, usize),
}

impl RowPen {
    fn write(&mut self, grapheme: &str, style: Style) {
        self.pen.write(grapheme, style);
        let (whole, apart) = (grapheme.width(), grapheme.chars().filter_map(|c| c.width()).sum());
        self.width += whole;
        self.least_width += whole.min(apart);
        self.is_doubtful |= whole != apart;
        let marks_blanks = Modifier::REVERSED | Modifier::UNDERLINED | Modifier::CROSSED_OUT;
        if grapheme != " " || style.bg.is_some() || style.add_modifier.intersects(marks_blanks) {
            self.inked = (self.pen.bytes.len(), self.least_width);
        }
    }

    fn caret(&self, row: usize, beyond: usize, width: usize) -> Caret {
        let lead = self.is_doubtful.then(|| self.pen.bytes.clone() + RESET + &" ".repeat(beyond));
        Caret { row, column: (self.width + beyond).min(width - 1), lead }
    }

    fn end(self) -> Row {
        let (mut bytes, (length, least_width)) = (self.pen.bytes, self.inked);
        bytes.truncate(length);
        if bytes.contains('\x1b') {
            bytes.push_str(RESET);
        }
        Row { bytes, least_width, is_doubtful: self.is_doubtful }
    }
}

#[derive(Default)]
struct Pen {
    bytes: String,
    style: Style,
}

impl Pen {
    fn write(&mut self, text: &str, style: Style) {
        if style != self.style {
            self.style = style;
            self.select_style();
        }
        self.bytes.push_str(text);
    }

    fn select_style(&mut self) {
        const MODIFIERS: [(Modifier, u8); 6] = [
            (Modifier::BOLD, 1),
            (Modifier::DIM, 2),
            (Modifier::ITALIC, 3),
            (Modifier::UNDERLINED, 4),
            (Modifier::REVERSED, 7),
            (Modifier::CROSSED_OUT, 9),
        ];
        self.bytes.push_str("\x1b[0");
        for (modifier, code) in MODIFIERS {
            if self.style.add_modifier.contains(modifier) {
                _ = write!(self.bytes, ";{code}");
            }
        }
        self.select_colour(self.style.fg, 30);
        self.select_colour(self.style.bg, 40);
        self.bytes.push('m');
    }

    /// crossterm would write the named colours in the 256-colour form, which some terminals lack.
    fn select_colour(&mut self, colour: Option<Color>, base: u8) {
        let offset = match colour {
            None | Some(Color::Reset) => return,
            Some(Color::Black) => 0,
            Some(Color::Red) => 1,
            Some(Color::Green) => 2,
            Some(Color::Yellow) => 3,
            Some(Color::Blue) => 4,
            Some(Color::Magenta) => 5,
            Some(Color::Cyan) => 6,
            Some(Color::Gray) => 7,
            Some(Color::Indexed(_) | Color::Rgb(..)) => 8,
            Some(Color::DarkGray) => 60,
            Some(Color::LightRed) => 61,
            Some(Color::LightGreen) => 62,
            Some(Color::LightYellow) => 63,
            Some(Color::LightBlue) => 64,
            Some(Color::LightMagenta) => 65,
            Some(Color::LightCyan) => 66,
            Some(Color::White) => 67,
        };
        let code = base + offset;
        _ = match colour {
            Some(Color::Indexed(index)) => write!(self.bytes, ";{code};5;{index}"),
            Some(Color::Rgb(r, g, b)) => write!(self.bytes, ";{code};2;{r};{g};{b}"),
            _ => write!(self.bytes, ";{code}"),
        };
    }
}
