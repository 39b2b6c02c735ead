//! `/name`, `!command` and `@path`, as both the plugins that expand them and the surfaces read
//! them.

/// The two halves of `/name argument`.
pub fn slash(text: &str) -> Option<(&str, &str)> {
    let rest = unindented(text).strip_prefix('/')?;
    let (name, argument) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    Some((name, argument.trim()))
}

/// Whether the word after a `/` could name a command. In `/usr/bin` and `//`, it cannot.
pub fn is_command_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.ends_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_:.".contains(c))
}

/// What follows a `!`, unless that starts an exclamation or a Markdown image.
pub fn shell_command(text: &str) -> Option<&str> {
    let command = unindented(text).strip_prefix('!')?;
    let is_image = command.starts_with('[') && !command.starts_with("[ ") && command.contains("](");
    (!is_image && !command.starts_with('!')).then(|| command.trim())
}

/// Whether an `@` after `c` is part of a word, as in an email address, and so begins no mention.
/// Chinese and Japanese put no space before one.
pub fn joins_mention(c: char) -> bool {
    (c.is_alphanumeric() && c < '\u{2e80}') || "._-+=%/\\@`".contains(c)
}

/// Text that was pasted from a file may still start with its byte order mark.
pub fn unindented(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}
