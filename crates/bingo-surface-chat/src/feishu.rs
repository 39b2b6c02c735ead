//! Feishu and Lark: events come over the long connection, and each post is a card.

mod api;
mod card;
mod editor;
mod frame;
mod history;
mod incoming;
mod listener;

use std::time::Duration;

use bingo_sdk::{Code, Error, async_trait};
use reqwest::Method;
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use self::api::Api;
use self::editor::Editor;
use crate::json::text;
use crate::platform::{Call, Fault, Inbox, Place, Platform, Post, Rate, Sent};

const FEISHU: &str = "https://open.feishu.cn";
const MESSAGES: &str = "im/v1/messages";
const MAX_UUID: usize = 50;

pub(crate) struct Feishu {
    api: Api,
    editor: Editor,
}

impl Feishu {
    pub(crate) fn new(
        api_url: Option<Url>,
        app_id: String,
        app_secret: String,
    ) -> bingo_sdk::Result<Self> {
        let base = api_url.map_or_else(|| Url::parse(FEISHU), Ok);
        let base = base.map_err(|error| Error::new(Code::Internal, error.to_string()))?;
        Ok(Self { api: Api::new(base, app_id, app_secret)?, editor: Editor::default() })
    }
}

#[async_trait]
impl Platform for Feishu {
    async fn receive(&self, inbox: &dyn Inbox) -> Result<(), Fault> {
        listener::listen(&self.api, inbox).await
    }

    fn rates(&self, place: &Place, call: Call) -> Vec<Rate> {
        // In a second, a chat takes five messages and a card ten calls. An edit makes up to three.
        let in_chat = if call == Call::Edit { 3 } else { 5 };
        let rate = |scope: &str, calls, seconds| Rate {
            bucket: format!("{call:?} {scope}"),
            calls,
            per: Duration::from_secs(seconds),
        };
        vec![rate(&place.chat, in_chat, 1), rate("second", 50, 1), rate("minute", 1000, 60)]
    }

    fn fits(&self, post: &Post) -> bool {
        card::fits(post)
    }

    async fn send(&self, place: &Place, key: &str, post: &Post) -> Result<Sent, Fault> {
        let uuid = &format!("{:x}", Sha256::digest(format!("{} {key}", place.chat)))[..MAX_UUID];
        let content = card::card(post, false);
        let mut body = json!({"msg_type": "interactive", "content": content, "uuid": uuid});
        let request = match &place.thread {
            Some(root) => {
                body["reply_in_thread"] = true.into();
                self.api.request(Method::POST, MESSAGES, &[root, "reply"])
            }
            None => {
                body["receive_id"] = place.chat.as_str().into();
                let request = self.api.request(Method::POST, MESSAGES, &[]);
                request.query(&[("receive_id_type", "chat_id")])
            }
        };
        let message = self.api.call(request.json(&body)).await.map_err(|fault| match fault {
            Fault::Gone => Fault::Refused("the thread's first message was recalled".into()),
            other => other,
        })?;
        let detail = json!({"created": incoming::created(&message)});
        Ok(Sent { id: text(&message["message_id"]).into(), detail })
    }

    async fn edit(&self, _: &Place, sent: &Sent, post: &Post) -> Result<(), Fault> {
        self.editor.edit(&self.api, sent, post).await
    }

    async fn delete(&self, _: &Place, sent: &Sent) -> Result<(), Fault> {
        self.editor.forget(sent);
        self.api.call(self.api.request(Method::DELETE, MESSAGES, &[&sent.id])).await.map(drop)
    }

    async fn download(&self, image: &str, limit: usize) -> Result<Vec<u8>, Fault> {
        let (message, key) = image.split_once('/').unwrap_or_default();
        let request = self.api.request(Method::GET, MESSAGES, &[message, "resources", key]);
        self.api.file(request.query(&[("type", "image")]), limit).await
    }
}
