//! Makes a tool's result fit for a frame: masked, and cut down to its head and tail.

use bingo_sdk::limits::{PLUGIN_PAYLOAD, TOOL_OUTPUT, TOOL_OUTPUT_KEPT, encoded_len};
use bingo_sdk::{Blobs, FileRecord, ItemId, LineRange, Part, Proposal, ToolResult};

use super::{Masked, Secrets};

/// Of output that is too long, the model first sees so much of each end.
const HALF: usize = 4 << 10;
/// A command's output is long sooner than a page of a file, which was asked for as a whole.
const COMMAND_OUTPUT: usize = 16 << 10;

impl Secrets {
    /// The whole of a long output is kept in a blob of the session.
    pub(crate) async fn fit(
        &self,
        mut result: ToolResult,
        call: &Proposal,
        blobs: &dyn Blobs,
    ) -> Masked<ToolResult> {
        let is_read = |file: &FileRecord| file.before.is_none();
        let given = result.files.iter().any(is_read).then(|| result.output.parts.clone());
        let output = &mut result.output;
        self.mask_parts(&mut output.parts);
        output.view.take_if(|view| encoded_len(view) > PLUGIN_PAYLOAD);
        self.mask_fields(&mut output.view);
        let room = if call.label.command().is_some() { COMMAND_OUTPUT } else { TOOL_OUTPUT };
        if !fits(&output.parts, room) {
            let whole = cut(&mut output.parts, result.omitted, call.item);
            // The model has its part either way, and a full disk will fail the append that follows.
            output.blob = blobs.put_blob(call.session.id, whole.into_bytes()).await.ok();
        }
        // A read whose result had to be cut or masked has not shown the model the lines that it
        // says.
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
        if encoded_len(text) > TOOL_OUTPUT {
            let (head, middle, tail) = split(text, TOOL_OUTPUT / 2 - 256);
            *text = format!("{head}{}{tail}", gap(middle.len() as u64, ""));
        }
    }
}

/// Leaves only the head and tail of the text in `parts`, and gives as much of it as is kept.
fn cut(parts: &mut Vec<Part>, omitted: u64, call: ItemId) -> String {
    let texts = parts.extract_if(.., |part| matches!(part, Part::Text { .. }));
    let mut text = join(texts);
    let (head, middle, tail) = split(&text, HALF);
    let line = head.matches('\n').count() + 1;
    let advice = format!(
        ", from line {line}. To see them, use read or grep on the path {}",
        call.output_path()
    );
    parts.insert(
        0,
        Part::text(format!("{head}{}{tail}", gap(middle.len() as u64 + omitted, &advice))),
    );
    if text.len() > TOOL_OUTPUT_KEPT {
        let head = text.floor_char_boundary(TOOL_OUTPUT_KEPT / 2 - 512);
        let tail = text.ceil_char_boundary(text.len() - TOOL_OUTPUT_KEPT / 2);
        text.replace_range(head..tail, &gap((tail - head) as u64 + omitted, ""));
    }
    text
}

fn fits(parts: &[Part], room: usize) -> bool {
    let size = |part: &Part| match part {
        Part::Text { text } if text.len() > room => text.len(),
        Part::Text { text } => encoded_len(text),
        _ => 0,
    };
    parts.iter().map(size).sum::<usize>() <= room
}

/// Reuses the first text's buffer, which may be very large.
fn join(parts: impl Iterator<Item = Part>) -> String {
    let texts =
        parts.filter_map(|part| if let Part::Text { text } = part { Some(text) } else { None });
    texts.reduce(|all, text| all + "\n" + &text).unwrap_or_default()
}

/// The head, the middle and the tail. Each end takes at most `room` bytes once it is encoded.
fn split(text: &str, room: usize) -> (&str, &str, &str) {
    let (head, rest) = text.split_at(bytes_within(room, text.chars()));
    let (middle, tail) = rest.split_at(rest.len() - bytes_within(room, rest.chars().rev()));
    (head, middle, tail)
}

fn gap(bytes: u64, advice: &str) -> String {
    format!("\n[... {bytes} bytes omitted{advice} ...]\n")
}

/// The bytes of as many characters as take up `room` once they are encoded.
fn bytes_within(room: usize, characters: impl Iterator<Item = char>) -> usize {
    let mut encoded = 0;
    let fitting = characters.take_while(|character| {
        encoded += encoded_len(character) - "\"\"".len();
        encoded <= room
    });
    fitting.map(char::len_utf8).sum()
}
