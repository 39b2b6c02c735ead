//! Slack: events come by Socket Mode, and replies go by the Web API.

mod api;
mod connection;
mod content;
mod events;
mod history;
mod rich_text;
mod text;

use std::collections::HashMap;
use std::time::Duration;

use bingo_sdk::async_trait;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::Url;

use self::api::Api;
use self::content::content;
use self::history::History;
use crate::http;
use crate::platform::{Call, Fault, Inbox, Place, Platform, Post, Rate, Sent};

pub(crate) struct Slack {
    api: Api,
    /// With the app-level token, which only opens connections.
    app: Api,
    history: History,
    names: Mutex<HashMap<String, Option<String>>>,
}

impl Slack {
    pub(crate) fn new(
        api_url: Option<Url>,
        token: String,
        app_token: String,
    ) -> bingo_sdk::Result<Self> {
        let url = api_url.unwrap_or_else(|| Url::parse("https://slack.com/api").expect("a URL"));
        let client = http::client(&url)?;
        let api = Api::new(client.clone(), url.clone(), token, api::BOT)?;
        let app = Api::new(client, url, app_token, api::APP)?;
        Ok(Self { history: History::new(api.clone()), api, app, names: Mutex::default() })
    }

    /// Events name people only by their id.
    async fn name_of(&self, user: &str) -> Option<String> {
        let mut names = self.names.lock().await;
        if let Some(name) = names.get(user) {
            return name.clone();
        }
        let answer = match self.api.ask("users.info", &[("user", user)]).await {
            Err(Fault::Throttled(_) | Fault::Unreachable(_)) => return None,
            answer => answer.unwrap_or_default(),
        };
        let field = |key| answer["user"]["profile"][key].as_str().filter(|name| !name.is_empty());
        let name = field("display_name").or(field("real_name")).map(String::from);
        names.insert(user.into(), name.clone());
        name
    }
}

#[async_trait]
impl Platform for Slack {
    async fn receive(&self, inbox: &dyn Inbox) -> Result<(), Fault> {
        connection::run(self, inbox).await
    }

    fn rates(&self, place: &Place, call: Call) -> Vec<Rate> {
        let rate =
            |bucket, calls, seconds| Rate { bucket, calls, per: Duration::from_secs(seconds) };
        match call {
            // For a whole workspace Slack gives only "several hundred" a minute.
            Call::Send => {
                vec![rate(format!("post {}", place.chat), 1, 1), rate("post".into(), 200, 60)]
            }
            Call::Edit => {
                vec![rate(format!("update {place:?}"), 1, 1), rate("update".into(), 50, 60)]
            }
            Call::Delete => vec![rate("delete".into(), 50, 60)],
        }
    }

    fn fits(&self, post: &Post) -> bool {
        content::fits(post)
    }

    async fn send(&self, place: &Place, _key: &str, post: &Post) -> Result<Sent, Fault> {
        let mut body = content(post);
        body["channel"] = json!(place.chat);
        if let Some(root) = &place.thread {
            body["thread_ts"] = json!(root);
        }
        // For a preview, Slack would fetch whatever address the model writes.
        for off in ["unfurl_links", "unfurl_media", "mrkdwn"] {
            body[off] = false.into();
        }
        match self.api.write("chat.postMessage", &body).await?["ts"].take() {
            Value::String(id) => Ok(Sent { id, detail: Value::Null }),
            _ => Err(Fault::Unreachable("Slack gave the message no id".into())),
        }
    }

    async fn edit(&self, place: &Place, sent: &Sent, post: &Post) -> Result<(), Fault> {
        let mut body = content(post);
        body["channel"] = json!(place.chat);
        body["ts"] = json!(sent.id);
        self.api.write("chat.update", &body).await.map(drop)
    }

    async fn delete(&self, place: &Place, sent: &Sent) -> Result<(), Fault> {
        let body = json!({"channel": place.chat, "ts": sent.id});
        self.api.write("chat.delete", &body).await.map(drop)
    }

    async fn download(&self, image: &str, limit: usize) -> Result<Vec<u8>, Fault> {
        self.api.download(image, limit).await
    }
}
