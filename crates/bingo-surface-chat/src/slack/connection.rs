//! One Socket Mode connection, and catching up beside it.
//!
//! The cursor is a moment up to which everything is stored. It begins at the first start, and moves
//! only once nothing that was missed is still to be fetched.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bingo_sdk::{Code, Error};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;

use super::Slack;
use super::events::{self, Written};
use super::history::Moment;
use crate::platform::{Action, Arrival, Audience, Fault, Inbox, Place};
use crate::socket::Socket;

/// How long a look-up may hold up an event, which must be acknowledged within three seconds.
const LOOK_UP: Duration = Duration::from_secs(1);

struct Connection<'a> {
    slack: &'a Slack,
    inbox: &'a dyn Inbox,
    /// The bot's user id.
    bot: &'a str,
    since: Moment,
    caught_up: AtomicBool,
    /// The message that brought the bot into each thread whose history was read.
    joined: Mutex<BTreeMap<Place, String>>,
}

pub(super) async fn run(slack: &Slack, inbox: &dyn Inbox) -> Result<(), Fault> {
    let start = Moment::now();
    let me = slack.api.ask("auth.test", &[]).await?;
    let opened = slack.app.ask("apps.connections.open", &[]).await?;
    let mut socket = Socket::connect(opened["url"].as_str().unwrap_or_default()).await?;
    // Only with the greeting do events begin, so history that is read earlier could leave a gap.
    let greeting = next(&mut socket).await?;
    if !goes_on(&greeting)? {
        let why = format!("Slack declined the connection: {}", greeting["reason"]);
        return Err(Fault::Unreachable(why));
    }
    let since = Moment::deserialize(inbox.cursor()).unwrap_or(start);
    inbox.accept(Vec::new(), Some(json!(since))).await?;
    inbox.connected(me["user"].as_str().unwrap_or_default());

    let bot = me["user_id"].as_str().unwrap_or_default();
    let caught_up = AtomicBool::new(false);
    let joined = Mutex::default();
    let connection = Connection { slack, inbox, bot, since, caught_up, joined };
    let catching_up = async {
        connection.catch_up().await?;
        std::future::pending().await
    };
    tokio::select! {
        ended = connection.listen(&mut socket) => ended,
        failed = catching_up => failed,
    }
}

async fn next(socket: &mut Socket) -> Result<Value, Fault> {
    Ok(serde_json::from_slice(&socket.next().await?.into_data()).unwrap_or_default())
}

fn goes_on(envelope: &Value) -> Result<bool, Fault> {
    if envelope["reason"] == "link_disabled" {
        let error = Error::new(Code::Config, "Socket Mode was turned off for the Slack app");
        return Err(Fault::Fatal(error.hint("turn it on again in the app's settings")));
    }
    Ok(envelope["type"] != "disconnect")
}

impl Connection<'_> {
    async fn listen(&self, socket: &mut Socket) -> Result<(), Fault> {
        loop {
            let envelope = next(socket).await?;
            if !goes_on(&envelope)? {
                return Ok(());
            }
            let (payload, event) = (&envelope["payload"], &envelope["payload"]["event"]);
            if let Some("message" | "app_mention") = event["type"].as_str() {
                self.take(event).await?;
            } else if let Some(press) = events::press(payload) {
                self.store(vec![press], None).await?;
            }
            if let Some(id) = envelope.get("envelope_id") {
                socket.send(Message::text(json!({"envelope_id": id}).to_string())).await?;
            }
        }
    }

    async fn take(&self, event: &Value) -> Result<(), Fault> {
        let (Ok(written), Some(chat)) = (Written::deserialize(event), event["channel"].as_str())
        else {
            return Ok(());
        };
        let at = Moment::of(&written.ts);
        let arrivals = written.arrivals(chat, self.bot);
        let Some(first) = arrivals.first() else { return Ok(()) };
        if self.caught_up.load(Ordering::Relaxed) {
            return self.store(arrivals, at).await;
        }
        // What this conversation missed goes first, if it can be had in time.
        let mut missed = Vec::new();
        if self.is_for_bot(first) {
            let fetched = timeout(LOOK_UP, self.missed(&first.place));
            let earlier = fetched.await.into_iter().flatten().flatten();
            missed.extend(earlier.flat_map(|written| written.arrivals(chat, self.bot)));
            missed.retain(|earlier| earlier.id < first.id);
        }
        missed.extend(arrivals);
        self.store(missed, None).await
    }

    async fn catch_up(&self) -> Result<(), Fault> {
        let start = Moment::now();
        let mut places = self.unless_refused(self.slack.history.places(self.inbox).await)?;
        while let Some(place) = places.pop() {
            let mut arrivals = Vec::new();
            for written in self.unless_refused(self.missed(&place).await)? {
                if place.thread.is_none() && written.reply_count > 0 {
                    let thread = Place { thread: Some(written.ts.clone()), ..place.clone() };
                    places.retain(|known| *known != thread);
                    places.push(thread);
                }
                arrivals.extend(written.arrivals(&place.chat, self.bot));
            }
            if !arrivals.is_empty() {
                self.store(arrivals, None).await?;
            }
        }
        self.store(Vec::new(), Some(start)).await?;
        self.caught_up.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn missed(&self, place: &Place) -> Result<Vec<Written>, Fault> {
        let mut messages = self.slack.history.read(place, self.since).await?;
        // What was said in a thread before the bot joined it would now pass for a reply to the bot.
        if place.thread.is_some() && !events::is_direct(&place.chat) {
            let involves = |it: &Written| it.involves(self.bot, |user| self.inbox.admits(user));
            let Some(first) = messages.iter().position(involves) else { return Ok(Vec::new()) };
            messages.drain(..first);
            self.joined.lock().insert(place.clone(), messages[0].ts.clone());
        }
        messages.retain(|written| Moment::of(&written.ts) > Some(self.since));
        Ok(messages)
    }

    /// A history that may not be read, as for want of a scope, does not stop the live messages.
    fn unless_refused<T>(&self, fetched: Result<Vec<T>, Fault>) -> Result<Vec<T>, Fault> {
        let why = match fetched {
            Err(Fault::Refused(why)) => why,
            Err(Fault::Fatal(error)) if error.code == Code::Config => error.explained(),
            Err(Fault::Gone) => return Ok(Vec::new()),
            fetched => return fetched,
        };
        self.inbox.log(&format!("messages sent while bingo was away may be missed: {why}"));
        Ok(Vec::new())
    }

    async fn store(&self, mut arrivals: Vec<Arrival>, upto: Option<Moment>) -> Result<(), Fault> {
        for arrival in &mut arrivals {
            if self.is_for_bot(arrival) {
                let name = timeout(LOOK_UP, self.slack.name_of(&arrival.sender.id));
                arrival.sender.name = name.await.ok().flatten();
            }
        }
        // The history may have overtaken an event from before the bot joined, even just now.
        arrivals.retain(|it| self.joined.lock().get(&it.place).is_none_or(|first| it.id >= *first));
        let stored = Moment::deserialize(self.inbox.cursor()).ok();
        let cursor = upto.map(Moment::settled).filter(|&moment| Some(moment) > stored);
        self.inbox.accept(arrivals, cursor.map(|moment| json!(moment))).await
    }

    /// Whether it may become a prompt, and so is worth a call.
    fn is_for_bot(&self, arrival: &Arrival) -> bool {
        matches!(&arrival.action, Action::Wrote(message) if message.audience != Audience::Others)
            && self.inbox.admits(&arrival.sender.id)
    }
}
