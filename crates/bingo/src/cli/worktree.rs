//! `--worktree NAME`.

use bingo_sdk::Result;
use bingo_surface_print::Ending;
use bingo_workspace::worktree;

use super::arguments::Main;
use super::warn;
use crate::config::anchor_script;
use crate::places::Places;
use crate::storage::Storage;
use crate::{Options, assembly};

/// Has `run` work in the worktree that `main` names, if any, and removes that if it stays clean.
pub(super) async fn within(
    main: Main,
    mut options: Options,
    run: impl AsyncFnOnce(Main, Options) -> Result<Ending>,
) -> Result<Ending> {
    let Some(name) = &main.worktree else { return run(main, options).await };
    let projects = assembly::projects(&options, &Places::find(&options.env, &options.cwd)?)?;
    let store = Storage::of(&options)?.store();
    let folder = worktree::open(&projects, &options.cwd, name)?;
    // Paths on the command line start where it was typed.
    options.session.model = options.session.model.map(|it| anchor_script(it, &options.cwd));
    options.mcp_configs = options.mcp_configs.iter().map(|it| options.cwd.join(it)).collect();
    options.cwd.clone_from(&folder);
    let ending = run(main, options).await;

    let mut is_in_use = false;
    for listing in store.list().await?.iter().filter(|it| it.summary.cwd == folder) {
        match store.hold(listing.summary.id).await {
            Ok(journal) => journal.release().await,
            Err(_) => is_in_use = true,
        }
    }
    if is_in_use || !worktree::remove_if_clean(&projects, &folder) {
        warn(&format!("the worktree is kept in {}", folder.display()));
    }
    ending
}
