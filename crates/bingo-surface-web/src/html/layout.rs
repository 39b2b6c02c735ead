//! What is around every page.

use axum::response::Html;
use bingo_sdk::text::glimpse;
use bingo_sdk::{SessionState, Summary, TurnEntry, TurnId};
use maud::{DOCTYPE, Markup, html};

/// A long list of turns offers only the latest.
const MOST_TURNS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    Chat,
    Changes,
    Timeline,
}

fn document(title: &str, body: Markup) -> Html<String> {
    let viewport = "width=device-width, initial-scale=1, interactive-widget=resizes-content";
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content=(viewport);
                title { (title) " · bingo" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/app.css";
            }
            (body)
        }
    };
    Html(page.0)
}

/// The answer to a request that lacks the key. Its script fetches the address again, with the key.
pub(crate) fn loader() -> Html<String> {
    let body = html! {
        body {
            noscript { "This page needs JavaScript." }
            @for module in ["app", "composer", "live", "review", "server"] {
                link rel="modulepreload" href={ "/" (module) ".js" };
            }
            script type="module" src="/load.js" {}
        }
    };
    document("Loading", body)
}

/// `watched` is the query of the page's socket.
fn frame(title: &str, watched: &str, class: &str, bar: Markup, content: Markup) -> Html<String> {
    let body = html! {
        body class=(class) data-watched=(watched) {
            header.bar { (bar) }
            div #connection role="status" {}
            (content)
            div #alerts hidden {}
        }
    };
    document(title, body)
}

pub(super) fn page(title: &str, watched: &str, content: Markup) -> Html<String> {
    let bar = html! {
        a.brand href="/" { "bingo" span.count hidden {} }
        nav aria-label="Site" {
            a href="/browsers" { "Browsers" }
            a.button.primary href="/new" aria-label="New session" {
                span { "New" span.optional { " session" } }
            }
        }
    };
    frame(title, watched, "", bar, html! { main { (content) } })
}

pub(super) fn title_of(summary: &Summary) -> String {
    summary.title.as_deref().map_or_else(|| "Untitled session".into(), |title| glimpse(title, 200))
}

pub(super) fn session_page(state: &SessionState, tab: Tab, content: Markup) -> Html<String> {
    let id = state.summary.id;
    let title = title_of(&state.summary);
    let tabs = [
        (Tab::Chat, "", "Chat"),
        (Tab::Changes, "/changes", "Changes"),
        (Tab::Timeline, "/timeline", "Timeline"),
    ];
    let bar = html! {
        a.brand href="/" title="All sessions" { "bingo" span.count hidden {} }
        h1 dir="auto" { (title) }
        nav.tabs aria-label="Session" {
            @for (own, path, name) in tabs {
                a href={ "/s/" (id) (path) } aria-current=[(own == tab).then_some("page")] {
                    (name)
                }
            }
        }
    };
    match tab {
        Tab::Chat => frame(&title, &format!("session={id}"), "chat", bar, content),
        _ => frame(&title, "", "wide", bar, content),
    }
}

/// Chooses between the whole session and one of its turns.
pub(super) fn turn_picker(turns: &[TurnEntry], chosen: Option<TurnId>) -> Markup {
    let name = |number: usize, turn: &TurnEntry| {
        format!("Turn {number}: {}", glimpse(turn.headline.as_deref().unwrap_or_default(), 60))
    };
    let numbered = Vec::from_iter((1..).zip(turns));
    let current = numbered
        .iter()
        .find(|(_, turn)| Some(turn.id) == chosen)
        .map(|(number, turn)| name(*number, turn));
    html! {
        details.menu {
            summary.button { (current.as_deref().unwrap_or("The whole session")) }
            nav.panel aria-label="Turns" {
                a href="?" { "The whole session" }
                @for (number, turn) in numbered.iter().rev().take(MOST_TURNS) {
                    a href={ "?turn=" (turn.id) } dir="auto" { (name(*number, turn)) }
                }
            }
        }
    }
}

pub(super) fn empty(heading: &str, advice: Markup) -> Markup {
    html! {
        div.empty {
            h2 { (heading) }
            p { (advice) }
        }
    }
}

/// A page for an error. It has no socket, and so does not load itself again.
pub(crate) fn message(heading: &str, advice: &str) -> Html<String> {
    let body = html! {
        body {
            header.bar { a.brand href="/" { "bingo" } }
            main.empty {
                h1 { (heading) }
                p {
                    @for (place, text) in advice.split('`').enumerate() {
                        @if place % 2 == 1 { code { (text) } } @else { (text) }
                    }
                }
            }
        }
    };
    document(heading, body)
}
