//! Tools on demand: the model is offered one tool that finds the others, and loads them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bingo_sdk::text::glimpse;
use bingo_sdk::{
    CallKind, Effect, ItemId, Label, SessionInfo, ToolContext, ToolDefinition, ToolOutput,
    TypedTool,
};
use bm25::{Document, SearchEngineBuilder, Tokenizer};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::listing::Offer;
use super::server::Server;
use crate::work::Outcome;

/// The definitions that every request may hold, of all servers together.
const BUDGET: usize = 24 << 10;
const MOST_OFFERED: usize = 48;

const MOST_FOUND: usize = 5;

/// With those that are offered anyway, this stays under OpenAI's limit of 128.
const MOST_LOADED: usize = 60;

/// Each loaded tool is an extension of its own, so that two searches may run at once.
const PLUGIN: &str = "mcp";

/// The servers whose tools are found by a search. The smallest are offered first.
pub(super) fn on_demand(servers: &[Arc<Server>]) -> Vec<Arc<Server>> {
    let mut by_size = servers.to_vec();
    by_size.sort_by_key(|server| server.bytes());
    let (mut bytes, mut tools) = (0, 0);
    by_size.retain(|server| {
        server.spec.on_demand.unwrap_or_else(|| {
            bytes += server.bytes();
            tools += server.offers().len();
            bytes > BUDGET || tools > MOST_OFFERED
        }) && server.bytes() > 0
    });
    by_size
}

/// The names of the tools that a session has loaded, with the first search that found each.
pub(super) fn loaded(session: &SessionInfo) -> BTreeMap<String, ItemId> {
    let all = session.extensions.get(PLUGIN).into_iter().flatten();
    let mut all = Vec::from_iter(
        all.filter_map(|(name, search)| Some((ItemId::deserialize(search).ok()?, name.clone()))),
    );
    all.sort();
    all.into_iter().rev().take(MOST_LOADED).map(|(search, name)| (name, search)).collect()
}

pub(super) struct ToolSearch(pub(super) Vec<Arc<Server>>);

/// Find tools that you do not have yet, by keywords or by name. Those that it finds can be called
/// from then on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    query: String,
}

impl TypedTool for ToolSearch {
    const NAME: &str = "tool_search";
    type Input = Input;

    fn adjust(&self, definition: &mut ToolDefinition) {
        let mut servers = Vec::from_iter(self.0.iter().map(|server| server.prefix.as_str()));
        servers.sort_unstable();
        definition.description += &format!(" It searches these servers: {}.", servers.join(", "));
    }

    fn label(&self, input: Input) -> Label {
        Label::new(CallKind::Search, input.query)
    }

    fn effects(&self, _: Input, _: &SessionInfo) -> Outcome<Vec<Effect>> {
        Ok(Vec::new())
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        let session = context.session();
        let mut offers = Vec::from_iter(self.0.iter().flat_map(|server| server.offers()));
        offers.retain(|it| {
            session.config.toolset.as_ref().is_none_or(|only| only.contains(&it.definition.name))
        });
        let found = rank(&offers, &input.query);
        let known = loaded(session);
        let link = context.link();
        if found.is_empty() {
            let names = Vec::from_iter(offers.iter().map(|offer| offer.name.as_str())).join(", ");
            return Err(format!(
                "No tool matches. Try other words. Their names begin: {}",
                glimpse(&names, 4000)
            ));
        }
        let mut lines = vec!["You can now call these:".to_owned()];
        for ToolDefinition { name, description, .. } in found.iter().map(|offer| &offer.definition)
        {
            if !known.contains_key(name) {
                link.extend(PLUGIN, name, json!(context.item()))
                    .await
                    .map_err(|error| error.explained())?;
            }
            lines.push(format!("{name}: {}", glimpse(description, 200)));
        }
        Ok(ToolOutput::text(lines.join("\n")).into())
    }
}

fn rank<'a>(offers: &'a [Arc<Offer>], query: &str) -> Vec<&'a Offer> {
    let is_named = |offer: &&Arc<Offer>| {
        query.split([' ', ',']).any(|word| word == offer.definition.name)
            || query.trim() == offer.name
    };
    let named = Vec::from_iter(offers.iter().filter(is_named).map(Arc::as_ref).take(MOST_FOUND));
    if !named.is_empty() {
        return named;
    }
    let documents = offers.iter().enumerate().map(|(place, offer)| {
        let ToolDefinition { name, description, .. } = &offer.definition;
        // A word in the name says more than one in the description.
        Document::new(place, format!("{name} {name} {description:.2000}"))
    });
    let engine =
        SearchEngineBuilder::<usize, u32, Words>::with_tokenizer_and_documents(Words, documents)
            .build();
    let mut found = engine.search(query, None);
    // Equal scores come in any order.
    found.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.document.id.cmp(&b.document.id)));
    found.iter().take(MOST_FOUND).map(|it| &*offers[it.document.id]).collect()
}

/// Splits `listIssues` and `list_issues` alike, and scripts with no spaces into their characters.
struct Words;

impl Tokenizer for Words {
    fn tokenize(&self, text: &str) -> Vec<String> {
        let mut spaced = String::new();
        let mut last = ' ';
        for c in text.chars() {
            let is_wide = |c: char| c >= '\u{2e80}';
            if c.is_uppercase() && last.is_lowercase() || is_wide(c) || is_wide(last) {
                spaced.push(' ');
            }
            spaced.extend(c.to_lowercase());
            last = c;
        }
        let words = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        words
            .map(|word| word.strip_suffix('s').filter(|it| it.len() > 2).unwrap_or(word).into())
            .collect()
    }
}
