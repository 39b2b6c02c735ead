//! Checks and expands what clients send, in order, before the actor sees it. Some checks need the
//! store, and what got past them could spoil every later request of the session.

use bingo_sdk::limits::{PLUGIN_PAYLOAD, PROMPT, encoded_len};
use bingo_sdk::{
    Action, Answer, Code, Error, Expansion, Input, Intent, IntentId, Origin, Part, Result,
    SessionInfo, View, Work, image,
};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::actor::Mail;
use crate::jobs::{Workshop, in_time};
use crate::kernel::Shared;
use crate::machine::{Message, Order};
use crate::reader::Reader;

/// What reaches a session from outside.
#[allow(clippy::large_enum_variant, reason = "neither kind is rare")]
pub(crate) enum Letter {
    Intent { id: IntentId, intent: Intent, origin: Origin },
    Mail(Mail),
}

pub(crate) struct Intake<'a> {
    pub(crate) kernel: &'a Shared,
    pub(crate) shop: &'a Workshop,
}

impl Intake<'_> {
    pub(crate) async fn run(&self, inbox: &mut UnboundedReceiver<Letter>) {
        while let Some(letter) = inbox.recv().await {
            self.shop.post(match letter {
                Letter::Mail(mail) => mail,
                Letter::Intent { id, intent, origin } => {
                    let order = self.order(&id, intent).await;
                    let order = order.map_err(|error| self.shop.mask_error(error));
                    Mail::Machine(Message::Intent { id, order, origin })
                }
            });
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
            _ => return Err(unknown("input", "`text` or `parts`")),
        };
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
                let new = self.kernel.fork_empty(&session).await?;
                let action = Action::new("new", View::text(format!("Started session {new}.")));
                Order::Act { action: Box::new(action), session: Some(new) }
            }
            Some(_) => return Err(Error::new(Code::Internal, "that expansion is not known")),
        })
    }

    async fn expand(&self, text: &str, session: SessionInfo) -> Result<Option<Expansion>> {
        let reader = Reader { shop: self.shop, session };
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
