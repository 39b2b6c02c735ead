//! Where bash may do more than the syntax tree shows.

use tree_sitter::Node;

use super::{children, text, variables};

type Doubt = Option<&'static str>;

pub(super) fn about_script(root: Node, source: &str) -> Doubt {
    let splits_a_word = source.match_indices("\\\n").any(|(at, _)| {
        let is_solid = |letter: char| !letter.is_whitespace();
        source[..at].ends_with(is_solid) && source[at + 2..].starts_with(is_solid)
    });
    if root.has_error() {
        Some("the line cannot be parsed")
    } else if source.contains(|letter: char| letter.is_control() && !"\n\t".contains(letter)) {
        Some("the line holds a control character")
    } else {
        splits_a_word.then_some("a word goes on across lines")
    }
}

pub(super) fn about_node(node: Node, source: &str) -> Doubt {
    const HIDDEN: &str = "it may hide a command";

    let written = text(node, source);
    let (is_doubtful, reason) = match node.kind() {
        "function_definition" => (true, "it defines a function"),
        // Arithmetic evaluates a variable's text, which can hold `a[$(command)]`.
        "c_style_for_statement" | "subscript" | "array" => (true, HIDDEN),
        "arithmetic_expansion" => (written[1..].contains(names_a_variable), HIDDEN),
        "compound_statement" => (written.starts_with("(("), HIDDEN),
        "expansion" => (!is_plain_expansion(written), HIDDEN),
        "command_substitution" => (written.starts_with('`') && written.contains('\\'), HIDDEN),
        "word" => (has_unescaped(written, &["`", "$(", "$[", "${", " ", "\n", ";"]), HIDDEN),
        "string_content" | "regex" | "extglob_pattern" => (substitutes(written), HIDDEN),
        "heredoc_redirect" => (!ends_where_bash_would(node, source), HIDDEN),
        "heredoc_body" => (gaps(node, source).any(substitutes), HIDDEN),
        "heredoc_content" => (substitutes(written), HIDDEN),
        "comment" => {
            let before = &source[..node.start_byte()];
            let rest = before.strip_suffix([' ', '\t', '\n', ';']);
            (!before.is_empty() && rest.is_none_or(|rest| rest.ends_with('\\')), HIDDEN)
        }
        "for_statement" => {
            let name = node.child_by_field_name("variable").map(|name| text(name, source));
            (!name.is_some_and(variables::is_harmless_to_set), "it sets a variable in a loop")
        }
        _ => return None,
    };
    is_doubtful.then_some(reason)
}

/// The parser skips some text between words that bash would not, such as an escaped space.
pub(super) fn are_spaced(parts: &[Node], source: &str) -> bool {
    parts.windows(2).all(|pair| {
        let gap = source.get(pair[0].end_byte()..pair[1].start_byte()).unwrap_or_default();
        let is_blank = gap.replace("\\\n", "").chars().all(|letter| " \t".contains(letter));
        is_blank && (!gap.is_empty() || pair[1].kind().ends_with("redirect"))
    })
}

/// A `[ … ]` that only looks. In one, `>` redirects, and `-v` and `[[ … -eq` evaluate.
pub(super) fn is_plain_test(written: &str) -> bool {
    written.starts_with("[ ")
        && !written.contains(['$', '`', '<', '>', '\\', '*', '?', '{'])
        && !written[1..].contains('[')
}

pub(super) fn is_quoted_heredoc(node: Node, source: &str) -> bool {
    marker(node, "heredoc_start").is_some_and(|start| text(start, source).contains(['\'', '"']))
}

/// To bash, the end is the first line that holds the marker and nothing else.
fn ends_where_bash_would(node: Node, source: &str) -> bool {
    let (Some(start), Some(end)) = (marker(node, "heredoc_start"), marker(node, "heredoc_end"))
    else {
        return false;
    };
    let name = text(start, source).replace(['\'', '"', '\\'], "");
    let strips_tabs = source[..start.start_byte()].trim_end().ends_with('-');
    let is_end =
        |line: &str| name == if strips_tabs { line.trim_start_matches('\t') } else { line };
    let mut lines = source[start.end_byte()..end.end_byte()].split('\n').skip(1);
    lines.any(is_end)
        && lines.next().is_none()
        && source[end.end_byte()..].chars().next().is_none_or(|next| next == '\n')
}

fn marker<'tree>(node: Node<'tree>, kind: &str) -> Option<Node<'tree>> {
    children(node).into_iter().find(|part| part.kind() == kind)
}

/// `${name}`, or that with a default or a pattern to cut off.
fn is_plain_expansion(written: &str) -> bool {
    let inside = written.trim_start().get(2..).unwrap_or_default();
    let rest = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_#?".contains(c));
    let is_known =
        ["}", ":-", ":+", "-", "%", "/", "*"].iter().any(|start| rest.starts_with(start));
    is_known && !rest.contains(['`', '(', '[', '{'])
}

fn names_a_variable(letter: char) -> bool {
    letter.is_alphabetic() || "_$`".contains(letter)
}

fn substitutes(written: &str) -> bool {
    has_unescaped(written, &["`", "$(", "$[", "${"])
}

fn has_unescaped(written: &str, marks: &[&str]) -> bool {
    let mut is_escaped = false;
    written.char_indices().any(|(at, letter)| {
        let is_mark = !is_escaped && marks.iter().any(|mark| written[at..].starts_with(mark));
        is_escaped = !is_escaped && letter == '\\';
        is_mark
    })
}

/// The text of `node` that none of its children covers.
fn gaps<'a>(node: Node, source: &'a str) -> impl Iterator<Item = &'a str> {
    let mut edges = vec![node.start_byte()];
    edges.extend(children(node).iter().flat_map(|part| [part.start_byte(), part.end_byte()]));
    edges.push(node.end_byte());
    (0..edges.len() / 2).filter_map(move |gap| source.get(edges[2 * gap]..edges[2 * gap + 1]))
}
