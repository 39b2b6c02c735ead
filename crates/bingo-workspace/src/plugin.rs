//! The workspace as a plugin: checkpoints around calls, `/diff`, and the files of a rewind.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::syntax::slash;
use bingo_sdk::worktree::Worktrees;
use bingo_sdk::{
    Action, Changes, Code, Command, Effect, Error, Event, Expansion, Frame, ItemId, Moment,
    Observer, Origin, Part, Plugin, Proposal, Reaction, Result, SessionId, SessionInfo,
    SessionLink, SessionReader, Undo, async_trait,
};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::history::Cause;
use crate::plan::Outcome;
use crate::project::Projects;
use crate::recorder::{Author, IsHidden, Recorder, named};
use crate::undo::{Past, report, shown};
use crate::{PLUGIN, blocking, diff, worktree};

const FILES_KEPT: &str = "The user went back in the conversation, but kept the files as later \
    turns left them. These may not be as you remember";
const FILES_PUT_BACK: &str = "The user put the project's files back to another point in time. \
    These are not as the conversation says";

/// Says which files' content a session must show to nobody.
pub type Withholds = Arc<dyn Fn(&SessionInfo) -> IsHidden + Send + Sync>;

/// Each tree of sessions needs its own. Clones share it.
#[derive(Clone)]
pub struct Workspace {
    projects: Arc<Projects>,
    withholds: Withholds,
    is_in_cluster: bool,
    open: Arc<Mutex<HashMap<SessionId, Open>>>,
}

#[derive(Clone)]
struct Open {
    link: Arc<dyn SessionLink>,
    recorder: Arc<Recorder>,
}

/// Forgets a session when it closes.
struct Forget<'a>(&'a Workspace, SessionId);

impl Drop for Forget<'_> {
    fn drop(&mut self) {
        self.0.open.lock().remove(&self.1);
    }
}

impl Workspace {
    /// With `is_in_cluster`, changes are also stored with the session, for the other nodes.
    pub fn new(projects: Arc<Projects>, withholds: Withholds, is_in_cluster: bool) -> Self {
        Self { projects, withholds, is_in_cluster, open: Arc::default() }
    }

    fn recorder(&self, link: Arc<dyn SessionLink>) -> Arc<Recorder> {
        let session = link.session().clone();
        let mut open = self.open.lock();
        if let Some(known) = open.get(&session.id) {
            return known.recorder.clone();
        }
        let project = self.projects.of(&session.cwd);
        // A sub-agent in its parent's project shares the parent's recorder.
        let recorder = match session.parent.and_then(|parent| open.get(&parent.session)) {
            Some(parent) if Arc::ptr_eq(&parent.recorder.project, &project) => {
                parent.recorder.clone()
            }
            _ => {
                let shares_all_but = self.is_in_cluster.then(|| (self.withholds)(&session));
                Arc::new(Recorder::new(project, link.clone(), shares_all_but))
            }
        };
        open.insert(session.id, Open { link, recorder: recorder.clone() });
        recorder
    }

    /// Waits for [`Plugin::run`] to make the recorder, since that runs in a task of its own.
    async fn recorder_of(&self, session: &SessionInfo) -> Arc<Recorder> {
        loop {
            if let Some(open) = self.open.lock().get(&session.id) {
                return open.recorder.clone();
            }
            tokio::task::yield_now().await;
        }
    }

    async fn past(
        &self,
        undo: &Undo,
        session: &dyn SessionReader,
    ) -> Result<(Arc<Recorder>, Past)> {
        let recorder = self.recorder_of(session.session()).await;
        let past = match undo.redoes {
            Some(first) => recorder.since_rewind(first, session).await?,
            None => recorder.since_turn(Some(undo.turn), &undo.writes, session).await?,
        };
        Ok((recorder, past))
    }

    /// Takes back a rewind's turns, or for a redo that rewind itself.
    async fn take_back(&self, undo: &Undo, session: &dyn SessionLink) -> Result<Vec<String>> {
        let recorder = self.recorder_of(session.session()).await;
        recorder.catch_up(&*recorder.journal).await?;
        let (recorder, mut past) = self.past(undo, session).await?;
        recorder.mark_unmarked(&mut past, undo.turn, session).await?;
        let name = |path: &Path| shown(path, recorder.project.root(), &session.session().cwd);
        let steps = std::mem::take(&mut past.steps.all);
        if !undo.scope.has_files() {
            let outcomes = recorder.plan(steps).await?;
            let changed = outcomes.iter().filter(|it| it.change.alters_a_file());
            let changed = Vec::from_iter(changed.map(|it| name(&it.change.path)));
            if changed.is_empty() {
                return Ok(Vec::new());
            }
            tell(session, undo.item, FILES_KEPT, &changed).await?;
            return Ok(vec!["The files stay as they are.".into()]);
        }
        let author = Author { session: session.session().id, item: undo.item };
        let outcomes = recorder.take_back(steps, author, Cause::Undo).await.map_err(|error| {
            let message = format!("{}, so the conversation stays as it is", error.message);
            Error::new(error.code, message).hint("mend that, and try again")
        })?;
        // If the conversation went back too, the model is wrong only about the files that could
        // not be restored. Otherwise it is also wrong about each file that was.
        let is_surprising = |it: &&Outcome| {
            it.obstacle.is_some() || !undo.scope.has_chat() && it.change.alters_a_file()
        };
        let surprising =
            Vec::from_iter(outcomes.iter().filter(is_surprising).map(|it| name(&it.change.path)));
        tell(session, undo.item, FILES_PUT_BACK, &surprising).await?;
        Ok(report(&past, &outcomes, name, true))
    }
}

async fn tell(session: &dyn SessionLink, item: ItemId, lead: &str, files: &[String]) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let files = named(&Vec::from_iter(files.iter().map(PathBuf::from)));
    let text = format!("{lead}, so read them again before you rely on them: {files}");
    let origin = Origin::Tool { name: "rewind".into() };
    session.note(format!("files:{item}").into(), origin, vec![Part::text(text)]).await
}

#[async_trait]
impl Plugin for Workspace {
    fn name(&self) -> &str {
        PLUGIN
    }

    async fn run(&self, session: Arc<dyn SessionLink>) {
        let _forget = Forget(self, session.session().id);
        self.recorder(session);
        std::future::pending::<()>().await;
    }

    fn observer(&self, session: &SessionInfo) -> Option<Arc<dyn Observer>> {
        Some(Arc::new(Turns { workspace: self.clone(), session: session.id }))
    }

    async fn before_change(
        &self,
        call: &Proposal,
        session: Arc<dyn SessionLink>,
    ) -> Result<Option<BoxFuture<'static, Changes>>> {
        if call.effects.contains(&Effect::Confined { writes: false }) {
            return Ok(None);
        }
        let recorded = self.recorder_of(&call.session).await.before(call, session).await;
        recorded.map(Some).map_err(|error| {
            let message = format!(
                "no checkpoint could be taken, so its changes could not be undone: {}",
                error.message
            );
            Error::new(error.code, message)
                .hint("tell the user, who may have to free some disk space")
        })
    }

    async fn commands(&self, _: &SessionInfo) -> Vec<Command> {
        vec![Command::new("diff", "[turn|path]", "Show what the session changed in files")]
    }

    async fn expand(&self, text: &str, session: &dyn SessionReader) -> Result<Option<Expansion>> {
        let Some((_, argument)) = slash(text).filter(|(name, _)| name.eq_ignore_ascii_case("diff"))
        else {
            return Ok(None);
        };
        let outline = session.outline().await?;
        let cwd = session.session().cwd.clone();
        let turn = (!argument.is_empty()).then(|| outline.find(argument));
        let since = turn.clone().and_then(Result::ok);
        let recorder = self.recorder_of(session.session()).await;
        let writes = Vec::from_iter(outline.writes(since).cloned());
        let mut steps = recorder.since_turn(since, &writes, session).await?.steps;
        let project = recorder.project.clone();
        if let Some(Err(no_turn)) = turn {
            steps.all.retain(|step| {
                project.root().join(&step.change.path).starts_with(cwd.join(argument))
            });
            if steps.all.is_empty() {
                let message = format!("{}, and no such file was changed", no_turn.message);
                let hint = no_turn.hint.unwrap_or_default();
                return Err(Error::new(no_turn.code, message).hint(hint));
            }
        }
        let outcomes = recorder.plan(steps.all).await?;
        let is_hidden = (self.withholds)(session.session());
        let whole = recorder.since_turn(None, &[], session).await?.steps.all;
        let view = blocking(move || {
            let is_hidden = |path: &Path| is_hidden(&project.root().join(path));
            let secret = project.secret_contents(whole.iter().map(|it| &it.change), &is_hidden);
            let name = |path: &Path| shown(path, project.root(), &cwd);
            Ok(diff::view(&project.store, &diff::taken_back(outcomes), name, is_hidden, &secret))
        });
        Ok(Some(Expansion::Action(Action::new("diff", view.await?))))
    }

    async fn preview_undo(&self, undo: &Undo, session: &dyn SessionReader) -> Result<Vec<String>> {
        if !undo.scope.has_files() {
            return Ok(Vec::new());
        }
        let (recorder, mut past) = self.past(undo, session).await?;
        let outcomes = recorder.plan(std::mem::take(&mut past.steps.all)).await?;
        let name = |path: &Path| shown(path, recorder.project.root(), &session.session().cwd);
        let lines = report(&past, &outcomes, name, false);
        Ok(if lines.is_empty() { vec!["No file would change.".into()] } else { lines })
    }

    async fn undo(&self, undo: &Undo, session: &dyn SessionLink) -> Result<Vec<String>> {
        self.take_back(undo, session).await
    }

    async fn redo(&self, undo: &Undo, session: &dyn SessionLink) -> Result<Vec<String>> {
        self.take_back(undo, session).await
    }
}

#[async_trait]
impl Worktrees for Workspace {
    async fn create(
        &self,
        parent: &SessionInfo,
        folder: Option<&Path>,
        item: ItemId,
    ) -> Result<PathBuf> {
        let projects = self.projects.clone();
        let cwd = parent.cwd.clone();
        let folder = folder.map(Path::to_owned);
        let created =
            blocking(move || worktree::for_child(&projects, &cwd, folder.as_deref(), item)).await;
        created.map_err(|error| {
            Error::new(Code::Io, format!("cannot make a worktree: {}", error.message))
                .hint("start the agent without isolation")
        })
    }

    async fn finish(
        &self,
        folder: &Path,
        merges: bool,
        parent: &SessionInfo,
        item: ItemId,
    ) -> Result<String> {
        let author = Author { session: parent.id, item };
        let recorder = self.recorder_of(parent).await;
        let is_hidden = (self.withholds)(parent);
        worktree::finish(self.projects.of(folder), merges, &recorder, author, is_hidden).await
    }
}

/// Tells a session's recorder where its turns begin and end.
struct Turns {
    workspace: Workspace,
    session: SessionId,
}

impl Turns {
    fn open(&self) -> Option<Open> {
        self.workspace.open.lock().get(&self.session).cloned()
    }
}

#[async_trait]
impl Observer for Turns {
    /// Only the turns that are still to come matter to it.
    fn save(&self) -> Option<Vec<u8>> {
        Some(Vec::new())
    }

    fn restore(&self, _: &[u8]) -> bool {
        true
    }

    fn name(&self) -> &str {
        PLUGIN
    }

    fn see(&self, frame: &Frame) {
        if let Event::TurnStarted { .. } = frame.event
            && let Some(open) = self.open()
        {
            open.recorder.begin_turn();
        }
    }

    /// Records background work before a turn ends, since the process may end with it.
    async fn react(&self, moment: Moment, _: &SessionInfo) -> Vec<Reaction> {
        if moment == Moment::BeforeEnd
            && let Some(Open { link, recorder }) = self.open()
        {
            recorder.catch_up(&*link).await.unwrap_or_else(|error| link.warn(error));
        }
        Vec::new()
    }
}
