//! A session: its transcript, what waits in it, and the composer.

use std::sync::Arc;

use axum::response::Html;
use bingo_client::goal::{self, Goal, Status};
use bingo_client::plugin_views;
use bingo_sdk::limits::{TREE_DEPTH, encoded_len};
use bingo_sdk::text::{glimpse, inert};
use bingo_sdk::{BlobId, Body, Item, Level, Mode, Origin, Part, SessionId, SessionState, State};
use maud::{Markup, html};

use super::form::{button, form, shortcut};
use super::fragment::{Fragment, List};
use super::layout::{self, Tab, title_of};
use super::{item, overview, question, units, view};
use crate::board::Card;

pub(crate) const TRANSCRIPT: &str = "transcript";
const PAGE_ITEMS: usize = 40;
/// Calls and reasoning are folded, and so do not count.
const PAGE_BYTES: usize = 24 << 10;

/// As many of the newest as make a page, the oldest first.
fn last_page<'a>(items: impl DoubleEndedIterator<Item = &'a Arc<Item>>) -> Vec<Arc<Item>> {
    let mut page = Vec::new();
    let mut bytes = 0;
    for item in items.rev() {
        if (page.len() >= PAGE_ITEMS || bytes > PAGE_BYTES) && !item.is_open() {
            break;
        }
        bytes += match &item.body {
            Body::ToolCall(_) | Body::Reasoning { .. } => 0,
            body => encoded_len(body),
        };
        page.push(item.clone());
    }
    page.reverse();
    page
}

pub(crate) fn newest(state: &SessionState) -> Vec<Arc<Item>> {
    last_page(state.items.iter())
}

pub(crate) fn earlier(session: SessionId, items: &[Arc<Item>]) -> Markup {
    html! { @for item in last_page(items.iter()) { (item::fragment(session, &item).html) } }
}

pub(crate) fn page(state: &SessionState) -> Html<String> {
    let id = state.summary.id;
    let [questions, notices, queue, status, aside] = lists(state, &[], &[]);
    let transcript = List::new(TRANSCRIPT, newest(state).iter().map(|it| item::fragment(id, it)));
    let is_whole =
        state.earlier.is_none() && transcript.fragments.len() == state.items.iter().len();
    let content = html! {
        main {
            div #scroller tabindex="0" role="region" aria-label="Transcript" {
                div.column {
                    button #earlier type="button" hidden[is_whole]
                        data-source={ "/s/" (id) "/earlier" } {
                        "Show earlier"
                    }
                    (transcript)
                    (notices)
                    (questions)
                }
            }
            div.dock {
                (queue)
                (status)
                @match state.summary.parent {
                    Some(parent) => p.faint {
                        "This is a sub-agent of "
                        a href={ "/s/" (parent.session) } { "another session" }
                        "."
                    },
                    None => (composer(id)),
                }
            }
        }
        aside aria-label="Goal, tasks and sub-agents" { (aside) }
    };
    layout::session_page(state, Tab::Chat, content)
}

pub(crate) fn lists(
    state: &SessionState,
    cards: &[Card],
    notices: &[(Level, String)],
) -> [List; 5] {
    let id = state.summary.id;
    let notices = html! {
        @if state.items.iter().len() == 0 && state.earlier.is_none() {
            (layout::empty("Nothing here yet", html! {
                "Say what to do. "
                code { "/" } " lists the commands, and "
                code { "@" } " attaches a file."
            }))
        }
        @for (level, text) in notices {
            p class={ "remark " (level.as_str()) } { (inert(text)) }
        }
        @if let Some(failure) = &state.failure {
            p.remark.error { "The turn failed: " (inert(&failure.explained())) }
        }
    };
    [
        List::new(
            "questions",
            state.interactions.iter().map(|it| question::fragment(id, it, html! {})),
        ),
        List::single("notices", notices),
        queue(state),
        status(state, cards),
        aside(state, cards),
    ]
}

fn queue(state: &SessionState) -> List {
    let id = state.summary.id;
    let mut fragments = Vec::new();
    if let Some(pause) = &state.paused {
        let content = html! {
            span.warning { "The queue is paused: " (inert(&pause.message)) }
            (button("resume", "Go on"))
        };
        fragments.push(Fragment::new("paused", form(id, &[], content)));
    }
    for entry in state.queue.iter().filter(|it| matches!(it.origin, Origin::User { .. })) {
        let content = html! {
            span.line dir="auto" {
                span.faint { @if entry.input.steers() { "Steers: " } @else { "Queued: " } }
                (glimpse(&Part::plain_text(&entry.input.to_parts()), 160))
            }
            (button("withdraw", "Withdraw"))
        };
        fragments.push(Fragment::new(
            format!("queued-{:.12}", BlobId::of(entry.intent.as_str().as_bytes()).as_str()),
            form(id, &[("queued", entry.intent.as_str())], content),
        ));
    }
    List::new("queue", fragments)
}

fn status(state: &SessionState, cards: &[Card]) -> List {
    let summary = &state.summary;
    let context = state.context;
    let card = cards.iter().find(|card| card.listing.summary.id == summary.id);
    // The journal of a session whose process has died still has its turn.
    let is_held = card.is_none_or(|card| card.listing.state != State::Idle);
    let standing = if !state.interactions.is_empty() {
        State::Waiting
    } else if is_held && (state.turn.is_some() || summary.running) {
        State::Running
    } else {
        State::Idle
    };

    let cost = card.and_then(|it| it.micro_dollars).max(summary.usage.micro_dollars);
    let facts = html! {
        span.facts {
            (overview::badge(&standing))
            @if let Some(model) = &summary.model {
                span.model { (glimpse(model.rsplit('/').next().unwrap_or(model), 40)) }
            }
            @if context.window > 0 {
                span { (context.used.saturating_mul(100).div_ceil(context.window)) "% context" }
            }
            @if let Some(cost) = cost {
                span { (units::dollars(cost)) }
            }
        }
    };
    let mut fragments = vec![Fragment::new("facts", facts)];
    if summary.parent.is_none() && !summary.is_room() {
        let present = state.config.mode.as_ref().unwrap_or(&Mode::Ask).as_str();
        // As in the terminal, `bypass` is offered only to a session that is already in it.
        let modes =
            Mode::WORDS.iter().filter(|mode| **mode != Mode::Bypass.as_str() || **mode == present);
        let picker = html! {
            select name="mode" aria-label="Permission mode" {
                @for mode in modes {
                    option value=(mode) selected[*mode == present] { (mode) " mode" }
                }
            }
        };
        fragments.push(Fragment::new("mode", form(summary.id, &[("action", "mode")], picker)));
    }
    if standing != State::Idle {
        fragments.push(Fragment::new("stop", form(summary.id, &[], button("interrupt", "Stop"))));
    }
    List::new("status", fragments)
}

fn aside(state: &SessionState, cards: &[Card]) -> List {
    let id = state.summary.id;
    let mut fragments = Vec::new();
    let mut add = |name: &str, content: Markup| {
        let section = html! {
            details.section {
                summary { (inert(name)) }
                (content)
            }
        };
        fragments.push(Fragment::new(format!("aside-{}", fragments.len()), section));
    };
    if let Some(goal) = Goal::current(state) {
        let may_resume =
            goal.status != Status::Met && state.turn.is_none() && !state.summary.running;
        let content = html! {
            div.plain dir="auto" { (inert(&goal.to_string())) }
            @if may_resume { (shortcut(id, "Go on", "/goal resume")) }
        };
        add("goal", content);
    }
    for (plugin, view) in plugin_views(state).filter(|(plugin, _)| *plugin != goal::PLUGIN) {
        add(plugin, view::render(id, &view));
    }
    if cards.iter().any(|card| is_child(card, id)) {
        add("sub-agents", agents(id, cards, TREE_DEPTH));
    }
    List::new("aside", fragments)
}

fn is_child(card: &Card, of: SessionId) -> bool {
    card.listing.summary.parent.is_some_and(|parent| parent.session == of)
}

fn agents(parent: SessionId, cards: &[Card], depth: usize) -> Markup {
    let mut children = Vec::from_iter(
        cards.iter().filter(|card| depth > 0 && is_child(card, parent)).map(|card| &card.listing),
    );
    children.sort_by_key(|child| child.summary.id);
    html! {
        @if !children.is_empty() {
            ul.agents {
                @for child in children {
                    li {
                        a href={ "/s/" (child.summary.id) } {
                            span.line dir="auto" { (title_of(&child.summary)) }
                            (overview::badge(&child.state))
                        }
                        (agents(child.summary.id, cards, depth - 1))
                    }
                }
            }
        }
    }
}

fn composer(id: SessionId) -> Markup {
    html! {
        form #composer method="post" action={ "/s/" (id) } data-draft {
            ul #completions role="listbox" aria-label="Completions" hidden {}
            div #images {}
            textarea name="text" rows="1" dir="auto" aria-label="Message" placeholder="Message"
                aria-controls="completions" aria-autocomplete="list" {}
            input #files type="file" accept="image/png,image/jpeg,image/gif,image/webp"
                multiple hidden;
            button #attach type="button" aria-label="Attach an image" title="Attach an image" {
                "+"
            }
            button.while-busy name="action" value="queue" title="Run it after this turn" {
                "Queue"
            }
            button #send .primary name="action" value="send" {
                span.while-idle { "Send" }
                span.while-busy { "Steer" }
            }
        }
    }
}
