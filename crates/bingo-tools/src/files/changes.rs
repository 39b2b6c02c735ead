//! `/diff`: each file that the session wrote, from its first checkpoint to what it holds now.

use bingo_sdk::limits::{PLUGIN_PAYLOAD, encoded_len};
use bingo_sdk::syntax::slash;
use bingo_sdk::{Action, Command, Expansion, Result, SessionReader, View};

use super::diff;
use super::history::History;
use crate::work::{Outcome, blocking};
use crate::{Hidden, Policy};

const NAME: &str = "diff";
/// In bytes of JSON. One file more and a closing note still fit a payload.
const ROOM: usize = PLUGIN_PAYLOAD / 2;
const ROOM_PER_FILE: usize = PLUGIN_PAYLOAD / 4;

pub(crate) fn command() -> Command {
    let description = "Show what the session changed in files, or since a turn";
    Command::new(NAME, "[turn]", description)
}

pub(crate) async fn expand(
    text: &str,
    policy: &Policy,
    session: &dyn SessionReader,
) -> Result<Option<Expansion>> {
    let Some((_, turn)) = slash(text).filter(|(name, _)| name.eq_ignore_ascii_case(NAME)) else {
        return Ok(None);
    };
    let outline = session.outline().await?;
    let since = (!turn.is_empty()).then(|| outline.find(turn)).transpose()?;
    let writes: Vec<_> = outline.writes(since).cloned().collect();
    let mut files = History::all(&writes, &session.session().cwd);
    files.sort_by_key(|file| file.path);

    let hidden = policy.hidden(session.session());
    let (mut text, mut used) = (String::new(), 0);
    for (shown, file) in files.iter().enumerate() {
        if used > ROOM {
            text += &format!("\\ {} more files are not shown\n", files.len() - shown);
            break;
        }
        let change = match hidden(file.path) {
            Some(Hidden::Denied) => Err("a deny rule forbids reading it".into()),
            _ => change(file, session).await,
        };
        let change = change.unwrap_or_else(|why| format!("\\ {} is not shown: {why}\n", file.name));
        used += encoded_len(&change);
        text += &change;
    }
    let view = if text.is_empty() {
        View::text("No changes by write or edit. What shell commands did is not tracked.")
    } else {
        View::Diff { text }
    };
    Ok(Some(Expansion::Action(Action::new(NAME, view))))
}

async fn change(file: &History<'_>, session: &dyn SessionReader) -> Outcome<String> {
    let (before, after) = (file.original(session).await?, file.present().await?);
    if before == after {
        return Ok(String::new());
    }
    let name = file.name.clone();
    let note = if file.is_as_written(&after, session).await?
        && file.interposed(session).await?.is_none()
    {
        String::new()
    } else {
        format!("\\ {name} was also changed by something other than write and edit\n")
    };
    blocking(move |_| {
        let text = diff::unified(&name, before.as_deref(), after.as_deref())
            .ok_or("it is too large to compare")?;
        Ok(note + &diff::abridged(text, ROOM_PER_FILE))
    })
    .await
}
