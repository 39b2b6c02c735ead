//! Makes a tool's result fit for a frame: masked, and cut down to its head and tail.

use bingo_sdk::limits::{PLUGIN_PAYLOAD, TOOL_OUTPUT, TOOL_OUTPUT_KEPT, encoded_len};
use bingo_sdk::{Blobs, FileRecord, LineRange, Part, SessionId, ToolResult};

use super::{Masked, Secrets};

/// Leaves room for the line that says what is missing.
const HALF: usize = (TOOL_OUTPUT - 512) / 2;

impl Secrets {
    /// The whole of a long output is kept in a blob of `session`.
    pub(crate) async fn fit(
        &self,
        mut result: ToolResult,
        session: SessionId,
        blobs: &dyn Blobs,
    ) -> Masked<ToolResult> {
        let is_read = |file: &FileRecord| file.before.is_none();
        let given = result.files.iter().any(is_read).then(|| result.output.parts.clone());
        let output = &mut result.output;
        self.mask_parts(&mut output.parts);
        output.view.take_if(|view| encoded_len(view) > PLUGIN_PAYLOAD);
        self.mask_fields(&mut output.view);
        if !fits(&output.parts) {
            let whole = cut(&mut output.parts, result.omitted);
            // The model has its part either way, and a full disk will fail the append that follows.
            output.blob = blobs.put_blob(session, whole.into_bytes()).await.ok();
        }
        // A read whose result had to be cut or masked has not shown the model the lines that it says.
        if given.is_some_and(|given| given != output.parts) {
            for file in result.files.iter_mut().filter(|file| is_read(file)) {
                file.unseen = vec![LineRange::ALL];
            }
        }
        Masked(result)
    }

    /// An error may quote the model's input, of any length.
    pub(crate) fn fit_text(&self, text: &mut String) {
        self.mask(text);
        if encoded_len(text) > 2 * HALF {
            *text = head_and_tail(text, 0);
        }
    }
}

/// Leaves only the head and tail of the text in `parts`, and gives as much of it as is kept.
fn cut(parts: &mut Vec<Part>, omitted: u64) -> String {
    let texts = parts.extract_if(.., |part| matches!(part, Part::Text { .. }));
    let mut text = join(texts);
    parts.insert(0, Part::text(head_and_tail(&text, omitted)));
    if text.len() > TOOL_OUTPUT_KEPT {
        let head = text.floor_char_boundary(TOOL_OUTPUT_KEPT / 2 - 512);
        let tail = text.ceil_char_boundary(text.len() - TOOL_OUTPUT_KEPT / 2);
        text.replace_range(head..tail, &gap((tail - head) as u64 + omitted));
    }
    text
}

fn fits(parts: &[Part]) -> bool {
    let size = |part: &Part| match part {
        Part::Text { text } if text.len() > TOOL_OUTPUT => text.len(),
        Part::Text { text } => encoded_len(text),
        _ => 0,
    };
    parts.iter().map(size).sum::<usize>() <= TOOL_OUTPUT
}

/// Reuses the first text's buffer, which may be very large.
fn join(parts: impl Iterator<Item = Part>) -> String {
    let texts =
        parts.filter_map(|part| if let Part::Text { text } = part { Some(text) } else { None });
    texts.reduce(|all, text| all + "\n" + &text).unwrap_or_default()
}

fn head_and_tail(text: &str, omitted_before: u64) -> String {
    let (head, rest) = text.split_at(bytes_within_half(text.chars()));
    let (middle, tail) = rest.split_at(rest.len() - bytes_within_half(rest.chars().rev()));
    format!("{head}{}{tail}", gap(middle.len() as u64 + omitted_before))
}

fn gap(bytes: u64) -> String {
    format!("\n[... {bytes} bytes omitted. To see them, ask for less at a time ...]\n")
}

/// The bytes of as many characters as take up `HALF` once they are encoded.
fn bytes_within_half(characters: impl Iterator<Item = char>) -> usize {
    let mut encoded = 0;
    let fitting = characters.take_while(|character| {
        encoded += encoded_len(character) - "\"\"".len();
        encoded <= HALF
    });
    fitting.map(char::len_utf8).sum()
}
