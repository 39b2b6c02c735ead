//! The stated limits. Sizes are of the encoded JSON.

use std::io;

use serde::Serialize;

use crate::{Code, Error, Result, Seq};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// An RPC request or a provider's event. It also bounds a reply's text, before that is encoded.
pub const MESSAGE: usize = 32 * MIB;
/// The blocks of one reply, which is far more than any model writes.
pub const REPLY_BLOCKS: usize = 4096;
/// One input.
pub const PROMPT: usize = 8 * MIB;
/// One extension or signal.
pub const PLUGIN_PAYLOAD: usize = MIB;
/// All of a session's extensions together, and likewise its signals.
pub const PLUGIN_STATE: usize = 4 * MIB;
/// Levels of sub-agents below a root.
pub const TREE_DEPTH: usize = 3;
/// The sub-agents of one tree that are open at once.
pub const TREE_RUNNING: usize = 16;
/// The rounds of one prompt, counted over its tree, after which bingo asks whether to go on.
pub const UNASKED_ROUNDS: u32 = 1000;
/// The same for the sub-agents that one prompt starts.
pub const UNASKED_AGENTS: u32 = 100;
/// How often observers may send the model back in one turn.
pub const SEND_BACKS: u32 = 8;
/// Levels of JSON from outside.
pub const NESTING: usize = 64;
/// Values in JSON from outside. Two bytes of text can take a hundred once parsed.
pub const VALUES: usize = 1 << 20;
/// The inputs that wait in one session.
pub const QUEUED_INPUTS: usize = 256;
/// Those inputs together.
pub const QUEUED_BYTES: usize = 16 * MIB;
/// The frames that wait in memory for one reader.
pub const BACKLOG: usize = 16 * MIB;
/// The head and tail of a tool's output that the model is sent.
pub const TOOL_OUTPUT: usize = 32 * KIB;
/// As much of a tool's output as is kept in a blob.
pub const TOOL_OUTPUT_KEPT: usize = 64 * MIB;
/// The finished items in a snapshot or in a page of history.
pub const SNAPSHOT_ITEMS: usize = 4 * MIB;

/// A holder's frames stay below the next multiple of this, unless it syncs one that says otherwise.
/// So the next holder, or a repair, can skip whatever `seq`s were published but are not stored.
pub const EPOCH: Seq = 1 << 32;

/// The length of `value` as JSON, found without building it.
#[doc(hidden)]
pub fn encoded_len(value: &(impl Serialize + ?Sized)) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

/// Refuses JSON text that nests deeper than [`NESTING`]. It checks nothing else.
#[doc(hidden)]
pub fn check_nesting(json: &[u8]) -> Result<()> {
    let mut depth = 0_usize;
    for byte in outside_strings(json) {
        match byte {
            b'[' | b'{' if depth == NESTING => {
                let message = format!("the JSON is past the nesting limit of {NESTING} levels");
                return Err(Error::new(Code::Limit, message).hint("flatten it"));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// Refuses JSON text whose lists and objects hold more than [`VALUES`] values in all.
#[doc(hidden)]
pub fn check_values(json: &[u8]) -> Result<()> {
    let mut openings = outside_strings(json).filter(|byte| matches!(byte, b'[' | b'{' | b','));
    if json.len() > VALUES && openings.nth(VALUES).is_some() {
        let message = format!("the JSON is past the limit of {VALUES} values");
        return Err(Error::new(Code::Limit, message).hint("send less at once"));
    }
    Ok(())
}

fn outside_strings(json: &[u8]) -> impl Iterator<Item = u8> {
    let (mut in_string, mut escaped) = (false, false);
    json.iter().copied().filter(move |byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            _ => return !in_string,
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_counts_brackets_outside_strings() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert_eq!(check_nesting(nested(64).as_bytes()), Ok(()));
        assert_eq!(check_nesting(nested(65).as_bytes()).unwrap_err().code, Code::Limit);
        assert_eq!(check_nesting(format!(r#"["\"{}"]"#, nested(99)).as_bytes()), Ok(()));
    }

    #[test]
    fn values_are_counted_outside_strings() {
        let list = |len| format!("[{}0]", "0,".repeat(len - 1));
        assert_eq!(check_values(list(VALUES).as_bytes()), Ok(()));
        assert_eq!(check_values(list(VALUES + 1).as_bytes()).unwrap_err().code, Code::Limit);
        assert_eq!(check_values(format!("{:?}", list(VALUES + 1)).as_bytes()), Ok(()));
    }
}
