//! HTTP: the client, and reading what comes back.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::net::{is_loopback, root_cause};
use bingo_sdk::{Code, Error, ModelError, ModelEvent, ModelStream, Result, limits};
use futures::{StreamExt, stream};
use reqwest::header::HeaderMap;
use reqwest::{Client, Response, redirect};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use url::Origin;
use url::Url;

use crate::failure;
use crate::wire::Reader;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the rest of a body is awaited, once the outcome is known.
const LINGER: Duration = Duration::from_secs(2);
const LONGEST_ERROR_BODY: usize = 64 << 10;
/// The bytes after which deltas are passed on, even if more are waiting.
const LONGEST_READ: usize = 64 << 10;

pub(crate) async fn client(url: &Url) -> Result<Client> {
    // An error means that the process has its cryptography already.
    #[allow(deprecated, reason = "ring lacks post-quantum keys, but is small to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("bingo/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A proxy that compresses a stream holds its events back.
        .no_gzip()
        // A redirect would carry the key and the conversation to wherever it points.
        .redirect(redirect::Policy::none());
    if is_local(url) {
        builder = builder.no_proxy();
    }
    // Loading the system's roots takes longer than all the rest of start-up.
    let built = match url.scheme() {
        "http" => builder.tls_certs_only([]).build(),
        _ => tokio::task::spawn_blocking(|| builder.build())
            .await
            .map_err(|error| Error::new(Code::Internal, error.to_string()))?,
    };
    built.map_err(|error| {
        Error::new(Code::Config, format!("cannot set up HTTPS: {}", cause(error)))
            .hint("install the system's CA certificates, or set SSL_CERT_FILE")
    })
}

pub(crate) fn read((response, reader): (Response, Reader)) -> ModelStream {
    type Reads = Vec<Result<Vec<ModelEvent>, ModelError>>;

    let next = |state: Option<(Response, Reader)>| async {
        let (mut response, mut reader) = state?;
        // Each chunk wakes the task that reads it, so read in a task that has nothing else to poll.
        let mut task = JoinSet::new();
        task.spawn(async move { (feed(&mut response, &mut reader).await, response, reader) });
        let (outcome, mut response, mut reader) = task.join_all().await.pop()?;
        let mut reads: Reads = vec![Ok(reader.take_events())];
        match outcome {
            Ok(()) if !reader.is_finished() => return Some((reads, Some((response, reader)))),
            // Only a connection whose body was read to its end is used again.
            Ok(()) => {
                let drain = async move { while let Ok(Some(_)) = response.chunk().await {} };
                tokio::spawn(tokio::time::timeout(LINGER, drain));
            }
            Err(failure) => reads.push(Err(failure)),
        }
        Some((reads, None))
    };
    stream::unfold(Some((response, reader)), next).flat_map(stream::iter).boxed()
}

/// Waits for one chunk, and takes along those that have come already.
///
/// Servers send an HTTP chunk for each delta, and the client hands them over one by one even if
/// a single read brought thousands. Each would otherwise cost a frame.
pub(crate) async fn feed(response: &mut Response, reader: &mut Reader) -> Result<(), ModelError> {
    let mut chunk = response.chunk().await;
    let mut taken = 0;
    loop {
        let bytes = match chunk {
            Ok(Some(bytes)) => bytes,
            Ok(None) => return reader.close("the server closed the connection"),
            Err(error) => return reader.close(&cause(error)),
        };
        reader.feed(&bytes)?;
        taken += bytes.len();
        if reader.is_finished() || taken >= LONGEST_READ {
            return Ok(());
        }
        // The connection's task gets one turn to bring the next, so no delta waits for the network.
        chunk = tokio::select! {
            biased;
            next = response.chunk() => next,
            () = tokio::task::yield_now() => return Ok(()),
        };
    }
}

pub(crate) async fn refusal(mut response: Response) -> ModelError {
    let mut body = Vec::new();
    // The status is the verdict. A body that is cut, slow or endless only adds less detail.
    let _ = tokio::time::timeout(LINGER, async {
        while body.len() < LONGEST_ERROR_BODY
            && let Ok(Some(bytes)) = response.chunk().await
        {
            body.extend_from_slice(&bytes);
        }
    })
    .await;
    let status = response.status().as_u16();
    failure::from_response(status, response.headers(), &String::from_utf8_lossy(&body))
}

pub(crate) fn request_id(headers: &HeaderMap) -> Option<String> {
    let id = headers.get("request-id").or_else(|| headers.get("x-request-id"))?;
    id.to_str().ok().map(str::to_owned)
}

/// Without the URL, which may hold a key.
fn cause(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

fn is_local(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback)
}

/// A request that got no response.
pub(crate) fn unreachable(url: &Url, error: reqwest::Error) -> ModelError {
    let cause = cause(error);
    let shown = url.origin().ascii_serialization() + url.path();
    let mut failure = ModelError::transient(format!("cannot reach {shown}: {cause}"));
    failure.retryable = !cause.contains("certificate");
    failure.error.hint = Some(String::from(if !failure.retryable {
        "if your network has its own certificate authority, name its file in SSL_CERT_FILE"
    } else if is_local(url) {
        "start the server, or correct the base URL"
    } else {
        "check the network and the base URL"
    }));
    failure
}

/// A client for each origin. Clones share them, so a process's sessions share their connections.
#[derive(Clone, Default)]
pub struct Clients(Arc<Mutex<HashMap<Origin, Client>>>);

impl Clients {
    pub(crate) async fn get(&self, url: &Url) -> Result<Client> {
        let mut clients = self.0.lock().await;
        Ok(match clients.entry(url.origin()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(client(url).await?).clone(),
        })
    }
}

/// Sends the one request that `prepare` makes, and gives the body of a success.
pub(crate) async fn exchange(
    url: &Url,
    prepare: impl FnOnce(&Client, Url) -> reqwest::RequestBuilder,
) -> Result<Vec<u8>, ModelError> {
    let request = prepare(&client(url).await?, url.clone());
    let mut response = request.send().await.map_err(|error| unreachable(url, error))?;
    if !response.status().is_success() {
        return Err(refusal(response).await);
    }
    let mut body = Vec::new();
    while let Some(bytes) = response.chunk().await.map_err(|error| unreachable(url, error))? {
        body.extend_from_slice(&bytes);
        if body.len() > limits::MESSAGE {
            let message =
                format!("the response is past the limit of {} MiB", limits::MESSAGE >> 20);
            return Err(Error::new(Code::Limit, message).into());
        }
    }
    Ok(body)
}

/// The body at `url`.
pub async fn download(url: &str) -> Result<Vec<u8>> {
    let url = Url::parse(url)
        .map_err(|why| Error::new(Code::InvalidInput, format!("that is no URL: {why}")))?;
    let get = |client: &Client, url| client.get(url).timeout(Duration::from_secs(60));
    exchange(&url, get).await.map_err(|failure| failure.error)
}
