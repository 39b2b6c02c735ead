//! What the vendors' words for the end of a reply mean.
//!
//! One table serves every wire. The words do not clash, and gateways pass them from wire to wire.

use bingo_sdk::{Code, Error, FinishReason, ModelError};

const ENDS: [&str; 11] = [
    "completed",
    "end_turn",
    "eos",
    "eos_token",
    "function_call",
    "message_stop",
    "stop",
    "stop_sequence",
    "tool_call",
    "tool_calls",
    "tool_use",
];

const LENGTHS: [&str; 5] =
    ["incomplete", "length", "max_output_tokens", "max_tokens", "model_length"];

const REFUSALS: [&str; 12] = [
    "blocklist",
    "content_filter",
    "content_filtered",
    "guardrail_intervened",
    "image_safety",
    "model_armor",
    "prohibited_content",
    "recitation",
    "refusal",
    "safety",
    "sensitive",
    "spii",
];

const FAILURES: [&str; 5] = [
    "function_call_filter",
    "insufficient_system_resource",
    "other",
    "pause_turn",
    "unexpected_tool_call",
];

/// Each vendor builds its own words on these, as in `network_error`.
const FAILURE_STEMS: [&str; 7] =
    ["abort", "cancel", "error", "fail", "malformed", "overload", "timeout"];

/// A word that means failure is an error. Whether a whole reply ends in calls is not read from it,
/// since many servers say `stop` after a call: see [`with_calls`].
pub(crate) fn finish_reason(raw: &str) -> Result<FinishReason, ModelError> {
    let lowercase = raw.to_ascii_lowercase();
    // Gemini gives two, as in `content_filter: RECITATION`.
    let is_in = |known: &[&str]| lowercase.split(':').any(|word| known.contains(&word.trim()));
    if is_in(&REFUSALS) {
        Ok(FinishReason::Refusal)
    } else if is_in(&FAILURES) || FAILURE_STEMS.iter().any(|stem| lowercase.contains(stem)) {
        Err(stopped_with(raw))
    } else if is_in(&["model_context_window_exceeded"]) {
        let message = "the reply ran into the end of the model's window";
        Err(Error::new(Code::ContextOverflow, message).hint("start a new session").into())
    } else if is_in(&LENGTHS) {
        Ok(FinishReason::Length)
    } else if is_in(&ENDS) {
        Ok(FinishReason::Stop)
    } else {
        Ok(FinishReason::Unknown)
    }
}

pub(crate) fn with_calls(reason: FinishReason, has_calls: bool) -> FinishReason {
    if reason == FinishReason::Stop && has_calls { FinishReason::ToolCalls } else { reason }
}

pub(super) fn stopped_with(raw: &str) -> ModelError {
    ModelError::transient(format!("the model stopped with `{raw}`"))
}
