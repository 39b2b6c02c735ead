//! Journals whose changes each checkpoint holds, for the sessions of one tree in one project.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Changes, Code, Effect, Error, ItemId, Proposal, Result, SessionId, SessionLink, View,
};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use crate::checkpoint::{Change, Checkpoint};
use crate::history::{Cause, KIND, Mark, only_writes};
use crate::project::{Project, Seen, Watch};
use crate::store::Hash;
use crate::{PLUGIN, blocking, git};

/// The most paths that one call reports, and that one mark or one notice names.
const MOST_REPORTED: usize = 1000;
const MOST_NAMED: usize = 10;
const BACKGROUND_PERIOD: Duration = Duration::from_secs(1);
const LARGEST_SHARED: usize = 4 << 20;

/// Whether a file's content must be shown to nobody.
pub(crate) type IsHidden = Box<dyn Fn(&Path) -> bool + Send + Sync>;

pub(crate) struct Recorder {
    pub(crate) project: Arc<Project>,
    /// The highest session of the tree that works in the project. Its journal has the marks.
    pub(crate) journal: Arc<dyn SessionLink>,
    /// In a cluster, changes also go to the sessions' store, where the other nodes find them.
    shares_all_but: Option<IsHidden>,
    /// The contents of hidden files, which must never go to the sessions' store.
    secret: Mutex<HashSet<Hash>>,
    /// The checkpoint in this turn's last mark.
    marked: Mutex<Option<Hash>>,
    background: Mutex<HashMap<SessionId, Background>>,
    /// Held while changes have left a watch and are not in the journal yet.
    catching_up: tokio::sync::Mutex<()>,
}

/// A session's work that outlasts its calls.
#[derive(Clone)]
struct Background {
    watch: Arc<Watch>,
    /// The latest call that added to it.
    item: ItemId,
    signals: BTreeSet<String>,
}

/// A call or a rewind.
#[derive(Clone, Copy)]
pub(crate) struct Author {
    pub(crate) session: SessionId,
    pub(crate) item: ItemId,
}

impl Recorder {
    pub(crate) fn new(
        project: Arc<Project>,
        journal: Arc<dyn SessionLink>,
        shares_all_but: Option<IsHidden>,
    ) -> Self {
        Self {
            project,
            journal,
            shares_all_but,
            secret: Mutex::default(),
            marked: Mutex::default(),
            background: Mutex::default(),
            catching_up: Default::default(),
        }
    }

    pub(crate) fn begin_turn(&self) {
        *self.marked.lock() = None;
    }

    /// Takes a checkpoint, and gives its id.
    async fn checkpoint(&self) -> Result<Hash> {
        let project = self.project.clone();
        blocking(move || project.head(&[])).await
    }

    /// Returns once whatever `call` changes can be taken back. Await the future that it gives after
    /// the call, to record the changes.
    pub(crate) async fn before(
        self: Arc<Self>,
        call: &Proposal,
        link: Arc<dyn SessionLink>,
    ) -> Result<BoxFuture<'static, Changes>> {
        let written = call.effects.iter().filter_map(|effect| match effect {
            Effect::Write { path } => Some(self.project.relative(path)),
            _ => None,
        });
        let named = Vec::from_iter(written);
        let project = self.project.clone();
        let is_command = call.label.command().is_some() || only_writes(&call.effects).is_none();
        let (head, watch) = blocking(move || project.watch(&named, is_command)).await?;
        let author = Author { session: call.session.id, item: call.item };
        self.mark_background(head).await?;
        if *self.marked.lock() != Some(head) {
            self.mark(Cause::Call, author, head, Seen::default()).await?;
        }
        let record = async move {
            let recorded = self.after(author, watch, is_command, &link).await;
            recorded.map_err(|error| link.warn(error)).unwrap_or_default()
        };
        // In a task of its own, it is finished even if an interrupt stops waiting for it.
        Ok(async { tokio::spawn(record).await.unwrap_or_default() }.boxed())
    }

    async fn after(
        self: &Arc<Self>,
        author: Author,
        watch: Arc<Watch>,
        is_command: bool,
        link: &Arc<dyn SessionLink>,
    ) -> Result<Changes> {
        // Asked first, so that nothing falls between the work's end and the checkpoint.
        let signals = if is_command { work_in_progress(&**link).await } else { BTreeSet::new() };
        let head = self.checkpoint().await;
        // If the changes cannot be stored now, they are still this call's when they can.
        let goes_on = !signals.is_empty() || head.is_err();
        let is_new = goes_on && self.watch_in_background(author, &watch, signals, link);
        let head = head?;
        let seen = watch.take();
        let files =
            seen.files.iter().take(MOST_REPORTED).map(|path| self.project.root().join(path));
        let files = Vec::from_iter(files.filter(|_| is_command));
        let changes = if seen.is_shared {
            Changes::new(Vec::new(), files)
        } else {
            Changes::new(files, Vec::new())
        };
        if is_new || !seen.checkpoints.is_empty() {
            self.mark(Cause::Call, author, head, seen).await?;
        }
        self.warn_of_size(&**link);
        Ok(changes)
    }

    /// Keeps watching while the session has work in the background. Returns false if it was being
    /// watched already.
    fn watch_in_background(
        self: &Arc<Self>,
        author: Author,
        watch: &Arc<Watch>,
        signals: BTreeSet<String>,
        link: &Arc<dyn SessionLink>,
    ) -> bool {
        let mut all = self.background.lock();
        if let Some(background) = all.get_mut(&author.session) {
            if !signals.is_subset(&background.signals) {
                background.item = author.item;
            }
            background.signals = signals;
            return false;
        }
        all.insert(author.session, Background { watch: watch.clone(), item: author.item, signals });
        let recorder = self.clone();
        let session = link.clone();
        self.journal.beside(Box::pin(async move {
            while recorder.background.lock().contains_key(&author.session) {
                tokio::time::sleep(BACKGROUND_PERIOD).await;
                // It is tried again, and the next call tells of a failure that lasts.
                let _ = recorder.catch_up(&*session).await;
            }
        }));
        true
    }

    /// Records what the session's background work has changed, and whether it has ended.
    pub(crate) async fn catch_up(&self, session: &dyn SessionLink) -> Result<()> {
        let id = session.session().id;
        let _alone = self.catching_up.lock().await;
        if !self.background.lock().contains_key(&id) {
            return Ok(());
        }
        let has_ended = work_in_progress(session).await.is_empty();
        let head = self.checkpoint().await?;
        let ended = if has_ended { self.background.lock().remove(&id) } else { None };
        if let Some(Background { watch, item, .. }) = ended {
            self.mark(Cause::Background, Author { session: id, item }, head, watch.take()).await?;
        }
        self.mark_background(head).await
    }

    /// The marks that [`Self::catch_up`] would make. It is for commands such as `/diff`, since
    /// nothing can be journaled while input is expanded.
    pub(crate) async fn pending(&self) -> Result<Vec<Mark>> {
        let all = self.background.lock().clone();
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let head = self.checkpoint().await?;
        let mark = |(session, Background { watch, item, .. })| {
            self.new_mark(Cause::Background, Author { session, item }, head, watch.peek())
        };
        Ok(all.into_iter().map(mark).collect())
    }

    async fn mark_background(&self, head: Hash) -> Result<()> {
        let all = self.background.lock().clone();
        for (session, Background { watch, item, .. }) in all {
            let seen = watch.take();
            if !seen.checkpoints.is_empty() {
                self.mark(Cause::Background, Author { session, item }, head, seen).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn mark(
        &self,
        cause: Cause,
        author: Author,
        head: Hash,
        seen: Seen,
    ) -> Result<()> {
        self.share(&seen.checkpoints).await?;
        self.journal.extend(PLUGIN, KIND, json!(self.new_mark(cause, author, head, seen))).await?;
        *self.marked.lock() = Some(head);
        Ok(())
    }

    fn new_mark(&self, cause: Cause, author: Author, head: Hash, seen: Seen) -> Mark {
        Mark {
            cause,
            item: author.item,
            session: author.session,
            at: head.blob(),
            changes: seen.checkpoints.into_iter().map(Hash::blob).collect(),
            files: seen.files.iter().take(MOST_NAMED).map(|it| it.display().to_string()).collect(),
            busy: !self.background.lock().is_empty(),
            reflog: git::log_position(self.project.root()),
        }
    }

    async fn share(&self, checkpoints: &[Hash]) -> Result<()> {
        let Some(is_hidden) = &self.shares_all_but else { return Ok(()) };
        for &id in checkpoints {
            let store = self.project.store.clone();
            let Some(checkpoint) = blocking(move || Ok(Checkpoint::load(&store, id))).await? else {
                continue;
            };
            let is_hidden = |path: &Path| is_hidden(&self.project.root().join(path));
            let mut shared = Vec::from_iter(checkpoint.changes.iter().flat_map(Change::contents));
            self.secret
                .lock()
                .extend(self.project.secret_contents(checkpoint.changes.iter(), &is_hidden));
            shared.retain(|hash| !self.secret.lock().contains(hash));
            for hash in shared.into_iter().chain([id]) {
                let store = self.project.store.clone();
                if let Some(content) = blocking(move || Ok(store.get(hash))).await?
                    && (content.len() <= LARGEST_SHARED || hash == id)
                {
                    self.journal.store(content).await?;
                }
            }
        }
        Ok(())
    }

    /// Takes what another node has shared into this one's store.
    pub(crate) async fn fetch(&self, hash: Hash) -> Result<()> {
        if self.shares_all_but.is_some()
            && !self.project.store.keep(hash)
            && let Ok(content) = self.journal.checkpoint(&hash.blob()).await
        {
            let store = self.project.store.clone();
            blocking(move || store.put(&content)).await?;
        }
        Ok(())
    }

    fn warn_of_size(&self, session: &dyn SessionLink) {
        let paths = self.project.take_too_large();
        if !paths.is_empty() {
            let message = format!(
                "too large for checkpoints, so a rewind cannot restore what commands do there: {}",
                named(&paths)
            );
            session.warn(Error::new(Code::Limit, message));
        }
    }
}

/// The first few, and a count of the rest.
pub(crate) fn named(paths: &[PathBuf]) -> String {
    let mut names =
        Vec::from_iter(paths.iter().take(MOST_NAMED).map(|it| it.display().to_string()));
    if paths.len() > MOST_NAMED {
        names.push(format!("and {} more", paths.len() - MOST_NAMED));
    }
    names.join(", ")
}

/// Work that outlasts its call shows itself in a signal with a progress view.
async fn work_in_progress(session: &dyn SessionLink) -> BTreeSet<String> {
    let signals = session.snapshot().await.map(|state| state.signals).unwrap_or_default();
    let all = signals.into_values().flatten();
    all.filter(|(_, it)| matches!(View::deserialize(it), Ok(View::Progress { .. })))
        .map(|(kind, _)| kind)
        .collect()
}
