//! Tells credentials from ordinary settings, by their names and by their looks.
//!
//! A mask that hits an ordinary word makes every file with that word unreadable, so a value that
//! only stands in for a credential does not count as one.

use std::collections::BTreeMap;
use std::ops::Range;

/// A shorter value turns up in ordinary text by chance.
pub(super) const SHORTEST: usize = 8;

/// The credentials among variables, and inside their values.
pub fn credentials_in(env: &BTreeMap<String, String>) -> Vec<String> {
    let mut found = Vec::new();
    for (name, value) in env {
        let value = value.trim();
        found.extend(credentials_named(name, value));
        found.extend(url_credentials(value).map(|span| value[span].to_owned()));
        // As in a query, a connection string, or `-Ddb.password=…` among other options.
        let settings = value.split(['?', '&', ';', ' ']).filter_map(|it| it.split_once('='));
        found.extend(settings.flat_map(|(name, value)| credentials_named(name, value)));
        if has_token_prefix(value) {
            found.push(value.into());
        }
        if is_password(name) && !is_distinctive(value) && !is_stand_in(value) {
            // A person's password may be a plain word, which is masked only beside its name.
            found.push(format!("{name}={value}"));
        }
    }
    found.retain(|it| is_distinctive(it));
    found
}

/// The forms in which `value` may turn up, if `name` says that it is a credential.
pub fn credentials_named(name: &str, value: &str) -> Vec<String> {
    let value = value.trim();
    if !names_a_credential(name) || is_path(value) || is_a_name(name, value) {
        return Vec::new();
    }
    let mut forms = vec![value];
    if let [_scheme, token] = value.split_whitespace().collect::<Vec<_>>()[..] {
        forms.push(token);
    }
    // The lines of a private key, or the fields of a JSON object, are also shown one by one.
    let pieces = value.split(|c: char| c.is_whitespace() || c == '"');
    forms.extend(pieces.filter(|piece| looks_random(piece)));
    forms.dedup();
    forms.into_iter().map(String::from).collect()
}

/// Whether `value` can be masked wherever it turns up, with no harm to ordinary text.
pub fn is_distinctive(value: &str) -> bool {
    value.len() >= SHORTEST && !is_plain_word(value) && !is_stand_in(value)
}

/// Has an unbroken run of letters and digits that no name would have.
pub fn looks_random(word: &str) -> bool {
    let is_random = |run: &str| run.len() >= 20 && run.contains(|c: char| c.is_ascii_digit());
    word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
}

/// Where the URLs in `text` hold a password, or a token in the place of the user's name.
pub(super) fn url_credentials(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").flat_map(|(at, mark)| {
        let start = at + mark.len();
        let (login, host) = authority(&text[start..]).rsplit_once('@').unwrap_or_default();
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let is_local = !host.contains('.') || host.starts_with("127.");
        let is_example = is_stand_in(password) || is_local && is_plain_word(password);
        let end = start + login.len();
        let user = is_token(user).then_some(start..start + user.len());
        user.into_iter().chain((!is_example).then_some(end - password.len()..end))
    })
}

/// The part of a URL that follows `://`, up to its path.
pub(super) fn authority(rest: &str) -> &str {
    let ends = |c: char| !c.is_ascii_graphic() || "/?#\"'`\\,".contains(c);
    rest.split(ends).next().unwrap_or_default()
}

pub(super) fn is_token(word: &str) -> bool {
    let is_too_long_for_a_name = looks_random(&word.replace(['-', '_'], ""));
    !is_stand_in(word) && (has_token_prefix(word) || is_too_long_for_a_name)
}

/// GitHub, GitLab and Slack mark their tokens so that they can be recognised.
fn has_token_prefix(word: &str) -> bool {
    const PREFIXES: &str = "ghp_ gho_ ghs_ ghu_ github_pat_ glpat- xoxb- xoxp-";
    PREFIXES.split(' ').any(|prefix| word.starts_with(prefix))
}

fn names_a_credential(name: &str) -> bool {
    const ENDINGS: &str = "key token secret auth authorization cookie credential";
    /// A name that ends so says something about a credential, and holds none.
    const ABOUT: &str = "dir domain endpoint file header host limit method mode name path prefix \
                         provider region scope sock socket timeout ttl type uri url user username";

    let name = name.to_ascii_lowercase();
    let words: Vec<_> = name.split(['_', '-', '.']).collect();
    let is_credential = |word: &&str| {
        ["pat", "webhook"].contains(word)
            || ENDINGS.split(' ').any(|it| word.trim_end_matches('s').ends_with(it))
    };
    let is_about = words.last().is_some_and(|last| is_among(ABOUT, last));
    // Git's numbered keys are the names of settings.
    let is_open = words.contains(&"public") || name.starts_with("git_config_key_");
    let is_named = is_password(&name)
        || words.iter().any(is_credential)
        || words.iter().any(|it| is_password(it));
    name.ends_with("webhook_url") || is_named && !is_about && !is_open
}

/// `key` and `auth` also name ordinary settings, as in `CACHE_KEY=node_modules`.
fn is_a_name(variable: &str, value: &str) -> bool {
    const SURE: &str = "access api cookie credential pass private pwd secret token";
    let variable = variable.to_ascii_lowercase();
    let is_spelt_as_name = value.bytes().all(|it| it.is_ascii_lowercase() || b"-_".contains(&it))
        && value.splitn(2, ['-', '_']).all(is_plain_word);
    is_spelt_as_name && !SURE.split(' ').any(|word| variable.contains(word))
}

/// The lines of the private keys in PEM form that `text` holds.
pub(super) fn private_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let heads = text.match_indices("PRIVATE KEY-----").map(|(at, head)| at + head.len());
    heads.flat_map(move |start| {
        let body = text[start..].split("-----").next().unwrap_or_default();
        let lines = body.split_inclusive(move |c| !is_base64(c)).scan(start, move |at, piece| {
            let line = *at..*at + piece.trim_end_matches(|c| !is_base64(c)).len();
            *at += piece.len();
            Some(line)
        });
        // Source code that only names the marker has no key right after it.
        let is_key = lines.clone().take(24).any(|line| line.len() >= 60);
        lines.filter(move |line| is_key && line.len() >= 16)
    })
}

fn is_password(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last = name.rsplit('_').next().unwrap_or_default();
    ["password", "passwd", "passphrase"].iter().any(|it| last.ends_with(it))
        || ["pass", "sshpass"].contains(&last)
        || name.ends_with("_pwd")
}

fn is_path(value: &str) -> bool {
    // A key in base64 may start with a slash too.
    let is_absolute = value.starts_with('/') && (value.contains('.') || value.len() < 40);
    is_absolute
        || ["~/", "./", "../"].iter().any(|start| value.starts_with(start))
        || [".json", ".key", ".pem"].iter().any(|end| value.ends_with(end))
}

fn is_plain_word(value: &str) -> bool {
    let after_capital = value.strip_prefix(|c: char| c.is_ascii_uppercase()).unwrap_or(value);
    value.len() <= 12
        && (after_capital.bytes().all(|it| it.is_ascii_lowercase())
            || value.bytes().all(|it| it.is_ascii_uppercase())
            || value.bytes().all(|it| it.is_ascii_digit()))
}

/// What people write where a credential belongs: a template's field, or words like `not-needed`.
fn is_stand_in(value: &str) -> bool {
    const WORDS: &str = "* . access admin any anthropic api bar change default dummy empty example \
        fake false foo guest here is it key litellm lm local me my mysql needed no none not oauth \
        ollama openai pass password placeholder please postgres pwd replace required root sk \
        studio test this token true unused used user x your basic 0 1";

    fn is_spelt_with_words(text: &str) -> bool {
        let mut rests = WORDS.split_whitespace().filter_map(|word| text.strip_prefix(word));
        text.is_empty() || rests.any(is_spelt_with_words)
    }

    let is_variable = |name: &str| name.bytes().all(|it| it.is_ascii_alphabetic() || it == b'_');
    let is_field = [('{', '}'), ('<', '>'), ('[', ']'), ('(', ')')].iter().any(|&(open, close)| {
        value.trim_start_matches(['$', '%']).starts_with(open) && value.contains(close)
    });
    is_field
        || value.strip_prefix(['$', '%']).is_some_and(is_variable)
        || value.eq_ignore_ascii_case("secret")
        || value.len() <= 64 && is_spelt_with_words(&value.to_lowercase().replace(['-', '_'], ""))
}

fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|it| it == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(name: &str, value: &str) -> Vec<String> {
        let mut found = credentials_in(&BTreeMap::from([(name.into(), value.into())]));
        found.dedup();
        found
    }

    #[test]
    fn a_credential_is_found_by_its_name_or_inside_a_value() {
        for (name, value, credential) in [
            ("GITHUB_TOKEN", " made-up-4711\n", "made-up-4711"),
            ("PGPASSWORD", "correct horse battery staple", "correct horse battery staple"),
            ("SECRET_KEY_BASE", "f00dfeedf00d", "f00dfeedf00d"),
            ("npm_config__authToken", "npm_madeUp", "npm_madeUp"),
            ("DB_PASSWORD", "swordfish", "DB_PASSWORD=swordfish"),
            ("DATABASE_URL", "postgres://app:p%40ss-w0rd@db/app", "p%40ss-w0rd"),
            ("FEED", "https://example.test/a?page=2&api_key=k3y-in-a-query", "k3y-in-a-query"),
            ("CONNECTION", "Server=db;Password=In-A-String;", "In-A-String"),
            ("WORK", "ghp_madeUpForThisTest", "ghp_madeUpForThisTest"),
            ("SLACK_WEBHOOK_URL", "https://example.test/T0/B0", "https://example.test/T0/B0"),
        ] {
            assert_eq!(found(name, value), [credential], "{name}");
        }
        let base64 = "/MadeUp+MadeUp/MadeUp+MadeUp/MadeUp+Made";
        assert_eq!(found("AWS_SECRET_ACCESS_KEY", base64), [base64]);
        let line = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC";
        let key = format!("-----BEGIN KEY-----\n{line}\n-----END KEY-----");
        assert_eq!(found("SIGNING_KEY", &key), [&key, line]);
    }

    #[test]
    fn a_setting_or_a_stand_in_is_no_credential() {
        let settings = "SSH_AUTH_SOCK=/tmp/ssh-XXXXXXa1B2c3/agent.42 TOKENIZERS_PARALLELISM=false \
            TLS_KEY_FILE=certs/server-1 GOOGLE_APPLICATION_CREDENTIALS=/run/secrets/gcp \
            GIT_CONFIG_KEY_0=safe.directory GIT_ASKPASS=ssh-askpass AUTH_PROVIDER=google-oauth2 \
            PWD=/home/me/Project GITHUB_SHA=0123456789abcdef0123456789abcdef01234567 \
            POSTGRES_PASSWORD=postgres DB_PASSWORD= DATABASE_URL=postgres://app:password@db/app";
        for (name, value) in settings.split_whitespace().filter_map(|it| it.split_once('=')) {
            assert_eq!(found(name, value), [""; 0], "{name}");
        }
        let stand_ins = "placeholder ollama not-needed changeme sk-no-key-required lm-studio \
            anything YOUR_API_KEY_HERE Whatever <your-key> ${OTHER_KEY} sk-xxxxxxxx 12345678";
        for value in stand_ins.split_whitespace() {
            assert_eq!(found("OPENAI_API_KEY", value), [""; 0], "{value}");
        }
    }
}
