//! A session with its checkpoints, which every later bingo must be able to rewind.
//!
//! Its one command deleted a script, a link and a file of several chunks, changed a file and made one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::moved;
use crate::support::{Run, Sandbox};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/golden/checkpoints-1");

/// A line's checksum covers the path that it was written with.
fn without_checksum(line: &str) -> String {
    let mut frame: Value = serde_json::from_str(line).unwrap();
    frame.as_object_mut().unwrap().remove("check");
    format!("{frame}\n")
}

#[test]
fn checkpoints_of_version_1_restore_every_kind_of_file() {
    let sandbox = Sandbox::new();
    let mut copy = Command::new("cp");
    copy.args(["-R", &format!("{FOLDER}/.")]).arg(&sandbox.bingo_home).ran().exits(0);
    sandbox.run(&["sessions", "verify"]).exits(0);

    let id = sandbox.sessions().remove(0);
    let journal = sandbox.journal_path(id);
    let lines = moved(&sandbox, &sandbox.read(&journal));
    sandbox.write(journal, String::from_iter(lines.lines().map(without_checksum)));
    sandbox.write(sandbox.root.join("replies.json"), r#"[{"text": "Done."}]"#);
    sandbox.write("notes.md", "changed\n");
    let made = sandbox.write("made.txt", "new\n");

    sandbox.run(&["-p", "--continue", "/rewind"]).exits(0);
    assert_eq!(sandbox.read("notes.md"), "加法\n");
    assert_eq!(sandbox.read("long.txt"), "a long file\n".repeat(30_000));
    assert_eq!(sandbox.read("src/sum.sh"), "echo $(($1 - $2))\n");
    let script = fs::metadata(sandbox.project.join("src/sum.sh")).unwrap();
    assert_eq!(script.permissions().mode() & 0o777, 0o755);
    assert_eq!(fs::read_link(sandbox.project.join("sum")).unwrap(), Path::new("src/sum.sh"));
    assert!(!made.exists());
}
