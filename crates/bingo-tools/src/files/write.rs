//! `write`: a whole file.

use bingo_sdk::{Effect, SessionInfo, ToolContext, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Target;
use super::text::{self, Text};
use crate::builtin::{Builtin, Outcome, blocking};
use crate::paths::Home;

pub(crate) struct Write(pub(crate) Home);

/// Create a file, with any missing folders, or replace the whole of one that you have read. To
/// change part of a file, use edit.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    path: String,
    content: String,
}

impl Builtin for Write {
    const NAME: &str = "write";
    type Input = Input;

    fn effects(&self, input: Input, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        Ok(vec![Effect::Write { path: self.0.resolve(&session.cwd, input.path)? }])
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        let target = Target::new(&self.0, &input.path, context)?;
        let (target, before, after) = blocking(move |_| {
            let before = target.load()?;
            let after = match &before {
                Some(before) => successor(&target, before, input.content)?,
                None => input.content.into_bytes(),
            };
            Ok((target, before, after))
        })
        .await?;
        let verb = match &before {
            Some(before) if *before == after => {
                return Ok(ToolOutput::text(format!("{} already holds that.", target.name)).into());
            }
            Some(_) => "Replaced",
            None => "Created",
        };
        let summary = format!("{verb} {}.", target.name);
        target.replace(before, after, summary, context).await
    }
}

/// `content`, stored in the manner of the file that it replaces.
fn successor(target: &Target, before: &[u8], content: String) -> Outcome<Vec<u8>> {
    let name = &target.name;
    if target.last_seen.is_none() && !before.is_empty() && before != content.as_bytes() {
        return Err(format!("{name} exists and you have not read it. Read it first, or use edit."));
    }
    target.check_unchanged(before)?;
    let Ok(old) = Text::of(name, before) else { return Ok(content.into_bytes()) };
    if content.contains(char::REPLACEMENT_CHARACTER) && !old.is_unicode() {
        return Err(text::not_unicode(name));
    }
    let has_bom = !old.bom.is_empty();
    let content = content.strip_prefix('\u{feff}').filter(|_| has_bom).unwrap_or(&content);
    Ok(match text::uses_crlf(&old.body) {
        Some(true) => old.encode(text::with_crlf(content).as_bytes()),
        _ => old.encode(content.as_bytes()),
    })
}
