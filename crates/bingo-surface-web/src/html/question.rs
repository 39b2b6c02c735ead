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

/// `source` says which session asks, where that is not plain.
pub(super) fn fragment(session: SessionId, interaction: &Interaction, source: Markup) -> Fragment {
    let (id, question) = (interaction.id.to_string(), &interaction.question);
    let named = [("question", id.as_str())];
    let content = html! {
        section.question aria-label={ "Question " (heading(question)) } {
            (source)
            @if let Some(asker) = &interaction.asker { p.source { "Sub-agent “" (glimpse(&asker.name, 80)) "” asks" } }
            @match (question, preview(question)) {
                (Question::Permission { reason, rules, .. }, Some(preview)) => {
                    h3 { (heading(question)) }
                    @for note in &preview.notes { p.warning { (inert(note)) } }
                    div.preview tabindex="0" role="group" aria-label="Preview" { (view::render(session, &preview.view)) }
                    @if !matches!(preview.view, View::Diff { .. }) || !is_lifted_by_edits_mode(question) { p.faint { "It asks because " (inert(reason)) } }
                    div.answers {
                        (form(session, &named, html! { button.primary name="action" value="allowOnce" { "Allow" } (button("deny", "Deny")) }))
                        details {
                            summary { "More answers" }
                            (form(session, &named, html! {
                                @if is_lifted_by_edits_mode(question) { (button("allowEdits", "Allow all edits")) }
                                @if !rules.is_empty() {
                                    (button("allowSession", "Allow for this session"))
                                    (button("allowAlways", "Allow always"))
                                    p.faint { "The last two add " code { (inert(&rules.join(", "))) } }
                                }
                            }))
                            (form(session, &named, html! { input name="text" required aria-label="Why not" placeholder="What to do instead"; (button("deny", "Deny with this")) }))
                        }
                    }
                }
                (Question::Question { text, choices }, _) => {
                    div.prose dir="auto" { (markdown::render(text, true)) }
                    div.answers {
                        @for choice in choices { (form(session, &[named[0], ("text", choice)], button("reply", &inert(choice)))) }
                        (form(session, &named, html! { input name="text" required aria-label="Your answer" placeholder="Your answer"; (button("reply", "Answer")) }))
                        (form(session, &named, button("deny", "Decline")))
                    }
                }
                _ => { h3 { (heading(question)) } (form(session, &named, button("deny", "Decline"))) }
            }
        }
    };
    Fragment::new(format!("question-{id}"), content)
}
