//! Telegram's HTML.

use bingo_sdk::text::escape_html;

use crate::markup::{self, Dialect, Style};

const WORD_JOINER: char = '\u{2060}';

pub(super) fn render(markdown: &str) -> String {
    markup::render(markdown, &Html)
}

/// The UTF-16 units of what [`render`] gave, once Telegram has parsed it.
pub(super) fn length(html: &str) -> usize {
    let texts = html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    let escapes = |text: &str, name: &str| text.matches(name).count() * (name.len() - 1);
    let length = |text: &str| {
        let saved: usize = ["&amp;", "&lt;", "&gt;"].iter().map(|name| escapes(text, name)).sum();
        text.encode_utf16().count() - saved
    };
    texts.map(length).sum()
}

/// Telegram finds `@name` in any text but code, unless a letter or digit comes before it.
pub(super) fn unmentioned(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for word in text.split_inclusive(char::is_whitespace) {
        let address = word.find("://").unwrap_or(word.len());
        for (at, char) in word.char_indices() {
            // A name may also follow in the next piece of text.
            let mentions = char == '@'
                && !word[..at].ends_with(|char: char| char.is_ascii_alphanumeric())
                && !word[at + 1..].starts_with(char::is_whitespace);
            if !mentions {
                safe.push(char);
            } else if at > address {
                safe += "%40";
            } else {
                safe.extend(['@', WORD_JOINER]);
            }
        }
    }
    safe
}

struct Html;

impl Dialect for Html {
    fn text(&self, text: &str) -> String {
        escape_html(&unmentioned(text))
    }

    fn styled(&self, style: Style, inner: &str) -> String {
        let (open, close) = match style {
            Style::Bold => ("<b>", "</b>"),
            Style::Italic => ("<i>", "</i>"),
            Style::Strike => ("<s>", "</s>"),
        };
        // A style may not hold code.
        let inner = inner.replace("<code>", &format!("{close}<code>"));
        let inner = inner.replace("</code>", &format!("</code>{open}"));
        format!("{open}{inner}{close}").replace(&format!("{open}{close}"), "")
    }

    fn code(&self, code: &str) -> String {
        format!("<code>{}</code>", escape_html(code))
    }

    fn code_block(&self, language: &str, code: &str) -> String {
        match language {
            "" => format!("<pre>{}</pre>", escape_html(code)),
            _ => format!(
                "<pre><code class=\"language-{language}\">{}</code></pre>",
                escape_html(code)
            ),
        }
    }

    fn link(&self, url: &str, label: &str) -> String {
        format!("<a href=\"{}\">{label}</a>", escape_html(url))
    }

    fn quote(&self, inner: &str) -> String {
        format!("<blockquote>{inner}</blockquote>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_escaped_once_and_mentions_nobody() {
        for (markdown, html) in [
            ("a_b <T> & * &amp;lt;", "a_b &lt;T&gt; &amp; * &amp;lt;"),
            ("@ann @**bob** a@b.c `@c`", "@\u{2060}ann @\u{2060}<b>bob</b> a@b.c <code>@c</code>"),
            ("https://a.b/@c [d](tg://user?id=7)", "https://a.b/%40c d (tg://user?id=7)"),
            ("***a `b`***", "<i><b>a </b></i><code>b</code>"),
            ("[a](http://a.b/?c&d=\")", "<a href=\"http://a.b/?c&amp;d=%22\">a</a>"),
        ] {
            assert_eq!(render(markdown), html);
        }
    }

    #[test]
    fn fuzz_any_markdown_is_html_that_telegram_takes() {
        bingo_sdk::testing::fuzz(crate::fuzz::MARKDOWN, |case| {
            let html = render(&case.text());
            crate::fuzz::assert_sound_html(
                &html,
                &["b", "i", "s", "a", "code", "pre", "blockquote"],
            );
            assert!(length(&html) > 0 || case.text().trim().is_empty(), "{html}");
        });
    }
}
