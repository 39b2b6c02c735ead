//! The notifications. A frame that many clients follow is encoded once on each thread.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use bingo_sdk::{Frame, SessionId};

use crate::message::Relayed;

const KEPT: usize = 256;
/// A longer text is not kept, which bounds the memory.
const LONGEST_KEPT: usize = 4 << 10;

thread_local! {
    /// By `seq`. The weak pointer keeps another frame from taking the same address.
    static RECENT: RefCell<Vec<(Weak<Frame>, String)>> = RefCell::new(vec![<_>::default(); KEPT]);
}

pub(crate) fn event(Relayed { frame, root }: &Relayed) -> serde_json::Result<String> {
    const START: &str = r#"{"jsonrpc":"2.0","method":"event","params":"#;

    let wrap = |json: &str| match (root, json.strip_suffix('}')) {
        (Some(root), Some(fields)) => format!(r#"{START}{fields},"root":"{root}"}}}}"#),
        _ => [START, json, "}"].concat(),
    };
    RECENT.with_borrow_mut(|recent| {
        let kept = &mut recent[frame.seq as usize % KEPT];
        if kept.0.as_ptr() == Arc::as_ptr(frame) {
            return Ok(wrap(&kept.1));
        }
        let json = serde_json::to_string(frame)?;
        let message = wrap(&json);
        if json.len() <= LONGEST_KEPT {
            *kept = (Arc::downgrade(frame), json);
        }
        Ok(message)
    })
}

pub(crate) fn ended(session: SessionId) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"ended","params":{{"session":"{session}"}}}}"#)
}
