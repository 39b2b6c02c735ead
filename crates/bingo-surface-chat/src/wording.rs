//! How a session's things read in a chat. Everything here returns Markdown.

use bingo_sdk::text::{acts, inert};
use bingo_sdk::{InterruptReason, Listing, Part, SessionId, Stop, ToolCall, TurnStatus, View};

use crate::markup::{fenced, literal};

pub(crate) const CHAT_COMMANDS: &str = "In a chat, `/stop` ends the running turn, `/sessions` \
    lists the latest sessions, `/attach ID` joins one, and `/detach` comes back.";

/// The characters of a diff or of a command's output that are shown.
pub(crate) const EXCERPT: usize = 3000;
/// The characters of a command's view, or of what a terminal's user typed, that are shown.
pub(crate) const PAGE: usize = 12_000;

/// The start of `text`, on one line.
pub(crate) fn glimpse(text: &str) -> String {
    let mut chars = text.trim().chars().map(|c| if acts(c) { ' ' } else { c });
    let start: String = chars.by_ref().take(80).collect();
    literal(&if chars.next().is_some() { start + "…" } else { start })
}

/// At most `most` characters of `text`, as `show` shows them, and a count of the rest.
pub(crate) fn cut(text: &str, most: usize, show: impl Fn(&str) -> String) -> String {
    let Some((end, _)) = text.char_indices().nth(most) else { return show(text) };
    let rest = text[end..].chars().count();
    format!("{}\n\n**{rest} more characters are not shown.**", show(&text[..end]))
}

pub(crate) fn code(language: &str, text: &str, most: usize) -> String {
    cut(text, most, |text| fenced(language, &inert(text)))
}

/// The line for tool activity, where `call` is the `count`th of its reply.
pub(crate) fn activity(call: &ToolCall, count: usize) -> String {
    let line = glimpse(&format!("{} {}", call.name, call.label().subject));
    if count > 1 { format!("⚙ {line} (call {count})") } else { format!("⚙ {line}") }
}

/// What a `!command` printed.
pub(crate) fn output(call: &ToolCall) -> Option<String> {
    let text = Part::plain_text(&call.output.as_ref()?.parts);
    (!text.trim().is_empty()).then(|| code("", &text, EXCERPT))
}

pub(crate) fn view(view: &View) -> String {
    match view {
        View::Markdown { text } => cut(text, PAGE, str::to_owned),
        View::Diff { text } => code("diff", text, PAGE),
        View::Code { language, text } => code(language, text, PAGE),
        View::Table { .. } => code("", &view.to_string(), PAGE),
        _ => cut(&view.to_string(), PAGE, literal),
    }
}

pub(crate) const PAUSED: &str = "The waiting messages are paused, since they would fail too. \
                                 Write again to go on with them, or `/stop` to drop them.";

/// What must be said of a turn that did not simply finish.
pub(crate) fn ending(status: &TurnStatus, reason: Option<&InterruptReason>) -> Option<String> {
    let text = match (status, reason) {
        (TurnStatus::Completed { stop: Stop::Length }, _) => "The reply reached its length limit.",
        (TurnStatus::Completed { stop: Stop::Refusal }, _) => "The model refused to go on.",
        (TurnStatus::Completed { stop: Stop::Empty }, _) => "The model gave no answer.",
        (TurnStatus::Interrupted, Some(InterruptReason::Crash | InterruptReason::Shutdown)) => {
            "Interrupted: bingo stopped during this turn. Write again to go on."
        }
        (TurnStatus::Interrupted, _) => "Interrupted.",
        (TurnStatus::Failed { message, .. }, _) => {
            return Some(problem("The turn failed", message));
        }
        _ => return None,
    };
    Some(text.into())
}

pub(crate) fn problem(what: &str, why: &str) -> String {
    format!("{what}: {}", cut(why, EXCERPT, literal))
}

/// Stands in for a part that the platform refused.
pub(crate) fn gap(why: &str, session: Option<SessionId>) -> String {
    let rest = session.map(|id| format!("\n\n`bingo log {id}` shows the whole session."));
    problem("A message, or a part of one, could not be shown", why) + &rest.unwrap_or_default()
}

/// Stands in for a question that the platform refused.
pub(crate) fn unasked(why: &str) -> String {
    problem("The turn waits on a question that could not be shown", why)
        + "\n\n`/stop` ends the turn."
}

pub(crate) fn sessions(listings: &[Listing]) -> String {
    let roots = listings.iter().map(|it| &it.summary).filter(|it| it.parent.is_none());
    let lines = roots.take(10).map(|summary| {
        let title = glimpse(summary.title.as_deref().unwrap_or("untitled"));
        format!("- `{}` {title}, in {}\n", summary.id, glimpse(&summary.cwd.to_string_lossy()))
    });
    match lines.collect::<String>() {
        lines if lines.is_empty() => "There are no sessions yet.".into(),
        lines => lines + "\n`/attach ID` joins one. The start of an id is enough.",
    }
}
