//! Token counts.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The tokens of one request, or the sum of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    /// All that was sent, cached or not.
    pub input: u64,
    /// All that the model wrote, reasoning included.
    pub output: u64,
    /// Read from the provider's cache; part of `input`.
    pub cached: u64,
    /// Written to the provider's cache; part of `input`.
    pub cache_write: u64,
    /// Part of `output`.
    pub reasoning: u64,
    /// The cost of those requests whose price is known, in millionths of a US dollar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub micro_dollars: Option<u64>,
    /// How much more they would have cost with no cache. Writing to one costs extra, so it may be negative.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub micro_dollars_saved: Option<i64>,
}

impl Usage {
    /// Input and output together.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        // The counts come from a server, which may send any number.
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cached = self.cached.saturating_add(more.cached);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
        self.reasoning = self.reasoning.saturating_add(more.reasoning);
        self.micro_dollars =
            self.micro_dollars.into_iter().chain(more.micro_dollars).reduce(u64::saturating_add);
        self.micro_dollars_saved = self
            .micro_dollars_saved
            .into_iter()
            .chain(more.micro_dollars_saved)
            .reduce(i64::saturating_add);
    }
}

/// Millionths of a US dollar, as people write them.
pub fn dollars(micro: u64) -> String {
    let exact = format!("${}.{:06}", micro / 1_000_000, micro % 1_000_000);
    let cents = exact.len() - 4;
    format!("{}{}", &exact[..cents], exact[cents..].trim_end_matches('0'))
}

/// How full the model's window is, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ContextUsage {
    /// What the history takes up.
    pub used: u64,
    /// The most that a request and its reply may hold together.
    pub window: u64,
}

/// A guess at the tokens in so many bytes of text, for when no provider has counted them.
#[doc(hidden)]
pub fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}
