//! `write`: a whole file.

use std::sync::Arc;

use bingo_sdk::{CallKind, Effect, Label, LineRange, Preview, SessionInfo, ToolContext, TypedTool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Target;
use super::batch::{Batch, Draft};
use super::text::{self, LineEnd, Text};
use crate::Policy;
use crate::paths::Home;
use crate::work::Outcome;

pub(crate) struct Write {
    pub(crate) home: Home,
    pub(crate) policy: Arc<Policy>,
}

/// Create a file, or replace one that you have read all of.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    path: String,
    content: String,
}

impl TypedTool for Write {
    const NAME: &str = "write";
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        Label::new(CallKind::Edit, input.path)
    }

    fn effects(&self, input: Input, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        Ok(vec![Effect::Write { path: self.home.resolve(&session.cwd, input.path)? }])
    }

    async fn preview(&self, input: Input, context: &dyn ToolContext) -> Outcome<Option<Preview>> {
        let batch = Batch::new(&self.home, &self.policy, [&*input.path], context)?;
        batch.preview(context, |batch| plan(batch.draft(0), input.content)).await
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        let batch = Batch::new(&self.home, &self.policy, [&*input.path], context)?;
        batch.change(context, |batch| plan(batch.draft(0), input.content)).await
    }
}

pub(super) fn plan(draft: &mut Draft, content: String) -> Outcome<()> {
    let target = &mut draft.target;
    let (verb, done, content) = match &draft.content {
        Some(before) => ("Overwrite", "Replaced", successor(target, before, content)?),
        None => {
            target.check_no_new_mask(b"", content.as_bytes())?;
            ("Create", "Created", content.into_bytes())
        }
    };
    target.unseen.clear();
    draft.summaries.push(format!("{done} {}.", target.name));
    draft.verb = verb;
    draft.content = Some(content);
    Ok(())
}

/// `content`, stored in the manner of the file that it replaces.
fn successor(target: &Target, before: &[u8], content: String) -> Outcome<Vec<u8>> {
    if before == content.as_bytes() {
        return Ok(content.into_bytes());
    }
    let name = &target.name;
    let old = Text::of(name, before)?;
    if !old.is_unicode() {
        return Err(text::not_unicode(name));
    }
    target.check_no_new_mask(&old.body, content.as_bytes())?;
    target.check_unchanged(before)?;
    if !old.body.is_empty() {
        check_all_seen(target)?;
    }
    let has_bom = !old.bom.is_empty();
    let content = content.strip_prefix('\u{feff}').filter(|_| has_bom).unwrap_or(&content);
    let line_end = LineEnd::of(&old.body).unwrap_or(LineEnd::Lf);
    Ok(old.encode(line_end.apply(content).as_bytes()))
}

fn check_all_seen(target: &Target) -> Outcome<()> {
    let name = &target.name;
    if target.last_seen.is_none() {
        return Err(format!("{name} exists and you have not read it. Read it first, or use edit."));
    }
    match target.unseen.first() {
        None => Ok(()),
        Some(LineRange { first, .. }) => Err(format!(
            "You have not seen all of {name}, so nothing was written. Use edit, or first read the \
             rest, from offset={first}. A page with a cut line or a masked secret does not count \
             as seen."
        )),
    }
}
