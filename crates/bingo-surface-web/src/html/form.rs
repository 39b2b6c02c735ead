//! Forms that act on a session. The script sends their fields as JSON.

use bingo_sdk::SessionId;
use maud::{Markup, html};

pub(super) fn form(session: SessionId, hidden: &[(&str, &str)], content: Markup) -> Markup {
    html! {
        form method="post" action={ "/s/" (session) } {
            @for (name, value) in hidden { input type="hidden" name=(name) value=(value); }
            (content)
        }
    }
}

pub(super) fn button(action: &str, label: &str) -> Markup {
    html! { button name="action" value=(action) { (label) } }
}

/// Submits `input` as if it had been typed.
pub(super) fn shortcut(session: SessionId, label: &str, input: &str) -> Markup {
    let send = html! { button name="action" value="send" title=(input) { (label) } };
    form(session, &[("text", input)], send)
}
