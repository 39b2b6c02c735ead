//! Giving the shell its prompt back while the work goes on.
//!
//! A shell waits for the process that it started, and a process with threads cannot fork. So a
//! command that may detach is two processes from the start. The launcher only waits, passes signals
//! on, and ends when the worker does or says so. Until then the two live and die as one.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use bingo_client::unattended;
use bingo_sdk::{Attachment, Host, Result, Sharing};
use futures::StreamExt;
use futures::stream::{self, PollNext, SelectAll};
use rustix::process::{Pid, Signal, WaitOptions, getpid, getppid, kill_process, setsid, waitpid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use tokio::runtime::Builder;
use tokio::signal::unix::SignalKind;

use super::{io_failure, signals};
use crate::Environment;

/// Holds the launcher's pid, so that a bingo which a command starts does not take it for its own.
const VARIABLE: &str = "BINGO_LAUNCHER";

/// The worker sends this to the launcher once it has detached.
const DETACHED: Signal = Signal::USR1;

const PASSED_ON: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::TSTP];

static LAUNCHER: OnceLock<Pid> = OnceLock::new();

/// Says whether this process is a worker, and if so ties its life to its launcher's.
pub(super) fn adopt(env: &mut Environment) -> bool {
    let named = env.remove(VARIABLE).and_then(|pid| Pid::from_raw(pid.parse().ok()?));
    let Some(launcher) = named.filter(|pid| Some(*pid) == getppid()) else { return false };
    die_with_launcher(true);
    LAUNCHER.set(launcher).is_ok()
}

#[cfg(target_os = "linux")]
fn die_with_launcher(dies: bool) {
    let _ = rustix::process::set_parent_process_death_signal(dies.then_some(Signal::KILL));
}

#[cfg(not(target_os = "linux"))]
fn die_with_launcher(_dies: bool) {}

/// Runs the command line in a worker, and gives the exit code.
pub(super) fn launch(arguments: &[OsString]) -> Result<u8> {
    let failure = |error: io::Error| io_failure("start", &error);
    Builder::new_current_thread().enable_io().build().map_err(failure)?.block_on(async {
        let listen = |signal: Signal| {
            Ok(signals::listen_for(&[SignalKind::from_raw(signal.as_raw())])?.map(move |()| signal))
        };
        let passed_on: SelectAll<_> = PASSED_ON.into_iter().map(listen).collect::<Result<_>>()?;
        let own = stream::select(listen(DETACHED)?, listen(Signal::CHILD)?);
        // Ctrl-Z reaches both processes. If the launcher saw the worker's stop first, it would pass
        // its own copy on after `fg`, and stop the job again.
        let signals = stream::select_with_strategy(passed_on, own, |()| PollNext::Left);
        let mut worker = Command::new(std::env::current_exe().map_err(failure)?);
        if let Some((name, arguments)) = arguments.split_first() {
            worker.arg0(name).args(arguments);
        }
        let worker =
            worker.env(VARIABLE, std::process::id().to_string()).spawn().map_err(failure)?;
        wait_for(Pid::from_child(&worker), signals).await.map_err(failure)
    })
}

async fn wait_for(
    worker: Pid,
    mut signals: impl futures::Stream<Item = Signal> + Unpin,
) -> io::Result<u8> {
    while let Some(signal) = signals.next().await.filter(|signal| *signal != DETACHED) {
        if signal != Signal::CHILD {
            kill_process(worker, signal)?;
            continue;
        }
        let Some((_, status)) = waitpid(Some(worker), WaitOptions::NOHANG | WaitOptions::UNTRACED)?
        else {
            continue;
        };
        let killed = status.terminating_signal().map(|signal| 128 + signal);
        if let Some(code) = status.exit_status().or(killed) {
            return Ok(code as u8);
        }
        // The worker was suspended, and the shell sees only this process.
        kill_process(getpid(), Signal::STOP)?;
        kill_process(worker, Signal::CONT)?;
    }
    Ok(0)
}

/// Lets go of the terminal and of the launcher, which exits with 0. Call it on the main thread.
pub(super) fn leave() -> Result<()> {
    let Some(&launcher) = LAUNCHER.get() else { return Ok(()) };
    let leave = || {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        setsid()?;
        die_with_launcher(false);
        dup2_stdin(&null)?;
        dup2_stdout(&null)?;
        dup2_stderr(&null)?;
        Ok(kill_process(launcher, DETACHED)?)
    };
    leave().map_err(|error| io_failure("detach", &error))
}

/// Detaches, and holds the session until it has no work left or this process is told to end.
pub(super) async fn hold(host: &dyn Host, attachment: Attachment) -> Result<()> {
    let mut stops = signals::listen_for(&[signals::INTERRUPT, signals::TERMINATE])?;
    leave()?;
    let session = attachment.session.id();
    let work = async {
        unattended::keep_open(attachment).await;
        if host.sharing(session) == Sharing::Holder {
            host.hand_over().await;
        }
    };
    tokio::select! {
        () = work => {}
        _ = stops.next() => {}
    }
    Ok(())
}
