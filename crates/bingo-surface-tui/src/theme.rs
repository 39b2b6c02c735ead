//! The few styles that everything is drawn in.
//!
//! They use the terminal's own palette and set no background, so they suit light and dark alike.

use ratatui::style::{Color, Style};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dim();
/// What the user acts on: the prompt's mark, a selection, a key.
pub(crate) const ACCENT: Style = Style::new().fg(Color::Cyan);
pub(crate) const GOOD: Style = Style::new().fg(Color::Green);
pub(crate) const WARNING: Style = Style::new().fg(Color::Yellow);
pub(crate) const BAD: Style = Style::new().fg(Color::Red);
/// Sub-agents and rules.
pub(crate) const OTHER: Style = Style::new().fg(Color::Magenta);
pub(crate) const CODE: Style = Style::new().fg(Color::Cyan);
pub(crate) const LINK: Style = Style::new().underlined();
