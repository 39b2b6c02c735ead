//! The content of the events that the bot writes.

use bingo_sdk::text::escape_html;
use serde_json::{Value, json};

use crate::markup::{Dialect, Style, render};
use crate::platform::{Place, Post};

/// An event holds 64 KiB, and the server adds ids, hashes and signatures to the content.
const MAX_BYTES: usize = 60 * 1024;

pub(super) fn message(place: &Place, post: &Post) -> Value {
    let mut content = shown(post);
    if let Some(root) = &place.thread {
        content["m.relates_to"] = json!({
            "rel_type": "m.thread", "event_id": root,
            "is_falling_back": true, "m.in_reply_to": {"event_id": root},
        });
    }
    content
}

/// The outer body is for clients that know no edits.
pub(super) fn edit(event: &str, post: &Post) -> Value {
    json!({
        "msgtype": "m.text", "body": format!("* {}", post.text), "m.mentions": {},
        "m.new_content": shown(post),
        "m.relates_to": {"rel_type": "m.replace", "event_id": event},
    })
}

/// An edit with markup is the largest form.
pub(super) fn fits(post: &Post) -> bool {
    post.text.len() * 2 <= MAX_BYTES
        && edit("", &Post { plain: false, ..post.clone() }).to_string().len() <= MAX_BYTES
}

/// An empty `m.mentions` turns off the push rules that search the text for names.
fn shown(post: &Post) -> Value {
    let mut content = json!({"msgtype": "m.text", "body": post.text, "m.mentions": {}});
    if !post.plain {
        content["format"] = "org.matrix.custom.html".into();
        content["formatted_body"] = render(&post.text, &Html).into();
    }
    content
}

struct Html;

impl Dialect for Html {
    /// HTML would fold line breaks and indents into one space.
    fn text(&self, text: &str) -> String {
        escape_html(text).replace('\n', "<br>").replace("  ", "\u{a0} ")
    }

    fn styled(&self, style: Style, inner: &str) -> String {
        let tag = match style {
            Style::Bold => "strong",
            Style::Italic => "em",
            Style::Strike => "del",
        };
        format!("<{tag}>{inner}</{tag}>")
    }

    fn code(&self, code: &str) -> String {
        format!("<code>{}</code>", escape_html(code))
    }

    fn code_block(&self, language: &str, code: &str) -> String {
        let class = match language {
            "" => String::new(),
            _ => format!(" class=\"language-{language}\""),
        };
        format!("<pre><code{class}>{}</code></pre>", escape_html(code))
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
    fn fuzz_any_markdown_is_html_with_none_of_its_own_tags() {
        let tags = ["strong", "em", "del", "a", "code", "pre", "blockquote", "br"];
        bingo_sdk::testing::fuzz(crate::fuzz::MARKDOWN, |case| {
            crate::fuzz::assert_sound_html(&render(&case.text(), &Html), &tags);
        });
    }
}
