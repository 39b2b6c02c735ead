//! `bingo` with no command: what must be settled before the terminal UI starts, and after it ends.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;

use bingo_kernel::Kit;
use bingo_providers::Providers;
use bingo_sandbox::Sandbox;
use bingo_sdk::secrets::{Masker, credentials_in, is_distinctive};
use bingo_sdk::{Code, Error, Host, Mode, Result, Selector, Sharing};
use bingo_surface_print::Ending;
use bingo_surface_tui::{Departure, Exit, Launch};
use futures::{StreamExt, stream};

use super::arguments::Main;
use super::trust::read_answer;
use super::{detach, leaving, login, say, shut_down, signals, stored, trust, warn};
use crate::config::{Config, Layers};
use crate::join::host;
use crate::places::{Places, Project};
use crate::storage::Storage;
use crate::{Options, assembly};

const NO_KEY: &str = "\
bingo needs a model. Run `bingo login`, or set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY.
Or use a model on this machine:  bingo --model ollama/NAME
Or watch it work, with no key:   bingo demo";

/// In the data folder. It holds the model that was last picked with `/model`.
const PICKED_MODEL: &str = "model";

const OFFER: &str = "\
In auto mode, bingo edits this project and runs commands without asking.
Commands run in a sandbox that guards your other files, secrets and network.

Use auto mode in this project? (recommended) [Y/n] ";

fn check_usage(main: &Main) -> Result<()> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Error::new(Code::InvalidInput, "the terminal UI needs a terminal")
            .hint("in a pipe or a script, use --print: bingo --print \"PROMPT\""));
    } else if main.output_format.is_some() {
        return Err(Error::new(Code::InvalidInput, "the terminal UI has no --output-format")
            .hint("add --print"));
    }
    Ok(())
}

pub(super) async fn run(main: Main, options: Options) -> Result<Ending> {
    check_usage(&main)?;
    let places = Places::find(&options.env, &options.cwd)?;
    let mut launch = launch(&main, &options, &places).await?;
    trust::offer(&options, &places)?;
    let cwd = &launch.cwd;
    let config = Layers::read(&options, &places)?.within(&places.project(cwd), cwd)?.config;
    let mut providers = assembly::providers(&config, &options.env, &places, cwd)?;
    let is_named = options.session.model.is_some() || config.session().model.is_some();
    if !is_named && let Some(Selector::Create { spec }) = &mut launch.selector {
        spec.model = picked_model(&places, &providers);
        if spec.model.is_none() && providers.default_model().is_err() {
            say("bingo needs a model.\n")?;
            let Some(provider) = login::choose()? else {
                return say(NO_KEY).map(|()| Ending::Misused);
            };
            login::login(Some(provider), &options).await?;
            providers = assembly::providers(&config, &options.env, &places, cwd)?;
        }
    }
    launch.masker = masker(&options, &places, &providers, &config)?;

    if let Some(Selector::Create { spec }) = &mut launch.selector
        && options.session.mode.is_none()
        && config.session().mode.is_none()
    {
        spec.mode = first_mode(&config, &places, &places.project(&spec.cwd))?;
    }
    show(host(options)?, launch, "bingo", Some(&places)).await
}

/// The last pick, while its provider can still be called.
fn picked_model(places: &Places, providers: &Providers) -> Option<String> {
    let model = std::fs::read_to_string(places.data.join(PICKED_MODEL)).ok()?.trim().to_owned();
    Kit { providers: providers.all(), ..Kit::default() }.check_model(Some(&model)).ok()?;
    providers.doubt(&model).is_none().then_some(model)
}

/// Offers `auto` once in each project, where the system has a sandbox.
fn first_mode(config: &Config, places: &Places, project: &Project) -> Result<Option<Mode>> {
    let chosen = config.chosen_mode(project);
    if chosen.is_some() || Sandbox::check().is_err() {
        return Ok(chosen);
    }
    let mode = match read_answer(OFFER)?.as_deref() {
        Some("" | "y" | "yes") => Mode::Auto,
        Some("n" | "no") => Mode::Ask,
        // It may be a prompt that was typed ahead.
        _ => return say("That was neither yes nor no, so this session asks.").map(|()| None),
    };
    config.choose_mode(places, project, &mode).unwrap_or_else(|error| warn(&error.explained()));
    say("").map(|()| Some(mode))
}

/// With the sessions of a server, whose folder `cwd` is.
pub(super) async fn connected(
    host: Arc<dyn Host>,
    selector: Option<Selector>,
    main: &Main,
    options: &Options,
    cwd: PathBuf,
) -> Result<Ending> {
    check_usage(main)?;
    let places = Places::find(&options.env, &options.cwd)?;
    let mut launch = common_launch(cwd, main, options, &places);
    launch.selector = selector;
    // The server's config is the one in force, so a mistake in the one here stops nothing.
    let configured = Layers::read(options, &places).and_then(|layers| {
        let config = layers.outside_projects()?;
        let providers = assembly::providers(&config, &options.env, &places, &options.cwd)?;
        masker(options, &places, &providers, &config)
    });
    launch.masker = configured.unwrap_or_else(|_| Masker::new(&credentials_in(&options.env)));
    show(host, launch, "bingo --connect URL", None).await
}

async fn show(
    host: Arc<dyn Host>,
    launch: Launch,
    command: &str,
    places: Option<&Places>,
) -> Result<Ending> {
    let stops =
        signals::listen_for(&[signals::INTERRUPT, signals::TERMINATE])?.map(|()| Departure::Stop);
    let hang_ups = signals::listen_for(&[signals::HANG_UP])?.map(|()| Departure::HangUp);
    let exit = bingo_surface_tui::run(host.clone(), launch, stream::select(stops, hang_ups)).await;
    let ending = match exit {
        Ok(exit) => {
            if let (Some(places), Some(model)) = (places, &exit.picked_model)
                && let Err(error) = std::fs::write(places.data.join(PICKED_MODEL), model)
            {
                warn(&format!("cannot remember the model: {error}"));
            }
            leave(&*host, exit, command).await
        }
        Err(error) => Err(error),
    };
    shut_down(&*host).await;
    ending
}

async fn leave(host: &dyn Host, exit: Exit, command: &str) -> Result<Ending> {
    let Exit { session, departure, left_running, has_schedules, .. } = exit;
    let ending = if matches!(departure, Departure::Quit | Departure::Detach) {
        Ending::Done
    } else {
        Ending::Interrupted
    };
    let Some(session) = session else { return Ok(ending) };
    if has_schedules && host.sharing(session) == Sharing::Alone {
        let _ = say(&format!("\nbingo: {}", bingo_client::unattended::SCHEDULES_REST));
    }
    // After a hang-up there is no terminal to tell.
    if let Some(attachment) = left_running {
        let _ = say(&format!("\nThe work goes on. To come back: {command} --resume {session}"));
        detach::hold(host, attachment).await?;
        return Ok(ending);
    }
    if ending == Ending::Done && host.sharing(session) == Sharing::Holder {
        leaving::hand_over(host, signals::listen()?).await;
    }
    let _ = say(&format!("\nTo go on: {command} --resume {session}"));
    Ok(ending)
}

async fn launch(main: &Main, options: &Options, places: &Places) -> Result<Launch> {
    let mut launch = common_launch(stored::here(options)?, main, options, places);
    match &main.resume {
        Some(Some(id)) => {
            let id = stored::resumed(options, id).await?;
            launch.selector = Some(Selector::ById { id });
        }
        Some(None) => launch.selector = None,
        None if main.continue_ => {
            launch.selector = Some(Selector::Latest { cwd: launch.cwd.clone() });
        }
        None => {}
    }
    Ok(launch)
}

/// The part of a launch that is the same for local sessions and a server's.
fn common_launch(cwd: PathBuf, main: &Main, options: &Options, places: &Places) -> Launch {
    let mut launch = Launch::new(cwd);
    launch.prompt = Some(main.prompt.join(" ")).filter(|prompt| !prompt.trim().is_empty());
    if let Some(check) = &main.until {
        launch.prompt = Some(format!(
            "/goal {} --until {check}",
            launch.prompt.as_deref().unwrap_or("Make the check pass.")
        ));
    }
    // A prompt wakes the session, and a command such as `/rewind` must not.
    launch.options.dormant = launch.prompt.is_some();
    let variable = |name: &str| options.env.get(name).filter(|value| !value.is_empty());
    if let Some(editor) = variable("VISUAL").or(variable("EDITOR")) {
        launch.editor.clone_from(editor);
    }
    launch.colour = variable("NO_COLOR").is_none();
    launch.history_file = Some(places.data.join("history.jsonl"));
    launch
}

fn masker(
    options: &Options,
    places: &Places,
    providers: &Providers,
    config: &Config,
) -> Result<Masker> {
    let mut secrets = assembly::secrets(&options.env, providers, config, places);
    secrets.extend(Storage::of(options)?.secrets().into_iter().filter(|it| is_distinctive(it)));
    Ok(Masker::new(&secrets))
}
