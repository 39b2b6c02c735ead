//! `grep`: lines by regular expression.

use std::io;

use bingo_sdk::{Effect, SessionInfo, ToolContext};
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, Sink, SinkContext, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Searcher, Visit};
use crate::builtin::{Builtin, Outcome, blocking};
use crate::page::Page;

/// A file with a longer line counts as unreadable.
const MAX_LINE: usize = 64 << 20;
/// How many bytes of a line are shown.
const EXCERPT: usize = 400;
const MAX_CONTEXT: usize = 20;

pub(crate) struct Grep(pub(crate) Searcher);

/// Search the content of files, giving `path:line:text`. Skips binary files and what .gitignore
/// lists. Prefer it to grep or rg in bash.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    /// A regular expression in ripgrep's syntax, matched within one line.
    pattern: String,
    /// A file or folder. Default: the working folder.
    path: Option<String>,
    /// Only files that match this, such as `*.py`.
    glob: Option<String>,
    ignore_case: Option<bool>,
    /// Lines to show around each match, up to 20.
    context: Option<usize>,
    /// List only the paths.
    files_only: Option<bool>,
}

impl Builtin for Grep {
    const NAME: &str = "grep";
    type Input = Input;

    fn effects(&self, input: Input, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        self.0.effects(session, input.path.as_deref(), input.glob.as_deref())
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        let cwd = &context.session().cwd;
        let scope = self.0.scope(cwd, input.path.as_deref(), input.glob.as_deref())?;
        let matcher = blocking(move |_| compile(&input.pattern, input.ignore_case)).await?;
        let files_only = input.files_only == Some(true);
        let around = if files_only { 0 } else { input.context.unwrap_or(0).min(MAX_CONTEXT) };
        let mut searcher = SearcherBuilder::new()
            .line_terminator(LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_LINE))
            .before_context(around)
            .after_context(around)
            .build();
        let search = self.0.search(scope, context, move |entry, name, page| {
            // Opening a pipe would wait for ever, and a link may lead out of what was judged.
            if !entry.file_type().is_some_and(|kind| kind.is_file()) {
                return Visit::Done;
            }
            let mut hits = Hits { matcher: &matcher, name, files_only, page, full: false };
            match searcher.search_path(&matcher, entry.path(), &mut hits) {
                Ok(()) if hits.full => Visit::PageFull,
                Ok(()) => Visit::Done,
                Err(_) => Visit::Unreadable,
            }
        });
        search.await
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
    page: &'a mut Page,
    full: bool,
}

impl Hits<'_> {
    /// Gives whether to go on.
    fn add(&mut self, mark: char, number: Option<u64>, line: &[u8], focus: usize) -> bool {
        let (name, number, text) = (self.name, number.unwrap_or(0), excerpt(line, focus));
        self.full = !self.page.push(&format!("{name}{mark}{number}{mark}{text}"));
        !self.full
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &grep_searcher::Searcher, hit: &SinkMatch) -> io::Result<bool> {
        if self.files_only {
            self.full = !self.page.push(self.name);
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
    let text = String::from_utf8_lossy(&line[start..end]);
    format!("{}{text}{}", dots(start > 0), dots(end < line.len()))
}
