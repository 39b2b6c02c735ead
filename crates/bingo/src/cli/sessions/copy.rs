//! `bingo sessions copy`: whole trees, from one store to another.

mod tree;

use std::collections::HashMap;

use bingo_sdk::{Code, Error, Event, Result, SessionId, Store, Summary};
use bingo_surface_print::{Ending, Format};

use super::grammar::Route;
use super::{find_all, interruptible, tell};
use crate::Options;
use crate::cli::{stored, warn};
use crate::storage::Storage;

pub(super) async fn run(route: Route, format: Format, options: &Options) -> Result<Ending> {
    let (from, to) = Storage::pair([route.from.as_deref(), route.to.as_deref()], options)?;
    let ending = interruptible(copy(&route.ids, &from, &to, format)).await;
    tokio::join!(from.close(), to.close());
    ending
}

/// With no `names`, every session. One tree's refusal does not keep the others back.
async fn copy(names: &[String], from: &Storage, to: &Storage, format: Format) -> Result<()> {
    let source = from.store();
    let roots = match names {
        [] => all_roots(&*source).await?,
        names => roots_of(&*source, find_all(&*source, names).await?).await?,
    };
    let trees = stored::trees(from, &roots).await?;
    let mut failed = 0;
    if trees.is_empty() {
        warn("there are no sessions");
    }
    for sessions in &trees {
        match tree::copy(&*source, &*to.copy_target(), sessions).await {
            Ok(reports) => reports.iter().try_for_each(|it| tell(format, it, &it.to_string()))?,
            // The next tree would fare no better with a store that is out of reach.
            Err(error) if trees.len() == 1 || matches!(error.code, Code::Io | Code::Config) => {
                return Err(error);
            }
            Err(error) => {
                warn(&format!("{} was not copied: {}", sessions[0], error.explained()));
                failed += 1;
            }
        }
    }
    match failed {
        0 => Ok(()),
        _ => Err(Error::new(Code::Io, format!("{failed} of {} were not copied", trees.len()))
            .hint("mend those and run this again; what is there already is skipped")),
    }
}

/// A session whose parent is gone counts, and so does one too damaged to be listed.
async fn all_roots(store: &dyn Store) -> Result<Vec<SessionId>> {
    let summaries = store.list().await?.into_iter().map(|listing| listing.summary);
    let parents = HashMap::<_, _>::from_iter(summaries.map(|it| (it.id, it.parent)));
    let parent = |id: &SessionId| Some(parents.get(id)?.as_ref()?.session);
    let mut roots = store.ids().await?;
    roots.retain(|id| parent(id).is_none_or(|parent| !parents.contains_key(&parent)));
    Ok(roots)
}

async fn roots_of(store: &dyn Store, mut sessions: Vec<SessionId>) -> Result<Vec<SessionId>> {
    for session in &mut sessions {
        let mut above = summary(store, *session).await?.and_then(|it| it.parent);
        while let Some(parent) = above.take() {
            match summary(store, parent.session).await {
                Err(error) if error.code == Code::NotFound => {}
                found => {
                    above = found?.and_then(|it| it.parent);
                    *session = parent.session;
                }
            }
        }
    }
    Ok(sessions)
}

async fn summary(store: &dyn Store, session: SessionId) -> Result<Option<Summary>> {
    Ok(store.last_update(session).await?.and_then(|frame| match frame.event {
        Event::SessionUpdated { summary, .. } => Some(summary),
        _ => None,
    }))
}
