//! A session's question as a message with numbered choices.

use bingo_client::Choice;
use bingo_sdk::{Answer, Interaction, Origin, Question};

use crate::markup::literal;
use crate::wording::{EXCERPT, PAGE, cut, glimpse, view};

/// As many as a post may have buttons for.
const BUTTONS: usize = 9;

pub(crate) fn choices(question: &Question) -> Vec<Choice> {
    if let Question::Unknown(_) = question {
        return vec![Choice { label: "Decline".into(), answer: Answer::Deny { reason: None } }];
    }
    // People reply with a number by habit, so "always" goes last, after the denial.
    let mut choices = bingo_client::choices(question);
    choices.sort_by_key(|choice| choice.answer == Answer::AllowAlways);
    choices
}

pub(crate) fn buttons(question: &Question) -> Vec<String> {
    choices(question).into_iter().take(BUTTONS).map(|choice| choice.label).collect()
}

/// The answer that a written reply gives, if it gives one.
pub(crate) fn read(question: &Question, reply: &str) -> Option<Answer> {
    let digit = |c| match c {
        '０'..='９' => char::from_digit(c as u32 - '０' as u32, 10).unwrap_or(c),
        _ => c,
    };
    let number: String = reply.trim_end_matches(['.', ')', '。']).chars().map(digit).collect();
    let index = number.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    for (at, choice) in choices(question).into_iter().enumerate() {
        if Some(at) == index || choice.label.eq_ignore_ascii_case(reply) {
            return Some(choice.answer);
        }
    }
    matches!(question, Question::Question { .. }).then(|| Answer::Text { text: reply.into() })
}

/// The question, and then its choices or else its `outcome`.
pub(crate) fn text(interaction: &Interaction, outcome: Option<&str>) -> String {
    let mut paragraphs = Vec::from_iter(
        interaction.asker.iter().map(|asker| format!("Sub-agent {} asks:", glimpse(&asker.name))),
    );
    match &interaction.question {
        Question::Permission { reason, rules, .. }
            if let Some(preview) = bingo_client::preview(&interaction.question) =>
        {
            paragraphs.push(format!("**{}?**", cut(&preview.title, EXCERPT, literal)));
            paragraphs.push(view(&preview.view));
            paragraphs.extend(preview.notes.iter().map(|note| cut(note, EXCERPT, literal)));
            paragraphs.push(cut(reason, EXCERPT, literal));
            if outcome.is_none() && !rules.is_empty() {
                let rules = cut(&rules.join(", "), EXCERPT, literal);
                paragraphs.push(format!("2 and 4 allow {rules}"));
            }
        }
        Question::Question { text, .. } => paragraphs.push(cut(text, PAGE, str::to_owned)),
        _ => paragraphs.push("This version of bingo cannot show the question.".into()),
    }
    paragraphs.push(outcome.map_or_else(|| menu(&interaction.question), String::from));
    paragraphs.retain(|paragraph| !paragraph.trim().is_empty());
    paragraphs.join("\n\n")
}

pub(crate) fn outcome(answer: &Answer, by: &Origin) -> String {
    let what = match answer {
        Answer::AllowOnce => "Allowed once".into(),
        Answer::AllowSession => "Allowed for this session".into(),
        Answer::AllowAlways => "Allowed from now on".into(),
        Answer::Deny { .. } => "Denied".into(),
        Answer::Text { text } => format!("Answered “{}”", glimpse(text)),
        _ => "Answered".into(),
    };
    match by {
        Origin::User { name, .. } => format!("{what} by {}.", glimpse(name)),
        _ => what + ".",
    }
}

fn menu(question: &Question) -> String {
    let lines = choices(question).into_iter().zip(1..);
    let list: String =
        lines.map(|(choice, n)| format!("{n}. {}\n", glimpse(&choice.label))).collect();
    match question {
        Question::Question { .. } if list.is_empty() => "Reply with your answer.".into(),
        Question::Question { .. } => list + "\nReply with a number, or in your own words.",
        _ => list + "\nChoose one, or reply with its number.",
    }
}
