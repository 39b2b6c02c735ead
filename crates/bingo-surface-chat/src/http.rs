//! HTTP as every adapter speaks it. No fault holds a URL, since a URL may hold a token.

use std::time::Duration;

use bingo_sdk::net::{is_loopback, root_cause};
use bingo_sdk::{Code, Error};
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;
use url::Url;

use crate::platform::Fault;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For a whole call. A long poll sets its own, with [`RequestBuilder::timeout`].
pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 16 << 20;

/// A client for the platform at `api`.
pub(crate) fn client(api: &Url) -> bingo_sdk::Result<Client> {
    build(Client::builder(), api)
}

/// A client whose call to `url` can become a WebSocket. Some servers mind the case of `Upgrade`.
pub(crate) fn upgrading_client(url: &Url) -> bingo_sdk::Result<Client> {
    build(Client::builder().http1_only().http1_title_case_headers(), url)
}

fn build(builder: ClientBuilder, api: &Url) -> bingo_sdk::Result<Client> {
    choose_cryptography();
    let mut builder = builder
        .user_agent(concat!("bingo/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(TIMEOUT)
        // A redirect would carry the token and the conversation to wherever it points.
        .redirect(redirect::Policy::none());
    if api.host_str().is_some_and(is_loopback) {
        builder = builder.no_proxy();
    }
    if api.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| {
        Error::new(
            Code::Config,
            format!("cannot set up HTTPS: {}", root_cause(&error.without_url())),
        )
        .hint("install the system's CA certificates, or set SSL_CERT_FILE")
    })
}

fn choose_cryptography() {
    // An error means that the process has its cryptography already.
    #[allow(deprecated, reason = "ring lacks post-quantum keys, but is small to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// `base`, with each of `segments` escaped and added to its path.
pub(crate) fn under<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// Makes the call. Any status is an answer.
pub(crate) async fn send(request: RequestBuilder) -> Result<Response, Fault> {
    request.send().await.map_err(unreachable)
}

pub(crate) fn unreachable(error: reqwest::Error) -> Fault {
    Fault::Unreachable(root_cause(&error.without_url()))
}

/// The wait that `Retry-After` gives in seconds.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// The whole body. Past `limit` bytes it is `Refused`.
pub(crate) async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>, Fault> {
    let too_large = || Fault::Refused(format!("it is larger than {limit} bytes"));
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Err(too_large());
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        if body.len() + chunk.len() > limit {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The body as JSON, whatever the status. If it is no `T`, as with a proxy's error page, the
/// status decides the fault.
pub(crate) async fn json<T: DeserializeOwned>(response: Response) -> Result<T, Fault> {
    let (status, wait) = (response.status(), retry_after(response.headers()));
    // The parser's own words would quote the body, which may hold a token.
    serde_json::from_slice(&body(response, MAX_ANSWER_BYTES).await?).map_err(|_| {
        let why = format!("the server's answer ({status}) is not one of this API's");
        match status {
            StatusCode::TOO_MANY_REQUESTS => {
                Fault::Throttled(wait.unwrap_or(Duration::from_secs(1)))
            }
            StatusCode::PAYLOAD_TOO_LARGE => Fault::Refused(why),
            _ => Fault::Unreachable(why),
        }
    })
}
