//! Things to show that any surface can draw, with no code for whoever made them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::open::tagged;

tagged! {
    /// Something to show. `Display` gives its plain text.
    pub enum View by "kind" {
        Text { text: String },
        Markdown { text: String },
        /// Source code or a command. The language is a name such as `bash`, or empty.
        Code { language: String, text: String },
        /// A unified diff.
        Diff { text: String },
        Table { header: Vec<String>, rows: Vec<Vec<String>> },
        Progress {
            label: String,
            done: u64,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            total: Option<u64>,
        },
        Actions { actions: Vec<ViewAction> },
    }
}

/// A choice in a view. Choosing it submits `input` as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ViewAction {
    /// What its button or line says.
    pub label: String,
    /// Such as a `/command`.
    pub input: String,
}

impl ViewAction {
    /// A choice that shows `label` and submits `input`.
    pub fn new(label: impl Into<String>, input: impl Into<String>) -> Self {
        Self { label: label.into(), input: input.into() }
    }
}

impl View {
    /// A [`View::Code`].
    pub fn code(language: &str, text: impl Into<String>) -> Self {
        Self::Code { language: language.into(), text: text.into() }
    }

    /// Shown as it is, with no markup.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text { text }
            | Self::Code { text, .. }
            | Self::Markdown { text }
            | Self::Diff { text } => f.write_str(text),
            Self::Table { header, rows } => write_table(f, header, rows),
            Self::Progress { label, done, total: Some(total) } => {
                write!(f, "{label}: {done}/{total}")
            }
            Self::Progress { label, done, total: None } => write!(f, "{label}: {done}"),
            Self::Actions { actions } => {
                let lines =
                    actions.iter().map(|action| format!("[{}] {}", action.label, action.input));
                f.write_str(&lines.collect::<Vec<_>>().join("\n"))
            }
            Self::Unknown(_) => Ok(()),
        }
    }
}

fn write_table(f: &mut fmt::Formatter<'_>, header: &[String], rows: &[Vec<String>]) -> fmt::Result {
    // One long cell must not pad every other row to its length.
    const WIDEST: usize = 60;

    let lines = || [header].into_iter().chain(rows.iter().map(Vec::as_slice));
    let mut widths = vec![0; lines().map(<[String]>::len).max().unwrap_or(0)];
    for (column, cell) in lines().flat_map(|line| line.iter().enumerate()) {
        widths[column] = widths[column].max(cell.chars().take(WIDEST).count());
    }
    let padded = lines().filter(|line| !line.is_empty()).map(|line| {
        let cells = line.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    });
    f.write_str(&padded.collect::<Vec<_>>().join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_lines_up_ragged_rows() {
        let row = |cells: &[&str]| cells.iter().map(|cell| cell.to_string()).collect();
        let table = View::Table {
            header: row(&["name", "n"]),
            rows: vec![row(&["a", "10", "extra"]), row(&["longer"])],
        };
        assert_eq!(table.to_string(), "name    n\na       10  extra\nlonger");
    }
}
