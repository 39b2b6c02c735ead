//! Keeps hidden files out of the commands that find files by themselves, such as `grep -r` and
//! `git diff`. The command is told to leave them out, so that it needs no question.
//!
//! A command that would show none runs as it was written. One that cannot be told is refused.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{Effect, SessionInfo};

use super::access::Access;
use super::git::Git;
use super::shown::Shown;
use super::walk::hidden_under;
use super::{Hidden, Policy};
use crate::paths;
use crate::shell::{self, GitCall, GitCommand, Reach, Searcher, Shows, Sweep};
use crate::work::{Outcome, blocking};

const GIT_DEADLINE: Duration = Duration::from_secs(30);

/// A shell line as it may run.
pub(crate) struct Screened {
    pub(crate) line: String,
    /// Tells the model what was left out.
    pub(crate) note: Option<String>,
}

/// The hidden files that one command would show.
struct Exposure {
    files: BTreeSet<PathBuf>,
    /// The arguments that leave them out, and where in the line they go. `None` if none can.
    remedy: Option<(usize, BTreeSet<String>)>,
    /// The ordinary files that those arguments leave out too.
    namesakes: BTreeSet<PathBuf>,
}

/// What else a line does, besides showing files.
#[derive(Clone, Copy)]
struct Surroundings {
    may_change: bool,
    /// A command's output may go to a file or to another program, where a gap would do harm.
    may_keep_output: bool,
}

/// Says which files a line must not show.
#[derive(Clone)]
struct Screen {
    access: Arc<Access>,
    /// The line names these, so a secret file among them was allowed with it.
    named: Arc<BTreeSet<PathBuf>>,
}

impl Screen {
    fn hides(&self, file: &Path) -> bool {
        match self.access.hidden(file) {
            Some(Hidden::Secret) => !self.named.contains(file),
            hidden => hidden.is_some(),
        }
    }

    async fn under(&self, folders: Vec<PathBuf>, reach: Reach) -> Outcome<BTreeSet<PathBuf>> {
        let screen = self.clone();
        blocking(move |abandoned| {
            let hides = |file: &Path| screen.hides(file);
            Ok(folders.iter().flat_map(|it| hidden_under(it, &reach, hides, abandoned)).collect())
        })
        .await
    }
}

impl Policy {
    /// `source` has been allowed. It changes nothing to drop this future.
    pub(crate) async fn screen(&self, source: &str, session: &SessionInfo) -> Outcome<Screened> {
        let mut screened = Screened { line: source.to_owned(), note: None };
        let line = shell::survey(source, &session.cwd, self.home.as_deref(), false);
        if line.sweeps.is_empty() && line.gits.is_empty() {
            return Ok(screened);
        }
        let access = self.access(&session.cwd, &session.config).map_err(|it| it.explained())?;
        if !access.guards_secrets && !access.denies_reads() {
            return Ok(screened);
        }
        let read = line.effects.iter().filter_map(|effect| match effect {
            Effect::Read { path } => Some(path.clone()),
            _ => None,
        });
        let screen =
            Screen { access: access.into(), named: Arc::new(read.chain(line.named).collect()) };
        let may_change = line.effects.iter().any(Effect::changes_something);
        let writes = line.effects.iter().any(|effect| matches!(effect, Effect::Write { .. }));
        let may_keep_output = writes || (may_change && source.contains('|'));
        let around = Surroundings { may_change, may_keep_output };

        let mut exposures = Vec::new();
        for sweep in line.sweeps {
            exposures.push(self.swept(sweep, &screen).await?);
        }
        for git in line.gits.iter().filter(|git| git.call.shows() != Shows::NoContent) {
            let exposure = tokio::time::timeout(GIT_DEADLINE, self.shown(git, around, &screen));
            exposures.push(exposure.await.map_err(|_| {
                "It was not run: git took too long to list the files that it would show. Give \
                 it a path, a range or a count such as -n 20."
            })??);
        }

        let mut skipped = BTreeSet::new();
        let mut also_skipped = BTreeSet::new();
        let mut remedies = Vec::new();
        exposures.retain(|exposure| !exposure.files.is_empty());
        for Exposure { files, remedy, namesakes } in exposures {
            remedies.push(remedy.ok_or_else(|| {
                format!(
                    "It was not run: it would show {}, which may hold secrets or which a deny rule \
                     hides. Narrow it to other files, or use a plain grep or git diff, \
                     which skip them.",
                    names(&files, &session.cwd)
                )
            })?);
            skipped.extend(files);
            also_skipped.extend(namesakes);
        }
        remedies.sort();
        for (slot, arguments) in remedies.iter().rev() {
            let words: String = arguments.iter().map(|word| format!(" '{word}'")).collect();
            screened.line.insert_str(*slot, &words);
        }
        screened.note = (!skipped.is_empty()).then(|| {
            let names = names(&skipped, &session.cwd);
            format!("Skipped, as they may hold secrets or a deny rule hides them: {names}.")
        });
        if let Some(note) = screened.note.as_mut().filter(|_| !also_skipped.is_empty()) {
            let names = names(&also_skipped, &session.cwd);
            *note +=
                &format!(" Skipped for having the same name, so search them by path: {names}.");
        }
        Ok(screened)
    }

    async fn swept(&self, sweep: Sweep, screen: &Screen) -> Outcome<Exposure> {
        let Sweep { searcher, folders, mut reach, slot } = sweep;
        reach.obeys_ignore_files &= !self.env.contains_key("RIPGREP_CONFIG_PATH");
        let files = screen.under(folders.clone(), reach.clone()).await?;
        let exclusion = |file: &PathBuf| {
            let name = glob(file.file_name().unwrap_or_default().as_ref());
            // Leaving out every file called `config` would hide the project's own.
            let is_gits = |folder: &PathBuf| {
                file.strip_prefix(folder).is_ok_and(|inside| inside.iter().any(|it| it == ".git"))
            };
            let is_in_git = folders.iter().filter(|it| file.starts_with(it)).all(is_gits);
            match searcher {
                Searcher::Grep if is_in_git => "--exclude-dir=.git".into(),
                Searcher::Grep | Searcher::Diff => format!("--exclude={name}"),
                // Of its globs the last counts, and these come after the others.
                Searcher::Ripgrep if is_in_git => "--iglob=!.git".into(),
                Searcher::Ripgrep => format!("--iglob=!{name}"),
            }
        };
        let arguments: BTreeSet<_> = files.iter().map(exclusion).collect();
        let by_name = files.iter().filter(|file| !exclusion(file).ends_with(".git"));
        let namesakes = namesakes(by_name.cloned().collect(), folders, reach).await?;
        // With this set, an option that comes after an operand is taken for a file.
        let slot = slot.filter(|_| !self.env.contains_key("POSIXLY_CORRECT"));
        Ok(Exposure { files, remedy: slot.map(|slot| (slot, arguments)), namesakes })
    }

    async fn shown(
        &self,
        git: &GitCommand,
        around: Surroundings,
        screen: &Screen,
    ) -> Outcome<Exposure> {
        let call = &git.call;
        // A submodule is one name in the list, and its files may be shown with it.
        let is_wanted = |file: &Path| screen.hides(file) || file.join(".git").exists();
        let mut shown = Shown::new(Git { env: &self.env, folder: &call.folder }, call, is_wanted);
        shown.add_blobs().await;
        if !shown.files.is_empty() {
            return Ok(Exposure { files: shown.files, remedy: None, namesakes: BTreeSet::new() });
        }
        let is_exact = git.is_known && shown.add_exactly().await;
        let takes_pathspecs = matches!(call.shows(), Shows::Patches | Shows::Matches)
            && call.subcommand != "stash"
            && !self.env.contains_key("GIT_LITERAL_PATHSPECS")
            && !call.options.iter().any(|option| option == "--literal-pathspecs")
            && !call.arguments.iter().any(|word| {
                word.starts_with("-L")
                    || ["--follow", "--full-diff", "--no-index"].contains(&&**word)
            });
        let must_be_whole = (around.may_keep_output || call.has("", &["exit-code"]))
            && shown.files.iter().any(|file| screen.hides(file));
        // An earlier command of the line may change what there is to show.
        if !is_exact || (takes_pathspecs && around.may_change) {
            shown.add_all().await;
        }
        // Outside a repository, `git diff` compares any two folders.
        if !is_exact && call.subcommand == "diff" {
            let operands = call.arguments.iter().map(|word| call.folder.join(word));
            let folders = operands.filter(|it| it.is_dir() && !takes_pathspecs).collect();
            shown.files.extend(screen.under(folders, Reach::default()).await?);
        }
        let top = shown.top();
        let mut files = BTreeSet::new();
        let mut pathspecs = BTreeSet::new();
        for file in shown.files {
            let inside = if file.is_dir() {
                let reach = Reach { obeys_ignore_files: true, ..Reach::default() };
                screen.under(vec![file.clone()], reach).await?
            } else {
                BTreeSet::from([file.clone()])
            };
            if !inside.is_empty() {
                let name = glob(file.strip_prefix(top).unwrap_or(&file));
                pathspecs.insert(format!(":(top,exclude){name}"));
                files.insert(file);
            }
        }
        let mut slot = git.slot.filter(|_| takes_pathspecs && shell::git_top(top).is_some());
        if !files.is_empty() {
            pathspecs.extend(same_commits(call).iter().map(|option| option.to_string()));
            if must_be_whole || (git.is_known && self.still_shows(call, &pathspecs, screen).await) {
                slot = None;
            }
        }
        let remedy = slot.map(|slot| (slot, pathspecs));
        Ok(Exposure { files, remedy, namesakes: BTreeSet::new() })
    }

    /// Added arguments may change which commits are shown, or be taken for an option's value.
    async fn still_shows(&self, call: &GitCall, added: &BTreeSet<String>, screen: &Screen) -> bool {
        let mut call = call.clone();
        call.arguments.extend(added.iter().cloned());
        let git = Git { env: &self.env, folder: &call.folder };
        let mut shown = Shown::new(git, &call, |file: &Path| screen.hides(file));
        shown.add_exactly().await;
        !shown.files.is_empty()
    }
}

/// Once it has a pathspec, `git log` drops the commits that touch no file in it. These options
/// keep them, which is right only if the command had no path of its own.
fn same_commits(call: &GitCall) -> &'static [&'static str] {
    let is_path =
        |word: &String| word == "--" || word.contains('*') || call.folder.join(word).exists();
    let lists_commits = ["log", "show"].contains(&call.subcommand.as_str());
    if lists_commits && !call.arguments.iter().any(is_path) {
        &["--full-history", "--sparse"]
    } else {
        &[]
    }
}

/// The other files under `folders` that have the name of one of `files`.
async fn namesakes(
    files: BTreeSet<PathBuf>,
    folders: Vec<PathBuf>,
    reach: Reach,
) -> Outcome<BTreeSet<PathBuf>> {
    if files.is_empty() {
        return Ok(files);
    }
    blocking(move |abandoned| {
        let names = BTreeSet::from_iter(files.iter().map(|file| file.file_name()));
        let is_one = |file: &Path| names.contains(&file.file_name()) && !files.contains(file);
        Ok(folders.iter().flat_map(|it| hidden_under(it, &reach, is_one, abandoned)).collect())
    })
    .await
}

/// A pattern for `path` that means the same to every program, and is safe between single quotes.
fn glob(path: &Path) -> String {
    let safe = |letter: char| match letter {
        // It stands for bytes that are not UTF-8.
        char::REPLACEMENT_CHARACTER => '*',
        _ if letter.is_ascii_alphanumeric() || !letter.is_ascii() || " ./-_@+".contains(letter) => {
            letter
        }
        _ => '?',
    };
    path.to_string_lossy().chars().map(safe).collect()
}

fn names(files: &BTreeSet<PathBuf>, cwd: &Path) -> String {
    const MAX_NAMED: usize = 10;

    let named: Vec<_> = files.iter().take(MAX_NAMED).map(|file| paths::shown(cwd, file)).collect();
    match files.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
