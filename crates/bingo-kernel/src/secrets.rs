//! Keeps bingo's own credentials out of frames and blobs.

use std::cmp::Reverse;

use bingo_sdk::{BlobId, Code, Error, Part, Result};
use memchr::memmem;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const MASK: &str = "[secret masked by bingo]";
const SEAL: &str = "\0bingo-secret:";
/// A shorter key is a placeholder for a local server, and masking it would maim ordinary text.
const SHORTEST: usize = 8;

#[derive(Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn new(secrets: &[String]) -> Self {
        let mut secrets: Vec<String> =
            secrets.iter().filter(|secret| secret.len() >= SHORTEST).cloned().collect();
        // One key may contain another.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets)
    }

    pub(crate) fn mask(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
            }
        }
    }

    pub(crate) fn mask_parts(&self, parts: &mut [Part]) {
        for part in parts {
            if let Part::Text { text } = part {
                self.mask(text);
            }
        }
    }

    /// The length of the longest end of `text` that could be the start of a secret.
    pub(crate) fn unfinished_len(&self, text: &str) -> usize {
        let longest = |secret: &String| {
            let mut lengths = (1..secret.len().min(text.len() + 1)).rev();
            lengths.find(|&len| secret.get(..len).is_some_and(|start| text.ends_with(start)))
        };
        self.0.iter().filter_map(longest).max().unwrap_or(0)
    }

    /// Masks a window on a longer text, whose edges may cut through a secret.
    pub(crate) fn mask_window(&self, text: &mut String) {
        self.mask(text);
        for secret in &self.0 {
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
    }

    /// Masks every string in `value`. There is none if that leaves it unreadable.
    pub(crate) fn masked<T: Serialize + DeserializeOwned>(&self, value: T) -> Option<T> {
        if self.0.is_empty() {
            return Some(value);
        }
        let mut json = serde_json::to_value(value).ok()?;
        self.mask_json(&mut json);
        serde_json::from_value(json).ok()
    }

    pub(crate) fn mask_json(&self, json: &mut Value) {
        match json {
            Value::String(text) => self.mask(text),
            Value::Array(values) => values.iter_mut().for_each(|value| self.mask_json(value)),
            Value::Object(fields) => fields.values_mut().for_each(|value| self.mask_json(value)),
            _ => {}
        }
    }

    /// Puts each secret's hash in its place. A checkpoint must stay restorable, so a mask won't do.
    pub(crate) fn seal(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.0.iter().fold(bytes, |bytes, secret| replace(bytes, secret, &seal_of(secret)))
    }

    pub(crate) fn unseal(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let bytes =
            self.0.iter().fold(bytes, |bytes, secret| replace(bytes, &seal_of(secret), secret));
        if memmem::find(&bytes, SEAL.as_bytes()).is_none() {
            return Ok(bytes);
        }
        let error = Error::new(Code::NotFound, "it held an API key, which bingo does not store");
        Err(error.hint("set that key again"))
    }
}

fn seal_of(secret: &str) -> String {
    format!("{SEAL}{}\0", BlobId::of(secret.as_bytes()))
}

fn replace(bytes: Vec<u8>, from: &str, to: &str) -> Vec<u8> {
    let (mut replaced, mut rest) = (Vec::new(), 0);
    for at in memmem::find_iter(&bytes, from) {
        replaced.extend_from_slice(&bytes[rest..at]);
        replaced.extend_from_slice(to.as_bytes());
        rest = at + from.len();
    }
    if rest == 0 {
        return bytes;
    }
    replaced.extend_from_slice(&bytes[rest..]);
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_shows_no_telling_piece_of_a_secret() {
        let secrets = Secrets::new(&["sk-0123456789".into(), "x".into()]);
        let mut window = "456789 x sk-0123456789 sk-0123".to_owned();
        secrets.mask_window(&mut window);
        assert_eq!(window, " x [secret masked by bingo] ");
    }
}
