//! What stderr says while a session works.

use bingo_sdk::{
    Body, Code, Effect, Event, Item, ItemId, ItemStatus, Level, Objection, Origin, Part,
    SessionState, Stop, TurnStatus, View,
};

use crate::call::{complaint, headline, outcome, rule};
use crate::inert::{glimpse, hanging};

/// Collects inert text for stderr.
#[derive(Default)]
pub(crate) struct Progress {
    text: String,
    /// Only messages given to [`Self::insist`] are written.
    is_hushed: bool,
    /// The call whose line waits for its outcome.
    unfinished: Option<ItemId>,
}

impl Progress {
    pub(crate) fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    pub(crate) fn hush(&mut self) {
        self.is_hushed = true;
    }

    /// A message from bingo itself.
    pub(crate) fn say(&mut self, message: &str) {
        if !self.is_hushed {
            self.insist(message);
        }
    }

    /// A message without which the user would lose something.
    pub(crate) fn insist(&mut self, message: &str) {
        self.end_line();
        self.text += &format!("bingo: {}\n", hanging(message));
    }

    pub(crate) fn end_line(&mut self) {
        if self.unfinished.take().is_some() {
            self.text.push('\n');
        }
    }

    /// Says what is worth saying in every format.
    pub(crate) fn warn(&mut self, who: &str, event: &Event) {
        match event {
            // The denial that follows says more.
            Event::Notice { code: Code::Unattended, .. } => {}
            Event::Notice { level, text, .. } => self.say(&format!("{who}{}", notice(level, text))),
            Event::ItemCompleted { item } => {
                if let Some(news) = news(&item.body) {
                    self.say(&format!("{who}{news}"));
                }
            }
            Event::TurnRetrying { attempt, delay_ms, reason, .. } => {
                self.say(&format!("{who}{}", retry(*attempt, *delay_ms, reason)));
            }
            _ => {}
        }
    }

    /// Work that is still in progress, such as a background command, ends with its session.
    pub(crate) fn show_stopped(&mut self, who: &str, session: &SessionState) {
        for payload in session.signals.values().flat_map(|kinds| kinds.values()) {
            if let Ok(View::Progress { label, .. }) = serde_json::from_value(payload.clone()) {
                self.say(&format!("{who}stopped {}", glimpse(&label)));
            }
        }
    }

    /// Gives each call one line. A call that changes something runs alone and may take long, so
    /// its line begins when it does.
    pub(crate) fn show_call(&mut self, who: &str, item: &Item) {
        let Some(call) = item.call().filter(|_| !self.is_hushed) else { return };
        let runs_alone = item.status == ItemStatus::Running
            && call.effects.iter().any(Effect::changes_something);
        if item.is_open() && !runs_alone {
            return;
        }
        if self.unfinished != Some(item.id) {
            self.end_line();
            self.text += &format!("{who}{}", headline(&call.name, &call.label()));
            match &call.origin {
                Some(Origin::Proactive { name, .. }) => self.text += &format!(" ({})", rule(name)),
                Some(Origin::Plugin { name, .. }) => self.text += &format!(" ({})", glimpse(name)),
                _ => {}
            }
            self.text += " ...";
        }
        self.unfinished = Some(item.id);
        if !item.is_open() {
            self.text += &format!(" {}", outcome(item, call));
            self.text.extend(complaint(item, call).map(|why| format!(": {why}")));
            self.end_line();
        }
    }
}

/// What there is to say of a finished item, apart from a call's own line.
fn news(body: &Body) -> Option<String> {
    Some(match body {
        // The turn's failure follows, with the same words.
        Body::Notice { code: Code::Stopped, .. } => return None,
        Body::Notice { level, text, origin: Some(Origin::Proactive { name, .. }), .. } => {
            format!("{}: {}", rule(name), notice(level, text))
        }
        Body::Notice { level, text, .. } => notice(level, text),
        Body::User { parts, origin: Origin::Proactive { name, .. } } => {
            format!("{} told the model: {}", rule(name), glimpse(&Part::plain_text(parts)))
        }
        Body::User { parts, origin: Origin::Plugin { name, .. } } => {
            format!("{} told the model: {}", glimpse(name), glimpse(&Part::plain_text(parts)))
        }
        Body::ToolCall(call) => {
            let Objection { gate, reason, .. } = call.objections.iter().find(|it| it.denies)?;
            format!("{} denied {}: {reason}", rule(gate), headline(&call.name, &call.label()))
        }
        _ => return None,
    })
}

/// What goes before a sub-agent's lines.
pub(crate) fn label(name: &str) -> String {
    format!("[{}] ", glimpse(name))
}

pub(crate) fn notice(level: &Level, text: &str) -> String {
    match level {
        Level::Info => text.into(),
        _ => format!("{level}: {text}"),
    }
}

pub(crate) fn retry(attempt: u32, delay_ms: u64, reason: &str) -> String {
    format!("retry {attempt} in {}.{} s: {reason}", delay_ms / 1000, delay_ms % 1000 / 100)
}

/// What there is to say of a turn that did not simply end.
pub(crate) fn remark(status: &TurnStatus) -> Option<String> {
    Some(match status {
        TurnStatus::Completed { stop: Stop::End } => return None,
        TurnStatus::Completed { stop: Stop::Length } => {
            "the reply was cut off at the model's length limit".into()
        }
        TurnStatus::Completed { stop: Stop::Refusal } => "the model refused to answer".into(),
        TurnStatus::Completed { stop: Stop::Empty } => "the model stopped without an answer".into(),
        TurnStatus::Completed { stop } => format!("the model stopped: {stop}"),
        TurnStatus::Interrupted => "interrupted".into(),
        TurnStatus::Failed { code, message, .. } => failure(code, message),
        _ => "the turn ended in a way that this version does not know".into(),
    })
}

pub(crate) fn failure(code: &Code, message: &str) -> String {
    format!("error ({code}): {message}")
}
