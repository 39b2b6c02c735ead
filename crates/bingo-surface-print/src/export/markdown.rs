//! An export as CommonMark with tables.

use bingo_client::markdown::{is_web, parse};
use bingo_sdk::text::fenced;
use pulldown_cmark::{Event, Tag};

use super::contents::Contents;
use super::entry::{Block, Entry, Kind};
use crate::inert::inert;

pub(super) fn head(contents: &Contents) -> String {
    let facts = contents.facts().map(|(name, value)| format!("- {name}: {}\n", escape(&value)));
    format!("# {}\n\n{}", escape(contents.title()), String::from_iter(facts))
}

/// Each of its paragraphs follows an empty line.
pub(super) fn section(Entry { kind, label, blocks }: &Entry) -> String {
    let label = escape(label);
    let heading = match kind {
        Kind::Turn => format!("## {label}"),
        Kind::User | Kind::Assistant => format!("### {label}"),
        Kind::Call | Kind::FailedCall | Kind::Command => format!("**{label}**"),
        Kind::Aside | Kind::Remark => format!("*{label}*"),
    };
    let paragraphs = [heading].into_iter().chain(blocks.iter().map(block));
    paragraphs.map(|paragraph| format!("\n{paragraph}\n")).collect()
}

fn block(block: &Block) -> String {
    match block {
        Block::Plain(text) | Block::Markdown(text) => quote(text),
        Block::Code(text) => fence("text", text),
        Block::Diff(text) => fence("diff", text),
        Block::Table { header, rows } => table(header, rows),
        Block::Image(blob) => format!("*\\[image {:.12}\\]*", blob.as_str()),
    }
}

/// A quotation ends whatever was left open in it, and no heading in it can pass for bingo's own.
/// Text that a viewer would run, load or hide is fenced instead.
fn quote(text: &str) -> String {
    let text = inert(text.trim_end());
    let lines =
        text.lines().map(|line| if line.is_empty() { ">".into() } else { format!("> {line}") });
    let quoted = lines.collect::<Vec<_>>().join("\n");
    let mut events = parse(&quoted);
    let acts = events.reference_definitions().iter().next().is_some()
        || events.any(|event| match event {
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => true,
            Event::Start(Tag::Link { dest_url, .. }) => !is_web(&dest_url),
            _ => false,
        });
    if acts { fence("text", &text) } else { quoted }
}

fn fence(language: &str, text: &str) -> String {
    fenced(language, &inert(text.trim_end()))
}

fn table(header: &[String], rows: &[Vec<String>]) -> String {
    let columns = rows.iter().map(Vec::len).fold(header.len().max(1), usize::max);
    let row = |cells: &[String]| {
        cells.iter().map(|cell| format!("| {} ", escape(cell))).collect::<String>() + "|"
    };
    let head = row(header) + &" |".repeat(columns - header.len());
    let lines = [head, "|---".repeat(columns) + "|"].into_iter();
    lines.chain(rows.iter().map(|cells| row(cells))).collect::<Vec<_>>().join("\n")
}

/// `text` on one line, with no markup.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in inert(text.trim()).chars() {
        if "\\`*_[]<>&|~#$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(if c == '\n' { ' ' } else { c });
    }
    escaped
}
