//! The arguments of `grep`, `rg` and `diff`, which read the files under a folder that they are
//! given.

use super::programs::has_option;
use super::word::Word;

/// All the options that take a value, which may be the next word.
struct Valued {
    short: &'static str,
    long: &'static str,
    /// A long option may be cut to a prefix.
    takes_prefixes: bool,
}

const GREP: Valued = Valued {
    short: "ABCDXdefm",
    long: "after-context before-context binary-files context devices directories exclude \
           exclude-dir exclude-from file group-separator include label max-count regexp",
    takes_prefixes: true,
};
const RIPGREP: Valued = Valued {
    short: "ABCEMTdefgjmrt",
    long: "after-context before-context color colors context context-separator dfa-size-limit \
           encoding engine field-context-separator field-match-separator file generate glob \
           hostname-bin hyperlink-format iglob ignore-file max-columns max-count max-depth \
           max-filesize maxdepth path-separator pre pre-glob regex-size-limit regexp replace sort \
           sortr threads type type-add type-clear type-not",
    takes_prefixes: false,
};

impl Valued {
    /// The whole name of a long option, if it takes a value. `--binary` is an option of its own.
    fn find(&self, option: &str) -> Option<&'static str> {
        let may_be_cut = self.takes_prefixes && option != "binary";
        self.long
            .split(' ')
            .find(|name| *name == option || (may_be_cut && name.starts_with(option)))
    }
}

/// Their values are files, and not patterns or numbers.
const FILE_OPTIONS: [&str; 4] = ["f", "file", "exclude-from", "ignore-file"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Searcher {
    Grep,
    Ripgrep,
    Diff,
}

/// How far a command goes into a folder.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reach {
    /// `None` if it has no limit.
    pub(crate) depth: Option<usize>,
    pub(crate) follows_links: bool,
    pub(crate) obeys_ignore_files: bool,
    pub(crate) skipped_folders: Vec<String>,
}

pub(super) struct Search<'a> {
    pub(super) searcher: Searcher,
    /// The words that may name what it reads. The pattern is not among them.
    pub(super) operands: Vec<&'a Word>,
    /// It may search the working folder, for want of an operand.
    pub(super) searches_here: bool,
    /// `None` if it goes into no folder.
    pub(super) reach: Option<Reach>,
    /// After how many arguments more options can be added.
    pub(super) options_end: usize,
}

impl<'a> Search<'a> {
    pub(super) fn of(program: &str, arguments: &'a [Word]) -> Option<Self> {
        let texts: Vec<&str> = arguments.iter().map(AsRef::as_ref).collect();
        let has = |short, long: &[&str]| has_option(&texts, short, long);
        match program {
            "grep" | "egrep" | "fgrep" => {
                let parsed = Parsed::of(arguments, &GREP);
                let follows_links = has("R", &["dereference-recursive"]);
                let recurses = follows_links || has("rd", &["recursive", "directories"]);
                let skipped_folders = parsed.values("exclude-dir");
                let reach = Reach { follows_links, skipped_folders, ..Reach::default() };
                Some(parsed.into_search(Searcher::Grep, recurses.then_some(reach)))
            }
            "rg" => {
                let widens = has("ug", &["unrestricted", "glob", "iglob", "ignore-file"])
                    || texts.iter().any(|word| word.starts_with("--no-ignore"));
                let follows_links = has("L", &["follow"]);
                let reach =
                    Reach { follows_links, obeys_ignore_files: !widens, ..Reach::default() };
                let parsed = Parsed::of(arguments, &RIPGREP);
                let only_names = parsed.has("files");
                let mut search = parsed.into_search(Searcher::Ripgrep, Some(reach));
                search.reach.take_if(|_| only_names);
                Some(search)
            }
            "diff" => {
                let depth = (!has("r", &["recursive"])).then_some(1);
                Some(Self {
                    searcher: Searcher::Diff,
                    operands: arguments.iter().collect(),
                    searches_here: false,
                    reach: Some(Reach { depth, follows_links: true, ..Reach::default() }),
                    options_end: 0,
                })
            }
            _ => None,
        }
    }
}

#[derive(Default)]
struct Parsed<'a> {
    /// Each name without its dashes, and its value.
    options: Vec<(&'a str, &'a str)>,
    positional: Vec<&'a Word>,
    /// Values that are files, or that a wildcard may turn into several words.
    files: Vec<&'a Word>,
    options_end: usize,
}

impl<'a> Parsed<'a> {
    fn of(arguments: &'a [Word], valued: &Valued) -> Self {
        let mut parsed = Self { options_end: arguments.len(), ..Self::default() };
        let mut words = arguments.iter().enumerate();
        while let Some((at, word)) = words.next() {
            if word.text == "--" {
                parsed.options_end = at;
                parsed.positional.extend(&arguments[at + 1..]);
                break;
            }
            let (name, value) = if let Some(option) = word.text.strip_prefix("--") {
                match option.split_once('=') {
                    Some((name, value)) => (valued.find(name).unwrap_or(name), Some(value)),
                    None => valued.find(option).map_or((option, Some("")), |name| (name, None)),
                }
            } else if let Some(letters) = word.text.strip_prefix('-').filter(|it| !it.is_empty()) {
                let Some(at) = letters.find(|letter| valued.short.contains(letter)) else {
                    continue;
                };
                (&letters[at..=at], Some(&letters[at + 1..]).filter(|value| !value.is_empty()))
            } else {
                parsed.positional.push(word);
                continue;
            };
            let holder =
                if value.is_some() { Some(word) } else { words.next().map(|(_, next)| next) };
            let Some(holder) = holder else {
                // A word that is added after it would become its value.
                parsed.options_end = at;
                break;
            };
            if holder.has_wildcard || FILE_OPTIONS.contains(&name) {
                parsed.files.push(holder);
            }
            parsed.options.push((name, value.unwrap_or(&holder.text)));
        }
        parsed
    }

    fn has(&self, option: &str) -> bool {
        self.options.iter().any(|(name, _)| *name == option)
    }

    fn values(&self, option: &str) -> Vec<String> {
        let named = self.options.iter().filter(|(name, _)| *name == option);
        named.map(|(_, value)| (*value).to_owned()).collect()
    }

    fn into_search(mut self, searcher: Searcher, reach: Option<Reach>) -> Search<'a> {
        let has_pattern = !["e", "regexp", "f", "file", "files"].iter().any(|name| self.has(name));
        let searches_here = self.positional.len() <= usize::from(has_pattern)
            && (reach.is_some() || searcher == Searcher::Ripgrep);
        if has_pattern && self.positional.first().is_some_and(|pattern| pattern.is_literal()) {
            self.positional.remove(0);
        }
        let operands = [self.positional, self.files].concat();
        Search { searcher, operands, searches_here, reach, options_end: self.options_end }
    }
}
