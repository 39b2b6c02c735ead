//! An export as one page. Its policy forbids scripts and requests, in case an escape were missed.

use base64::prelude::{BASE64_STANDARD, Engine};
use bingo_client::markdown::without_markup;
use bingo_sdk::text::escape_html;
use bingo_sdk::{BlobId, Blobs, image};

use super::contents::Contents;
use super::entry::{Block, Entry, Kind};
use crate::inert::inert;

const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";
const STYLE: &str = include_str!("page.css");

pub(super) const FOOT: &str = "</main>\n</body>\n</html>\n";

pub(super) fn head(contents: &Contents) -> String {
    let title = escape(contents.title());
    let fact = |(name, value): (_, String)| format!("<dt>{name}</dt><dd>{}</dd>", escape(&value));
    let facts: String = contents.facts().map(fact).collect();
    format!(
        "<!doctype html>\n<html>\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta name=\"referrer\" content=\"no-referrer\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>\n\
         <header><h1 dir=\"auto\">{title}</h1><dl>{facts}</dl></header>\n<main>\n"
    )
}

pub(super) async fn section(Entry { kind, label, blocks }: &Entry, blobs: &dyn Blobs) -> String {
    let label = escape(label);
    let mut body = String::new();
    for block in blocks {
        body += &match block {
            Block::Plain(text) => format!("<p class=\"plain\" dir=\"auto\">{}</p>", escape(text)),
            Block::Markdown(text) => {
                format!("<div class=\"prose\" dir=\"auto\">{}</div>", prose(text))
            }
            Block::Code(text) => format!("<pre><code>{}</code></pre>", escape(text.trim_end())),
            Block::Diff(text) => diff(text),
            Block::Table { header, rows } => table(header, rows),
            Block::Image(blob) => picture(blob, blobs).await,
        };
    }
    let shown = |class| format!("<section class=\"{class}\"><h3>{label}</h3>{body}</section>");
    let is_visual = blocks.iter().any(|block| matches!(block, Block::Image(_) | Block::Diff(_)));
    let open = if is_visual { " open" } else { "" };
    let folded = |class| {
        format!("<details class=\"{class}\"{open}><summary>{label}</summary>{body}</details>")
    };
    match kind {
        Kind::Turn => format!("<h2 class=\"turn\">{label}</h2>"),
        Kind::User => shown("user"),
        Kind::Assistant => shown("assistant"),
        Kind::Command => shown("command"),
        Kind::Aside => folded("aside"),
        Kind::Call => folded("call"),
        Kind::FailedCall => folded("call failed"),
        Kind::Remark => format!("<p class=\"remark\">{label}</p>"),
    }
}

fn prose(text: &str) -> String {
    let text = inert(text);
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, without_markup(&text));
    // An entity such as `&#27;` has become its character by now.
    inert(&html)
}

fn diff(text: &str) -> String {
    let line = |line: &str| {
        let class = match line.as_bytes() {
            [b'@', b'@', ..] | [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => {
                "place"
            }
            [b'+', ..] => "added",
            [b'-', ..] => "removed",
            _ => "same",
        };
        format!("<span class=\"{class}\">{}\n</span>", escape(line))
    };
    format!("<pre class=\"diff\">{}</pre>", text.lines().map(line).collect::<String>())
}

fn table(header: &[String], rows: &[Vec<String>]) -> String {
    let row = |tag: &str, cells: &[String]| {
        let cells = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell)));
        format!("<tr>{}</tr>", cells.collect::<String>())
    };
    let body: String = rows.iter().map(|cells| row("td", cells)).collect();
    format!("<table>{}{body}</table>", row("th", header))
}

/// The type comes from the bytes, so that no journal can name one that runs, such as SVG.
async fn picture(blob: &BlobId, blobs: &dyn Blobs) -> String {
    let bytes = blobs.blob(blob).await.unwrap_or_default();
    match image::sniff(&bytes) {
        Some(media_type) => {
            let data = BASE64_STANDARD.encode(&bytes);
            format!("<img alt=\"An attached image\" src=\"data:{media_type};base64,{data}\">")
        }
        None => format!("<p class=\"remark\">The image {blob} is missing or damaged.</p>"),
    }
}

/// For an element's content. No attribute holds a session's text.
fn escape(text: &str) -> String {
    escape_html(&inert(text))
}
