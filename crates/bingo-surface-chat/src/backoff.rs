//! How long a chat waits before it tries a platform or a session again.

use std::time::Duration;

use bingo_sdk::Backoff;

pub(crate) const BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
