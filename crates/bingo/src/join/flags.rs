//! Joining changes no setting, so a flag that would change one is refused.

use std::fmt::Display;
use std::path::PathBuf;

use bingo_sdk::{Code, Error, Result, SessionConfig, SessionState, dollars};

use crate::config::Layers;
use crate::places::Places;
use crate::{Options, assembly};

/// A deny rule from `--set` counts too: a holder that lacks it would run what it forbids.
pub(super) fn given(options: &Options, places: &Places) -> Result<SessionConfig> {
    let mut flags = assembly::flags(options, places)?;
    let denied = Layers::read(options, places)?.overridden()?.permissions.deny;
    flags.deny.get_or_insert_default().extend(denied.iter().map(ToString::to_string));
    Ok(flags)
}

/// A warning of the flags that belong to a process and not to its sessions.
pub(super) fn dormant(options: &Options, places: &Places) -> Result<Option<String>> {
    let budgets = Layers::read(options, places)?.overridden()?.tuning();
    let flags = [
        budgets.max_rounds.map(|_| "--max-rounds"),
        budgets.max_tokens.map(|_| "--max-tokens"),
        options.mcp_configs.first().map(|_| "--mcp-config"),
        options.append_system_prompt.as_ref().map(|_| "--append-system-prompt"),
    ];
    let flags = Vec::from_iter(flags.into_iter().flatten()).join(", ");
    let why = "another process runs this session, so these have no effect until that one leaves";
    Ok((!flags.is_empty()).then(|| format!("{why}: {flags}")))
}

pub(super) fn check(flags: &SessionConfig, session: &SessionState) -> Result<()> {
    let config = &session.config;
    let id = session.summary.id;
    let model = &session.summary.model;
    let text = |dir: &PathBuf| dir.display().to_string();
    let cost = |it: &SessionConfig| it.max_micro_dollars.map(|micro| dollars(micro.get()));
    let difference = (model.as_ref().and_then(|_| differs("--model", &flags.model, model)))
        .or_else(|| differs("--effort", &flags.effort, &config.effort))
        .or_else(|| differs("--context-window", &flags.context_window, &config.context_window))
        .or_else(|| differs("--permission-mode", &flags.mode, &config.mode))
        .or_else(|| differs("--max-cost", &cost(flags), &cost(config)))
        .or_else(|| {
            lacks(
                "--fallback-model",
                &flags.fallback_models,
                &config.fallback_models,
                String::clone,
            )
        })
        .or_else(|| lacks("--allow", &flags.allow, &config.allow, String::clone))
        .or_else(|| lacks("--deny", &flags.deny, &config.deny, String::clone))
        .or_else(|| lacks("--add-dir", &flags.dirs, &config.dirs, text));
    let Some(difference) = difference else { return Ok(()) };
    let message = format!("session {id} is running in another process, {difference}");
    Err(Error::new(Code::Config, message).hint(
        "leave the flag out to join it; a flag changes a session only when it is not running",
    ))
}

fn differs<T: Display + PartialEq>(
    flag: &str,
    given: &Option<T>,
    has: &Option<T>,
) -> Option<String> {
    let given = given.as_ref().filter(|_| given != has)?;
    Some(match has {
        Some(has) => format!("with {flag} {has} and not {given}"),
        None => format!("without {flag} {given}"),
    })
}

fn lacks<T: PartialEq>(
    flag: &str,
    given: &Option<Vec<T>>,
    has: &Option<Vec<T>>,
    text: impl Fn(&T) -> String,
) -> Option<String> {
    let has = has.as_deref().unwrap_or_default();
    let missing = given.iter().flatten().find(|given| !has.contains(given))?;
    Some(format!("without {flag} {}", text(missing)))
}
