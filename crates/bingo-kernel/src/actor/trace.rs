//! What the log says of a session: names, codes and numbers, and never what anybody wrote.

use bingo_sdk::{Event, Frame, ItemStatus, TurnStatus};
use tracing::{debug, info, warn};

pub(super) fn stored(Frame { session, event, .. }: &Frame) {
    match event {
        Event::TurnStarted { turn, .. } => debug!(%session, %turn, "turn started"),
        Event::TurnRetrying { attempt, delay_ms, .. } => {
            warn!(%session, attempt, delay_ms, "retrying a request");
        }
        Event::TurnUsage { duration_ms, usage, .. } => {
            info!(%session, duration_ms, usage.input, usage.output, "request done");
        }
        Event::TurnCompleted { turn, status: TurnStatus::Failed { code, .. }, .. } => {
            warn!(%session, %turn, %code, "turn failed");
        }
        Event::TurnCompleted { turn, .. } => debug!(%session, %turn, "turn ended"),
        Event::Elided { tokens_before, tokens_after, .. } => {
            info!(%session, tokens_before, tokens_after, "elided");
        }
        Event::Compacted { tokens_before, tokens_after, .. } => {
            info!(%session, tokens_before, tokens_after, "compacted");
        }
        Event::ItemUpdated { item } if item.status == ItemStatus::Running => {
            let Some(call) = item.call() else { return };
            debug!(%session, item = %item.id, tool = call.name, "tool running");
        }
        Event::ItemCompleted { item } => {
            let Some(call) = item.call() else { return };
            // The name of a call that never ran is the model's own text.
            let tool = call.duration_ms.map(|_| call.name.as_str());
            info!(%session, item = %item.id, tool, status = %item.status, call.duration_ms, "tool ended");
        }
        _ => {}
    }
}
