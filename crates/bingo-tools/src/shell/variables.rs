//! The variables that a line expands or sets.

use std::ops::Range;

/// Others, such as `PATH` or `GIT_EXTERNAL_DIFF`, can make any program run another.
pub(super) fn is_harmless_to_set(name: &str) -> bool {
    let known = "CI COLUMNS FORCE_COLOR LANG LC_ALL NO_COLOR RUST_BACKTRACE RUST_LOG TERM TZ";
    known.split(' ').any(|known| known == name) || name.chars().all(|c| c.is_ascii_lowercase())
}

/// The variables that say where and how the shell runs, in which nobody keeps a secret.
pub(crate) fn is_harmless_to_show(name: &str) -> bool {
    let known = "_ BASH BASH_VERSION CARGO_HOME CI COLUMNS CONDA_DEFAULT_ENV CONDA_PREFIX EDITOR \
                 EUID FORCE_COLOR GOPATH GOROOT HOME HOSTNAME HOSTTYPE IFS JAVA_HOME LANG LC_ALL \
                 LINENO LINES LOGNAME NODE_ENV NO_COLOR OLDPWD OSTYPE PATH PIPESTATUS PPID PWD \
                 PYTHONPATH RANDOM RUST_BACKTRACE RUST_LOG SECONDS SHELL SHLVL TERM TMPDIR TZ UID \
                 USER VIRTUAL_ENV";
    known.split(' ').any(|known| known == name)
}

/// Each `$name`, `${name…}` and `${#name}` in `text` that no backslash escapes, with the range from
/// its `$` to the end of the name, or to the brace if that comes next.
pub(super) fn expanded(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices('$').filter_map(|(start, _)| {
        let backslashes = text[..start].bytes().rev().take_while(|&byte| byte == b'\\').count();
        let after = &text[start + 1..];
        let from_name = after.trim_start_matches(['{', '#']);
        let rest = from_name.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let name = &from_name[..from_name.len() - rest.len()];
        let is_closed = after.starts_with('{') && rest.starts_with('}');
        let end = text.len() - rest.len() + usize::from(is_closed);
        let is_name = name.starts_with(|first: char| !first.is_ascii_digit());
        (is_name && backslashes % 2 == 0).then_some((start..end, name))
    })
}
