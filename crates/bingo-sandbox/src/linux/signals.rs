//! Calls that act on another process. Its id is in a register, so it cannot change after the check.

use rustix::io::{Errno, Result};
use rustix::process::{Pid, test_kill_process_group};

use super::call::Reply;
use crate::members::Members;
use crate::processes::{groups_in, session_of};
use crate::profile::{Guard, Refusal};

/// `target` is as for `kill`: a process, the negative of a group, 0 for the caller's own, -1 for
/// all.
pub(super) fn aim(target: i32, members: &Members, guard: &dyn Guard) -> Result<Reply> {
    let is_ours = match (target, Pid::from_raw(target.saturating_abs())) {
        (_, None) => true,
        (-1, _) => false,
        (..0, Some(group)) if test_kill_process_group(group) == Err(Errno::SRCH) => {
            return Err(Errno::SRCH);
        }
        (..0, Some(group)) => groups_in(&members.sessions()).contains(&group),
        _ => {
            let session = session_of(target).ok_or(Errno::SRCH)?;
            members.sessions().iter().any(|ours| ours.as_raw_pid() == session)
        }
    };
    if is_ours {
        return Ok(Reply::Continue);
    }
    guard.refused(Refusal::Signal(target));
    Err(Errno::PERM)
}
