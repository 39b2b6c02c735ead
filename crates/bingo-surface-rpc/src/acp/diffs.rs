//! Changes to files, with the whole old and new text, as editors want them.

use std::path::Path;

use bingo_sdk::{BlobId, Checkpoint, Effect, FileRecord, Host, Question};
use serde_json::{Value, json};

const MAX_BYTES: usize = 4 << 20;

/// What a call wrote, if both sides are still to be had.
///
/// The journal keeps only a hash of the new text. That text is on the disk, or else it is the
/// checkpoint of the session's next write.
pub(super) async fn made(file: &FileRecord, host: &dyn Host) -> Option<Value> {
    let old = match file.before.as_ref().filter(|_| !file.unconfirmed)? {
        Checkpoint::Absent => None,
        Checkpoint::Content { blob } => Some(stored(blob, host).await?),
        _ => return None,
    };
    let new = match present(&file.path).await {
        Some(text) if BlobId::of(text.as_bytes()) == file.hash => text,
        _ => stored(&file.hash, host).await?,
    };
    diff(&file.path, old.as_deref(), &new)
}

/// What a `write` or an `edit` would do if it were allowed.
pub(super) async fn proposed(question: &Question) -> Option<Value> {
    let Question::Permission { tool, input, effects, .. } = question else { return None };
    let path = effects.iter().find_map(|effect| match effect {
        Effect::Write { path } => Some(path),
        _ => None,
    })?;
    match tool.as_str() {
        "write" => {
            // A file that cannot be shown must not pass for a new one.
            let old = if path.exists() { Some(present(path).await?) } else { None };
            diff(path, old.as_deref(), input["content"].as_str()?)
        }
        "edit" => {
            let (old, new) = (input["old_string"].as_str()?, input["new_string"].as_str()?);
            match present(path).await.filter(|whole| whole.matches(old).count() == 1) {
                Some(whole) => diff(path, Some(&whole), &whole.replace(old, new)),
                None => diff(path, Some(old), new),
            }
        }
        _ => None,
    }
}

fn diff(path: &Path, old: Option<&str>, new: &str) -> Option<Value> {
    Some(json!({"type": "diff", "path": path.to_str()?, "oldText": old, "newText": new}))
}

async fn stored(blob: &BlobId, host: &dyn Host) -> Option<String> {
    String::from_utf8(host.blob(blob).await.ok().filter(|bytes| bytes.len() <= MAX_BYTES)?).ok()
}

async fn present(path: &Path) -> Option<String> {
    let metadata = tokio::fs::metadata(path).await.ok()?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES as u64 {
        return None;
    }
    tokio::fs::read_to_string(path).await.ok()
}
