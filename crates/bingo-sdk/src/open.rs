//! Enums that a later version may add cases to.
//!
//! An unknown case is kept verbatim and written back as it came. A known case with a bad field is
//! an error, so damage never passes for news.

mod reading;

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use serde_json::{Map, Value};

pub(crate) use self::reading::{Tagged, deserialize};

/// A case of a tagged enum that this version does not know, tag included.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Unknown(pub Map<String, Value>);

impl JsonSchema for Unknown {
    fn schema_name() -> Cow<'static, str> {
        "Unknown".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object"})
    }
}

/// A word that a person typed and that is none of the choices.
#[derive(Debug, thiserror::Error)]
#[error("`{word}` is not one of {}", choices.join(", "))]
pub struct UnknownWord {
    pub(crate) word: String,
    pub(crate) choices: &'static [&'static str],
}

/// Declares an enum whose cases are JSON objects, told apart by the field `$tag`.
macro_rules! tagged {
    ($(#[$meta:meta])+ pub enum $name:ident by $tag:literal { $($cases:tt)* }) => {
        $(#[$meta])+
        #[allow(missing_docs, reason = "a case or field has docs where its name leaves a doubt")]
        #[derive(Clone, Debug, PartialEq, serde::Serialize, schemars::JsonSchema)]
        #[serde(tag = $tag, rename_all = "camelCase", rename_all_fields = "camelCase")]
        #[schemars(transform = $crate::open::exclude_known_cases($tag))]
        #[non_exhaustive]
        pub enum $name {
            $($cases)*
            /// A case from a later version.
            #[serde(untagged)]
            Unknown($crate::Unknown),
        }

        const _: () = {
            use $name as Open;

            #[derive(serde::Deserialize, schemars::JsonSchema)]
            #[serde(remote = "Open", rename_all = "camelCase", rename_all_fields = "camelCase")]
            enum Known { $($cases)* }

            impl $crate::open::Tagged for $name {
                const TAG: &'static str = $tag;

                fn known<'de, D: serde::Deserializer<'de>>(case: D) -> Result<Self, D::Error> {
                    Known::deserialize(case)
                }

                fn unknown(case: $crate::Unknown) -> Self {
                    Self::Unknown(case)
                }
            }

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                    $crate::open::deserialize(from)
                }
            }
        };
    };
}

/// Declares an enum whose cases are bare JSON strings. `FromStr` takes known words alone.
macro_rules! words {
    ($(#[$meta:meta])+ pub enum $name:ident { $($(#[$doc:meta])* $case:ident = $word:literal,)* }) => {
        $(#[$meta])+
        #[allow(missing_docs, reason = "a case has docs where its word leaves a doubt")]
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $case,)*
            /// A word from a later version.
            #[serde(untagged)]
            Unknown(String),
        }

        impl $name {
            /// Every word that this version knows.
            pub const WORDS: &[&str] = &[$($word),*];

            /// The word as JSON has it.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$case => $word,)*
                    Self::Unknown(word) => word,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::UnknownWord;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                $(if word.trim().eq_ignore_ascii_case($word) { return Ok(Self::$case); })*
                Err($crate::UnknownWord { word: word.to_owned(), choices: Self::WORDS })
            }
        }
    };
}

pub(crate) use {tagged, words};

/// Keeps the schema's unknown case from also matching a malformed known one.
pub(crate) fn exclude_known_cases(tag: &'static str) -> impl FnMut(&mut Schema) {
    move |schema: &mut Schema| {
        let Some(Value::Array(cases)) = schema.get_mut("anyOf") else { return };
        let known: Vec<Value> =
            cases.iter().filter_map(|case| case["properties"][tag].get("const").cloned()).collect();
        if let Some(unknown) = cases.last_mut() {
            *unknown = serde_json::json!({
                "description": "A case from a later version.",
                "type": "object",
                "properties": {tag: {"type": "string", "not": {"enum": known}}},
                "required": [tag],
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Answer, Event, ItemStatus, Mode};

    #[test]
    fn an_unknown_case_is_written_back_as_it_came() {
        let line = r#"{"type":"teleported","to":{"b":1,"a":[null]}}"#;
        let event: Event = serde_json::from_str(line).unwrap();
        assert!(matches!(event, Event::Unknown(_)));
        assert_eq!(serde_json::to_string(&event).unwrap(), line);

        let status: ItemStatus = serde_json::from_str(r#""paused""#).unwrap();
        assert_eq!(serde_json::to_string(&status).unwrap(), r#""paused""#);
    }

    #[test]
    fn the_tag_may_stand_anywhere_and_extra_fields_are_skipped() {
        let answer: Answer = serde_json::from_str(r#"{"text":"b","x":1,"kind":"text"}"#).unwrap();
        assert_eq!(answer, Answer::Text { text: "b".into() });
        let answer: Answer = serde_json::from_str(r#"{"kind":"allowOnce","x":1}"#).unwrap();
        assert_eq!(answer, Answer::AllowOnce);
    }

    #[test]
    fn a_known_case_with_a_bad_field_is_an_error() {
        let error = serde_json::from_str::<Answer>(r#"{"kind":"text"}"#).unwrap_err();
        assert!(error.to_string().starts_with("missing field `text`"), "{error}");
        let error = serde_json::from_str::<Answer>(r#"{"text":"b"}"#).unwrap_err();
        assert!(error.to_string().starts_with("missing field `kind`"), "{error}");
    }

    #[test]
    fn a_typed_word_ignores_case_and_a_wrong_one_lists_the_choices() {
        assert_eq!("Plan".parse::<Mode>().unwrap(), Mode::Plan);
        let error = "yolo".parse::<Mode>().unwrap_err();
        assert_eq!(error.to_string(), "`yolo` is not one of ask, edits, auto, plan, bypass");
    }
}
