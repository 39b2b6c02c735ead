//! A post as the content of a Slack message.

use bingo_sdk::text::escape_html;
use serde_json::{Value, json};

use super::rich_text;
use crate::platform::Post;

/// The bytes of `text` in `chat.update`, as Slack stores it.
const MAX_TEXT: usize = 4000;
/// The bytes of all blocks. Slack documents no limit, but is known to refuse about 13,200.
const MAX_BLOCKS: usize = 12_000;
/// Slack stores an emoji as its `:name:`.
const MAX_EMOJI: usize = 64;
const MAX_LABEL: usize = 75;

/// The arguments that `chat.postMessage` and `chat.update` share.
pub(super) fn content(post: &Post) -> Value {
    // A plain post is rich text too, since an edit may not replace that with another kind of block.
    let render = if post.plain { rich_text::literal } else { rich_text::render };
    let (block, text) = render(&post.text);
    let mut blocks = vec![block];
    if !post.choices.is_empty() {
        let buttons: Vec<_> = post.choices.iter().enumerate().map(button).collect();
        blocks.push(json!({"type": "actions", "elements": buttons}));
    }
    // `text` is for notifications and screen readers. With `parse` off, an `@name` in it is inert.
    json!({"blocks": blocks, "text": shortened(&text, MAX_TEXT, stored_size), "parse": "none"})
}

pub(super) fn fits(post: &Post) -> bool {
    let size = |plain| content(&Post { plain, ..post.clone() })["blocks"].to_string().len();
    post.text.len() <= MAX_TEXT && size(true).max(size(false)) <= MAX_BLOCKS
}

fn button((choice, label): (usize, &String)) -> Value {
    let label = shortened(&format!("{}. {label}", choice + 1), MAX_LABEL, |it| it.chars().count());
    let text = json!({"type": "plain_text", "text": label, "emoji": false});
    let id = choice.to_string();
    json!({"type": "button", "text": text, "action_id": id, "value": id})
}

/// Escaped, and cut between characters so that their sizes come to `limit` at most.
fn shortened(text: &str, limit: usize, size: fn(&str) -> usize) -> String {
    let (mut shown, mut total) = (String::new(), size("…"));
    for piece in text.split_inclusive(|_| true).map(escape_html) {
        total += size(&piece);
        if total > limit {
            return shown + "…";
        }
        shown += &piece;
    }
    shown
}

fn stored_size(piece: &str) -> usize {
    let may_be_emoji = |char: char| !char.is_ascii() && !char.is_alphanumeric();
    if piece.contains(may_be_emoji) { MAX_EMOJI } else { piece.len() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn post(unit: &str, times: usize) -> Post {
        Post { text: unit.repeat(times), ..Post::default() }
    }

    #[test]
    fn markup_counts_against_what_fits() {
        assert!(fits(&post("a", 4000)) && !fits(&post("a", 4001)));
        assert!(fits(&post("`a` ", 100)) && !fits(&post("`a` ", 200)));
    }

    #[test]
    fn the_text_for_notifications_is_cut_to_what_slack_stores_and_the_blocks_are_whole() {
        for (unit, stored) in [("&", "&amp;"), ("字", "字"), ("🔥", ":fire:")] {
            let content = content(&post(unit, 1500));
            let text = content["text"].as_str().unwrap();
            assert!(text.replace(&escape_html(unit), stored).len() <= 4000 && text.ends_with('…'));
            let run = &content["blocks"][0]["elements"][0]["elements"][0];
            assert_eq!(run["text"], unit.repeat(1500));
        }
    }

    #[test]
    fn a_long_label_is_cut_between_entities() {
        let label = &button((0, &"&".repeat(80)))["text"]["text"];
        assert_eq!(*label, format!("1. {}…", "&amp;".repeat(14)));
    }
}
