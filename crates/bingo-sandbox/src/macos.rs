//! Confinement by `sandbox-exec`. Its profile is fixed at the start, so it goes by the guard's
//! [`Outline`].

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use crate::members::Members;
use crate::profile::{Outline, Profile, WriteRule};
use crate::tree::ProcessTree;

const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Of the rules that match, the last decides. Most system services could start a program outside.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.trustd.agent"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow network-bind network-inbound (local ip "localhost:*"))
"#;

pub(crate) fn spawn(
    program: &Path,
    set_up: impl FnOnce(&mut Command),
    profile: Profile,
    members: &Arc<Members>,
) -> io::Result<ProcessTree> {
    let mut command = Command::new(PROGRAM);
    command.args(arguments(&profile, &profile.guard.outline())).arg(program);
    set_up(&mut command);
    ProcessTree::spawn(command).inspect(|tree| members.add(&tree.sessions))
}

pub(crate) fn check() -> Result<(), &'static str> {
    static WORKS: OnceLock<bool> = OnceLock::new();
    let probe = || {
        let mut command = Command::new(PROGRAM);
        command
            .args(["-p", &format!("{BASE}(allow file-read*)"), "/bin/sh", "-c", ":"])
            .env_clear();
        command.stderr(Stdio::null()).status().is_ok_and(|status| status.success())
    };
    if *WORKS.get_or_init(probe) { Ok(()) } else { Err("sandbox-exec does not work here") }
}

pub(crate) fn check_masks() -> Result<(), &'static str> {
    check()
}

/// Paths are parameters, so that none can be taken for a part of the profile.
fn arguments(profile: &Profile, outline: &Outline) -> Vec<OsString> {
    let mut text = BASE.to_owned();
    let mut arguments = Vec::new();
    let mut parameter = |path: &Path| {
        let name = format!("P{}", arguments.len());
        arguments.push(OsString::from_iter([format!("-D{name}=").as_ref(), path.as_os_str()]));
        format!(r#"(param "{name}")"#)
    };
    let readable = profile.readable.iter().map(|path| (path, "allow"));
    let mut reads =
        Vec::from_iter(profile.unreadable.iter().map(|path| (path, "deny")).chain(readable));
    // Sorted, a path comes after the folders that hold it, and so overrides their rules.
    reads.sort_by_key(|(path, _)| *path);
    for (path, verb) in reads.into_iter().chain(profile.masked.iter().map(|path| (path, "deny"))) {
        text += &format!("({verb} file-read-data (subpath {}))\n", parameter(path));
    }
    for WriteRule { allows, folder, name } in &outline.writes {
        let verb = if *allows { "allow" } else { "deny" };
        let folder = parameter(folder);
        let filter = match name {
            Some(name) => format!(
                r#"(regex (string-append "^" (regex-quote {folder}) "/(.*/)?{}(/|$)"))"#,
                in_any_case(name)
            ),
            None => format!("(subpath {folder})"),
        };
        text += &format!("({verb} file-write* {filter})\n");
    }
    for port in &outline.ports {
        text += &format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n");
    }
    arguments.extend(["-p".into(), text.into()]);
    arguments
}

fn in_any_case(name: &str) -> String {
    name.chars()
        .map(|it| format!("[{}{}]", it.to_ascii_lowercase(), it.to_ascii_uppercase()))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use super::*;
    use crate::{Guard, Refusal};

    impl Guard for () {
        fn may_write(&self, _: &Path) -> bool {
            false
        }

        fn may_connect(&self, _: SocketAddr) -> bool {
            false
        }

        fn refused(&self, _: Refusal) {}

        fn outline(&self) -> Outline {
            let rule = |allows, name| WriteRule { allows, folder: "/h/a\")".into(), name };
            Outline { writes: vec![rule(true, None), rule(false, Some(".git"))], ports: vec![81] }
        }
    }

    #[test]
    fn paths_are_parameters_and_an_exception_comes_after_its_folder() {
        let profile = Profile {
            readable: vec!["/h/a\")".into()],
            unreadable: vec!["/h".into()],
            masked: Vec::new(),
            socket_folders: Vec::new(),
            guard: Arc::new(()),
        };
        let arguments = arguments(&profile, &().outline());
        assert_eq!(arguments[..2], ["-DP0=/h", "-DP1=/h/a\")"]);
        let rules = r#"(deny file-read-data (subpath (param "P0")))
(allow file-read-data (subpath (param "P1")))
(allow file-write* (subpath (param "P2")))
(deny file-write* (regex (string-append "^" (regex-quote (param "P3")) "/(.*/)?[..][gG][iI][tT](/|$)")))
(allow network-outbound (remote tcp "localhost:81"))
"#;
        assert_eq!(arguments[5], *format!("{BASE}{rules}"));
    }
}
