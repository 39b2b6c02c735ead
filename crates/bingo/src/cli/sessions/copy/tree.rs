//! Copying one tree. It is held in both stores throughout, and checked whole before any is written.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use bingo_sdk::{Code, Error, Journal, Result, Seq, SessionId, Store};
use bingo_store::CopyTarget;
use futures::TryStreamExt;
use serde::Serialize;

use super::super::damage::blobs_of;
use super::summary;

const BATCH_BYTES: usize = 1 << 20;

#[derive(Serialize)]
pub(super) struct Report {
    session: SessionId,
    outcome: Outcome,
    /// How many the target lacked.
    frames: usize,
    /// The last one that it had.
    #[serde(skip)]
    after: Seq,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome {
    Copied,
    Completed,
    Identical,
    Ahead,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { session, frames, .. } = self;
        match self.outcome {
            Outcome::Copied => write!(f, "{session}  copied  frames: {frames}"),
            Outcome::Completed => write!(f, "{session}  completed  frames: {frames}"),
            Outcome::Identical => write!(f, "{session}  skipped  it is there already"),
            Outcome::Ahead => write!(f, "{session}  skipped  it has gone further there"),
        }
    }
}

/// `sessions` starts with the root, and has parents first.
pub(super) async fn copy(
    from: &dyn Store,
    to: &dyn CopyTarget,
    sessions: &[SessionId],
) -> Result<Vec<Report>> {
    let original = from.hold(sessions[0]).await.map_err(|error| match error.code {
        Code::Locked => error.hint("a running session cannot be copied; close it first"),
        _ => error,
    })?;
    let mut tree = Tree { from, to, held: Vec::new() };
    let copied = tree.copy(sessions).await;
    for journal in tree.held.into_iter().rev().chain([original]) {
        journal.release().await;
    }
    copied
}

struct Tree<'a> {
    from: &'a dyn Store,
    to: &'a dyn CopyTarget,
    /// The target's journals, the root's first.
    held: Vec<Box<dyn Journal>>,
}

impl Tree<'_> {
    async fn copy(&mut self, sessions: &[SessionId]) -> Result<Vec<Report>> {
        let root = sessions[0];
        let mut reports = Vec::new();
        match self.to.hold(root).await {
            Err(error) if error.code == Code::NotFound => {}
            Err(error) if error.code == Code::Locked => {
                return Err(error.hint(
                    "close it in the target first; \
                     after a copy that was killed, wait for store.lease_s",
                ));
            }
            held => self.held.push(held?),
        }
        for &session in sessions {
            reports.push(self.compare(session).await?);
        }
        if reports.iter().any(|report| report.frames > 0) {
            if reports.iter().any(|report| report.outcome == Outcome::Ahead) {
                return Err(diverged(root));
            }
            // The root is marked even if it lacks nothing, so that the tree opens only when whole.
            for report in reports.iter().filter(|it| it.frames > 0 || it.session == root) {
                self.write(report, report.session == root).await?;
            }
        }
        for &session in sessions.iter().rev() {
            self.to.sync(session).await?;
            self.to.set_unfinished(session, false).await?;
        }
        Ok(reports)
    }

    /// Reads all that is to be copied, so that damage in the source changes nothing in the target.
    async fn compare(&self, session: SessionId) -> Result<Report> {
        let (mut ours, mut theirs) = (self.from.read(session, 0), self.to.read(session, 0));
        let mut report = Report { session, outcome: Outcome::Identical, frames: 0, after: 0 };
        while let Some(there) = match theirs.try_next().await {
            Err(error) if error.code == Code::NotFound => None,
            there => there?,
        } {
            match ours.try_next().await? {
                Some(here) if here == there => report.after = here.seq,
                Some(_) => return Err(diverged(session)),
                None => return Ok(Report { outcome: Outcome::Ahead, ..report }),
            }
        }
        let mut blobs = HashSet::new();
        while let Some(frame) = ours.try_next().await? {
            report.frames += 1;
            report.outcome = if report.after == 0 { Outcome::Copied } else { Outcome::Completed };
            blobs.extend(blobs_of(&frame.event));
        }
        for blob in &blobs {
            self.from.blob(blob).await?;
        }
        Ok(report)
    }

    async fn write(
        &mut self,
        &Report { session, after, .. }: &Report,
        is_root: bool,
    ) -> Result<()> {
        let Self { from, to, .. } = *self;
        let journal = self.take_up(session, after, is_root).await?;
        to.set_unfinished(session, true).await?;
        let mut frames = from.read(session, after);
        let mut blobs = HashSet::new();
        let mut batch = Vec::new();
        let mut bytes = 0;
        while let Some(frame) = frames.try_next().await? {
            for blob in blobs_of(&frame.event) {
                if blobs.insert(blob.clone()) {
                    to.put_blob(session, from.blob(&blob).await?).await?;
                }
            }
            if bytes >= BATCH_BYTES {
                journal.append(&std::mem::take(&mut batch)).await?;
                bytes = 0;
            }
            bytes += serde_json::to_vec(&frame).map_or(0, |line| line.len());
            batch.push(Arc::new(frame));
        }
        if !batch.is_empty() {
            journal.append(&batch).await?;
        }
        journal.sync().await
    }

    async fn take_up(
        &mut self,
        session: SessionId,
        after: Seq,
        is_root: bool,
    ) -> Result<&mut Box<dyn Journal>> {
        if after == 0 {
            // An empty journal that a crash left may have lost its key, so it is made anew.
            if let Some(empty) = self.held.pop_if(|_| is_root) {
                empty.release().await;
            }
            match self.to.delete(session).await {
                Err(error) if error.code == Code::NotFound => {}
                deleted => deleted?,
            }
            self.held.push(self.create(session, is_root).await?);
        } else if !is_root {
            self.held.push(self.to.hold(session).await?);
        }
        let last = self.held.len() - 1;
        Ok(&mut self.held[last])
    }

    async fn create(&self, session: SessionId, is_root: bool) -> Result<Box<dyn Journal>> {
        let (key, parent) =
            summary(self.from, session).await?.map(|it| (it.key, it.parent)).unzip();
        match parent.flatten().filter(|_| !is_root) {
            Some(parent) => self.to.create_child(session, parent.session).await,
            None => {
                let created = self.to.create(session, key.flatten().as_deref()).await;
                created.map_err(|error| match error.code {
                    Code::KeyTaken => error.hint("delete that one in the target first"),
                    _ => error,
                })
            }
        }
    }
}

fn diverged(session: SessionId) -> Error {
    Error::new(Code::Busy, format!("session {session} went on differently in the two stores"))
        .hint("nothing was changed; to keep both, fork one of them and copy the fork")
}
