//! Preparing a request, and keeping its time.

use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Code, ContextView, Error, ModelError, ModelEvent, Request, Result, Section, SessionInfo,
};
use futures::StreamExt;
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, timeout};

use super::timer;
use crate::contain::guarded;
use crate::link::PluginLink;
use crate::machine::{Briefing, Machine, Message, Ticket, adaptation};
use crate::secrets::ReplyMasker;
use crate::services::Services;
use crate::weight::event_weight;

/// A response that is read to its end leaves a connection that the next request can use.
const DRAIN: Duration = Duration::from_secs(1);

/// With less, one file fills the history.
const SMALL_WINDOW: u64 = 16_000;

/// After so many bytes, the stream waits until the actor has read its mail.
const MOST_UNREAD: usize = 1 << 20;

pub(super) async fn brief(services: &Arc<Services>, ticket: Ticket, session: SessionInfo) {
    let briefing = guarded("a plugin", briefing(services, &session)).await.flatten();
    services.mailbox().report(Message::Briefed { ticket, briefing });
}

async fn briefing(services: &Arc<Services>, session: &SessionInfo) -> Result<Briefing> {
    let config = session.config.clone();
    let session = &services.node.confine(session.clone()).await?;
    let window = window(services, session).await?;
    let mut sections = Vec::new();
    let look = |machine: &Machine| {
        (machine.context().summary().is_some(), machine.state().has_unfinished_work())
    };
    let (is_compacted, mut is_patient) = services.mailbox().look(look).await?;
    if session.parent.is_some() {
        (_, is_patient) = services.node.root().mailbox.look(look).await?;
    }
    for plugin in &services.kit.plugins {
        sections.extend(plugin.brief(session).await?);
        if is_compacted {
            sections.extend(plugin.recall(&PluginLink::new(services, session.clone())).await?);
        }
    }
    sections.extend(config.role.clone().map(|text| Section::new("job", text)));

    let tools = services.toolsets.intern(services.kit.offered_tools(session).await.into());
    Ok(Briefing { config, sections, tools, window, is_patient })
}

async fn window(services: &Services, session: &SessionInfo) -> Result<u64> {
    let (provider, name) = services.kit.model(session.config.model.as_deref())?;
    let listed = provider.model(name)?.window;
    if let Some(window) = session.config.context_window {
        return Ok(window);
    }
    let Some(served) = provider.served_window(name).await else { return Ok(listed) };
    let last = services.mailbox().look(|machine| machine.state().context.window).await?;
    if served < SMALL_WINDOW && served != last {
        let message = format!("the server gives {name} a window of only {served} tokens");
        let hint =
            "start it with 32768 or more: OLLAMA_CONTEXT_LENGTH for Ollama, -c for llama-server";
        services.mailbox().warn(Error::new(Code::Truncated, message).hint(hint));
    }
    Ok(served)
}

pub(super) async fn request(
    services: &Services,
    ticket: Ticket,
    delay: Duration,
    session: SessionInfo,
    context: Arc<ContextView>,
) {
    if !delay.is_zero() {
        timer::sleep(&*services.world, delay).await;
    }
    let id = session.id;
    tracing::debug!(session = %id, model = session.config.model, "request");
    let streamed = guarded("the provider", stream(services, ticket, session, context)).await;
    if let Err(error) = streamed.map_err(ModelError::from).flatten() {
        let (code, status) = (&error.error.code, error.http_status);
        tracing::warn!(session = %id, %code, status, "request failed");
        services.mailbox().report(Message::RequestFailed { ticket, error });
    }
}

async fn stream(
    services: &Services,
    ticket: Ticket,
    session: SessionInfo,
    context: Arc<ContextView>,
) -> Result<(), ModelError> {
    let (provider, name) = services.kit.model(session.config.model.as_deref())?;
    let mut request = Request::new(session.id, name.to_owned(), context, services.store.clone())
        .with_effort(session.config.effort.clone());
    request.adaptations = adaptation::stored(&session);
    let mut stream = provider.stream(request);
    let mut masker = ReplyMasker::new(services.secrets());
    let mut unread = 0;
    let tuning = &services.kit.tuning;
    let first_token = (tuning.first_token_timeout, "stream.first_token_timeout_s");
    let idle = (tuning.idle_timeout, "stream.idle_timeout_s");
    let mut time_limit = first_token;
    let mut last_progress = Instant::now();
    loop {
        let left = time_limit.0.saturating_sub(last_progress.elapsed());
        let read = timeout(left, stream.next()).await.map_err(|_| stalled(time_limit))?;
        let cut = || ModelError::transient("the response was cut off before its end");
        let mut events = read.ok_or_else(cut)??;
        events.retain(|event| !matches!(event, ModelEvent::Delta { data, .. } if data.is_empty()));
        for event in &events {
            match event {
                ModelEvent::Delta { .. } => time_limit = idle,
                ModelEvent::Working => time_limit = first_token,
                _ => {}
            }
        }
        let finished = events.iter().any(|event| matches!(event, ModelEvent::Finish(_)));
        if !events.is_empty() {
            last_progress = Instant::now();
            unread += events.iter().map(event_weight).sum::<usize>();
            services.mailbox().report(Message::Streamed { ticket, events: masker.next(events) });
            if unread > MOST_UNREAD {
                unread = 0;
                services.mailbox().wait_until_journaled().await.ok();
            }
        } else if left.is_zero() {
            // `timeout` never fires on a stream that is always ready.
            return Err(stalled(time_limit));
        }
        if finished {
            timeout(DRAIN, stream.next()).await.ok();
            return Ok(());
        }
        // A stream that is always ready must not starve the actor.
        consume_budget().await;
    }
}

fn stalled((limit, key): (Duration, &str)) -> ModelError {
    let message = format!("the response stalled: nothing came for {} s", limit.as_secs_f64());
    let mut error = ModelError::transient(message);
    error.error.hint = Some(format!("if the model is just slow, raise {key}"));
    error
}
