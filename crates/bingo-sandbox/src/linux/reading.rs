//! The Landlock ruleset. It grants no write but to devices, so any other needs the supervisor.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

/// The first that covers truncation. Nothing of a later one is used, so all systems act alike.
const VERSION: ABI = ABI::V3;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

pub(super) fn ruleset(
    readable: &[PathBuf],
    unreadable: &[PathBuf],
    socket_folders: &[PathBuf],
) -> io::Result<OwnedFd> {
    let build = || -> Result<RulesetCreated, RulesetError> {
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let mut ruleset = strict.handle_access(AccessFs::from_all(VERSION))?.create()?;
        for path in readable {
            grant_reading(&mut ruleset, path, unreadable)?;
        }
        for folder in socket_folders {
            grant(&mut ruleset, folder, AccessFs::MakeSock.into())?;
        }
        for device in DEVICES {
            grant(&mut ruleset, device.as_ref(), AccessFs::from_file(VERSION))?;
        }
        Ok(ruleset)
    };
    Option::from(build().map_err(io::Error::other)?).ok_or(io::ErrorKind::Unsupported.into())
}

/// Landlock can take nothing away, so a folder that holds an exception is granted piece by piece.
fn grant_reading(
    ruleset: &mut RulesetCreated,
    path: &Path,
    unreadable: &[PathBuf],
) -> Result<(), RulesetError> {
    if !unreadable.iter().any(|it| it.starts_with(path)) {
        return grant(ruleset, path, AccessFs::from_read(VERSION));
    }
    if unreadable.iter().any(|it| it == path) {
        return Ok(());
    }
    for entry in path.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            grant_reading(ruleset, &entry.path(), unreadable)?;
        }
    }
    Ok(())
}

/// What is not there gets nothing, and nor does a link that a command may have left in its place.
fn grant(
    ruleset: &mut RulesetCreated,
    path: &Path,
    access: BitFlags<AccessFs>,
) -> Result<(), RulesetError> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let Ok(place) = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) else {
        return Ok(());
    };
    // This drops the rights of a folder where `path` is a file.
    let rule = PathBeneath::new(place, access).set_compatibility(CompatLevel::BestEffort);
    ruleset.set_compatibility(CompatLevel::BestEffort).add_rule(rule).map(drop)
}
