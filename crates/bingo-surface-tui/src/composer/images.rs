//! Images in a draft: the tokens that stand for them, and the files that a paste names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use url::Url;

use super::paths::locate;

const OPENING: &str = "[Image #";
const LONGEST_NAME: usize = 40;
/// A longer paste is not a drop.
const LONGEST_DROP: usize = 16 << 10;
/// Enough for the check to see a whole photo, and to say how far past the limit it is.
const MOST_READ: u64 = 32 << 20;

pub(super) fn token(number: usize, name: &str) -> String {
    let name = name.chars().filter(|c| !c.is_control() && !"[]@".contains(*c)).take(LONGEST_NAME);
    format!("{}]", format!("{OPENING}{number} {}", String::from_iter(name)).trim_end())
}

/// Whatever looks like a token, in order.
pub(super) fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(OPENING).filter_map(|(start, _)| {
        let length = text[start..].bytes().take(32 + 4 * LONGEST_NAME).position(|it| it == b']')?;
        Some(&text[start..=start + length])
    })
}

/// The image files that `paste` names, if it holds nothing else. Terminals quote or escape the
/// paths of dropped files, or give URLs; a copied path comes bare.
pub(super) fn dropped(paste: &str, cwd: &Path) -> Option<Vec<PathBuf>> {
    let paste = Some(paste.trim()).filter(|paste| (1..LONGEST_DROP).contains(&paste.len()))?;
    let lines = paste.split(['\r', '\n']).filter(|line| !line.is_empty());
    let bare: Option<_> = lines.map(|line| image_file(line, cwd)).collect();
    let quoted = || shlex::split(paste)?.iter().map(|word| image_file(word, cwd)).collect();
    bare.or_else(quoted).filter(|files: &Vec<_>| !files.is_empty())
}

/// A name with no folder is more likely a word of the prompt.
fn image_file(word: &str, cwd: &Path) -> Option<PathBuf> {
    let path = if word.starts_with("file://") {
        Url::parse(word).ok()?.to_file_path().ok()?
    } else {
        locate(cwd, Path::new(word))
    };
    let extension = path.extension()?.to_str()?.to_lowercase();
    let is_image = matches!(&*extension, "png" | "jpg" | "jpeg" | "gif" | "webp");
    (is_image && word.contains('/') && path.is_file()).then_some(path)
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_READ).read_to_end(&mut bytes)?;
    Ok(bytes)
}
