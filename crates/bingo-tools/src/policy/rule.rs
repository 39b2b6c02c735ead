//! One rule, such as `bash(cargo test *)` or `read(.env)`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use bingo_sdk::{Code, Effect, Error, Proposal, worktree};
use serde::Deserialize;
use url::Url;

use super::address::{address, host_and_port, is_host, reaches};
use super::command::{self, CommandPattern, wildcard};
use super::place::PathPattern;

/// An allow or deny rule. A misspelt one is an error, so that it cannot silently do nothing.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Rule {
    written: String,
    subject: Subject<String>,
    /// Where its paths start, if not in the session's folder.
    folder: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
enum Subject<P> {
    /// Every call of the tools with such a name.
    Tool(String),
    Run(CommandPattern),
    /// A command that runs outside the sandbox.
    Unconfined(CommandPattern),
    /// A host that confined commands reach, at one port or at any.
    Net(String, Option<u16>),
    Read(P),
    Write(P),
    /// A host, or the start of an address if it has a scheme.
    Fetch(String),
    /// Whatever is of the same kind as one of these, and is covered by none of them.
    Except(Vec<Subject<P>>),
}

/// A deny rule is read widely and an allow rule narrowly.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Allow,
    Deny,
}

/// A rule with its paths placed in a session's folder.
pub(super) struct Bound {
    pub(super) written: String,
    side: Side,
    subject: Subject<PathPattern>,
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let written = text.trim();
        let subject = subject(written).map_err(|why| {
            Error::new(Code::Config, format!("the rule `{written:.200}` is wrong: {why}"))
        })?;
        Ok(Self { written: written.into(), subject, folder: None })
    }
}

fn subject(written: &str) -> Result<Subject<String>, String> {
    let (name, pattern) = match written.split_once('(') {
        Some((name, rest)) => {
            (name, Some(rest.strip_suffix(')').ok_or("it must end with `)`")?.trim()))
        }
        None => (written, None),
    };
    let path = |pattern: Option<&str>| {
        let pattern = pattern.unwrap_or("/");
        PathPattern::new(pattern, Side::Deny, Path::new("/"), Some(Path::new("/")))?;
        Ok::<_, String>(pattern.to_owned())
    };
    let name = name.trim().to_lowercase();
    Ok(match (name.as_str(), pattern) {
        ("except", Some(rules)) => Subject::Except(exceptions(rules)?),
        (_, Some(pattern)) if runs_into_another(pattern) => {
            return Err("give each rule on its own, with its own flag or list entry".into());
        }
        (_, Some("")) => return Err("put a pattern between the brackets, or drop them".into()),
        ("bash", None | Some("*")) | ("glob" | "grep" | "ask" | "agent" | "web_search", None) => {
            Subject::Tool(name)
        }
        (_, None) if name.starts_with("mcp__") => Subject::Tool(tools(name)?),
        ("tool", Some(pattern)) => Subject::Tool(tools(pattern.to_lowercase())?),
        ("bash", Some(pattern)) => Subject::Run(pattern.parse()?),
        ("read" | "glob" | "grep", pattern) => Subject::Read(path(pattern)?),
        ("write" | "edit", pattern) => Subject::Write(path(pattern)?),
        ("unconfined", pattern) => Subject::Unconfined(pattern.unwrap_or("*").parse()?),
        ("net", pattern) => {
            host_and_port(pattern.unwrap_or("*")).map(|(host, port)| Subject::Net(host, port))?
        }
        ("fetch", pattern) => Subject::Fetch(address(pattern.unwrap_or("*"))?),
        _ => {
            return Err("write bash(COMMAND), read(PATH), write(PATH), fetch(HOST), net(HOST), \
                        unconfined(COMMAND) or tool(NAME)"
                .into());
        }
    })
}

/// The rules in `except(bash(a) | bash(b))`.
fn exceptions(rules: &str) -> Result<Vec<Subject<String>>, String> {
    const ADVICE: &str = "list rules with patterns, as in except(bash(git diff *) | bash(ls *))";

    let rules = rules.strip_suffix(')').filter(|rules| !rules.to_lowercase().contains("except("));
    let exception = |rule| match subject(&format!("{rule})"))? {
        Subject::Tool(_) | Subject::Except(_) => Err(ADVICE.to_owned()),
        subject => Ok(subject),
    };
    rules.ok_or(ADVICE)?.split(") | ").map(exception).collect()
}

/// `mcp__SERVER` stands for all of that server's tools.
fn tools(pattern: String) -> Result<String, String> {
    let Some(rest) = pattern.strip_prefix("mcp__") else { return Ok(pattern) };
    let is_spelt_right = |c: char| c.is_ascii_alphanumeric() || "_-*".contains(c);
    if rest.is_empty() || rest.ends_with("__") || !rest.chars().all(is_spelt_right) {
        return Err("write mcp__SERVER or mcp__SERVER__TOOL, spelt as /mcp shows it".into());
    }
    Ok(if rest.contains("__") || rest.contains('*') { pattern } else { pattern + "__*" })
}

/// `bash(a),read(b)` would otherwise be one rule, for a command that nobody runs.
fn runs_into_another(pattern: &str) -> bool {
    let closes_first =
        pattern.find(')').zip(pattern.find('(')).is_some_and(|(end, start)| end < start);
    closes_first && !pattern.contains(['\'', '"'])
}

impl TryFrom<String> for Rule {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.written)
    }
}

impl Rule {
    /// The same rule with its paths starting at `folder`, wherever a session starts.
    #[must_use]
    pub fn starting_at(self, folder: &Path) -> Self {
        Self { folder: Some(folder.to_owned()), ..self }
    }

    /// If `cwd` is in a worktree, a rule that starts in the project starts in that copy of it.
    pub(super) fn within_worktree_of(self, cwd: &Path) -> Self {
        let moved = worktree::containing(cwd).zip(self.folder.as_ref()).and_then(
            |((main, root), folder)| {
                Some(root.join(worktree::original(folder).strip_prefix(main).ok()?))
            },
        );
        Self { folder: moved.or(self.folder), ..self }
    }

    pub(super) fn has_exceptions(&self) -> bool {
        matches!(self.subject, Subject::Except(_))
    }

    /// The text of a narrow allow rule for `effect`, if there is one.
    pub(super) fn covering(effect: &Effect, call: &Proposal) -> Option<String> {
        let place = |path: &Path| PathPattern::exactly(path, &call.session.cwd);
        let runs = call.label.command().is_some();
        let written = match effect {
            Effect::Read { path } => format!("read({})", place(path)?),
            Effect::Write { path } => format!("write({})", place(path)?),
            Effect::Fetch { url } => format!("fetch({})", Url::parse(url).ok()?.host_str()?),
            Effect::Run { argv, .. } => format!("bash({})", command::suggest(argv)?),
            _ if runs => return None,
            _ => format!("tool({})", call.tool),
        };
        let rule = written.parse::<Self>().ok()?.bind(Side::Allow, &call.session.cwd, None).ok()?;
        (rule.matches(effect) || rule.names_tool(&call.tool)).then_some(written)
    }

    pub(super) fn bind(self, side: Side, cwd: &Path, home: Option<&Path>) -> Result<Bound, Error> {
        let folder = self.folder.as_deref().unwrap_or(cwd);
        let subject = self.subject.bind(side, folder, home).map_err(|why| {
            Error::new(Code::Config, format!("the rule `{}` is wrong: {why}", self.written))
        })?;
        Ok(Bound { written: self.written, side, subject })
    }
}

impl Subject<String> {
    fn bind(
        self,
        side: Side,
        folder: &Path,
        home: Option<&Path>,
    ) -> Result<Subject<PathPattern>, String> {
        let place = |pattern: String| PathPattern::new(&pattern, side, folder, home);
        Ok(match self {
            Self::Tool(name) => Subject::Tool(name),
            Self::Run(pattern) => Subject::Run(pattern),
            Self::Unconfined(pattern) => Subject::Unconfined(pattern),
            Self::Net(host, port) => Subject::Net(host, port),
            Self::Read(pattern) => Subject::Read(place(pattern)?),
            Self::Write(pattern) => Subject::Write(place(pattern)?),
            Self::Fetch(pattern) => Subject::Fetch(pattern),
            Self::Except(_) if side == Side::Allow => {
                return Err("only a deny rule can have exceptions".into());
            }
            Self::Except(kept) => {
                let kept = kept.into_iter().map(|kept| kept.bind(Side::Allow, folder, home));
                Subject::Except(kept.collect::<Result<_, _>>()?)
            }
        })
    }
}

impl Subject<PathPattern> {
    /// `None` if the effect is of another kind.
    fn matches(&self, effect: &Effect, side: Side) -> Option<bool> {
        Some(match (self, effect) {
            (Self::Run(pattern), Effect::Run { argv, .. }) => match side {
                Side::Allow => pattern.allows(argv),
                Side::Deny => pattern.denies(argv),
            },
            (Self::Read(pattern), Effect::Read { path })
            | (Self::Write(pattern), Effect::Write { path }) => pattern.matches(path),
            (Self::Fetch(pattern), Effect::Fetch { url }) => reaches(pattern, url, side),
            (Self::Except(kept), _) => {
                let verdicts = kept.iter().filter_map(|kept| kept.matches(effect, Side::Allow));
                !verdicts.reduce(|one, other| one || other)?
            }
            _ => return None,
        })
    }
}

impl Bound {
    /// The rule as it bears on a command that would leave the sandbox. To allow a command in the
    /// sandbox is not to allow it outside.
    pub(super) fn outside_the_sandbox(self) -> Option<Self> {
        match self.subject {
            Subject::Unconfined(pattern) => Some(Self { subject: Subject::Run(pattern), ..self }),
            Subject::Run(_) | Subject::Tool(_) if self.side == Side::Allow => None,
            _ => Some(self),
        }
    }

    pub(super) fn names_host(&self, host: &str, port: u16) -> bool {
        let Subject::Net(pattern, only) = &self.subject else { return false };
        only.is_none_or(|it| it == port) && is_host(pattern, host, self.side)
    }

    pub(super) fn path_pattern(&self) -> Option<&PathPattern> {
        match &self.subject {
            Subject::Read(pattern) | Subject::Write(pattern) => Some(pattern),
            _ => None,
        }
    }

    /// A rule on a place in a project, for that place in the worktree that holds `cwd`.
    pub(super) fn moved_to_worktree_of(mut self, cwd: &Path) -> Option<Self> {
        let (Subject::Read(pattern) | Subject::Write(pattern)) = &mut self.subject else {
            return None;
        };
        let (main, root) = worktree::containing(cwd)?;
        pattern.base = root.join(pattern.base.strip_prefix(main).ok()?);
        Some(self)
    }

    pub(super) fn names_tool(&self, tool: &str) -> bool {
        let Subject::Tool(name) = &self.subject else { return false };
        let does_its_work = tool == "apply_patch"
            && self.side == Side::Deny
            && ["edit", "write"].contains(&name.as_str());
        does_its_work || wildcard(name, &tool.to_lowercase())
    }

    pub(super) fn matches(&self, effect: &Effect) -> bool {
        self.subject.matches(effect, self.side) == Some(true)
    }

    /// Whether it holds a shell line to some commands, and `effect` would do more than they do.
    pub(super) fn confines(&self, effect: &Effect) -> bool {
        let Subject::Except(kept) = &self.subject else { return false };
        let is_more = matches!(effect, Effect::Write { .. } | Effect::Opaque { .. });
        is_more && kept.iter().any(|kept| matches!(kept, Subject::Run(_)))
    }

    pub(super) fn read_pattern(&self) -> Option<&PathPattern> {
        match &self.subject {
            Subject::Read(pattern) => Some(pattern),
            _ => None,
        }
    }

    pub(super) fn hides(&self, path: &Path) -> bool {
        match &self.subject {
            Subject::Read(pattern) => pattern.matches(path),
            Subject::Except(_) => self.matches(&Effect::Read { path: path.to_owned() }),
            _ => false,
        }
    }

    pub(super) fn lies_in(&self, folder: &Path) -> bool {
        self.path_pattern().is_some_and(|pattern| pattern.lies_in(folder))
    }

    pub(super) fn is_about_reads(&self) -> bool {
        match &self.subject {
            Subject::Except(kept) => kept.iter().any(|kept| matches!(kept, Subject::Read(_))),
            subject => matches!(subject, Subject::Read(_)),
        }
    }

    /// Whether it is a rule on writing that was written with this file in mind.
    pub(super) fn names_for_writing(&self, file: &Path) -> bool {
        matches!(&self.subject, Subject::Write(pattern) if pattern.names(file))
    }

    /// The words of a rule on a command.
    pub(super) fn words(&self) -> &[String] {
        match &self.subject {
            Subject::Run(pattern) => pattern.words(),
            _ => &[],
        }
    }

    pub(super) fn is_about_paths(&self) -> bool {
        matches!(self.subject, Subject::Read(_) | Subject::Write(_))
    }

    /// Whether text that cannot be parsed holds this rule's words.
    pub(super) fn is_hinted_at(&self, text: &str) -> bool {
        matches!(&self.subject, Subject::Run(pattern) if pattern.is_hinted_at(text))
    }
}
