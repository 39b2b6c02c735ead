//! The prompt of a headless run. Stdin is read only if it is asked for or there is nothing else,
//! so a caller that leaves it open never makes bingo wait.

use std::io::IsTerminal;

use bingo_sdk::{Code, Error, Input, Part, Result, limits};
use tokio::io::AsyncReadExt;

pub(super) async fn read(arguments: &[String]) -> Result<Input> {
    let words: Vec<_> = arguments.iter().map(String::as_str).filter(|word| *word != "-").collect();
    let wants_stdin = match arguments {
        [] => !std::io::stdin().is_terminal(),
        _ => words.len() < arguments.len(),
    };
    let piped = if wants_stdin { stdin().await? } else { String::new() };
    let [typed, piped] =
        [words.join(" "), piped].map(|text| Some(text).filter(|t| !t.trim().is_empty()));
    let input = match (typed, piped) {
        (None, None) => {
            return Err(Error::new(Code::InvalidInput, "the prompt is empty")
                .hint("give one as an argument or on stdin: bingo -p \"fix the failing test\""));
        }
        (Some(typed), None) => Input::text(typed),
        // What a pipe wrote was not typed by the user, so it must not be taken for a command.
        (typed, piped) => {
            let parts = typed.into_iter().chain(piped).map(Part::text).collect();
            Input::Parts { parts, steer: false }
        }
    };
    if limits::encoded_len(&input) > limits::PROMPT { Err(too_long()) } else { Ok(input) }
}

async fn stdin() -> Result<String> {
    let mut bytes = Vec::new();
    let read = tokio::io::stdin().take(limits::PROMPT as u64 + 1).read_to_end(&mut bytes).await;
    if read.map_err(|error| super::io_failure("read stdin", &error))? > limits::PROMPT {
        return Err(too_long());
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn too_long() -> Error {
    let message = format!("the prompt is past the limit of {} MiB", limits::PROMPT >> 20);
    Error::new(Code::Limit, message).hint("save it to a file, and name that file in the prompt")
}
