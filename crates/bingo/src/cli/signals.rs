//! The signals that ask bingo to stop.

use bingo_sdk::Result;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::signal::unix::{SignalKind, signal};

pub(super) type Signals = BoxStream<'static, ()>;

/// A write past `ulimit -f` then fails like one to a full disk, and does not end the process.
pub(super) fn survive_file_size_limit() -> Result<()> {
    let kind = SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw());
    signal(kind).map(drop).map_err(|error| super::io_failure("catch signals", &error))
}

/// From now on SIGINT, SIGTERM and SIGHUP come here, and do not end the process.
pub(super) fn listen() -> Result<Signals> {
    let hangup = Some(SignalKind::hangup()).filter(|&kind| !is_ignored(kind));
    let mut streams = Vec::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
        let mut signal =
            signal(kind).map_err(|error| super::io_failure("catch signals", &error))?;
        streams.push(stream::poll_fn(move |context| signal.poll_recv(context)));
    }
    Ok(stream::select_all(streams).boxed())
}

/// `nohup` works by ignoring SIGHUP, and a handler would undo that. Only Linux tells.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}
