//! Preparing a request, and keeping its time.

use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{ContextView, ModelError, ModelEvent, Request, Result, Section, SessionInfo};
use futures::StreamExt;
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, sleep, timeout};

use super::reply::Relay;
use super::{Workshop, guarded};
use crate::machine::{Briefing, Message, Ticket};

/// A response that is read to its end leaves a connection that the next request can use.
const DRAIN: Duration = Duration::from_secs(1);

impl Workshop {
    pub(super) async fn brief(self: &Arc<Self>, ticket: Ticket, session: SessionInfo) {
        let briefing = guarded("a plugin", self.briefing(&session)).await.flatten();
        let briefing = briefing.map_err(|error| self.mask_error(error));
        self.report(Message::Briefed { ticket, briefing });
    }

    async fn briefing(self: &Arc<Self>, session: &SessionInfo) -> Result<Briefing> {
        let (config, session) = (session.config.clone(), &self.confine(session.clone()).await?);
        let (provider, name) = self.kit.model(session.config.model.as_deref())?;
        let window = session.config.context_window.unwrap_or(provider.model(name)?.window);
        let mut sections = Vec::new();
        let is_compacted = self.look(|machine| machine.context().summary().is_some()).await?;
        for plugin in &self.kit.plugins {
            sections.extend(plugin.brief(session).await?);
            if is_compacted {
                sections.extend(plugin.recall(&self.link(session.clone())).await?);
            }
        }
        sections.extend(config.role.clone().map(|text| Section::new("job", text)));
        sections.iter_mut().for_each(|section| self.secrets.mask(&mut section.text));
        let tools = self.kernel.share(self.kit.tools(session).await);
        Ok(Briefing { config, sections, tools, window })
    }

    pub(super) async fn request(
        &self,
        ticket: Ticket,
        delay: Duration,
        session: SessionInfo,
        context: Arc<ContextView>,
    ) {
        if !delay.is_zero() {
            sleep(delay).await;
        }
        let id = session.id;
        tracing::debug!(session = %id, model = session.config.model, "request");
        let streamed = guarded("the provider", self.stream(ticket, session, context)).await;
        if let Err(mut error) = streamed.map_err(ModelError::from).flatten() {
            let (code, status) = (&error.error.code, error.http_status);
            tracing::warn!(session = %id, %code, status, "request failed");
            error.error = self.mask_error(error.error);
            self.report(Message::RequestFailed { ticket, error });
        }
    }

    async fn stream(
        &self,
        ticket: Ticket,
        session: SessionInfo,
        context: Arc<ContextView>,
    ) -> Result<(), ModelError> {
        let (provider, name) = self.kit.model(session.config.model.as_deref())?;
        let mut stream = provider.stream(
            Request::new(session.id, name.to_owned(), context, self.store.clone())
                .with_effort(session.config.effort.clone()),
        );
        let mut relay = Relay::new(self, ticket);
        let tuning = &self.kit.tuning;
        let first_token = (tuning.first_token_timeout, "stream.first_token_timeout_s");
        let idle = (tuning.idle_timeout, "stream.idle_timeout_s");
        let mut patience = first_token;
        let mut last_progress = Instant::now();
        loop {
            let left = patience.0.saturating_sub(last_progress.elapsed());
            let read = timeout(left, stream.next()).await.map_err(|_| stalled(patience))?;
            let cut = || ModelError::transient("the response was cut off before its end");
            let mut events = read.ok_or_else(cut)??;
            events.retain(
                |event| !matches!(event, ModelEvent::Delta { data, .. } if data.is_empty()),
            );
            for event in &events {
                match event {
                    ModelEvent::Delta { .. } => patience = idle,
                    ModelEvent::Working => patience = first_token,
                    _ => {}
                }
            }
            let finished = events.iter().any(|event| matches!(event, ModelEvent::Finish(_)));
            if !events.is_empty() {
                last_progress = Instant::now();
                relay.send(events).await;
            } else if left.is_zero() {
                // `timeout` never fires on a stream that is always ready.
                return Err(stalled(patience));
            }
            if finished {
                timeout(DRAIN, stream.next()).await.ok();
                return Ok(());
            }
            // A stream that is always ready must not starve the actor.
            consume_budget().await;
        }
    }
}

fn stalled((limit, key): (Duration, &str)) -> ModelError {
    let message = format!("the response stalled: nothing came for {} s", limit.as_secs_f64());
    let mut error = ModelError::transient(message);
    error.error.hint = Some(format!("if the model is just slow, raise {key}"));
    error
}
