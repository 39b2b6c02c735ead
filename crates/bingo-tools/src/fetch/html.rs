//! HTML as Markdown, whatever a server sends.

use encoding_rs::Encoding;
use htmd::HtmlToMarkdown;
use htmd::options::Options;
use markup5ever_rcdom::{Handle, NodeData};
use tokio_util::sync::CancellationToken;

use super::dom;

/// The converter recurses, and a stack overflow would end the whole process.
pub(super) const MAX_DEPTH: usize = 128;
/// For the Markdown, as it is estimated beforehand.
const MAX_BYTES: usize = 64 << 20;
const SKIPPED: [&str; 7] = ["iframe", "img", "noscript", "script", "style", "svg", "template"];

/// What a `<meta>` says, in either of its forms. The standard has it in the first 1,024 bytes.
pub(super) fn declared_encoding(page: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&page[..page.len().min(1024)]).to_ascii_lowercase();
    head.split("<meta").skip(1).find_map(|tag| {
        let (_, value) = tag.split('>').next()?.split_once("charset")?;
        let label = value
            .trim_start_matches([' ', '=', '"', '\''])
            .split([' ', '"', '\'', ';', '/'])
            .next()?;
        // A page that can say so in ASCII is not in UTF-16.
        Some(Encoding::for_label(label.as_bytes())?.output_encoding())
    })
}

/// Gives `None` for a page that is too deep or too large, and once `abandoned` is cancelled.
pub(super) fn to_markdown(html: &str, abandoned: &CancellationToken) -> Option<String> {
    let document = dom::parse(html, abandoned)?;
    estimate(&document, 0)?;
    let converter = HtmlToMarkdown::builder()
        .options(Options { ul_bullet_spacing: 1, ol_number_spacing: 1, ..Options::default() })
        .skip_tags(SKIPPED.into());
    converter.build().convert(&document).ok()
}

/// How much Markdown a node may become. That can be far more than its HTML: each line of a quote
/// or list gets a prefix, and each cell of a table is padded to the widest in its column.
#[derive(Default)]
struct Size {
    bytes: usize,
    lines: usize,
    /// The rows below the node that no table below it has taken, and their widest cells.
    rows: usize,
    columns: Vec<usize>,
    /// Only a table with a header becomes a Markdown table.
    has_header: bool,
}

impl Size {
    fn add(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.lines += other.lines;
        self.rows += other.rows;
        self.has_header |= other.has_header;
        self.columns.resize(self.columns.len().max(other.columns.len()), 0);
        for (ours, theirs) in self.columns.iter_mut().zip(other.columns) {
            *ours = theirs.max(*ours);
        }
    }
}

/// Gives `None` past [`MAX_DEPTH`] or [`MAX_BYTES`].
fn estimate(node: &Handle, depth: usize) -> Option<Size> {
    if depth > MAX_DEPTH {
        return None;
    }
    let mut size = Size::default();
    let tag = match &node.data {
        NodeData::Element { name, attrs, .. } => {
            size.bytes = attrs.borrow().iter().map(|attribute| attribute.value.len()).sum();
            size.lines = 2;
            &*name.local
        }
        NodeData::Text { contents } => {
            size.bytes = contents.borrow().len();
            size.lines = contents.borrow().matches('\n').count();
            ""
        }
        _ => "",
    };
    let has_attributes = !tag.is_empty() && size.bytes > 0;
    let mut cells = Vec::new();
    for child in node.children.borrow().iter() {
        let child = estimate(child, depth + 1)?;
        if tag == "tr" && child.bytes + child.lines > 0 {
            cells.push(child.bytes + child.lines);
        }
        size.add(child);
    }
    match tag {
        "blockquote" | "li" => size.bytes += size.lines * 4,
        // Its numbers start where it says, with up to 20 digits.
        "ol" if has_attributes => size.bytes += size.lines * 20,
        // Its delimiters are longer than the longest run of backticks in it.
        "code" => size.bytes *= 3,
        "th" | "thead" => size.has_header = true,
        "tr" => size.add(Size { rows: 1, columns: cells, ..Size::default() }),
        "table" => {
            let padded =
                if size.has_header { size.rows * size.columns.iter().sum::<usize>() } else { 0 };
            size = Size { bytes: size.bytes.max(padded), lines: size.lines, ..Size::default() };
        }
        _ if SKIPPED.contains(&tag) => size = Size::default(),
        _ => {}
    }
    (size.bytes <= MAX_BYTES).then_some(size)
}
