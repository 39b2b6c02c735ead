//! Checks and expands what clients send, in order, before the actor sees it. Some checks need the
//! store, and what got past them could spoil every later request of the session.

use std::sync::Arc;

use bingo_sdk::limits::{PLUGIN_PAYLOAD, PROMPT, encoded_len};
use bingo_sdk::{
    Action, Code, Effort, Error, Expansion, Input, Intent, IntentId, Mode, Origin, Part, Result,
    Rewind, RewindScope, SessionConfig, SessionInfo, Settings, View, Work, image,
};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::contain::{guarded, in_time};
use crate::link::PluginLink;
use crate::machine::{CheckedIntent, Direction, Message};
use crate::mail::Inbound;
use crate::plugin_state::Change;
use crate::rewind;
use crate::services::Services;

pub(crate) struct Intake<'a> {
    pub(crate) services: &'a Arc<Services>,
}

impl Intake<'_> {
    pub(crate) async fn run(&self, inbox: &mut UnboundedReceiver<Inbound>) {
        while let Some(inbound) = inbox.recv().await {
            match inbound {
                Inbound::Mail(mail) => self.services.mailbox().post(mail),
                Inbound::Intent { id, intent, origin } => {
                    let intent = match *intent {
                        Ok((intent, _place)) => Box::pin(self.check(&id, intent, &origin)).await,
                        Err(refusal) => Err(refusal),
                    };
                    self.services.mailbox().report(Message::Intent { id, intent, origin });
                }
                Inbound::News { id, origin, input, wakes } => {
                    let mut intent =
                        Box::pin(self.check(&id, Intent::Submit(input), &origin)).await;
                    if !wakes && let Ok(CheckedIntent::Submit { work, .. }) = &mut intent {
                        *work = Some(Work::Note);
                    }
                    self.services.mailbox().report(Message::Intent { id, intent, origin });
                }
            }
        }
    }

    async fn check(&self, id: &IntentId, intent: Intent, sender: &Origin) -> Result<CheckedIntent> {
        match intent {
            Intent::Interrupt(scope) => return Ok(CheckedIntent::Interrupt(scope)),
            Intent::Withdraw(queued) => return Ok(CheckedIntent::Withdraw(queued)),
            Intent::Answer { interaction, answer, activation } => {
                check_size(&answer)?;
                return Ok(CheckedIntent::Answer { interaction, answer, activation });
            }
            _ => {}
        }
        let id = id.clone();
        let state =
            self.services.mailbox().look(move |it| (it.outcome(&id).is_some(), it.state().info()));
        let (is_repeat, session) = state.await?;
        match intent {
            // The machine answers a repeat with its first outcome, so no plugin need see it again.
            _ if is_repeat => Err(Error::new(Code::InvalidInput, "that intent was sent before")),
            Intent::Submit(input) => self.submit(input, session, sender).await,
            Intent::Configure(settings) => self.configure(settings, &session),
            _ if session.is_room() => Err(not_in_a_room()),
            Intent::Rewind(rewind) => self.rewind(rewind, session).await,
            Intent::Redo => self.redo(session).await,
            Intent::Compact { focus } => {
                check_size(&focus)?;
                let input =
                    Input::Parts { parts: vec![Part::text("Compact the history")], steer: false };
                Ok(CheckedIntent::Submit { input, work: Some(Work::Compact { focus }) })
            }
            _ => Err(Error::new(Code::InvalidInput, "this kernel does not know that intent")),
        }
    }

    async fn rewind(&self, rewind: Rewind, session: SessionInfo) -> Result<CheckedIntent> {
        if let RewindScope::Unknown(_) = rewind.scope {
            return Err(unknown("scope", &RewindScope::WORDS.join(", ")));
        }
        if !rewind.preview {
            return Ok(CheckedIntent::Rewind(Direction::Back(rewind)));
        }
        let view = rewind::preview(&PluginLink::new(self.services, session), &rewind).await?;
        checked_action(Action::new("rewind", view))
    }

    async fn redo(&self, session: SessionInfo) -> Result<CheckedIntent> {
        let last = rewind::redoable(&PluginLink::new(self.services, session)).await?;
        Ok(CheckedIntent::Rewind(Direction::Forward(last.rewind)))
    }

    fn configure(&self, settings: Settings, session: &SessionInfo) -> Result<CheckedIntent> {
        let Settings { model, effort, mode } = settings;
        if let Some(Effort::Unknown(_)) = effort {
            return Err(unknown("effort", &Effort::WORDS.join(", ")));
        } else if let Some(Mode::Unknown(_)) = mode {
            return Err(unknown("mode", &Mode::WORDS.join(", ")));
        } else if model.is_some() && session.is_room() {
            return Err(not_in_a_room());
        } else if model.is_some() {
            self.services.kit.check_model(model.as_deref())?;
        }
        Ok(CheckedIntent::Configure(SessionConfig { model, effort, mode, ..Default::default() }))
    }

    async fn submit(
        &self,
        mut input: Input,
        session: SessionInfo,
        sender: &Origin,
    ) -> Result<CheckedIntent> {
        let expansion = match &mut input {
            Input::Text { text, .. } => {
                check_size(text)?;
                self.services.secrets().mask(text);
                check_not_blank(text)?;
                self.expand(text, session.clone(), sender).await?
            }
            Input::Parts { parts, .. } => {
                self.check_parts(parts, &session).await?;
                check_not_blank(&Part::plain_text(parts))?;
                None
            }
            Input::Mixed { text, steer, .. } => {
                self.services.secrets().mask(text);
                let (typed, steer) = (text.clone(), *steer);
                let mut parts = input.to_parts();
                self.check_parts(&mut parts, &session).await?;
                check_not_blank(&Part::plain_text(&parts))?;
                input = Input::Parts { parts, steer };
                self.expand(&typed, session.clone(), sender)
                    .await?
                    .map(only_a_prompt)
                    .transpose()?
            }
            _ => return Err(unknown("input", "`text`, `parts` or `mixed`")),
        };
        let mut expansion = if session.is_room() { Some(in_a_room(expansion)?) } else { expansion };
        if let (None | Some(Expansion::Work(Work::Prompt { .. })), Origin::User { .. }) =
            (&expansion, sender)
        {
            let added = self.admit(&input, session.clone(), sender).await?;
            match &mut expansion {
                _ if added.is_empty() => {}
                Some(Expansion::Work(Work::Prompt { more, .. })) => more.extend(added),
                none => {
                    *none = Some(Expansion::Work(Work::Prompt { more: added, calls: Vec::new() }))
                }
            }
        }
        Ok(match expansion {
            None => CheckedIntent::Submit { input, work: None },
            Some(Expansion::Work(mut work)) => {
                if let Work::Prompt { more, .. } = &mut work {
                    self.check_parts(more, &session).await?;
                }
                CheckedIntent::Submit { input, work: Some(work) }
            }
            Some(Expansion::Action(action)) => checked_action(action)?,
            Some(Expansion::Rewind(turn)) => {
                self.rewind(Rewind::new(turn, RewindScope::All), session).await?
            }
            Some(Expansion::RewindWith(rewind)) => self.rewind(rewind, session).await?,
            Some(Expansion::Redo) => self.redo(session).await?,
            Some(Expansion::NewSession) => {
                let new = self.services.sessions.successor(&session).await?;
                let action = Action::new("new", View::text(format!("Started session {new}.")));
                CheckedIntent::Act { action: Box::new(action), session: Some(new) }
            }
            Some(_) => return Err(Error::new(Code::Internal, "that expansion is not known")),
        })
    }

    fn link_for(&self, sender: &Origin, session: SessionInfo) -> PluginLink {
        PluginLink { sender: Some(sender.clone()), ..PluginLink::new(self.services, session) }
    }

    async fn admit(
        &self,
        prompt: &Input,
        session: SessionInfo,
        sender: &Origin,
    ) -> Result<Vec<Part>> {
        let link = self.link_for(sender, session);
        let mut added = Vec::new();
        for plugin in &self.services.kit.plugins {
            added.extend(guarded(plugin.name(), plugin.admit(prompt, &link)).await??);
        }
        Ok(added)
    }

    async fn expand(
        &self,
        text: &str,
        session: SessionInfo,
        sender: &Origin,
    ) -> Result<Option<Expansion>> {
        let reader = self.link_for(sender, session);
        for plugin in &self.services.kit.plugins {
            let who = format!("the plugin `{}`", plugin.name());
            let Some(mut expansion) = in_time(&who, plugin.expand(text, &reader)).await?? else {
                continue;
            };
            while let Expansion::Extend { kind, payload, then } = expansion {
                self.services
                    .mailbox()
                    .set(Change::extension(plugin.name(), &kind, payload))
                    .await?;
                expansion = *then;
            }
            return Ok(Some(expansion));
        }
        Ok(None)
    }

    /// An image must be sound, and must last as long as this session even if another stored it.
    async fn check_parts(&self, parts: &mut [Part], session: &SessionInfo) -> Result<()> {
        check_size(parts)?;
        self.services.secrets().mask_parts(parts);
        for part in parts {
            match part {
                Part::Text { .. } => {}
                Part::Image { blob, media_type } => {
                    let bytes = self.services.store.blob(blob).await?;
                    *media_type = image::check(&bytes)?.to_owned();
                    self.services.store.put_blob(session.id, bytes).await?;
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
        Some(_) => Err(not_in_a_room()),
    }
}

fn not_in_a_room() -> Error {
    Error::new(Code::InvalidInput, "a room has no model, tools or turns")
        .hint("post a message, or do this in another session")
}

fn checked_action(action: Action) -> Result<CheckedIntent> {
    if encoded_len(&action.view) > PLUGIN_PAYLOAD {
        let message =
            format!("the command's output is past the limit of {} MiB", PLUGIN_PAYLOAD >> 20);
        return Err(Error::new(Code::Limit, message));
    }
    Ok(CheckedIntent::Act { action: Box::new(action), session: None })
}

fn check_size(input: &(impl serde::Serialize + ?Sized)) -> Result<()> {
    if encoded_len(input) <= PROMPT {
        return Ok(());
    }
    let message = format!("the prompt is past the limit of {} MiB", PROMPT >> 20);
    Err(Error::new(Code::Limit, message).hint("put it in a file and name the file"))
}

fn check_not_blank(text: &str) -> Result<()> {
    if text.trim().is_empty() {
        Err(Error::new(Code::InvalidInput, "the prompt is empty").hint("say what to do"))
    } else {
        Ok(())
    }
}

fn unknown(what: &str, kinds: &str) -> Error {
    Error::new(Code::InvalidInput, format!("that kind of {what} is not known"))
        .hint(format!("use {kinds}"))
}
