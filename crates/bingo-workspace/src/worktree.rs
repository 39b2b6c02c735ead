//! Git worktrees under `.bingo/worktrees`, each on a branch of its own.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::built::is_built;
use bingo_sdk::worktree::{FOLDER, containing};
use bingo_sdk::{BlobId, Code, Error, ItemId, Result};
use parking_lot::Mutex;

use crate::blocking;
use crate::checkpoint::{Change, Checkpoint, Entry, changes_between};
use crate::git::{self, Git};
use crate::history::Cause;
use crate::plan::Step;
use crate::project::{Project, Projects};
use crate::recorder::{Author, IsHidden, Recorder, named};
use crate::store::Hash;

/// In git's folder for a sub-agent's worktree: the checkpoint that its changes count from.
const BASE: &str = "bingo-base";

/// Git fails when it meets a worktree or a branch that another git is just adding or removing.
static CHANGING: Mutex<()> = Mutex::new(());

/// The folder that stands for `cwd` in the worktree `name`. A new one starts at `HEAD`.
pub fn open(projects: &Projects, cwd: &Path, name: &str) -> Result<PathBuf> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_".contains(c);
    if name.is_empty() || name.len() > 64 || !name.chars().all(is_plain) {
        let error = Error::new(Code::InvalidInput, format!("`{name:.70}` cannot name a worktree"));
        return Err(error.hint("use up to 64 letters, digits, - and _"));
    }
    let project = projects.of(cwd);
    let opened = || {
        let root = place(&project, name)?;
        // Git removes this lock once the checkout is whole. If it is there, git was killed.
        if fs::read(git::own_folder(&root).join("locked"))
            .is_ok_and(|why| why.starts_with(b"initializing"))
        {
            fs::remove_dir_all(&root)?;
        }
        if !root.join(".git").exists() {
            add(&project.git, &root, "--checkout")?;
        }
        same_folder(&project, cwd, &root)
    };
    opened().map_err(|error| {
        Error::new(Code::Config, format!("cannot use the worktree {name}: {error}"))
            .hint("a worktree needs a git repository with a commit")
    })
}

/// Makes the worktree that held `cwd` again, if it was removed for being clean. If that fails, the
/// caller finds the folder missing.
pub fn reopen(projects: &Projects, cwd: &Path) {
    if let Some((main, root)) = containing(cwd)
        && !root.exists()
        && let Some(name) = root.file_name().and_then(|name| name.to_str())
        && open(projects, main, name).is_ok()
    {
        let _ = fs::create_dir_all(cwd);
    }
}

/// Removes the worktree that holds `cwd`, unless there is work in it. Says whether it did.
pub fn remove_if_clean(projects: &Projects, cwd: &Path) -> bool {
    let Some((main, root)) = containing(cwd) else { return false };
    let project = projects.of(root);
    // What git ignores may be work too.
    let status = project.git.run(&[
        &"status",
        &"--porcelain",
        &"--ignored=matching",
        &"--untracked-files=normal",
    ]);
    let is_litter =
        |line: &str| line.strip_prefix("!! ").is_some_and(|path| is_disposable(path.as_ref()));
    status.is_ok_and(|status| String::from_utf8_lossy(&status).lines().all(is_litter))
        && !has_commits(&project.git)
        && remove(&project.git.at(main), root, true).is_ok()
}

/// A worktree with the files of `cwd`'s project as they are now. `earlier` is the folder that the
/// sub-agent had before, which it keeps.
pub(crate) fn for_child(
    projects: &Projects,
    cwd: &Path,
    earlier: Option<&Path>,
    item: ItemId,
) -> io::Result<PathBuf> {
    let parent = projects.of(cwd);
    let root = match earlier.and_then(containing) {
        Some((_, root)) => root.to_owned(),
        None => place(&parent, &format!("agent-{}", item.to_string().to_lowercase()))?,
    };
    if !git::own_folder(&root).join(BASE).exists() {
        // No merge may be half done while the files are copied.
        let _alone = parent.restoring.lock();
        // Without a base, it is what a kill left before the sub-agent began, or after its merge.
        if root.exists() {
            fs::remove_dir_all(&root)?;
        }
        add(&parent.git, &root, "--no-checkout")?;
        parent.git.at(&root).run(&[&"read-tree", &"HEAD"])?;
        parent.checkpoint()?;
        copy_files(&parent, &root)?;
        let base = projects.of(&root).head(&[])?;
        fs::write(git::own_folder(&root).join(BASE), base.to_string())?;
    }
    same_folder(&parent, cwd, &root)
}

fn copy_files(from: &Project, to: &Path) -> io::Result<()> {
    for (path, entry) in from.unignored().into_iter().filter(|(path, _)| !path.ends_with(".git")) {
        let source = from.root().join(&path);
        let target = to.join(&path);
        // A tracked file may lie in an ignored folder.
        if let Some(folder) = target.parent() {
            fs::create_dir_all(folder)?;
        }
        let copied = match entry {
            Entry::Folder { .. } => fs::create_dir_all(target),
            Entry::Link { target: link } => symlink(link, target),
            Entry::File { .. } | Entry::SkippedFile { .. } => fs::copy(source, target).map(drop),
            Entry::SkippedFolder | Entry::Elsewhere => Ok(()),
        };
        match copied {
            // It was deleted since the checkpoint.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            copied => copied?,
        }
    }
    Ok(())
}

/// Merges a sub-agent's changes into its parent's files, if `merges`. Says what became of them.
pub(crate) async fn finish(
    child: Arc<Project>,
    merges: bool,
    parent: &Arc<Recorder>,
    author: Author,
    is_hidden: IsHidden,
) -> Result<String> {
    let worktree = child.clone();
    let (changes, ignored) = blocking(move || changes(&worktree)).await?;
    let root = child.root().to_owned();
    let kept = format!("Its work is kept in {}, on the branch {}.", root.display(), branch(&root));
    let files =
        Vec::from_iter(changes.iter().filter(|it| it.is_of_a_file()).map(|it| it.path.clone()));
    if !merges && (!files.is_empty() || !ignored.is_empty()) {
        return Ok(format!("Nothing was merged. {kept} A follow-up that finishes merges it."));
    }
    // Taking back the reverse of a change makes it.
    let steps = changes.into_iter().map(|change| Step::from(change.reversed())).collect();
    let outcomes = parent.take_back(steps, author, Cause::Call).await?;
    let conflicts = Vec::from_iter(
        outcomes.into_iter().filter(|it| it.obstacle.is_some()).map(|it| it.change.path),
    );
    let merged = Vec::from_iter(files.iter().filter(|path| !conflicts.contains(path)).cloned());
    let mut report = if merged.is_empty() {
        "No file was merged.".into()
    } else {
        format!("Merged into your files: {}.", named(&merged))
    };
    let main = parent.project.git.clone();
    if !conflicts.is_empty() {
        // The folder has the work too, so a failure to commit loses nothing.
        let files = Vec::from_iter(files.into_iter().filter(|path| !is_hidden(&root.join(path))));
        let _ = blocking(move || commit(&child.git, &files)).await;
        return Ok(format!(
            "{report} Conflict, so not merged: {}. {kept} Merge those by hand.",
            named(&conflicts)
        ));
    }
    if !ignored.is_empty() {
        return Ok(format!("{report} Ignored by git, so not merged: {}. {kept}", named(&ignored)));
    }
    let has_commits = blocking(move || {
        let has_commits = has_commits(&child.git);
        // The base goes first. Otherwise, after a kill, the files that were removed so far would
        // count as the sub-agent's deletions.
        fs::remove_file(git::own_folder(child.root()).join(BASE))?;
        remove(&main, child.root(), !has_commits).map(|()| has_commits)
    });
    if has_commits.await? {
        report += &format!(" Its commits are on the branch {}.", branch(&root));
    }
    Ok(report)
}

/// What to merge, and the new paths that git ignores but that may be work.
fn changes(worktree: &Project) -> io::Result<(Vec<Change>, Vec<PathBuf>)> {
    let base = fs::read_to_string(git::own_folder(worktree.root()).join(BASE))?;
    let base = Hash::from_blob(&base.parse::<BlobId>().map_err(io::Error::other)?);
    let tree = |id| {
        Checkpoint::tree(&worktree.store, id).ok_or_else(|| {
            io::Error::other(format!(
                "the first checkpoint of {} is gone, so merge it by hand",
                worktree.root().display()
            ))
        })
    };
    let mut changes = changes_between(&tree(base)?, &tree(worktree.head(&[])?)?);
    changes.retain(|it| {
        it.path.is_relative()
            && it.path != Path::new(".git")
            && it.before != Some(Entry::SkippedFolder)
    });
    let unignored = worktree.unignored();
    let is_ignored = |it: &mut Change| {
        it.after == Some(Entry::SkippedFolder)
            || it.before.is_none() && !unignored.contains_key(&it.path)
    };
    let ignored =
        changes.extract_if(.., is_ignored).map(|it| it.path).filter(|path| !is_disposable(path));
    let ignored = ignored.collect();
    worktree.copy_from_git(&mut changes)?;
    Ok((changes, ignored))
}

/// Whether an ignored path is only what tools leave behind.
fn is_disposable(path: &Path) -> bool {
    is_built(path)
        || path.ends_with(".coverage")
        || path.extension().is_some_and(|it| it == "log" || it == "pyc")
}

/// Worktrees lie side by side, even one that is made from another.
fn place(project: &Project, name: &str) -> io::Result<PathBuf> {
    if !project.root().join(".git").exists() {
        return Err(io::Error::other("the project is not a git repository"));
    }
    let main = containing(project.root()).map_or(project.root(), |(main, _)| main);
    Ok(main.join(FOLDER).join(name))
}

fn same_folder(project: &Project, cwd: &Path, root: &Path) -> io::Result<PathBuf> {
    let folder = root.join(project.relative(cwd));
    fs::create_dir_all(&folder)?;
    folder.canonicalize()
}

fn branch(root: &Path) -> String {
    format!("worktree-{}", root.file_name().unwrap_or_default().display())
}

fn add(git: &Git, root: &Path, checkout: &str) -> io::Result<()> {
    let _alone = CHANGING.lock();
    git.run(&[&"rev-parse", &"--verify", &"HEAD"])?;
    let folder = root.parent().unwrap_or(root);
    if folder.ancestors().any(Path::is_symlink) {
        return Err(io::Error::other(format!("{} is behind a link", folder.display())));
    }
    fs::create_dir_all(folder)?;
    if folder.join(".gitignore").symlink_metadata().is_err() {
        fs::write(folder.join(".gitignore"), "*\n")?;
    }
    let branch = branch(root);
    if git.run(&[&"rev-parse", &"--verify", &format!("refs/heads/{branch}")]).is_err() {
        git.run(&[&"branch", &branch])?;
    }
    // One whose folder was deleted is still registered, and after a kill also locked.
    git.run(&[&"worktree", &"add", &"--force", &"--force", &checkout, &root, &branch]).map(drop)
}

fn remove(git: &Git, root: &Path, with_branch: bool) -> io::Result<()> {
    let _alone = CHANGING.lock();
    git.run(&[&"worktree", &"remove", &"--force", &root])?;
    if with_branch {
        git.run(&[&"branch", &"-D", &branch(root)])?;
    }
    Ok(())
}

/// Whether its `HEAD` or its branch has a commit that no other branch has. In doubt, it has.
fn has_commits(worktree: &Git) -> bool {
    let _alone = CHANGING.lock();
    let branch = branch(&worktree.folder);
    let own = worktree.run(&[
        &"rev-list",
        &"-1",
        &"HEAD",
        &branch,
        &"--not",
        &format!("--exclude={branch}"),
        &"--branches",
    ]);
    !own.is_ok_and(|own| own.is_empty())
}

fn commit(worktree: &Git, files: &[PathBuf]) -> io::Result<()> {
    for file in files {
        worktree.run(&[&"update-index", &"--add", &"--remove", &"--replace", &"--", file])?;
    }
    worktree.run(&[
        &"-c",
        &"user.name=bingo",
        &"-c",
        &"user.email=bingo@localhost",
        &"-c",
        &"commit.gpgsign=false",
        &"commit",
        &"--message",
        &"Work of a sub-agent, not merged",
    ])?;
    Ok(())
}
