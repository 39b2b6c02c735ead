//! Takes credentials out of text, in one pass however many there are.

use std::fmt;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::MASK;
use super::credentials::{SHORTEST, authority, is_token, private_keys, url_credentials};

/// Knows some secrets by their values.
#[derive(Clone, Default)]
pub struct Masker {
    secrets: Vec<String>,
    finder: Option<AhoCorasick>,
}

impl Masker {
    /// A secret of under eight bytes is left out, since masking it would maim ordinary text.
    pub fn new(secrets: &[String]) -> Self {
        let mut secrets = secrets.to_vec();
        secrets.retain(|secret| secret.len() >= SHORTEST);
        secrets.sort();
        secrets.dedup();
        let finder = (!secrets.is_empty()).then(|| {
            // One secret may contain another. A DFA would take longer to build than it saves.
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .build(&secrets)
                .expect("secrets take far less than the automaton's 2 GiB")
        });
        Self { secrets, finder }
    }

    /// The values that it knows.
    pub fn secrets(&self) -> &[String] {
        &self.secrets
    }

    /// Where those values are in `bytes`, in order.
    pub fn find<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
        self.finder.iter().flat_map(move |it| it.find_iter(bytes)).map(|found| found.range())
    }

    /// Masks only the known values. A URL that a person types is meant to be used as it is.
    pub fn mask_known(&self, text: &mut String) {
        if let Some(masked) = with_masks(text, self.find(text.as_bytes())) {
            *text = masked;
        }
    }

    /// Masks the known values, the credentials in any URL, and private keys.
    pub fn mask(&self, text: &mut String) {
        if let Some(masked) = with_masks(text, url_credentials(text)) {
            *text = masked;
        }
        if let Some(masked) = with_masks(text, private_keys(text)) {
            *text = masked;
        }
        self.mask_known(text);
    }

    /// Masks a window on a longer text, whose edges may cut through a secret.
    pub fn mask_window(&self, text: &mut String) {
        self.mask(text);
        for secret in &self.secrets {
            let splits = || (1..secret.len()).filter_map(|at| secret.split_at_checked(at));
            let is_telling = |piece: &&str| piece.len() >= SHORTEST / 2;
            let mut starts = splits().rev().map(|(start, _)| start).filter(is_telling);
            if let Some(start) = starts.find(|start| text.ends_with(start)) {
                text.truncate(text.len() - start.len());
            }
            let mut ends = splits().map(|(_, end)| end).filter(is_telling);
            if let Some(end) = ends.find(|end| text.starts_with(end)) {
                text.drain(..end.len());
            }
        }
        // Until its `@` is printed, a login cannot be told from a host.
        if let Some((_, rest)) = text.rsplit_once("://")
            && authority(rest) == rest
            && may_be_login(rest)
        {
            text.truncate(text.len() - rest.len());
        }
        if let Some((login, _)) = authority(text).rsplit_once('@')
            && may_be_login(login)
        {
            text.drain(..login.len());
        }
    }
}

impl fmt::Debug for Masker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Masker").finish_non_exhaustive()
    }
}

fn may_be_login(text: &str) -> bool {
    is_token(text) || text.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err())
}

/// There is none if there are no spans, so that clean text is not copied.
fn with_masks(text: &str, spans: impl Iterator<Item = Range<usize>>) -> Option<String> {
    let mut masked = String::new();
    let mut done = 0;
    for span in spans {
        masked.push_str(&text[done..span.start]);
        masked.push_str(MASK);
        done = span.end;
    }
    (done > 0).then(|| masked + &text[done..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(text: &str) -> String {
        let mut text = text.to_owned();
        Masker::new(&["sk-0123456789".into(), "sk-0123456789-more".into()]).mask(&mut text);
        text.replace(MASK, "█")
    }

    #[test]
    fn known_values_and_the_credentials_in_urls_are_masked() {
        for (text, expected) in [
            ("é sk-0123456789-more sk-0123456789", "é █ █"),
            (
                "origin\thttps://me:swordfish@git.test/a (push)",
                "origin\thttps://me:█@git.test/a (push)",
            ),
            ("https://ghp_madeUp:x-oauth-basic@git.test", "https://█:x-oauth-basic@git.test"),
            ("https://a1b2c3d4e5f6g7h8i9j0@git.test", "https://█@git.test"),
            ("'redis://:p@ss-w0rd@cache:6379'", "'redis://:█@cache:6379'"),
            ("https://me:sk-0123456789@git.test", "https://me:█@git.test"),
        ] {
            assert_eq!(masked(text), expected);
            assert_eq!(masked(&expected.replace('█', MASK)), expected);
        }
    }

    #[test]
    fn a_private_key_is_masked_whatever_file_it_is_in() {
        let line = "MIIE+/vQ".repeat(8);
        let key =
            |body: &str| format!("-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----");
        assert_eq!(masked(&key(&format!("2\t{line}\n3\t{line}"))), key("2\t█\n3\t█"));
        let code =
            "if text.starts_with(\"-----BEGIN PRIVATE KEY-----\") { parseThePrivateKeyFile() }";
        assert_eq!(masked(code), code);
    }

    #[test]
    fn a_variable_is_secret_by_its_name_unless_it_holds_a_plain_name() {
        let found = |name: &str, value: &str| {
            !crate::secrets::credentials_in(&[(name.into(), value.into())].into()).is_empty()
        };
        assert!(["API_KEYS", "APP_SECRETS", "DB_PWD"].iter().all(|name| found(name, "k3j5h2g9f7")));
        assert!(!found("AUTH_SERVICE", "auth-service") && !found("CACHE_KEY", "node_modules"));
    }

    #[test]
    fn source_code_and_examples_stay_as_they_are() {
        let code = "postgres://user:password@localhost https://${TOKEN}@host ssh://git@git.test:22 \
            https://x-access-token:$GH_TOKEN@git.test f\"mysql://{user}:{quote(word)}@db.test\" \
            amqp://%s:%s@mq.test https://user:<token>@git.test postgres://scott:tiger@localhost \
            http://localhost:3000/@me https://user:***@git.test https://user:secret@example.com";
        assert_eq!(masked(code), code);
    }

    #[test]
    fn a_window_shows_no_telling_piece_of_a_secret() {
        let masker = Masker::new(&["sk-0123456789".into(), "x".into()]);
        for (window, expected) in [
            ("456789 x sk-0123456789 sk-0123", " x [secret masked by bingo] "),
            ("e:hunter2@git.test to https://me:hunt", "@git.test to https://"),
            ("me@host serves http://localhost:3000", "me@host serves http://localhost:3000"),
        ] {
            let mut window = window.to_owned();
            masker.mask_window(&mut window);
            assert_eq!(window, expected);
        }
    }

    #[test]
    fn fuzz_masking() {
        let corpus = ["a https://me:p%40ss@git.test/x://ghp_a:é@b sk-0123456789 ://:@://"];
        let masker = Masker::new(&["sk-0123456789".into()]);
        crate::testing::fuzz(&corpus, |case| {
            let mut text = case.text().to_string();
            masker.mask_window(&mut text);
            assert!(!text.contains("sk-0123456789"));
        });
    }
}
