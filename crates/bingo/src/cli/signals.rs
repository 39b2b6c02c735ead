//! The signals that ask bingo to stop.

use std::time::Duration;
use std::{process, thread};

use bingo_sdk::Result;
use bingo_surface_print::Ending;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

/// Leaves time to close the sessions, and is within the five seconds that the manual promises.
const DEADLINE: Duration = Duration::from_millis(4500);

pub(super) const INTERRUPT: SignalKind = SignalKind::interrupt();
pub(super) const TERMINATE: SignalKind = SignalKind::terminate();
pub(super) const HANG_UP: SignalKind = SignalKind::hangup();

pub(super) type Signals = BoxStream<'static, ()>;

/// A write past `ulimit -f` then fails like one to a full disk, and does not end the process.
pub(super) fn survive_file_size_limit() -> Result<()> {
    let kind = SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw());
    signal(kind).map(drop).map_err(|error| super::io_failure("catch signals", &error))
}

/// From now on SIGINT, SIGTERM and SIGHUP come here, and do not end the process.
pub(super) fn listen() -> Result<Signals> {
    listen_for(&[INTERRUPT, TERMINATE, HANG_UP])
}

pub(super) fn listen_for(kinds: &[SignalKind]) -> Result<Signals> {
    let mut streams = Vec::new();
    for &kind in kinds.iter().filter(|&&kind| kind != HANG_UP || !is_ignored(kind)) {
        let mut signal =
            signal(kind).map_err(|error| super::io_failure("catch signals", &error))?;
        streams.push(stream::poll_fn(move |context| signal.poll_recv(context)));
    }
    Ok(stream::select_all(streams).chain(stream::pending()).boxed())
}

/// Like [`listen`], but the first signal also ends the process after [`DEADLINE`], whatever it
/// waits for. A thread of its own keeps that time, since a write to a full pipe blocks its thread.
pub(super) fn listen_with_deadline() -> Result<Signals> {
    let mut signals = listen()?;
    let watch = move || {
        let Ok(runtime) = Builder::new_current_thread().enable_io().build() else { return };
        runtime.block_on(signals.next());
        thread::sleep(DEADLINE);
        process::exit(Ending::Interrupted.exit_code().into());
    };
    thread::Builder::new().spawn(watch).map_err(|error| super::io_failure("start", &error))?;
    listen()
}

/// `nohup` works by ignoring SIGHUP, and a handler would undo that. Only Linux tells.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}
