//! What every request must get past. Whoever gets in can run commands.

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::header::{
    COOKIE, HOST, HeaderName, ORIGIN, SEC_WEBSOCKET_PROTOCOL, SET_COOKIE, UPGRADE, USER_AGENT,
};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use bingo_sdk::{Code, Error, Origin, Result};
use url::{Host, Url};

use crate::browsers::{BROWSER_DAYS, Browser};
use crate::failure::Failure;
use crate::html;
use crate::site::Site;

const COOKIE_NAME: &str = "bingo";
const KEY_HEADER: &str = "x-bingo-key";

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
        connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    // A browser would otherwise look up the host of each link that a model writes.
    ("x-dns-prefetch-control", "off"),
];

/// The browser behind a request.
#[derive(Clone)]
pub(crate) struct Visitor {
    pub(crate) browser: Browser,
    pub(crate) cookie: String,
    /// The page that it is on, such as `http://localhost:7717`.
    pub(crate) page: Option<Url>,
}

impl Visitor {
    pub(crate) fn origin(&self) -> Origin {
        Origin::User { name: "web".into(), remote: !self.page.as_ref().is_some_and(is_loopback) }
    }
}

/// The value of `--url`.
pub fn public_url(text: &str) -> Result<Url> {
    let is_bare = |url: &Url| {
        ["http", "https"].contains(&url.scheme())
            && url.as_str() == url.origin().ascii_serialization() + "/"
    };
    Url::parse(text.trim()).ok().filter(is_bare).ok_or_else(|| {
        Error::new(Code::Config, "--url takes a scheme and a host, with no path")
            .hint("give one such as https://bingo.example.com")
    })
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// The `Host` header, as a URL.
fn requested_host(headers: &HeaderMap) -> Option<Url> {
    let host = header(headers, HOST.as_str())?;
    Url::parse(&format!("http://{host}")).ok()
}

fn acts(request: &Request) -> bool {
    ![Method::GET, Method::HEAD].contains(request.method())
}

fn refusal(request: &Request, public: Option<&Url>) -> Option<&'static str> {
    let headers = request.headers();
    let own = requested_host(headers);
    // With DNS rebinding, anyone can point their own name at this machine. An IP address is safe.
    let is_known = |own: &Url| {
        own.domain().is_none()
            || is_loopback(own)
            || public.is_some_and(|it| it.host() == own.host())
    };
    let Some(own) = own.filter(is_known) else {
        return Some("This host name is not known here. Start bingo with --url to use it.\n");
    };
    let is_own = match header(headers, ORIGIN.as_str()) {
        Some(origin) => {
            public.into_iter().chain([&own]).any(|url| url.origin().ascii_serialization() == origin)
        }
        None if acts(request) || headers.contains_key(UPGRADE) => false,
        // Another site may link here, and do nothing else.
        None => {
            matches!(header(headers, "sec-fetch-site"), None | Some("same-origin" | "none"))
                || header(headers, "sec-fetch-dest") == Some("document")
        }
    };
    (!is_own).then_some(
        "This request comes from another site. Behind a proxy, start bingo with --url.\n",
    )
}

pub(crate) async fn check_address(
    State(site): State<Arc<Site>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match refusal(&request, site.setup.public_url.as_ref()) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}

pub(crate) async fn require_browser(
    State(site): State<Arc<Site>>,
    mut request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let page = header(headers, ORIGIN.as_str()).and_then(|origin| Url::parse(origin).ok());
    let cookies = headers
        .get_all(COOKIE)
        .iter()
        .filter_map(|all| all.to_str().ok())
        .flat_map(|all| all.split(';'));
    let mut own =
        cookies.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.split_once('='));
    let key = [KEY_HEADER, SEC_WEBSOCKET_PROTOCOL.as_str()]
        .into_iter()
        .find_map(|name| headers.get(name));
    let visitor = own.find_map(|(_, cookie)| {
        let browser = site.setup.browsers.find(cookie)?;
        let visitor = Visitor { browser, cookie: cookie.into(), page: page.clone() };
        key.is_none_or(|key| visitor.browser.has_key(key.as_bytes())).then_some(visitor)
    });
    let only_reads = !acts(&request) && !headers.contains_key(UPGRADE);
    let Some(visitor) = visitor.filter(|_| key.is_some() || only_reads) else {
        return signed_out("This browser is not signed in");
    };
    // An image cannot send the key, but nobody can name a blob who has not seen it.
    if key.is_none() && !request.uri().path().starts_with("/blob/") {
        return html::layout::loader().into_response();
    }
    request.extensions_mut().insert(visitor);
    next.run(request).await
}

pub(crate) async fn sign_in(
    State(site): State<Arc<Site>>,
    Path(link): Path<String>,
    method: Method,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    // A program that only checks the link must not use it up.
    if method == Method::HEAD {
        return Ok(StatusCode::OK.into_response());
    }
    let user_agent = header(&headers, USER_AGENT.as_str()).unwrap_or_default();
    let Some(credentials) = site.setup.browsers.sign_in(&link, user_agent)? else {
        return Ok(signed_out("This link has been used, or is too old"));
    };
    let host = requested_host(&headers);
    let is_proxied = |public: &Url| {
        headers.contains_key("x-forwarded-for")
            || host.as_ref().is_some_and(|host| host.host() == public.host())
    };
    let is_secure = site
        .setup
        .public_url
        .as_ref()
        .is_some_and(|public| public.scheme() == "https" && is_proxied(public));
    // Each port has a key of its own, so it needs a cookie of its own.
    let port = host.as_ref().and_then(Url::port).unwrap_or_default();
    let cookie = format!(
        "{COOKIE_NAME}{port}={}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{}",
        credentials.cookie,
        BROWSER_DAYS * 24 * 3600,
        if is_secure { "; Secure" } else { "" },
    );
    Ok(([(SET_COOKIE, cookie)], Redirect::to(&format!("/#key={}", credentials.key)))
        .into_response())
}

fn signed_out(why: &str) -> Response {
    let advice = "Run `bingo web link` where bingo runs, and open the link that it prints.";
    (StatusCode::UNAUTHORIZED, html::layout::message(why, advice)).into_response()
}
