//! Finds the processes of a Unix session. The system has no call that lists or signals them.

#![allow(unsafe_code, reason = "rustix cannot give the session 0, which kernel threads have")]

use std::collections::HashSet;

use rustix::process::Pid;

/// The process groups that have a member in one of `sessions`, if only an unreaped one.
///
/// It lists the ids of all processes and makes one system call for each. It opens none of them.
pub(crate) fn groups_in(sessions: &[Pid]) -> HashSet<Pid> {
    let group_of_member = |process| {
        let session = session_of(process)?;
        sessions.iter().find(|it| it.as_raw_pid() == session)?;
        // SAFETY: the call takes and gives only an integer.
        let group = unsafe { libc::getpgid(process) };
        // It is -1 if the process has just ended.
        Pid::from_raw(group.max(0))
    };
    all().filter_map(group_of_member).collect()
}

pub(crate) fn session_of(process: libc::pid_t) -> Option<libc::pid_t> {
    // SAFETY: the call takes and gives only an integer.
    Some(unsafe { libc::getsid(process) }).filter(|session| *session >= 0)
}

#[cfg(not(target_os = "macos"))]
fn all() -> impl Iterator<Item = libc::pid_t> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

#[cfg(target_os = "macos")]
fn all() -> impl Iterator<Item = libc::pid_t> {
    // Every process id of macOS is below this.
    const MOST: usize = 100_000;

    let mut ids: Vec<libc::pid_t> = vec![0; MOST];
    let bytes = size_of_val(&ids[..]) as libc::c_int;
    // SAFETY: the buffer has that many bytes.
    let count = unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), bytes) };
    ids.truncate(usize::try_from(count).unwrap_or(0));
    ids.into_iter().filter(|id| *id > 0)
}
