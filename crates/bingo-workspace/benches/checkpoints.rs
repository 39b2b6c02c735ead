//! What checkpoints cost in a clean git repository, packed as a clone is.
//!
//! Run it with `cargo bench -p bingo-workspace`.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io};

use bingo_workspace::Projects;

const FILES_PER_FOLDER: usize = 20;
const COMMANDS: u32 = 50;

fn main() -> io::Result<()> {
    for files in [1000, 100_000] {
        let scratch = tempfile::tempdir()?;
        let (root, data) = (scratch.path().join("project"), scratch.path().join("data"));
        for n in 0..files {
            let folder = root.join(format!("part-{}/module-{}", n / 1000, n / FILES_PER_FOLDER));
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(format!("file-{n}.rs")), format!("// {n}\n").repeat(100))?;
        }
        shell(
            &root,
            "git init -q; git add .; \
             git -c gc.auto=0 -c user.name=a -c user.email=a@a commit -qm a; git gc -q; sync",
        )?;

        let projects = Projects::new(&data, 2 << 30, true, [].into());
        let project = projects.of(&root);
        let first = timed(1, || project.checkpoint())?;
        let disk = shell(&data, "du -sk . | cut -f1")?;
        project.checkpoint()?;
        // A call takes one checkpoint before it runs, and one after.
        let idle = timed(COMMANDS, || project.checkpoint().and(project.checkpoint()))?;
        let mut edits = 0;
        let edit = timed(COMMANDS, || {
            edits += 1;
            project.checkpoint()?;
            fs::write(root.join("part-0/module-0/file-0.rs"), edits.to_string())?;
            project.checkpoint()
        })?;
        println!(
            "{files} files: first {first:.1?} and {} KiB; \
             no change {idle:.1?}; one change {edit:.1?}",
            disk.trim()
        );
    }
    Ok(())
}

fn timed(times: u32, mut work: impl FnMut() -> io::Result<()>) -> io::Result<Duration> {
    let start = Instant::now();
    (0..times).try_for_each(|_| work())?;
    Ok(start.elapsed() / times)
}

fn shell(folder: &Path, line: &str) -> io::Result<String> {
    let output = Command::new("sh").args(["-ec", line]).current_dir(folder).output()?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
