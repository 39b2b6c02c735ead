//! Waits that may last for hours.

use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::Timestamp;
use tokio::time::Instant;
use tokio_util::sync::DropGuard;

use crate::machine::Message;
use crate::services::Services;
use crate::world::World;

/// The runtime's clock stands still while a laptop sleeps, so the calendar is looked at this often.
const LOOK_EVERY: Duration = Duration::from_secs(60);

pub(super) async fn sleep(world: &dyn World, delay: Duration) {
    let (started, started_at) = (Instant::now(), world.now());
    loop {
        let by_calendar =
            Duration::try_from(world.now().duration_since(started_at)).unwrap_or_default();
        let left = delay.saturating_sub(started.elapsed().max(by_calendar));
        if left.is_zero() {
            return;
        }
        tokio::time::sleep(left.min(LOOK_EVERY)).await;
    }
}

/// Sends `Alarm` at `time`, unless the guard is dropped or the session ends first.
pub(super) fn set(services: Arc<Services>, time: Timestamp) -> DropGuard {
    let cancelled = services.ended.child_token();
    tokio::spawn(cancelled.clone().run_until_cancelled_owned(async move {
        let delay = time.duration_since(services.world.now()).try_into().unwrap_or_default();
        sleep(&*services.world, delay).await;
        services.mailbox().report(Message::Alarm(time));
    }));
    cancelled.drop_guard()
}
