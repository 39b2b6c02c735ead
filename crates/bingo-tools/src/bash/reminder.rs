//! Gives the model one chance to wait for a background command that its answer would kill.

use std::collections::BTreeSet;

use bingo_sdk::{Act, Event, Frame, ItemId, Moment, Observer, Reaction, SessionInfo, async_trait};
use parking_lot::Mutex;

use super::Jobs;
use super::unreported::PLUGIN;

pub(super) struct Reminder {
    jobs: Jobs,
    is_root: bool,
    /// The calls whose commands the model has been reminded of.
    reminded: Mutex<BTreeSet<ItemId>>,
}

impl Reminder {
    pub(super) fn new(jobs: Jobs, session: &SessionInfo) -> Self {
        Self { jobs, is_root: session.parent.is_none(), reminded: Mutex::default() }
    }
}

#[async_trait]
impl Observer for Reminder {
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
        if let Event::TurnStarted { origin, .. } = &frame.event
            && self.is_root
        {
            self.jobs.note_turn(origin);
        }
    }

    async fn react(&self, moment: Moment, session: &SessionInfo) -> Vec<Reaction> {
        if moment != Moment::BeforeEnd || !self.jobs.end_with_answer(session) {
            return Vec::new();
        }
        let mut running = self.jobs.running_in(session);
        running.retain(|job| self.reminded.lock().insert(job.unreported.call));
        let Some(first) = running.first() else { return Vec::new() };
        let titles = Vec::from_iter(running.iter().map(|job| job.unreported.title.as_str()));
        let text = format!(
            "Still running: {}. This run ends with your answer, and that kills it. If you need it \
             to finish, call job with wait_s. If not, give your whole answer again.",
            titles.join(", ")
        );
        // This is how the rules name the end of the call that started it.
        let cause = format!("{}.after", first.unreported.call);
        vec![Reaction::new(PLUGIN, cause, Act::SendBack(text))]
    }
}
