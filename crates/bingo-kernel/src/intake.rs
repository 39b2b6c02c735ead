//! Checks and expands what clients send, in order, before the actor sees it. Some checks need the
//! store, and what got past them could spoil every later request of the session.

use std::sync::Arc;

use bingo_sdk::limits::{PLUGIN_PAYLOAD, PROMPT, encoded_len};
use bingo_sdk::{
    Action, Answer, Code, Error, Expansion, Input, Intent, IntentId, Origin, Part, Result,
    SessionInfo, View, Work, image,
};
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::actor::Mail;
use crate::jobs::{Workshop, in_time};
use crate::machine::{Message, Order};

/// What reaches a session from outside.
#[allow(clippy::large_enum_variant, reason = "neither kind is rare")]
pub(crate) enum Letter {
    Intent {
        id: IntentId,
        /// With its place among the sender's undecided intents, or the reason why it got none.
        intent: Result<(Intent, OwnedSemaphorePermit)>,
        origin: Origin,
    },
    /// A plugin has something to tell the model.
    News {
        id: IntentId,
        origin: Origin,
        parts: Vec<Part>,
        wakes: bool,
    },
    Mail(Mail),
}

pub(crate) struct Intake<'a> {
    pub(crate) shop: &'a Arc<Workshop>,
}

impl Intake<'_> {
    pub(crate) async fn run(&self, inbox: &mut UnboundedReceiver<Letter>) {
        while let Some(letter) = inbox.recv().await {
            let (id, origin, order) = match letter {
                Letter::Mail(mail) => {
                    self.shop.post(mail);
                    continue;
                }
                Letter::Intent { id, intent: Err(refusal), origin } => (id, origin, Err(refusal)),
                Letter::Intent { id, intent: Ok((intent, _place)), origin } => {
                    (id.clone(), origin, self.order(&id, intent).await)
                }
                Letter::News { id, origin, parts, wakes } => {
                    let mut order =
                        self.submit(id.clone(), Input::Parts { parts, steer: true }).await;
                    if let (Ok(Order::Submit { work, .. }), false) = (&mut order, wakes) {
                        *work = Some(Work::Note);
                    }
                    (id, origin, order)
                }
            };
            let order = order.map_err(|error| self.shop.mask_error(error));
            self.shop.report(Message::Intent { id, order, origin });
        }
    }

    async fn order(&self, id: &IntentId, intent: Intent) -> Result<Order> {
        match intent {
            Intent::Submit(input) => self.submit(id.clone(), input).await,
            Intent::Interrupt(scope) => Ok(Order::Interrupt(scope)),
            Intent::Withdraw(queued) => Ok(Order::Withdraw(queued)),
            Intent::Answer { interaction, mut answer, activation } => {
                if let Answer::Text { text } | Answer::Deny { reason: Some(text) } = &mut answer {
                    check_size(text)?;
                    self.shop.secrets.mask(text);
                }
                Ok(Order::Answer { interaction, answer, activation })
            }
            _ => Err(Error::new(Code::InvalidInput, "this kernel does not know that intent")),
        }
    }

    async fn submit(&self, id: IntentId, mut input: Input) -> Result<Order> {
        let session = self.shop.look(move |it| (!it.has_seen(&id)).then(|| it.state().info()));
        // The machine answers a repeat with its outcome, whatever comes with it.
        let session = session.await?.ok_or_else(|| Error::new(Code::Internal, "a repeat"))?;
        let expansion = match &mut input {
            Input::Text { text, .. } => {
                check_size(text)?;
                self.shop.secrets.mask(text);
                check_not_blank(text)?;
                self.expand(text, session.clone()).await?
            }
            Input::Parts { parts, .. } => {
                self.check_parts(parts, &session).await?;
                check_not_blank(&Part::plain_text(parts))?;
                None
            }
            Input::Mixed { text, steer, .. } => {
                self.shop.secrets.mask(text);
                let (typed, steer) = (text.clone(), *steer);
                let mut parts = input.to_parts();
                self.check_parts(&mut parts, &session).await?;
                check_not_blank(&Part::plain_text(&parts))?;
                input = Input::Parts { parts, steer };
                self.expand(&typed, session.clone()).await?.map(only_a_prompt).transpose()?
            }
            _ => return Err(unknown("input", "`text`, `parts` or `mixed`")),
        };
        let expansion = if session.is_room() { Some(in_a_room(expansion)?) } else { expansion };
        Ok(match expansion {
            None => Order::Submit { input, work: None },
            Some(Expansion::Work(mut work)) => {
                if let Work::Prompt { more, .. } = &mut work {
                    self.check_parts(more, &session).await?;
                }
                Order::Submit { input, work: Some(work) }
            }
            Some(Expansion::Action(action)) => self.action(action)?,
            Some(Expansion::Rewind(turn)) => Order::Rewind(turn),
            Some(Expansion::NewSession) => {
                let new = self.shop.kernel.fork_empty(&session).await?;
                let action = Action::new("new", View::text(format!("Started session {new}.")));
                Order::Act { action: Box::new(action), session: Some(new) }
            }
            Some(_) => return Err(Error::new(Code::Internal, "that expansion is not known")),
        })
    }

    async fn expand(&self, text: &str, session: SessionInfo) -> Result<Option<Expansion>> {
        let reader = self.shop.link(session);
        for plugin in &self.shop.kit.plugins {
            let who = format!("the plugin `{}`", plugin.name());
            if let Some(expansion) = in_time(&who, plugin.expand(text, &reader)).await?? {
                return Ok(Some(expansion));
            }
        }
        Ok(None)
    }

    fn action(&self, mut action: Action) -> Result<Order> {
        let too_large = || {
            let limit = PLUGIN_PAYLOAD >> 20;
            Error::new(
                Code::Limit,
                format!("the command's output is past the limit of {limit} MiB"),
            )
        };
        let view = Some(action.view).filter(|view| encoded_len(view) <= PLUGIN_PAYLOAD);
        action.view = view.and_then(|view| self.shop.secrets.masked(view)).ok_or_else(too_large)?;
        Ok(Order::Act { action: Box::new(action), session: None })
    }

    /// An image must be sound, and must last as long as this session even if another stored it.
    async fn check_parts(&self, parts: &mut [Part], session: &SessionInfo) -> Result<()> {
        check_size(parts)?;
        self.shop.secrets.mask_parts(parts);
        for part in parts {
            match part {
                Part::Text { .. } => {}
                Part::Image { blob, media_type } => {
                    let bytes = self.shop.store.blob(blob).await?;
                    *media_type = image::check(&bytes)?.to_owned();
                    self.shop.store.put_blob(session.id, bytes).await?;
                }
                _ => return Err(unknown("part", "`text` or `image`")),
            }
        }
        Ok(())
    }
}

/// Any other expansion would drop the parts that came with the typed text.
fn only_a_prompt(expansion: Expansion) -> Result<Expansion> {
    match expansion {
        Expansion::Work(Work::Prompt { .. } | Work::Note) => Ok(expansion),
        _ => Err(Error::new(Code::InvalidInput, "this command takes no piped or attached text")
            .hint("give the command by itself")),
    }
}

/// A room has no model, so what would be a prompt is a post, and `@name` names no file.
fn in_a_room(expansion: Option<Expansion>) -> Result<Expansion> {
    match expansion {
        None | Some(Expansion::Work(Work::Prompt { .. } | Work::Note)) => {
            Ok(Expansion::Work(Work::Note))
        }
        Some(Expansion::Action(action)) if action.config.model.is_none() => {
            Ok(Expansion::Action(action))
        }
        Some(_) => Err(Error::new(Code::InvalidInput, "a room has no model, tools or turns")
            .hint("post a message, or do this in another session")),
    }
}

fn check_size(input: &(impl serde::Serialize + ?Sized)) -> Result<()> {
    if encoded_len(input) <= PROMPT {
        return Ok(());
    }
    let message = format!("the prompt is past the limit of {} MiB", PROMPT >> 20);
    Err(Error::new(Code::Limit, message).hint("put it in a file and name the file"))
}

fn check_not_blank(text: &str) -> Result<()> {
    match text.trim().is_empty() {
        true => Err(Error::new(Code::InvalidInput, "the prompt is empty").hint("say what to do")),
        false => Ok(()),
    }
}

fn unknown(what: &str, kinds: &str) -> Error {
    Error::new(Code::InvalidInput, format!("that kind of {what} is not known"))
        .hint(format!("use {kinds}"))
}
