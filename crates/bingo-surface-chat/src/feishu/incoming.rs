//! What people wrote and pressed. An event and a chat's history give a message in two shapes.

use serde_json::Value;

use crate::json::{list, text};
use crate::platform::{Action, Arrival, Audience, Message, Person, Place};

/// A person's message, in either shape.
pub(super) struct Incoming<'a> {
    message: &'a Value,
    kind: &'a str,
    content: &'a str,
    pub(super) sender: &'a str,
    pub(super) direct: bool,
}

impl<'a> Incoming<'a> {
    pub(super) fn from_event(event: &'a Value) -> Option<Self> {
        let (message, sender) = (&event["message"], &event["sender"]);
        (sender["sender_type"] == "user").then(|| Self {
            message,
            kind: text(&message["message_type"]),
            content: text(&message["content"]),
            sender: text(&sender["sender_id"]["open_id"]),
            direct: message["chat_type"] == "p2p",
        })
    }

    pub(super) fn from_history(message: &'a Value, direct: bool) -> Option<Self> {
        let sender = &message["sender"];
        (sender["sender_type"] == "user" && message["deleted"] != true).then(|| Self {
            message,
            kind: text(&message["msg_type"]),
            content: text(&message["body"]["content"]),
            sender: text(&sender["id"]),
            direct,
        })
    }

    pub(super) fn created(&self) -> i64 {
        created(self.message)
    }

    /// A thread is named by its first message, since a reply to that is how one writes in it.
    pub(super) fn place(&self) -> Place {
        let root = self.field("root_id").or(self.field("message_id"));
        let thread = self.field("thread_id").and(root).map(Into::into);
        Place { chat: text(&self.message["chat_id"]).into(), thread }
    }

    /// The message that this one answers.
    pub(super) fn parent(&self) -> Option<&str> {
        self.field("parent_id")
    }

    /// Whom it is for, leaving aside whose message it answers.
    pub(super) fn audience(&self, bot: &str) -> Audience {
        if self.direct {
            Audience::Direct
        } else if self.mentions().any(|mention| mentioned(mention) == bot) {
            Audience::Addressed
        } else if self.field("thread_id").is_some() {
            Audience::Thread
        } else {
            Audience::Others
        }
    }

    pub(super) fn arrival(&self, bot: &str, audience: Audience) -> Arrival {
        let action = match self.read() {
            Some((text, images)) => {
                Action::Wrote(Message { text: self.with_names(&text, bot), images, audience })
            }
            None => {
                let why = "bingo reads only text and images on Feishu.".into();
                Action::Unreadable { why, audience }
            }
        };
        let sender = Person { id: self.sender.into(), name: None };
        Arrival {
            place: self.place(),
            id: text(&self.message["message_id"]).into(),
            sender,
            action,
        }
    }

    /// Its text, where a key stands for each mention, and its images.
    fn read(&self) -> Option<(String, Vec<String>)> {
        let content: Value = serde_json::from_str(self.content).ok()?;
        let image = |it: &Value| {
            format!("{}/{}", text(&self.message["message_id"]), text(&it["image_key"]))
        };
        match self.kind {
            "text" => Some((text(&content["text"]).into(), Vec::new())),
            "image" => Some((String::new(), vec![image(&content)])),
            "post" => {
                let rows = list(&content["content"]);
                let lines = rows.iter().map(|row| list(row).iter().map(run).collect::<String>());
                let title = text(&content["title"]).to_owned();
                let lines: Vec<_> = [title].into_iter().chain(lines).collect();
                let images = rows.iter().flat_map(list).filter(|it| it["tag"] == "img");
                Some((lines.join("\n"), images.map(image).collect()))
            }
            _ => None,
        }
    }

    /// Puts names for the keys, such as `@_user_1`, and leaves out the bot's.
    fn with_names(&self, keyed: &str, bot: &str) -> String {
        let (mut named, mut rest) = (String::new(), keyed);
        while let Some(at) = rest.find("@_") {
            named += &rest[..at];
            rest = &rest[at..];
            // `@_user_10` begins with `@_user_1`.
            let found = (self.mentions().map(|mention| (text(&mention["key"]), mention)))
                .filter(|(key, _)| !key.is_empty() && rest.starts_with(key))
                .max_by_key(|(key, _)| key.len());
            match found {
                Some((key, mention)) if mentioned(mention) == bot => {
                    rest = &rest[key.len()..];
                    rest = rest.strip_prefix(' ').unwrap_or(rest);
                }
                Some((key, mention)) => {
                    named.extend(["@", text(&mention["name"])]);
                    rest = &rest[key.len()..];
                }
                None => {
                    named.push('@');
                    rest = &rest[1..];
                }
            }
        }
        (named + rest).trim().into()
    }

    fn mentions(&self) -> impl Iterator<Item = &Value> {
        list(&self.message["mentions"]).iter()
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.message[name].as_str().filter(|it| !it.is_empty())
    }
}

/// The press of a button, from a whole `card.action.trigger` callback.
pub(super) fn press(callback: &Value) -> Option<Arrival> {
    let (event, context) = (&callback["event"], &callback["event"]["context"]);
    Some(Arrival {
        place: Place { chat: context["open_chat_id"].as_str()?.into(), thread: None },
        id: callback["header"]["event_id"].as_str()?.into(),
        sender: Person { id: event["operator"]["open_id"].as_str()?.into(), name: None },
        action: Action::Chose {
            message: context["open_message_id"].as_str()?.into(),
            choice: event["action"]["value"]["choice"].as_str()?.parse().ok()?,
        },
    })
}

/// When a message was written, in milliseconds by Feishu's clock.
pub(super) fn created(message: &Value) -> i64 {
    text(&message["create_time"]).parse().unwrap_or_default()
}

/// One stretch of a line of a rich-text message.
fn run(element: &Value) -> String {
    let words = text(&element["text"]);
    match text(&element["tag"]) {
        "a" if element["href"] != words => format!("[{words}]({})", text(&element["href"])),
        "at" if text(&element["user_id"]).starts_with("@_") => text(&element["user_id"]).into(),
        "at" => format!("@{}", text(&element["user_name"])),
        "code_block" => {
            let language = text(&element["language"]).to_lowercase();
            format!("```{language}\n{}\n```", words.trim_end_matches('\n'))
        }
        "emotion" => format!(":{}:", text(&element["emoji_type"])),
        "hr" => "---".into(),
        _ => words.into(),
    }
}

fn mentioned(mention: &Value) -> &str {
    mention["id"].as_str().unwrap_or(text(&mention["id"]["open_id"]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn action(kind: &str, content: Value) -> Action {
        let message = json!({
            "message_id": "om_1", "msg_type": kind, "body": {"content": content.to_string()},
            "sender": {"id": "ou_ann", "sender_type": "user"},
            "mentions": [
                {"key": "@_user_1", "id": "ou_bot", "name": "bingo"},
                {"key": "@_user_10", "id": "ou_bob", "name": "鲍勃"},
            ],
        });
        let incoming = Incoming::from_history(&message, false).unwrap();
        incoming.arrival("ou_bot", incoming.audience("ou_bot")).action
    }

    fn wrote(text: &str, images: &[&str]) -> Action {
        let images = images.iter().map(|&it| it.into()).collect();
        Action::Wrote(Message { text: text.into(), images, audience: Audience::Addressed })
    }

    #[test]
    fn the_bots_name_is_left_out_and_other_people_are_named() {
        let content = json!({"text": "@_user_1 ask @_user_10 about @_x"});
        assert_eq!(action("text", content), wrote("ask @鲍勃 about @_x", &[]));
    }

    #[test]
    fn rich_text_keeps_its_links_code_and_images() {
        let content = json!({"title": "", "content": [
            [{"tag": "at", "user_id": "@_user_1"}, {"tag": "text", "text": " see "},
             {"tag": "a", "text": "this", "href": "https://example.com"}],
            [{"tag": "code_block", "language": "GO", "text": "f()\n"}],
            [{"tag": "img", "image_key": "img_1"}],
        ]});
        let text = "see [this](https://example.com)\n```go\nf()\n```";
        assert_eq!(action("post", content), wrote(text, &["om_1/img_1"]));
    }

    #[test]
    fn a_voice_note_is_unreadable() {
        assert!(matches!(action("audio", json!({"file_key": "f"})), Action::Unreadable { .. }));
    }
}
