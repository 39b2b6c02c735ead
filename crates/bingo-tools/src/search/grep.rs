//! `grep`: lines by regular expression.

use std::fs::File;
use std::io::{self, Read};

use bingo_sdk::{CallKind, Effect, ItemId, Label, SessionInfo, ToolContext, ToolOutput, TypedTool};
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{Findings, Reason, Searcher};
use crate::work::{Outcome, blocking, until_cancelled};
use crate::{outputs, sniff};

/// A file with a longer line counts as unreadable.
const MAX_LINE: usize = 64 << 20;
/// A whole line must be in memory, so files larger than this are searched one at a time.
const LARGE_FILE: u64 = 4 << 20;
/// How many bytes of a line are shown.
const EXCERPT: usize = 400;
const MAX_CONTEXT: usize = 20;

pub(crate) struct Grep(pub(crate) Searcher);

/// Search files by ripgrep regex. Like glob, it obeys .gitignore.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: Option<bool>,
    context: Option<usize>,
    files_only: Option<bool>,
}

impl TypedTool for Grep {
    const NAME: &str = "grep";
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        Label::new(CallKind::Search, input.pattern)
    }

    fn effects(&self, input: Input, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        if input.path.as_deref().is_some_and(ItemId::is_output_path) {
            return Ok(Vec::new());
        }
        self.0.effects(session, input.path.as_deref(), input.glob.as_deref())
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        if let Some(path) = input.path.clone().filter(|path| ItemId::is_output_path(path)) {
            let text = outputs::load(&path, context).await?.text;
            let work = blocking(move |abandoned| {
                Query::new(&input, abandoned.clone())?.search_output(&path, &text)
            });
            return until_cancelled(context, work).await;
        }
        let cwd = &context.session().cwd;
        let scope = self.0.scope(cwd, input.path.as_deref(), input.glob.as_deref())?;
        let prepare = move |abandoned: &CancellationToken| {
            let mut query = Query::new(&input, abandoned.clone())?;
            Ok(move |entry: &DirEntry, name: &str, found: &mut Findings| {
                query.visit(entry, name, found)
            })
        };
        self.0.search(scope, context, prepare).await
    }
}

struct Query {
    matcher: RegexMatcher,
    is_ascii: bool,
    files_only: bool,
    /// Its buffer grows to the longest line that it has met.
    searcher: grep_searcher::Searcher,
    abandoned: CancellationToken,
}

impl Query {
    fn new(input: &Input, abandoned: CancellationToken) -> Outcome<Self> {
        let files_only = input.files_only == Some(true);
        let around = if files_only { 0 } else { input.context.unwrap_or(0).min(MAX_CONTEXT) };
        let searcher = SearcherBuilder::new()
            .line_terminator(LineTerminator::crlf())
            .heap_limit(Some(MAX_LINE))
            .before_context(around)
            .after_context(around)
            .build();
        let matcher = compile(&input.pattern, input.ignore_case)?;
        Ok(Self { matcher, is_ascii: input.pattern.is_ascii(), files_only, searcher, abandoned })
    }

    fn search_output(&mut self, name: &str, text: &[u8]) -> Outcome {
        let mut found = Findings::default();
        let hits = Hits {
            matcher: &self.matcher,
            name,
            files_only: self.files_only,
            found: &mut found,
            is_lossy: false,
            with_lf: None,
        };
        self.searcher
            .search_slice(&self.matcher, text, hits)
            .map_err(|error| format!("Cannot search {name}: {error}."))?;
        Ok(ToolOutput::text(found.into_text(false)).into())
    }

    fn visit(&mut self, entry: &DirEntry, name: &str, found: &mut Findings) {
        let remark = match entry.file_type() {
            Some(kind) if kind.is_file() => {
                self.search_file(entry, name, found).unwrap_or(Some(Reason::Unreadable))
            }
            // A link to a folder has been noted by the walk.
            _ if entry.path().is_dir() => None,
            // A link may lead out of what was judged, and opening a pipe would wait for ever.
            _ if entry.path_is_symlink() => Some(Reason::Link),
            _ => Some(Reason::Special),
        };
        if let Some(reason) = remark {
            found.skipped.add(reason, name);
        }
    }

    /// Gives the reason why a match could have been missed, if there is one.
    fn search_file(
        &mut self,
        entry: &DirEntry,
        name: &str,
        found: &mut Findings,
    ) -> io::Result<Option<Reason>> {
        static LARGE: Mutex<()> = Mutex::new(());

        let file = File::open(entry.path())?;
        let head = sniff::head(&file)?;
        let is_binary = sniff::is_binary_file(&head);
        let is_named = entry.depth() == 0;
        if is_binary && !is_named {
            return Ok(Some(Reason::Binary));
        }
        let is_large = head.len() == sniff::HEAD && file.metadata()?.len() > LARGE_FILE;
        let _turn = is_large.then(|| LARGE.lock());
        // A large file gets a searcher of its own, whose buffer is freed with its turn.
        let mut own = is_large.then(|| self.searcher.clone());
        let searcher = own.as_mut().unwrap_or(&mut self.searcher);

        let (matcher, abandoned) = (&self.matcher, &self.abandoned);
        let mut hits = Hits {
            matcher,
            name,
            files_only: self.files_only,
            found,
            is_lossy: false,
            with_lf: None,
        };
        let content = head.as_slice().chain(Abandonable { file, abandoned });
        searcher.search_reader(matcher, content, &mut hits)?;
        if let Some(text) = hits.with_lf.take() {
            searcher.search_slice(matcher, &text, &mut hits)?;
        }
        let may_miss = !self.is_ascii && !sniff::starts_as_utf8(&head) && !sniff::is_utf16(&head);
        if is_binary {
            return Ok(Some(Reason::SearchedAsBytes));
        }
        Ok((hits.is_lossy || may_miss).then_some(Reason::NotUtf8))
    }
}

/// A file that ends once nobody waits for the search.
struct Abandonable<'a> {
    file: File,
    abandoned: &'a CancellationToken,
}

impl Read for Abandonable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.abandoned.is_cancelled() { Ok(0) } else { self.file.read(buffer) }
    }
}

fn compile(pattern: &str, ignore_case: Option<bool>) -> Outcome<RegexMatcher> {
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).crlf(true).case_insensitive(ignore_case == Some(true));
    builder.build(pattern).map_err(|error| {
        format!(
            "The pattern is wrong: {error}\nPut a backslash before any of ()[]{{}}.*+?|^$ that is \
             meant literally. A pattern cannot span lines or look around."
        )
    })
}

/// Writes down what is found in one file.
struct Hits<'a> {
    matcher: &'a RegexMatcher,
    name: &'a str,
    files_only: bool,
    found: &'a mut Findings,
    /// A line was shown that is not UTF-8.
    is_lossy: bool,
    /// The file's lines end in CR alone, and this text is to be searched in its place.
    with_lf: Option<Vec<u8>>,
}

impl Hits<'_> {
    /// Gives whether to go on.
    fn add(&mut self, mark: char, number: Option<u64>, line: &[u8], focus: usize) -> bool {
        let name = self.name;
        let number = number.unwrap_or(0);
        let text = excerpt(line, focus);
        self.is_lossy |=
            text.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(line).is_err();
        self.found.push(&format!("{name}{mark}{number}{mark}{text}"));
        !self.found.is_full
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &grep_searcher::Searcher, hit: &SinkMatch) -> io::Result<bool> {
        if self.files_only {
            self.found.push(self.name);
            return Ok(false);
        }
        let is_whole_file = hit.line_number() == Some(1) && !hit.bytes().ends_with(b"\n");
        if is_whole_file && hit.bytes().contains(&b'\r') {
            self.with_lf = Some(sniff::cr_as_lf(hit.bytes()));
            return Ok(false);
        }
        let found = self.matcher.find(hit.bytes()).ok().flatten();
        Ok(self.add(':', hit.line_number(), hit.bytes(), found.map_or(0, |found| found.start())))
    }

    fn context(&mut self, _: &grep_searcher::Searcher, near: &SinkContext) -> io::Result<bool> {
        Ok(self.add('-', near.line_number(), near.bytes(), 0))
    }
}

/// The line, or if it is long, the part of it around the byte `focus`.
fn excerpt(line: &[u8], focus: usize) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let whole_character = |at: usize| {
        let continues = |at: &usize| line.get(*at).is_some_and(|byte| byte & 0xC0 == 0x80);
        (at..at + 4).find(|at| !continues(at)).unwrap_or(at).min(line.len())
    };
    let start = focus.saturating_sub(EXCERPT / 4).min(line.len().saturating_sub(EXCERPT));
    let (start, end) = (whole_character(start), whole_character(start + EXCERPT));
    let dots = |cut: bool| if cut { "[…]" } else { "" };
    let text = String::from_utf8_lossy(&line[start..end]).replace('\0', "␀");
    format!("{}{text}{}", dots(start > 0), dots(end < line.len()))
}
