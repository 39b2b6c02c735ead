//! A session's turns and file changes, from first to last. Unlike a snapshot, it forgets none.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Body, Code, Error, Event, FileRecord, Item, ItemId, Origin, Part, Result, TurnId};

const HEADLINE_CHARS: usize = 80;

/// A session's turns and the files that each wrote, folded from its whole journal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    cwd: PathBuf,
    turns: Vec<TurnEntry>,
    writes: Vec<(ItemId, FileRecord)>,
    /// What each rewind since the last turn has dropped.
    rewound: Vec<Self>,
}

/// A turn, as a list of them shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnEntry {
    /// What a rewind or a fork takes.
    pub id: TurnId,
    /// The start of its input.
    pub headline: Option<String>,
}

impl Outline {
    /// Takes one step. Give it every durable event, from the session's first.
    pub fn apply(&mut self, event: &Event) {
        match event {
            // The project has been moved, and its files with it.
            Event::SessionUpdated { summary, .. } if summary.cwd != self.cwd => {
                for (_, file) in &mut self.writes {
                    if let Ok(within) = file.path.strip_prefix(&self.cwd) {
                        file.path = summary.cwd.join(within);
                    }
                }
                self.cwd.clone_from(&summary.cwd);
            }
            Event::TurnStarted { turn, .. } => {
                self.rewound.clear();
                self.turns.push(TurnEntry { id: *turn, headline: None });
            }
            Event::ItemCompleted { item } => {
                if let Some(turn) = self.turns.last_mut().filter(|turn| turn.headline.is_none()) {
                    turn.headline = item.headline().filter(|_| item.turn == Some(turn.id));
                }
                let files = item.call().into_iter().flat_map(|call| &call.files);
                let written = files.filter(|file| file.before.is_some());
                self.writes.extend(written.map(|file| (item.id, file.clone())));
            }
            Event::Rewound { to_turn, .. } => {
                let turns = self.turns.extract_if(.., |turn| turn.id >= *to_turn).collect();
                let writes =
                    self.writes.extract_if(.., |(item, _)| item.follows(*to_turn)).collect();
                self.rewound.push(Self { turns, writes, ..Self::default() });
            }
            Event::Redone { .. } => {
                let Self { turns, writes, .. } = self.rewound.pop().unwrap_or_default();
                self.turns.extend(turns);
                self.writes.extend(writes);
            }
            _ => {}
        }
    }

    /// Like [`Self::apply`], but it keeps no writes.
    #[doc(hidden)]
    pub fn apply_to_turns(&mut self, event: &Event) {
        self.apply(event);
        self.writes.clear();
    }

    /// Those that no rewind has dropped.
    pub fn turns(&self) -> &[TurnEntry] {
        &self.turns
    }

    /// Every write of `turn` and those after it, or of all turns, oldest first.
    pub fn writes(&self, since: Option<TurnId>) -> impl Iterator<Item = &FileRecord> {
        let writes = self.writes.iter();
        let later = writes.filter(move |(item, _)| since.is_none_or(|turn| item.follows(turn)));
        later.map(|(_, file)| file)
    }

    /// The turn with this number (from 1), id or start of an id.
    pub fn find(&self, name: &str) -> Result<TurnId> {
        // Every id starts with a zero, and no number does.
        let found: Vec<_> = match name.parse::<usize>().ok().filter(|_| !name.starts_with('0')) {
            Some(number) => self.turns.iter().skip(number.saturating_sub(1)).take(1).collect(),
            None => {
                let start = name.to_ascii_uppercase();
                let starts_so = |turn: &&TurnEntry| turn.id.to_string().starts_with(&start);
                self.turns.iter().filter(|_| name != "0").filter(starts_so).collect()
            }
        };
        let message = match found[..] {
            [turn] => return Ok(turn.id),
            [] => format!("there is no turn `{name:.40}`"),
            _ => format!("{} turns have an id that starts with `{name}`", found.len()),
        };
        Err(Error::new(Code::NotFound, message).hint(match self.turns.len() {
            0 => "the session has none yet".into(),
            last => format!("give a number from 1 to {last}, or a turn's id"),
        }))
    }
}

impl ItemId {
    /// Whether the item began after `turn` did. A session's ids rise across all kinds.
    #[doc(hidden)]
    pub fn follows(self, turn: TurnId) -> bool {
        u128::from(self) > u128::from(turn)
    }
}

impl Item {
    /// The first line of a prompt, or the call that a user asked for.
    #[doc(hidden)]
    pub fn headline(&self) -> Option<String> {
        let text = match &self.body {
            Body::User {
                origin: Origin::System { .. } | Origin::Proactive { .. } | Origin::Plugin { .. },
                ..
            } => {
                return None;
            }
            Body::User { parts, .. } => Part::plain_text(parts),
            Body::ToolCall(call) if call.origin.is_some() => {
                format!("{} {}", call.name, call.input)
            }
            _ => return None,
        };
        let line = text.lines().map(str::trim).find(|line| !line.is_empty())?;
        Some(line.chars().take(HEADLINE_CHARS).collect())
    }
}
