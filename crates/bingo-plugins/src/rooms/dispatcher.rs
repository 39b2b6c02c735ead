//! Goes through a room's posts in order: keeps the roster, and wakes whoever is named.
//!
//! The roster is stored after what a post causes, and every intent id comes from the post. So a
//! post that a crash cut short is dealt with again, and nothing happens twice.

use std::sync::Arc;

use bingo_sdk::{Code, Error, Event, Origin, Result, Scope, Selector, Seq, SessionId, SessionLink};
use futures::{FutureExt, TryStreamExt};

use super::PLUGIN;
use super::answers::{self, announce};
use super::post::{Digest, Meaning, Post};
use super::roster::{self, MOST_WAKES, Member, Roster};
use crate::agents::named;
use crate::delegation::Delegation;
use crate::library::{self, Library};
use crate::names;

pub(super) struct Dispatcher<'a> {
    pub(super) room: &'a Arc<dyn SessionLink>,
    pub(super) library: &'a Library,
    pub(super) roster: Roster,
}

impl Dispatcher<'_> {
    pub(super) async fn catch_up(mut self) -> Result<Roster> {
        let mut frames = self.room.journal(self.roster.through);
        while let Some(frame) = frames.try_next().await? {
            self.roster.through = frame.seq;
            if let Event::ItemCompleted { item } = &frame.event
                && let Some(post) = Post::of(item)
                && self.deal_with(&post).await?
            {
                self.room.extend(PLUGIN, roster::KIND, self.roster.payload()).await?;
            }
        }
        Ok(self.roster)
    }

    /// Says whether the roster must be stored.
    async fn deal_with(&mut self, post: &Post<'_>) -> Result<bool> {
        let mut changed = false;
        if post.is_by_a_person() {
            changed = std::mem::take(&mut self.roster.wakes) > 0;
            changed |= self.roster.add(&format!("{:.64}", post.author()), None, false);
        }
        match post.meaning() {
            Meaning::Join(session) => {
                self.roster.add(post.author(), Some(session), false);
            }
            Meaning::Leave(session) => self.roster.members.retain(|it| it.session != Some(session)),
            Meaning::Dismiss(name) => {
                if let Err(error) = self.dismiss(name, post).await {
                    self.report(post, name, "could not be stopped", &error).await?;
                }
            }
            Meaning::Invite(name) => {
                if let Err(error) = self.invite(name, post).await {
                    self.report(post, name, "could not be invited", &error).await?;
                }
            }
            Meaning::Words if matches!(post.origin, Origin::System { .. }) => return Ok(false),
            Meaning::Words => return Ok(self.wake_the_named(post).await? || changed),
        }
        Ok(true)
    }

    async fn invite(&mut self, name: &str, post: &Post<'_>) -> Result<()> {
        let agent = library::find(&self.library.agents, "named agent", name)?;
        if !self.roster.admits(&agent.name) {
            return Err(crate::invalid("the name is taken, or the room is full"));
        }
        let mut children = self.room.descendants().await?.into_iter();
        let made = children.find(|child| child.parent.is_some_and(|it| it.item == post.item.id));
        let session = match made {
            Some(child) => child.id,
            None => {
                let setting = format!(
                    "You are @{} in a room with people and other agents. Your last message of \
                     each turn is posted there. Write @name only to ask that member to act.",
                    agent.name
                );
                let child =
                    named::child(self.library, agent, post.item.id, &setting, &**self.room).await?;
                self.room.spawn(child, Delegation::options("room")).await?.session.id()
            }
        };
        self.roster.add(&agent.name, Some(session), true);
        Ok(())
    }

    /// Only an invited agent is stopped: any other has work of its own.
    async fn dismiss(&mut self, name: &str, post: &Post<'_>) -> Result<()> {
        let session = self.roster.named(name).and_then(|member| member.session);
        self.roster.members.retain(|it| !names::same(&it.name, name));
        let state = self.room.snapshot().await?;
        if let Some(id) = session.filter(|id| answers::is_owed_by(*id, &state)) {
            let host = self.room.host();
            let options = Delegation::options("room");
            let member = host.open(Selector::ById { id }, options).await?.session;
            member.interrupt(format!("dismiss:{}", post.item.id).into(), Scope::All);
            member.close().await;
        }
        Ok(())
    }

    async fn wake_the_named(&mut self, post: &Post<'_>) -> Result<bool> {
        let mut changed = false;
        for place in names::mentioned(&post.text, self.roster.members.iter().map(|it| &*it.name)) {
            let member = self.roster.members[place].clone();
            let Some(session) = member.session.filter(|_| !post.is_by_agent(&member.name)) else {
                continue;
            };
            changed = true;
            if !post.is_by_a_person() {
                self.roster.wakes = self.roster.wakes.saturating_add(1);
            }
            if self.roster.wakes == MOST_WAKES + 1 {
                let text = format!(
                    "Agents have woken each other {MOST_WAKES} times, which is the limit. \
                     None is woken until a person posts."
                );
                announce(&**self.room, format!("cap:{}", post.item.id), text).await?;
            } else if self.roster.wakes <= MOST_WAKES {
                match self.wake(&member, session, post).await {
                    Ok(()) => self.roster.members[place].seen = self.roster.through,
                    Err(error) => {
                        self.report(post, &member.name, "could not be woken", &error).await?
                    }
                }
            }
        }
        Ok(changed)
    }

    async fn wake(&self, member: &Member, id: SessionId, post: &Post<'_>) -> Result<()> {
        let summary = self.room.snapshot().await?.summary;
        let room = summary.key.unwrap_or(summary.id.to_string());
        let name = &member.name;
        let how = if member.invited { "" } else { " To answer, post with the `room` tool." };
        let posts = self.unseen(member, self.roster.through).await?;
        let text = format!("You were named as @{name} in the room {room:.200}.{how}\n\n{posts}");

        let mut options = Delegation::options("room");
        if post.is_by_a_person() {
            // Only a person's input renews a budget.
            options.origin = Origin::User { name: post.author().into(), remote: true };
        }
        let opened = self.room.host().open(Selector::ById { id }, options).await?;
        let mut delegation = Delegation::new(opened);
        let intent = format!("room:{}", post.item.id).into();
        if !member.invited {
            delegation.give(intent, text, true).await?;
            self.room.beside(
                answers::report_failure(name.clone(), delegation, self.room.clone()).boxed(),
            );
            return Ok(());
        }
        let pending =
            answers::PendingAnswer::record(&**self.room, member, id, post.item.id).await?;
        let given = delegation.give(intent, text, false).await;
        self.room.beside(pending.collect(delegation, self.room.clone()).boxed());
        given
    }

    async fn unseen(&self, member: &Member, until: Seq) -> Result<String> {
        let mut frames = self.room.journal(member.seen);
        let mut digest = Digest::default();
        while let Some(frame) = frames.try_next().await?.filter(|frame| frame.seq <= until) {
            if let Some(post) = frame.event.item().and_then(|item| Post::of(item))
                && !post.is_by_agent(&member.name)
            {
                digest.push(&post);
            }
        }
        Ok(digest.text())
    }

    async fn report(&self, post: &Post<'_>, name: &str, what: &str, error: &Error) -> Result<()> {
        // bingo is stopping. The roster stays behind, so the next open deals with the post.
        if error.code == Code::Closed {
            return Err(error.clone());
        }
        let text = format!("{name:.64} {what}: {}", error.explained());
        announce(&**self.room, format!("failed:{}:{name:.64}", post.item.id), text).await
    }
}
