//! The line that says what is going on, and the one that says where the session stands.

use std::time::{Duration, Instant};

use bingo_sdk::{ContextUsage, Mode, Timestamp};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::link::Link;
use crate::{text, theme};

pub(super) const TICK: Duration = Duration::from_millis(125);
const SPINNER: [&str; 8] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠇"];

/// A piece of a line. When they do not all fit, those of the lowest rank go first.
struct Piece {
    rank: u8,
    text: String,
    style: Style,
}

fn piece(rank: u8, text: impl Into<String>, style: Style) -> Piece {
    Piece { rank, text: text.into(), style }
}

fn fit(lead: &'static str, mut pieces: Vec<Piece>, width: u16) -> Line<'static> {
    let length =
        |pieces: &[Piece]| pieces.iter().map(|it| text::width(&it.text) + 3).sum::<usize>();
    while pieces.len() > 1 && text::width(lead) + length(&pieces) - 3 > usize::from(width) {
        let least = (0..pieces.len()).min_by_key(|&at| pieces[at].rank);
        pieces.remove(least.unwrap_or(0));
    }
    let spans = pieces.into_iter().flat_map(|Piece { text, style, .. }| {
        [Span::styled(" · ", theme::FAINT), Span::styled(text, style)]
    });
    text::clip(Line::from_iter([Span::raw(lead)].into_iter().chain(spans.skip(1))), width)
}

pub(super) fn activity(link: &Link, width: u16) -> Line<'static> {
    let now = Timestamp::now();
    let spinner = SPINNER[(now.as_millisecond().unsigned_abs() / 125 % 8) as usize];
    let doing = match &link.retry {
        Some(retry) => match retry.at.saturating_duration_since(Instant::now()).as_secs() {
            0 => format!("Retry {}", retry.attempt),
            wait => format!("Retry {} in {}", retry.attempt, duration(wait)),
        },
        None => "Working".into(),
    };
    let style = if link.retry.is_some() { theme::WARNING } else { theme::ACCENT };
    let mut pieces = vec![piece(9, format!("{spinner} {doing}"), style)];
    if let Some(turn) = &link.root().turn {
        let elapsed = now.duration_since(turn.started_at).as_secs().max(0).unsigned_abs();
        pieces.push(piece(5, duration(elapsed), theme::FAINT));
    }
    match link.tree.working().count() {
        0 => {}
        1 => pieces.push(piece(4, "1 sub-agent (Ctrl-T)", theme::OTHER)),
        many => pieces.push(piece(4, format!("{many} sub-agents (Ctrl-T)"), theme::OTHER)),
    }
    pieces.push(piece(1, "Esc interrupts", theme::FAINT));
    fit("", pieces, width)
}

/// `home` is the session that a room was opened from.
pub(super) fn standing(link: &Link, mode: Mode, home: Option<&Link>, width: u16) -> Line<'static> {
    let root = link.root();
    let style = match mode {
        Mode::Ask => theme::FAINT,
        Mode::Edits | Mode::Auto => theme::GOOD,
        Mode::Plan => theme::ACCENT,
        _ => theme::BAD,
    };
    let model = match root.summary.model.as_deref() {
        Some(model) => model.rsplit('/').next().unwrap_or(model),
        None => "room",
    };
    let mut pieces = vec![
        piece(4, text::glimpse(model), theme::FAINT),
        piece(8, text::glimpse(&format!("{mode} mode")), style),
    ];
    // A plugin's signal may add a status to the mode that it names.
    for signal in root.signals.values().flat_map(|kinds| kinds.values()) {
        if signal["mode"] == mode.as_str()
            && let Some(status) = signal["status"].as_str()
        {
            pieces.push(piece(7, text::glimpse(status), style));
        }
    }
    if let Some(effort) = &root.config.effort {
        pieces.insert(1, piece(2, text::glimpse(&format!("{effort} effort")), theme::FAINT));
    }
    if let ContextUsage { used, window: window @ 1.. } = root.context {
        let percent = used.saturating_mul(100).div_ceil(window);
        let style = if percent >= 70 { theme::WARNING } else { theme::FAINT };
        pieces.push(piece(6, format!("{percent}% context"), style));
    }
    let costs =
        link.tree.descendants().chain([root]).filter_map(|it| it.summary.usage.micro_dollars);
    pieces.extend(costs.reduce(u64::saturating_add).map(|it| piece(5, dollars(it), theme::FAINT)));
    pieces.push(match home {
        _ if link.is_lost => piece(9, "lost: Enter opens it again", theme::BAD),
        Some(home) if !home.root().interactions.is_empty() => {
            piece(9, "Esc: a question waits", theme::WARNING)
        }
        Some(_) => piece(9, "Esc goes back", theme::FAINT),
        None => piece(0, "/help", theme::FAINT),
    });
    fit("  ", pieces, width)
}

pub(super) fn dollars(micro: u64) -> String {
    match micro {
        1..5_000 => "<$0.01".into(),
        _ => format!("${:.2}", micro as f64 / 1e6),
    }
}

fn duration(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_sheds_its_least_pieces_as_the_terminal_narrows() {
        let at = |width| {
            let pieces = [(2, "model"), (3, "ask mode"), (1, "/help")];
            fit("  ", pieces.map(|(rank, text)| piece(rank, text, theme::PLAIN)).into(), width)
        };
        assert_eq!(
            [26, 25, 17, 6].map(|width| at(width).to_string()),
            ["  model · ask mode · /help", "  model · ask mode", "  ask mode", "  ask…"]
        );
    }

    #[test]
    fn figures_are_short() {
        assert_eq!([0, 1, 1_234_567].map(dollars), ["$0.00", "<$0.01", "$1.23"]);
        assert_eq!([59, 61, 3720].map(duration), ["59s", "1m 01s", "1h 02m"]);
    }
}
