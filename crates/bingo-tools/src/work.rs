//! What the built-in tools share: slow work off the async threads, and giving way to an interrupt.

use bingo_sdk::{ToolContext, ToolOutput, ToolResult};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// An error is the call's whole result, so it tells the model what to do instead.
pub(crate) type Outcome<T = ToolResult> = Result<T, String>;

/// Does slow work off the async threads. The token is cancelled once nobody waits for the result.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    let abandoned = CancellationToken::new();
    let _guard = abandoned.clone().drop_guard();
    let done = tokio::task::spawn_blocking(move || work(&abandoned)).await;
    done.map_err(|error| format!("The tool broke down: {error}. Try another way."))?
}

/// Like [`blocking`], but only as many run at once as `slots` has permits. A reply may hold any
/// number of calls, so this is what bounds their threads and memory.
pub(crate) async fn blocking_in<T: Send + 'static>(
    slots: &'static Semaphore,
    work: impl FnOnce(&CancellationToken) -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    let slot = slots.acquire().await;
    blocking(move |abandoned| {
        let _slot = slot;
        work(abandoned)
    })
    .await
}

pub(crate) fn interrupted() -> ToolResult {
    ToolResult::interrupted(ToolOutput::error("Interrupted."))
}

/// Drops `work` on an interrupt, so it must be work that changes nothing.
pub(crate) async fn until_cancelled(
    context: &dyn ToolContext,
    work: impl Future<Output = Outcome>,
) -> Outcome {
    tokio::select! {
        biased;
        () = context.cancelled() => Ok(interrupted()),
        outcome = work => outcome,
    }
}
