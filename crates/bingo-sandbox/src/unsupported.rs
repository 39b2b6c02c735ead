//! Systems on which no command can be confined.

use std::io;
use std::process::Command;
use std::sync::Arc;

use crate::members::Members;
use crate::profile::Profile;
use crate::tree::ProcessTree;

const WHY: &str = "bingo has a sandbox only on Linux";

pub(crate) fn spawn(_: Command, _: Profile, _: &Arc<Members>) -> io::Result<ProcessTree> {
    Err(io::Error::other(WHY))
}

pub(crate) fn check() -> Result<(), &'static str> {
    Err(WHY)
}

pub(crate) fn check_masks() -> Result<(), &'static str> {
    Err(WHY)
}
