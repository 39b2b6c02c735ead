//! Telegram's updates, as arrivals.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::rich;
use crate::markup::fenced;
use crate::platform::{self, Action, Arrival, Audience, Person, Place};

/// What a person can send and bingo cannot read. Anything else without text is a service message.
const UNREADABLE: [&str; 10] = [
    "audio",
    "contact",
    "dice",
    "document",
    "location",
    "poll",
    "sticker",
    "video",
    "video_note",
    "voice",
];

#[derive(Deserialize)]
pub(super) struct Update {
    message: Option<Message>,
    callback_query: Option<Press>,
}

#[derive(Deserialize)]
pub(super) struct User {
    pub(super) id: i64,
    is_bot: bool,
    first_name: String,
    username: Option<String>,
}

#[derive(Deserialize)]
struct Press {
    id: String,
    from: User,
    message: Option<Message>,
    data: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    message_id: i64,
    chat: Chat,
    from: Option<User>,
    /// A plain reply in a supergroup has one too, without being in a topic.
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    reply_to_message: Option<Box<Message>>,
    #[serde(default, alias = "caption")]
    text: String,
    #[serde(default, alias = "caption_entities")]
    entities: Vec<Entity>,
    /// One picture in several sizes.
    #[serde(default)]
    photo: Vec<Photo>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Chat {
    id: i64,
    r#type: String,
}

/// Its place is counted in UTF-16 units.
#[derive(Deserialize)]
struct Entity {
    r#type: String,
    offset: usize,
    length: usize,
    url: Option<String>,
    language: Option<String>,
}

#[derive(Deserialize)]
struct Photo {
    file_id: String,
    width: u32,
}

impl User {
    pub(super) fn handle(&self) -> String {
        format!("@{}", self.username.as_ref().unwrap_or(&self.first_name))
    }

    fn person(&self) -> Person {
        Person { id: self.id.to_string(), name: Some(self.first_name.clone()) }
    }
}

impl Update {
    pub(super) fn press_id(&self) -> Option<&str> {
        Some(&self.callback_query.as_ref()?.id)
    }

    pub(super) fn arrival(&self, bot: &User) -> Option<Arrival> {
        if let Some(Press { id, from, message: Some(message), data }) = &self.callback_query {
            let choice = data.as_ref()?.parse().ok()?;
            let action = Action::Chose { message: message.message_id.to_string(), choice };
            let id = format!("press-{id}");
            return Some(Arrival { place: message.place(), id, sender: from.person(), action });
        }
        // Whoever writes in a chat's name has a made-up sender, which many people share.
        let message = self.message.as_ref().filter(|it| !it.rest.contains_key("sender_chat"))?;
        let sender = message.from.as_ref().filter(|from| !from.is_bot)?.person();
        let id = message.message_id.to_string();
        Some(Arrival { place: message.place(), id, sender, action: message.action(bot)? })
    }
}

impl Message {
    fn place(&self) -> Place {
        let topic = self.message_thread_id.filter(|_| self.is_topic_message);
        Place { chat: self.chat.id.to_string(), thread: topic.map(|id| id.to_string()) }
    }

    fn action(&self, bot: &User) -> Option<Action> {
        let (text, is_named) = match self.rest.get("rich_message") {
            Some(rich) => without_handle(&rich::text(rich), &bot.handle()),
            None => self.typed(&bot.handle()),
        };
        let has_text = !self.text.is_empty() || self.rest.contains_key("rich_message");
        // In a topic, what replies to nothing replies to the topic's first message.
        let replied = self.reply_to_message.as_ref();
        let replied = replied.filter(|it| !it.rest.contains_key("forum_topic_created"));
        let is_reply = replied.and_then(|it| it.from.as_ref()).is_some_and(|it| it.id == bot.id);
        let audience = match self.chat.r#type.as_str() {
            "private" => Audience::Direct,
            _ if is_named || is_reply => Audience::Addressed,
            _ => Audience::Others,
        };
        let images = Vec::from_iter(self.image().map(String::from));
        if images.is_empty() && UNREADABLE.iter().any(|kind| self.rest.contains_key(*kind)) {
            let why = "I can read only text and images.".into();
            return Some(Action::Unreadable { why, audience });
        }
        // Telegram's Start button sends this.
        let text = if text == "/start" { "/help".into() } else { text };
        if !has_text && images.is_empty() {
            return None;
        }
        Some(Action::Wrote(platform::Message { text, images, audience }))
    }

    fn image(&self) -> Option<&str> {
        if let Some(photo) = self.photo.iter().max_by_key(|photo| photo.width) {
            return Some(&photo.file_id);
        }
        let document = self.rest.get("document")?;
        document["file_id"].as_str().filter(|_| {
            document["mime_type"].as_str().is_some_and(|mime| mime.starts_with("image/"))
        })
    }

    /// The text without the bot's `handle`, and whether that was in it. Telegram turns typed
    /// backticks and links into entities, so they are put back.
    fn typed(&self, handle: &str) -> (String, bool) {
        let units: Vec<_> = self.text.encode_utf16().collect();
        let mut text = String::new();
        let mut done = 0;
        let mut is_named = false;
        for entity in &self.entities {
            let end = entity.offset.saturating_add(entity.length);
            let (Some(before), Some(inner)) =
                (units.get(done..entity.offset), units.get(entity.offset..end))
            else {
                continue;
            };
            let inner = String::from_utf16_lossy(inner);
            let named = inner.find('@').filter(|at| inner[*at..].eq_ignore_ascii_case(handle));
            let typed = match (entity.r#type.as_str(), named, &entity.url) {
                ("mention" | "bot_command", Some(at), _) => {
                    is_named = true;
                    inner[..at].into()
                }
                ("text_link", _, Some(url)) => format!("[{inner}]({url})"),
                ("code", ..) => format!("`{inner}`"),
                ("pre", ..) => fenced(entity.language.as_deref().unwrap_or_default(), &inner),
                _ => continue,
            };
            text.extend([String::from_utf16_lossy(before), typed]);
            done = end;
        }
        text += &String::from_utf16_lossy(&units[done..]);
        (text.trim().into(), is_named)
    }
}

/// The text without the bot's `handle`, in any letter case, and whether that was in it.
fn without_handle(text: &str, handle: &str) -> (String, bool) {
    let (mut kept, mut rest, mut is_named) = (String::new(), text, false);
    while let Some(at) = rest.find('@') {
        let name = rest[at + 1..]
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .next()
            .unwrap_or_default();
        let end = at + 1 + name.len();
        let is_own = rest[at..end].eq_ignore_ascii_case(handle);
        kept += &rest[..if is_own { at } else { end }];
        is_named |= is_own;
        rest = &rest[end..];
    }
    ((kept + rest).trim().into(), is_named)
}

#[cfg(test)]
mod tests;
