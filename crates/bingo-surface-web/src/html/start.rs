//! The form for a new session.

use std::path::PathBuf;

use axum::response::Html;
use bingo_sdk::Mode;
use maud::{Markup, html};

use super::layout;

pub(crate) struct Choices<'a> {
    pub(crate) folder: &'a str,
    pub(crate) folders: &'a [PathBuf],
    pub(crate) model: Option<&'a str>,
    pub(crate) models: &'a [String],
    pub(crate) mode: Option<&'a Mode>,
}

const MODES: [(Mode, &str); 5] = [
    (Mode::Ask, "ask before each change"),
    (Mode::Edits, "edit files, ask about commands"),
    (Mode::Auto, "work unasked in the sandbox"),
    (Mode::Plan, "change nothing"),
    (Mode::Bypass, "never ask, with no sandbox"),
];

pub(crate) fn page(choices: &Choices) -> Html<String> {
    let content = html! {
        h1 { "New session" }
        form.fields method="post" action="/new" data-draft {
            label {
                "Task"
                textarea name="text" rows="4" required autofocus dir="auto"
                    placeholder="What should bingo do?" {}
            }
            label {
                "Project"
                input name="folder" required list="folders" value=(choices.folder)
                    autocapitalize="off" spellcheck="false";
            }
            div.two {
                label {
                    "Model"
                    input name="model" list="models" value=[choices.model]
                        placeholder="As configured" autocapitalize="off" spellcheck="false";
                }
                label {
                    "Mode"
                    (mode_picker(choices.mode))
                }
                label {
                    "Goal"
                    input name="until" placeholder="cargo test"
                        autocapitalize="off" spellcheck="false";
                    small { "Optional. Work goes on until this command passes." }
                }
                label {
                    "Worktree"
                    input name="worktree" placeholder="fix-login"
                        autocapitalize="off" spellcheck="false";
                    small { "Optional. A copy of the project, on a branch of its own." }
                }
            }
            button.primary { "Start" }
            datalist #folders {
                @for folder in choices.folders { option value=(folder.display()) {} }
            }
            datalist #models {
                @for model in choices.models { option value=(model) {} }
            }
        }
    };
    layout::page("New session", "", content)
}

fn mode_picker(chosen: Option<&Mode>) -> Markup {
    html! {
        select name="mode" {
            option value="" { "As configured" }
            @for (mode, meaning) in &MODES {
                option value=(mode) selected[chosen == Some(mode)] { (mode) ": " (meaning) }
            }
        }
    }
}
