//! Finding instruction files and their imports, and reading one.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bingo_sdk::shell::without_dots;
use bingo_sdk::text::decode_lossy;
use bingo_sdk::{Code, Error, Result};

/// The bytes of one file's text that the model is sent.
const FILE_LIMIT: usize = 64 << 10;
const DEEPEST_IMPORT: usize = 5;
const MOST_FILES: usize = 100;

const NAMES: [&str; 4] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];

pub(super) fn in_folder(folder: &Path) -> impl Iterator<Item = PathBuf> {
    NAMES.map(|name| folder.join(name)).into_iter().filter(|file| file.is_file())
}

/// Each file, followed by those that it imports. A text counts once, which also ends a circle.
/// The imports of a file that `may_read` refuses are not looked at.
pub(super) fn with_imports(
    files: impl Iterator<Item = PathBuf>,
    home: Option<&Path>,
    may_read: &dyn Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    let mut stack = Vec::from_iter(files.map(|file| (file, 0)));
    stack.reverse();
    let mut found = Vec::new();
    let mut texts = Vec::new();
    while found.len() < MOST_FILES
        && let Some((file, depth)) = stack.pop()
    {
        let text = may_read(&file).then(|| read(&file));
        let is_known = matches!(&text, Some(Ok(text)) if texts.contains(text));
        // An `@` before the name of an image, or of anything else that is not text, is no import.
        let is_no_import = depth > 0 && matches!(text, Some(Err(_)));
        if found.contains(&file) || is_known || is_no_import {
            continue;
        }
        if let Some(Ok(text)) = text {
            let folder = file.parent().unwrap_or(&file);
            let imported = mentions(&text).filter(|_| depth < DEEPEST_IMPORT).filter_map(|path| {
                match path.strip_prefix("~/") {
                    Some(inside) => Some(home?.join(inside)),
                    None => Some(without_dots(&folder.join(path))),
                }
            });
            let imported = Vec::from_iter(imported.filter(|file| file.is_file()));
            stack.extend(imported.into_iter().rev().map(|file| (file, depth + 1)));
            texts.push(text);
        }
        found.push(file);
    }
    found
}

/// Each `@path` that is not in code.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let prose = text
        .split("```")
        .step_by(2)
        .flat_map(str::lines)
        .flat_map(|line| line.split('`').step_by(2));
    let words = prose
        .flat_map(str::split_whitespace)
        .filter_map(|word| word.trim_start_matches(['(', '*']).strip_prefix('@'));
    words.map(|path| path.trim_end_matches(['.', ',', ';', ':', ')', '*', '。', '，']))
}

pub(super) fn loss(file: &Path) -> Result<Option<Error>> {
    let (why, hint) = match read(file)?.trim() {
        text if text.len() > FILE_LIMIT => ("the model gets only its first 64 KiB", "shorten it"),
        text if text.contains(char::REPLACEMENT_CHARACTER) => {
            ("it is not UTF-8", "save it as UTF-8")
        }
        _ => return Ok(None),
    };
    Ok(Some(Error::new(Code::Config, format!("{}: {why}", file.display())).hint(hint)))
}

/// The file's text under its name, or nothing if it is blank.
pub(super) fn quote(file: &Path) -> Result<String> {
    let name = file.display();
    let text = read(file)?;
    let text = text.trim();
    let (kept, rest) = text.split_at(text.floor_char_boundary(FILE_LIMIT));
    let flaw = if kept.contains(char::REPLACEMENT_CHARACTER) {
        " (some characters are lost: tell the user to save the file as UTF-8)"
    } else {
        ""
    };
    Ok(match (kept, rest) {
        ("", _) => String::new(),
        (_, "") => format!("Instructions from {name}{flaw}:\n\n{kept}"),
        _ => format!(
            "Instructions from {name}{flaw}:\n\n{kept}\n\n[Cut here. Read the file for the rest.]"
        ),
    })
}

fn read(file: &Path) -> Result<String> {
    let (why, hint) = match head(file) {
        Ok(text) if !text.contains('\0') => return Ok(text),
        Ok(_) => ("it has a NUL, as UTF-16 with no BOM does".into(), "save it as UTF-8"),
        Err(error) => (error.to_string(), "make it readable, or remove it"),
    };
    Err(Error::new(Code::Config, format!("cannot read {}: {why}", file.display())).hint(hint))
}

fn head(file: &Path) -> io::Result<String> {
    // Enough to fill the limit even with CRLF in UTF-16, at four bytes for one.
    let mut bytes = Vec::new();
    File::open(file)?.take(5 * FILE_LIMIT as u64).read_to_end(&mut bytes)?;
    Ok(decode_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::fs;

    use bingo_sdk::testing::fuzz;

    use super::*;

    const CORPUS: [&str; 3] = [
        "See @style.md, and (@./private.md).\nWrite to a@example.com, or run `cat @style.md`.",
        "**@~/style.md**\r\n```\r\n@private.md\r\n```\r\n@docs/../AGENTS.md @logo.png",
        "请看 @style.md。\n@private.md",
    ];

    #[test]
    fn fuzz_mentions() {
        fuzz(&CORPUS, |case| {
            let text = case.text();
            for path in mentions(&text) {
                assert!(text.contains(&format!("@{path}")));
                assert!(!path.contains(|c: char| c.is_whitespace() || c == '`'));
            }
            let fenced = format!("```\n{}\n```", text.replace('`', ""));
            assert_eq!(mentions(&fenced).count(), 0);
        });
    }

    #[test]
    fn fuzz_imports() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path();
        fs::write(folder.join("style.md"), "Back to @AGENTS.md").unwrap();
        fs::write(folder.join("private.md"), "@beyond.md").unwrap();
        fs::write(folder.join("beyond.md"), "Only a refused file imports this.").unwrap();
        fs::write(folder.join("logo.png"), "\0").unwrap();
        let first = folder.join("AGENTS.md");
        let may_read = |file: &Path| file.starts_with(folder) && !file.ends_with("private.md");
        fuzz(&CORPUS, |case| {
            fs::write(&first, &case.bytes).unwrap();
            let found = with_imports([first.clone()].into_iter(), Some(folder), &may_read);
            assert_eq!(found.first(), Some(&first));
            assert_eq!(found.iter().collect::<HashSet<_>>().len(), found.len());
            assert!(!found.contains(&folder.join("beyond.md")));
            assert!(!found.contains(&folder.join("logo.png")));
        });
    }
}
