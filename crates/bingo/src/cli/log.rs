//! `bingo log`.

use std::path::Path;

use bingo_sdk::{Code, Error, Result, SessionId, Store};
use bingo_store::FileStore;
use bingo_surface_print::Format;

use crate::Options;
use crate::places::{self, Places};

/// It reads no config and takes no lock, so it works when nothing else does.
pub(super) async fn run(options: &Options, id: Option<&str>, format: Format) -> Result<()> {
    let store = FileStore::new(Places::find(&options.env, &options.cwd)?.data, false);
    let session = match id {
        Some(id) => super::session_id(id)?,
        None => latest(&store, &places::folder(&options.cwd, Path::new("."))?).await?,
    };
    bingo_surface_print::log(store.read(session, 0), format, tokio::io::stdout()).await
}

async fn latest(store: &FileStore, cwd: &Path) -> Result<SessionId> {
    let mut summaries = store.list().await?.into_iter().map(|listing| listing.summary);
    let latest = summaries.find(|summary| summary.cwd == cwd && summary.parent.is_none());
    latest.map(|summary| summary.id).ok_or_else(|| {
        Error::new(Code::NotFound, format!("there is no session in {}", cwd.display()))
            .hint("run this in the session's folder, or give its id: bingo log ID")
    })
}
