//! Reasoning that a server leaves in the text, as `<think>…</think>` at its start.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default)]
pub(super) struct ThinkTags {
    place: Place,
    /// Text that may turn out to be part of a tag.
    held: String,
}

#[derive(Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Inside,
    /// Blank lines follow the closing tag.
    After,
    Answer,
}

impl ThinkTags {
    /// Whether all further text is the answer.
    pub(super) fn is_past(&self) -> bool {
        self.place == Place::Answer
    }

    /// Gives the reasoning and the answer that `more` adds.
    pub(super) fn feed(&mut self, more: &str) -> (String, String) {
        let mut text = std::mem::take(&mut self.held) + more;
        let mut reasoning = String::new();
        if self.place == Place::Start {
            if let Some(inside) = text.trim_start().strip_prefix(OPEN) {
                self.place = Place::Inside;
                text = inside.into();
            } else if text.trim_start().is_empty() {
                return (reasoning, text);
            } else if OPEN.starts_with(text.trim_start()) {
                self.held = text;
                return Default::default();
            } else {
                self.place = Place::Answer;
            }
        }
        if self.place == Place::Inside {
            let Some((inside, after)) = text.split_once(CLOSE) else {
                let unsure = (1..CLOSE.len()).rfind(|&length| text.ends_with(&CLOSE[..length]));
                self.held = text.split_off(text.len() - unsure.unwrap_or(0));
                return (text, String::new());
            };
            self.place = Place::After;
            reasoning = inside.into();
            text = after.into();
        }
        if self.place == Place::After {
            text = text.trim_start().into();
            self.place = if text.is_empty() { Place::After } else { Place::Answer };
        }
        (reasoning, text)
    }

    /// The same for what was held back, once no more text follows.
    pub(super) fn end(&mut self) -> (String, String) {
        let held = std::mem::take(&mut self.held);
        match std::mem::replace(&mut self.place, Place::Answer) {
            Place::Inside => (held, String::new()),
            _ => (String::new(), held),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_split_is_the_same_however_the_text_is_cut() {
        for (text, expected) in [
            ("\n<think>a < b</think>\n\n42 </think>", ("a < b", "42 </think>")),
            ("<think>cut </thi", ("cut </thi", "")),
            ("<thing> and <think>", ("", "<thing> and <think>")),
            (" <", ("", "<")),
        ] {
            for size in 1..=text.len() {
                let mut tags = ThinkTags::default();
                let pieces = text.as_bytes().chunks(size).map(|it| str::from_utf8(it).unwrap());
                let mut fed = Vec::from_iter(pieces.map(|piece| tags.feed(piece)));
                fed.push(tags.end());
                let (reasoning, answer): (String, String) = fed.into_iter().unzip();
                assert_eq!((&*reasoning, answer.trim_start()), expected);
            }
        }
    }

    #[test]
    fn fuzz_think_tags() {
        let corpus = ["\n<think>a < b, 日本</think>\n\n42 </think>", "<think></thi", "<b> <think>"];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let text = case.text().into_owned();
            let mut tags = ThinkTags::default();
            let mut fed = Vec::new();
            let mut rest = text.as_str();
            while !rest.is_empty() {
                let end = rest.ceil_char_boundary(case.pick(1..12).min(rest.len()));
                fed.push(tags.feed(&rest[..end]));
                rest = &rest[end..];
            }
            fed.push(tags.end());
            let (reasoning, answer): (String, String) = fed.into_iter().unzip();

            let expected = match text.trim_start().strip_prefix(OPEN) {
                Some(inside) => inside.split_once(CLOSE).unwrap_or((inside, "")),
                None => ("", text.as_str()),
            };
            assert_eq!(reasoning, expected.0);
            // White space that comes ahead of the tag, in a piece of its own, is passed on.
            assert_eq!(answer.trim_start(), expected.1.trim_start());
        });
    }
}
