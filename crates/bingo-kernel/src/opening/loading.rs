//! Gathering what a session needs to run: its past, its journal, its kit and its parent.

use std::path::{Path, PathBuf};

use bingo_sdk::limits::BACKLOG;
use bingo_sdk::{
    Child, Code, Error, Event, Frame, Journal, Parent, Result, SessionConfig, SessionId, Spec,
};
use futures::TryStreamExt;
use futures::future::BoxFuture;

use super::{Launch, Resume, Start};
use crate::actor::Mail;
use crate::attendance::Role;
use crate::handle::Address;
use crate::jobs::closed;
use crate::machine::Record;
use crate::tree::Adoption;
use crate::weight::weight;
use crate::{Kit, Opening};

pub(super) struct Loaded {
    pub(super) record: Record,
    /// The frames that made `record`, if they were kept.
    pub(super) recalled: Vec<Frame>,
    pub(super) journal: Box<dyn Journal>,
    pub(super) cwd: PathBuf,
    pub(super) kit: Kit,
    pub(super) adoption: Option<Adoption>,
}

impl Launch {
    pub(super) async fn create(&self, spec: Spec) -> Result<Loaded> {
        let Spec { cwd, key, model, mode, room } = spec;
        let assembly = &self.kernel.assembly;
        let cwd = assembly.folder(&cwd)?;
        let mut record = Record::new(self.id);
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
        (summary.cwd, summary.key, summary.model) = (cwd.clone(), key, kit.config.model.clone());
        Ok(Loaded { record, recalled: Vec::new(), journal, cwd, kit, adoption: None })
    }

    async fn room_kit(&self, cwd: &Path, record: &Record) -> Result<Kit> {
        let opening = Opening::Room { config: &record.state.config };
        let mut kit = self.kernel.assembly.kit(cwd, opening).await?;
        kit.config.model = None;
        Ok(kit)
    }

    pub(super) async fn spawn(&self, parent: &Address, child: Child) -> Result<Loaded> {
        let Child { item, mut name, mut config, .. } = child;
        let adoption = self.adopted_by(parent).await?.ok_or_else(closed)?;
        let shop = &adoption.parent;
        let parent = shop.look(|machine| machine.state().info()).await?;
        if config.model.is_none() {
            let model = match parent.is_room() {
                true => self.usual_model(&parent.cwd).await?,
                false => parent.config.model.clone(),
            };
            let SessionConfig { effort, context_window, .. } = &*parent.config;
            config.effort = config.effort.or(effort.clone());
            (config.model, config.context_window) = (model, *context_window);
        }
        shop.secrets.mask(&mut name);
        config.role.iter_mut().for_each(|role| shop.secrets.mask(role));
        let mut record = Record::new(self.id);
        let kit = usable(Kit { config, warnings: Vec::new(), ..shop.kit.clone() }, &record)?;
        shop.commons.spent().add_agent(&kit.tuning)?;
        let journal = self.kernel.store.create_child(self.id, parent.id).await?;
        let summary = &mut record.state.summary;
        (summary.cwd, summary.model) = (parent.cwd.clone(), kit.config.model.clone());
        (summary.title, summary.parent) = (Some(name), Some(Parent { session: parent.id, item }));
        Ok(Loaded {
            record,
            recalled: Vec::new(),
            journal,
            cwd: parent.cwd,
            kit,
            adoption: Some(adoption),
        })
    }

    async fn usual_model(&self, cwd: &Path) -> Result<Option<String>> {
        Ok(self
            .kernel
            .assembly
            .kit(cwd, Opening::New { model: None, mode: None })
            .await?
            .config
            .model)
    }

    /// There is none if the parent was just closing.
    async fn adopted_by(&self, parent: &Address) -> Result<Option<Adoption>> {
        match parent.ask(|reply| Mail::Adopt(self.id, self.address.clone(), reply)).await {
            None => Ok(None),
            Some(None) => {
                // It is stopping, and can be opened again once it has stopped.
                parent.0.closed().await;
                Ok(None)
            }
            Some(Some(adoption)) => adoption.within_limits().map(Some),
        }
    }

    /// A sub-agent has its permissions and its budget from its parent, so that is opened first.
    fn rejoin(&self, parent: SessionId, resume: Resume) -> BoxFuture<'_, Result<Adoption>> {
        Box::pin(async move {
            loop {
                let start = Start::Resume(resume.clone());
                if let Some(attached) = self.kernel.attach(parent, start, Role::default()).await?
                    && let Some(adoption) = self.adopted_by(&attached.client.address).await?
                {
                    return Ok(adoption);
                }
            }
        })
    }

    /// A sub-agent's hold takes the tree's lease, which its ancestors then share.
    pub(super) async fn load(&self, resume: Resume) -> Result<Loaded> {
        let journal = self.kernel.store.hold(self.id).await?;
        let ready = async {
            let (mut record, recalled) = self.recall().await?;
            let equipment = self.equip(&mut record, resume).await?;
            Ok((record, recalled, equipment))
        };
        let (record, recalled, (cwd, mut kit, adoption)) = match ready.await {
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
        Ok(Loaded { record, recalled, journal, cwd, kit, adoption })
    }

    /// Until a compaction or a rewind, the context holds the bulk of every frame anyway. So keeping
    /// the frames costs little, and spares the observers from parsing them again.
    /// It does not hold the earlier versions of an item, so only so much of those is kept.
    async fn recall(&self) -> Result<(Record, Vec<Frame>)> {
        let (mut record, mut kept) = (Record::new(self.id), Some(Vec::new()));
        let mut frames = self.kernel.store.read(self.id, 0);
        let mut superseded = 0;
        while let Some(frame) = frames.try_next().await? {
            record.apply(&frame);
            if let Event::ItemStarted { .. }
            | Event::ItemUpdated { .. }
            | Event::TextStored { .. } = frame.event
            {
                superseded += weight(&frame);
            }
            match (&mut kept, &frame.event) {
                _ if superseded > BACKLOG => kept = None,
                (_, Event::Compacted { .. } | Event::Rewound { .. }) | (None, _) => kept = None,
                (Some(kept), _) => kept.push(frame),
            }
        }
        if record.state.seq == 0 {
            let message = format!("session {} was cut off before its first frame", self.id);
            return Err(Error::new(Code::NotFound, message).hint("delete it, and start a new one"));
        }
        Ok((record, kept.unwrap_or_default()))
    }

    async fn equip(
        &self,
        record: &mut Record,
        resume: Resume,
    ) -> Result<(PathBuf, Kit, Option<Adoption>)> {
        let (assembly, summary) = (&self.kernel.assembly, &record.state.summary);
        let (cwd, moved) = match (assembly.folder(&summary.cwd), &resume.fallback_cwd) {
            (Ok(cwd), _) => (cwd, false),
            (Err(_), Some(fallback)) => (assembly.folder(fallback)?, true),
            (Err(error), None) => {
                return Err(error.hint("restore it, or run `bingo --resume` where it has moved to"));
            }
        };
        let adoption = match summary.parent {
            Some(parent) => Some(self.rejoin(parent.session, resume.clone()).await?),
            None => None,
        };
        let mut kit = match (&adoption, &summary.model) {
            (Some(Adoption { parent, .. }), _) => {
                let config = SessionConfig { model: summary.model.clone(), ..Default::default() };
                usable(Kit { config, warnings: Vec::new(), ..parent.kit.clone() }, record)?
            }
            (None, None) => self.room_kit(&cwd, record).await?,
            (None, Some(_)) => {
                let opening = Opening::Stored { config: &record.state.config };
                let mut kit = assembly.kit(&cwd, opening).await?;
                if resume.keeps_settings {
                    let stored = SessionConfig::clone(&record.state.config);
                    kit.config.merge(&SessionConfig { system: None, tools: None, ..stored });
                }
                usable(kit, record)?
            }
        };
        if moved {
            let (from, to) = (summary.cwd.display(), cwd.display());
            let message = format!("the folder {from} is gone, so the session goes on in {to}");
            kit.warnings.push(Error::new(Code::FolderMoved, message));
        }
        Ok((cwd, kit, adoption))
    }
}

/// Checks that the model can be called.
fn usable(kit: Kit, record: &Record) -> Result<Kit> {
    let model = kit.config.model.as_ref().or(record.state.config.model.as_ref());
    kit.check_model(model.map(String::as_str))?;
    Ok(kit)
}
