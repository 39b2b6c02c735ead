//! Asking a local server for its models, and for the window that it was started with.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::Client;
use serde_json::{Value, json};

use crate::config::Server;
use crate::endpoint::Endpoint;
use crate::http;

const QUESTION_LIMIT: Duration = Duration::from_secs(3);
const LOADING_LIMIT: Duration = Duration::from_secs(300);

pub(crate) struct Local {
    server: Server,
    windows: Mutex<BTreeMap<String, u64>>,
}

impl Local {
    pub(crate) fn new(server: Server) -> Self {
        Self { server, windows: Mutex::default() }
    }

    /// Gives none if the server is down, which the request that follows will report.
    pub(crate) async fn window(&self, endpoint: &Endpoint, model: &str) -> Option<u64> {
        if let Some(known) = self.windows.lock().get(model) {
            return Some(*known);
        }
        let window = match self.server {
            Server::Llamacpp => {
                ask(endpoint, "props", None).await?["default_generation_settings"]["n_ctx"].as_u64()
            }
            Server::Ollama => match loaded_window(&ask(endpoint, "api/ps", None).await?, model) {
                Some(window) => Some(window),
                // Ollama picks the window when it loads a model, as it does for an empty request.
                None => {
                    ask(endpoint, "api/generate", Some(json!({"model": model, "stream": false})))
                        .await?;
                    loaded_window(&ask(endpoint, "api/ps", None).await?, model)
                }
            },
        };
        let window = window.filter(|tokens| *tokens > 0)?;
        self.windows.lock().insert(model.into(), window);
        Some(window)
    }
}

pub(crate) async fn models(endpoint: &Endpoint) -> Vec<String> {
    let list = ask(endpoint, "v1/models", None).await.unwrap_or_default();
    list["data"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|it| it["id"].as_str().map(String::from))
        .collect()
}

fn loaded_window(loaded: &Value, model: &str) -> Option<u64> {
    let is_it = |it: &&Value| it["name"] == model || it["name"] == format!("{model}:latest");
    loaded["models"].as_array()?.iter().find(is_it)?["context_length"].as_u64()
}

/// `path` starts where the endpoint's `v1/` does.
async fn ask(endpoint: &Endpoint, path: &str, body: Option<Value>) -> Option<Value> {
    let url = endpoint.url.join(&format!("../../{path}")).ok()?;
    let request = |client: &Client, url| match &body {
        Some(body) => client.post(url).json(body).timeout(LOADING_LIMIT),
        None => client.get(url).timeout(QUESTION_LIMIT),
    };
    let answer =
        http::exchange(&url, |client, url| request(client, url).headers(endpoint.headers.clone()));
    serde_json::from_slice(&answer.await.ok()?).ok()
}
