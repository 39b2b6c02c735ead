//! What the parts of a channel share, and what the inbox, the driver and the publisher of one
//! conversation share.

use std::sync::Arc;

use bingo_sdk::text::inert;
use bingo_sdk::{Host, Result};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::folder::{Folder, Slot};
use crate::pacer::Pacer;
use crate::platform::Place;
use crate::record::Record;
use crate::state::State;
use crate::{Channel, Log};

pub(crate) struct Context {
    pub(crate) channel: Channel,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) folder: Folder,
    pub(crate) pacer: Pacer,
    pub(crate) log: Log,
    pub(crate) stop: CancellationToken,
}

impl Context {
    pub(crate) fn log(&self, text: &str) {
        (self.log)(&format!("{}: {}", self.channel.name, inert(text).replace('\n', " ")));
    }
}

pub(crate) struct Conversation {
    pub(crate) context: Arc<Context>,
    pub(crate) place: Place,
    state: Mutex<State>,
    file: Slot,
    /// For the driver: an arrival may be ready to serve.
    pub(crate) arrived: Notify,
    /// For the publisher: there may be something to show.
    pub(crate) changed: Notify,
    /// For the publisher: what there is to show may be more than a draft, and should not wait.
    pub(crate) pressing: Notify,
}

impl Conversation {
    pub(crate) fn new(context: Arc<Context>, record: Record) -> Arc<Self> {
        Arc::new(Self {
            place: record.place.clone(),
            file: context.folder.conversation(&record.place),
            state: Mutex::new(State::new(context.channel.name, record)),
            context,
            arrived: Notify::new(),
            changed: Notify::new(),
            pressing: Notify::new(),
        })
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(crate) async fn save(&self) -> Result<()> {
        self.file.write(|| self.state().record.clone()).await
    }

    /// Changes the state, stores it, and has it shown.
    pub(crate) async fn update(&self, change: impl FnOnce(&mut State)) -> Result<()> {
        change(&mut self.state());
        self.save().await?;
        self.publish_now();
        Ok(())
    }

    /// Wakes the publisher, and has it skip the wait in which it gathers drafts.
    pub(crate) fn publish_now(&self) {
        self.changed.notify_one();
        self.pressing.notify_one();
    }

    pub(crate) fn log(&self, text: &str) {
        self.context.log(&format!("chat {}: {text}", self.place.chat));
    }
}
