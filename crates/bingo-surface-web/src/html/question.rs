//! A question, with the call's own preview and a button for each answer.

use bingo_client::{is_lifted_by_edits_mode, preview};
use bingo_sdk::text::{glimpse, inert};
use bingo_sdk::{Interaction, Question, SessionId, View};
use maud::{Markup, html};

use super::form::{button, form};
use super::fragment::Fragment;
use super::{markdown, view};

pub(super) fn heading(question: &Question) -> String {
    match (question, preview(question)) {
        (_, Some(preview)) => format!("{}?", inert(&preview.title)),
        (Question::Question { text, .. }, _) => glimpse(text, 120),
        _ => "A question that this version cannot show".into(),
    }
}

/// `source` says which session asks, on a page that shows several.
pub(super) fn fragment(session: SessionId, interaction: &Interaction, source: Markup) -> Fragment {
    let id = interaction.id.to_string();
    let question = &interaction.question;
    let content = html! {
        section.question aria-label={ "Question " (heading(question)) } {
            (source)
            @if let Some(asker) = &interaction.asker {
                p.source { "Sub-agent “" (glimpse(&asker.name, 80)) "” asks" }
            }
            @match (question, preview(question)) {
                (Question::Permission { reason, rules, .. }, Some(preview)) => {
                    @let is_an_edit = is_lifted_by_edits_mode(question);
                    h3 { (heading(question)) }
                    @for note in &preview.notes { p.warning { (inert(note)) } }
                    div.preview tabindex="0" role="group" aria-label="Preview" {
                        (view::render(session, &preview.view))
                    }
                    @if !matches!(preview.view, View::Diff { .. }) || !is_an_edit {
                        p.faint { "It asks because " (inert(reason)) }
                    }
                    (permission_answers(session, &id, rules, is_an_edit))
                }
                (Question::Question { text, choices }, _) => {
                    div.prose dir="auto" { (markdown::render(text, true)) }
                    (replies(session, &id, choices))
                }
                _ => {
                    h3 { (heading(question)) }
                    (decline(session, &id))
                }
            }
        }
    };
    Fragment::new(format!("question-{id}"), content)
}

fn permission_answers(session: SessionId, id: &str, rules: &[String], is_an_edit: bool) -> Markup {
    let hidden = [("question", id)];
    html! {
        div.answers {
            (form(session, &hidden, html! {
                button.primary name="action" value="allowOnce" { "Allow" }
                (button("deny", "Deny"))
            }))
            details {
                summary { "More answers" }
                (form(session, &hidden, html! {
                    @if is_an_edit { (button("allowEdits", "Allow all edits")) }
                    @if !rules.is_empty() {
                        (button("allowSession", "Allow for this session"))
                        (button("allowAlways", "Allow always"))
                        p.faint { "The last two add " code { (inert(&rules.join(", "))) } }
                    }
                }))
                (form(session, &hidden, html! {
                    input name="text" required aria-label="Why not"
                        placeholder="What to do instead";
                    (button("deny", "Deny with this"))
                }))
            }
        }
    }
}

fn replies(session: SessionId, id: &str, choices: &[String]) -> Markup {
    html! {
        div.answers {
            @for choice in choices {
                @let hidden = [("question", id), ("text", choice.as_str())];
                (form(session, &hidden, button("reply", &inert(choice))))
            }
            (form(session, &[("question", id)], html! {
                input name="text" required aria-label="Your answer" placeholder="Your answer";
                (button("reply", "Answer"))
            }))
            (decline(session, id))
        }
    }
}

fn decline(session: SessionId, id: &str) -> Markup {
    form(session, &[("question", id)], button("deny", "Decline"))
}
