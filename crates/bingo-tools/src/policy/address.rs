//! The pattern of a `fetch(…)` rule: a host, or the start of an address if it has a scheme.

use url::Url;

use super::command::wildcard;

/// Spelt as the `fetch` tool spells an address, whatever the letter case or script.
pub(super) fn address(pattern: &str) -> Result<String, String> {
    let pattern = pattern.strip_prefix("domain:").unwrap_or(pattern);
    let parsed = if pattern.contains("://") {
        Url::parse(pattern).map(String::from)
    } else {
        url::Host::parse(pattern.trim_end_matches('.')).map(|host| host.to_string())
    };
    parsed.map_err(|_| "give a host such as *.example.com, or a whole address".into())
}

pub(super) fn reaches(pattern: &str, url: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    match Url::parse(pattern).ok().filter(|_| pattern.contains("://")) {
        // Part by part, so that a `*` in the host cannot reach into the path.
        Some(wanted) => {
            (wanted.scheme(), wanted.port()) == (url.scheme(), url.port())
                && wildcard(wanted.host_str().unwrap_or_default(), host)
                && wildcard(&format!("{}*", wanted.path()), url.path())
        }
        None => wildcard(pattern, host),
    }
}
