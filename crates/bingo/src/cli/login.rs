//! `bingo login` and `bingo logout`, and the help for someone who starts with no key.

use std::io::{self, IsTerminal, Read, Write};

use bingo_providers::Providers;
use bingo_sdk::{Code, Error, Result};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use super::callback::Callback;
use super::trust::read_answer;
use super::{io_failure, say, warn};
use crate::config::Layers;
use crate::places::Places;
use crate::{Options, assembly};

const LONGEST_KEY: u64 = 16 << 10;

const MENU: [(&str, &str); 5] = [
    ("anthropic", "Anthropic, with an API key"),
    ("openai", "OpenAI, with an API key"),
    ("chatgpt", "Your ChatGPT plan, through the browser"),
    ("gemini", "Gemini, with an API key"),
    ("openrouter", "OpenRouter, with an API key"),
];

/// A project's config has no say in where a key is sent.
fn providers(options: &Options, places: &Places) -> Result<Providers> {
    let config = Layers::read(options, places)?.outside_projects()?;
    assembly::providers(&config, &options.env, places, &options.cwd)
}

/// Asks for a provider. There is none if the user gives no answer.
pub(super) fn choose() -> Result<Option<String>> {
    let rows = (1..).zip(MENU).map(|(number, (_, text))| format!("  {number}. {text}\n"));
    let question = format!(
        "{}\nSign in with (a number, or another provider's name): ",
        String::from_iter(rows)
    );
    let answer = read_answer(&question)?.filter(|answer| !answer.is_empty());
    Ok(answer.map(|answer| {
        let listed = answer.parse().ok().and_then(|number: usize| MENU.get(number.checked_sub(1)?));
        listed.map_or(answer, |(id, _)| (*id).into())
    }))
}

pub(super) async fn login(provider: Option<String>, options: &Options) -> Result<()> {
    let places = Places::find(&options.env, &options.cwd)?;
    let providers = providers(options, &places)?;
    let provider =
        if provider.is_none() && io::stdin().is_terminal() { choose()? } else { provider };
    let provider = provider.ok_or_else(|| {
        Error::new(Code::InvalidInput, "no provider is named")
            .hint("write one, as in: bingo login anthropic")
    })?;
    let id = providers.id(&provider)?;
    if providers.signs_in(id) {
        let callback = Callback::listen(None, "/auth/callback").await?;
        let sign_in = providers.sign_in(id, callback.redirect.as_str())?;
        let address = callback.wait(sign_in.url.as_str(), &options.env).await?;
        return say(&format!("Signed in to {id} as {}.", sign_in.finish(&address).await?));
    }
    assembly::logins(&places).put(id, Some(providers.key_login(id, &read_key(id)?)?))?;
    if let Some(source) = providers.overriding_key(id) {
        warn(&format!("{source} is set, and is used in place of the stored key"));
    }
    say(&format!("Stored the key for {id}."))
}

fn read_key(id: &str) -> Result<String> {
    let failed = |error: io::Error| io_failure("read the key", &error);
    let mut bytes = Vec::new();
    if let Ok(usual) = tcgetattr(io::stdin()) {
        // Ctrl-C would leave the terminal with no echo, so it ends the line like Enter.
        let mut hidden = usual.clone();
        hidden.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
        hidden.special_codes[rustix::termios::SpecialCodeIndex::VEOL] = 3;
        tcsetattr(io::stdin(), OptionalActions::Now, &hidden)
            .map_err(|error| failed(error.into()))?;
        let _ = write!(io::stderr(), "Paste the API key for {id} (it is not shown): ");
        bytes.resize(LONGEST_KEY as usize, 0);
        let read = io::stdin().read(&mut bytes);
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &usual);
        let _ = writeln!(io::stderr());
        bytes.truncate(read.map_err(failed)?);
    } else {
        io::stdin().take(LONGEST_KEY).read_to_end(&mut bytes).map_err(failed)?;
    }
    let text = bingo_sdk::text::decode_lossy(&bytes);
    let key = text.trim().trim_matches(['"', '\'']);
    if key.is_empty()
        || key.len() as u64 == LONGEST_KEY
        || !key.chars().all(|c| c.is_ascii_graphic())
    {
        return Err(Error::new(Code::InvalidInput, "that is no API key, so nothing is stored")
            .hint("give the key alone, on one line"));
    }
    // Anthropic allows the tokens of Claude plans only in its own apps.
    if key.starts_with("sk-ant-oat") {
        let error = Error::new(
            Code::InvalidInput,
            "that is the token of a Claude plan, which other apps may not use",
        );
        return Err(error.hint("make an API key in Anthropic's console"));
    }
    Ok(key.into())
}

pub(super) async fn logout(provider: &str, options: &Options) -> Result<()> {
    let places = Places::find(&options.env, &options.cwd)?;
    let providers = providers(options, &places)?;
    let id = providers.id(provider)?;
    forget(id, id, &places).await
}

pub(super) async fn forget(login: &str, shown: &str, places: &Places) -> Result<()> {
    let logins = assembly::logins(places);
    // A refresh that is under way would store it again.
    let _guard = logins.lock().await?;
    if logins.get(login)?.is_none() {
        return say(&format!("No login is stored for {shown}."));
    }
    logins.put(login, None)?;
    say(&format!("Removed the login for {shown} from this machine."))
}
