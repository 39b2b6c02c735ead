//! A call as the user sees it before allowing it. No part of its input is left out.

use std::fs;
use std::path::Path;
use std::time::Duration;

use bingo_sdk::Effect;
use ratatui::text::{Line, Span};
use serde_json::Value;
use similar::TextDiff;

use crate::{render, text, theme};

/// After this long the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(50);
const MOST_COMPARED: u64 = 1 << 20;

/// The question to head it with, and its lines.
pub(super) fn describe(
    tool: &str,
    input: &Value,
    effects: &[Effect],
    cwd: &Path,
) -> (String, Vec<Line<'static>>) {
    let field = |name: &str| input[name].as_str();
    let target = effects.iter().find_map(|effect| match effect {
        Effect::Write { path } => Some(path.as_path()),
        _ => None,
    });
    let name = |path: &Path| path.strip_prefix(cwd).unwrap_or(path).display().to_string();
    let (heading, mut lines, shown): (_, _, &[&str]) = match (tool, target) {
        ("bash", _) if let Some(command) = field("command") => {
            ("Run this command?".into(), render::code(command, "bash"), &["command"])
        }
        ("write", Some(path)) if let Some(content) = field("content") => {
            let verb = if path.exists() { "Overwrite" } else { "Create" };
            let lines = diff(&read(path).unwrap_or_default(), &plain(content));
            (format!("{verb} {}?", name(path)), lines, &["path", "content"])
        }
        ("edit", Some(path)) if let Some(old) = field("old_string") => {
            let (old, new) = (plain(old), plain(field("new_string").unwrap_or_default()));
            let lines = match read(path).filter(|file| !old.is_empty() && file.contains(&old)) {
                Some(file) => {
                    let most = if input["replace_all"] == true { usize::MAX } else { 1 };
                    let count = file.matches(&old).take(most).count();
                    // A short text in many places could multiply the new one beyond any memory.
                    match count.saturating_mul(new.len()) as u64 <= MOST_COMPARED {
                        true => diff(&file, &file.replacen(&old, &new, count)),
                        false => diff(&old, &new),
                    }
                }
                None => diff(&old, &new),
            };
            (format!("Edit {}?", name(path)), lines, &["path", "old_string", "new_string"])
        }
        _ => (format!("Allow {tool}?"), Vec::new(), &[]),
    };
    match input.as_object() {
        Some(fields) => {
            let rest = fields.iter().filter(|(name, _)| !shown.contains(&name.as_str()));
            lines.extend(rest.map(|(name, value)| pair(name, value)));
        }
        None => lines.push(pair("input", input)),
    }
    (heading, lines)
}

fn pair(name: &str, value: &Value) -> Line<'static> {
    let value = value.as_str().map_or_else(|| value.to_string(), String::from);
    let name = Span::styled(text::inert(name) + ": ", theme::FAINT);
    Line::from(vec![name, Span::raw(text::inert(&value))])
}

fn read(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MOST_COMPARED)?;
    Some(plain(&String::from_utf8_lossy(&fs::read(path).ok()?)))
}

/// The tools keep a file's byte order mark and line endings, so these are no change.
fn plain(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

fn diff(before: &str, after: &str) -> Vec<Line<'static>> {
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(before, after);
    render::diff(&diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string())
}
