//! What lets a session go on with nobody there: unfinished work, alarms, and reviews of an answer.
//!
//! A plugin asks for the first two with a field in the payload of one of its extensions, so they
//! are stored together with its state. A fork has no extension with either field.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CallRequest, Error, PluginState, SessionInfo, SessionState};

/// While this field is `true`, the session does not rest before
/// [`Plugin::on_idle`](crate::Plugin::on_idle) is asked, and it waits out long outages.
pub const UNFINISHED: &str = "$unfinished";

/// At the time in this field, or once the session is idle after it,
/// [`Plugin::on_alarm`](crate::Plugin::on_alarm) is asked.
pub const ALARM: &str = "$alarm";

/// Why a session with unfinished work has no turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum IdleCause {
    /// The last turn completed, or there was none.
    #[default]
    Completed,
    /// The last turn failed.
    Failed(Error),
    /// A client interrupted the work.
    Interrupted,
    /// The holder stopped cleanly in the middle of a turn.
    Shutdown,
    /// The holder died in the middle of a turn.
    Crash,
}

/// What a plugin says to the model's last word.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Review {
    /// The turn may end.
    Accept,
    /// Run a call, and then ask again. It passes the gates like any other.
    Call {
        /// What to run.
        call: CallRequest,
        /// A person on this machine has ordered this very call, so it needs no question.
        approved: bool,
    },
    /// Give the model this note, and another round.
    SendBack(String),
}

fn payloads(state: &PluginState) -> impl Iterator<Item = &Value> {
    state.values().flat_map(|kinds| kinds.values())
}

fn read<T: DeserializeOwned>(state: &PluginState, plugin: &str, kind: &str) -> Option<T> {
    T::deserialize(state.get(plugin)?.get(kind)?).ok()
}

impl SessionState {
    /// One piece of a plugin's stored state, if it is there and has this shape.
    pub fn extension<T: DeserializeOwned>(&self, plugin: &str, kind: &str) -> Option<T> {
        read(&self.extensions, plugin, kind)
    }

    /// Whether an extension is marked as [`UNFINISHED`].
    pub fn has_unfinished_work(&self) -> bool {
        payloads(&self.extensions).any(|payload| payload[UNFINISHED] == true)
    }

    /// The earliest [`ALARM`].
    pub fn alarm(&self) -> Option<Timestamp> {
        payloads(&self.extensions).filter_map(|payload| payload[ALARM].as_str()?.parse().ok()).min()
    }

    /// Whether a signal shows progress, as that of a background command does. Closing ends such
    /// work.
    pub fn has_background_work(&self) -> bool {
        payloads(&self.signals).any(|payload| payload["kind"] == "progress")
    }
}

impl SessionInfo {
    /// One piece of a plugin's stored state, if it is there and has this shape.
    pub fn extension<T: DeserializeOwned>(&self, plugin: &str, kind: &str) -> Option<T> {
        read(&self.extensions, plugin, kind)
    }
}
