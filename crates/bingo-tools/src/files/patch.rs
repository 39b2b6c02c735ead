//! `apply_patch`: changes to several files in one text.

mod format;

use std::sync::Arc;

use bingo_sdk::{Effect, Label, Preview, SessionInfo, ToolContext, TypedTool};
use schemars::JsonSchema;
use serde::Deserialize;

use self::format::{Action, FilePatch, Hunk, Line};
use super::batch::{Batch, Draft};
use super::text::{self, LineEnd, Text};
use super::{edit, nearest, write};
use crate::paths::Home;
use crate::policy::Policy;
use crate::work::Outcome;

pub(crate) struct ApplyPatch {
    pub(crate) home: Home,
    pub(crate) policy: Arc<Policy>,
}

/// Edit files with a patch, which applies whole or not at all. Between `*** Begin Patch` and
/// `*** End Patch`, give `*** Add File: PATH` with `+` lines, `*** Delete File: PATH`, or
/// `*** Update File: PATH`, perhaps `*** Move to: PATH`, and `@@` hunks with 3 lines of context and
/// no line numbers.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    input: String,
}

impl ApplyPatch {
    /// Whether `model` was trained on this format. Other models fail at it more often than at
    /// `edit`.
    pub(crate) fn suits(model: &str) -> bool {
        let name = model.rsplit('/').next().unwrap_or(model).to_lowercase();
        name.contains("gpt-") || name.contains("codex")
    }
}

fn paths(files: &[FilePatch]) -> impl Iterator<Item = &str> {
    files.iter().flat_map(FilePatch::paths)
}

impl TypedTool for ApplyPatch {
    const NAME: &str = "apply_patch";
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        super::label(paths(&format::parse(&input.input).unwrap_or_default()))
    }

    fn effects(&self, input: Input, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        let files = format::parse(&input.input)?;
        let mut effects = super::writes(&self.home, session, paths(&files))?;
        for file in files.iter().filter(|file| file.paths().count() > 1) {
            // A move shows the content under another name.
            effects.push(Effect::Read { path: self.home.resolve(&session.cwd, &file.path)? });
        }
        Ok(effects)
    }

    async fn preview(&self, input: Input, context: &dyn ToolContext) -> Outcome<Option<Preview>> {
        let files = format::parse(&input.input)?;
        let batch = Batch::new(&self.home, &self.policy, paths(&files), context)?;
        batch.preview(context, |batch| plan(batch, files)).await
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        let files = format::parse(&input.input)?;
        let batch = Batch::new(&self.home, &self.policy, paths(&files), context)?;
        batch.change(context, |batch| plan(batch, files)).await
    }
}

fn plan(batch: &mut Batch, files: Vec<FilePatch>) -> Outcome<()> {
    let mut place = 0;
    for file in files {
        let next = place + file.paths().count();
        let draft = batch.draft(place);
        let is_link = draft.target.cwd.join(&file.path).is_symlink();
        let planned = match file.action {
            Action::Delete | Action::Update { move_to: Some(_), .. } if is_link => {
                Err(format!("{} is a link. Use rm or mv through bash.", file.path))
            }
            Action::Add { content } => write::plan(draft, content),
            Action::Delete => delete(draft),
            Action::Update { hunks, move_to: None } => update(draft, &hunks),
            Action::Update { hunks, .. } => {
                update(draft, &hunks).and_then(|()| rename(batch, place))
            }
        };
        planned.map_err(|why| format!("The patch was not applied. {why}"))?;
        place = next;
    }
    Ok(())
}

fn delete(draft: &mut Draft) -> Outcome<()> {
    if draft.forget_if_stale() {
        return Err(draft.target.conflict());
    }
    draft.content.take().ok_or_else(|| draft.target.missing())?;
    draft.verb = "Delete";
    draft.summaries.push(format!("Deleted {}.", draft.target.name));
    Ok(())
}

/// Moves the file in `place` to the path in the next.
fn rename(batch: &mut Batch, place: usize) -> Outcome<()> {
    let source = batch.draft(place);
    let content = source.content.take();
    let name = source.target.name.clone();
    let unseen = source.target.unseen.clone();
    let permissions = source.target.path.metadata().ok().map(|file| file.permissions());
    let destination = batch.draft(place + 1);
    if destination.content.is_some() {
        return Err(format!(
            "{} exists. Delete it first, or move {name} elsewhere.",
            destination.target.name
        ));
    }
    destination.content = content;
    destination.permissions = permissions;
    destination.target.unseen = unseen;
    destination.summaries.push(format!("Moved {name} to {}.", destination.target.name));
    Ok(())
}

/// The lines that a hunk keeps stay byte for byte as they were.
fn update(draft: &mut Draft, hunks: &[Hunk]) -> Outcome<()> {
    draft.forget_if_stale();
    let (target, name) = (&draft.target, &draft.target.name);
    let file = Text::of(name, draft.content.as_deref().ok_or_else(|| target.missing())?)?;
    let body = str::from_utf8(&file.body).map_err(|_| text::not_unicode(name))?;
    let line_end = LineEnd::of(&file.body).unwrap_or(LineEnd::Lf).apply("\n");
    let is_unended = !body.is_empty() && !body.ends_with(['\r', '\n']);
    let ended = [body, if is_unended { &line_end } else { "" }].concat();
    let lines = Vec::from_iter(ended.split_inclusive(if line_end == "\r" { '\r' } else { '\n' }));
    let bare = Vec::from_iter(lines.iter().map(|line| line.trim_end_matches(['\r', '\n'])));

    let mut new = String::new();
    let mut unseen = target.unseen.clone();
    // How many old lines have been dealt with, and how many lines the file has gained so far.
    let mut copied = 0;
    let mut growth = 0;
    for hunk in hunks {
        let start = locate(hunk, &bare, copied).map_err(|miss| match miss {
            Miss::Absent(wanted) => {
                let advice = nearest::advice(target, bare.join("\n").as_bytes(), &wanted);
                format!("A hunk does not match {name}, or is out of order. {advice}")
            }
            Miss::Twice(first, second) => format!(
                "A hunk matches {name} at lines {first} and {second}. Give more context, or name a \
                 line before it after `@@`."
            ),
        })?;
        new.extend(lines[copied..start].iter().copied());
        copied = start;
        for line in &hunk.lines {
            let number = copied.saturating_add_signed(growth + 1) as u32;
            match line {
                Line::Kept(_) => {
                    new += lines[copied];
                    copied += 1;
                }
                Line::Removed(_) => {
                    edit::shift(&mut unseen, number, 1, 0);
                    growth -= 1;
                    copied += 1;
                }
                Line::Added(text) => {
                    new.extend([text.as_str(), &line_end]);
                    edit::shift(&mut unseen, number, 0, 1);
                    growth += 1;
                }
            }
        }
    }
    new.extend(lines[copied..].iter().copied());
    let new = new.strip_suffix(&*line_end).filter(|_| is_unended).unwrap_or(&new);
    target.check_no_new_mask(&file.body, new.as_bytes())?;
    draft.summaries.push(format!("Edited {name}."));
    draft.content = Some(file.encode(new.as_bytes()));
    draft.target.unseen = unseen;
    Ok(())
}

enum Miss {
    Absent(String),
    Twice(usize, usize),
}

/// Where the hunk starts, at or after the line `from`.
fn locate(hunk: &Hunk, lines: &[&str], mut from: usize) -> Result<usize, Miss> {
    let old = hunk.old_lines();
    let mut is_anchored = false;
    for anchor in &hunk.anchors {
        let found = find_anchor(anchor, &lines[from..]);
        is_anchored = found.is_some();
        match found {
            Some(offset) => from += offset,
            // Several hunks may name the same function, and then their own lines place them.
            None if !old.is_empty() && find_anchor(anchor, lines).is_some() => {}
            None => return Err(Miss::Absent(anchor.clone())),
        }
    }
    if old.is_empty() {
        return Ok(if is_anchored && !hunk.is_at_end { from + 1 } else { lines.len() });
    }
    if hunk.is_at_end {
        from = from.max(lines.len().saturating_sub(old.len()));
    }
    // Indentation must match, or the added lines would not fit theirs.
    let strictest_first: [fn(&str) -> &str; 2] = [|line| line, str::trim_end];
    for trimmed in strictest_first {
        let matches = |(_, window): &(usize, &[&str])| {
            window.iter().zip(&old).all(|(ours, theirs)| trimmed(ours) == trimmed(theirs))
        };
        let mut starts = lines[from..]
            .windows(old.len())
            .enumerate()
            .filter(matches)
            .map(|(offset, _)| from + offset);
        match (starts.next(), starts.next()) {
            (Some(first), Some(second)) if !is_anchored => {
                return Err(Miss::Twice(first + 1, second + 1));
            }
            (Some(first), _) => return Ok(first),
            (None, _) => {}
        }
    }
    Err(Miss::Absent(old.join("\n")))
}

/// The first line that is `anchor`, or else the first that starts with its words.
fn find_anchor(anchor: &str, lines: &[&str]) -> Option<usize> {
    let starts_so = |line: &&str| {
        line.trim()
            .strip_prefix(anchor)
            .is_some_and(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
    };
    lines.iter().position(|line| line.trim() == anchor).or_else(|| lines.iter().position(starts_so))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use bingo_sdk::LineRange;

    use super::*;
    use crate::files::Target;

    const FILE: &str = "fn a() {\n    one();\n}\n\nfn b() {\n    two(); \n}\n";

    /// Of a file that is only in memory.
    fn draft() -> Draft {
        let mut draft = Draft::new(Target {
            path: "/project/a.rs".into(),
            cwd: "/project".into(),
            name: "a.rs".into(),
            is_hidden: Arc::new(|_: &Path| false),
            last_seen: None,
            unseen: vec![LineRange::ALL],
        });
        draft.content = Some(FILE.as_bytes().to_vec());
        draft
    }

    /// The old lines and the added ones must be the new lines and the removed ones.
    fn check_update(hunks: &[Hunk]) {
        let mut draft = draft();
        let outcome = update(&mut draft, hunks);
        let new = String::from_utf8(draft.content.unwrap()).unwrap();
        if outcome.is_err() {
            assert_eq!(new, FILE);
            return;
        }
        let mut before = Vec::from_iter(FILE.lines().map(str::trim_end));
        let mut after = Vec::from_iter(new.lines().map(str::trim_end));
        for line in hunks.iter().flat_map(|hunk| &hunk.lines) {
            match line {
                Line::Added(text) => before.push(text.trim_end()),
                Line::Removed(text) => after.push(text.trim_end()),
                Line::Kept(_) => {}
            }
        }
        before.sort_unstable();
        after.sort_unstable();
        assert_eq!(before, after);
    }

    #[test]
    fn fuzz_a_patch_is_refused_or_changes_only_the_lines_that_it_names() {
        let bodies = [
            "*** Update File: a.rs\n@@\n fn a() {\n-    one();\n+    uno();\n }\n\n",
            "*** Update File: a.rs\n@@ fn a\n+    zero();\n@@ fn b() {\n-    two();\n",
            "*** Update File: a.rs\n*** Move to: b.rs\n }\n+// 終\n*** End of File\n",
            "*** Update File: a.rs\r\n@@ -5,2 +5 @@\r\n fn b() {\r\n-    two();\r\n",
            "*** Add File: c.rs\n+one\n\n+two\n\n*** Delete File: a.rs\n",
        ];
        let corpus = bodies.map(|body| format!("*** Begin Patch\n{body}*** End Patch\n"));
        assert!(corpus.iter().all(|patch| format::parse(patch).is_ok()));
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let patch = case.text();
            let Ok(files) = format::parse(&patch) else { return };
            assert!(paths(&files).all(|path| patch.contains(path) && !path.contains('\n')));
            for file in &files {
                if let Action::Update { hunks, .. } = &file.action {
                    check_update(hunks);
                }
            }
        });
    }
}
