//! The `chat` table in a build that has no chat. Its tokens must still reach no command or frame.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Table, Value};

use crate::Environment;

#[derive(Default, Deserialize)]
pub(crate) struct ChatConfig(BTreeMap<String, Table>);

impl ChatConfig {
    pub(crate) fn secrets(&self, env: &Environment) -> Vec<String> {
        let given = self.values_of("token").chain(self.values_of("secret"));
        given.chain(self.secret_variables().filter_map(|name| env.get(name))).cloned().collect()
    }

    pub(crate) fn secret_variables(&self) -> impl Iterator<Item = &String> {
        self.values_of("_env")
    }

    fn values_of(&self, suffix: &'static str) -> impl Iterator<Item = &String> {
        self.0.values().flatten().filter_map(move |(key, value)| match value {
            Value::String(text) if key.ends_with(suffix) => Some(text),
            _ => None,
        })
    }
}
