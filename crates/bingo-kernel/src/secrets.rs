//! Keeps credentials out of frames and blobs.

mod output;
mod reply;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bingo_sdk::secrets::Masker;
use bingo_sdk::{BlobId, Code, Error, Part, Result};
use memchr::memmem;
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::reply::ReplyMasker;

/// Starts a seal, which goes on with a hash and ends with a NUL.
const SEAL: &[u8] = b"\0bingo-secret:";

/// A value with no secret left in it. Only this module can make one.
pub(crate) struct Masked<T>(T);

impl<T> Masked<T> {
    pub(crate) fn into_inner(self) -> T {
        self.0
    }
}

/// Something that holds text from outside the kernel.
pub(crate) trait Mask {
    fn mask(&mut self, secrets: &Secrets);
}

impl Mask for Error {
    fn mask(&mut self, secrets: &Secrets) {
        secrets.mask(&mut self.message);
        if let Some(hint) = &mut self.hint {
            secrets.mask(hint);
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<RwLock<Arc<Masker>>>);

impl Secrets {
    pub(crate) fn new(secrets: &[String]) -> Self {
        Self(Arc::new(RwLock::new(Arc::new(Masker::new(secrets)))))
    }

    fn masker(&self) -> Arc<Masker> {
        self.0.read().clone()
    }

    pub(crate) fn add(&self, mut more: Vec<String>) {
        let mut masker = self.0.write();
        if more.iter().any(|secret| !masker.secrets().contains(secret)) {
            more.extend_from_slice(masker.secrets());
            *masker = Arc::new(Masker::new(&more));
        }
    }

    pub(crate) fn masked<T: Mask>(&self, mut value: T) -> Masked<T> {
        value.mask(self);
        Masked(value)
    }

    /// For what a person typed, and for bingo's own words. URLs stay as they are.
    pub(crate) fn mask(&self, text: &mut String) {
        self.masker().mask_known(text);
    }

    pub(crate) fn mask_parts(&self, parts: &mut [Part]) {
        for part in parts {
            if let Part::Text { text } = part {
                self.masker().mask(text);
            }
        }
    }

    /// The length of the longest end of `text` that could be the start of a secret.
    fn unfinished_len(&self, text: &str) -> usize {
        let longest = |secret: &String| {
            let mut lengths = (1..secret.len().min(text.len() + 1)).rev();
            lengths.find(|&len| secret.get(..len).is_some_and(|start| text.ends_with(start)))
        };
        self.masker().secrets().iter().filter_map(longest).max().unwrap_or(0)
    }

    /// Masks a window on a longer text, whose edges may cut through a secret.
    pub(crate) fn masked_window(&self, mut text: String) -> Masked<String> {
        self.masker().mask_window(&mut text);
        Masked(text)
    }

    /// Masks every string in `value`, unless that would spoil its form, as a secret tag would.
    pub(crate) fn mask_fields<T: Serialize + DeserializeOwned>(&self, value: &mut T) {
        let mut json = serde_json::to_value(&*value).unwrap_or_default();
        self.mask_json(&mut json);
        if let Ok(masked) = serde_json::from_value(json) {
            *value = masked;
        }
    }

    pub(crate) fn mask_json(&self, json: &mut Value) {
        match json {
            Value::String(text) => self.masker().mask(text),
            Value::Array(values) => values.iter_mut().for_each(|value| self.mask_json(value)),
            Value::Object(fields) => fields.values_mut().for_each(|value| self.mask_json(value)),
            _ => {}
        }
    }

    /// Puts each secret's hash in its place. A checkpoint must stay restorable, so a mask won't do.
    pub(crate) fn seal(&self, bytes: Vec<u8>) -> Vec<u8> {
        let mut sealed = Vec::new();
        let mut done = 0;
        for span in self.masker().find(&bytes) {
            sealed.extend_from_slice(&bytes[done..span.start]);
            done = span.end;
            sealed.extend(seal_of(&bytes[span]));
        }
        if done == 0 {
            return bytes;
        }
        sealed.extend_from_slice(&bytes[done..]);
        sealed
    }

    /// Puts the secrets back. One that this process does not know is looked for in `present`,
    /// which is what the same file holds now.
    pub(crate) fn unseal(&self, bytes: Vec<u8>, present: &[u8]) -> Result<Vec<u8>> {
        let seal_len = seal_of(b"").len();
        let seal_at = |at: usize| bytes.get(at..at + seal_len).ok_or_else(unknown_secret);
        let starts: Vec<_> = memmem::find_iter(&bytes, SEAL).collect();
        if starts.is_empty() {
            return Ok(bytes);
        }
        let mut missing = starts.iter().map(|&at| seal_at(at)).collect::<Result<HashSet<_>>>()?;
        let masker = self.masker();
        let mut secrets = HashMap::new();
        for candidate in masker.secrets().iter().map(String::as_bytes).chain(values_in(present)) {
            if let Some(seal) = missing.take(&*seal_of(candidate)) {
                secrets.insert(seal, candidate);
            }
            if missing.is_empty() {
                break;
            }
        }
        let mut unsealed = Vec::new();
        let mut done = 0;
        for at in starts {
            let secret = secrets.get(seal_at(at)?).ok_or_else(unknown_secret)?;
            unsealed.extend_from_slice(&bytes[done..at]);
            unsealed.extend_from_slice(secret);
            done = at + seal_len;
        }
        unsealed.extend_from_slice(&bytes[done..]);
        Ok(unsealed)
    }
}

fn seal_of(secret: &[u8]) -> Vec<u8> {
    [SEAL, BlobId::of(secret).to_string().as_bytes(), b"\0"].concat()
}

fn unknown_secret() -> Error {
    Error::new(Code::NotFound, "it held an API key or another secret, which bingo does not store")
        .hint("set that key again")
}

/// The pieces of a file that could each be a value: in quotes, after `=`, or inside a URL.
fn values_in(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    const SEPARATORS: [&[u8]; 3] = [b"\r\n\"'`", b"\r\n\"'` \t", b"\r\n\"'` \t=:@,;&?()<>"];

    let pieces = SEPARATORS.iter().flat_map(move |ends| bytes.split(move |it| ends.contains(it)));
    pieces.flat_map(|piece| [piece].into_iter().chain(piece.splitn(2, |&it| it == b'=').nth(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "made-up-4711";

    fn sealed(text: &str) -> Vec<u8> {
        let sealed = Secrets::new(&[SECRET.into(), "a pass phrase=".into()]).seal(text.into());
        assert!(memmem::find(&sealed, SECRET.as_bytes()).is_none());
        sealed
    }

    #[test]
    fn a_secret_that_is_not_set_any_more_is_taken_from_the_file() {
        for text in [
            "TOKEN=made-up-4711\r\n",
            "url: postgres://me:made-up-4711@db\nagain: made-up-4711",
            "{\"a\": \"a pass phrase=\", \"b\": \"made-up-4711\"}",
        ] {
            let present = format!("A new line.\n{text}");
            let unsealed = Secrets::default().unseal(sealed(text), present.as_bytes());
            assert_eq!(unsealed.unwrap(), text.as_bytes());
        }
    }

    #[test]
    fn a_secret_that_is_gone_from_the_file_must_be_set() {
        let text = "TOKEN=made-up-4711";
        let unsealed = Secrets::new(&[SECRET.into()]).unseal(sealed(text), b"");
        assert_eq!(unsealed.unwrap(), text.as_bytes());
        assert_eq!(Secrets::default().unseal(sealed(text), b"TOKEN="), Err(unknown_secret()));
    }
}
