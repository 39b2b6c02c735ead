//! Telegram's Bot API, by long polling.

mod api;
mod html;
mod rich;
mod updates;

use std::time::Duration;

use bingo_sdk::async_trait;
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::platform::{Call, Fault, Inbox, Place, Platform, Post, Rate, Sent};
use api::Api;
use updates::{Update, User};

/// In UTF-16 units, once the markup is parsed.
const MAX_TEXT: usize = 4096;
/// Telegram ignores the rest, and a link would lose its address.
const MAX_ENTITIES: usize = 100;
/// Within the time that any call may take.
const POLL_SECONDS: u64 = 25;
/// How long Telegram keeps an update.
const KEPT: SignedDuration = SignedDuration::from_hours(24);

pub(crate) struct Telegram {
    api: Api,
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    bot: i64,
    offset: i64,
    at: Timestamp,
}

impl Cursor {
    /// An offset drops every update below it. Another bot has other numbers, and after a quiet week
    /// Telegram starts again from a random one, so such an offset could drop new messages.
    fn offset(stored: Value, bot: &User) -> Option<i64> {
        let cursor = Self::deserialize(stored).ok()?;
        let is_fresh = Timestamp::now().duration_since(cursor.at) < KEPT;
        (cursor.bot == bot.id && is_fresh).then_some(cursor.offset)
    }
}

impl Telegram {
    pub(crate) fn new(api_url: Option<Url>, token: String) -> bingo_sdk::Result<Self> {
        Ok(Self { api: Api::new(api_url, token)? })
    }

    async fn poll(&self, bot: &User, inbox: &dyn Inbox) -> Result<(), Fault> {
        let asked = json!({
            "offset": Cursor::offset(inbox.cursor(), bot).unwrap_or(0),
            "timeout": POLL_SECONDS,
            "allowed_updates": ["message", "callback_query"],
        });
        let updates: Vec<Value> = self.api.call("getUpdates", &asked).await?;
        let Some(last) = updates.iter().filter_map(|it| it["update_id"].as_i64()).max() else {
            return Ok(());
        };
        // One by one, so that an update of an unknown shape does not block those behind it.
        let read = |update| {
            Update::deserialize(update)
                .inspect_err(|_| inbox.log("skipped an update of an unknown shape"))
                .ok()
        };
        let updates: Vec<_> = updates.iter().filter_map(read).collect();
        let arrivals = updates.iter().filter_map(|update| update.arrival(bot)).collect();
        let cursor = Cursor { bot: bot.id, offset: last + 1, at: Timestamp::now() };
        inbox.accept(arrivals, Some(json!(cursor))).await?;
        // A button spins until it is answered. That fails for an old press, which still counts.
        let answers = updates.iter().filter_map(Update::press_id).map(async |id| {
            let answer = json!({"callback_query_id": id});
            self.api.call::<IgnoredAny>("answerCallbackQuery", &answer).await
        });
        // The next poll, which may bring a `/stop`, must not wait long for that.
        tokio::time::timeout(Duration::from_secs(2), join_all(answers)).await.ok();
        Ok(())
    }
}

#[async_trait]
impl Platform for Telegram {
    async fn receive(&self, inbox: &dyn Inbox) -> Result<(), Fault> {
        let bot: User = self.api.call("getMe", &json!({})).await?;
        inbox.connected(&bot.handle());
        loop {
            self.poll(&bot, inbox).await?;
        }
    }

    fn rates(&self, place: &Place, call: Call) -> Vec<Rate> {
        let (chat, is_group) = (&place.chat, place.chat.starts_with('-'));
        let rate =
            |bucket, calls, seconds| Rate { bucket, calls, per: Duration::from_secs(seconds) };
        let mut rates = vec![rate("all".into(), 30, 1), rate(format!("chat {chat}"), 1, 1)];
        if is_group {
            rates.push(rate(format!("group {chat}"), 20, 60));
        }
        // Or a stream would spend the minute's calls in its first third, and then stand still.
        if is_group && call == Call::Edit {
            rates.push(rate(format!("edits {chat}"), 1, 4));
        }
        rates
    }

    fn fits(&self, post: &Post) -> bool {
        html::unmentioned(&post.text).encode_utf16().count() <= MAX_TEXT && {
            let html = html::render(&post.text);
            html::length(&html) <= MAX_TEXT && html.matches("</").count() <= MAX_ENTITIES
        }
    }

    async fn send(&self, place: &Place, _key: &str, post: &Post) -> Result<Sent, Fault> {
        #[derive(Deserialize)]
        struct Message {
            message_id: i64,
        }

        let mut message = message(place, post);
        if let Some(topic) = &place.thread {
            message["message_thread_id"] = number(topic);
        }
        let sent: Message = self.api.call("sendMessage", &message).await?;
        Ok(Sent { id: sent.message_id.to_string(), detail: Value::Null })
    }

    async fn edit(&self, place: &Place, sent: &Sent, post: &Post) -> Result<(), Fault> {
        let mut message = message(place, post);
        message["message_id"] = number(&sent.id);
        match self.api.call::<IgnoredAny>("editMessageText", &message).await {
            Err(Fault::Refused(why)) if why.contains("message is not modified") => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn delete(&self, place: &Place, sent: &Sent) -> Result<(), Fault> {
        let message = json!({"chat_id": number(&place.chat), "message_id": number(&sent.id)});
        self.api.call::<IgnoredAny>("deleteMessage", &message).await.map(drop)
    }

    async fn download(&self, image: &str, limit: usize) -> Result<Vec<u8>, Fault> {
        self.api.download(image, limit).await
    }
}

/// What a send and an edit share. An edit without a keyboard removes the one that was there.
fn message(place: &Place, post: &Post) -> Value {
    let mut message =
        json!({"chat_id": number(&place.chat), "link_preview_options": {"is_disabled": true}});
    if post.plain {
        message["text"] = html::unmentioned(&post.text).into();
    } else {
        message["text"] = html::render(&post.text).into();
        message["parse_mode"] = "HTML".into();
    }
    if !post.choices.is_empty() {
        let row =
            |(at, label): (usize, _)| json!([{"text": label, "callback_data": at.to_string()}]);
        let rows: Vec<_> = post.choices.iter().enumerate().map(row).collect();
        message["reply_markup"] = json!({"inline_keyboard": rows});
    }
    message
}

fn number(id: &str) -> Value {
    id.parse::<i64>().map_or_else(|_| id.into(), Value::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fresh_offset_of_the_same_bot_is_used() {
        let bot = User::deserialize(json!({"id": 1, "is_bot": true, "first_name": "b"})).unwrap();
        let offset = |id, at| Cursor::offset(json!(Cursor { bot: id, offset: 5, at }), &bot);
        let now = Timestamp::now();
        assert_eq!(
            [offset(1, now), offset(2, now), offset(1, now - KEPT * 7)],
            [Some(5), None, None]
        );
    }

    #[test]
    fn a_message_holds_4096_utf16_units_and_100_entities() {
        let telegram = Telegram::new("http://127.0.0.1:1".parse().ok(), "1:a".into()).unwrap();
        let fits = |text| telegram.fits(&Post { text, ..Post::default() });
        for (unit, most) in [("<", 4096), ("😀", 2048), ("`a` ", 100)] {
            assert!(fits(unit.repeat(most)) && !fits(unit.repeat(most + 1)), "{unit}");
        }
    }
}
