//! A provider behind HTTP.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bingo_sdk::{Code, Error, ModelError, ModelInfo, ModelStream, Provider, Request, Result};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Response;

use crate::adaptation::Sent;
use crate::auth::Auth;
use crate::config::{Cloud, Quirk};
use crate::endpoint::{Credentials, Endpoint, Sources};
use crate::http::Clients;
use crate::local::Local;
use crate::models::Models;
use crate::wire::{self, Prompt, Reader, Wire};
use crate::{cloud, failure, http, script};

#[derive(Clone)]
pub(crate) struct Remote(pub(crate) Arc<Service>);

pub(crate) struct Service {
    pub(crate) id: String,
    pub(crate) wire: Wire,
    pub(crate) models: Models,
    pub(crate) credentials: Credentials,
    pub(crate) auth: Auth,
    pub(crate) local: Option<Local>,
    cloud: Option<Cloud>,
    quirks: Vec<Quirk>,
    default_model: Option<String>,
    /// The variable or the setting that gave the base URL.
    url_source: Option<String>,
    /// An error is kept for whoever uses this provider. The others should not be stopped by it.
    pub(crate) endpoint: Result<Endpoint>,
    clients: Clients,
    omits_finish_reason: Arc<AtomicBool>,
}

impl Remote {
    pub(crate) fn new(sources: &Sources<'_>, models: Models, clients: Clients) -> Result<Self> {
        let Sources { id, preset, user, .. } = *sources;
        if id.is_empty() || id.contains('/') || id == script::ID {
            return Err(Error::new(Code::Config, format!("{id:?} cannot be a provider's name"))
                .hint("choose one that has no slash and is not `script`"));
        }
        let cloud = sources.pick(|table| &table.cloud).copied();
        if preset.base_url.is_none()
            && user.base_url.is_none()
            && user.base_url_env.is_none()
            && cloud.is_none()
        {
            let message = format!("providers.{id} is not a preset and has no base_url");
            return Err(Error::new(Code::Config, message).hint("add one, or correct the name"));
        }
        let credentials = sources.credentials();
        Ok(Self(Arc::new(Service {
            id: id.into(),
            wire: sources.wire(),
            quirks: sources.pick(|table| &table.quirks).cloned().unwrap_or_default(),
            default_model: sources.pick(|table| &table.default_model).cloned(),
            url_source: sources.base_url().map(|(_, source)| source),
            local: sources.pick(|table| &table.server).copied().map(Local::new),
            endpoint: sources.endpoint(&credentials),
            auth: Auth::new(sources, &credentials),
            credentials,
            cloud,
            models,
            clients,
            omits_finish_reason: Arc::default(),
        })))
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = [&str; 3]> {
        let Service { id, credentials, url_source, .. } = &*self.0;
        let url = url_source.as_deref().map(|source| [id.as_str(), "base_url", source]);
        url.into_iter().chain([[id.as_str(), "api_key", credentials.source.as_str()]])
    }

    /// `PROVIDER/NAME`, if it has a default and lacks no key.
    pub(crate) fn default_model(&self) -> Option<String> {
        let name = self.0.default_model.as_ref().filter(|_| self.0.auth.is_present())?;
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
        self.0.check()?;
        let model = self.0.models.find(name);
        Ok(ModelInfo::new(model.window()).with_price(model.price.is_some()))
    }

    fn known_models(&self) -> Vec<String> {
        if self.0.check().is_err() {
            return Vec::new();
        }
        let mut names = self.0.models.names();
        names.extend(self.0.default_model.clone());
        names.sort();
        names.dedup();
        names
    }

    fn served_window<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Option<u64>> {
        Box::pin(async move {
            let local = self.0.local.as_ref()?;
            if self.0.models.configured(name).window.is_some() {
                return None;
            }
            local.window(&self.0.authorized().await?, name).await
        })
    }

    fn stream(&self, request: Request) -> ModelStream {
        let sender = self.0.clone();
        let reporter = self.0.clone();
        let send = async move { sender.send(sender.prompt(request).await?).await.map(http::read) };
        stream::once(send).try_flatten().map_err(move |failure| reporter.explain(failure)).boxed()
    }
}

impl Service {
    /// Whether it can be called, as far as is known without the network.
    pub(crate) fn check(&self) -> Result<&Endpoint> {
        let endpoint = self.endpoint.as_ref().map_err(Clone::clone)?;
        self.auth.check().map(|()| endpoint)
    }

    /// The endpoint with its key, for a request that has no body to sign.
    pub(crate) async fn authorized(&self) -> Option<Endpoint> {
        let mut endpoint = self.check().ok()?.clone();
        self.auth.authorize(&endpoint.url, &[], &mut endpoint.headers).await.ok()?;
        Some(endpoint)
    }

    pub(crate) async fn prompt(&self, request: Request) -> Result<Prompt> {
        let model = self.models.find(&request.model);
        let mut prompt = Prompt::load(&self.id, request, model, self.quirks.clone()).await?;
        prompt.is_for_a_plan = self.models.is_prepaid;
        prompt.is_for_vertex = self.cloud == Some(Cloud::Vertex);
        Ok(prompt)
    }

    pub(crate) async fn send(&self, prompt: Prompt) -> Result<(Response, Reader), ModelError> {
        let Endpoint { url, headers } = self.endpoint.as_ref().map_err(Clone::clone)?;
        let url = if prompt.is_for_vertex {
            cloud::vertex_url(url, prompt.model_name())
        } else {
            url.clone()
        };
        let body = Bytes::from(self.wire.encode(&prompt)?);
        let sent = prompt.sent();
        let mut reader = self.wire.reader(prompt);
        reader.share_dialect(self.omits_finish_reason.clone());

        let mut headers = headers.clone();
        let used = self.auth.authorize(&url, &body, &mut headers).await?;
        let client = self.clients.get(&url).await?;
        let post = client.post(url.clone()).headers(headers).body(body.clone());
        let response = post.send().await.map_err(|error| http::unreachable(&url, error))?;
        let status = response.status().as_u16();
        let id = http::request_id(response.headers());
        tracing::debug!(provider = self.id, status, version = ?response.version(), "response");
        if !response.status().is_success() {
            let mut failure = http::refusal(response).await;
            failure.error.message = failure::mask(&failure.error.message, &used);

            if failure.error.code == Code::Provider && !failure.is_unpaid && !failure.is_overload {
                let sent = Sent { fields: wire::fields(&body), ..sent };
                failure.adaptation =
                    sent.adapt(&failure.error.message, status >= 500).map(Box::new);
            }
            return Err(failure);
        }
        reader.set_request_id(id);
        Ok((response, reader))
    }

    pub(crate) fn explain(&self, mut failure: ModelError) -> ModelError {
        let Error { code, message, hint, .. } = &mut failure.error;
        let words = failure::tidy(message, &self.credentials.secrets);
        // The hint follows in the same sentence.
        *message = format!("{}: {}", self.id, words.trim_end_matches('.'));
        if *code == Code::Auth {
            *hint = Some(self.auth.advice().into());
        }
        failure
    }
}
