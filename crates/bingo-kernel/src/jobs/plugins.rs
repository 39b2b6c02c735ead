//! Telling the plugins and the observers of what has happened.

use std::sync::Arc;

use bingo_sdk::{IdleCause, Item, Moment, Result, Review, SessionInfo, SessionLink, Timestamp};

use crate::contain::{guarded, in_time};
use crate::link::PluginLink;
use crate::machine::{Message, Ticket};
use crate::mail::Mail;
use crate::services::Services;

pub(super) async fn remember(services: &Services, session: SessionInfo, rules: Vec<String>) {
    for plugin in &services.kit.plugins {
        let saved = in_time(plugin.name(), plugin.remember(&session, &rules)).await.flatten();
        saved.unwrap_or_else(|error| services.mailbox().warn(error));
    }
}

pub(super) async fn posted(services: Arc<Services>, session: SessionInfo, post: Arc<Item>) {
    let room = Arc::new(PluginLink::new(&services, session));
    for plugin in &services.kit.plugins {
        let done = in_time(plugin.name(), plugin.posted(&post, room.clone())).await;
        done.unwrap_or_else(|error| services.mailbox().warn(error));
    }
    services.mailbox().post(Mail::Delivered);
}

pub(super) async fn consult(
    services: &Services,
    ticket: Ticket,
    moment: Moment,
    session: SessionInfo,
) {
    let updated = services.observers.update(session.id, &*services.store).await;
    let all = match updated.and(services.node.confine(session).await) {
        Ok(session) => services.observers.react(moment, &session).await,
        Err(error) => vec![Err(error)],
    };
    let reactions =
        all.into_iter().flat_map(|it| it.map_err(|error| services.mailbox().warn(error))).flatten();
    services.mailbox().report(Message::Consulted { ticket, reactions: reactions.collect() });
}

pub(super) async fn review(link: &PluginLink) -> Result<(String, Review)> {
    for plugin in &link.services.kit.plugins {
        let review = guarded(plugin.name(), plugin.review(link)).await.flatten()?;
        if review != Review::Accept {
            return Ok((plugin.name().into(), review));
        }
    }
    Ok((String::new(), Review::Accept))
}

pub(super) async fn tell_idle(link: PluginLink, cause: IdleCause) {
    for plugin in &link.services.kit.plugins {
        let told = in_time(plugin.name(), plugin.on_idle(&cause, &link)).await.flatten();
        told.unwrap_or_else(|error| link.warn(error));
    }
    link.services.mailbox().report(Message::PluginsAsked);
}

pub(super) async fn tell_alarm(link: PluginLink, now: Timestamp) {
    for plugin in &link.services.kit.plugins {
        let told = in_time(plugin.name(), plugin.on_alarm(now, &link)).await.flatten();
        told.unwrap_or_else(|error| link.warn(error));
    }
    link.services.mailbox().report(Message::PluginsAsked);
}

pub(super) async fn tell_compaction(link: PluginLink, is_asked: bool) {
    for plugin in &link.services.kit.plugins {
        let told = guarded(plugin.name(), plugin.before_compaction(is_asked, &link)).await;
        told.unwrap_or_else(|error| link.warn(error));
    }
}
