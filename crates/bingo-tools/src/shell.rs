//! What a shell line would do, part by part.
//!
//! Every command in the line becomes an effect, wherever it stands: in a list, a substitution, a
//! loop, or behind a wrapper such as `nice`. Whatever bash might read differently from the parser
//! is `Opaque`, so doubt leads to a question and never to an allowance.

mod command;
mod doubt;
mod filing;
mod git;
mod names;
mod programs;
mod reads;
mod search;
#[cfg(test)]
mod tests;
mod variables;
mod word;
mod wrappers;

use std::path::{Path, PathBuf};

use bingo_sdk::Effect;
use tree_sitter::{Node, Parser};

pub(crate) use self::filing::filing;
pub use self::git::branch as git_branch;
pub(crate) use self::git::{
    GitCall, Shows, folders as git_folders, only_records as only_records_in_git, top as git_top,
};
pub(crate) use self::programs::{removing_words, writes_its_operands};
pub(crate) use self::search::{Reach, Searcher};
pub(crate) use self::variables::is_harmless_to_show;
use self::word::Word;
pub(crate) use self::wrappers::{Wrapped, wrapped};

/// Linux takes no longer argument, so no longer line could run.
const MAX_LEN: usize = 128 * 1024;
const MAX_DEPTH: usize = 200;

pub(crate) fn effects(line: &str, cwd: &Path, home: Option<&Path>) -> Vec<Effect> {
    survey(line, cwd, home, false).effects
}

/// Only a deny rule on a path makes it worth filling [`Line::placed`], which `places` asks for.
pub(crate) fn survey(source: &str, cwd: &Path, home: Option<&Path>, places: bool) -> Line {
    let mut survey = Survey {
        cwd,
        home,
        places,
        folders: vec![cwd.to_owned()],
        loops: Vec::new(),
        line: Line::default(),
        depth: 0,
        scripts: 0,
        parsed: 0,
    };
    survey.script(source);
    survey.line
}

/// A line's effects, and what else the policy must know of it.
#[derive(Default)]
pub(crate) struct Line {
    pub(crate) effects: Vec<Effect>,
    pub(crate) placed: Vec<Placed>,
    /// The variables that it may show. Those given to a program that must be allowed are not here.
    pub(crate) variables: Vec<String>,
    pub(crate) listings: Vec<Listing>,
    pub(crate) sweeps: Vec<Sweep>,
    pub(crate) gits: Vec<GitCommand>,
    /// Files that git is to show, as in `HEAD:.env`. They need not exist.
    pub(crate) named: Vec<PathBuf>,
}

/// A command that may change something, in a folder where it may run.
pub(crate) struct Placed {
    pub(crate) folder: PathBuf,
    /// Each word as written, followed by what its wildcards match there.
    pub(crate) argv: Vec<String>,
}

/// A read-only command that shows names, and no content.
pub(crate) struct Listing {
    /// Empty for the values of a variable.
    pub(crate) argv: Vec<String>,
    pub(crate) places: Vec<PathBuf>,
}

/// A command that reads the files under folders.
#[derive(Clone)]
pub(crate) struct Sweep {
    pub(crate) searcher: Searcher,
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) reach: Reach,
    /// The byte of the line at which it can be given more options.
    pub(crate) slot: Option<usize>,
}

pub(crate) struct GitCommand {
    pub(crate) call: GitCall,
    /// As in its effect.
    pub(crate) argv: Vec<String>,
    pub(crate) read_only: bool,
    /// None of its words has an expansion.
    pub(crate) is_known: bool,
    /// The byte of the line at which it can be given more arguments.
    pub(crate) slot: Option<usize>,
}

struct Survey<'a> {
    cwd: &'a Path,
    home: Option<&'a Path>,
    places: bool,
    /// Every folder that the shell might be in at this point.
    folders: Vec<PathBuf>,
    /// The variable of each loop that this point is in, and its values as globs if they are known.
    loops: Vec<(String, Option<Vec<String>>)>,
    line: Line,
    depth: usize,
    /// How many scripts this point is in: more than one inside `sh -c`.
    scripts: usize,
    /// Bytes so far. `eval eval …` would otherwise have the same text parsed again and again.
    parsed: usize,
}

impl Survey<'_> {
    fn script(&mut self, source: &str) {
        self.parsed += source.len();
        if source.len() > MAX_LEN || self.parsed > 4 * MAX_LEN {
            return self.opaque("the line is too long to check");
        }
        let mut parser = Parser::new();
        let ready = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok();
        let Some(tree) = ready.and_then(|()| parser.parse(source, None)) else {
            return self.opaque("the line cannot be parsed");
        };
        if let Some(reason) = doubt::about_script(tree.root_node(), source) {
            self.opaque(reason);
        }
        self.scripts += 1;
        self.visit(tree.root_node(), source, &[]);
        self.scripts -= 1;
    }

    /// The parser hangs `redirects` on a whole list, but they belong to its last command.
    fn visit(&mut self, node: Node, source: &str, redirects: &[Node]) {
        if self.depth >= MAX_DEPTH {
            return self.opaque("the line is nested too deeply to check");
        }
        self.depth += 1;
        if let Some(reason) = doubt::about_node(node, source) {
            self.opaque(reason);
        }
        self.note_variables(node, source);
        match node.kind() {
            "redirected_statement" => {
                let body = node.child_by_field_name("body");
                let own = children(node).into_iter().filter(|&child| Some(child) != body);
                let redirects: Vec<_> = own.chain(redirects.iter().copied()).collect();
                match body {
                    Some(body) => self.visit(body, source, &redirects),
                    None => self.simple(&[], source, &redirects),
                }
            }
            "command" => self.simple(&children(node), source, redirects),
            "variable_assignment" => self.simple(&[node], source, redirects),
            "list" => self.list(node, source, redirects),
            "pipeline" | "negated_command" => self.pipeline(node, source, redirects),
            "file_redirect" => drop(self.redirect(node, source)),
            _ => {
                self.simple(&[], source, redirects);
                self.compound(node, source);
            }
        }
        self.depth -= 1;
    }

    /// Reads the text and not the tree, since the parser leaves some expansions inside words.
    fn note_variables(&mut self, node: Node, source: &str) {
        let kinds = "concatenation expansion extglob_pattern heredoc_body regex simple_expansion \
                     string translated_string word";
        if kinds.split(' ').any(|kind| kind == node.kind()) {
            let names = variables::expanded(text(node, source)).map(|(_, name)| name);
            let shown = names.filter(|name| !variables::is_harmless_to_show(name));
            self.line.variables.extend(shown.map(Into::into));
        }
    }

    fn list(&mut self, node: Node, source: &str, redirects: &[Node]) {
        let parts = list_parts(node);
        // Where a failure may have left the shell. What follows `&&` does not run there.
        let mut stopped = Vec::new();
        for (index, &(operator, part)) in parts.iter().enumerate() {
            match operator {
                "&&" => stopped.extend(self.folders.clone()),
                _ => self.maybe_still_in(std::mem::take(&mut stopped)),
            }
            let before = self.folders.clone();
            self.visit(part, source, if index + 1 == parts.len() { redirects } else { &[] });
            if operator == "||" {
                self.maybe_still_in(before);
            }
        }
        self.maybe_still_in(stopped);
    }

    fn pipeline(&mut self, node: Node, source: &str, redirects: &[Node]) {
        let parts = children(node);
        for (index, &part) in parts.iter().enumerate() {
            let before = self.folders.clone();
            self.visit(part, source, if index + 1 == parts.len() { redirects } else { &[] });
            if node.kind() == "pipeline" {
                self.folders = before;
            }
        }
    }

    fn compound(&mut self, node: Node, source: &str) {
        let before = self.folders.clone();
        let (loops, variables) = (self.loops.len(), self.line.variables.len());
        match node.kind() {
            "test_command" | "declaration_command" | "unset_command" => {
                let argv = text(node, source).split_whitespace().map(Into::into).collect();
                let read_only = doubt::is_plain_test(text(node, source));
                self.line.effects.push(Effect::Run { argv, read_only, folders: Vec::new() });
                if read_only {
                    self.list_tested(node, source);
                }
            }
            "for_statement" => self.enter_loop(node, source),
            "heredoc_redirect" if doubt::is_quoted_heredoc(node, source) => {
                let rest = children(node).into_iter().filter(|part| part.kind() != "heredoc_body");
                for part in rest {
                    self.visit(part, source, &[]);
                }
                return;
            }
            _ => {}
        }
        let runs_once_in_order = matches!(node.kind(), "program" | "subshell");
        for child in children(node) {
            let earlier = self.folders.clone();
            self.visit(child, source, &[]);
            if !runs_once_in_order || source[child.end_byte()..].trim_start().starts_with('&') {
                self.maybe_still_in(earlier);
            }
        }
        self.loops.truncate(loops);
        match node.kind() {
            "declaration_command" => self.line.variables.truncate(variables),
            "subshell" | "command_substitution" | "process_substitution" => self.folders = before,
            "for_statement" | "while_statement" if self.folders != before => {
                self.opaque("it changes folder in a loop");
            }
            _ => {}
        }
    }

    /// One command: its assignments, name, arguments and redirections, in any order.
    fn simple(&mut self, parts: &[Node], source: &str, redirects: &[Node]) {
        let mut words = Vec::new();
        let mut afterwards = Vec::new();
        let variables = self.line.variables.len();
        if !doubt::are_spaced(parts, source) {
            self.opaque("its words are spaced in an unusual way");
        }
        for &part in parts.iter().chain(redirects) {
            match part.kind() {
                "file_redirect" => words.extend(self.redirect(part, source)),
                "heredoc_redirect" => {
                    // The parser puts the rest of the line inside the here-document.
                    let mut cursor = part.walk();
                    let arguments = part.children_by_field_name("argument", &mut cursor);
                    words.extend(arguments.map(|argument| Word::of(argument, source)));
                    afterwards.push(part);
                }
                "herestring_redirect" | "subshell" => self.visit(part, source, &[]),
                _ => words.push(self.word(part, source)),
            }
        }
        if !self.command(&words) {
            // A program that has to be allowed can read the whole environment anyway.
            self.line.variables.truncate(variables);
        }
        for part in afterwards {
            self.visit(part, source, &[]);
        }
    }

    /// Gives the words after the target, which the parser takes for more targets.
    fn redirect(&mut self, node: Node, source: &str) -> Vec<Word> {
        let mut cursor = node.walk();
        let targets: Vec<_> = node.children_by_field_name("destination", &mut cursor).collect();
        let mut words: Vec<_> = targets.iter().map(|&target| self.word(target, source)).collect();
        let operator = node.children(&mut cursor).find(|part| !part.is_named());
        let operator = operator.map_or("", |operator| operator.kind());
        if words.is_empty() || operator.ends_with('-') {
            return words;
        }
        let target = words.remove(0);
        let is_descriptor =
            operator.ends_with('&') && target.text.chars().all(|c| c.is_ascii_digit() || c == '-');
        // Opening `/dev/stdout` opens the file behind it anew, even one that was only to be read.
        let descriptor = node.child_by_field_name("descriptor").map(|number| text(number, source));
        let crosses = if operator.starts_with('<') {
            descriptor.is_some_and(|number| matches!(number.parse(), Ok(1 | 2)))
        } else {
            is_descriptor && !["1", "2", "-"].contains(&target.text.as_str())
        };
        if crosses {
            self.opaque("it may turn an input into an output");
        }
        let is_stream = match target.text.as_str() {
            "/dev/stdin" => operator == "<",
            name => ["/dev/null", "/dev/stdout", "/dev/stderr"].contains(&name),
        };
        if is_descriptor || is_stream || targets[0].kind() == "process_substitution" {
            return words;
        }
        // To bash these two are network connections.
        let is_socket = ["/dev/tcp/", "/dev/udp/"].iter().any(|dev| target.text.starts_with(dev));
        match self.paths(&target).filter(|_| !is_socket) {
            None => self.opaque("where it redirects to is not known beforehand"),
            Some(paths) => self.line.effects.extend(paths.into_iter().map(|path| match operator {
                "<" => Effect::Read { path },
                _ => Effect::Write { path },
            })),
        }
        words
    }

    /// Also surveys the commands inside it, which run first.
    fn word(&mut self, node: Node, source: &str) -> Word {
        if node.kind() == "variable_assignment" {
            let value = node.child_by_field_name("value").map(|value| Word::of(value, source));
            // Only such a variable can be set unasked, and the others' values are often globs.
            if text(node, source).starts_with(|first: char| first.is_ascii_lowercase()) {
                self.list_values(value.as_slice());
            }
            for part in children(node) {
                self.visit(part, source, &[]);
            }
        } else {
            self.visit(node, source, &[]);
        }
        Word::of(node, source)
    }

    fn maybe_still_in(&mut self, earlier: Vec<PathBuf>) {
        const MAX_FOLDERS: usize = 8;

        self.folders.extend(earlier);
        self.folders.sort();
        self.folders.dedup();
        if self.folders.len() > MAX_FOLDERS {
            self.folders.truncate(MAX_FOLDERS);
            self.opaque("it changes folder too often to follow");
        }
    }

    fn opaque(&mut self, reason: &str) {
        let effect = Effect::Opaque { reason: reason.into() };
        if !self.line.effects.iter().rev().take(16).any(|earlier| *earlier == effect) {
            self.line.effects.push(effect);
        }
    }
}

/// Each part with the operator before it. The parser nests `a && b && c` to the left.
fn list_parts(mut node: Node<'_>) -> Vec<(&str, Node<'_>)> {
    let mut parts = Vec::new();
    while let ("list", [first, rest @ ..]) = (node.kind(), &children(node)[..]) {
        let is_and = node.children(&mut node.walk()).any(|child| child.kind() == "&&");
        parts.extend(rest.iter().rev().map(|&part| (if is_and { "&&" } else { "||" }, part)));
        node = *first;
    }
    parts.push(("", node));
    parts.reverse();
    parts
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn text<'a>(node: Node, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}
