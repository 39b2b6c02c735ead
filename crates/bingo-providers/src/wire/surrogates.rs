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

    #[test]
    fn fuzz_surrogates() {
        let escaped = |unit: &u16| match u8::try_from(*unit) {
            Ok(b'\\') => r"\\".to_owned(),
            Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        let corpus = [r#"{"text":"😀 \ud83d\ude00 \\ud83d é"}"#, r"😀😀a😀 \ude00\ud83d"];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let size = case.pick(1..8);
            let text = case.text();
            let mended = Surrogates::default().mend(&text);
            if serde_json::from_str::<serde_json::Value>(&text).is_ok() {
                assert_eq!(mended, None);
            }

            // Any text comes back whole, wherever a server cuts its UTF-16.
            let units = Vec::from_iter(text.encode_utf16());
            let mut surrogates = Surrogates::default();
            let mut joined = String::new();
            for piece in units.chunks(size) {
                let event = format!("\"{}\"", String::from_iter(piece.iter().map(escaped)));
                let event = surrogates.mend(&event).unwrap_or(event);
                joined.push_str(&serde_json::from_str::<String>(&event).unwrap());
            }
            assert_eq!(joined, text);
        });
    }
}
