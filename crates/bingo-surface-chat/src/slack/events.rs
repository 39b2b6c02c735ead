//! Slack's messages and button presses as arrivals.

use serde::Deserialize;
use serde_json::Value;

use super::text;
use crate::platform::{Action, Arrival, Audience, Message, Person, Place};

/// What a model can be shown.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// A message, as an event or a history holds it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Written {
    /// Its time, which is also its id.
    pub(super) ts: String,
    pub(super) reply_count: usize,
    thread_ts: Option<String>,
    user: Option<String>,
    bot_id: Option<String>,
    subtype: Option<String>,
    text: String,
    files: Vec<File>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct File {
    mimetype: Option<String>,
    url_private: Option<String>,
}

impl File {
    fn image(self) -> Option<String> {
        self.url_private.filter(|_| self.mimetype.is_some_and(|kind| IMAGES.contains(&&*kind)))
    }
}

impl Written {
    /// Whether a thread is the bot's from this message on: the bot wrote it, or it names the bot
    /// and its sender is admitted.
    pub(super) fn involves(&self, bot: &str, admits: impl Fn(&str) -> bool) -> bool {
        let names_bot = || text::as_typed(&self.text, bot).1;
        self.user.as_ref().is_some_and(|user| user == bot || admits(user) && names_bot())
    }

    /// The id is the message's own, so its `message` event, its `app_mention` event and its entry
    /// in the history are one arrival.
    pub(super) fn arrivals(self, chat: &str, bot: &str) -> Vec<Arrival> {
        // The other subtypes are edits, deletions, joins and the like.
        let typed = matches!(
            self.subtype.as_deref(),
            None | Some("file_share" | "thread_broadcast" | "me_message")
        );
        let Some(user) = self.user.filter(|user| typed && user != bot && self.bot_id.is_none())
        else {
            return Vec::new();
        };
        let (text, named) = text::as_typed(&self.text, bot);
        let audience = match &self.thread_ts {
            _ if is_direct(chat) => Audience::Direct,
            _ if named => Audience::Addressed,
            Some(root) if *root != self.ts => Audience::Thread,
            _ => Audience::Others,
        };
        let place = place(chat, self.thread_ts.as_deref().unwrap_or(&self.ts));
        let sender = Person { id: user, name: None };
        let arrival =
            |id, action| Arrival { place: place.clone(), id, sender: sender.clone(), action };

        let files = self.files.len();
        let images: Vec<_> = self.files.into_iter().filter_map(File::image).collect();
        let mut arrivals = Vec::new();
        if images.len() < files {
            let why = "Of attached files, bingo reads only PNG, JPEG, GIF and WebP images.".into();
            let action = Action::Unreadable { why, audience: audience.clone() };
            arrivals.push(arrival(format!("{}/files", self.ts), action));
        }
        if !text.is_empty() || !images.is_empty() {
            arrivals.push(arrival(self.ts, Action::Wrote(Message { text, images, audience })));
        }
        arrivals
    }
}

/// A `block_actions` payload for one of the bot's buttons.
pub(super) fn press(payload: &Value) -> Option<Arrival> {
    let at = |pointer| payload.pointer(pointer)?.as_str();
    let message = at("/container/message_ts")?;
    Some(Arrival {
        place: place(at("/container/channel_id")?, at("/message/thread_ts").unwrap_or(message)),
        id: at("/actions/0/action_ts")?.into(),
        sender: Person { id: at("/user/id")?.into(), name: None },
        action: Action::Chose {
            message: message.into(),
            choice: at("/actions/0/value")?.parse().ok()?,
        },
    })
}

/// A direct chat is one conversation. Anywhere else, each thread is one.
fn place(chat: &str, root: &str) -> Place {
    Place { chat: chat.into(), thread: (!is_direct(chat)).then(|| root.into()) }
}

/// An `app_mention` has no `channel_type`, but the id tells.
pub(super) fn is_direct(chat: &str) -> bool {
    chat.starts_with('D')
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deeds(chat: &str, mut message: Value) -> Vec<(Option<String>, Action)> {
        message["ts"] = "2.0".into();
        let arrivals = Written::deserialize(message).unwrap().arrivals(chat, "UBOT");
        arrivals.into_iter().map(|arrival| (arrival.place.thread, arrival.action)).collect()
    }

    fn hi(audience: Audience) -> Action {
        Action::Wrote(Message { text: "hi".into(), images: vec![], audience })
    }

    #[test]
    fn a_direct_chat_is_one_conversation_and_so_is_each_thread_of_a_channel() {
        let reply = json!({"user": "U1", "text": "hi", "thread_ts": "1.0"});
        let root = json!({"user": "U1", "text": "hi", "thread_ts": "2.0"});
        let named = json!({"user": "U1", "text": "<@UBOT> hi"});
        assert_eq!(deeds("D1", reply.clone()), [(None, hi(Audience::Direct))]);
        assert_eq!(deeds("C1", reply), [(Some("1.0".into()), hi(Audience::Thread))]);
        assert_eq!(deeds("C1", root), [(Some("2.0".into()), hi(Audience::Others))]);
        assert_eq!(deeds("C1", named), [(Some("2.0".into()), hi(Audience::Addressed))]);
    }

    #[test]
    fn what_no_person_typed_does_not_arrive() {
        for message in [
            json!({"user": "UBOT", "text": "hi"}),
            json!({"user": "U1", "bot_id": "B1", "text": "hi"}),
            json!({"user": "U1", "subtype": "channel_join", "text": "<@U1> has joined"}),
            json!({"subtype": "message_changed", "message": {"user": "U1", "text": "hi"}}),
        ] {
            assert_eq!(deeds("D1", message), []);
        }
    }

    #[test]
    fn a_file_that_is_no_image_is_answered_and_its_caption_is_kept() {
        let file = json!({"mimetype": "application/pdf", "url_private": "https://x.test/a.pdf"});
        let deeds = deeds("D1", json!({"user": "U1", "text": "hi", "files": [file]}));
        assert!(matches!(deeds[0].1, Action::Unreadable { .. }));
        assert_eq!(deeds[1..], [(None, hi(Audience::Direct))]);
    }
}
