//! Sorts a service's complaints into those worth a retry and those that need the user.

use std::time::Duration;

use bingo_sdk::{Code, Error, ModelError, Timestamp};
use jiff::SignedDuration;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::HeaderMap;
use serde_json::Value;

const LONGEST_MESSAGE: usize = 600;

const OVERFLOW_CODES: [&str; 3] =
    ["context_length_exceeded", "exceed_context_size_error", "request_too_large"];

/// Most vendors have no code for it.
const OVERFLOW_PHRASES: [&str; 17] = [
    "input is too long",
    "longer than the model's context",
    "greater than the context length",
    "context length of only",
    "exceeded model token limit",
    "context window exceeds limit",
    "range of input length",
    "exceeds the available context size",
    "exceeds the maximum allowed input length",
    "prompt is too long",
    "prompt too long",
    "maximum context length",
    "maximum prompt length",
    "reduce the length of the messages",
    "too large for model with",
    "exceeds the context window",
    "exceed context limit",
];

const OVERLOAD_CODES: [&str; 3] = ["overloaded_error", "server_is_overloaded", "slow_down"];

/// What a filter says of a request, as in `bio_policy`.
const POLICY_CODES: [&str; 3] = ["_policy", "content_filter", "policy_violation"];

/// A ChatGPT plan that is used up, or that does not cover other apps.
const PLAN_CODES: [&str; 2] = ["subscription_sharing_usage_limit_exceeded", "user_not_eligible"];

/// Whatever it is in the history that a service refuses, one of these gets past it.
const WAY_OUT: &str = "check --model, --effort and the provider's config; if the history is at \
    fault, /rewind drops its last turn, /compact replaces it, and /new leaves it";

const UNPAID_CODES: [&str; 6] = [
    "billing_error",
    "credit_balance_exhausted",
    "spend_limit_reached",
    "insufficient_quota",
    "organization_usage_limit_exceeded",
    "spend_limit_exceeded",
];

/// A response that is not a stream of events.
pub(crate) fn from_response(status: u16, headers: &HeaderMap, body: &str) -> ModelError {
    let json = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
    // Gemini wraps its error in a list.
    let complaint = Complaint::read(json.get(0).unwrap_or(&json));
    let mut failure = complaint.judge(status);
    failure.error.message = match complaint.message.trim() {
        "" => format!("HTTP {status}"),
        message => format!("HTTP {status}: {message}"),
    };
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    if let Some(retry) = header("x-should-retry").and_then(|word| word.parse().ok()) {
        failure.retryable = retry;
    }
    failure.http_status = Some(status);
    failure.retry_after = (header("retry-after-ms").and_then(|ms| seconds(ms, 1e-3)))
        .or_else(|| header("retry-after").and_then(|wait| seconds(wait, 1.0).or(until(wait))))
        .or(failure.retry_after);
    failure
}

/// An error inside a stream, after the status 200 has gone out.
pub(crate) fn from_event(event: &Value) -> ModelError {
    let complaint = Complaint::read(event);
    complaint.judge(complaint.status.unwrap_or_else(|| complaint.implied_status()))
}

pub(crate) fn malformed(error: serde_json::Error) -> ModelError {
    let mut failure = ModelError::transient(format!("a malformed event came: {error}"));
    failure.error.hint = Some("check that the provider's `wire` is what the server speaks".into());
    failure
}

pub(crate) fn mask(message: &str, secrets: &[String]) -> String {
    secrets.iter().fold(message.to_owned(), |text, key| text.replace(key, "[key]"))
}

/// Makes a server's words fit to show: no credential, no control character, one short line.
pub(crate) fn tidy(message: &str, secrets: &[String]) -> String {
    let masked = mask(message, secrets);
    let words = masked.split(|c: char| c.is_whitespace() || c.is_control());
    let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.len() > LONGEST_MESSAGE {
        line.truncate(line.floor_char_boundary(LONGEST_MESSAGE));
        line.push('…');
    }
    line
}

struct Complaint<'a> {
    message: String,
    codes: Vec<&'a str>,
    status: Option<u16>,
    wait: Option<Duration>,
}

impl<'a> Complaint<'a> {
    fn read(body: &'a Value) -> Self {
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let said = [error, &error["message"], &error["detail"]].into_iter().find_map(Value::as_str);
        let mut message = said.map_or_else(|| error.to_string(), str::to_owned);
        // OpenRouter's own message only says that the vendor behind it failed.
        if let Some(cause) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {cause}");
        }
        if let Some(param) = error["param"].as_str().filter(|param| !message.contains(param)) {
            message = format!("{message} ('{param}')");
        }
        // Gemini has a field for the wait. OpenAI and Groq have only a sentence.
        let mut details = error["details"].as_array().into_iter().flatten();
        let stated = || message.split_once("try again in ")?.1.split_whitespace().next();
        let wait = details.find_map(|it| it["retryDelay"].as_str()).or_else(stated);
        let wait = wait.and_then(|it| {
            it.trim_end_matches('.').parse::<SignedDuration>().ok()?.try_into().ok()
        });
        let codes = [&error["code"], &error["type"], &error["details"]["error_code"]];
        let status = [&error["status_code"], &error["code"]]
            .into_iter()
            .filter_map(|code| u16::try_from(code.as_u64()?).ok())
            .find(|status| (400..600).contains(status));
        Self { message, codes: codes.into_iter().filter_map(Value::as_str).collect(), status, wait }
    }

    fn has(&self, codes: &[&str]) -> bool {
        self.codes.iter().any(|code| codes.iter().any(|known| code.ends_with(known)))
    }

    fn implied_status(&self) -> u16 {
        let statuses: [(&[&str], u16); 5] = [
            (&["authentication_error", "invalid_api_key"], 401),
            (&["permission_error"], 403),
            (&["not_found_error", "model_not_found"], 404),
            (&["rate_limit_error", "rate_limit_exceeded"], 429),
            (&["invalid_request_error", "invalid_prompt"], 400),
        ];
        statuses.iter().find(|(codes, _)| self.has(codes)).map_or(500, |(_, status)| *status)
    }

    fn judge(&self, status: u16) -> ModelError {
        let words = self.message.to_lowercase();
        let overflows = self.has(&OVERFLOW_CODES)
            || OVERFLOW_PHRASES.iter().any(|phrase| words.contains(phrase))
            || (words.contains("max_tokens") && words.contains("input tokens"))
            || (words.contains("prompt token count") && words.contains("exceeds"))
            || (words.contains("input token count") && words.contains("exceeds the maximum"));

        let is_unpaid = status == 402 || self.has(&UNPAID_CODES) || self.has(&PLAN_CODES);
        let (code, retryable, hint) = match status {
            _ if self.has(&PLAN_CODES) => (
                Code::Provider,
                false,
                "see the plan's usage in ChatGPT's settings, or use an API key",
            ),
            _ if self.has(&POLICY_CODES) => (
                Code::Provider,
                false,
                "a filter refuses this history: /rewind drops its last turn",
            ),
            // The model wrote a call that the service could not read.
            _ if self.has(&["tool_use_failed"]) => {
                (Code::Provider, true, "try again, or another model")
            }
            _ if is_unpaid => {
                (Code::Provider, false, "add credit to the account or raise its spending limit")
            }
            429 => (Code::RateLimit, true, "wait, or choose another --model"),
            _ if status == 413 || overflows => {
                (Code::ContextOverflow, false, "start a new session, or choose a larger model")
            }
            401 | 403 => (Code::Auth, false, "check the API key"),
            // Gemini and xAI answer a wrong key with 400.
            400 if words.contains("api key") => (Code::Auth, false, "check the API key"),
            408 | 409 | 500.. => (Code::Provider, true, "try again later"),
            404 | 405 => (Code::Provider, false, "check the model's name and the base URL"),
            300..400 => (Code::Provider, false, "redirects are not followed: correct the base URL"),
            ..300 => (Code::Provider, false, "that is no event stream: check the base URL"),
            _ => (Code::Provider, false, WAY_OUT),
        };
        let mut failure = ModelError::from(Error::new(code, &self.message).hint(hint));
        failure.retryable = retryable;
        failure.is_unpaid = is_unpaid;
        failure.retry_after = self.wait;
        failure.is_overload =
            retryable && (matches!(status, 429 | 502..=504 | 529) || self.has(&OVERLOAD_CODES));
        failure
    }
}

fn seconds(number: &str, unit: f64) -> Option<Duration> {
    let seconds = number.parse::<f64>().ok().filter(|number| *number >= 0.0)? * unit;
    Some(Duration::from_secs_f64(seconds.min(u32::MAX.into())))
}

fn until(date: &str) -> Option<Duration> {
    let then = DateTimeParser::new().parse_timestamp(date).ok()?;
    Some(Timestamp::now().duration_until(then).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_vendors_overflow_is_recognised_and_not_retried() {
        let error = |field: &str, text: &str| json!({"error": {field: text}});
        let gemini = error("message", "The input token count (9) exceeds the maximum (8).");
        for (status, body) in [
            (400, error("message", "prompt is too long: 9 tokens > 8 maximum")),
            (413, error("type", "request_too_large")),
            (400, error("code", "context_length_exceeded")),
            (400, error("message", "This model's maximum context length is 8 tokens")),
            (400, json!([gemini])),
            (400, json!({"error": "This model's maximum prompt length is 8"})),
            (400, error("message", "Please reduce the length of the messages")),
            (400, json!({"message": "Prompt is too large for model with 8 tokens"})),
            (400, error("type", "exceed_context_size_error")),
            (500, json!({"error": "prompt too long"})),
            (400, error("message", "prompt token count of 9000 exceeds the limit of 8192")),
            (400, json!({"message": "Input is too long for requested model."})),
            (
                400,
                error("message", "The input (9 tokens) is longer than the model's context length"),
            ),
            (
                400,
                json!({"error": "The number of tokens to keep is greater than the context length"}),
            ),
            (400, error("message", "Your request exceeded model token limit: 8")),
            (400, error("message", "invalid params, context window exceeds limit")),
            (400, error("message", "Range of input length should be [1, 8]")),
        ] {
            let failure = from_response(status, &HeaderMap::new(), &body.to_string());
            assert!(failure.error.code == Code::ContextOverflow && !failure.retryable, "{body}");
        }
    }
}
