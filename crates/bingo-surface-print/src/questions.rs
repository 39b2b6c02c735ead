//! What a run does about a question, since it has nobody to ask.

use std::collections::BTreeSet;
use std::str::FromStr;

use bingo_sdk::{Code, Event, Interaction, InteractionId, Question, SessionId, SessionState};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnQuestion {
    /// The model is told, and goes on.
    #[default]
    Deny,
    /// The run ends.
    Fail,
    /// A person answers from elsewhere.
    Wait,
}

impl FromStr for OnQuestion {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        match word.trim().to_lowercase().as_str() {
            "deny" => Ok(Self::Deny),
            "fail" => Ok(Self::Fail),
            "wait" => Ok(Self::Wait),
            _ => Err("expected deny, fail or wait"),
        }
    }
}

pub(crate) struct Questions {
    pub(crate) policy: OnQuestion,
    /// Those that were open before the run. They are left alone unless its input waits behind them.
    earlier: BTreeSet<InteractionId>,
    handled: BTreeSet<InteractionId>,
    /// No attached client can answer.
    is_unattended: bool,
}

impl Questions {
    pub(crate) fn new(policy: OnQuestion, snapshot: &SessionState) -> Self {
        let earlier = snapshot.interactions.iter().map(|open| open.id).collect();
        Self { policy, earlier, handled: BTreeSet::new(), is_unattended: false }
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        match event {
            Event::Notice { code: Code::Unattended, .. } => self.is_unattended = true,
            Event::Notice { code: Code::Attended, .. } | Event::InteractionOpened { .. } => {
                self.is_unattended = false
            }
            _ => {}
        }
    }

    pub(crate) fn has_earlier(&self, root: &SessionState) -> bool {
        root.interactions.iter().any(|open| self.is_earlier(open))
    }

    pub(crate) fn is_earlier(&self, question: &Interaction) -> bool {
        self.earlier.contains(&question.id)
    }

    /// The questions to act on now, each once.
    pub(crate) fn take(&mut self, root: &SessionState, has_work: bool) -> Vec<Interaction> {
        let is_due = self.is_unattended || self.policy == OnQuestion::Wait;
        let mut due = Vec::new();
        for open in &root.interactions {
            if is_due && (has_work || !self.is_earlier(open)) && self.handled.insert(open.id) {
                due.push(open.clone());
            }
        }
        due
    }
}

/// A question in full, as a person must see it to answer.
pub fn show(Interaction { asker, question, .. }: &Interaction) -> String {
    let mut lines =
        Vec::from_iter(asker.as_ref().map(|asker| format!("From the sub-agent {}:", asker.name)));
    if let Some(preview) = bingo_client::preview(question) {
        lines.extend([preview.title.clone(), preview.view.to_string().trim_end().into()]);
        lines.extend_from_slice(&preview.notes);
    }
    match question {
        Question::Permission { reason, .. } => lines.push(format!("Asked because: {reason}")),
        Question::Question { text, choices } => {
            lines.push(text.clone());
            lines.extend(choices.iter().map(|choice| format!("- {choice}")));
        }
        _ => lines.push("This version does not know that kind of question.".into()),
    }
    lines.join("\n")
}

/// The command that answers it.
pub fn how_to_answer(session: SessionId, question: &Question) -> String {
    let answers = if let Question::Permission { .. } = question { "allow|deny" } else { "TEXT" };
    format!("bingo answer {session} {answers}")
}
