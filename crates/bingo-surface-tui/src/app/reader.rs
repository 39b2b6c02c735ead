//! Reading something in full: an item, a question, or a whole session as it grows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bingo_sdk::{Body, Code, Error, Frame, History, Item, ItemId, SessionId, TreeState};
use ratatui::text::Line;
use tokio::task::spawn_blocking;

use super::{App, Lines, Overlay};
use crate::dialog::{Pager, Printed};
use crate::render::{self, Detail};
use crate::{text, theme};

/// Setting the pager's text takes time in its length, so a stream does not do it for every draw.
const REFRESH: Duration = Duration::from_millis(200);

pub(super) struct Reader {
    pub(super) pager: Pager,
    source: Source,
    /// The lines of finished items, at `width`.
    rendered: BTreeMap<ItemId, Lines>,
    width: u16,
    is_stale: bool,
    refreshed: Instant,
}

enum Source {
    Fixed,
    /// One item of a session in the tree, or else all of them.
    Live(SessionId, Option<ItemId>),
    Stored(SessionId, History),
}

impl Reader {
    fn new(title: &str, source: Source) -> Self {
        let pager = Pager::new(text::glimpse(title));
        let rendered = BTreeMap::new();
        Self { pager, source, rendered, width: 0, is_stale: false, refreshed: Instant::now() }
    }

    pub(super) fn notice<'a>(&mut self, mut frames: impl Iterator<Item = &'a Arc<Frame>>) {
        if let Source::Live(session, _) = self.source {
            self.is_stale |= frames.any(|frame| frame.session == session);
        }
    }

    /// Brings the text up to date, or says when to try again.
    pub(super) fn refresh(&mut self, tree: &TreeState, width: u16) -> Option<Instant> {
        if width != self.width {
            self.width = width;
            self.rendered.clear();
        } else if !self.is_stale || self.refreshed.elapsed() < REFRESH {
            return self.is_stale.then(|| self.refreshed + REFRESH);
        }
        let (session, earlier, items): (_, _, Vec<_>) = match &self.source {
            Source::Fixed => return None,
            Source::Live(id, Some(item)) => {
                (id, None, tree.get(*id)?.items.get(*item).into_iter().collect())
            }
            Source::Live(id, None) => {
                let state = tree.get(*id)?;
                (id, state.earlier, state.items.iter().collect())
            }
            Source::Stored(id, history) => (id, history.earlier, history.items.iter().collect()),
        };
        let note =
            |_| Line::styled(format!("For earlier turns: bingo log {session}"), theme::FAINT);
        let mut lines = Lines::from_iter(earlier.map(note));
        let is_room = matches!(self.source, Source::Live(..))
            && tree.get(*session).is_some_and(|state| state.summary.is_room());
        for item in items {
            let render = || {
                if is_room {
                    render::post(item, width)
                } else {
                    render::item(item, Detail::Full, width)
                }
            };
            let own = if item.is_open() {
                render()
            } else {
                self.rendered.entry(item.id).or_insert_with(render).clone()
            };
            if !own.is_empty() && !lines.is_empty() {
                lines.push(Line::default());
            }
            lines.extend(own);
        }
        self.pager.set(lines);
        self.is_stale = false;
        self.refreshed = Instant::now();
        None
    }
}

impl App {
    fn read(&mut self, title: &str, source: Source) {
        self.overlay = Some(Overlay::Reader(Reader::new(title, source)));
    }

    pub(super) fn read_question(&mut self) {
        let Some(question) = &self.question else { return };
        let mut reader = Reader::new("The question", Source::Fixed);
        reader.pager.set(question.in_full(self.width()));
        self.overlay = Some(Overlay::Reader(reader));
    }

    pub(super) fn read_item(&mut self, id: ItemId) {
        let Some(link) = &self.link else { return };
        let Some(item) = link.root().items.get(id).cloned() else { return };
        let session = link.session.id();
        let call = item.call();
        let title = call.map_or("In full".into(), render::headline);
        let text = call.and_then(|call| call.output.as_ref()).filter(|it| it.view.is_none());
        let Some(blob) = text.and_then(|output| output.blob.clone()) else {
            return self.read(&title, Source::Live(session, Some(id)));
        };
        self.ask(
            |host| async move {
                let bytes = host.blob(&blob).await?;
                let printed = spawn_blocking(move || Printed::new(&bytes)).await;
                printed.map_err(|fault| Error::new(Code::Internal, fault.to_string()))
            },
            move |app, printed| {
                let mut item = Item::clone(&item);
                if let Body::ToolCall(call) = &mut item.body
                    && let Some(output) = &mut call.output
                {
                    output.parts.clear();
                }
                let history = History::new(vec![item.into()], None);
                let mut reader = Reader::new(&title, Source::Stored(session, history));
                reader.pager.end_with(printed);
                app.overlay = Some(Overlay::Reader(reader));
            },
        );
    }

    /// Of a sub-agent that finished before we attached, the tree has only the summary. Attaching
    /// to it would open it again, so it is read from the store.
    pub(super) fn read_session(&mut self, id: SessionId, title: String) {
        let state = self.link.as_ref().and_then(|link| link.tree.get(id));
        if let Some(state) = state.filter(|it| it.turn.is_some() || it.items.iter().len() > 0) {
            let mut reader = Reader::new(&title, Source::Live(id, None));
            if state.turn.is_some() {
                reader.pager.go_to_end();
            }
            self.overlay = Some(Overlay::Reader(reader));
            return;
        }
        self.ask(
            |host| async move { host.history(id, None).await },
            move |app, history| {
                app.read(&title, Source::Stored(id, history));
            },
        );
    }
}
