//! A provider behind HTTP.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::net::root_cause;
use bingo_sdk::{
    Code, Error, ModelError, ModelEvent, ModelInfo, ModelStream, Provider, Request, Result,
};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::header::HeaderMap;
use reqwest::{Client, Response, redirect};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use crate::config::{ModelConfig, ProviderConfig, Quirk};
use crate::endpoint::{Credentials, Endpoint, Sources};
use crate::wire::{Prompt, Reader, Wire};
use crate::{Env, failure, script};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the rest of a body is awaited, once the outcome is known.
const LINGER: Duration = Duration::from_secs(2);
const LONGEST_ERROR_BODY: usize = 64 << 10;
/// The bytes after which deltas are passed on, even if more are waiting.
const LONGEST_READ: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Remote(Arc<Service>);

struct Service {
    id: String,
    wire: Wire,
    quirks: Vec<Quirk>,
    /// The preset's, then the user's.
    models: [BTreeMap<String, ModelConfig>; 2],
    default_model: Option<String>,
    credentials: Credentials,
    /// The variable or the setting that gave the base URL.
    url_source: Option<String>,
    is_unlocked: bool,
    /// An error is kept for whoever uses this provider. The others should not be stopped by it.
    endpoint: Result<Endpoint>,
    client: OnceCell<Client>,
}

impl Remote {
    pub(crate) fn new(
        id: String,
        preset: ProviderConfig,
        user: ProviderConfig,
        env: &Env,
    ) -> Result<Self> {
        if id.is_empty() || id.contains('/') || id == script::ID {
            return Err(Error::new(Code::Config, format!("{id:?} cannot be a provider's name"))
                .hint("choose one that has no slash and is not `script`"));
        }
        if preset.base_url.is_none() && user.base_url.is_none() && user.base_url_env.is_none() {
            let message = format!("providers.{id} is not a preset and has no base_url");
            return Err(Error::new(Code::Config, message).hint("add one, or correct the name"));
        }
        let sources = Sources { id: &id, preset: &preset, user: &user, env };
        let credentials = sources.credentials();
        Ok(Self(Arc::new(Service {
            wire: sources.wire(),
            quirks: sources.pick(|table| &table.quirks).cloned().unwrap_or_default(),
            default_model: sources.pick(|table| &table.default_model).cloned(),
            url_source: sources.base_url().map(|(_, source)| source),
            is_unlocked: sources.is_unlocked(&credentials),
            endpoint: sources.endpoint(&credentials),
            credentials,
            models: [preset.models, user.models],
            client: OnceCell::new(),
            id,
        })))
    }

    pub(crate) fn credentials(&self) -> &Credentials {
        &self.0.credentials
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = [&str; 3]> {
        let Service { id, credentials, url_source, .. } = &*self.0;
        let url = url_source.as_deref().map(|source| [id.as_str(), "base_url", source]);
        url.into_iter().chain([[id.as_str(), "api_key", credentials.source.as_str()]])
    }

    /// `PROVIDER/NAME`, if it has a default and lacks no key.
    pub(crate) fn default_model(&self) -> Option<String> {
        let name = self.0.default_model.as_ref().filter(|_| self.0.is_unlocked)?;
        Some(format!("{}/{name}", self.0.id))
    }
}

impl Provider for Remote {
    fn id(&self) -> &str {
        &self.0.id
    }

    fn model(&self, name: &str) -> Result<ModelInfo> {
        if name.trim().is_empty() {
            return Err(Error::new(Code::Config, format!("{}/ names no model", self.0.id))
                .hint("write it as PROVIDER/NAME"));
        }
        self.0.endpoint()?;
        let model = ModelConfig::find(&self.0.models, name);
        Ok(ModelInfo::new(model.window()).with_price(model.price.is_some()))
    }

    fn known_models(&self) -> Vec<String> {
        let listed = self.0.models.iter().flat_map(BTreeMap::keys).chain(&self.0.default_model);
        let mut names: Vec<_> = listed.filter(|name| !name.ends_with('*')).cloned().collect();
        names.sort();
        names.dedup();
        names
    }

    fn stream(&self, request: Request) -> ModelStream {
        let (sender, reporter) = (self.0.clone(), self.0.clone());
        stream::once(async move { sender.send(request).await.map(read) })
            .try_flatten()
            .map_err(move |failure| reporter.explain(failure))
            .boxed()
    }
}

impl Service {
    fn endpoint(&self) -> Result<&Endpoint> {
        self.endpoint.as_ref().map_err(Clone::clone)
    }

    async fn send(&self, request: Request) -> Result<(Response, Reader), ModelError> {
        let endpoint = self.endpoint()?;
        let model = ModelConfig::find(&self.models, &request.model);
        let prompt = Prompt::load(&self.id, request, model, self.quirks.clone()).await?;
        let body = self.wire.encode(&prompt)?;
        let mut reader = self.wire.reader(prompt);

        let client = self.client.get_or_try_init(|| client(endpoint)).await?;
        let post = client.post(endpoint.url.clone()).headers(endpoint.headers.clone()).body(body);
        let response = post.send().await.map_err(|error| {
            let message = format!("cannot reach {}: {}", endpoint.shown(), cause(error));
            let mut failure = ModelError::transient(message);
            failure.error.hint = Some(if endpoint.is_loopback() {
                "start the server, or correct the base URL".into()
            } else {
                "check the network and the base URL".into()
            });
            failure
        })?;
        let (status, id) = (response.status().as_u16(), request_id(response.headers()));
        tracing::debug!(provider = self.id, status, version = ?response.version(), "response");
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        reader.set_request_id(id);
        Ok((response, reader))
    }

    fn explain(&self, mut failure: ModelError) -> ModelError {
        let Error { code, message, hint, .. } = &mut failure.error;
        let words = failure::tidy(message, &self.credentials.secrets);
        // The hint follows in the same sentence.
        *message = format!("{}: {}", self.id, words.trim_end_matches('.'));
        if *code == Code::Auth {
            *hint = Some(format!("check the key in {}", self.credentials.source));
        }
        failure
    }
}

async fn client(endpoint: &Endpoint) -> Result<Client> {
    // An error means that the process has its cryptography already.
    #[allow(deprecated, reason = "ring lacks post-quantum keys, but is small to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("bingo/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirect would carry the key and the conversation to wherever it points.
        .redirect(redirect::Policy::none());
    if endpoint.is_loopback() {
        builder = builder.no_proxy();
    }
    // Loading the system's roots takes longer than all the rest of start-up.
    let built = match endpoint.url.scheme() {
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

fn read((response, reader): (Response, Reader)) -> ModelStream {
    type Reads = Vec<Result<Vec<ModelEvent>, ModelError>>;

    let next = |state: Option<(Response, Reader)>| async {
        let (mut response, mut reader) = state?;
        // Each chunk wakes the task that reads it, so that is one with nothing else to poll.
        let mut task = JoinSet::new();
        task.spawn(async move { (feed(&mut response, &mut reader).await, response, reader) });
        let (outcome, mut response, mut reader) = task.join_all().await.pop()?;
        let mut reads: Reads = vec![Ok(reader.take_events())];
        match outcome {
            Ok(()) if !reader.is_finished() => return Some((reads, Some((response, reader)))),
            // Only a connection whose body was read to its end is used again.
            Ok(()) => drop(tokio::spawn(tokio::time::timeout(LINGER, async move {
                while let Ok(Some(_)) = response.chunk().await {}
            }))),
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
async fn feed(response: &mut Response, reader: &mut Reader) -> Result<(), ModelError> {
    let (mut chunk, mut taken) = (response.chunk().await, 0);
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

async fn refusal(mut response: Response) -> ModelError {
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

fn request_id(headers: &HeaderMap) -> Option<String> {
    let id = headers.get("request-id").or_else(|| headers.get("x-request-id"))?;
    id.to_str().ok().map(str::to_owned)
}

/// Without the URL, which may hold a key.
fn cause(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}
