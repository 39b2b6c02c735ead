//! Enums that a later version may add cases to.
//!
//! An unknown case is kept verbatim and written back as it came. A known case with a bad field is
//! an error, so damage never passes for news.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{self, DeserializeSeed, IgnoredAny, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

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
    ($(#[$meta:meta])* pub enum $name:ident by $tag:literal { $($cases:tt)* }) => {
        $(#[$meta])*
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
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $case:ident = $word:literal,)* }) => {
        $(#[$meta])*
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

pub(crate) trait Tagged: Sized {
    const TAG: &'static str;

    fn known<'de, D: Deserializer<'de>>(case: D) -> Result<Self, D::Error>;

    fn unknown(case: Unknown) -> Self;
}

/// Serde's own tagged enums buffer every object that they read, at each level of nesting. bingo
/// writes the tag first, so this reads its journals in one pass and buffers for other writers only.
pub(crate) fn deserialize<'de, T: Tagged, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    from.deserialize_map(TaggedVisitor(PhantomData))
}

#[derive(Deserialize)]
struct Word<'a>(#[serde(borrow)] Cow<'a, str>);

struct TaggedVisitor<T>(PhantomData<T>);

impl<'de, T: Tagged> Visitor<'de> for TaggedVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object with a `{}` field", T::TAG)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<T, A::Error> {
        let missing = || de::Error::missing_field(T::TAG);
        let Word(first) = fields.next_key()?.ok_or_else(missing)?;
        if first == T::TAG {
            let Word(name) = fields.next_value()?;
            return read_case(&name, fields);
        }
        let mut all = collect(&first, fields.next_value()?, fields)?;
        let Some(Value::String(name)) = all.shift_remove(T::TAG) else { return Err(missing()) };
        read_case(&name, MapDeserializer::new(all.into_iter())).map_err(de::Error::custom)
    }
}

fn read_case<'de, T: Tagged, A: MapAccess<'de>>(name: &str, fields: A) -> Result<T, A::Error> {
    let mut unread = None;
    let known = T::known(Case { name, fields, unread: &mut unread });
    match unread {
        Some(fields) => Ok(T::unknown(Unknown(collect(T::TAG, name.into(), fields)?))),
        None => known,
    }
}

fn collect<'de, A: MapAccess<'de>>(
    key: &str,
    value: Value,
    mut rest: A,
) -> Result<Map<String, Value>, A::Error> {
    let mut all = Map::from_iter([(key.to_owned(), value)]);
    while let Some((key, value)) = rest.next_entry()? {
        all.insert(key, value);
    }
    Ok(all)
}

/// Presents a tag and the fields after it as an enum variant, or hands them back in `unread`.
struct Case<'a, A> {
    name: &'a str,
    fields: A,
    unread: &'a mut Option<A>,
}

impl<'de, A: MapAccess<'de>> Deserializer<'de> for Case<'_, A> {
    type Error = A::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_enum(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        if known.contains(&self.name) {
            return visitor.visit_enum(self);
        }
        *self.unread = Some(self.fields);
        Err(de::Error::unknown_variant(self.name, known))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de, A: MapAccess<'de>> de::EnumAccess<'de> for Case<'_, A> {
    type Error = A::Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), A::Error> {
        seed.deserialize(self.name.into_deserializer()).map(|name| (name, self))
    }
}

impl<'de, A: MapAccess<'de>> de::VariantAccess<'de> for Case<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        IgnoredAny.visit_map(self.fields).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        seed.deserialize(MapAccessDeserializer::new(self.fields))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self.fields)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        visitor.visit_map(self.fields)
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
        assert_eq!(error.to_string(), "`yolo` is not one of ask, edits, plan, bypass");
    }
}
