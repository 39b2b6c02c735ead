//! Who is attached to a session, and whether any of them can answer its questions.

use std::collections::BTreeMap;

use bingo_sdk::{Code, Event, Level, OpenOptions, Origin};

use crate::guests::Guest;

pub(crate) type ClientId = u64;

/// A client that wants to attach.
#[derive(Clone)]
pub(crate) struct Applicant {
    pub(crate) options: OpenOptions,
    /// Only a client in another process has this.
    pub(crate) guest: Option<Guest>,
}

impl From<OpenOptions> for Applicant {
    fn from(options: OpenOptions) -> Self {
        Self { options, guest: None }
    }
}

struct Person {
    name: String,
    answers: bool,
    is_guest: bool,
}

#[derive(Default)]
pub(crate) struct Answerers(BTreeMap<ClientId, Person>);

impl Answerers {
    /// Agents and plugins do not count.
    pub(crate) fn attach(&mut self, client: ClientId, Applicant { options, guest }: &Applicant) {
        if let Origin::User { name, .. } = &options.origin {
            let is_guest = guest.is_some();
            self.0
                .insert(client, Person { name: name.clone(), answers: options.answers, is_guest });
        }
    }

    /// Says whether it was one that answers.
    pub(crate) fn detach(&mut self, client: ClientId) -> bool {
        self.0.remove(&client).is_some_and(|person| person.answers)
    }

    /// This process is leaving, so its own clients only wait for their last frames.
    pub(crate) fn keep_guests(&mut self) {
        self.0.retain(|_, person| person.is_guest);
    }

    /// What those who cannot answer need to know of an open question, if there are any.
    pub(crate) fn notice(&self) -> Option<Event> {
        self.0.values().find(|person| !person.answers)?;
        let answerer = self.0.values().find(|person| person.answers).map(|person| &person.name);
        let (code, text) = match answerer {
            Some(name) => (Code::Attended, format!("waiting for an answer from {name}")),
            None => (Code::Unattended, "no attached client can answer the question".into()),
        };
        Some(Event::Notice { level: Level::Info, code, text })
    }
}
