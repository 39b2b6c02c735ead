//! `fetch`: one GET, to the server that was judged and no other.

mod dom;
mod html;
#[cfg(test)]
mod tests;

use std::num::NonZeroU64;
use std::time::Duration;

use bingo_sdk::net::root_cause;
use bingo_sdk::{CallKind, Effect, Label, SessionInfo, ToolContext, ToolOutput, TypedTool};
use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Client, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::http;
use crate::image;
use crate::page::first_page;
use crate::work::{Outcome, blocking, blocking_in, until_cancelled};

const MAX_BYTES: usize = 8 << 20;
const MAX_REDIRECTS: usize = 10;
const UNCONVERTED: &str = "[The page is too large or too deep to convert, so this is its HTML.]\n";

/// Each holds up to [`MAX_BYTES`].
static DOWNLOADS: Semaphore = Semaphore::const_new(16);
/// Converting a page takes many times its size.
static CONVERSIONS: Semaphore = Semaphore::const_new(2);

pub(crate) struct Fetch {
    timeout_s: NonZeroU64,
    /// Building a client loads the system's certificates, so it waits for the first call.
    remote: OnceCell<Client>,
    /// Uses no proxy, to which `localhost` would be another machine.
    local: OnceCell<Client>,
}

/// Get a URL, as Markdown if it is HTML.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    url: String,
    offset: Option<usize>,
}

impl TypedTool for Fetch {
    const NAME: &str = "fetch";
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        Label::new(CallKind::Fetch, input.url)
    }

    fn effects(&self, input: Input, _: &SessionInfo) -> Outcome<Vec<Effect>> {
        Ok(vec![Effect::Fetch { url: parse(&input.url)?.into() }])
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        let url = parse(&input.url)?;
        let seconds = self.timeout_s.get();
        let fetching = self.fetch(url, input.offset.unwrap_or(0), context);
        until_cancelled(context, async {
            let _slot = DOWNLOADS.acquire().await;
            match tokio::time::timeout(Duration::from_secs(seconds), fetching).await {
                Ok(output) => Ok(output?.into()),
                Err(_) => Err(format!("Timed out after {seconds} s. Try later, or another URL.")),
            }
        })
        .await
    }
}

impl Fetch {
    pub(crate) fn new(timeout_s: NonZeroU64) -> Self {
        Self { timeout_s, remote: OnceCell::new(), local: OnceCell::new() }
    }

    async fn fetch(
        &self,
        url: Url,
        offset: usize,
        context: &dyn ToolContext,
    ) -> Outcome<ToolOutput> {
        let response = self.get(url.clone(), context).await?;
        let (status, reached) = (response.status(), response.url().clone());
        let media_type =
            header(&response, CONTENT_TYPE).and_then(|value| value.parse::<Mime>().ok());
        let body = download(response).await?;
        if status.is_success() && image::is_image(&body) {
            return image::show("the image", body, context).await;
        }
        let text = blocking_in(&CONVERSIONS, move |abandoned| {
            let text = to_text(&body, media_type.as_ref(), abandoned);
            if status.is_success() {
                return page(&text?, offset);
            }
            let text = text.unwrap_or_default();
            Err(format!(
                "The server answered {status}. Check the URL, or try another.\n{text:.2000}"
            ))
        });
        let moved =
            (reached.path() != url.path()).then(|| format!("[From {:.500}]\n", reached.as_str()));
        Ok(ToolOutput::text(moved.unwrap_or_default() + &text.await?))
    }

    /// Follows redirects as far as the call's own permission reaches.
    async fn get(&self, mut url: Url, context: &dyn ToolContext) -> Outcome<Response> {
        let accept = "text/markdown, text/html;q=0.9, */*;q=0.8";
        for _ in 0..=MAX_REDIRECTS {
            let request = self.client(&url).await?.get(url.clone()).header(ACCEPT, accept);
            let response = request.send().await.map_err(failed)?;
            let location =
                header(&response, LOCATION).filter(|_| response.status().is_redirection());
            let Some(next) = location.and_then(|location| url.join(&location).ok()) else {
                return Ok(response);
            };
            if !is_same_server(&url, &next) {
                return Err(not_followed("another server", &next));
            } else if !context.may_continue_with(json!({"url": next.as_str()})).await {
                return Err(not_followed("an address that this call may not reach", &next));
            }
            url = next;
        }
        Err("Cannot fetch that: it redirects in circles. Check the URL, or try another.".into())
    }

    async fn client(&self, url: &Url) -> Outcome<&Client> {
        let local = http::is_local(url);
        let build = move |_: &CancellationToken| {
            http::builder(local).redirect(Policy::none()).build().map_err(failed)
        };
        let client = if local { &self.local } else { &self.remote };
        client.get_or_try_init(|| blocking(build)).await
    }
}

fn parse(url: &str) -> Outcome<Url> {
    match Url::parse(url) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err("That is not a web address. Give one that starts with https:// or http://, or \
                  use read for a file."
            .into()),
    }
}

fn header(response: &Response, name: HeaderName) -> Option<String> {
    response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}

fn not_followed(place: &str, url: &Url) -> String {
    format!("That redirects to {place}: {url}\nFetch that URL if you want it.")
}

/// Another port is another server, except in the step from http up to https.
fn is_same_server(from: &Url, to: &Url) -> bool {
    let upgrade = to.scheme() == "https" && from.port().is_none() && to.port().is_none();
    from.origin() == to.origin() || (upgrade && from.host() == to.host())
}

async fn download(mut response: Response) -> Outcome<Vec<u8>> {
    let mut body = Vec::new();
    let declared = response.content_length().unwrap_or(0);
    while declared <= MAX_BYTES as u64 && body.len() <= MAX_BYTES {
        match response.chunk().await.map_err(failed)? {
            Some(chunk) => body.extend(&chunk),
            None => return Ok(body),
        }
    }
    let limit = MAX_BYTES >> 20;
    Err(format!("The response is past the limit of {limit} MiB. Download it through bash."))
}

fn to_text(
    body: &[u8],
    media_type: Option<&Mime>,
    abandoned: &CancellationToken,
) -> Outcome<String> {
    let charset = media_type.and_then(|media_type| media_type.get_param(mime::CHARSET));
    let encoding = charset.and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
    let kind = media_type.map(Mime::essence_str);
    if kind == Some("application/pdf") || body.starts_with(b"%PDF-") {
        return Err("The response is a PDF. Download it through bash, and try pdftotext.".into());
    }
    let declared =
        || html::declared_encoding(body).filter(|_| kind.is_some_and(|it| it.contains("html")));
    let text = encoding.or_else(declared).unwrap_or(UTF_8).decode(body).0;
    match kind {
        Some("text/html" | "application/xhtml+xml") => {
            Ok(html::to_markdown(&text, abandoned)
                .unwrap_or_else(|| format!("{UNCONVERTED}{text}")))
        }
        _ if text.contains('\0') => {
            Err("The response is binary, not text. Download it through bash.".into())
        }
        _ => Ok(text.into_owned()),
    }
}

fn page(text: &str, offset: usize) -> Outcome<String> {
    let total = text.len();
    if offset > total {
        return Err(format!("The text ends at {total}. Give a smaller offset."));
    }
    let start = text.floor_char_boundary(offset);
    let page = first_page(&text[start..]);
    Ok(match start + page.len() {
        end if end < total => {
            format!("{page}\n[{end} of {total} bytes. Read on with offset={end}.]")
        }
        _ => page.into(),
    })
}

fn failed(error: reqwest::Error) -> String {
    let cause = root_cause(&error.without_url());
    format!("Cannot fetch that: {cause}. Check the URL, or try another.")
}
