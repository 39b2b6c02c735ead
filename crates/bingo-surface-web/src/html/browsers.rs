//! The browsers that are signed in, and a link for another.

use axum::response::Html;
use maud::{Markup, html};

use super::{layout, qr, units};
use crate::browsers::{Browser, LINK_MINUTES};

pub(crate) fn page(all: &[Browser], own: &Browser) -> Html<String> {
    let content = html! {
        h1 { "Browsers" }
        p.faint { "Each of these can read every session and run commands as you." }
        @for browser in all { (card(browser, browser.id == own.id)) }
        form method="post" action="/browsers/link" {
            button { "Sign in another browser" }
        }
    };
    layout::page("Browsers", "", content)
}

fn card(browser: &Browser, is_own: bool) -> Markup {
    html! {
        form.card.browser method="post" action={ "/browsers/" (browser.id) "/revoke" } {
            span {
                strong { (browser.name) }
                span.facts {
                    span { (browser.id) }
                    span { "signed in " (units::ago(browser.since)) }
                    @if is_own { span { "this browser" } }
                }
            }
            button { @if is_own { "Sign out" } @else { "Revoke" } }
        }
    }
}

pub(crate) fn link(link: &str) -> Markup {
    html! {
        div.empty role="status" {
            (qr::svg(link))
            p { code { (link) } }
            p {
                "It works once, for " (LINK_MINUTES) " minutes. "
                "A phone needs an address that it can reach, which " code { "--url" } " sets."
            }
        }
    }
}
