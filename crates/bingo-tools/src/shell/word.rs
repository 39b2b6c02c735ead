//! One word of a command, with its quoting taken off.

use tree_sitter::Node;

use super::{children, text};

#[derive(Clone, Debug, Default)]
pub(super) struct Word {
    /// Expansions stay as they were written.
    pub(super) text: String,
    /// The same text as a glob, in which what was quoted is escaped.
    pub(super) glob: String,
    pub(super) has_wildcard: bool,
    /// It starts with an unquoted `~`.
    pub(super) from_home: bool,
    /// Only the running shell will know what it stands for.
    pub(super) is_dynamic: bool,
    /// The byte of its script at which it ends.
    pub(super) end: usize,
}

impl AsRef<str> for Word {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl Word {
    pub(super) fn of(node: Node, source: &str) -> Self {
        let from_home = text(node, source).starts_with('~');
        let mut word = Self { from_home, end: node.end_byte(), ..Self::default() };
        word.add(node, source);
        word
    }

    /// The word that `glob` would be if it stood in a line with no quotes.
    pub(super) fn pattern(glob: &str) -> Self {
        Self {
            text: glob.into(),
            glob: glob.into(),
            has_wildcard: glob.contains(['*', '?', '[']),
            from_home: glob.starts_with('~'),
            ..Self::default()
        }
    }

    pub(super) fn is_literal(&self) -> bool {
        !self.is_dynamic && !self.has_wildcard
    }

    fn add(&mut self, node: Node, source: &str) {
        let written = text(node, source);
        let is_plain = |part: &Node| part.kind() == "string_content";
        match node.kind() {
            "command_name" | "concatenation" | "variable_assignment" => {
                self.is_dynamic |= has_braces(node, source);
                node.children(&mut node.walk()).for_each(|part| self.add(part, source));
            }
            "word" | "number" | "variable_name" | "=" | "+=" if node.child_count() == 0 => {
                self.add_bare(written);
            }
            "raw_string" => self.add_quoted(written.trim_matches('\'')),
            "ansi_c_string" if !written.contains('\\') => {
                self.add_quoted(written[1..].trim_matches('\''));
            }
            "string" => {
                self.is_dynamic |= !children(node).iter().all(is_plain);
                let inside = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
                self.add_double_quoted(inside.unwrap_or(written));
            }
            _ => {
                self.is_dynamic = true;
                self.add_quoted(written);
            }
        }
    }

    fn add_bare(&mut self, written: &str) {
        let mut letters = written.chars();
        while let Some(letter) = letters.next() {
            if letter == '\\' {
                self.add_quoted(&String::from_iter(letters.next().filter(|&next| next != '\n')));
            } else {
                self.has_wildcard |= "*?[".contains(letter);
                self.is_dynamic |= letter == '$';
                self.text.push(letter);
                self.glob.push(letter);
            }
        }
    }

    fn add_double_quoted(&mut self, inside: &str) {
        let mut letters = inside.chars().peekable();
        let mut plain = String::new();
        while let Some(letter) = letters.next() {
            match letters.next_if(|&next| letter == '\\' && "$`\"\\\n".contains(next)) {
                Some('\n') => {}
                escaped => plain.push(escaped.unwrap_or(letter)),
            }
        }
        self.add_quoted(&plain);
    }

    fn add_quoted(&mut self, plain: &str) {
        self.text += plain;
        self.glob += &glob::Pattern::escape(plain);
    }
}

/// `{a,b}` and `{1..3}` are several words to bash. `{}` and `HEAD@{1}` are one.
fn has_braces(node: Node, source: &str) -> bool {
    let parts = children(node).into_iter().filter(|part| part.kind() == "word");
    let bare: String = parts.map(|part| text(part, source)).collect();
    bare.split_once('{').is_some_and(|(_, rest)| rest.contains(',') || rest.contains(".."))
}
