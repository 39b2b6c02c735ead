//! Joins a UTF-16 surrogate pair that a server split over two events. JSON parsers refuse a half.

/// The length of `\uD83D`.
const ESCAPE: usize = 6;

#[derive(Default)]
pub(super) struct Surrogates {
    /// The first half that ended an earlier event's text.
    held: Option<String>,
}

impl Surrogates {
    /// Gives the event anew if it has a half on its own.
    pub(super) fn mend(&mut self, json: &str) -> Option<String> {
        let mut mended = String::new();
        let mut done = 0;
        let mut next = 0;
        while let Some(at) = json.get(next..).and_then(|rest| rest.find('\\')).map(|at| next + at) {
            next = at + 2;
            let replacement = match (unit(json, at), unit(json, at + ESCAPE)) {
                (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => {
                    next = at + 2 * ESCAPE;
                    continue;
                }
                (Some(0xD800..0xDC00), _) => {
                    self.held = Some(json[at..at + ESCAPE].into());
                    String::new()
                }
                (Some(0xDC00..0xE000), _) => match self.held.take() {
                    Some(first) => first + &json[at..at + ESCAPE],
                    None => char::REPLACEMENT_CHARACTER.into(),
                },
                _ => continue,
            };
            mended.extend([&json[done..at], &replacement]);
            done = at + ESCAPE;
        }
        (done > 0).then(|| mended + &json[done..])
    }
}

fn unit(json: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(json.get(at..at + ESCAPE)?.strip_prefix("\\u")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_half_on_its_own_is_touched() {
        let mut surrogates = Surrogates::default();
        assert_eq!(surrogates.mend(r#""\ud83d\ude00 \\ud83d \u00e9 \é\"#), None);
        assert_eq!(surrogates.mend(r#""a\ud83d""#).unwrap(), r#""a""#);
        assert_eq!(surrogates.mend(r#""\ude00b""#).unwrap(), r#""\ud83d\ude00b""#);
        assert_eq!(surrogates.mend(r#""\ude00""#).unwrap(), "\"\u{fffd}\"");
    }
}
