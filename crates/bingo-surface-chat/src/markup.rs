//! Markdown, written from plain text and rendered in a platform's own markup.

mod plain;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use walk::render;

/// The little markup that a platform has. [`render`] builds lists, headings and tables from it.
///
/// `text` and `code` are raw, and are escaped here. `inner` and `label` are rendered already.
/// Nothing is empty, and no style, link or quote is ever inside another of its kind.
pub(crate) trait Dialect {
    /// All the text between two pieces of markup, line breaks included.
    fn text(&self, text: &str) -> String;

    /// `inner` may hold line breaks.
    fn styled(&self, style: Style, inner: &str) -> String;

    /// Never inside a link.
    fn code(&self, code: &str) -> String;

    /// It stands on lines of its own. `language` may be empty, and holds only ASCII letters,
    /// digits and `+#-_.`. `code` lacks its last line break.
    fn code_block(&self, language: &str, code: &str) -> String;

    /// `url` is http, https or mailto, and holds no white space, `<`, `>`, `"` or `|`.
    fn link(&self, url: &str, label: &str) -> String;

    /// It stands on lines of its own, and may hold code blocks.
    fn quote(&self, inner: &str) -> String;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Bold,
    Italic,
    Strike,
}

/// Markdown that shows `text` as it is, except that a run of empty lines shows as one.
pub(crate) fn literal(text: &str) -> String {
    text.lines().map(literal_line).collect::<Vec<_>>().join("\n")
}

/// It escapes no more than it must, since a post whose markup is refused is shown with its escapes.
fn literal_line(line: &str) -> String {
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    let mut markdown = String::with_capacity(line.len());
    for (at, char) in line.char_indices() {
        let before = line[..at].chars().next_back();
        let after = line[at + char.len_utf8()..].chars().next();
        if char == '\r' || char.is_whitespace() && (before.is_none() || after.is_none()) {
            markdown += &format!("&#{};", u32::from(char));
            continue;
        }
        let is_markup = match char {
            '\\' | '`' | '*' | '[' | ']' | '<' | '~' | '|' => true,
            '_' => ![before, after].iter().all(|side| side.is_some_and(char::is_alphanumeric)),
            '&' => after != Some(' '),
            '#' | '>' | '-' | '+' | '=' | ':' => at == 0,
            '.' | ')' => digits > 0 && at == digits,
            _ => false,
        };
        if is_markup {
            markdown.push('\\');
        }
        markdown.push(char);
    }
    markdown
}

/// A code block that `text` cannot close.
pub(crate) fn fenced(language: &str, text: &str) -> String {
    bingo_sdk::text::fenced(language_of(language), text.strip_suffix('\n').unwrap_or(text))
}

/// The language that a fence's info string starts with.
pub(crate) fn language_of(info: &str) -> &str {
    let is_name = |char: char| char.is_ascii_alphanumeric() || "+#-_.".contains(char);
    let name = info.trim_start().split(|char| !is_name(char)).next();
    name.filter(|name| name.len() <= 32).unwrap_or_default()
}
