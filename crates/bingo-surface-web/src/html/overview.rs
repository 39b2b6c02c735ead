//! Every session: those that wait for a person first, and then the rest by project.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use axum::response::Html;
use bingo_sdk::text::{glimpse, inert};
use bingo_sdk::{BlobId, Interaction, State, worktree};
use maud::{Markup, html};
use url::form_urlencoded::byte_serialize;

use super::fragment::{Fragment, List};
use super::layout::{self, title_of};
use super::{question, units};
use crate::board::{Card, IDLE_SHOWN};

fn roots(cards: &[Card]) -> impl Iterator<Item = &Card> {
    cards.iter().filter(|card| card.listing.summary.parent.is_none())
}

fn first_question(card: &Card) -> Option<&Interaction> {
    card.detail.as_ref()?.questions.first()
}

fn waiting(cards: &[Card]) -> Vec<&Card> {
    let mut waiting =
        Vec::from_iter(roots(cards).filter(|card| card.listing.state == State::Waiting));
    // A new question goes to the end, so that no button moves just as it is tapped.
    waiting.sort_by_key(|card| first_question(card).map(|it| it.id));
    waiting
}

pub(crate) fn page(cards: &[Card]) -> Html<String> {
    let content = html! {
        h1.unseen { "Sessions" }
        (search(""))
        @for list in lists(cards) { (list) }
    };
    layout::page("Sessions", "overview=true", content)
}

fn search(words: &str) -> Markup {
    html! {
        form.search role="search" action="/" {
            input type="search" name="q" value=(words)
                placeholder="Search sessions" aria-label="Search sessions";
            button #notify type="button" hidden { "Notify me" }
        }
    }
}

pub(crate) fn found(
    words: &str,
    found: &[(&Card, Option<String>)],
    is_whole: bool,
) -> Html<String> {
    let content = html! {
        h1.unseen { "Search" }
        (search(words))
        @if found.is_empty() {
            @let advice = html! { "Titles, folders and all that was said are searched." };
            (layout::empty("No session has those words", advice))
        }
        div.cards {
            @for (card, excerpt) in found {
                div { (row(card, excerpt.as_deref())) }
            }
        }
        @if !is_whole {
            p.faint {
                "There may be more. "
                code { "bingo sessions search" }
                " goes through every session."
            }
        }
    };
    layout::page("Search", "", content)
}

/// The open questions, hidden in every page. The script counts them and sends notifications.
pub(crate) fn alerts(cards: &[Card]) -> List {
    let alert = |card: &Card| {
        let summary = &card.listing.summary;
        let first = first_question(card)?;
        let content = html! {
            a href={ "/s/" (summary.id) } title=(title_of(summary)) {
                (question::heading(&first.question))
            }
        };
        Some(Fragment::new(format!("alert-{}", first.id), content))
    };
    List::new("alerts", waiting(cards).into_iter().filter_map(alert))
}

pub(crate) fn lists(cards: &[Card]) -> [List; 2] {
    let mut asking = Vec::new();
    for card in waiting(cards) {
        let summary = &card.listing.summary;
        let Some(first) = first_question(card) else { continue };
        let source = html! {
            p.source {
                a href={ "/s/" (summary.id) } dir="auto" { (title_of(summary)) }
                " in " (name_of(&worktree::original(&summary.cwd)))
            }
        };
        asking.push(question::fragment(summary.id, first, source));
    }
    if !asking.is_empty() {
        asking.insert(0, Fragment::new("waiting-heading", html! { h2 { "Waiting for you" } }));
    }
    [List::new("questions", asking), List::new("projects", projects(cards))]
}

fn projects(cards: &[Card]) -> Vec<Fragment> {
    let (idle, mut shown): (Vec<_>, Vec<_>) =
        roots(cards).partition(|card| card.listing.state == State::Idle);
    // Active sessions are written all the time. In the order of their last write they would keep
    // changing places, so they are sorted by age.
    shown.sort_by_key(|card| Reverse(card.listing.summary.id));
    shown.extend(idle.iter().take(IDLE_SHOWN));

    let mut projects: Vec<(PathBuf, Vec<&Card>)> = Vec::new();
    for card in shown {
        let folder = worktree::original(&card.listing.summary.cwd);
        match projects.iter_mut().find(|(known, _)| *known == folder) {
            Some((_, cards)) => cards.push(card),
            None => projects.push((folder, vec![card])),
        }
    }
    let mut fragments = Vec::new();
    for (folder, cards) in projects {
        fragments.push(project_heading(&folder));
        for card in cards {
            let id = format!("session-{}", card.listing.summary.id);
            fragments.push(Fragment::new(id, row(card, None)));
        }
    }
    if fragments.is_empty() {
        let advice = html! {
            a href="/new" { "Start one here" }
            ", or run " code { "bingo" } " in a project. It shows up at once."
        };
        fragments.push(Fragment::new("no-sessions", layout::empty("No sessions yet", advice)));
    } else if idle.len() > IDLE_SHOWN {
        let remark = html! {
            p.faint { "Search finds the " (idle.len() - IDLE_SHOWN) " older sessions." }
        };
        fragments.push(Fragment::new("older", remark));
    }
    fragments
}

fn project_heading(folder: &Path) -> Fragment {
    let path = folder.to_string_lossy();
    let encoded = String::from_iter(byte_serialize(path.as_bytes()));
    let heading = html! {
        div.project {
            h2 { (name_of(folder)) }
            span.faint.path { (inert(&path)) }
            a.button href={ "/new?folder=" (encoded) }
                aria-label={ "New session in " (name_of(folder)) } {
                "New"
            }
        }
    };
    Fragment::new(format!("project-{:.12}", BlobId::of(path.as_bytes()).as_str()), heading)
}

fn name_of(folder: &Path) -> String {
    glimpse(&folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy(), 60)
}

pub(super) fn badge(state: &State) -> Markup {
    html! { span class={ "badge " (state.as_str()) } { (state.as_str()) } }
}

fn row(card: &Card, excerpt: Option<&str>) -> Markup {
    let listing = &card.listing;
    let detail = card.detail.as_deref();
    html! {
        a.card href={ "/s/" (listing.summary.id) } {
            span.headline {
                strong dir="auto" { (title_of(&listing.summary)) }
                (badge(&listing.state))
            }
            @if let Some(goal) = detail.and_then(|it| it.goal.as_ref()) {
                span.line {
                    "Goal " (goal.status) ": "
                    (glimpse(goal.check.as_ref().unwrap_or(&goal.objective), 120))
                }
            }
            @if let Some(step) = excerpt.or(detail.and_then(|it| it.last_step.as_deref())) {
                span.line.faint dir="auto" { (inert(step)) }
            }
            span.facts {
                @if excerpt.is_some() || detail.is_none() {
                    span { (name_of(&listing.summary.cwd)) }
                }
                @if let Some(branch) = detail.and_then(|it| it.branch.as_deref()) {
                    span { (glimpse(branch, 60)) }
                }
                @if let Some(cost) = card.micro_dollars { span { (units::dollars(cost)) } }
                span { (units::ago(listing.updated_at)) }
            }
        }
    }
}
