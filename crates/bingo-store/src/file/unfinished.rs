//! The flag of an unfinished copy is an empty file in the session's folder.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use bingo_sdk::{Result, SessionId, async_trait};

use super::FileStore;
use super::disk::{self, Context};
use crate::unfinished::{CopyTarget, refusal};

/// Version 0.1 stored the flag as a second session, whose id had this bit set as well.
const MARKER_BIT: u128 = 1 << 127;

pub(super) fn is_marker(session: SessionId) -> bool {
    u128::from(session) >> 125 == MARKER_BIT >> 125
}

impl FileStore {
    pub fn copy_target(&self) -> impl CopyTarget + use<> {
        Self { opens_unfinished: true, ..self.clone() }
    }

    pub(super) fn is_unfinished(&self, session: SessionId) -> bool {
        self.flag(session).exists()
    }

    pub(super) fn check_finished(&self, session: SessionId) -> Result<()> {
        self.migrate_marker(session)?;
        if self.is_unfinished(session) && !self.opens_unfinished {
            Err(refusal(session))
        } else {
            Ok(())
        }
    }

    /// Takes either of the two ids.
    pub(super) fn migrate_marker(&self, id: SessionId) -> Result<()> {
        let session = SessionId::from(u128::from(id) & !MARKER_BIT);
        let marker = SessionId::from(u128::from(id) | MARKER_BIT);
        let folder = self.folder(marker);
        if !is_marker(marker) || !folder.exists() {
            return Ok(());
        }
        if self.folder(session).exists() {
            self.set_flag(session, true)?;
        }
        match fs::remove_dir_all(&folder) {
            // Another process is migrating it too.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.at("delete", &folder),
        }
    }

    fn flag(&self, session: SessionId) -> PathBuf {
        self.folder(session).join("unfinished")
    }

    fn set_flag(&self, session: SessionId, is_set: bool) -> Result<()> {
        let flag = self.flag(session);
        if is_set {
            disk::private().append(true).create(true).open(&flag).at("create", &flag)?;
        } else if self.is_unfinished(session) {
            fs::remove_file(&flag).at("delete", &flag)?;
        }
        self.sync_path(&self.folder(session))
    }
}

#[async_trait]
impl CopyTarget for FileStore {
    async fn set_unfinished(&self, session: SessionId, is_unfinished: bool) -> Result<()> {
        self.run(move |store| store.set_flag(session, is_unfinished)).await
    }
}
