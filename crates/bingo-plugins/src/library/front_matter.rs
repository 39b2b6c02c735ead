//! Markdown that starts with `key: value` fields between two `---` lines.
//!
//! People write these by hand, and often not as valid YAML (`description: Use for: tests`). So each
//! field is read by itself, and one that is not YAML is taken as it stands.

use std::collections::HashMap;

use yaml_rust2::parser::{Event, Parser};

pub(crate) struct Document {
    /// What follows each key's colon. Keys are in lower case, with no `-` or `_`.
    pub(super) fields: HashMap<String, String>,
    /// The keys of lines that look like fields but count for nothing, as when a key is repeated.
    pub(super) strays: Vec<String>,
    pub(crate) body: String,
}

impl Document {
    pub(super) fn has_fields(text: &str) -> bool {
        text.trim_start().split(['\r', '\n']).next().map(str::trim_end) == Some("---")
    }

    pub(super) fn plain(text: &str) -> Self {
        let body = text.replace("\r\n", "\n").replace('\r', "\n").trim().into();
        Self { fields: HashMap::new(), strays: Vec::new(), body }
    }

    /// `key` may be spelt in any way.
    pub(crate) fn has(&self, key: &str) -> bool {
        self.text(&spelt_plainly(key)).is_some()
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut lines = text.trim_start().lines();
        if lines.next().map(str::trim_end) != Some("---") {
            return Err("it does not start with front matter between two `---` lines".into());
        }
        let mut fields = HashMap::<String, String>::new();
        let mut key = String::new();
        let mut strays = Vec::new();
        loop {
            let line = lines.next().ok_or("its front matter has no closing `---` line")?;
            if line.trim_end() == "---" {
                let body = Vec::from_iter(lines).join("\n").trim().into();
                return Ok(Self { fields, strays, body });
            }
            let field = line.split_once([':', '：']);
            if let Some((name, value)) = field.filter(|(name, _)| is_key(name)) {
                key = spelt_plainly(name);
                if fields.insert(key.clone(), value.trim().into()).is_some() {
                    strays.push(key.clone());
                }
            } else if !line.starts_with('#') {
                let value = fields.get_mut(&key);
                // What is indented under a bare key, or belongs to a quoted text, is its value.
                let opens = |value: &str| {
                    value.is_empty() || value.starts_with(['\n', '|', '>', '"', '\''])
                };
                let is_nested = line.starts_with([' ', '\t', '-'])
                    && value.as_ref().is_some_and(|it| opens(it));
                if !is_nested {
                    strays.extend(line.split_once([':', '：', '=']).map(|it| spelt_plainly(it.0)));
                }
                if let Some(value) = value {
                    value.extend(["\n", line]);
                }
            }
        }
    }

    /// A field as one line, unless it is missing or blank.
    pub(crate) fn text(&self, key: &str) -> Option<String> {
        let raw = self.fields.get(key)?;
        let parsed = scalars(raw).filter(|_| !raw.starts_with('['));
        let text = parsed.map_or_else(|| raw.clone(), |all| all.join(" "));
        one_line(&text)
    }

    /// Like [`Self::text`], but a `#` in a bare value starts no comment, as in `Tidy C# code #12`.
    pub(crate) fn prose(&self, key: &str) -> Option<String> {
        match self.fields.get(key)?.trim_start() {
            marked if marked.starts_with(['"', '\'', '|', '>']) => self.text(key),
            bare => one_line(bare),
        }
    }

    /// A value in lower case, without the curly quotes that a word processor puts around it.
    pub(super) fn word(&self, key: &str) -> Option<String> {
        Some(self.text(key)?.trim_matches(['“', '”', '‘', '’', '`']).to_lowercase())
    }

    /// There is none if the field is missing, or says neither yes nor no.
    pub(crate) fn flag(&self, key: &str) -> Option<bool> {
        match self.word(key)?.as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    /// The items of a YAML list with spaces between them, or else the value as it stands.
    pub(crate) fn list(&self, key: &str) -> Option<String> {
        let raw = self.fields.get(key).filter(|raw| !raw.trim().is_empty())?;
        Some(scalars(raw).map_or_else(|| raw.clone(), |all| all.join(" ")))
    }
}

fn spelt_plainly(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase()
}

fn one_line(text: &str) -> Option<String> {
    Some(bingo_sdk::text::one_line(text)).filter(|text| !text.is_empty())
}

fn is_key(name: &str) -> bool {
    name.starts_with(char::is_alphabetic)
        && name.trim_end().chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}

/// The texts in a value, if it is YAML and holds no mapping. Aliases are not followed.
fn scalars(value: &str) -> Option<Vec<String>> {
    let field = format!("key: {value}\n");
    let mut parser = Parser::new_from_str(&field);
    let mut found = Vec::new();
    loop {
        match parser.next_token().ok()?.0 {
            Event::Scalar(text, ..) => found.push(text),
            Event::MappingStart(..) if !found.is_empty() => return None,
            Event::StreamEnd => return Some(found.into_iter().skip(1).collect()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(fields: &str) -> Document {
        Document::parse(&format!("\n--- \n{fields}\n# note\n\nmetadata:\n  name: x\n---\nBody"))
            .unwrap()
    }

    #[test]
    fn a_text_is_the_same_however_it_is_written() {
        for field in [
            "description: Use for: tests",
            "Description:Use for: tests  ",
            "description：Use for: tests",
            "description: \"Use for: tests\" # why",
            "description: 'Use for:\n  tests'",
            "description: >-\n  Use for:\n  tests",
            "description: |\r\n  Use for: tests\r",
            "description:\n  Use for: tests",
        ] {
            let document = read(field);
            assert_eq!(document.text("description").unwrap(), "Use for: tests", "{field}");
            assert_eq!(document.prose("description").unwrap(), "Use for: tests", "{field}");
            assert_eq!((document.text("name"), &*document.body), (None, "Body"));
        }
    }

    #[test]
    fn fuzz_front_matter() {
        let corpus = [
            "---\nname: a\ndescription: >-\n  Use for:\n  tests # why\ntools: [Read, \"Bash(a b)\"]\n---\nBody",
            "---\r\ndescription: &a 'it''s'\r\ntools:\r\n- *a\r\n- {b: c}\r\n---\r\n",
        ];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let Ok(document) = Document::parse(&case.text()) else { return };
            for key in document.fields.keys() {
                let mut lines = [document.text(key), document.prose(key)].into_iter().flatten();
                assert!(lines.all(|it| !it.is_empty() && !it.contains('\n')));
            }
        });
    }
}
