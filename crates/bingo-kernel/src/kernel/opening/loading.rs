//! Gathering what a session needs to run: its past, its journal, its kit and its parent.

use std::path::{Path, PathBuf};

use bingo_sdk::limits::BACKLOG;
use bingo_sdk::worktree;
use bingo_sdk::{
    Child, Code, Error, Event, Journal, OpenOptions, Origin, Parent, Result, SessionConfig,
    SessionId, SessionKind, Spec,
};
use futures::TryStreamExt;
use futures::future::{BoxFuture, OptionFuture};

use super::{Launch, Resume, Start};
use crate::kit::{Kit, Opening};
use crate::machine::{SessionRecord, Spent};
use crate::mail::closed;
use crate::observers::Recalled;
use crate::services::Services;
use crate::snapshot::{self, Snapshot};
use crate::tree::ParentHold;
use crate::weight::weight;

pub(super) struct Loaded {
    pub(super) record: SessionRecord,
    pub(super) recalled: Recalled,
    /// What its tree has spent.
    pub(super) spent: Spent,
    pub(super) journal: Box<dyn Journal>,
    pub(super) cwd: PathBuf,
    pub(super) kit: Kit,
    pub(super) parent: Option<ParentHold>,
}

impl Launch {
    pub(super) async fn create(&self, spec: Spec) -> Result<Loaded> {
        let Spec { cwd, key, model, mode, room } = spec;
        let assembly = &self.kernel.assembly;
        let cwd = assembly.folder(&cwd)?;
        let mut record = SessionRecord::new(self.id);
        let kit = match (room, model.as_deref()) {
            (true, Some(_)) => {
                let error = Error::new(Code::InvalidInput, "a room has no model");
                return Err(error.hint("leave out `model` or `room`"));
            }
            (true, None) => self.room_kit(&cwd, &record).await?,
            (false, model) => usable(
                assembly.kit(&cwd, Opening::New { model, mode: mode.as_ref() }).await?,
                &record,
            )?,
        };
        let journal = self.kernel.store.create(self.id, key.as_deref()).await?;
        let summary = &mut record.state.summary;
        summary.cwd = cwd.clone();
        summary.key = key;
        summary.model = kit.config.model.clone();
        Ok(Loaded {
            record,
            recalled: Recalled::default(),
            spent: Spent::default(),
            journal,
            cwd,
            kit,
            parent: None,
        })
    }

    async fn room_kit(&self, cwd: &Path, record: &SessionRecord) -> Result<Kit> {
        let opening = Opening::Room { config: &record.state.config };
        let mut kit = self.kernel.assembly.kit(cwd, opening).await?;
        kit.config.model = None;
        Ok(kit)
    }

    pub(super) async fn spawn(&self, services: &Services, child: Child) -> Result<Loaded> {
        let Child { item, mut name, mut config, cwd, .. } = child;
        let hold =
            services.node.hold_for(self.id, self.address.clone()).await?.ok_or_else(closed)?;
        let parent = services.mailbox().look(|machine| machine.state().info()).await?;
        if config.model.is_none() {
            let model = if parent.is_room() {
                self.usual_model(&parent.cwd).await?
            } else {
                parent.config.model.clone()
            };
            let SessionConfig { effort, context_window, .. } = &*parent.config;
            config.effort = config.effort.or(effort.clone());
            config.model = model;
            config.context_window = *context_window;
            config.fallback_models.clone_from(&parent.config.fallback_models);
        }
        let cwd = match cwd {
            Some(cwd) => self.child_folder(&cwd, &parent.cwd)?,
            None => parent.cwd,
        };
        services.secrets().mask(&mut name);
        if let Some(role) = &mut config.role {
            services.secrets().mask(role);
        }
        let mut record = SessionRecord::new(self.id);
        let kit = usable(Kit { config, warnings: Vec::new(), ..services.kit.clone() }, &record)?;
        services.node.limits.spent().add_agent(&kit.tuning)?;
        let journal = self.kernel.store.create_child(self.id, parent.id).await?;
        let summary = &mut record.state.summary;
        summary.cwd.clone_from(&cwd);
        summary.model = kit.config.model.clone();
        summary.title = Some(name);
        summary.parent = Some(Parent { session: parent.id, item });
        Ok(Loaded {
            record,
            recalled: Recalled::default(),
            spent: Spent::default(),
            journal,
            cwd,
            kit,
            parent: Some(hold),
        })
    }

    /// A session may do more in its folder, so a child's must stand for its parent's.
    fn child_folder(&self, wanted: &Path, parents: &Path) -> Result<PathBuf> {
        let folder = self.kernel.assembly.folder(wanted)?;
        if worktree::original(&folder) == worktree::original(parents) {
            return Ok(folder);
        }
        Err(Error::new(
            Code::InvalidInput,
            "a sub-agent's folder must be its parent's, or the same one in a worktree",
        ))
    }

    async fn usual_model(&self, cwd: &Path) -> Result<Option<String>> {
        let kit = self.kernel.assembly.kit(cwd, Opening::New { model: None, mode: None }).await?;
        Ok(kit.config.model)
    }

    /// A sub-agent has its permissions and its budget from its parent, so that is opened first.
    fn rejoin(
        &self,
        parent: SessionId,
        resume: Resume,
    ) -> BoxFuture<'_, Result<(ParentHold, Kit)>> {
        let mut options = OpenOptions::new(Origin::System { name: "child".into() });
        options.dormant = true;
        Box::pin(async move {
            loop {
                let start = Start::Resume(resume.clone());
                if let Some(_keeps_it_open) =
                    self.kernel.attach(parent, start, options.clone().into()).await?
                    && let Some(services) = self.kernel.services(parent)
                    && let Some(hold) =
                        services.node.hold_for(self.id, self.address.clone()).await?
                {
                    return Ok((hold, services.kit.clone()));
                }
            }
        })
    }

    /// A sub-agent's hold takes the tree's lease, which its ancestors then share.
    pub(super) async fn load(&self, resume: Resume) -> Result<Loaded> {
        let journal = self.kernel.store.hold(self.id).await?;
        let ready = async {
            let (mut record, recalled) = self.recall().await?;
            let mut spent = record.spent;
            if record.state.summary.parent.is_none() && record.has_work_to_resume() {
                self.add_descendants_share(&mut spent).await?;
            }
            let equipment = self.equip(&mut record, resume).await?;
            Ok((record, recalled, spent, equipment))
        };
        let (record, recalled, spent, (cwd, mut kit, parent)) = match ready.await {
            Ok(ready) => ready,
            Err(error) => {
                journal.release().await;
                return Err(error);
            }
        };
        if let torn @ 1.. = journal.torn_bytes() {
            let message = format!("repaired the journal: cut off a torn last line of {torn} bytes");
            kit.warnings.push(Error::new(Code::JournalRepaired, message));
        }
        Ok(Loaded { record, recalled, spent, journal, cwd, kit, parent })
    }

    /// Folds the frames after the snapshot, and keeps them for the observers while that is cheap.
    ///
    /// Until a compaction, an elision or a rewind, the context shares the bulk of every frame. It
    /// does not share the earlier versions of an item, so only `BACKLOG` bytes of those are kept.
    async fn recall(&self) -> Result<(SessionRecord, Recalled)> {
        let Snapshot { mut record, observers, mut later_frames } =
            snapshot::load(&*self.kernel.store, self.id).await;
        let after = record.last_stored;
        let mut kept = Some(Vec::new());
        let mut bytes = 0;
        let mut superseded = 0;
        while let Some(mut frame) = later_frames.try_next().await? {
            if let Event::ConfigChanged { config } = &mut frame.event {
                config.tools = config.tools.take().map(|tools| self.kernel.toolsets.intern(tools));
            }
            record.apply(&frame);
            let size = weight(&frame);
            bytes += size;
            match frame.event {
                Event::ItemStarted { .. }
                | Event::ItemUpdated { .. }
                | Event::TextStored { .. } => {
                    superseded += size;
                }
                Event::Compacted { .. } | Event::Elided { .. } | Event::Rewound { .. } => {
                    kept = None;
                }
                _ => {}
            }
            if superseded > BACKLOG {
                kept = None;
            }
            if let Some(kept) = &mut kept {
                kept.push(frame);
            }
        }
        if record.state.seq == 0 {
            let message = format!("session {} was cut off before its first frame", self.id);
            return Err(Error::new(Code::NotFound, message).hint("delete it, and start a new one"));
        }
        Ok((record, Recalled { observers, after, frames: kept.unwrap_or_default(), bytes }))
    }

    /// A tree has one budget, but each session journals only what it has spent itself.
    async fn add_descendants_share(&self, spent: &mut Spent) -> Result<()> {
        let store = &self.kernel.store;
        for descendant in store.descendants(self.id).await? {
            let mut frames = store.read(descendant.id, 0);
            // Damage in one is for whoever opens it to hear of.
            while let Ok(Some(frame)) = frames.try_next().await {
                spent.replay_descendant(&frame);
            }
        }
        Ok(())
    }

    async fn equip(
        &self,
        record: &mut SessionRecord,
        resume: Resume,
    ) -> Result<(PathBuf, Kit, Option<ParentHold>)> {
        let assembly = &self.kernel.assembly;
        let summary = &record.state.summary;
        let (cwd, moved) = match (assembly.folder(&summary.cwd), &resume.fallback_cwd) {
            (Ok(cwd), _) => (cwd, false),
            (Err(_), Some(fallback)) => (assembly.folder(fallback)?, true),
            (Err(error), None) => {
                return Err(error.hint("restore it, or resume the session where it has moved to"));
            }
        };
        let rejoined = summary.parent.map(|parent| self.rejoin(parent.session, resume.clone()));
        let (parent, inherited) = OptionFuture::from(rejoined).await.transpose()?.unzip();
        let mut kit = match (inherited, summary.kind()) {
            (Some(inherited), _) => {
                let config = SessionConfig { model: summary.model.clone(), ..Default::default() };
                usable(Kit { config, warnings: Vec::new(), ..inherited }, record)?
            }
            (None, SessionKind::Room) => self.room_kit(&cwd, record).await?,
            (None, _) => {
                let opening = Opening::Stored { config: &record.state.config };
                let mut kit = assembly.kit(&cwd, opening).await?;
                if resume.keeps_settings {
                    kit.config.merge(&record.state.config.settings());
                }
                usable(kit, record)?
            }
        };
        if moved {
            let (from, to) = (summary.cwd.display(), cwd.display());
            let message = format!("the folder {from} is gone, so the session goes on in {to}");
            kit.warnings.push(Error::new(Code::FolderMoved, message));
        }
        Ok((cwd, kit, parent))
    }
}

/// Puts the session's budget in force, and checks that its models can be called within it.
fn usable(mut kit: Kit, record: &SessionRecord) -> Result<Kit> {
    let mut config = record.state.config.settings();
    config.merge(&kit.config);
    kit.tuning.limit_by(&config);
    kit.check_model(config.model.as_deref())?;
    config.fallback_models.iter().flatten().try_for_each(|model| kit.check_model(Some(model)))?;
    Ok(kit)
}
