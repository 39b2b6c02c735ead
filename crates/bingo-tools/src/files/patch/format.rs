//! The patch format that GPT models are trained on: hunks that are placed by their text.

use crate::work::Outcome;

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";

pub(super) struct FilePatch {
    pub(super) path: String,
    pub(super) action: Action,
}

pub(super) enum Action {
    Add { content: String },
    Delete,
    Update { hunks: Vec<Hunk>, move_to: Option<String> },
}

#[derive(Default)]
pub(super) struct Hunk {
    /// The text after each `@@`, which names a line somewhere before the hunk.
    pub(super) anchors: Vec<String>,
    pub(super) lines: Vec<Line>,
    pub(super) is_at_end: bool,
}

pub(super) enum Line {
    Kept(String),
    Removed(String),
    Added(String),
}

impl FilePatch {
    /// Its own path, and the one that it moves to.
    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
        let moved = match &self.action {
            Action::Update { move_to, .. } => move_to.as_deref(),
            _ => None,
        };
        [self.path.as_str()].into_iter().chain(moved)
    }
}

impl Hunk {
    /// The lines that the file must have.
    pub(super) fn old_lines(&self) -> Vec<&str> {
        let old = self.lines.iter().filter_map(|line| match line {
            Line::Kept(text) | Line::Removed(text) => Some(text.as_str()),
            Line::Added(_) => None,
        });
        old.collect()
    }
}

pub(super) fn parse(patch: &str) -> Outcome<Vec<FilePatch>> {
    let body = patch.trim().strip_prefix(BEGIN).and_then(|rest| rest.strip_suffix(END));
    let body = body
        .ok_or_else(|| format!("A patch starts with the line `{BEGIN}` and ends with `{END}`."))?;
    let mut files = Vec::<FilePatch>::new();
    let mut lines = Vec::<(&str, usize)>::new();
    for (line, number) in body.trim_end_matches(['\r', '\n']).lines().zip(1..).skip(1) {
        // Blank lines before a file or a hunk only set it off.
        if line.starts_with("*** ") || line.starts_with("@@") {
            while lines.last().is_some_and(|(last, _)| last.is_empty()) {
                lines.pop();
            }
        }
        lines.push((line, number));
    }
    for (line, number) in lines {
        if let Some(file) = header(line) {
            files.push(file);
            continue;
        }
        let belongs = match files.last_mut() {
            Some(file) => add_line(&mut file.action, line),
            None => line.is_empty(),
        };
        if !belongs {
            return Err(format!(
                "Line {number} of the patch is wrong: `{line:.100}`. A file starts with \
                 `*** Add File: `, `*** Delete File: ` or `*** Update File: `, and each of its \
                 lines with `+`, `-`, a space or `@@`."
            ));
        }
    }
    if files.is_empty() {
        return Err("The patch is empty. Give a file to add, delete or update.".into());
    }
    Ok(files)
}

fn header(line: &str) -> Option<FilePatch> {
    let (verb, path) = line.strip_prefix("*** ")?.split_once(" File:")?;
    let action = match verb {
        "Add" => Action::Add { content: String::new() },
        "Delete" => Action::Delete,
        "Update" => Action::Update { hunks: Vec::new(), move_to: None },
        _ => return None,
    };
    Some(FilePatch { path: path.trim().into(), action })
}

/// Says whether the line belongs there.
fn add_line(action: &mut Action, line: &str) -> bool {
    match action {
        Action::Add { content } => match line.strip_prefix('+') {
            Some(text) => content.extend([text, "\n"]),
            None if line.is_empty() => content.push('\n'),
            None => return false,
        },
        Action::Delete => return line.is_empty(),
        Action::Update { hunks, move_to } => match line.strip_prefix("*** Move to:") {
            Some(path) => return move_to.replace(path.trim().into()).is_none(),
            None => return add_to_hunks(hunks, line),
        },
    }
    true
}

fn add_to_hunks(hunks: &mut Vec<Hunk>, line: &str) -> bool {
    let anchor = line.strip_prefix("@@");
    if hunks.last().is_none_or(|last| anchor.is_some() && !last.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else { return false };
    match (anchor, line.split_at_checked(1)) {
        (Some(anchor), _) => {
            // A model may add the line numbers of a unified diff.
            let numbered = anchor.strip_prefix(" -").and_then(|rest| rest.split_once("@@"));
            let anchor = numbered.map_or(anchor, |(_, rest)| rest).trim();
            if !anchor.is_empty() {
                hunk.anchors.push(anchor.to_owned());
            }
        }
        (_, Some(("+", text))) => hunk.lines.push(Line::Added(text.into())),
        (_, Some(("-", text))) => hunk.lines.push(Line::Removed(text.into())),
        (_, Some((" ", text))) => hunk.lines.push(Line::Kept(text.into())),
        _ if line.is_empty() => hunk.lines.push(Line::Kept(String::new())),
        _ if line.trim_end() == "*** End of File" => hunk.is_at_end = true,
        _ => return false,
    }
    true
}
