//! What a turn or a session changed, with forms to comment on it and to rewind it.

use axum::response::Html;
use bingo_sdk::text::glimpse;
use bingo_sdk::text::inert;
use bingo_sdk::{Body, ItemStatus, SessionId, SessionState, TurnEntry, TurnId, View};
use maud::{Markup, html};

use super::diff;
use super::form::{button, form};
use super::layout::{self, Tab};

pub(crate) fn page(
    state: &SessionState,
    turns: &[TurnEntry],
    chosen: Option<TurnId>,
    changes: &View,
) -> Html<String> {
    let id = state.summary.id;
    let latest_rewind = state
        .items
        .iter()
        .rev()
        .take_while(|item| item.turn.is_none())
        .find(|item| matches!(item.body, Body::Rewind { .. }));
    let may_redo = latest_rewind.is_some_and(|item| {
        item.status == ItemStatus::Completed
            && matches!(item.body, Body::Rewind { redo: false, .. })
    });
    let content = html! {
        main {
            div.tools {
                (layout::turn_picker(turns, chosen))
                @if may_redo { (form(id, &[], button("redo", "Redo"))) }
                @if state.summary.parent.is_none() { (rewind(state, turns, chosen)) }
            }
            @match changes {
                View::Diff { text } => {
                    p.faint {
                        "Choose a line's number to send the model a comment on it."
                        span.optional { " The arrow keys move between lines." }
                    }
                    div #review { (diff::render(text, true)) }
                    template #comment { (comment_form(id)) }
                }
                other => (layout::empty("No changes", html! { (inert(&other.to_string())) })),
            }
        }
    };
    layout::session_page(state, Tab::Changes, content)
}

/// The script copies it below a line of the diff, and fills in the hidden fields.
fn comment_form(session: SessionId) -> Markup {
    let fields = html! {
        textarea name="text" rows="2" required dir="auto" aria-label="Comment"
            placeholder="What should change here?" {}
        button.primary name="action" value="comment" { "Send comment" }
        button type="reset" { "Cancel" }
    };
    form(session, &[("place", ""), ("line", "")], fields)
}

/// The menu that rewinds to before the chosen turn, or else to before the last.
fn rewind(state: &SessionState, turns: &[TurnEntry], chosen: Option<TurnId>) -> Markup {
    let Some(place) = turns.iter().rposition(|turn| chosen.is_none_or(|chosen| chosen == turn.id))
    else {
        return html! {};
    };
    let [turn, last] = [place, turns.len() - 1].map(|place| turns[place].id.to_string());
    let hidden = [("action", "rewind"), ("turn", &turn), ("last", &last)];
    let later = if place + 1 < turns.len() { " and all after it" } else { "" };
    html! {
        details.menu.last {
            summary.button { "Rewind" }
            div.panel {
                p {
                    "Take back turn " (place + 1)
                    @if let Some(prompt) = &turns[place].headline { " (" (glimpse(prompt, 60)) ")" }
                    (later)
                    ". Your own edits stay, and Redo undoes this."
                }
                (form(state.summary.id, &hidden, html! {
                    button.primary name="scope" value="all" { "Files and conversation" }
                    button name="scope" value="files" { "Only the files" }
                    button name="scope" value="chat" { "Only the conversation" }
                }))
            }
        }
    }
}
