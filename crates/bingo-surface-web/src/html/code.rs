//! Highlighted code. The style sheet has the colours.

use std::sync::LazyLock;

use bingo_sdk::text::inert;
use maud::{Markup, PreEscaped, html};
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

/// How many bytes of one text are highlighted, since that is slow.
const BUDGET: usize = 32 << 10;
/// Some grammars take time that is far from linear in a line's length.
const LONGEST_LINE: usize = 500;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The first that matches the innermost scope wins.
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "comment"),
        ("keyword.operator", ""),
        ("keyword", "keyword"),
        ("storage", "keyword"),
        ("string", "string"),
        ("constant", "constant"),
        ("entity.name", "name"),
        ("support", "name"),
        ("variable.function", "name"),
    ];
    classes
        .into_iter()
        .filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, class)))
        .collect()
});

/// Highlights the lines of one text, in order.
pub(super) struct Highlighter {
    parser: Option<(ParseState, ScopeStack)>,
    budget: usize,
}

impl Highlighter {
    /// `language` is a name or a file's extension.
    pub(super) fn new(language: &str) -> Self {
        let grammar = Some(language)
            .filter(|it| !it.is_empty())
            .and_then(|it| GRAMMARS.find_syntax_by_token(it));
        Self { parser: grammar.map(|it| (ParseState::new(it), ScopeStack::new())), budget: BUDGET }
    }

    pub(super) fn line(&mut self, line: &str) -> Markup {
        let line = inert(line);
        self.budget = self.budget.saturating_sub(line.len() + 1);
        let is_affordable = line.len() <= LONGEST_LINE && self.budget > 0;
        let highlighted = if is_affordable { self.pieces(&line) } else { None };
        let pieces = highlighted.unwrap_or_else(|| vec![("", line)]);
        html! {
            @for (class, text) in pieces {
                @if class.is_empty() { (text) } @else { span class=(class) { (text) } }
            }
        }
    }

    /// Splits a line into runs of text, each with its class.
    fn pieces(&mut self, line: &str) -> Option<Vec<(&'static str, String)>> {
        let (parser, scopes) = self.parser.as_mut()?;
        let mut pieces = Vec::<(&str, String)>::new();
        let mut from = 0;
        let changes = parser.parse_line(&format!("{line}\n"), &GRAMMARS).ok()?;
        for (at, change) in
            changes.iter().map(|(at, change)| (*at, Some(change))).chain([(line.len(), None)])
        {
            let known =
                |scope: &Scope| CLASSES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
            let class =
                scopes.as_slice().iter().rev().find_map(known).map_or("", |(_, class)| *class);
            let to = at.clamp(from, line.len());
            match pieces.last_mut() {
                Some((last, text)) if *last == class || from == to => {
                    text.push_str(&line[from..to])
                }
                _ => pieces.push((class, line[from..to].into())),
            }
            from = to;
            if let Some(change) = change {
                scopes.apply(change).ok()?;
            }
        }
        Some(pieces)
    }
}

pub(super) fn block(text: &str, language: &str) -> Markup {
    let mut highlighter = Highlighter::new(language);
    let lines = Vec::from_iter(text.trim_end().lines().map(|line| highlighter.line(line).0));
    html! { pre { code { (PreEscaped(lines.join("\n"))) } } }
}
