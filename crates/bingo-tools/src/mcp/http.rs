//! A server that is reached by streamable HTTP.

use std::collections::BTreeMap;
use std::sync::Arc;

use reqwest::Client;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use url::Url;

use super::connection::{MOST_MESSAGE_BYTES, cause};
use crate::http;
use crate::work::blocking;

const MOST_REDIRECTS: usize = 5;
const MOST_RECONNECTS: usize = 3;

pub(super) async fn prepare(
    url: &str,
    headers: &BTreeMap<String, String>,
) -> Result<(Client, StreamableHttpClientTransportConfig), String> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("its url must start with https:// or http://")?;
    let headers = headers.iter().map(|(name, value)| {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        header.ok_or_else(|| format!("its header `{name}` holds a character that HTTP forbids"))
    });
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers.collect::<Result<_, _>>()?)
        .max_sse_event_size(MOST_MESSAGE_BYTES)
        .max_json_response_size(MOST_MESSAGE_BYTES);
    // By default a broken stream is tried again for ever, while its call waits.
    let mut retries = ExponentialBackoff::default();
    retries.max_times = Some(MOST_RECONNECTS);
    config.retry_config = Arc::new(retries);
    // Building a client reads the system's certificates.
    let client = blocking(move |_| client(&url).map_err(|error| cause(&error))).await?;
    Ok((client, config))
}

fn client(url: &Url) -> reqwest::Result<Client> {
    let origin = url.origin();
    // The headers hold tokens, which are for this server alone.
    let redirects = Policy::custom(move |attempt| {
        let stays = attempt.url().origin() == origin && attempt.previous().len() <= MOST_REDIRECTS;
        if stays { attempt.follow() } else { attempt.stop() }
    });
    http::builder(http::is_local(url)).no_gzip().redirect(redirects).build()
}
