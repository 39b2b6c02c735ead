//! Commands that show a setting, or check and change it.

use std::str::FromStr;

use bingo_sdk::text::one_line;
use bingo_sdk::{
    Action, Code, Effort, Error, Mode, Result, SessionConfig, SessionReader, View, models,
};

use super::invalid;

const LONGEST_TITLE: usize = 200;

pub(super) async fn model(new: Option<&str>, session: &dyn SessionReader) -> Result<Action> {
    let Some(new) = new else {
        let present = session.session().config.model.as_deref().unwrap_or("none");
        return Ok(say("model", format!("Model: {present}")));
    };
    let known = session.catalog().await.models;
    let new = models::find(new, &known)?;
    session.model(&new)?;
    let doubt = models::near_miss(&new, &known).map(|near| format!(" Did you mean {near}?"));
    let mut action = say("model", format!("Model set to {new}.{}", doubt.unwrap_or_default()));
    action.config.model = Some(new);
    Ok(action)
}

pub(super) fn effort(new: Option<&str>, config: &SessionConfig) -> Result<Action> {
    let Some(new) = new else {
        let present = config.effort.as_ref().map_or("the model's default", Effort::as_str);
        return Ok(say("effort", format!("Effort: {present}\n{}", choices(Effort::WORDS))));
    };
    let effort: Effort = word(new, "effort", Effort::WORDS)?;
    let mut action = say("effort", format!("Effort set to {effort}."));
    action.config.effort = Some(effort);
    Ok(action)
}

pub(super) fn mode(new: Option<&str>, config: &SessionConfig) -> Result<Action> {
    let Some(new) = new else {
        let present = config.mode.as_ref().unwrap_or(&Mode::Ask);
        return Ok(say("mode", format!("Mode: {present}\n{}", choices(Mode::WORDS))));
    };
    let mode: Mode = word(new, "mode", Mode::WORDS)?;
    let mut action = say("mode", format!("Mode set to {mode}."));
    action.config.mode = Some(mode);
    Ok(action)
}

pub(super) async fn title(new: Option<&str>, session: &dyn SessionReader) -> Result<Action> {
    let Some(new) = new else {
        let text = match session.snapshot().await?.summary.title {
            Some(present) => format!("Title: {present}"),
            None => "The session has no title.".into(),
        };
        return Ok(say("title", text));
    };
    let title = one_line(new);
    if title.chars().count() > LONGEST_TITLE {
        let message = format!("the title is past the limit of {LONGEST_TITLE} characters");
        return Err(Error::new(Code::Limit, message).hint("shorten it"));
    } else if title.contains(char::is_control) {
        return Err(invalid("the title holds a control character").hint("use plain text"));
    }
    let mut action = say("title", format!("Title set to: {title}"));
    action.title = Some(title);
    Ok(action)
}

fn say(name: &str, text: String) -> Action {
    Action::new(name, View::text(text))
}

fn choices(words: &[&str]) -> String {
    format!("Choices: {}", words.join(", "))
}

fn word<T: FromStr>(typed: &str, what: &str, words: &[&str]) -> Result<T> {
    typed.parse().map_err(|_| {
        invalid(format!("there is no {what} `{typed:.40}`"))
            .hint(format!("use one of {}", words.join(", ")))
    })
}
