//! Working out from the journal what a rewind drops, and what a redo brings back.

use std::collections::BTreeMap;
use std::sync::Arc;

use bingo_sdk::Seq;
use bingo_sdk::{
    Body, Code, ContextView, Error, Event, Item, ItemId, ItemStatus, Outline, Restored, Result,
    Rewind, RewindScope, SessionReader, Summary, TurnId, Undo, View,
};
use futures::TryStreamExt;

use crate::contain::guarded;
use crate::link::PluginLink;
use crate::machine::Machine;

pub(crate) struct Planned {
    pub(crate) undo: Undo,
    /// What changes the conversation, if it is to change. Its `tokens_after` is not filled in.
    pub(crate) event: Option<Event>,
    pub(crate) heading: String,
}

/// What the journal holds from a turn's start on.
#[derive(Default)]
struct SinceTurn {
    outline: Outline,
    has_started: bool,
    is_shortened: bool,
    items: BTreeMap<ItemId, Arc<Item>>,
}

impl SinceTurn {
    fn apply(&mut self, event: &Event, to_turn: TurnId) {
        self.outline.apply(event);
        self.has_started |= matches!(event, Event::TurnStarted { turn, .. } if *turn == to_turn);
        match event {
            _ if !self.has_started => {}
            Event::Compacted { .. } | Event::Elided { .. } => self.is_shortened = true,
            Event::Rewound { dropped, .. } | Event::TurnRetrying { dropped, .. } => {
                for id in dropped {
                    self.items.remove(id);
                }
            }
            Event::Redone { items, .. } => {
                let later = items.iter().filter(|item| item.id.follows(to_turn));
                self.items.extend(later.map(|item| (item.id, item.clone())));
            }
            _ => self.items.extend(event.item().map(|item| (item.id, item.clone()))),
        }
    }
}

fn whole(context: &ContextView) -> Box<Restored> {
    Box::new(Restored {
        elided_through: context.elided_through(),
        summary: context.summary().map(Into::into),
        items: context.items().cloned().collect(),
    })
}

/// `item` is the rewind's own, which stays.
pub(crate) async fn back(link: &PluginLink, rewind: &Rewind, item: ItemId) -> Result<Planned> {
    let to_turn = rewind.turn;
    let all = link.turns().await?;
    let cwd = link.services.mailbox().look(move |machine| machine.index().cwd_at(to_turn)).await?;
    // The outline starts in the middle of the journal, so it is told the folder of that time.
    let mut since = SinceTurn::default();
    let summary = Summary::new(link.session().id, cwd);
    since.outline.apply(&Event::SessionUpdated { summary, opened: false });
    link.events(link.before(to_turn).await?, |event, is_own| {
        if is_own { since.apply(event, to_turn) } else { since.outline.apply(event) }
    })
    .await?;
    let SinceTurn { outline, is_shortened, items, .. } = since;
    let turns = all.turns();
    let kept = turns.iter().position(|turn| turn.id == to_turn).ok_or_else(|| {
        Error::new(Code::NotFound, format!("the session has no turn {to_turn}"))
            .hint("another rewind may have dropped it")
    })?;
    let verb = if rewind.preview { "Would rewind" } else { "Rewound" };
    let headline = turns[kept].headline.as_deref().unwrap_or_default();
    let heading = format!("{verb}{} to before turn {}: {headline}", half(&rewind.scope), kept + 1);

    let mut undo = Undo::new(to_turn, outline.writes(Some(to_turn)).cloned().collect());
    undo.scope = rewind.scope.clone();
    undo.item = item;
    let dropped = items.range(..item).map(|(id, _)| *id).collect();
    let restored =
        if is_shortened { Some(whole(&context_before(link, to_turn).await?)) } else { None };
    let event = rewind.scope.has_chat().then_some(Event::Rewound {
        to_turn,
        dropped,
        restored,
        tokens_after: 0,
    });
    Ok(Planned { undo, event, heading })
}

async fn context_before(link: &PluginLink, turn: TurnId) -> Result<ContextView> {
    let from = link.services.mailbox().look(move |it| it.index().context_from(turn)).await?;
    let to = link.before(turn).await?;
    let mut context = ContextView::default();
    let mut frames = link.journal(from);
    while let Some(frame) = frames.try_next().await?
        && frame.seq <= to
    {
        context.apply(&frame.event);
    }
    Ok(context)
}

fn half(scope: &RewindScope) -> &'static str {
    match scope {
        RewindScope::Files => " the files",
        RewindScope::Chat => " the conversation",
        _ => "",
    }
}

pub(crate) async fn preview(link: &PluginLink, rewind: &Rewind) -> Result<View> {
    let Planned { undo, heading, .. } = back(link, rewind, u128::MAX.into()).await?;
    let mut lines = vec![heading];
    for plugin in &link.services.kit.plugins {
        lines.extend(guarded(plugin.name(), plugin.preview_undo(&undo, link)).await.flatten()?);
    }
    Ok(View::text(lines.join("\n")))
}

/// A rewind that has not been undone.
pub(crate) struct Redoable {
    /// With the halves that can still be brought back.
    pub(crate) rewind: Rewind,
    /// Its item or, if it took several tries, that of the first.
    first: ItemId,
    last: ItemId,
    is_finished: bool,
}

/// The latest rewind that a redo would undo.
pub(crate) async fn redoable(link: &PluginLink) -> Result<Redoable> {
    // It nearly always follows the last turn, and then the rest of the journal need not be read.
    let last_turn = link.before(u128::MAX.into()).await?;
    let found = match redoable_after(link, last_turn).await? {
        None => redoable_after(link, 0).await?,
        found => found,
    };
    found.ok_or_else(|| Error::new(Code::NotFound, "there is no rewind to undo"))
}

async fn redoable_after(link: &PluginLink, after: Seq) -> Result<Option<Redoable>> {
    let mut stack = Vec::<Redoable>::new();
    let mut frames = link.journal(after);
    while let Some(frame) = frames.try_next().await? {
        match &frame.event {
            // The conversation has gone another way, but files can always be merged.
            Event::TurnStarted { .. } | Event::Compacted { .. } => {
                stack.retain(|it| it.rewind.scope.has_files());
                stack.iter_mut().for_each(|it| it.rewind.scope = RewindScope::Files);
            }
            Event::ItemCompleted { item }
                if let Body::Rewind { to_turn, scope, redo, .. } = &item.body =>
            {
                let is_finished = item.status == ItemStatus::Completed;
                let scope = scope.clone().unwrap_or(RewindScope::All);
                if *redo {
                    stack.pop_if(|_| is_finished);
                } else if is_finished || scope.has_files() {
                    let tried = stack.pop_if(|it| !it.is_finished && it.rewind.turn == *to_turn);
                    let rewind =
                        Rewind::new(*to_turn, if is_finished { scope } else { RewindScope::Files });
                    stack.push(Redoable {
                        rewind,
                        first: tried.map_or(item.id, |it| it.first),
                        last: item.id,
                        is_finished,
                    });
                }
            }
            _ => {}
        }
    }
    Ok(stack.pop())
}

/// `item` is the redo's own.
pub(crate) async fn forward(link: &PluginLink, item: ItemId) -> Result<Planned> {
    let Redoable { rewind: Rewind { turn: to_turn, scope, .. }, first, last, .. } =
        redoable(link).await?;
    let mut since = SinceTurn::default();
    let mut context = ContextView::default();
    let start = move |machine: &Machine| machine.index().context_from(to_turn);
    let mut frames = link.journal(link.services.mailbox().look(start).await?);
    while let Some(frame) = frames.try_next().await?
        && frame.event.item().is_none_or(|it| it.id != last)
    {
        since.apply(&frame.event, to_turn);
        context.apply(&frame.event);
    }
    let mut undo = Undo::new(to_turn, Vec::new());
    undo.scope = scope.clone();
    undo.item = item;
    undo.redoes = Some(first);
    let restored = since.is_shortened.then(|| whole(&context));
    let event = scope.has_chat().then(|| Event::Redone {
        to_turn,
        items: since.items.into_values().collect(),
        restored,
        tokens_after: 0,
    });
    let heading = match half(&scope) {
        "" => "Undid the rewind.".into(),
        half => format!("Undid the rewind of{half}."),
    };
    Ok(Planned { undo, event, heading })
}
