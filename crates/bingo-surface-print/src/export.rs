//! A stored session as one document, in which all text stays text.
//!
//! The journal is read twice: once to learn which frames the document shows, and once to write
//! them. So memory holds a few bytes for each entry, and never the session's text.

mod contents;
mod entry;
mod html;
mod markdown;

use std::pin::pin;

use bingo_sdk::{Result, SessionId, Store, Summary};
use futures::TryStreamExt;

use self::contents::Contents;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Document {
    Markdown,
    /// One page that holds its images, runs no script and loads nothing.
    Html,
}

/// A session as its clients show it: without what a rewind or a retry dropped.
pub struct Export<'a> {
    store: &'a dyn Store,
    contents: Contents,
    /// The sub-agents to name beside the calls that started them.
    children: Vec<Summary>,
}

impl<'a> Export<'a> {
    /// Reads the whole journal, so damage is found before anything is written.
    pub async fn of(store: &'a dyn Store, session: SessionId) -> Result<Self> {
        let children = store.descendants(session).await?;
        let contents = Contents::read(store.read(session, 0)).await?;
        Ok(Self { store, contents, children })
    }

    /// Hands the document to `write`, a piece at a time.
    pub async fn write(
        self,
        document: Document,
        mut write: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let Self { store, contents, children } = self;
        let frames = store.read(contents.session(), 0);
        write(&match document {
            Document::Markdown => markdown::head(&contents),
            Document::Html => html::head(&contents),
        })?;
        let mut entries = pin!(contents.entries(frames, &children));
        while let Some(entry) = entries.try_next().await? {
            write(&match document {
                Document::Markdown => markdown::section(&entry),
                Document::Html => html::section(&entry, store).await + "\n",
            })?;
        }
        match document {
            Document::Markdown => Ok(()),
            Document::Html => write(html::FOOT),
        }
    }
}
