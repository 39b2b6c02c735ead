//! What every surface shows of a question, and the answers that it offers.

use std::borrow::Cow;

use bingo_sdk::{Answer, Mode, Objection, Preview, Question, Remedy};

/// An answer that a person can pick.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub label: String,
    pub answer: Answer,
}

/// In the order in which they are shown. A person may also type an answer, or a reason to deny.
pub fn choices(question: &Question) -> Vec<Choice> {
    let choice = |label: &str, answer| Choice { label: label.into(), answer };
    match question {
        Question::Permission { rules, .. } => {
            let mut all = vec![choice("Allow once", Answer::AllowOnce)];
            if !rules.is_empty() {
                all.push(choice("Allow for this session", Answer::AllowSession));
                all.push(choice("Allow always in this project", Answer::AllowAlways));
            }
            all.push(choice("Deny", Answer::Deny { reason: None }));
            all
        }
        Question::Question { choices, .. } => {
            choices.iter().map(|text| choice(text, Answer::Text { text: text.clone() })).collect()
        }
        _ => Vec::new(),
    }
}

/// The call that a permission is asked for, as its tool shows it or else by its whole input.
pub fn preview(question: &Question) -> Option<Cow<'_, Preview>> {
    match question {
        Question::Permission { preview: Some(preview), .. } => Some(Cow::Borrowed(preview)),
        Question::Permission { tool, input, .. } => {
            Some(Cow::Owned(Preview::of_input(tool, input)))
        }
        _ => None,
    }
}

/// Whether the mode `edits` would have let the call through.
pub fn is_lifted_by_edits_mode(question: &Question) -> bool {
    let Question::Permission { objections, .. } = question else { return false };
    let is_lifted =
        |objection: &Objection| objection.remedies.contains(&Remedy::Mode { mode: Mode::Edits });
    !objections.is_empty() && objections.iter().all(is_lifted)
}
