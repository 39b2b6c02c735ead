//! A model's Markdown. It can hold no markup, and nothing in it makes the browser fetch anything.

use bingo_client::markdown::without_markup;
use bingo_sdk::text::inert;
use maud::{Markup, PreEscaped};
use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::code;

/// Code in a text that is not whole yet is rendered many times, so it is left plain.
pub(super) fn render(text: &str, is_whole: bool) -> Markup {
    let text = inert(text);
    // The language and the text of the open code block.
    let mut block: Option<(String, String)> = None;
    let events = without_markup(&text).flat_map(|event| match (event, &mut block) {
        (Event::Start(Tag::CodeBlock(kind)), _) => {
            let language = match kind {
                CodeBlockKind::Fenced(info) if is_whole => {
                    info.split([' ', ',']).next().unwrap_or_default().to_owned()
                }
                _ => String::new(),
            };
            block = Some((language, String::new()));
            Vec::new()
        }
        (Event::Text(text), Some((_, code))) => {
            code.push_str(&text);
            Vec::new()
        }
        (Event::End(TagEnd::CodeBlock), _) => match block.take() {
            Some((language, text)) => vec![Event::Html(code::block(&text, &language).0.into())],
            None => Vec::new(),
        },
        // An alignment would be an inline style, which the page's policy forbids.
        (Event::Start(Tag::Table(_)), _) => {
            let wrapper = r#"<div class="scrolls" tabindex="0" role="group" aria-label="Table">"#;
            vec![Event::Html(wrapper.into()), Event::Start(Tag::Table(Vec::new()))]
        }
        (end @ Event::End(TagEnd::Table), _) => vec![end, Event::Html("</div>".into())],
        (event, _) => vec![event],
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    // An entity such as `&#8238;` has become its character by now.
    PreEscaped(inert(&html))
}

#[cfg(test)]
mod tests {
    use crate::html::testing::assert_has_only;

    #[test]
    fn nothing_in_a_text_is_markup_or_is_fetched() {
        let text = "<img src=x onerror=a()> ![pixel](https://a.test/p) [x](javascript:a()) \
            [y](/login/z)\n\n```\"><b>\n</code><b>\n```\n\n<script>a()</script>";
        assert_eq!(
            super::render(text, true).0,
            "<p>&lt;img src=x onerror=a()&gt; <a href=\"https://a.test/p\">pixel</a> \
             x (javascript:a()) y (/login/z)</p>\n\
             <pre><code>&lt;/code&gt;&lt;b&gt;</code></pre>\
             <pre><code>&lt;script&gt;a()&lt;/script&gt;</code></pre>"
        );
    }

    #[test]
    fn fuzz_markdown() {
        let corpus = [
            "# A *b* ~~c~~\n\n<img src=x onerror=a()> `<script>` &lt;script&gt; &#8238;\n\n\
             <script>\na()\n</script>\n",
            "[a](https://a.test/\"onclick=\"a() 'b\" onclick=\"a()') [b](javascript:a())\n\
             ![c](http://a.test/c.png) <javascript:a()> <a@a.test> [d]\n\n\
             [d]: javascript://a.test/%0aa()\n",
            "| a | <b> |\n|:-:|--:|\n| [![a](https://a.test)](data:text/html,a) | c |\n\n\
             3. a\n   > b  \n   > c\n\n---\n```\"><img>\n</code><script>\n```\n",
        ];
        let elements = "p h1 h2 h3 h4 h5 h6 a em strong del code pre blockquote ul ol li hr br \
                        div table thead tbody tr th td";
        let attributes = "href title start class tabindex role aria-label";
        bingo_sdk::testing::fuzz(&corpus, |case| {
            // Without highlighting, which is slow in a debug build.
            let html = super::render(&case.text(), false).0;
            assert_has_only(&html, elements, attributes);
            assert!(!html.contains(['\u{202e}', '\x1b']), "{html:?}");
        });
    }
}
