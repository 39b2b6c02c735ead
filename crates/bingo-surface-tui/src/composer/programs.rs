//! The other programs that a draft is made with. Each call blocks until its program ends.

use std::io::{self, ErrorKind, Write};
use std::process::{Command, Stdio};
use std::{env, fs};

/// Lets the user change `text` in `editor`, which is a shell command, as `$EDITOR` is for git.
pub(crate) fn edit(text: &str, editor: &str) -> io::Result<String> {
    let mut file = tempfile::Builder::new().prefix("bingo-prompt-").suffix(".md").tempfile()?;
    file.write_all(text.as_bytes())?;
    let script = format!("{editor} \"$@\"");
    let status = Command::new("/bin/sh").args(["-c", &script, "sh"]).arg(file.path()).status()?;
    if !status.success() {
        return Err(io::Error::other(match status.code() {
            Some(126 | 127) => format!("cannot run `{editor}`; set $EDITOR to your editor"),
            _ => format!("`{editor}` ended with {status}, so the draft is unchanged"),
        }));
    }
    let saved = fs::read(file.path())?;
    Ok(bingo_sdk::text::decode_lossy(&saved).trim_end_matches(['\r', '\n']).to_owned())
}

pub(crate) fn clipboard_image() -> io::Result<Vec<u8>> {
    if cfg!(target_os = "macos") {
        let file = tempfile::NamedTempFile::new()?;
        let script = "on run {target}\n\
            write (the clipboard as «class PNGf») \
            to (open for access POSIX file target with write permission)\n\
            end run";
        output(Command::new("osascript").args(["-e", script]).arg(file.path()))?;
        fs::read(file.path())
    } else if env::var_os("WAYLAND_DISPLAY").is_some() {
        output(Command::new("wl-paste").args(["--no-newline", "--type", "image"]))
    } else {
        output(Command::new("xclip").args(["-selection", "clipboard", "-t", "image/png", "-o"]))
    }
}

fn output(command: &mut Command) -> io::Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let problem = match command.stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => return Ok(output.stdout),
        Ok(_) => format!("{program} found no image on the clipboard"),
        Err(error) if error.kind() == ErrorKind::NotFound => format!("{program} is not installed"),
        Err(error) => format!("cannot run {program}: {error}"),
    };
    Err(io::Error::other(format!("{problem}; you can drop an image's file here instead")))
}
