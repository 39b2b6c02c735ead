//! What is said of events that leave no item.

use bingo_sdk::{Code, Event, Level, Outcome, Stop, TurnStatus};

pub(super) fn remark(event: &Event) -> Option<(Level, String)> {
    Some(match event {
        // They are for clients that cannot answer.
        Event::Notice { code: Code::Attended | Code::Unattended, .. } => return None,
        Event::Notice { level, text, .. } => (level.clone(), text.clone()),
        Event::IntentAck { outcome: Outcome::Rejected { code, message }, .. } => match code {
            // The user asked for these.
            Code::Withdrawn | Code::Interrupted => return None,
            _ => (Level::Error, message.clone()),
        },
        Event::TurnRetrying { attempt, delay_ms, reason, .. } => {
            (Level::Warning, format!("Retry {attempt} in {}s: {reason}", delay_ms.div_ceil(1000)))
        }
        Event::TurnCompleted { status: TurnStatus::Completed { stop: Stop::Length }, .. } => {
            let text =
                "The reply was cut off at the model's length limit. Say \"go on\" for the rest.";
            (Level::Warning, text.into())
        }
        Event::TurnCompleted { status: TurnStatus::Completed { stop: Stop::Refusal }, .. } => {
            (Level::Warning, "The model refused to answer.".into())
        }
        Event::TurnCompleted { status: TurnStatus::Completed { stop: Stop::Empty }, .. } => {
            (Level::Warning, "The model gave no answer, also when asked again.".into())
        }
        Event::TurnCompleted {
            status: TurnStatus::Failed { code: Code::Goal, message, .. },
            ..
        } => (Level::Error, message.clone()),
        Event::TurnCompleted { status: TurnStatus::Failed { code, message, .. }, .. } => {
            (Level::Error, format!("{message}\n{}", next_step(code)))
        }
        _ => return None,
    })
}

fn next_step(code: &Code) -> &'static str {
    match code {
        Code::Auth | Code::Config => "Mend it and run bingo --continue, or pick another /model.",
        Code::ContextOverflow => "Make room with /compact or /rewind, or start a /new session.",
        Code::MaxRounds | Code::MaxAgents | Code::MaxTokens | Code::MaxCost | Code::Stopped => {
            "Send a message to go on."
        }
        _ => "Send a message to try again, or pick another /model.",
    }
}

pub(super) fn tokens(count: u64) -> String {
    if count < 10_000 { count.to_string() } else { format!("{}k", count / 1000) }
}
