//! What a chat platform must do. Routing, pacing, splitting and delivery are shared by all.
//!
//! An adapter makes each call once and reports how it went. It never retries or waits out a limit.

use std::fmt;
use std::time::Duration;

use bingo_sdk::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[async_trait]
pub(crate) trait Platform: Send + Sync {
    /// Connects, catches up on what was missed, and passes on what arrives. It returns `Ok` when
    /// the platform asks for a new connection, and is then called again.
    async fn receive(&self, inbox: &dyn Inbox) -> Result<(), Fault>;

    /// The limits that one more call to `place` counts against.
    fn rates(&self, place: &Place, call: Call) -> Vec<Rate>;

    /// Whether one message can hold `post` once it is rendered, as markup or plain, sent or edited.
    /// A text that does not fit may fit again once it is a little longer, but not much longer.
    fn fits(&self, post: &Post) -> bool;

    /// `key` is the same each time that this message is tried, also after a restart. A platform
    /// with idempotent sends shows it once. What it then shows may be an earlier try's text.
    async fn send(&self, place: &Place, key: &str, post: &Post) -> Result<Sent, Fault>;

    /// Showing the same again is no fault.
    async fn edit(&self, place: &Place, sent: &Sent, post: &Post) -> Result<(), Fault>;

    async fn delete(&self, place: &Place, sent: &Sent) -> Result<(), Fault>;

    /// The bytes of one of [`Message::images`]. Past `limit` it is `Refused`.
    async fn download(&self, image: &str, limit: usize) -> Result<Vec<u8>, Fault>;
}

/// Where an adapter leaves what it receives. Once a call returns, what it was given survives a
/// crash, so only then may the platform be told that it arrived.
#[async_trait]
pub(crate) trait Inbox: Send + Sync {
    /// Says that the token was accepted, and what the bot is called.
    fn connected(&self, name: &str);

    /// Tells the owner something, on stderr.
    fn log(&self, text: &str);

    /// Whether this user may use the bot.
    fn admits(&self, user: &str) -> bool;

    /// What was last given to [`Self::accept`], or `null` before the first time.
    fn cursor(&self) -> Value;

    /// The places that have a session, for a platform whose missed messages must be asked for.
    fn places(&self) -> Vec<Place>;

    /// Stores `arrivals` and, if given, the adapter's place in the platform's stream. It is quick:
    /// it waits for the disk and for nothing else. An arrival that came before is ignored.
    async fn accept(&self, arrivals: Vec<Arrival>, cursor: Option<Value>) -> Result<(), Fault>;
}

/// A conversation: a chat, or one thread of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) chat: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) thread: Option<String>,
}

/// Something that a person did. The bot's own messages, and other bots', never arrive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub(crate) place: Place,
    /// The platform's id for the message or the press: unique in its chat, and the same if it
    /// is delivered again.
    pub(crate) id: String,
    pub(crate) sender: Person,
    #[serde(rename = "deed")]
    pub(crate) action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Person {
    /// As `allow` names them.
    pub(crate) id: String,
    /// Chosen by themselves, so it may hold anything.
    pub(crate) name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(crate) enum Action {
    Wrote(Message),
    /// Pressed the button, or added the reaction, for `choices[choice]` of the message whose
    /// [`Sent::id`] is `message`. The place's thread may be unknown.
    Chose {
        message: String,
        choice: usize,
    },
    /// Sent what bingo cannot read, such as a voice note. The sender is told `why`.
    Unreadable {
        why: String,
        audience: Audience,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Message {
    /// As it was typed: without the platform's escapes, the quote of a reply or the bot's name.
    pub(crate) text: String,
    /// Each for [`Platform::download`]. They are stored, so none holds a secret.
    pub(crate) images: Vec<String>,
    pub(crate) audience: Audience,
}

/// Whom a message was for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Audience {
    /// The bot, in a chat of two.
    Direct,
    /// The bot, in a group: it is named or replied to.
    Addressed,
    /// A group, in a thread. That is a reply to the bot if the thread has a session.
    Thread,
    /// The others in a group.
    Others,
}

/// One message as it should look.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Post {
    /// Markdown, and never blank.
    pub(crate) text: String,
    /// Show `text` as it is, since the platform refused its markup.
    pub(crate) plain: bool,
    /// Labels for buttons or reactions, nine at most. The text lists them too, numbered from 1.
    pub(crate) choices: Vec<String>,
    /// More edits will follow soon.
    pub(crate) streaming: bool,
}

/// A message of the bot's. It is stored, so that a restart can go on editing it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sent {
    pub(crate) id: String,
    /// Whatever else the adapter needs for an edit.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(crate) detail: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Send,
    Edit,
    Delete,
}

/// At most `calls` in any stretch of `per`, among all the calls that name `bucket`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rate {
    pub(crate) bucket: String,
    pub(crate) calls: usize,
    pub(crate) per: Duration,
}

/// Why a call failed. No text holds a secret.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fault {
    /// Too many calls. The platform did nothing, and says how long to wait.
    Throttled(Duration),
    /// The connection dropped or the server failed, so the call may or may not have counted.
    Unreachable(String),
    /// The markup was refused. The same post may pass as `plain`.
    Markup(String),
    /// The message can no longer be edited: it was deleted, or it has expired.
    Gone,
    /// This call will never pass, as when the bot was removed from the chat.
    Refused(String),
    /// The token or the set-up is wrong, and the channel stops. The hint says how to mend it.
    Fatal(bingo_sdk::Error),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Throttled(_) => f.write_str("the platform wants fewer calls"),
            Self::Unreachable(why) | Self::Markup(why) | Self::Refused(why) => f.write_str(why),
            Self::Gone => f.write_str("it is gone"),
            Self::Fatal(error) => f.write_str(&error.explained()),
        }
    }
}
