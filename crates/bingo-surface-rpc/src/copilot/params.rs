//! What a client sends to an open session, as inputs, outputs and answers.

use base64::prelude::{BASE64_STANDARD, Engine};
use bingo_sdk::{Answer, Code, Error, Input, InteractionId, Part, Result, Session, ToolOutput};
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Prompt {
    prompt: String,
    mode: Option<Delivery>,
    attachments: Option<Vec<Attached>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Delivery {
    Enqueue,
    Immediate,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Attached {
    #[serde(alias = "directory")]
    File {
        path: String,
    },
    Selection {
        file_path: String,
        text: Option<String>,
    },
    Blob {
        data: String,
    },
}

impl Prompt {
    /// A program wrote it, so a leading `/` or `!` is only text.
    pub(super) async fn into_input(self, session: &dyn Session) -> Result<Input> {
        let mut parts = vec![Part::text(self.prompt)];
        for attached in self.attachments.into_iter().flatten() {
            parts.push(match attached {
                Attached::File { path } => Part::text(format!("Attached, for you to read: {path}")),
                Attached::Selection { file_path, text } => {
                    Part::text(format!("Selected in {file_path}:\n{}", text.unwrap_or_default()))
                }
                Attached::Blob { data } => {
                    let bytes = BASE64_STANDARD.decode(data).map_err(|error| {
                        Error::new(Code::InvalidInput, format!("a blob is not base64: {error}"))
                    })?;
                    session.store_image(bytes).await?
                }
            });
        }
        Ok(Input::Parts { parts, steer: self.mode == Some(Delivery::Immediate) })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallResult {
    pub(super) request_id: String,
    result: Option<Returned>,
    error: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Returned {
    Text(String),
    Detailed { text_result_for_llm: String, result_type: Option<String> },
}

impl CallResult {
    pub(super) fn output(&self) -> ToolOutput {
        match (&self.result, &self.error) {
            (Some(Returned::Detailed { text_result_for_llm, result_type }), _) => {
                let is_error = result_type.as_ref().is_some_and(|kind| kind != "success");
                ToolOutput { is_error, ..ToolOutput::text(text_result_for_llm) }
            }
            (_, Some(error)) => ToolOutput::error(error),
            (Some(Returned::Text(text)), None) => ToolOutput::text(text),
            (None, None) => ToolOutput::text(""),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Decided {
    pub(super) request_id: InteractionId,
    result: Decision,
}

#[derive(Deserialize)]
struct Decision {
    kind: String,
    feedback: Option<String>,
}

impl Decided {
    /// A word that is not known denies.
    pub(super) fn into_answer(self) -> Answer {
        match self.result.kind.as_str() {
            "approve-once" | "approved" => Answer::AllowOnce,
            "approve-for-session" | "approved-for-session" => Answer::AllowSession,
            "approve-for-location" | "approved-for-location" | "approve-permanently" => {
                Answer::AllowAlways
            }
            _ => Answer::Deny { reason: self.result.feedback },
        }
    }
}
