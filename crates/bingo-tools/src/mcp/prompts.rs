//! A server's prompts, as commands.

use bingo_sdk::text::glimpse;
use bingo_sdk::{Code, Command, Error, Expansion, Part, Result, Work};
use rmcp::model::{Prompt, PromptArgument};
use serde_json::{Map, Value, json};

use super::connection::cause;
use super::listing;
use super::output::{self, Piece};
use super::server::Server;

fn arguments(prompt: &Prompt) -> &[PromptArgument] {
    prompt.arguments.as_deref().unwrap_or_default()
}

fn usage(prompt: &Prompt) -> String {
    let shown = |it: &PromptArgument| {
        if it.required == Some(true) { it.name.clone() } else { format!("[{}]", it.name) }
    };
    glimpse(&Vec::from_iter(arguments(prompt).iter().map(shown)).join(" "), 200)
}

pub(super) fn command((name, prompt): (String, Prompt)) -> Command {
    let description = prompt
        .description
        .as_deref()
        .or(prompt.title.as_deref())
        .unwrap_or("A prompt of an MCP server");
    Command::new(name, usage(&prompt), glimpse(description, 200))
}

/// Words go to the arguments in order, or by `NAME=VALUE`. The last one takes all that are left.
fn bind(prompt: &Prompt, typed: &str) -> Result<Map<String, Value>> {
    let wrong = |message: String| {
        Error::new(Code::InvalidInput, message)
            .hint(format!("its arguments are: {}", usage(prompt)))
    };
    // An apostrophe in a sentence opens no quotation.
    let words = shlex::split(typed).filter(|_| typed.contains('"') || typed.contains("='"));
    let mut words = words.unwrap_or_else(|| typed.split_whitespace().map(String::from).collect());
    let mut bound = Map::new();
    words.retain(|word| match word.split_once('=') {
        Some((name, value)) if arguments(prompt).iter().any(|it| it.name == name) => {
            bound.insert(name.into(), value.into());
            false
        }
        _ => true,
    });
    let open = Vec::from_iter(arguments(prompt).iter().filter(|it| !bound.contains_key(&it.name)));
    for (place, argument) in open.iter().enumerate() {
        let count = if place + 1 == open.len() { words.len() } else { words.len().min(1) };
        if count > 0 {
            let value = Vec::from_iter(words.drain(..count)).join(" ");
            bound.insert(argument.name.clone(), value.into());
        } else if argument.required == Some(true) {
            return Err(wrong(format!("the prompt needs its `{:.100}`", argument.name)));
        }
    }
    Ok(bound)
}

pub(super) async fn expand(server: &Server, prompt: &Prompt, typed: &str) -> Result<Expansion> {
    let params = json!({"name": prompt.name, "arguments": bind(prompt, typed)?});
    let get = async {
        let request = listing::request("prompts/get", params)?;
        server.line().await?.peer.send_request(request).await.map_err(|error| cause(&error))
    };
    let failed = |why: &str| {
        let message = format!("the MCP server `{}` gave no prompt: {why:.500}", server.name);
        Error::new(Code::Io, message).hint("see /mcp")
    };
    let result = json!(get.await.map_err(|why| failed(&why))?);
    let part = |piece| match piece {
        Piece::Text(text) => Part::text(text),
        Piece::Image(_) => Part::text("[An image is left out.]"),
    };
    let more = Vec::from_iter(output::pieces(&result).map(part));
    if more.is_empty() {
        return Err(failed("its answer has no messages"));
    }
    Ok(Expansion::Work(Work::Prompt { more, calls: Vec::new() }))
}
