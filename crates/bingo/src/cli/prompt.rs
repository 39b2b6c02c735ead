//! The prompt of a headless run: its arguments, then what a pipe or a file on stdin holds.
//!
//! Some callers leave a pipe open and never write to it. So unless stdin is asked for with `-`, or
//! is the whole prompt, the run goes on without it once it has been silent for a few seconds.

use std::future::pending;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use bingo_sdk::syntax::{is_command_name, shell_command, slash};
use bingo_sdk::{Code, Error, Host, Input, Part, Result, limits};
use rustix::fs::{FileType, fstat};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Stdin};
use tokio::time::timeout;

use super::{io_failure, warn};

const SILENCE: Duration = Duration::from_secs(3);

/// The stdin that a run went on without, if there is one.
#[derive(Default)]
pub(super) struct Skipped(Option<BufReader<Stdin>>);

impl Skipped {
    /// Ready once data comes after all. The prompt lacks it, so no answer can be trusted.
    pub(super) async fn late_data(self) -> Error {
        if let Some(mut stdin) = self.0
            && stdin.fill_buf().await.is_ok_and(|data| !data.is_empty())
        {
            let message = "data came on stdin after the prompt had been sent without it";
            return Error::new(Code::Io, message).hint(
                "add `-` to the arguments to wait for stdin, or `</dev/null` to leave it out",
            );
        }
        pending().await
    }
}

pub(super) async fn read(
    arguments: &[String],
    is_optional: bool,
    host: &dyn Host,
) -> Result<(Option<Input>, Skipped)> {
    let words: Vec<_> = arguments.iter().map(String::as_str).filter(|word| *word != "-").collect();
    let typed = words.join(" ");
    let is_needed = words.len() < arguments.len()
        || (is_blank(&typed) && !is_optional && !io::stdin().is_terminal());
    if !is_needed && (!is_pipe_or_file() || is_command(&typed, host).await?) {
        return Ok((join(typed, String::new())?, Skipped::default()));
    }
    let mut stdin = BufReader::new(tokio::io::stdin());
    if !is_needed && timeout(SILENCE, stdin.fill_buf()).await.is_err() {
        warn(&format!(
            "stdin was silent for {} s, so the run goes on without it; \
             add `-` to the arguments to wait for it, or `</dev/null` to skip this wait",
            SILENCE.as_secs()
        ));
        return Ok((join(typed, String::new())?, Skipped(Some(stdin))));
    }
    let mut piped = std::pin::pin!(read_to_end(stdin));
    let piped = match timeout(SILENCE, &mut piped).await {
        Ok(piped) => piped?,
        Err(_) => {
            if !is_needed {
                warn("waiting for the end of stdin, which is part of the prompt");
            }
            piped.await?
        }
    };
    Ok((join(typed, piped)?, Skipped::default()))
}

/// Node gives its children sockets where other programs give pipes.
fn is_pipe_or_file() -> bool {
    let kind = fstat(io::stdin()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    matches!(kind, Ok(FileType::Fifo | FileType::Socket | FileType::RegularFile))
}

/// Whether `typed` is a `!command` or a `/command`. "/tmp is full" is neither.
async fn is_command(typed: &str, host: &dyn Host) -> Result<bool> {
    let Some((name, _)) = slash(typed).filter(|(name, _)| is_command_name(name)) else {
        return Ok(shell_command(typed).is_some());
    };
    if !Path::new("/").join(name).exists() {
        return Ok(true);
    }
    let known = host.catalog(None).await?.commands;
    Ok(known.iter().any(|command| command.name.eq_ignore_ascii_case(name)))
}

async fn read_to_end(stdin: BufReader<Stdin>) -> Result<String> {
    let mut bytes = Vec::new();
    let read = stdin.take(limits::PROMPT as u64 + 1).read_to_end(&mut bytes).await;
    if read.map_err(|error| io_failure("read stdin", &error))? > limits::PROMPT {
        return Err(too_long());
    }
    let text = bingo_sdk::text::decode(&bytes).map_err(|why| {
        Error::new(Code::InvalidInput, format!("stdin is not text: {why}"))
            .hint("convert it from its encoding first, as with `iconv -f GBK -t UTF-8`")
    })?;
    Ok(text.into_owned())
}

/// What a pipe wrote was not typed by the user, so it is never expanded.
fn join(typed: String, piped: String) -> Result<Option<Input>> {
    let input = match (is_blank(&typed), is_blank(&piped)) {
        (true, true) => return Ok(None),
        (false, true) => Input::text(typed),
        (true, false) => Input::Parts { parts: vec![Part::text(piped)], steer: false },
        (false, false) => {
            Input::Mixed { text: typed, parts: vec![Part::text(piped)], steer: false }
        }
    };
    if limits::encoded_len(&input) > limits::PROMPT { Err(too_long()) } else { Ok(Some(input)) }
}

fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

fn too_long() -> Error {
    let message = format!("the prompt is past the limit of {} MiB", limits::PROMPT >> 20);
    Error::new(Code::Limit, message).hint("save it to a file, and name that file in the prompt")
}
