//! Extensions and signals on their way in, which must be within the limits.

use bingo_sdk::limits::{PLUGIN_PAYLOAD, PLUGIN_STATE, encoded_len};
use bingo_sdk::{Code, Error, Event, Result, SessionState};
use serde_json::Value;

const LONGEST_NAME: usize = 200;

pub(crate) struct Change {
    plugin: String,
    kind: String,
    payload: Value,
    is_durable: bool,
}

impl Change {
    pub(crate) fn extension(plugin: &str, kind: &str, payload: Value) -> Self {
        Self { plugin: plugin.into(), kind: kind.into(), payload, is_durable: true }
    }

    pub(crate) fn signal(plugin: &str, kind: &str, payload: Value) -> Self {
        Self { is_durable: false, ..Self::extension(plugin, kind, payload) }
    }

    pub(crate) fn admit(self, state: &SessionState) -> Result<Event> {
        let Self { plugin, kind, payload, is_durable } = self;
        if [&plugin, &kind].iter().any(|name| name.is_empty() || name.len() > LONGEST_NAME) {
            let message = format!("`plugin` and `kind` must each have 1 to {LONGEST_NAME} bytes");
            return Err(Error::new(Code::InvalidInput, message));
        }
        let past = |what: &str, limit: usize| {
            let message = format!("{what} past the limit of {} MiB", limit >> 20);
            Err(Error::new(Code::Limit, message).hint("send less, or remove some with `null`"))
        };
        let size = encoded_len(&payload);
        if size > PLUGIN_PAYLOAD {
            return past("the payload is", PLUGIN_PAYLOAD);
        }
        let all = if is_durable { &state.extensions } else { &state.signals };
        let replaced = all.get(&plugin).and_then(|kinds| kinds.get(&kind)).map_or(0, encoded_len);
        if !payload.is_null()
            && size > replaced
            && encoded_len(all) + size - replaced > PLUGIN_STATE
        {
            return past("the session's plugin state would be", PLUGIN_STATE);
        }
        Ok(if is_durable {
            Event::Extension { plugin, kind, payload }
        } else {
            Event::Signal { plugin, kind, payload }
        })
    }
}
