//! A set of confined commands, which may signal each other and connect to each other.

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use crate::members::Members;
use crate::profile::Profile;
use crate::system;
use crate::tree::ProcessTree;

#[derive(Default)]
pub struct Sandbox {
    members: Arc<Members>,
}

impl Sandbox {
    /// Says why this system cannot confine a command, if it cannot. It is tried once.
    pub fn check() -> Result<(), &'static str> {
        system::check()
    }

    /// Likewise for a profile with [masks](Profile::masked).
    pub fn check_masks() -> Result<(), &'static str> {
        system::check_masks()
    }

    /// If any part of `profile` cannot be enforced, the program does not start.
    pub fn spawn(
        &self,
        program: &Path,
        set_up: impl FnOnce(&mut Command),
        profile: Profile,
    ) -> io::Result<ProcessTree> {
        system::spawn(program, set_up, profile, &self.members)
    }
}
