//! The `/commands` that need a screen. All others go to the session as they were typed.

use bingo_sdk::syntax::slash;
use bingo_sdk::{Body, Command};

use super::launch::{Departure, new_session};
use super::outbox::Purpose;
use super::sessions::Move;
use super::{App, help};
use crate::composer::Draft;

const LOCAL: [(&str, &str); 6] = [
    ("detach", "Leave bingo, and let the work go on"),
    ("resume", "Go on with another session"),
    ("copy", "Copy the last answer"),
    ("keys", "List the keys"),
    ("quit", "Leave bingo"),
    ("exit", "Leave bingo"),
];

impl App {
    pub(super) fn set_commands(&mut self, mut commands: Vec<Command>) {
        commands.retain(|it| LOCAL.iter().all(|(name, _)| !it.name.eq_ignore_ascii_case(name)));
        commands.extend(LOCAL.map(|(name, description)| Command::new(name, "", description)));
        self.composer.set_commands(commands.clone());
        self.commands = commands;
    }

    pub(super) fn submit(&mut self, draft: Draft, steer: bool) {
        let command = slash(&draft.text).filter(|_| draft.images.is_empty());
        let (name, argument) = command.unwrap_or_default();
        let name = name.to_lowercase();
        let is_lost = self.link.as_ref().is_some_and(|link| link.is_lost);
        let has_catalog = self.commands.len() > LOCAL.len();
        let has_plain_undo =
            self.commands.iter().any(|it| it.name == "undo" && it.arguments.is_empty());
        match (name.as_str(), argument) {
            ("quit" | "exit", "") => self.ending = Some(Ok(())),
            ("detach", "") => {
                self.departure = Departure::Detach;
                self.ending = Some(Ok(()));
            }
            ("copy", "") => self.copy_answer(),
            ("keys", "") => self.print(help::keys(self.width())),
            ("help", "") if has_catalog => self.print(help::commands(&self.commands, self.width())),
            ("model", "") if self.link.is_some() => self.pick_model(),
            ("new" | "clear" | "resume" | "rewind" | "undo", "") if !self.may_move() => {
                self.composer.restore(draft)
            }
            ("new" | "clear", "") if is_lost => {
                self.open(new_session(self.launch.cwd.clone()), Move::New)
            }
            ("resume", "") => self.pick_session(),
            // Without its turns at hand, a bare `/rewind` would drop the last one unasked.
            ("rewind", "") if self.link.is_none() => self.composer.restore(draft),
            ("undo", "") if has_plain_undo => {
                self.send_text("/rewind preview".into(), Purpose::TypedPreview("/rewind".into()));
            }
            ("rewind", "") => self.pick_turn(),
            ("rewind", words) if !only_shows(words) => {
                let command = format!("/rewind {words}");
                self.send_text(format!("{command} preview"), Purpose::TypedPreview(command));
            }
            _ if LOCAL.iter().any(|(local, _)| *local == name) => {
                self.complain(&format!("/{name} takes no argument; send it alone"));
                self.composer.restore(draft);
            }
            _ => {
                self.send(draft, steer);
                self.recover();
            }
        }
    }

    fn copy_answer(&mut self) {
        let mut items = self.link.iter().flat_map(|link| link.root().items.iter().rev());
        let answer = items.find_map(|item| match &item.body {
            Body::Assistant { text } if !text.trim().is_empty() => Some(text),
            _ => None,
        });
        self.hint = Some(match answer {
            Some(answer) => match self.screen.copy(answer) {
                Ok(()) => "Sent the last answer to the clipboard".into(),
                Err(error) => format!("Cannot copy: {error}"),
            },
            None => "There is no answer to copy yet".into(),
        });
    }
}

/// Whether `/rewind` with these arguments changes nothing, and so needs no confirmation.
fn only_shows(arguments: &str) -> bool {
    arguments.to_lowercase().split_whitespace().any(|word| matches!(word, "list" | "preview"))
}
