//! What the tools of this crate share.

use bingo_sdk::{Error, ToolOutput, ToolResult};

/// Some models fill in every optional field, with a blank if they have nothing to say.
pub(crate) fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

pub(crate) fn result(outcome: Result<String, Error>) -> ToolResult {
    outcome.map_or_else(|error| ToolOutput::error(error.explained()), ToolOutput::text).into()
}
