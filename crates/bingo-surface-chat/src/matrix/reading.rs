//! What a room's events mean. Anyone can put any JSON in one, so nothing here relies on its shape.

use serde_json::Value;

use crate::platform::{Action, Arrival, Audience, Message, Person, Place};

pub(super) const ENCRYPTED: &str = "This room is encrypted, and bingo cannot read it. \
    Invite the bot to a room that has encryption turned off.";

/// A room as it is now.
pub(super) struct Room<'a> {
    pub(super) id: &'a str,
    pub(super) bot: &'a str,
    /// Each member's profile, by user id.
    pub(super) members: &'a Value,
}

impl Room<'_> {
    pub(super) fn is_direct(&self) -> bool {
        self.members.as_object().is_some_and(|members| members.len() <= 2)
    }

    /// `answers_bot` says whether the event that [`replied_to`] names is the bot's.
    pub(super) fn read(&self, event: &Value, answers_bot: bool) -> Option<Arrival> {
        let (sender, content) = (event["sender"].as_str()?, &event["content"]);
        let relation = &content["m.relates_to"];
        let thread = relation["event_id"].as_str().filter(|_| relation["rel_type"] == "m.thread");
        let audience = |named: bool| match thread {
            _ if self.is_direct() => Audience::Direct,
            _ if named || answers_bot => Audience::Addressed,
            Some(_) => Audience::Thread,
            None => Audience::Others,
        };
        let action = match (event["type"].as_str()?, relation["rel_type"].as_str()) {
            ("m.reaction", Some("m.annotation")) => Action::Chose {
                message: relation["event_id"].as_str()?.to_owned(),
                choice: choice_of(relation["key"].as_str()?)?,
            },
            (_, Some("m.replace" | "m.annotation")) => return None,
            ("m.room.encrypted", _) if content["algorithm"].is_string() => {
                Action::Unreadable { why: ENCRYPTED.to_owned(), audience: audience(false) }
            }
            ("m.room.message", _) => self.message(content, audience)?,
            _ => return None,
        };
        Some(Arrival {
            place: Place { chat: self.id.to_owned(), thread: thread.map(str::to_owned) },
            id: event["event_id"].as_str()?.to_owned(),
            sender: Person { id: sender.to_owned(), name: self.name_of(sender).map(str::to_owned) },
            action,
        })
    }

    fn message(&self, content: &Value, audience: impl Fn(bool) -> Audience) -> Option<Action> {
        let (kind, body) = (content["msgtype"].as_str()?, content["body"].as_str()?);
        let is_reply = content["m.relates_to"]["m.in_reply_to"].is_object();
        let body = if is_reply { without_quote(body) } else { body };
        let (text, named) = self.without_name(body, self.mentions_bot(content, body));
        let (mut text, audience) = (text.to_owned(), audience(named));
        let is_image = kind == "m.image"
            || content["info"]["mimetype"].as_str().is_some_and(|mime| mime.starts_with("image/"));
        let images = match (kind, content["url"].as_str()) {
            // Bots write notices, and by convention are never answered.
            ("m.notice", _) => return None,
            ("m.text" | "m.emote", _) => Vec::new(),
            ("m.image" | "m.file", Some(url)) if is_image => {
                // The body is a caption only if the file has another name.
                if content["filename"].as_str().is_none_or(|name| name == body) {
                    text.clear();
                }
                vec![url.to_owned()]
            }
            _ => {
                let why = "bingo reads only text and images.".to_owned();
                return Some(Action::Unreadable { why, audience });
            }
        };
        Some(Action::Wrote(Message { text, images, audience }))
    }

    fn name_of(&self, user: &str) -> Option<&str> {
        self.members[user]["display_name"].as_str().filter(|name| !name.trim().is_empty())
    }

    fn mentions_bot(&self, content: &Value, body: &str) -> bool {
        let listed = content["m.mentions"]["user_ids"].as_array();
        // Clients older than `m.mentions` only link to the user.
        let html = content["formatted_body"].as_str().unwrap_or_default();
        let html = html.rsplit_once("</mx-reply>").map_or(html, |(_, own)| own);
        let mut words = body.split_whitespace();
        listed.is_some_and(|users| users.iter().any(|user| user == self.bot))
            || html.split(['"', '\'']).any(|link| link == self.link())
            || words.any(|word| word.trim_end_matches([':', ',', '.', '?', '!']) == self.bot)
    }

    fn link(&self) -> String {
        format!("https://matrix.to/#/{}", self.bot)
    }

    /// Takes the bot's name off the start of `body`, and says whether the bot is named.
    fn without_name<'b>(&self, body: &'b str, mentioned: bool) -> (&'b str, bool) {
        let handle = self.bot.split_once(':').map_or(self.bot, |(handle, _)| handle);
        let name = self.name_of(self.bot).unwrap_or(handle.trim_start_matches('@'));
        let pills = [self.bot, name].map(|label| format!("[{label}]({})", self.link()));
        let forms = [&pills[0], &pills[1], self.bot, &format!("@{name}"), handle, name];
        let rest = forms.into_iter().find_map(|form| {
            let (start, rest) = body.trim_start().split_at_checked(form.len())?;
            let after_mark = rest.strip_prefix([':', ',']);
            let text = after_mark.unwrap_or(rest);
            // "bingo is slow" speaks of the bot, and "bingo: …" to it.
            let calls = mentioned || after_mark.is_some() || form.starts_with('@');
            let whole = text.chars().next().is_none_or(char::is_whitespace);
            (start.to_lowercase() == form.to_lowercase() && calls && whole).then_some(text)
        });
        rest.map_or((body, mentioned), |rest| (rest.trim_start(), true))
    }
}

/// The event that this one answers. In a thread, clients fake a reply for those that lack threads.
pub(super) fn replied_to(event: &Value) -> Option<&str> {
    let relation = &event["content"]["m.relates_to"];
    relation["m.in_reply_to"]["event_id"].as_str().filter(|_| relation["is_falling_back"] != true)
}

/// The keycap emoji for a choice: 1️⃣ for the first.
pub(super) fn keycap(choice: usize) -> String {
    format!("{}\u{fe0f}\u{20e3}", choice + 1)
}

pub(super) fn choice_of(key: &str) -> Option<usize> {
    let digit = key.strip_suffix('\u{20e3}')?.trim_end_matches('\u{fe0f}');
    digit.parse::<usize>().ok()?.checked_sub(1)
}

/// Older clients start a reply by quoting what it answers. A quote that names no sender is the
/// user's own, and stays.
fn without_quote(body: &str) -> &str {
    if !body.starts_with("> <@") && !body.starts_with("> * <@") {
        return body;
    }
    let quote = body.split_inclusive('\n').take_while(|line| line.starts_with('>'));
    body[quote.map(str::len).sum()..].trim_start_matches(['\r', '\n'])
}

#[cfg(test)]
mod tests;
