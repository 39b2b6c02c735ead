//! The pattern of a `fetch(…)` or `net(…)` rule: a host, or the start of an address if it has a
//! scheme.

use std::path::Path;

use bingo_sandbox::proxy::is_private;
use bingo_sdk::net::is_loopback;
use bingo_sdk::shell::without_dots;
use percent_encoding::percent_decode_str;
use url::Url;

use super::command::wildcard;
use super::rule::Side;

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

/// The pattern of a `net(…)` rule.
pub(super) fn host_and_port(pattern: &str) -> Result<(String, Option<u16>), String> {
    let split =
        pattern.rsplit_once(':').and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
    let (host, port) = split.unwrap_or((pattern, None));
    let host = address(host).ok().filter(|_| !host.contains('/'));
    Ok((host.ok_or("give a host such as *.example.com, or localhost:5432")?, port))
}

/// `*` does not allow a private address.
pub(super) fn is_host(pattern: &str, host: &str, side: Side) -> bool {
    let is_local = host.parse().is_ok_and(is_private);
    let is_too_wide = is_local && side == Side::Allow && pattern.starts_with('*');
    is_loopback(pattern) && is_loopback(host)
        || wildcard(pattern.trim_matches(['[', ']']), host) && !is_too_wide
}

pub(super) fn reaches(pattern: &str, url: &str, side: Side) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    match Url::parse(pattern).ok().filter(|_| pattern.contains("://")) {
        // Part by part, so that a `*` in the host cannot reach into the path.
        Some(wanted) => {
            (wanted.scheme(), wanted.port()) == (url.scheme(), url.port())
                && wildcard(wanted.host_str().unwrap_or_default().trim_end_matches('.'), host)
                && is_under(wanted.path(), url.path(), side)
        }
        None => wildcard(pattern, host),
    }
}

/// Some servers take a path as it is written, and others decode it first. A deny rule must hold for
/// either reading, and an allow rule for both.
fn is_under(wanted: &str, path: &str, side: Side) -> bool {
    let as_written = wildcard(&format!("{wanted}*"), path);
    let as_decoded = wildcard(&format!("{}*", decoded(wanted)), &decoded(path));
    match side {
        Side::Allow => as_written && as_decoded,
        Side::Deny => as_written || as_decoded,
    }
}

fn decoded(path: &str) -> String {
    let path = percent_decode_str(path).decode_utf8_lossy();
    let mut plain = without_dots(Path::new(&*path)).to_string_lossy().into_owned();
    if path.ends_with('/') && !plain.ends_with('/') {
        plain.push('/');
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Patterns are only matched against text. Nothing is looked up or connected to.
    #[test]
    fn fuzz_a_pattern_allows_only_what_it_names_and_what_it_would_deny() {
        let corpus = [
            "a.test",
            "*",
            "domain:*.A.test",
            "例え.test:8443",
            "localhost:5432",
            "[::1]:80",
            "https://a.test/docs/",
            "http://*.a.test:8/docs/*.md",
        ];
        let urls = [
            "https://a.test/docs/a.md",
            "https://a.test/docs/..%2Fprivate",
            "http://b.a.test:8/docs/a.md",
            "https://a.test@b.test/a.test",
        ];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let written = case.text();
            if let Ok(pattern) = address(&written) {
                for url in urls.into_iter().filter(|url| reaches(&pattern, url, Side::Allow)) {
                    assert!(reaches(&pattern, url, Side::Deny), "{url}");
                    let reached = Url::parse(url).unwrap();
                    if pattern.contains("://") {
                        assert!(pattern.starts_with(&format!("{}:", reached.scheme())), "{url}");
                    } else if !pattern.contains('*') {
                        assert_eq!(reached.host_str(), Some(pattern.as_str()));
                    }
                }
            }
            if let Ok((pattern, _)) = host_and_port(&written) {
                for host in ["a.test", "b.a.test", "localhost", "::1", "10.0.0.1"] {
                    let is_allowed = is_host(&pattern, host, Side::Allow);
                    assert!(!is_allowed || is_host(&pattern, host, Side::Deny), "{host}");
                }
                assert!(!pattern.starts_with('*') || !is_host(&pattern, "10.0.0.1", Side::Allow));
            }
        });
    }

    #[test]
    fn a_final_dot_names_the_same_host_in_a_rule_and_in_an_address() {
        for url in ["https://a.test/x", "https://a.test./x"] {
            assert!(reaches(&address("https://a.test./x").unwrap(), url, Side::Deny), "{url}");
        }
    }
}
