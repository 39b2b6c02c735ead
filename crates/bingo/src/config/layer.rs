//! One source of settings, checked alone so that an error can say exactly where it is.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs, io};

use bingo_sdk::{Code, Error, Result};
use serde::Deserializer;
use toml::{Table, Value};

use super::Config;

const SIZE_LIMIT: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    File(PathBuf),
    Variable(&'static str),
    Set,
    /// A default, a flag or a provider's variable, which only `bingo config` treats as layers.
    Other(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Variable(name) => f.write_str(name),
            Self::Set => f.write_str("--set"),
            Self::Other(name) => f.write_str(name),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub(crate) source: Source,
    pub(crate) table: Table,
}

impl Layer {
    /// A missing file is an empty layer.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &read_text(path)?)
    }

    pub(super) fn parse(path: &Path, text: &str) -> Result<Self> {
        let source = Source::File(path.to_owned());
        let invalid = |key: &str, error: &toml::de::Error| {
            // The error's own rendering quotes the whole line, which may hold a secret.
            let start = error.span().map_or(0, |span| span.start);
            let line = text.bytes().take(start).filter(|&byte| byte == b'\n').count() + 1;
            invalid(&format!("{source}, line {line}"), key, error)
        };
        let table = text.parse().map_err(|error| invalid("", &error))?;
        let document = toml::Deserializer::parse(text).map_err(|error| invalid("", &error))?;
        typed(document, invalid)?;
        Self::new(source, table)
    }

    pub(super) fn checked(source: Source, table: Table) -> Result<Self> {
        typed(table.clone(), |key, error| invalid(&source.to_string(), key, error))?;
        Self::new(source, table)
    }

    /// Later errors quote a variable's name, so a key that was pasted there must stop here.
    fn new(source: Source, table: Table) -> Result<Self> {
        for group in ["providers", "chat"] {
            for (name, settings) in table.get(group).and_then(Value::as_table).into_iter().flatten()
            {
                let mut settings = settings.as_table().into_iter().flatten();
                let pasted = settings.find_map(|(key, value)| {
                    key.strip_suffix("_env").filter(|_| !value.as_str().is_some_and(is_variable))
                });
                if let Some(key) = pasted {
                    let message =
                        format!("{source}: {group}.{name}.{key}_env: expected a variable's name");
                    let hint = "put the value in a variable, and write only its name here";
                    return Err(Error::new(Code::Config, message).hint(hint));
                }
            }
        }
        Ok(Self { source, table })
    }
}

/// Tells a variable's name from an API key. Some keys are letters and digits alone, but a name has
/// no word of 20 characters unless that is all capitals.
fn is_variable(name: &str) -> bool {
    let is_word = |word: &str| {
        word.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_alphanumeric() && word.len() < 20)
    };
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.split('_').all(is_word)
}

/// The settings that `layers` add up to. A later value replaces an earlier one, but rules add up.
pub(super) fn resolve<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Result<Config> {
    typed(merged(layers), |key, error| invalid("the config", key, error))
}

pub(super) fn merged<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Table {
    let mut all = Table::new();
    for layer in layers {
        super::mcp::forget_rerouted(&mut all, &layer.table);
        merge(&mut all, layer.table.clone());
    }
    all
}

pub(super) fn adds_up(key: &str) -> bool {
    key == "allow" || key == "deny"
}

fn merge(below: &mut Table, above: Table) {
    for (key, value) in above {
        match (below.get_mut(&key), value) {
            (Some(Value::Table(below)), Value::Table(above)) => merge(below, above),
            (Some(Value::Array(rules)), Value::Array(more)) if adds_up(&key) => {
                rules.extend(more);
            }
            (_, value) => {
                below.insert(key, value);
            }
        }
    }
}

fn typed<'de, D: Deserializer<'de>>(
    from: D,
    invalid: impl Fn(&str, &D::Error) -> Error,
) -> Result<Config> {
    serde_path_to_error::deserialize(from)
        .map_err(|error| invalid(&error.path().to_string(), error.inner()))
}

fn invalid(place: &str, key: &str, error: &toml::de::Error) -> Error {
    let problem = error.message().trim_end().replace("unknown field", "unknown key");
    // A misplaced value of a server, a provider, a channel or the store may be a secret.
    let secret = ["mcp", "providers", "chat", "store"].iter().any(|table| key.starts_with(table));
    let problem = match problem.rsplit_once(", expected ") {
        Some((found, wanted)) if secret && found.starts_with("invalid type") => {
            format!("expected {wanted}")
        }
        _ => problem,
    };
    let message = match key {
        "" | "." => format!("{place}: {problem}"),
        _ => format!("{place}: {key}: {problem}"),
    };
    Error::new(Code::Config, message).hint("correct it or remove it; bingo skips no setting")
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    decode(path, &read_bytes(path)?)
}

pub(super) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let bytes = match fs::metadata(path) {
        // A link to nothing is an error: the denies behind it would be lost without a word.
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
            Ok(Vec::new())
        }
        Err(error) => Err(error),
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
        Ok(found) if found.len() > SIZE_LIMIT => {
            Err(io::Error::other("it is past the limit of 1 MiB"))
        }
        Ok(_) => fs::read(path),
    };
    bytes.map_err(|error| {
        Error::new(Code::Config, format!("cannot read {}: {error}", path.display()))
            .hint("mend it or remove it")
    })
}

pub(super) fn decode(path: &Path, bytes: &[u8]) -> Result<String> {
    bingo_sdk::text::decode(bytes).map(Into::into).map_err(|why| {
        let message = format!("{}, line {}: {why}", path.display(), why.line);
        Error::new(Code::Config, message).hint("save the file as UTF-8")
    })
}

/// One `KEY=VALUE` that overrides the config. The value is TOML, or else a string.
#[derive(Clone, Debug, PartialEq)]
pub struct Override(pub(super) Table);

impl FromStr for Override {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = text.split_once('=').and_then(|(key, value)| {
            let (keys, value) = (toml_edit::Key::parse(key.trim()).ok()?, value.trim());
            let value = value.parse().unwrap_or_else(|_| Value::from(value));
            Self::at(keys.iter().map(toml_edit::Key::get), value)
        });
        parsed.ok_or_else(|| {
            Error::new(Code::Config, "--set takes KEY=VALUE")
                .hint("for example: --set stream.idle_timeout_s=60")
        })
    }
}

impl Override {
    pub(super) fn at<'a>(
        keys: impl DoubleEndedIterator<Item = &'a str>,
        value: Value,
    ) -> Option<Self> {
        let nest = |value, key: &str| Value::Table(Table::from_iter([(key.to_owned(), value)]));
        match keys.rfold(value, nest) {
            Value::Table(table) => Some(Self(table)),
            _ => None,
        }
    }
}

/// A file of JSON, as people write it. A blank one is empty.
pub(crate) fn read_object(file: &Path) -> Result<serde_json::Map<String, serde_json::Value>> {
    let text = read_text(file)?;
    if text.trim().is_empty() {
        return Ok(serde_json::Map::new());
    }
    // The parser's own words may quote a token.
    jsonc_parser::parse_to_serde_value(&text, &Default::default()).map_err(|error| {
        let message =
            format!("{}, line {}: that is not a JSON object", file.display(), error.line_display());
        Error::new(Code::Config, message).hint("mend it or remove it")
    })
}
