//! What an arrival asks for, and which one is served next.

use std::collections::HashSet;

use bingo_sdk::syntax::is_command_name;
use bingo_sdk::{Activation, Answer, Intent, InteractionId, Origin, Scope};

use crate::markup::literal;
use crate::platform::{Action, Arrival, Audience, Message, Person};
use crate::state::State;
use crate::{question, wording};

#[derive(Debug, PartialEq)]
pub(crate) enum Command {
    /// A prompt, or a command for the session.
    Input {
        text: String,
        images: Vec<String>,
    },
    /// An answer or an interrupt.
    Urgent(Intent),
    Sessions,
    Attach(String),
    Detach,
    /// It needs only this reply.
    Tell(String),
    Nothing,
    /// It would leave a session whose turn nobody else follows, so it waits for the turn's end.
    Later,
}

/// Arrivals are served one at a time and in order, but answers and `/stop` overtake one that is
/// slow. `begun` are those that wait for an ack or for the end of a turn.
pub(crate) fn next(
    state: &State,
    begun: &HashSet<String>,
    is_busy: bool,
) -> Option<(Arrival, Command)> {
    // The question that somebody answers may be the very message that is being sent.
    if state.sending && state.questions().next().is_some() {
        return None;
    }
    let first = state.record.waiting.front()?;
    let command = read(state, first, is_busy);
    if !begun.contains(&first.id) {
        return Some((first.clone(), command));
    }
    let has_images = matches!(&first.action, Action::Wrote(message) if !message.images.is_empty());
    if command != Command::Later && !has_images {
        return None;
    }
    let rest = state.record.waiting.iter().filter(|arrival| !begun.contains(&arrival.id));
    rest.map(|arrival| (arrival, read(state, arrival, is_busy)))
        .find(|(_, command)| matches!(command, Command::Urgent(_)))
        .map(|(arrival, command)| (arrival.clone(), command))
}

fn read(state: &State, arrival: &Arrival, is_busy: bool) -> Command {
    let message = match &arrival.action {
        Action::Wrote(message) => message,
        Action::Unreadable { why, .. } => return Command::Tell(literal(why)),
        Action::Chose { message, choice } => {
            return pressed(state, message, *choice).unwrap_or(Command::Nothing);
        }
    };
    let Message { text, images, .. } = message;
    let text = text.trim();
    let input = |text| Command::Input { text, images: images.clone() };
    let prompt = || input(signed(arrival, text));
    let (word, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    match word.to_lowercase().as_str() {
        _ if !images.is_empty() => prompt(),
        "" | "/start" => Command::Tell(format!(
            "Write what you want done. `/help` lists the commands. {}",
            wording::CHAT_COMMANDS
        )),
        "/stop" if state.record.position.is_none() => Command::Tell(NOTHING_RUNS.into()),
        "/stop" => Command::Urgent(Intent::Interrupt(Scope::Head)),
        "/sessions" => Command::Sessions,
        "/attach" if argument.is_empty() => Command::Sessions,
        "/new" | "/attach" if is_busy && !state.record.is_attached() => Command::Later,
        "/attach" => Command::Attach(argument.trim().to_uppercase()),
        "/detach" => Command::Detach,
        _ if is_command(word) => input(text.into()),
        _ => answered(state, &arrival.id, text).unwrap_or_else(prompt),
    }
}

/// A prompt as the model gets it. In a group it says who spoke.
pub(crate) fn signed(arrival: &Arrival, text: &str) -> String {
    match &arrival.action {
        Action::Wrote(Message { audience: Audience::Direct, .. }) => text.into(),
        _ => format!("[{} wrote]\n{text}", name(&arrival.sender)),
    }
}

/// The place of the first waiting arrival that asks to leave the session.
pub(crate) fn way_out(state: &State) -> Option<usize> {
    state.record.waiting.iter().position(|arrival| match read(state, arrival, false) {
        Command::Detach => state.record.is_attached(),
        Command::Input { text, .. } => text.eq_ignore_ascii_case("/new"),
        _ => false,
    })
}

pub(crate) const NOTHING_RUNS: &str = "No turn is running.";

fn is_command(word: &str) -> bool {
    match word.split_at_checked(1) {
        Some(("/", name)) => is_command_name(name),
        Some(("!", command)) => !command.starts_with(['!', '[']),
        _ => false,
    }
}

fn pressed(state: &State, message: &str, choice: usize) -> Option<Command> {
    let shows = |key| state.record.messages(key).any(|id| id == message);
    let (_, asked) = state.questions().find(|(key, _)| shows(key))?;
    let chosen = question::choices(&asked.question).into_iter().nth(choice)?.answer;
    Some(answer(asked.id, chosen, Activation::Pointer))
}

/// A reply is to the newest question that its writer could see.
fn answered(state: &State, id: &str, text: &str) -> Option<Command> {
    let (_, asked) = state.questions().find(|(key, asked)| {
        state.record.messages(key).count() > 0 && !state.early.contains(&(id.into(), asked.id))
    })?;
    Some(answer(asked.id, question::read(&asked.question, text)?, Activation::Keyboard))
}

fn answer(interaction: InteractionId, answer: Answer, by: Activation) -> Command {
    Command::Urgent(Intent::Answer { interaction, answer, activation: by })
}

pub(crate) fn origin(person: &Person) -> Origin {
    Origin::User { name: name(person), remote: true }
}

/// People choose their names. Without brackets, quotes, line breaks or `@`, one can neither pass
/// for another's id nor attach a file.
fn name(person: &Person) -> String {
    let chosen = person.name.iter().flat_map(|name| name.chars());
    let kept: String =
        chosen.filter(|c| c.is_alphanumeric() || " .-_".contains(*c)).take(40).collect();
    match kept.trim() {
        "" => format!("id={}", person.id),
        name => format!("\"{name}\" (id={})", person.id),
    }
}
