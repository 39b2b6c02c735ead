//! Changes to files, with the whole old and new text, as editors want them.

use agent_client_protocol_schema::v1 as acp;
use bingo_sdk::{BlobId, Checkpoint, FileRecord, Host};
use diffy::Patch;

/// The journal has the old text and a unified diff, and of the new text only a hash. There is no
/// result unless the two give that text: a diff may be cut short, or hold a masked secret.
pub(super) async fn whole(file: &FileRecord, diff: &str, host: &dyn Host) -> Option<acp::Diff> {
    let old = match file.before.as_ref()? {
        Checkpoint::Absent => None,
        Checkpoint::Content { blob } | Checkpoint::Workspace { copy: Some(blob) } => {
            Some(String::from_utf8(host.blob(blob).await.ok()?).ok()?)
        }
        _ => return None,
    };
    let hunks = diff.splitn(3, '\n').nth(2)?;
    let new =
        diffy::apply(old.as_deref().unwrap_or_default(), &Patch::from_str(hunks).ok()?).ok()?;
    let path = file.path.to_str()?;
    (BlobId::of(new.as_bytes()) == file.hash).then(|| acp::Diff::new(path, new).old_text(old))
}
