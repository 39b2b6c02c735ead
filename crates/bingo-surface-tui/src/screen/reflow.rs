//! What a terminal does with rows that a resize leaves too wide.
//!
//! To erase the live region the cursor goes up to its first row. Too short a way leaves stale rows,
//! but too long a way erases finished lines. So only rows that are surely there are counted.

use std::time::Duration;

use super::paint::Picture;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reflow {
    /// It may cut them off, as xterm does.
    Unknown,
    /// It wraps them, though perhaps not the cursor's own.
    AboveCursor,
    /// It wraps them all.
    Tmux,
}

impl Reflow {
    pub(super) fn detect(variable: impl Fn(&str) -> Option<String>) -> Self {
        let is_set = |name| variable(name).is_some();
        let is_one_of =
            |name, values: &[&str]| values.contains(&&*variable(name).unwrap_or_default());
        let term = variable("TERM").unwrap_or_default();
        if term.starts_with("tmux") || term.starts_with("screen") && is_set("TMUX") {
            return Self::Tmux;
        }
        let by_name =
            is_one_of("TERM", &["alacritty", "foot", "wezterm", "xterm-ghostty", "xterm-kitty"]);
        let by_program =
            is_one_of("TERM_PROGRAM", &["Apple_Terminal", "iTerm.app", "vscode", "WezTerm"])
                || ["KONSOLE_VERSION", "VTE_VERSION", "WT_SESSION"].into_iter().any(is_set);
        // Every terminal sets TERM, but it inherits the rest from the one that it was started in.
        let is_nested =
            ["INSIDE_EMACS", "VIM_TERMINAL", "NVIM", "XTERM_VERSION"].into_iter().any(is_set);
        if !is_nested && (by_name || by_program && term == "xterm-256color") {
            Self::AboveCursor
        } else {
            Self::Unknown
        }
    }

    /// How long after telling of one resize the terminal may keep quiet about the next. tmux
    /// rewraps at once, but tells at most every 250 ms. A frame in between would leave stale rows.
    pub(super) fn lag(self) -> Option<Duration> {
        (self == Self::Tmux).then_some(Duration::from_millis(300))
    }

    /// The rows from the top of `shown` down to the cursor, now that the terminal has `width`.
    pub(super) fn rows_above_cursor(self, shown: &Picture, width: u16) -> usize {
        let added = |columns: usize| columns.saturating_sub(1) / usize::from(width);
        let (row, column) = shown.rest();
        let above = shown.rows.iter().take(row).map(|row| added(row.least_width)).sum::<usize>();
        let own = shown.rows.get(row).map_or(0, |row| added(row.least_width.min(column + 1)));
        match self {
            Self::Unknown => row,
            Self::AboveCursor => row + above,
            Self::Tmux => row + above + own,
        }
    }
}
