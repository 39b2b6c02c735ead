//! Makes a conversation's calls to the platform, one at a time, each from the latest state.

use std::pin::pin;
use std::time::Duration;

use bingo_sdk::{Backoff, Result};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::backoff::BACKOFF;
use crate::conversation::Conversation;
use crate::delivery::{Change, Step};
use crate::folder::digest;
use crate::pacer::Permit;
use crate::platform::{Call, Fault, Sent};

/// A reply that is whole within this time costs one call.
const GATHER: Duration = Duration::from_millis(250);
const BETWEEN_DRAFTS: Duration = Duration::from_millis(750);
/// The last run's calls still count against the platform's limits.
const AFTER_RESTART: Duration = Duration::from_secs(1);
/// However long a platform says to wait, it is asked again after this.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub(crate) struct Publisher<'a> {
    conversation: &'a Conversation,
    backoff: Backoff,
    pause: Duration,
    next_draft: Instant,
    /// The next send may have been tried before, with another text.
    in_doubt: bool,
}

impl<'a> Publisher<'a> {
    pub(crate) fn new(conversation: &'a Conversation) -> Self {
        let state = conversation.state();
        let resumes = state.record.awake || !state.record.notes.is_empty();
        let pause = if resumes { AFTER_RESTART } else { Duration::ZERO };
        let next_draft = Instant::now();
        Self { conversation, backoff: BACKOFF, pause, next_draft, in_doubt: resumes }
    }

    /// Ends when the channel stops, but never between a call and its record.
    pub(crate) async fn run(mut self) -> Result<()> {
        let stop = &self.conversation.context.stop;
        while let Some(Some((step, permit))) = stop.run_until_cancelled(self.next()).await {
            self.take(step, permit).await?;
        }
        Ok(())
    }

    fn plan(&self) -> Option<Step> {
        let platform = &self.conversation.context.channel.platform;
        self.conversation.state().plan(&|post| platform.fits(post))
    }

    async fn next(&mut self) -> Option<(Step, Permit)> {
        let Conversation { context, place, changed, pressing, .. } = self.conversation;
        sleep(self.pause).await;
        loop {
            let Some(step) = self.plan() else {
                self.in_doubt &= !self.conversation.state().is_at_rest();
                changed.notified().await;
                self.next_draft = self.next_draft.max(Instant::now() + GATHER);
                timeout(GATHER, pressing.notified()).await.ok();
                continue;
            };
            if step.post().is_some_and(|post| post.streaming)
                && timeout_at(self.next_draft, pressing.notified()).await.is_ok()
            {
                continue;
            }
            let rates = context.channel.platform.rates(place, step.call());
            let mut permit = pin!(context.pacer.permit(rates, !step.is_draft()));
            let permit = loop {
                tokio::select! {
                    permit = &mut permit => break Some(permit?),
                    () = pressing.notified(), if step.is_draft() => {
                        if self.plan().is_none_or(|step| !step.is_draft()) {
                            break None;
                        }
                    }
                }
            };
            if let Some(permit) = permit
                && let Some(latest) = self.plan().filter(|latest| latest.call() == step.call())
            {
                return Some((latest, permit));
            }
        }
    }

    async fn take(&mut self, step: Step, permit: Permit) -> Result<()> {
        let conversation = self.conversation;
        conversation.state().sending = step.call() == Call::Send;
        let result = Box::pin(self.call(&step)).await;
        conversation.state().note(&step, &result, self.in_doubt);
        conversation.arrived.notify_one();
        self.next_draft = Instant::now() + BETWEEN_DRAFTS;
        self.pause = match &result {
            Err(Fault::Throttled(wait)) => LONGEST_PAUSE.min(*wait),
            _ => Duration::ZERO,
        };
        permit.spend(self.pause);
        match result {
            Err(Fault::Fatal(error)) => return Err(error),
            Err(Fault::Throttled(_)) => return Ok(()),
            Err(Fault::Unreachable(why)) => {
                self.in_doubt |= step.call() == Call::Send;
                self.pause = self.backoff.failed();
                conversation.log(&format!("{why}; trying again"));
                return Ok(());
            }
            Err(Fault::Markup(why) | Fault::Refused(why)) => conversation.log(&why),
            // A note goes first, so the send that was in doubt may still be to come.
            Ok(Some(_)) => self.in_doubt &= !conversation.state().record.notes.is_empty(),
            Ok(None) | Err(Fault::Gone) => {}
        }
        self.backoff.reset();
        // A restart makes the last edit anyway, so a draft is not worth a write.
        if step.is_draft() { Ok(()) } else { conversation.save().await }
    }

    async fn call(&self, step: &Step) -> Result<Option<Sent>, Fault> {
        let platform = &self.conversation.context.channel.platform;
        let place = &self.conversation.place;
        match &step.change {
            Change::Send { post, losses } => {
                let key = digest(&(place, &step.key, step.part, losses));
                platform.send(place, &key, post).await.map(Some)
            }
            Change::Edit(sent, post) => platform.edit(place, sent, post).await.map(|()| None),
            Change::Delete(sent) => platform.delete(place, sent).await.map(|()| None),
        }
    }
}
