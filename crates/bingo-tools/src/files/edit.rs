//! `edit`: replaces a piece of text, and changes no byte outside it.

use bingo_sdk::{Effect, SessionInfo, ToolContext};
use memchr::memmem::{self, Finder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::text::{self, Text};
use super::{Target, disk};
use crate::builtin::{Builtin, Outcome, blocking};
use crate::paths::Home;

pub(crate) struct Edit(pub(crate) Home);

/// Replace a piece of text in a file. Several edits in one reply are applied in order.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    path: String,
    /// The exact text, with its indentation and without line numbers. Include just enough to
    /// match in only one place.
    old_string: String,
    new_string: String,
    /// Replace every match.
    replace_all: Option<bool>,
}

impl Builtin for Edit {
    const NAME: &str = "edit";
    type Input = Input;

    fn effects(&self, input: Input, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        Ok(vec![Effect::Write { path: self.0.resolve(&session.cwd, input.path)? }])
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        if input.old_string.is_empty() {
            return Err("old_string is empty. Give the text to replace, or use write.".into());
        }
        let target = Target::new(&self.0, &input.path, context)?;
        let (target, before, (after, summary)) = blocking(move |_| {
            let before = target.load()?.ok_or_else(|| target.missing())?;
            // This edit would lose nothing, but after it the session would count as having seen
            // the other change, and a `write` could.
            target.check_unchanged(&before)?;
            let edited = edit(&target.name, &before, &input)?;
            Ok((target, before, edited))
        })
        .await?;
        target.replace(Some(before), after, summary, context).await
    }
}

/// The new content, and what to tell the model.
fn edit(name: &str, content: &[u8], input: &Input) -> Outcome<(Vec<u8>, String)> {
    let file = Text::of(name, content)?;
    // A match outside ASCII shows that the file is UTF-8 but for a stray byte.
    if !input.new_string.is_ascii() && input.old_string.is_ascii() && !file.is_unicode() {
        return Err(text::not_unicode(name));
    }
    let (seen, old) = (Seen::of(&file.body), text::with_lf(&input.old_string));
    let finder = Finder::new(&old);
    let Some(first) = finder.find(&seen.text) else {
        return Err(no_match(name, &file, &seen, &old));
    };
    let line = seen.line_at(first);
    if input.replace_all != Some(true)
        && let Some(gap) = finder.find(&seen.text[first + 1..])
    {
        let second = seen.line_at(first + 1 + gap);
        return Err(format!(
            "old_string matches more than once in {name}, first at lines {line} and {second}. \
             Include more of the text around it, or set replace_all."
        ));
    }

    let file_uses_crlf = text::uses_crlf(&file.body).unwrap_or(false);
    let new_with_crlf = text::with_crlf(&input.new_string);
    let (mut body, mut copied, mut count) = (Vec::with_capacity(file.body.len()), 0, 0);
    for at in finder.find_iter(&seen.text) {
        let (start, end) = (seen.in_file(at), seen.in_file(at + old.len()));
        let crlf = text::uses_crlf(&file.body[start..end]).unwrap_or(file_uses_crlf);
        body.extend(&file.body[copied..start]);
        body.extend(if crlf { &new_with_crlf } else { &input.new_string }.as_bytes());
        (copied, count) = (end, count + 1);
        if body.len() > disk::MAX_BYTES {
            return Err(format!("Cannot write {name}: {}.", disk::too_large()));
        }
    }
    body.extend(&file.body[copied..]);
    if body == *file.body {
        return Err("This edit changes nothing. Give a new_string that differs.".into());
    }
    let summary = match count {
        1 => format!("Edited {name} at line {line}."),
        _ => format!("Edited {name} in {count} places, from line {line}."),
    };
    Ok((file.encode(&body), summary))
}

/// A file's text as the model sees it: with LF for every CRLF.
struct Seen {
    text: Vec<u8>,
    /// Where in `text` the line breaks are that lost a CR.
    shortened: Vec<usize>,
}

impl Seen {
    fn of(body: &[u8]) -> Self {
        let (mut text, mut shortened, mut copied) = (Vec::new(), Vec::new(), 0);
        for cr in memmem::find_iter(body, b"\r\n") {
            text.extend(&body[copied..cr]);
            shortened.push(text.len());
            copied = cr + 1;
        }
        text.extend(&body[copied..]);
        Self { text, shortened }
    }

    /// Never falls between a CR and its LF.
    fn in_file(&self, offset: usize) -> usize {
        offset + self.shortened.partition_point(|&at| at < offset)
    }

    fn line_at(&self, offset: usize) -> usize {
        memchr::memchr_iter(b'\n', &self.text[..offset]).count() + 1
    }
}

fn no_match(name: &str, file: &Text, seen: &Seen, old: &str) -> String {
    if !old.is_ascii() && !file.is_unicode() {
        return text::not_unicode(name);
    }
    let opening = old.lines().map(str::trim).find(|line| !line.is_empty());
    let advice = match opening.and_then(|line| memmem::find(&seen.text, line.as_bytes())) {
        Some(at) => format!("It starts like line {}: read from there", seen.line_at(at)),
        None => "Read the file".into(),
    };
    format!(
        "old_string is not in {name}. {advice} and copy the text exactly, with its tabs and \
         spaces and without line numbers."
    )
}
