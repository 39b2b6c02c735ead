//! A setting's value, fit to paste into a bug report.
//!
//! In the tables that hold credentials the harmless keys are listed, so a new one starts hidden.

use toml::Value;

const HIDDEN: &str = "<hidden>";

pub(crate) fn shown(key: &[&str], value: &Value) -> Value {
    let text = value.as_str().unwrap_or_default().trim();
    let is_harmless = match key {
        ["store", "url"] if text.eq_ignore_ascii_case(super::StoreConfig::FILES) => true,
        ["store", "url"] => return address(text, usize::MAX).into(),
        // Some services put the token in the path. None is as short as `v1` or `mcp`.
        ["providers" | "mcp" | "chat", _, "url" | "base_url" | "api_url"] => {
            return address(text, 7).into();
        }
        // Anything but a conventional name may be the secret itself.
        ["providers" | "chat", _, name] if name.ends_with("_env") => {
            text.bytes().all(|it| matches!(it, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
        }
        ["mcp", _, "command"] => !text.contains(|c: char| c == '=' || c.is_whitespace()),
        ["providers", _, "models", _, name, ..] => *name != "extra_body",
        ["providers", _, "wire" | "default_model" | "quirks"]
        | ["mcp", _, "cwd" | "tools"]
        | ["chat", _, "allow" | "cwd" | "model" | "mode" | "app_id"] => true,
        ["providers" | "mcp" | "chat" | "store", ..] => !(value.is_str() || value.is_array()),
        _ => true,
    };
    if is_harmless { value.clone() } else { HIDDEN.into() }
}

/// No parser is used, since a URL with a mistake in it holds its password all the same.
fn address(url: &str, longest_segment: usize) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return HIDDEN.into() };
    let (user, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    if user.contains(['/', '?', '#']) || !scheme.chars().all(char::is_alphabetic) {
        return HIDDEN.into();
    }
    let (place, query) = rest.split_once(['?', '#']).unwrap_or((rest, ""));
    let is_plain = |at, part: &str| match at {
        0 => part.rsplit_once(':').is_none_or(|(_, port)| port.len() <= 5),
        _ => part.len() <= longest_segment,
    };
    let parts = place.split('/').enumerate();
    let parts = Vec::from_iter(parts.map(|(at, it)| if is_plain(at, it) { it } else { HIDDEN }));
    let user = if user.is_empty() { String::new() } else { format!("{HIDDEN}@") };
    let query = if query.is_empty() { String::new() } else { format!("?{HIDDEN}") };
    format!("{scheme}://{user}{}{query}", parts.join("/"))
}
