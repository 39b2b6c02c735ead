//! The `room` tool. All that it does to a room is post, so the roster has one writer.

use bingo_sdk::{
    CallKind, Code, Effect, Error, Host, Label, OpenOptions, Origin, Result, Selector, SessionId,
    SessionInfo, SessionState, Spec, ToolContext, ToolResult, TypedTool,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::post::{self, Digest, Post};
use super::roster::{MOST_MEMBERS, MOST_WAKES, Roster};
use crate::delegation::Delegation;
use crate::tool::{self, given};
use crate::{invalid, names};

pub(super) struct RoomTool;

/// Talk in a room, if the user asks. Join under a name; @name wakes a member.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    action: Action,
    room: String,
    name: Option<String>,
    text: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Join,
    Post,
    Read,
    Leave,
}

impl TypedTool for RoomTool {
    const NAME: &str = "room";
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        let action = match input.action {
            Action::Join => "join",
            Action::Post => "post",
            Action::Read => "read",
            Action::Leave => "leave",
        };
        Label::new(CallKind::Other, format!("{action} {}", input.room))
    }

    /// Members can set each other to work, whatever their permissions, so joining needs approval.
    fn effects(
        &self,
        Input { action, room, .. }: Input,
        _: &SessionInfo,
    ) -> Result<Vec<Effect>, String> {
        let reason = format!("it joins the room `{room:.64}`, whose members can wake each other");
        Ok(Vec::from_iter((action == Action::Join).then_some(Effect::Opaque { reason })))
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Result<ToolResult, String> {
        Ok(tool::result(call(input, context).await))
    }
}

async fn call(input: Input, context: &dyn ToolContext) -> Result<String> {
    let me = context.session().id;
    let host = context.link().host();
    let key = input.room.trim();
    let outsider = || invalid(format!("you are not in the room `{key:.64}`")).hint("join it first");
    let wanted = given(&input.name).and_then(|name| names::word(name.trim_start_matches('@')));
    let nameless =
        || invalid("joining needs a `name`").hint("give one word for others to call you");
    let selector = match (find(&*host, key).await?, input.action) {
        (Some(id), _) => Selector::ById { id },
        (None, Action::Join) if wanted.is_none() => return Err(nameless()),
        (None, Action::Join) if key.is_empty() => return Err(invalid("the room needs a name")),
        (None, Action::Join) => {
            let cwd = context.session().cwd.clone();
            let key = Some(key.into());
            Selector::Create { spec: Spec { cwd, key, room: true, ..Spec::default() } }
        }
        (None, _) => return Err(outsider()),
    };
    let looking = OpenOptions::new(Origin::Tool { name: "room".into() });
    let room = match host.open(selector, looking.clone()).await {
        // Another session may have created it just now.
        Err(taken) if taken.code == Code::KeyTaken => {
            let id = find(&*host, key).await?.ok_or(taken)?;
            host.open(Selector::ById { id }, looking).await?
        }
        opened => opened?,
    };
    let id = room.session.id();
    let roster = Roster::of(&room.snapshot);
    let say = async |name: &str, action: &str, text: &str| {
        let mut delegation =
            Delegation::new(host.open(Selector::ById { id }, Delegation::options(name)).await?);
        delegation.give(post::intent(action, me, context.item()), text.into(), false).await?;
        Ok::<_, Error>(delegation)
    };
    match (input.action, roster.of_session(me)) {
        (Action::Join, None) => {
            let name = wanted.ok_or_else(nameless)?;
            let taken = || {
                invalid(format!("`{name}` is taken, or the room has its {MOST_MEMBERS} members"))
                    .hint("join under another name")
            };
            if !roster.admits(&name) {
                return Err(taken());
            }
            let mut delegation = say(&name, "join", "(joins)").await?;
            let roster = until(&mut delegation, |roster| !roster.admits(&name)).await?;
            roster.of_session(me).map(|_| read(delegation.state(), &name)).ok_or_else(taken)
        }
        (_, None) => Err(outsider()),
        (Action::Join | Action::Read, Some(member)) => Ok(read(&room.snapshot, &member.name)),
        (Action::Post, Some(member)) => {
            let text = given(&input.text).ok_or_else(|| invalid("a post needs a `text`"))?;
            say(&member.name, "post", text).await?;
            Ok(if roster.wakes < MOST_WAKES {
                "Posted. You will be woken if a post names you, so do not poll.".into()
            } else {
                "Posted, but no agent is woken until a person posts.".into()
            })
        }
        (Action::Leave, Some(member)) => {
            let mut delegation = say(&member.name, "leave", "(leaves)").await?;
            until(&mut delegation, |roster| roster.of_session(me).is_none()).await?;
            Ok("You have left the room.".into())
        }
    }
}

/// By its key or its id. Opening by key instead could take up a session that is no room.
async fn find(host: &dyn Host, name: &str) -> Result<Option<SessionId>> {
    let summaries = host.list().await?.into_iter().map(|listing| listing.summary);
    let mut rooms: Vec<_> = summaries.filter(|summary| summary.is_room()).collect();
    rooms.retain(|room| {
        name.parse() == Ok(room.id) || room.key.as_ref().is_some_and(|key| names::same(key, name))
    });
    let best = rooms.iter().min_by_key(|room| (room.key.as_deref() != Some(name), room.id));
    Ok(best.map(|room| room.id))
}

async fn until(room: &mut Delegation, holds: impl Fn(&Roster) -> bool) -> Result<Roster> {
    loop {
        let roster = Roster::of(room.state());
        if holds(&roster) {
            return Ok(roster);
        }
        room.step().await?;
    }
}

fn read(room: &SessionState, name: &str) -> String {
    let mut digest = Digest::default();
    for post in room.items.iter().filter_map(|item| Post::of(item)) {
        digest.push(&post);
    }
    let members: Vec<_> = Roster::of(room).members.into_iter().map(|member| member.name).collect();
    format!("You are @{name}. Members: {}.\n\n{}", members.join(", "), digest.text())
}
