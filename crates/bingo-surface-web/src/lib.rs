//! `bingo web`: every session on one page.
//!
//! Pages are rendered here from [`SessionState`](bingo_sdk::SessionState), and a WebSocket sends
//! the fragments that change. The script only puts those in place, so the browser has no reducer.
//! Looking at a session does not open it. It is joined only while it runs a turn, or to act on it.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod actions;
mod board;
mod browsers;
mod failure;
mod guard;
mod html;
mod live;
mod pages;
mod run;
mod site;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Router, middleware};

pub use crate::browsers::{Browser, Browsers, LINK_MINUTES};
pub use crate::guard::public_url;
pub use crate::html::qr::qr_as_text;
use crate::site::Site;
pub use crate::site::{Projects, Setup};

/// Where the page's own WebSocket is.
pub const SOCKET_PATH: &str = "/live";

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: [(&str, &str, &str); 9] = [
    ("/app.css", "text/css; charset=utf-8", include_str!("../assets/app.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
    ("/app.js", SCRIPT, include_str!("../assets/app.js")),
    ("/composer.js", SCRIPT, include_str!("../assets/composer.js")),
    ("/live.js", SCRIPT, include_str!("../assets/live.js")),
    ("/load.js", SCRIPT, include_str!("../assets/load.js")),
    ("/review.js", SCRIPT, include_str!("../assets/review.js")),
    ("/server.js", SCRIPT, include_str!("../assets/server.js")),
    ("/worker.js", SCRIPT, include_str!("../assets/worker.js")),
];

pub fn router(setup: Setup) -> Router {
    let site = Arc::new(Site::new(setup));
    let mut router = Router::new()
        .route("/", get(pages::overview))
        .route("/new", get(pages::start).post(actions::start))
        .route("/browsers", get(pages::browsers))
        .route("/browsers/link", post(actions::link))
        .route("/browsers/{id}/revoke", post(actions::revoke))
        .route("/blob/{id}", get(pages::blob))
        .route(SOCKET_PATH, get(live::connect))
        .route("/s/{id}", get(pages::session).post(actions::act))
        .route("/s/{id}/earlier", get(pages::earlier))
        .route("/s/{id}/item/{item}", get(pages::item))
        .route("/s/{id}/complete", get(pages::complete))
        .route("/s/{id}/changes", get(pages::changes))
        .route("/s/{id}/timeline", get(pages::timeline))
        .fallback(pages::not_found)
        .layer(middleware::from_fn_with_state(site.clone(), guard::require_browser))
        .route("/login/{link}", get(guard::sign_in));
    for (path, kind, text) in ASSETS {
        router = router.route(path, get(([(CONTENT_TYPE, kind)], text)));
    }
    router
        .layer(DefaultBodyLimit::max(bingo_sdk::limits::MESSAGE))
        .layer(middleware::from_fn_with_state(site.clone(), guard::check_address))
        .with_state(site)
}
