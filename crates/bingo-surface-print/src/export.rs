//! A stored session as one document, in which all text stays text.

mod html;
mod markdown;
mod story;

use bingo_sdk::{Blobs, Frame, Result, Summary};
use futures::Stream;
use pulldown_cmark::{Options, Parser};

use self::story::Story;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Document {
    Markdown,
    /// One page that holds its images, runs no script and loads nothing.
    Html,
}

/// The session as its clients show it: without what a rewind or a retry dropped.
/// `children` are the sub-agents to name beside the calls that started them.
pub async fn export(
    frames: impl Stream<Item = Result<Frame>>,
    children: &[Summary],
    blobs: &dyn Blobs,
    document: Document,
) -> Result<String> {
    let story = Story::read(frames, children).await?;
    Ok(match document {
        Document::Markdown => markdown::write(&story),
        Document::Html => html::write(&story, blobs).await,
    })
}

fn parse(markdown: &str) -> Parser<'_> {
    Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
}

/// Whether following a link only opens a page.
fn is_web(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| {
        scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http")
    })
}
