//! `edit`: replaces pieces of text, and changes no byte outside them.

use std::sync::Arc;

use bingo_sdk::secrets::MASK;
use bingo_sdk::{Effect, Label, LineRange, Preview, SessionInfo, ToolContext, TypedTool};
use memchr::memmem::{self, Finder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::batch::{Batch, Draft};
use super::nearest;
use super::text::{self, LineEnd, Text};
use super::{Target, disk};
use crate::Policy;
use crate::paths::Home;
use crate::sniff;
use crate::work::Outcome;

pub(crate) struct Edit {
    pub(crate) home: Home,
    pub(crate) policy: Arc<Policy>,
    pub(crate) is_offered: bool,
}

/// Replace exact text that matches once. For several changes, in any files, give edits: all
/// apply in order, or none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    path: Option<String>,
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    edits: Option<Vec<Replacement>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Replacement {
    #[serde(default)]
    path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Input {
    /// Each with its path.
    fn replacements(self) -> Outcome<Vec<Replacement>> {
        let Self { path, old_string, new_string, replace_all, edits } = self;
        let path = path.unwrap_or_default();
        let mut all = edits.unwrap_or_default();
        // Some models fill in every field.
        let is_blank = |text: &Option<String>| text.as_ref().is_none_or(String::is_empty);
        if all.is_empty() || !is_blank(&old_string) || !is_blank(&new_string) {
            let (old_string, new_string) = old_string
                .zip(new_string)
                .ok_or("Give both old_string and new_string, or give edits.")?;
            all.insert(0, Replacement { path: path.clone(), old_string, new_string, replace_all });
        }
        for replacement in &mut all {
            replacement.replace_all = replacement.replace_all.or(replace_all);
        }
        for replacement in all.iter_mut().filter(|it| it.path.is_empty()) {
            if path.is_empty() {
                return Err("Give the path of each file to edit.".into());
            }
            replacement.path.clone_from(&path);
        }
        Ok(all)
    }
}

impl TypedTool for Edit {
    const NAME: &str = "edit";
    type Input = Input;

    fn is_offered(&self) -> bool {
        self.is_offered
    }

    fn label(&self, input: Input) -> Label {
        super::label(input.replacements().unwrap_or_default().iter().map(|it| &*it.path))
    }

    fn effects(&self, input: Input, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        super::writes(&self.home, session, input.replacements()?.iter().map(|it| &*it.path))
    }

    async fn preview(&self, input: Input, context: &dyn ToolContext) -> Outcome<Option<Preview>> {
        let all = input.replacements()?;
        let batch = Batch::new(&self.home, &self.policy, all.iter().map(|it| &*it.path), context)?;
        batch.preview(context, move |batch| plan_all(batch, &all)).await
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        let all = input.replacements()?;
        let batch = Batch::new(&self.home, &self.policy, all.iter().map(|it| &*it.path), context)?;
        batch.change(context, move |batch| plan_all(batch, &all)).await
    }
}

fn plan_all(batch: &mut Batch, all: &[Replacement]) -> Outcome<()> {
    for (place, replacement) in all.iter().enumerate() {
        plan(batch.draft(place), replacement).map_err(|why| match all.len() {
            1 => why,
            count => format!("Edit {} of {count} fails, so none was made. {why}", place + 1),
        })?;
    }
    Ok(())
}

fn plan(draft: &mut Draft, input: &Replacement) -> Outcome<()> {
    if input.old_string.is_empty() {
        return Err("old_string is empty. Give the text to replace, or use write.".into());
    }
    let is_stale = draft.forget_if_stale();
    let (target, name) = (&draft.target, &draft.target.name);
    let content = draft.content.as_deref().ok_or_else(|| target.missing())?;
    let file = Text::of(name, content)?;
    let is_unicode = file.is_unicode();
    // A match outside ASCII shows that the file is UTF-8 but for a stray byte.
    if !is_unicode && !input.new_string.is_ascii() && input.old_string.is_ascii() {
        return Err(text::not_unicode(name));
    }
    let line_end = LineEnd::of(&file.body).unwrap_or(LineEnd::Lf);
    let seen = Seen::of(&file.body, line_end);
    // Line ends are kept, unless they are all that the edit is about.
    let changes_line_ends = text::with_lf(&input.old_string) == text::with_lf(&input.new_string)
        && input.old_string != input.new_string;
    let old = match line_end {
        LineEnd::Cr => text::with_lf(&input.old_string).replace('\r', "\n"),
        LineEnd::Lf | LineEnd::CrLf => text::with_lf(&input.old_string),
    };
    let finder = Finder::new(&old);
    let Some(first) = finder.find(&seen.text) else {
        if !is_unicode && !old.is_ascii() {
            return Err(text::not_unicode(name));
        }
        return Err(no_match(target, &seen, &old));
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

    let (old_breaks, new_breaks) = (breaks(old.as_bytes()), breaks(input.new_string.as_bytes()));
    let mut body = Vec::with_capacity(file.body.len());
    let mut unseen = target.unseen.clone();
    // How far the file has been copied, as the model sees it, and the new line that this is on.
    let (mut copied, mut new_line) = (0, 1);
    let mut count = 0;
    for at in finder.find_iter(&seen.text) {
        let (start, end) = (seen.in_file(at), seen.in_file(at + old.len()));
        body.extend(&file.body[seen.in_file(copied)..start]);
        if !is_unicode && text::may_continue_a_character(&file.body, start) {
            return Err(splits_a_character(name, seen.line_at(at)));
        }
        // A file may mix LF and CRLF, and then the text that is replaced decides.
        let local = LineEnd::of(&file.body[start..end]).filter(|local| *local != LineEnd::Cr);
        let wanted = if changes_line_ends { LineEnd::Lf } else { local.unwrap_or(line_end) };
        body.extend(wanted.apply(&input.new_string).as_bytes());
        if body.len() > disk::MAX_BYTES {
            return Err(target.cannot_write(disk::too_large()));
        }
        new_line += breaks(&seen.text[copied..at]);
        shift(&mut unseen, new_line, old_breaks, new_breaks);
        new_line += new_breaks;
        copied = at + old.len();
        count += 1;
    }
    body.extend(&file.body[seen.in_file(copied)..]);
    // One match shows that the text is still as the model knows it. Of several, some may be new.
    if is_stale && count > 1 {
        return Err(target.conflict());
    }
    target.check_no_new_mask(&file.body, &body)?;
    if body == *file.body {
        return Err("This edit changes nothing. Give a new_string that differs.".into());
    }
    let summary = match count {
        1 => format!("Edited {name} at line {line}."),
        _ => format!("Edited {name} in {count} places, from line {line}."),
    };
    draft.content = Some(file.encode(&body));
    draft.target.unseen = unseen;
    draft.summaries.push(summary);
    draft.notes.extend((count > 1).then(|| format!("It replaces all {count} matches.")));
    Ok(())
}

fn breaks(text: &[u8]) -> u32 {
    memchr::memchr_iter(b'\n', text).count() as u32
}

/// Renumbers `unseen` for a replacement that starts on `line`, and has `new` line breaks where
/// there were `old`. What is left of its first and last line is as unseen as before.
pub(super) fn shift(unseen: &mut Vec<LineRange>, line: u32, old: u32, new: u32) {
    let moved = |number: u32| (number - old).saturating_add(new);
    for range in unseen.iter_mut() {
        if range.first > line {
            range.first = moved(range.first.max(line + old));
        }
        if range.last >= line + old {
            range.last = moved(range.last);
        } else {
            range.last = range.last.min(line);
        }
    }
    unseen.retain(|range| range.first <= range.last);
}

/// A file's text as the model sees it: with LF at the end of every line.
struct Seen {
    text: Vec<u8>,
    /// Where in `text` the line breaks are that lost a CR.
    shortened: Vec<usize>,
}

impl Seen {
    fn of(body: &[u8], line_end: LineEnd) -> Self {
        if line_end == LineEnd::Cr {
            return Self { text: sniff::cr_as_lf(body), shortened: Vec::new() };
        }
        let mut text = Vec::new();
        let mut shortened = Vec::new();
        let mut copied = 0;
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

    fn line_at(&self, offset: usize) -> u32 {
        breaks(&self.text[..offset]) + 1
    }
}

fn splits_a_character(name: &str, line: u32) -> String {
    format!(
        "{name} is not UTF-8, and the match at line {line} may start in the middle of a character, \
         so nothing was written. Start old_string at a space or a line's start, or convert the \
         file with iconv."
    )
}

fn no_match(target: &Target, seen: &Seen, old: &str) -> String {
    if old.contains(MASK) {
        return target.masked();
    }
    let name = &target.name;
    let advice = nearest::advice(target, &seen.text, old);
    format!("old_string is not in {name}. {advice}")
}
