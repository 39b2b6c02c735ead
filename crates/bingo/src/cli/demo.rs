//! `bingo demo`: a scripted model fixes a bug in the sandbox, is killed, finishes, and is rewound.
//!
//! Each step is a real run of this program, so what it shows is what a user would see.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bingo_sdk::{Code, Error, Result};
use bingo_surface_print::Ending;

use super::{io_failure, say};
use crate::Environment;
use crate::places::shell_word;

const SCRIPT: &str = "script.json";
const FILES: [(&str, &str); 4] = [
    ("project/sum.sh", include_str!("demo/sum.sh")),
    ("project/test.sh", include_str!("demo/test.sh")),
    (SCRIPT, include_str!("demo/before.json")),
    // On a system with no sandbox, the test would otherwise ask.
    ("bingo/config.toml", "permissions.allow = ['bash(sh test.sh)']\n"),
];

struct Demo {
    program: PathBuf,
    root: PathBuf,
    /// Of the user's environment, only this is kept.
    path: String,
}

pub(super) fn run(env: &Environment) -> Result<Ending> {
    let demo = Demo::new(env).map_err(|error| {
        io_failure("make the demo's folder", &error).hint("set TMPDIR to a folder you can write to")
    })?;
    say("The model in this demo is scripted. The sandbox, the kill and the rewind are real.")?;

    say(
        "\n1. bingo gets a goal. In `auto` it asks nothing, and cannot write outside the project.",
    )?;
    let task = ["-p", "--permission-mode", "auto", "--until", "sh test.sh", "Fix the failing test"];
    demo.step(&task, Some("read sum.sh"))?;

    say("\n2. That was a kill -9, in the middle of the work. The goal goes on where it was.")?;
    fs::write(demo.root.join(SCRIPT), include_str!("demo/after.json"))
        .map_err(|error| io_failure("write the demo's script", &error))?;
    demo.step(&["-p", "--continue"], None)?;

    say("\n3. You look at the change, and take it back.")?;
    demo.step(&["-p", "--continue", "/diff"], None)?;
    demo.step(&["-p", "--continue", "/rewind 1 files"], None)?;

    let bingo = shell_word(&demo.program);
    say(&format!(
        "\nEvery step is in the session's journal:\n\n  \
         cd {project} && BINGO_HOME={home} {bingo} log\n\n\
         To use a real model, sign in and start bingo in a project of yours:\n\n  \
         {bingo} login\n  {bingo}",
        project = shell_word(&demo.root.join("project")),
        home = shell_word(&demo.root.join("bingo")),
    ))?;
    Ok(Ending::Done)
}

impl Demo {
    /// The folder is kept, so that its journal can be read afterwards.
    fn new(env: &Environment) -> io::Result<Self> {
        let root =
            tempfile::Builder::new().prefix("bingo-demo-").tempdir()?.keep().canonicalize()?;
        // Marks the project's root, so that no config or `AGENTS.md` above it is read.
        fs::create_dir_all(root.join("project/.git"))?;
        fs::create_dir(root.join("bingo"))?;
        FILES.iter().try_for_each(|(name, text)| fs::write(root.join(name), text))?;
        let path = env.get("PATH").cloned().unwrap_or_default();
        Ok(Self { program: std::env::current_exe()?, root, path })
    }

    /// Shows a command and its output. With `kill_after`, it is killed at the line that starts so.
    fn step(&self, words: &[&str], kill_after: Option<&str>) -> Result<()> {
        let shown = Vec::from_iter(words.iter().map(|word| shell_word(Path::new(word))));
        say(&format!("\n   $ bingo {}", shown.join(" ")))?;
        let failed = |error| io_failure("run a step of the demo", &error);
        let (output, writer) = io::pipe().map_err(failed)?;
        let mut child = Command::new(&self.program)
            .args(words)
            .current_dir(self.root.join("project"))
            .env_clear()
            .env("PATH", &self.path)
            .env("BINGO_HOME", self.root.join("bingo"))
            .env("BINGO_MODEL", format!("script/{}", self.root.join(SCRIPT).display()))
            .stdin(Stdio::null())
            .stdout(writer.try_clone().map_err(failed)?)
            .stderr(writer)
            .spawn()
            .map_err(failed)?;
        for line in BufReader::new(output).lines().map_while(io::Result::ok) {
            let said = say(format!("   {line}").trim_end());
            if said.is_err() || kill_after.is_some_and(|start| line.starts_with(start)) {
                child.kill().and_then(|()| child.wait()).map_err(failed)?;
                return said;
            }
        }
        if child.wait().map_err(failed)?.success() {
            return Ok(());
        }
        Err(Error::new(Code::Io, "a step of the demo failed")
            .hint("the lines above say why; the demo needs bash and sh on PATH"))
    }
}
