//! What a request costs.

use bingo_sdk::Usage;
use serde::Deserialize;

/// US dollars per million tokens, which is also millionths of a dollar per token.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Price {
    input: Rate,
    output: Rate,
    cached: Option<Rate>,
    cache_write: Option<Rate>,
    long: Option<Surcharge>,
}

/// Multiplies the price of a whole request whose input is `above` so many tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Surcharge {
    above: u64,
    input_factor: Rate,
    output_factor: Rate,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(rate: f64) -> Result<Self, Self::Error> {
        (rate.is_finite() && rate >= 0.0).then_some(Self(rate)).ok_or("a price is zero or more")
    }
}

impl Price {
    pub(crate) fn listed(&self) -> (f64, f64) {
        (self.input.0, self.output.0)
    }

    pub(crate) fn saved_by_the_cache(&self, usage: &Usage) -> Option<i64> {
        let uncached = Usage { cached: 0, cache_write: 0, ..*usage };
        self.micro_dollars(&uncached)
            .checked_signed_diff(self.micro_dollars(usage))
            .filter(|saved| *saved != 0)
    }

    pub(crate) fn micro_dollars(&self, usage: &Usage) -> u64 {
        let fresh = usage.input.saturating_sub(usage.cached).saturating_sub(usage.cache_write);
        let mut input = fresh as f64 * self.input.0
            + usage.cached as f64 * self.cached.unwrap_or(self.input).0
            + usage.cache_write as f64 * self.cache_write.unwrap_or(self.input).0;
        let mut output = usage.output as f64 * self.output.0;
        if let Some(long) = self.long.filter(|long| usage.input > long.above) {
            input *= long.input_factor.0;
            output *= long.output_factor.0;
        }
        (input + output).round() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_token_has_its_rate_and_a_long_request_pays_more() {
        let price: Price = toml::from_str(
            "input = 2\ncached = 0.5\noutput = 10\n\
             long = { above = 1000, input_factor = 2, output_factor = 3 }",
        )
        .unwrap();
        let usage =
            |input| Usage { input, cached: 400, cache_write: 100, output: 7, ..Usage::default() };
        assert_eq!(price.micro_dollars(&usage(1000)), 600 * 2 + 200 + 70);
        assert_eq!(price.micro_dollars(&usage(1001)), (601 * 2 + 200) * 2 + 70 * 3);
        assert!(toml::from_str::<Price>("input = -1\noutput = 1").is_err());
    }
}
