//! HTML as Markdown, whatever a server sends.

use htmd::HtmlToMarkdown;
use htmd::options::Options;
use html5ever::tendril::TendrilSink;
use markup5ever_rcdom::{Handle, RcDom};
use tokio_util::sync::CancellationToken;

/// The converter recurses, and a stack overflow would end the whole process.
pub(super) const MAX_DEPTH: usize = 128;

/// Gives `None` for a page that nests too deeply, and once `abandoned` is cancelled.
pub(super) fn to_markdown(mut html: &str, abandoned: &CancellationToken) -> Option<String> {
    // Parsing takes quadratic time in the depth, so it goes in steps that can be given up.
    let mut parser = html5ever::parse_document(RcDom::default(), Default::default());
    while !html.is_empty() {
        if abandoned.is_cancelled() {
            return None;
        }
        let step;
        (step, html) = html.split_at(html.ceil_char_boundary(1024));
        parser.process(step.into());
    }
    let document = parser.finish().document;
    if is_too_deep(&document, 0) {
        return None;
    }
    let converter = HtmlToMarkdown::builder()
        .options(Options { ul_bullet_spacing: 1, ol_number_spacing: 1, ..Options::default() })
        .skip_tags(vec!["iframe", "img", "noscript", "script", "style", "svg", "template"]);
    converter.build().convert(&document).ok()
}

fn is_too_deep(node: &Handle, depth: usize) -> bool {
    depth > MAX_DEPTH || node.children.borrow().iter().any(|child| is_too_deep(child, depth + 1))
}
