//! What every HTTP client decides alike, with no need of an HTTP crate.

use std::error::Error;
use std::iter;
use std::net::IpAddr;

/// Whether a URL's host is this machine. A proxy would take that for itself.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// The innermost cause, which names what went wrong. The outer ones only say that a request failed.
pub fn root_cause(error: &dyn Error) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_loopback() {
        for host in ["localhost", "127.0.0.1", "127.8.0.1", "[::1]"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["localhost.example", "127.0.0.1.example", "192.0.2.1", "[::]", ""] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
