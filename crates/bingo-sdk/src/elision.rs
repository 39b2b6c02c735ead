//! The stub that stands for an old result, and the path under which a whole result can be read.

use crate::text::glimpse;
use crate::{Body, CallKind, Item, ItemId, Origin, Part, ToolCall, ToolOutput};

/// A shorter result is hardly longer than its stub.
const LEAST_BYTES: usize = 400;
const OUTPUT_SCHEME: &str = "output:";
/// Of an item's id, which ends in random characters.
const NAME_LENGTH: usize = 7;

impl ItemId {
    /// What `read` and `grep` take as the path of this call's whole result.
    pub fn output_path(self) -> String {
        let id = self.to_string().to_lowercase();
        format!("{OUTPUT_SCHEME}{}", &id[id.len() - NAME_LENGTH..])
    }

    /// Whether `path` has the form of an [`Self::output_path`].
    pub fn is_output_path(path: &str) -> bool {
        let name = path.strip_prefix(OUTPUT_SCHEME).unwrap_or_default();
        name.len() == NAME_LENGTH && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
    }
}

impl Item {
    /// Whether it is a call whose result an elision replaces.
    #[doc(hidden)]
    pub fn is_elidable(&self) -> bool {
        let Some(call @ ToolCall { output: Some(output), .. }) = self.call() else { return false };
        let is_long =
            |part: &Part| !matches!(part, Part::Text { text } if text.len() < LEAST_BYTES);
        // What a person attached to a prompt is part of that prompt.
        let is_attachment =
            matches!(call.origin, Some(Origin::User { .. })) && call.label().kind == CallKind::Read;
        !output.lasting && !is_attachment && output.parts.iter().any(is_long)
    }

    /// The call with a stub for its result.
    pub(crate) fn elided(&self) -> Option<Self> {
        let call = self.call().filter(|_| self.is_elidable())?;
        let output = call.output.as_ref()?;
        let text = Part::plain_text(&output.parts);
        // A command's last line tends to say how it went.
        let last = text
            .lines()
            .rfind(|line| !line.trim().is_empty())
            .filter(|_| call.label().kind == CallKind::Execute);
        let ending =
            last.map(|line| format!(", ending in: {}", glimpse(line, 60))).unwrap_or_default();
        let stub = format!(
            "[Elided; read {} for its {} lines{ending}]",
            self.id.output_path(),
            text.lines().count()
        );
        let output = Some(ToolOutput { is_error: output.is_error, ..ToolOutput::text(stub) });
        Some(Self {
            body: Body::ToolCall(Box::new(ToolCall { output, ..call.clone() })),
            ..self.clone()
        })
    }
}
