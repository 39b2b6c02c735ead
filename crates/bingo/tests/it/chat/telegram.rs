//! The suite on a mock of Telegram's Bot API.

mod html;
mod mock;

use serde_json::json;

use super::bot::{ANN, Bot};
use super::world::{Chat, Mishap, Shown, Who, World};
use mock::{HANDLE, Mock, TOKEN, bot, chat_of, user};

suite!(world);

const GROUP: i64 = -1_001_234_567_890;

pub(crate) fn world() -> impl World {
    Mock::start()
}

fn user_id(who: Who) -> i64 {
    match who {
        Who::Ann => 7_000_000_001,
        Who::Bob => 7_000_000_002,
        Who::Stranger => 7_000_000_003,
    }
}

fn chat_id(chat: Chat) -> i64 {
    match chat {
        Chat::Direct(who) => user_id(who),
        Chat::Group => GROUP,
    }
}

fn person(who: Who) -> serde_json::Value {
    user(user_id(who), &format!("{who:?}"))
}

/// The text and its entities. In a group it names the bot, as a person would.
fn addressed(chat: Chat, text: &str) -> (String, serde_json::Value) {
    let entity = |kind, length| json!([{"type": kind, "offset": 0, "length": length}]);
    let (first, rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
    match (chat, text.starts_with('/')) {
        (Chat::Group, true) => {
            (format!("{first}{HANDLE}{rest}"), entity("bot_command", first.len() + HANDLE.len()))
        }
        (Chat::Group, false) => (format!("{HANDLE} {text}"), entity("mention", HANDLE.len())),
        (_, true) => (text.into(), entity("bot_command", first.len())),
        (_, false) => (text.into(), json!([])),
    }
}

impl World for Mock {
    fn config(&self) -> String {
        self.config_for(&[Who::Ann, Who::Bob].map(user_id))
    }

    fn config_with_bad_token(&self) -> String {
        self.config().replace(TOKEN, "4242:AAF-a-token-that-was-revoked")
    }

    fn secrets(&self) -> Vec<String> {
        vec![TOKEN.split_once(':').unwrap().1.into()]
    }

    fn id_of(&self, who: Who) -> String {
        user_id(who).to_string()
    }

    fn say(&self, who: Who, chat: Chat, text: &str) {
        let (text, entities) = addressed(chat, text);
        self.state().write(person(who), chat_id(chat), json!({"text": text, "entities": entities}));
    }

    fn chatter(&self, who: Who, text: &str) {
        self.state().write(person(who), GROUP, json!({"text": text}));
    }

    fn reply(&self, who: Who, text: &str) {
        let mut state = self.state();
        let id = state.posts.iter().rfind(|post| post.chat == GROUP).unwrap().id;
        let to = json!({"message_id": id, "date": 1, "chat": chat_of(GROUP), "from": bot()});
        let fields = json!({"text": text, "message_thread_id": id, "reply_to_message": to});
        state.write(person(who), GROUP, fields);
    }

    fn send_image(&self, who: Who, chat: Chat, caption: &str, png: &[u8]) {
        let ((caption, entities), mut state) = (addressed(chat, caption), self.state());
        let photo = [(90, b"a thumbnail".as_slice()), (800, png)].map(|(side, bytes)| {
            state.files.push(bytes.into());
            json!({"file_id": (state.files.len() - 1).to_string(), "width": side, "height": side})
        });
        let fields = json!({"caption": caption, "caption_entities": entities, "photo": photo});
        state.write(person(who), chat_id(chat), fields);
    }

    fn choose(&self, who: Who, chat: Chat, choice: usize) {
        let (chat, mut state) = (chat_id(chat), self.state());
        let post =
            state.posts.iter().rfind(|it| it.chat == chat && !it.buttons.is_empty()).unwrap();
        let message =
            json!({"message_id": post.id, "date": 1, "chat": chat_of(chat), "from": bot()});
        let data = post.buttons[choice]["callback_data"].clone();
        let id = state.next_id().to_string();
        let press = json!({"id": id, "from": person(who), "message": message, "data": data});
        state.unanswered.push(id.into());
        state.deliver(json!({"callback_query": press}));
    }

    fn shown(&self, chat: Chat) -> Vec<Shown> {
        let state = self.state();
        state
            .posts
            .iter()
            .filter(|it| it.chat == chat_id(chat))
            .map(|it| it.shown.clone())
            .collect()
    }

    fn redeliver(&self) {
        let mut state = self.state();
        let latest = state.latest.clone();
        state.deliver(latest);
    }

    fn inject(&self, mishap: Mishap) {
        self.state().mishaps.push(mishap);
    }

    fn pending_mishaps(&self) -> usize {
        self.state().mishaps.len()
    }

    fn breaches(&self) -> Vec<String> {
        self.state().breaches.clone()
    }

    fn has_idempotent_sends(&self) -> bool {
        false
    }
}

#[test]
fn every_press_is_answered_so_that_its_button_stops_spinning() {
    let world = Mock::start();
    let ask = json!({"name": "ask", "input": {"question": "Which?", "choices": ["a", "b"]}});
    let bot = Bot::scripted(&world, json!([{"tools": [ask]}, {"text": "Noted."}]));
    world.say(Who::Ann, ANN, "ask me");
    bot.asks(ANN, "Which?", 2);

    world.choose(Who::Stranger, ANN, 0);
    world.choose(Who::Ann, ANN, 1);
    bot.shows(ANN, "Answered “b”");
    bot.until("the presses' answers", || world.state().unanswered.is_empty());
    bot.finish();
}

#[test]
fn the_mock_refuses_bad_html_and_finds_mentions() {
    for bad in ["a < b", "a & b", "<T>", "<b>a", "<b><i>a</b></i>", "<b><code>a</code></b>"] {
        assert!(html::parse(bad).is_err(), "{bad}");
    }
    let mentions = |text| html::parse(text).unwrap().mentions;
    assert!(mentions("@<b>anna</b>") && mentions("<a href=\"tg://user?id=7\">a</a>"));
    assert!(!mentions("a@example.com <code>@anna</code>"));
}
