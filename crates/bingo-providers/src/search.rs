//! `web_search`: the provider's own search, as a call that the gates judge.
//!
//! The search is a request of its own that holds only the query. Its result is plain text, so it
//! stays in the history whichever model comes next.

use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Blobs, BlockKind, Body, CallKind, ContextView, Effect, Event, Item, ItemStatus, Label,
    ModelError, ModelEvent, Origin, Part, Plugin, Request, SessionInfo, Timestamp, Tool,
    ToolContext, ToolOutput, ToolResult, TypedTool, Usage, View, async_trait,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::Wire;
use crate::http;
use crate::remote::Remote;
use crate::wire::Searches;

const TIME_LIMIT: Duration = Duration::from_secs(180);
const LONGEST_QUERY: usize = 2000;

/// Both vendors list ten dollars for a thousand searches.
const MICRO_DOLLARS_A_SEARCH: u64 = 10_000;

#[derive(Clone)]
pub(crate) struct WebSearch {
    pub(crate) remotes: Arc<[Remote]>,
    pub(crate) blobs: Arc<dyn Blobs>,
}

/// Search the web. Gives a summary and its sources.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    query: String,
}

#[derive(Default)]
struct Found {
    summary: String,
    usage: Option<Usage>,
    searches: Searches,
}

impl WebSearch {
    /// The session's provider and model, if they can search.
    fn searcher<'a>(&'a self, session: &'a SessionInfo) -> Option<(&'a Remote, &'a str)> {
        let (id, name) = session.config.model.as_deref()?.split_once('/')?;
        let remote = self.remotes.iter().find(|it| it.0.id.eq_ignore_ascii_case(id))?;
        let can_search =
            remote.0.wire != Wire::Chat && remote.0.models.find(name).web_search == Some(true);
        can_search.then_some((remote, name))
    }
}

#[async_trait]
impl Plugin for WebSearch {
    fn name(&self) -> &str {
        Self::NAME
    }

    async fn tools(&self, session: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        Vec::from_iter(self.searcher(session).map(|_| Arc::new(self.clone()) as _))
    }
}

impl TypedTool for WebSearch {
    const NAME: &str = "web_search";
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        Label::new(CallKind::Fetch, input.query)
    }

    fn effects(&self, Input { query }: Input, _: &SessionInfo) -> Result<Vec<Effect>, String> {
        if query.trim().is_empty() || query.len() > LONGEST_QUERY {
            return Err(format!("Give a query of up to {LONGEST_QUERY} bytes."));
        }
        Ok(vec![Effect::Search { query }])
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Result<ToolResult, String> {
        let session = context.session();
        let (remote, model) =
            self.searcher(session).ok_or("This model cannot search. Use fetch.")?;
        let request =
            Request::new(session.id, model.into(), question(&input.query), self.blobs.clone());
        let found = tokio::select! {
            found = tokio::time::timeout(TIME_LIMIT, search(remote, request)) => found,
            () = context.cancelled() => {
                return Ok(ToolResult::interrupted(ToolOutput::error("Interrupted.")));
            }
        };
        let found = found.map_err(|_| "The search timed out. Try again, or use fetch.")?;
        let failed = |failure| {
            format!("The search failed: {}. Try again, or use fetch.", remote.0.explain(failure))
        };
        Ok(result(found.map_err(failed)?))
    }
}

fn question(query: &str) -> Arc<ContextView> {
    let text = format!(
        "Search the web for the following, and report briefly what the sources say.\n\n{query}"
    );
    let item = Item {
        id: 1.into(),
        turn: None,
        round: 0,
        status: ItemStatus::Completed,
        started_at: Timestamp::UNIX_EPOCH,
        completed_at: None,
        intent: None,
        body: Body::User { parts: vec![Part::text(text)], origin: Origin::user("bingo") },
        meta: Default::default(),
    };
    let mut context = ContextView::default();
    context.apply(&Event::ItemCompleted { item: Arc::new(item) });
    Arc::new(context)
}

async fn search(remote: &Remote, request: Request) -> Result<Found, ModelError> {
    let mut prompt = remote.0.prompt(request).await?;
    prompt.make_search();
    let (mut response, mut reader) = remote.0.send(prompt).await?;
    let mut found = Found::default();
    let mut texts = Vec::new();
    while !reader.is_finished() && found.summary.len() < bingo_sdk::limits::PROMPT {
        http::feed(&mut response, &mut reader).await?;
        for event in reader.take_events() {
            match event {
                ModelEvent::Start { block, kind: BlockKind::Text } => texts.push(block),
                ModelEvent::Delta { block, data } if texts.contains(&block) => {
                    found.summary += &data
                }
                ModelEvent::Finish(finish) => found.usage = finish.usage,
                _ => {}
            }
        }
    }
    Ok(Found { searches: reader.take_searches(), ..found })
}

fn result(Found { summary, mut usage, searches }: Found) -> ToolResult {
    if let Some(cost) = usage.as_mut().and_then(|usage| usage.micro_dollars.as_mut()) {
        *cost += searches.count * MICRO_DOLLARS_A_SEARCH;
    }
    let lines =
        searches.sources.iter().map(|(url, title)| format!("{url} {title}").trim_end().to_owned());
    let sources = Vec::from_iter(lines).join("\n");
    let output = if sources.is_empty() {
        ToolOutput::error(format!("The search gave no source, so do not rely on this:\n{summary}"))
    } else {
        let text = format!("{}\n\nSources:\n{sources}", summary.trim());
        ToolOutput { view: Some(View::text(sources)), ..ToolOutput::text(text) }
    };
    let mut result = ToolResult::from(output);
    result.usage = usage;
    result
}
