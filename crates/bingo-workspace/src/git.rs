//! What is asked of git. No command here runs a hook or fetches anything.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// With a smaller git index, files are copied into the store instead of being left to git. That is
/// cheap for so few, and the copies survive `rm -rf .git`.
const LEAST_INDEX_BYTES: u64 = 200_000;

#[derive(Clone)]
pub(crate) struct Git {
    pub(crate) folder: PathBuf,
    pub(crate) env: BTreeMap<String, String>,
}

/// A file as the index last saw it, when it held exactly this blob.
pub(crate) struct Tracked {
    pub(crate) blob: Box<str>,
    changed: (i64, i64),
    len: u64,
}

impl Tracked {
    pub(crate) fn is_unchanged(&self, file: &Metadata) -> bool {
        (self.changed, self.len) == ((file.ctime(), file.ctime_nsec()), file.len())
    }
}

impl Git {
    pub(crate) fn at(&self, folder: &Path) -> Self {
        Self { folder: folder.into(), env: self.env.clone() }
    }

    fn command(&self) -> Command {
        let mut git = Command::new("git");
        // The project must not supply its own `git`, and no `GIT_` variable may point git at
        // another repository.
        let path = self.env.get("PATH").map_or("/usr/bin:/bin", String::as_str);
        let path = Vec::from_iter(bingo_sdk::shell::program_folders(path, &self.folder)).join(":");
        let env = self
            .env
            .iter()
            .filter(|(name, _)| !name.starts_with("GIT_") || name.starts_with("GIT_CONFIG_"));
        git.current_dir(&self.folder)
            .env_clear()
            .envs(env)
            .env("PATH", path)
            .env("GIT_NO_LAZY_FETCH", "1");
        git.args([
            "-c",
            "core.fsmonitor=false",
            "-c",
            "core.hooksPath=/dev/null",
            "--no-optional-locks",
        ]);
        git
    }

    pub(crate) fn run(&self, arguments: &[&dyn AsRef<OsStr>]) -> io::Result<Vec<u8>> {
        let output = self.command().args(arguments).output();
        let output =
            output.map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(io::Error::other(format!("git: {}", String::from_utf8_lossy(&output.stderr).trim())))
    }

    /// The files of a large repository whose content git has, byte for byte.
    pub(crate) fn tracked(&self) -> HashMap<PathBuf, Tracked> {
        let index = fs::metadata(own_folder(&self.folder).join("index"));
        let Some(index) = index.ok().filter(|index| index.len() >= LEAST_INDEX_BYTES) else {
            return HashMap::new();
        };
        let listing = self.run(&[&"ls-files", &"--stage", &"--debug", &"-z"]).unwrap_or_default();
        let mut rest = &listing[..];
        let mut files = Vec::from_iter(std::iter::from_fn(|| index_entry(&mut rest)));
        // One that changed in the same tick as the index may have changed again unnoticed.
        files.retain(|(_, file)| file.changed < (index.mtime(), index.mtime_nsec()));
        // A filter or a change of line ends gives a blob of another size.
        let mut sizes = Vec::new();
        let blobs = files.iter().map(|(_, file)| &*file.blob);
        let _ = self.cat_file("--batch-check=%(objectsize)", blobs, |output| {
            sizes.extend(output.lines().map(|line| line.ok()?.parse::<u64>().ok()));
            Ok(())
        });
        files
            .into_iter()
            .zip(sizes)
            .filter(|((_, file), size)| *size == Some(file.len))
            .map(|(file, _)| file)
            .collect()
    }

    /// The files that git tracks although an ignore rule matches them, and the folders above them.
    pub(crate) fn tracked_though_ignored(&self) -> HashSet<PathBuf> {
        if !self.folder.join(".git").exists() {
            return HashSet::new();
        }
        let listing = self
            .run(&[&"ls-files", &"--cached", &"--ignored", &"--exclude-standard", &"-z"])
            .unwrap_or_default();
        let files = listing.split(|byte| *byte == 0).map(|name| Path::new(OsStr::from_bytes(name)));
        files.flat_map(Path::ancestors).map(Path::to_owned).collect()
    }

    /// Gives `take` the content of each blob in turn, or nothing for one that is gone.
    pub(crate) fn read_blobs(
        &self,
        blobs: &[Box<str>],
        mut take: impl FnMut(Option<&[u8]>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.cat_file("--batch=%(objectsize)", blobs.iter().map(|blob| &**blob), |output| {
            for _ in blobs {
                let mut header = String::new();
                output.read_line(&mut header)?;
                let Ok(size) = header.trim().parse::<usize>() else {
                    take(None)?;
                    continue;
                };
                let mut content = vec![0; size + "\n".len()];
                output.read_exact(&mut content)?;
                take(Some(&content[..size]))?;
            }
            Ok(())
        })
    }

    fn cat_file<'a>(
        &self,
        format: &str,
        blobs: impl Iterator<Item = &'a str>,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<()>,
    ) -> io::Result<()> {
        let names = String::from_iter(blobs.flat_map(|blob| [blob, "\n"]));
        let mut git = self.command();
        git.args(["cat-file", "--buffer", format]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut git = git.stderr(Stdio::null()).spawn()?;
        let (Some(mut input), Some(output)) = (git.stdin.take(), git.stdout.take()) else {
            return Ok(());
        };
        let result = std::thread::scope(|scope| {
            scope.spawn(move || input.write_all(names.as_bytes()));
            read(&mut BufReader::new(output))
        });
        git.wait().and(result)
    }
}

/// Reads `MODE BLOB STAGE\tPATH\0` and the five lines of details after it.
fn index_entry(rest: &mut &[u8]) -> Option<(PathBuf, Tracked)> {
    let mut head = Vec::new();
    rest.read_until(0, &mut head).ok()?;
    let tab = head.iter().position(|byte| *byte == b'\t')?;
    let blob = str::from_utf8(&head[..tab]).ok()?.split(' ').nth(1)?.into();
    let path = OsStr::from_bytes(head.get(tab + 1..head.len() - 1)?).into();
    let mut details = String::new();
    for _ in 0..5 {
        rest.read_line(&mut details).ok()?;
    }
    let field = |name| details.split_once(name)?.1.split_whitespace().next();
    let (seconds, nanos) = field("ctime:")?.split_once(':')?;
    let changed = (seconds.parse().ok()?, nanos.parse().ok()?);
    let len = field("size:")?.parse().ok()?;
    Some((path, Tracked { blob, changed, len }))
}

/// Where git keeps what belongs to this work tree alone. In a linked one, `.git` names it.
pub(crate) fn own_folder(root: &Path) -> PathBuf {
    let git = root.join(".git");
    if git.is_file()
        && let Ok(pointer) = fs::read_to_string(&git)
    {
        return root.join(pointer.trim_start_matches("gitdir:").trim());
    }
    git
}

pub(crate) fn common_folder(root: &Path) -> PathBuf {
    let own = own_folder(root);
    own.join(fs::read_to_string(own.join("commondir")).unwrap_or_default().trim())
}

/// A place in the log of `HEAD`, for [`commits_since`].
pub(crate) fn log_position(root: &Path) -> u64 {
    fs::metadata(own_folder(root).join("logs/HEAD")).map_or(0, |log| log.len())
}

/// The short id and the subject of each commit that `HEAD`'s log has after `position`.
pub(crate) fn commits_since(root: &Path, position: u64) -> Vec<String> {
    let mut log = Vec::new();
    if let Ok(mut file) = fs::File::open(own_folder(root).join("logs/HEAD")) {
        let _ = file.seek(SeekFrom::Start(position)).and_then(|_| file.read_to_end(&mut log));
    }
    commits_in(&String::from_utf8_lossy(&log))
}

fn commits_in(log: &str) -> Vec<String> {
    let commit = |line: &str| {
        let (_, subject) = line.split_once("\tcommit")?.1.split_once(": ")?;
        Some(format!("{:.7} {subject:.80}", line.split(' ').nth(1)?))
    };
    log.lines().filter_map(commit).collect()
}

#[cfg(test)]
mod tests {
    use bingo_sdk::testing::fuzz;

    use super::*;

    /// One entry of `git ls-files --stage --debug -z`.
    fn listed(path: &str) -> String {
        format!(
            "100644 e69de29 0\t{path}\0  ctime: 17:5\n  mtime: 17:4\n  dev: 1\tino: 2\n  \
             uid: 0\tgid: 0\n  size: 9\tflags: 0\n"
        )
    }

    #[test]
    fn fuzz_the_index_listing() {
        let corpus = [listed("src/main.rs") + &listed("a\tb\nsize: 1"), listed("日本.md")];
        fuzz(&corpus, |case| {
            // Any name that git can list is read back whole, whatever follows its entry.
            let name = case.text().replace('\0', "");
            let listing = [listed(&name).as_bytes(), case.bytes.as_slice()].concat();
            let mut rest = listing.as_slice();
            let (path, file) = index_entry(&mut rest).unwrap();
            assert_eq!(path.as_os_str(), name.as_str());
            assert_eq!((&*file.blob, file.changed, file.len), ("e69de29", (17, 5), 9));
            assert_eq!(rest, case.bytes.as_slice());
            while let Some((path, _)) = index_entry(&mut rest) {
                assert!(!path.as_os_str().as_bytes().contains(&0));
            }
        });
    }

    #[test]
    fn fuzz_the_log_of_head() {
        let corpus = [
            "00000000 4b825dc6 A <a@b> 17 +0000\tcommit (initial): Begin\n\
             4b825dc6 e69de29b A <a@b> 18 +0000\tcommit: Mend: the café\n",
            "e69de29b 4b825dc6 A <a@b> 19 +0000\treset: moving to HEAD~\n",
        ];
        assert_eq!(commits_in(&corpus.concat()), ["4b825dc Begin", "e69de29 Mend: the café"]);
        fuzz(&corpus, |case| {
            let log = case.text();
            let commits = commits_in(&log);
            assert!(commits.len() <= log.matches("\tcommit").count());
            assert!(commits.iter().all(|it| it.chars().count() <= 88 && !it.contains('\n')));
        });
    }
}
