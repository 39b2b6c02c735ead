//! `bingo demo`: a scripted model fixes a bug through the real kernel, tools and store.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bingo_sdk::{
    Code, Error, Frame, Input, Mode, OpenOptions, Origin, Result, Selector, Spec, Store,
};
use bingo_store::FileStore;
use bingo_surface_print::{Ending, Format, Job};
use futures::{TryStreamExt, stream};
use tokio::io::{sink, stdout};

use super::print::finish;
use super::{io_failure, say, signals};
use crate::places::shell_word;
use crate::{Environment, Options, host};

const FILES: [(&str, &str); 3] = [
    ("project/sum.sh", include_str!("demo/sum.sh")),
    ("project/test.sh", include_str!("demo/test.sh")),
    ("script.json", include_str!("demo/script.json")),
];

pub(super) async fn run(env: &Environment) -> Result<Ending> {
    let root = lay_out().map_err(|error| {
        io_failure("make the demo's folder", &error).hint("set TMPDIR to a folder you can write to")
    })?;
    let (home, cwd) = (root.join("bingo"), root.join("project"));
    say(&format!(
        "The model in this demo is scripted: it replays {}.\n\
         The kernel, the tools, the permission checks and the journal are real.\n",
        root.join("script.json").display()
    ))?;

    let host = host(options(env, &home, &root))?;
    let selector = Selector::Create { spec: Spec { cwd, ..Spec::default() } };
    let input = Some(Input::text("Fix the failing test."));
    // The steps are printed from the journal below, so this output is not wanted.
    let job = Job::new(selector, OpenOptions::new(Origin::user("demo")), input, Format::Json);
    let ending = finish(&*host, job, sink(), signals::listen()?).await?;
    let store = FileStore::new(home.clone(), false);
    let Some(listing) = store.list().await?.pop() else { return Ok(ending) };
    let session = listing.summary.id;
    let frames: Vec<_> = store.read(session, 0).try_collect().await?;
    let passed = last_call_succeeded(&frames);
    bingo_surface_print::log(stream::iter(frames.into_iter().map(Ok)), &[], Format::Text, stdout())
        .await?;
    if ending != Ending::Done {
        return Ok(ending);
    }
    if !passed {
        return Err(Error::new(Code::Io, "the demo's test did not pass, whatever the script says")
            .hint("the steps above say why; the demo needs bash and sh on PATH"));
    }

    let bingo = std::env::current_exe().map_or("bingo".into(), |exe| shell_word(&exe));
    say(&format!(
        "\nThose steps were read back from the session's journal. Read it again, or as frames:\n\n  \
         {log}\n  {log} --output-format json\n\n\
         To use a real model, set its key and give it a task in a project of yours:\n\n  \
         export ANTHROPIC_API_KEY=...   # or OPENAI_API_KEY, GEMINI_API_KEY, ...\n  \
         {bingo} \"fix the failing test\"",
        log = format_args!("BINGO_HOME={} {bingo} log {session}", shell_word(&home)),
    ))?;
    Ok(ending)
}

/// The folder is kept, so that its journal can be read afterwards.
fn lay_out() -> io::Result<PathBuf> {
    let root = tempfile::Builder::new().prefix("bingo-demo-").tempdir()?.keep().canonicalize()?;
    // Marks the project's root, so that no config or `AGENTS.md` above it is read.
    fs::create_dir_all(root.join("project/.git"))?;
    FILES.iter().try_for_each(|(name, text)| fs::write(root.join(name), text))?;
    Ok(root)
}

/// Of the user's environment, only `PATH` is kept.
fn options(env: &Environment, home: &Path, root: &Path) -> Options {
    let mut env = env.clone();
    env.retain(|name, _| name == "PATH");
    env.insert("BINGO_HOME".into(), home.display().to_string());
    let mut options = Options::new(env, root.to_owned());
    options.session.model = Some("script/script.json".into());
    options.session.mode = Some(Mode::Edits);
    options.session.allow = Some(vec!["bash(sh test.sh)".into()]);
    options
}

fn last_call_succeeded(frames: &[Frame]) -> bool {
    let last = frames.iter().rev().find_map(|frame| frame.event.item()?.call()?.output.as_ref());
    last.is_some_and(|output| !output.is_error)
}
