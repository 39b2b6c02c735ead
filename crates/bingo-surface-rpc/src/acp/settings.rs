//! What the editor's pickers offer: modes, config options and commands.

use agent_client_protocol_schema::v1::{
    self as acp, SessionConfigOptionCategory as Category, SessionConfigSelectOption as Choice,
    SessionUpdate,
};
use bingo_sdk::{Catalog, Effort, Mode, Result, SessionConfig, Settings};
use serde_json::Value;

use crate::fault::invalid;

const MODES: [(Mode, &str, &str); 5] = [
    (Mode::Ask, "Ask", "Ask before changing anything"),
    (Mode::Edits, "Edits", "Edit the project's files without asking"),
    (Mode::Auto, "Auto", "Edit the project, and run commands in a sandbox, without asking"),
    (Mode::Plan, "Plan", "Change nothing"),
    (Mode::Bypass, "Bypass", "Ask nothing; deny rules still hold"),
];
const NO_EFFORT: &str = "default";

pub(super) fn change(option: &str, value: &Value) -> Result<Settings> {
    let value = value.as_str().unwrap_or_default().trim();
    let unknown = |words: &[&str]| {
        invalid(format!("there is no {option} `{value:.40}`"))
            .hint(format!("use one of {}", words.join(", ")))
    };
    let mut settings = Settings::default();
    match (option, value) {
        (_, "") => return Err(invalid("the value is empty").hint("choose one of the options")),
        // It is offered only while it is in force, so there is nothing to change.
        ("effort", NO_EFFORT) => {}
        ("effort", _) => settings.effort = Some(value.parse().map_err(|_| unknown(Effort::WORDS))?),
        ("mode", _) => settings.mode = Some(value.parse().map_err(|_| unknown(Mode::WORDS))?),
        ("model", _) => settings.model = Some(value.into()),
        _ => {
            return Err(invalid(format!("there is no option `{option:.40}`"))
                .hint("use mode, model or effort"));
        }
    }
    Ok(settings)
}

pub(super) fn modes(config: &SessionConfig) -> acp::SessionModeState {
    let modes = MODES.map(|(mode, name, about)| {
        acp::SessionMode::new(mode.to_string(), name).description(about)
    });
    acp::SessionModeState::new(mode(config), modes.into())
}

pub(super) fn options(config: &SessionConfig, catalog: &Catalog) -> Vec<acp::SessionConfigOption> {
    let modes =
        MODES.map(|(mode, name, about)| Choice::new(mode.to_string(), name).description(about));
    let mut options = vec![
        acp::SessionConfigOption::select("mode", "Mode", mode(config), Vec::from(modes))
            .category(Category::Mode),
    ];
    if let Some(model) = &config.model {
        let models = catalog.models.iter().map(String::as_str).collect();
        options.push(select("model", "Model", model, models).category(Category::Model));
        let effort = config.effort.as_ref().map_or(NO_EFFORT, Effort::as_str);
        options.push(
            select("effort", "Effort", effort, Effort::WORDS.to_vec())
                .category(Category::ThoughtLevel),
        );
    }
    options
}

/// The updates for `change`, which has led to `config`.
pub(super) fn changes(
    change: &SessionConfig,
    config: &SessionConfig,
    catalog: &Catalog,
) -> Vec<SessionUpdate> {
    let mut updates = Vec::new();
    if change.mode.is_some() {
        updates.push(SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(mode(config))));
    }
    if change.mode.is_some() || change.model.is_some() || change.effort.is_some() {
        let update = acp::ConfigOptionUpdate::new(options(config, catalog));
        updates.push(SessionUpdate::ConfigOptionUpdate(update));
    }
    updates
}

/// Without `/new`: a thread cannot move to another session, and editors have their own button.
pub(super) fn commands(catalog: &Catalog) -> SessionUpdate {
    let commands = catalog.commands.iter().filter(|command| command.name != "new").map(|command| {
        let hint = (!command.arguments.is_empty())
            .then(|| acp::UnstructuredCommandInput::new(&command.arguments));
        acp::AvailableCommand::new(&command.name, &command.description)
            .input(hint.map(acp::AvailableCommandInput::Unstructured))
    });
    SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(commands.collect()))
}

fn mode(config: &SessionConfig) -> String {
    config.mode.as_ref().unwrap_or(&Mode::Ask).to_string()
}

fn select<'a>(
    id: &'static str,
    name: &str,
    current: &'a str,
    mut known: Vec<&'a str>,
) -> acp::SessionConfigOption {
    if !known.contains(&current) {
        known.insert(0, current);
    }
    let choices = Vec::from_iter(known.into_iter().map(|word| Choice::new(word.to_owned(), word)));
    acp::SessionConfigOption::select(id, name, current.to_owned(), choices)
}
