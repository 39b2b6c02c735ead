//! Hooks in Claude Code's format: programs that are told of an event as JSON, and may answer it.
//!
//! They act through the same methods as any plugin, so what one did is in the journal: in a call,
//! a prompt, a note or a notice. Nothing here observes the journal, so a replay runs no hook.

mod calls;
mod hook;
mod reply;

use std::collections::HashMap;
use std::sync::Arc;

use bingo_sdk::{
    Body, Code, Error, Input, Interception, Item, Level, Origin, Part, Plugin, Proposal, Result,
    Review, Section, SessionId, SessionInfo, SessionLink, SessionReader, Stage, ToolResult,
    async_trait,
};
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

pub use self::hook::{Exited, Hook, HookEvent, HookProgram};
use self::reply::Reply;
use crate::delegation::last_words;

const PLUGIN: &str = "hooks";

/// How often stop hooks may send the model back in one turn.
const MOST_SEND_BACKS: usize = 8;

pub struct Hooks {
    hooks: Vec<Hook>,
    /// What the hooks of the root session's start have said, once they have run.
    start: watch::Sender<Option<String>>,
    /// The same after a compaction that began in this process. It is none until they have run.
    after_compaction: Mutex<HashMap<SessionId, Option<String>>>,
    /// Why a hook has stopped a session's turn, until that has ended.
    stops: Mutex<HashMap<SessionId, String>>,
}

impl Hooks {
    pub fn new(hooks: Vec<Hook>) -> Self {
        Self {
            hooks,
            start: watch::Sender::new(None),
            after_compaction: Mutex::default(),
            stops: Mutex::default(),
        }
    }

    /// Those of an event whose matcher takes one of `names`, or all of them if there is no name.
    fn matching(&self, event: HookEvent, names: &[&str]) -> Vec<&Hook> {
        let mut found = Vec::<&Hook>::new();
        for hook in self.hooks.iter().filter(|hook| hook.event == event && hook.matches(names)) {
            if hook.condition.is_some()
                || found.iter().all(|it| it.name != hook.name || it.condition.is_some())
            {
                found.push(hook);
            }
        }
        found
    }

    /// Runs them side by side, and tells the user what they have to say.
    async fn fire(&self, hooks: Vec<&Hook>, fields: Value, link: &dyn SessionLink) -> Vec<Reply> {
        let (background, awaited): (Vec<_>, Vec<_>) = hooks.into_iter().partition(|it| it.is_async);
        for hook in background {
            let hook = hook.clone();
            let fields = fields.clone();
            let session = link.session().clone();
            link.beside(Box::pin(async move { drop(hook.run(&fields, &session).await) }));
        }
        let mut replies =
            join_all(awaited.iter().map(|hook| hook.run(&fields, link.session()))).await;
        for (hook, reply) in awaited.iter().zip(&mut replies) {
            reply.block = reply.block.take().map(|why| hook.says(&why));
            if let Some(failure) = &reply.failure {
                link.announce(Level::Warning, Code::Hook, hook.says(failure));
            }
            if let Some(message) = &reply.message {
                link.announce(Level::Info, Code::Hook, hook.says(message));
            }
        }
        replies
    }

    fn note_stops(&self, replies: &[Reply], session: &SessionInfo) {
        if let Some(why) = replies.iter().find_map(|reply| reply.stop.clone()) {
            self.stops.lock().insert(session.id, why);
        }
    }

    async fn session_start(&self, source: &str, session: &SessionInfo) -> Vec<Reply> {
        let hooks = self.matching(HookEvent::SessionStart, &[source]);
        let fields = json!({"source": source});
        join_all(hooks.iter().map(|hook| hook.run(&fields, session))).await
    }
}

fn stopped(why: &str) -> Error {
    Error::new(Code::Stopped, format!("a hook stopped this: {why}"))
}

fn context_of(replies: &[Reply]) -> String {
    Vec::from_iter(replies.iter().filter_map(|reply| reply.context.as_deref())).join("\n\n")
}

#[async_trait]
impl Plugin for Hooks {
    fn name(&self) -> &str {
        PLUGIN
    }

    async fn run(&self, link: Arc<dyn SessionLink>) {
        if link.session().parent.is_some() {
            return;
        }
        let is_new = link.snapshot().await.is_ok_and(|state| state.config.system.is_none());
        let source = if is_new { "startup" } else { "resume" };
        let hooks = self.matching(HookEvent::SessionStart, &[source]);
        let replies = self.fire(hooks, json!({"source": source}), &*link).await;
        self.start.send_replace(Some(context_of(&replies)));
    }

    async fn brief(&self, session: &SessionInfo) -> Result<Vec<Section>> {
        if let Some(why) = self.stops.lock().remove(&session.id) {
            return Err(stopped(&why).hint("send another prompt to go on"));
        }
        let mut start = self.start.subscribe();
        let said = start.wait_for(Option::is_some).await.ok().and_then(|said| said.clone());
        // With nothing to say on a resume, what was said at the start still holds.
        let said = said.filter(|said| !said.is_empty() && session.parent.is_none());
        Ok(Vec::from_iter(said.map(|said| Section::new("the session's start", said))))
    }

    async fn before_compaction(&self, is_asked: bool, link: &dyn SessionLink) {
        let trigger = if is_asked { "manual" } else { "auto" };
        let fields = json!({"trigger": trigger, "custom_instructions": ""});
        self.fire(self.matching(HookEvent::PreCompact, &[trigger]), fields, link).await;
        if link.session().parent.is_none() {
            self.after_compaction.lock().insert(link.session().id, None);
        }
    }

    async fn recall(&self, reader: &dyn SessionReader) -> Result<Vec<Section>> {
        let session = reader.session();
        let known = self.after_compaction.lock().get(&session.id).cloned();
        let said = match known {
            None => return Ok(Vec::new()),
            Some(Some(said)) => said,
            Some(None) => context_of(&self.session_start("compact", session).await),
        };
        self.after_compaction.lock().insert(session.id, Some(said.clone()));
        Ok(vec![Section::new("after the summary", said)])
    }

    async fn admit(&self, prompt: &Input, link: &dyn SessionLink) -> Result<Vec<Part>> {
        let hooks = self.matching(HookEvent::UserPromptSubmit, &[]);
        if hooks.is_empty() || link.session().parent.is_some() {
            return Ok(Vec::new());
        }
        let replies =
            self.fire(hooks, json!({"prompt": Part::plain_text(&prompt.to_parts())}), link).await;
        if let Some(why) = replies.iter().find_map(|it| it.block.as_ref().or(it.stop.as_ref())) {
            return Err(stopped(why).hint("change the prompt, or the hook"));
        }
        let context = Some(context_of(&replies)).filter(|text| !text.is_empty());
        Ok(Vec::from_iter(context.map(|text| Part::text(format!("From a hook:\n{text}")))))
    }

    async fn intercept(
        &self,
        call: &Proposal,
        stage: Stage,
        link: &dyn SessionLink,
    ) -> Option<Interception> {
        calls::intercept(self, call, stage, link).await
    }

    async fn after_call(&self, call: &Proposal, result: &mut ToolResult, link: &dyn SessionLink) {
        calls::after(self, call, result, link).await;
    }

    async fn review(&self, link: &dyn SessionLink) -> Result<Review> {
        let is_child = link.session().parent.is_some();
        let hooks =
            self.matching(if is_child { HookEvent::SubagentStop } else { HookEvent::Stop }, &[]);
        if hooks.is_empty() {
            return Ok(Review::Accept);
        }
        let context = link.context().await?;
        // If the last item is another plugin's check, the hooks have judged this answer already.
        let last = context.items().next_back().filter(|item| !is_a_review_call(item));
        let Some(turn) = last.and_then(|item| item.turn) else { return Ok(Review::Accept) };
        let own = context.items().rev().take_while(|item| item.turn == Some(turn));
        let sent_back = own.filter(|item| is_a_send_back(item)).count();
        let fields = json!({
            "stop_hook_active": sent_back > 0,
            "last_assistant_message": last_words(context.items(), turn),
        });
        drop(context);
        let replies = self.fire(hooks, fields, link).await;
        let reasons =
            Vec::from_iter(replies.iter().filter_map(|reply| reply.block.as_deref())).join("\n\n");
        if reasons.is_empty() || replies.iter().any(|reply| reply.stop.is_some()) {
            Ok(Review::Accept)
        } else if sent_back < MOST_SEND_BACKS {
            Ok(Review::SendBack(reasons))
        } else {
            let message =
                format!("a stop hook still objects after {MOST_SEND_BACKS} tries: {reasons:.500}");
            Err(Error::new(Code::Stopped, message).hint("send another prompt to go on"))
        }
    }

    async fn before_close(&self, session: &SessionInfo) {
        if session.parent.is_none() {
            let hooks = self.matching(HookEvent::SessionEnd, &["other"]);
            let fields = json!({"reason": "other"});
            join_all(hooks.iter().map(|hook| hook.run(&fields, session))).await;
        }
    }
}

fn is_a_send_back(item: &Item) -> bool {
    matches!(&item.body, Body::User { origin: Origin::Plugin { name, .. }, .. } if name == PLUGIN)
}

fn is_a_review_call(item: &Item) -> bool {
    item.call().is_some_and(|call| matches!(call.origin, Some(Origin::Plugin { .. })))
}
