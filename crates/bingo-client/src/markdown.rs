//! A model's Markdown, made safe for a page.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// HTML is shown as written. An image is a link, and a link that does not lead to a web page is
/// its text and its address.
pub fn without_markup(text: &str) -> impl Iterator<Item = Event<'_>> {
    let mut endings = Vec::new();
    parse(text).map(move |event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(
            Tag::Link { link_type, dest_url, title, id }
            | Tag::Image { link_type, dest_url, title, id },
        ) => {
            if is_web(&dest_url) {
                endings.push(Event::End(TagEnd::Link));
                Event::Start(Tag::Link { link_type, dest_url, title, id })
            } else {
                endings.push(Event::Text(format!(" ({dest_url})").into()));
                Event::Text("".into())
            }
        }
        Event::End(TagEnd::Link | TagEnd::Image) => endings.pop().unwrap_or(Event::SoftBreak),
        other => other,
    })
}

pub fn parse(markdown: &str) -> Parser<'_> {
    Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
}

/// Whether following a link only opens a page.
pub fn is_web(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| {
        scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http")
    })
}
