//! Who is attached to a session, and whether any of them can answer its questions.

use std::collections::BTreeMap;

use bingo_sdk::{Code, Event, Level, OpenOptions, Origin};

use crate::subscribers::ClientId;

/// What a client is there for. The default is the kernel's own hold on a session.
#[derive(Clone, Default)]
pub(crate) struct Role {
    /// It follows the whole tree.
    pub(crate) children: bool,
    /// Its name, unless it is an agent or a plugin.
    user: Option<String>,
    answers: bool,
    /// It is in another process.
    pub(crate) is_guest: bool,
}

impl Role {
    pub(crate) fn of(options: &OpenOptions) -> Self {
        let user = match &options.origin {
            Origin::User { name, .. } => Some(name.clone()),
            _ => None,
        };
        Self { children: options.children, user, answers: options.answers, is_guest: false }
    }
}

#[derive(Default)]
pub(crate) struct Attendance(BTreeMap<ClientId, Role>);

impl Attendance {
    pub(crate) fn attach(&mut self, client: ClientId, role: Role) {
        if role.user.is_some() {
            self.0.insert(client, role);
        }
    }

    /// Says whether it was one that answers.
    pub(crate) fn detach(&mut self, client: ClientId) -> bool {
        self.0.remove(&client).is_some_and(|role| role.answers)
    }

    /// This process is leaving, so its own clients only wait for their last frames.
    pub(crate) fn keep_guests(&mut self) {
        self.0.retain(|_, role| role.is_guest);
    }

    /// What those who cannot answer need to know of an open question, if there are any.
    pub(crate) fn notice(&self) -> Option<Event> {
        self.0.values().find(|role| !role.answers)?;
        let answerer = self.0.values().find(|role| role.answers).and_then(|it| it.user.as_ref());
        let (code, text) = match answerer {
            Some(name) => (Code::Attended, format!("waiting for an answer from {name}")),
            None => (Code::Unattended, "no attached client can answer the question".into()),
        };
        Some(Event::Notice { level: Level::Info, code, text })
    }
}
