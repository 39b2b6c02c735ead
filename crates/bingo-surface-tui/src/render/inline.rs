//! The Markdown inside a block: emphasis, code spans and links.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::Span;

use crate::text::inert;
use crate::theme::{CODE, FAINT, LINK};

/// Goes before the source, so that the parser takes whatever follows for a paragraph.
const GUARD: &str = "x ";

/// `source` is one line. The spans may hold line breaks.
pub(super) fn inline(source: &str, base: Style) -> Vec<Span<'static>> {
    if !source.contains(['*', '_', '`', '[', '<', '~', '\\', '&']) {
        return vec![Span::styled(inert(source.trim()), base)];
    }
    // To the parser a lone carriage return would end the line.
    let source = format!("{GUARD}{}", source.trim().replace('\r', "&#13;"));
    let mut spans = Vec::<Span>::new();
    let mut styles = Vec::new();
    let mut links = Vec::new();
    let mut guard = GUARD;
    for event in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH) {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Start(tag) => styles.push(match tag {
                Tag::Emphasis => style.italic(),
                Tag::Strong => style.bold(),
                Tag::Strikethrough => style.crossed_out(),
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                    links.push((spans.len(), inert(&dest_url)));
                    style.patch(LINK)
                }
                _ => style,
            }),
            Event::End(tag) => {
                styles.pop();
                if matches!(tag, TagEnd::Link | TagEnd::Image)
                    && let Some((start, address)) = links.pop()
                {
                    let label: String = spans[start..].iter().map(|span| &*span.content).collect();
                    if label != address && !address.is_empty() {
                        spans.push(Span::styled(format!(" ({address})"), FAINT));
                    }
                }
            }
            Event::Code(text) => spans.push(Span::styled(inert(&text), style.patch(CODE))),
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => {
                spans.push(Span::raw("\n"));
            }
            Event::Text(text) | Event::InlineHtml(text) => {
                let text = text.strip_prefix(std::mem::take(&mut guard)).unwrap_or(&text);
                spans.push(Span::styled(inert(text), style));
            }
            _ => {}
        }
    }
    spans
}
