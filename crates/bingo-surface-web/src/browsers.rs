//! Who may use the page: links that work once, and the browsers that have used one.
//!
//! Each is a private file that is named by the hash of its secret. So every process sees a new link
//! or a revoked browser at once, and whoever reads the folder learns no secret.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bingo_sdk::{BlobId, Code, Error, Result, Timestamp};
use serde::{Deserialize, Serialize};

pub const LINK_MINUTES: i64 = 5;
pub(crate) const BROWSER_DAYS: i64 = 30;
const ID_LENGTH: usize = 8;

#[derive(Clone)]
pub struct Browsers {
    links: PathBuf,
    signed_in: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Browser {
    pub id: String,
    /// Such as `Safari on iPhone`.
    pub name: String,
    pub since: Timestamp,
    key: BlobId,
}

/// A browser sends a host's cookies to each of its ports, and so to any server that a project runs.
/// To read or to act, it therefore also needs the key, which only the page's origin has.
pub(crate) struct Credentials {
    pub(crate) cookie: String,
    pub(crate) key: String,
}

impl Browser {
    pub(crate) fn has_key(&self, key: &[u8]) -> bool {
        self.key == BlobId::of(key)
    }
}

impl Browsers {
    pub fn new(folder: &Path) -> Self {
        Self { links: folder.join("links"), signed_in: folder.join("browsers") }
    }

    /// The path of a link that signs one browser in.
    pub fn new_link(&self) -> Result<String> {
        for link in files(&self.links).filter(|link| !is_fresh(link)) {
            let _ = fs::remove_file(link);
        }
        let secret = secret()?;
        save(&self.links, &secret, Timestamp::now().to_string())?;
        Ok(format!("/login/{secret}"))
    }

    /// Gives nothing for a link that is unknown, used or too old.
    pub(crate) fn sign_in(&self, link: &str, user_agent: &str) -> Result<Option<Credentials>> {
        let file = file_of(&self.links, link);
        // Of two browsers that race, only one removes the file.
        if !is_fresh(&file) || fs::remove_file(&file).is_err() {
            return Ok(None);
        }
        let cookie = secret()?;
        let key = secret()?;
        let id = BlobId::of(cookie.as_bytes()).as_str()[..ID_LENGTH].to_owned();
        let browser = Browser {
            id,
            name: name_of(user_agent),
            since: Timestamp::now(),
            key: BlobId::of(key.as_bytes()),
        };
        save(&self.signed_in, &cookie, serde_json::json!(browser).to_string())?;
        Ok(Some(Credentials { cookie, key }))
    }

    pub(crate) fn find(&self, cookie: &str) -> Option<Browser> {
        read(&file_of(&self.signed_in, cookie))
    }

    /// The newest first.
    pub fn list(&self) -> Vec<Browser> {
        let mut all = Vec::from_iter(files(&self.signed_in).filter_map(|file| read(&file)));
        all.sort_by_key(|browser| Reverse(browser.since));
        all
    }

    pub fn revoke(&self, id: &str) -> Result<()> {
        let file = files(&self.signed_in)
            .find(|file| read(file).is_some_and(|it| it.id.eq_ignore_ascii_case(id.trim())));
        let file = file.ok_or_else(|| {
            Error::new(Code::NotFound, format!("no browser has the id {id:.40}"))
                .hint("`bingo web list` shows them")
        })?;
        fs::remove_file(&file).map_err(|error| failure(&file, &error))
    }
}

fn secret() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::new(Code::Io, format!("cannot make a secret: {error}")))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

fn file_of(folder: &Path, secret: &str) -> PathBuf {
    folder.join(BlobId::of(secret.as_bytes()).as_str())
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn save(folder: &Path, secret: &str, content: String) -> Result<()> {
    let saved = DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .and_then(|()| fs::write(file_of(folder, secret), content));
    saved.map_err(|error| failure(folder, &error))
}

fn failure(path: &Path, error: &io::Error) -> Error {
    Error::new(Code::Io, format!("cannot write {}: {error}", path.display()))
        .hint("check the data folder's permissions")
}

fn is_fresh(link: &Path) -> bool {
    let made = fs::read_to_string(link).ok().and_then(|text| text.parse().ok());
    made.is_some_and(|made| {
        (0..LINK_MINUTES).contains(&Timestamp::now().duration_since(made).as_mins())
    })
}

fn read(file: &Path) -> Option<Browser> {
    let browser: Browser = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    (Timestamp::now().duration_since(browser.since).as_hours() < BROWSER_DAYS * 24)
        .then_some(browser)
}

fn name_of(user_agent: &str) -> String {
    let first = |names: &[(&str, &'static str)]| {
        names.iter().find(|(sign, _)| user_agent.contains(sign)).map(|(_, name)| *name)
    };
    let browser = first(&[
        ("Firefox", "Firefox"),
        ("Edg", "Edge"),
        ("Chrom", "Chrome"),
        ("CriOS", "Chrome"),
        ("Safari", "Safari"),
    ]);
    let system = first(&[
        ("iPhone", "iPhone"),
        ("iPad", "iPad"),
        ("Android", "Android"),
        ("Mac", "macOS"),
        ("Windows", "Windows"),
        ("Linux", "Linux"),
    ]);
    format!("{} on {}", browser.unwrap_or("A browser"), system.unwrap_or("an unknown system"))
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn a_link_and_a_browser_both_expire() {
        let folder = tempfile::tempdir().unwrap();
        let browsers = Browsers::new(folder.path());
        let ago = |minutes| Timestamp::now() - SignedDuration::from_mins(minutes);
        save(&browsers.links, "old", ago(LINK_MINUTES).to_string()).unwrap();
        save(&browsers.links, "new", ago(LINK_MINUTES - 1).to_string()).unwrap();
        assert!(browsers.sign_in("old", "").unwrap().is_none());

        let cookie = browsers.sign_in("new", "").unwrap().unwrap().cookie;
        let aged =
            Browser { since: ago(BROWSER_DAYS * 24 * 60), ..browsers.find(&cookie).unwrap() };
        save(&browsers.signed_in, &cookie, serde_json::json!(aged).to_string()).unwrap();
        assert!(browsers.find(&cookie).is_none());
    }
}
