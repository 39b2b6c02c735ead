//! Running other people's code, which may panic or hang.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use bingo_sdk::{Code, Error, Result};
use futures::FutureExt;

/// For a plugin's quick duties, such as a verdict.
const PLUGIN_DEADLINE: Duration = Duration::from_secs(10);

/// Runs `who`'s code, which may panic.
pub(crate) async fn guarded<T>(who: &str, work: impl Future<Output = T>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Error::new(Code::Internal, format!("{who} panicked: {text}"))
    })
}

/// Runs `who`'s code, which may also hang.
pub(crate) async fn in_time<T>(who: &str, work: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(PLUGIN_DEADLINE, guarded(who, work)).await.unwrap_or_else(|_| {
        let seconds = PLUGIN_DEADLINE.as_secs();
        Err(Error::new(Code::Internal, format!("{who} did not answer within {seconds} s")))
    })
}
