//! A link as a QR code, for a page and for a terminal.

use maud::{Markup, html};
use qrcode::render::unicode::Dense1x2;
use qrcode::{Color, EcLevel, QrCode};

/// The light border that scanners need, in modules.
const MARGIN: usize = 4;

fn encode(link: &str) -> Option<QrCode> {
    QrCode::with_error_correction_level(link, EcLevel::L).ok()
}

/// It sets its own colours, since not every scanner reads light on dark.
pub fn qr_as_text(link: &str, has_colours: bool) -> String {
    let text = encode(link).map(|code| code.render::<Dense1x2>().build()).unwrap_or_default();
    let (start, end) = if has_colours { ("\x1b[30;107m", "\x1b[0m") } else { ("", "") };
    text.lines().map(|line| format!("{start}{line}{end}\n")).collect()
}

pub(super) fn svg(link: &str) -> Markup {
    let Some(code) = encode(link) else { return html! {} };
    let width = code.width();
    let colors = code.to_colors();
    let dark = colors.iter().enumerate().filter(|(_, color)| **color == Color::Dark);
    let squares = String::from_iter(
        dark.map(|(at, _)| format!("M{} {}h1v1h-1z", at % width + MARGIN, at / width + MARGIN)),
    );
    let size = width + 2 * MARGIN;
    html! {
        svg.qr viewBox={ "0 0 " (size) " " (size) } role="img" aria-label="The link as a QR code" {
            path d=(squares) {}
        }
    }
}
