//! Confinement on Linux 6.2 and later.

mod call;
mod child;
mod files;
mod filter;
mod network;
mod reading;
mod signals;
mod supervisor;

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use self::child::Confinement;
use self::supervisor::Supervisor;
use crate::members::Members;
use crate::profile::Profile;
use crate::tree::ProcessTree;

pub(crate) fn spawn(
    program: &Path,
    set_up: impl FnOnce(&mut Command),
    profile: Profile,
    members: &Arc<Members>,
) -> io::Result<ProcessTree> {
    let ruleset =
        reading::ruleset(&profile.readable, &profile.unreadable, &profile.socket_folders)?;
    let (ours, theirs) = UnixStream::pair()?;
    let confinement = Confinement::new(ruleset, &profile.masked, theirs)?;
    let mut command = Command::new(program);
    set_up(&mut command);
    let tree = ProcessTree::spawn_with(command, |command| confinement.attach(command))?;
    members.add(&tree.sessions);
    let supervisor = Supervisor::new(
        child::receive_listener(&ours)?,
        profile.guard,
        members.clone(),
        &tree.sessions,
    );
    std::thread::Builder::new().name("supervisor".into()).spawn(move || supervisor.serve())?;
    Ok(tree)
}

pub(crate) fn check() -> Result<(), &'static str> {
    static WORKS: OnceLock<bool> = OnceLock::new();
    let why = "this system lacks Landlock or seccomp notifications, which need Linux 6.2";
    let works = *WORKS.get_or_init(|| probe(&[]).is_ok());
    if works { Ok(()) } else { Err(why) }
}

pub(crate) fn check_masks() -> Result<(), &'static str> {
    static WORKS: OnceLock<bool> = OnceLock::new();
    let why = "this system allows no user namespaces";
    let works = *WORKS.get_or_init(|| probe(&["/dev/zero".into()]).is_ok());
    if works { Ok(()) } else { Err(why) }
}

/// Confines a shell that does nothing. A supervisor must also be able to read its memory.
fn probe(masked: &[PathBuf]) -> io::Result<()> {
    let (_ours, theirs) = UnixStream::pair()?;
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    Confinement::new(reading::ruleset(&["/".into()], &[], &[])?, masked, theirs)?
        .attach(&mut shell);
    let mut shell = shell.spawn()?;
    let memory = std::fs::File::open(format!("/proc/{}/mem", shell.id()));
    shell.kill()?;
    shell.wait().and(memory).map(drop)
}
