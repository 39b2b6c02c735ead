//! What watching for changes adds to one shell command, in a small work tree and in a huge one.

#![allow(clippy::unwrap_used, reason = "a benchmark may panic")]

#[path = "../src"]
#[allow(dead_code, unused_imports, reason = "its tests are compiled here, without a harness")]
mod rules {
    pub(super) mod worktree;
}

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use bingo_sdk::Proposal;
use bingo_sdk::testing::FakeToolContext;
use serde_json::Value;

use self::rules::worktree::Watcher;

const IGNORED: &str = "/target\nnode_modules/\n__pycache__/\n*.py[cod]\n*.log\n*.o\n.env\n.env.*\n\
                       dist/\ncoverage/\n.DS_Store\n*~\n**/*.rs.bk\n";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    for (files, rounds) in [(1_000, 200), (100_000, 20)] {
        let tree = tempfile::tempdir().unwrap();
        fill(tree.path(), files);
        let session = FakeToolContext::new(tree.path()).session;
        let call = Proposal::new(session, "bash", Value::Null, Vec::new());
        let (watcher, edited) = (Watcher::default(), tree.path().join("edited.rs"));
        let mut times = Vec::new();
        for round in 0..rounds {
            let start = Instant::now();
            let watch = watcher.watch(&call).await.unwrap();
            let before = start.elapsed();
            fs::write(&edited, format!("{round:04}")).unwrap();
            let start = Instant::now();
            let changes = watch.await;
            times.push(before + start.elapsed());
            assert_eq!(changes.changed, std::slice::from_ref(&edited));
        }
        let first = times[0];
        times.sort();
        let (median, p95) = (times[rounds / 2], times[rounds * 95 / 100]);
        println!("{files} files: median {median:.2?}, p95 {p95:.2?}, first {first:.2?}");
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        if let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
            println!("  peak memory of the process: {}", peak.trim());
        }
    }
}

/// Ten files a folder, two folders deep.
fn fill(root: &Path, files: usize) {
    fs::create_dir(root.join(".git")).unwrap();
    fs::write(root.join(".gitignore"), IGNORED).unwrap();
    for file in 0..files {
        let folder = root.join(format!("crate{}/module{}", file / 200, file / 10));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("file{file}.rs")), "fn main() {}\n").unwrap();
    }
    // A tree is older than the command that runs in it.
    std::thread::sleep(Duration::from_millis(50));
}
