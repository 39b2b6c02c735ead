//! `bingo rules`, and `bingo log --facts`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_rules::{Action, Engine, Fact, Facts, Firing, Rule, RulesConfig};
use bingo_sdk::{Act, Code, Error, Event, Result, SessionId, Store};
use bingo_surface_print::{Ending, Format, json_line};
use clap::Subcommand;
use futures::TryStreamExt;
use serde_json::json;

use super::{io_failure, say, stored, warn};
use crate::Options;
use crate::config::{Layers, Loaded};
use crate::places::{Places, shell_word};
use crate::rule_files::{EXTENSION, name_of, user_folder};
use crate::rules::{self, Files};
use crate::storage::Storage;

#[derive(Subcommand)]
pub(super) enum Task {
    /// List the rules of this folder, built-in ones too
    List,
    /// Write a working rule into your rules folder
    New {
        /// Letters, digits, - and _
        name: String,
    },
    /// Print where each rule fires in a stored session, and change nothing
    Replay {
        /// The session's id, or the start of it [default: this folder's latest]
        id: Option<String>,
        /// Use this rule file instead of the rules in force; repeatable
        #[arg(long, value_name = "FILE")]
        rule: Vec<PathBuf>,
    },
}

pub(super) async fn run(task: Task, format: Format, options: &Options) -> Result<Ending> {
    let places = Places::find(&options.env, &options.cwd)?;
    match task {
        Task::List => list(format, options, &places)?,
        Task::New { name } => new(name.trim(), format, &places)?,
        Task::Replay { id, rule } => {
            let store = Storage::of(options)?.store();
            let session = stored::named_or_latest(&*store, id.as_deref(), options).await?;
            return replay(&*store, session, &rule, format, options, &places).await;
        }
    }
    Ok(Ending::Done)
}

pub(super) async fn facts(store: &dyn Store, session: SessionId) -> Result<()> {
    let mut frames = store.read(session, 0);
    let mut facts = Facts::default();
    while let Some(frame) = frames.try_next().await? {
        for fact in facts.step(&frame) {
            say(&json_line(&json!(fact)))?;
        }
    }
    Ok(())
}

fn list(format: Format, options: &Options, places: &Places) -> Result<()> {
    let cwd = stored::here(options)?;
    let project = places.project(&cwd);
    let Loaded { config, trusted, .. } = Layers::read(options, places)?.within(&project, &cwd)?;
    let files = Files::find(places, &project, trusted)?;
    let mut in_force = config.rules.built_in(places.home.as_deref());
    in_force.extend(rules::load(places, &project, trusted, &config.rules, &mut Vec::new())?);

    let built_in = RulesConfig::BUILT_IN.iter().map(|name| (name.to_string(), None));
    let from_files = files.usable.iter().chain(&files.untrusted);
    let rows = built_in.chain(from_files.map(|file| (name_of(file), Some(file))));
    for (name, file) in rows {
        let waits = file.is_some_and(|file| files.untrusted.contains(file));
        let rule = in_force.iter().find(|rule| !waits && rule.name() == name);
        let status = match rule {
            Some(_) => "on",
            None if waits => "untrusted",
            None => "off",
        };
        let wanted = Fact::TYPES.iter().filter(|kind| rule.is_some_and(|rule| rule.wants(kind)));
        let facts = Vec::from_iter(wanted.copied());
        let file = file.map(|it| it.to_string_lossy());
        let gate = rule.is_some_and(|rule| rule.is_gate());
        say(&match format {
            Format::Json => json_line(&json!({
                "name": name, "status": status, "gate": gate, "facts": facts, "file": file,
            })),
            Format::Text => {
                let source = file.unwrap_or("built in".into());
                let gate = if gate { "gate" } else { "" };
                let row = format!("{name:22} {status:9} {gate:4}  {source}  {}", facts.join(", "));
                row.trim_end().into()
            }
        })?;
    }
    Ok(())
}

fn new(name: &str, format: Format, places: &Places) -> Result<()> {
    let name = name.strip_suffix(&format!(".{EXTENSION}")).unwrap_or(name);
    let refuse = |why: String| Error::new(Code::InvalidInput, why).hint("choose another name");
    rules::check_name(name, [].into_iter()).map_err(refuse)?;
    let folder = user_folder(places);
    let file = folder.join(format!("{name}.{EXTENSION}"));
    let failed = |error| io_failure(&format!("write {}", file.display()), &error);
    fs::create_dir_all(&folder).map_err(failed)?;
    let mut created = File::create_new(&file).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => refuse(format!("{} already exists", file.display())),
        _ => failed(error),
    })?;
    created.write_all(include_bytes!("rules/template.rhai")).map_err(failed)?;
    let path = shell_word(&file);
    say(&match format {
        Format::Json => json_line(&json!({"name": name, "file": file.to_string_lossy()})),
        Format::Text => format!(
            "Wrote {path}. It applies to each session that opens from now on.\n\
             To try it on this folder's latest: bingo rules replay --rule {path}"
        ),
    })
}

async fn replay(
    store: &dyn Store,
    session: SessionId,
    drafts: &[PathBuf],
    format: Format,
    options: &Options,
    places: &Places,
) -> Result<Ending> {
    let mut frames = store.read(session, 0);
    let mut engine = None;
    let mut ending = Ending::Done;
    let mut has_fired = false;
    while let Some(frame) = frames.try_next().await? {
        if let (None, Event::SessionUpdated { summary, .. }) = (&engine, &frame.event) {
            engine = Some(engine_for(&summary.cwd, drafts, options, places)?);
        }
        for firing in engine.iter_mut().flat_map(|engine| engine.step(&frame)) {
            has_fired = true;
            if firing.action.is_err() {
                ending = Ending::Failed;
            }
            say(&describe(&firing, format))?;
        }
    }
    if !has_fired {
        warn("no rule fires in this session");
    }
    Ok(ending)
}

/// The rules in force are those of the session's folder, wherever this command runs.
fn engine_for(
    cwd: &Path,
    drafts: &[PathBuf],
    options: &Options,
    places: &Places,
) -> Result<Engine> {
    let project = places.project(cwd);
    let mut warnings = Vec::new();
    let Loaded { config, trusted, .. } = Layers::read(options, places)?.within(&project, cwd)?;
    let rules: Vec<Arc<dyn Rule>> = match drafts {
        [] => {
            let own = rules::load(places, &project, trusted, &config.rules, &mut warnings)?;
            [config.rules.built_in(places.home.as_deref()), own].concat()
        }
        drafts => {
            if let Some(absent) = drafts.iter().find(|file| !file.exists()) {
                let message = format!("there is no file {}", absent.display());
                return Err(Error::new(Code::NotFound, message).hint("give a rule file's path"));
            }
            rules::compile(drafts)?
        }
    };
    warnings.iter().for_each(|warning| warn(&warning.explained()));
    Ok(Engine::new(rules.into(), config.rules.max_per_turn))
}

fn describe(Firing { rule, cause, action }: &Firing, format: Format) -> String {
    let (action, text) = match action {
        Ok(Action::Ask(text)) => ("ask", text.as_str()),
        Ok(Action::Deny(text)) => ("deny", &**text),
        Ok(Action::React(Act::Tell(_, text))) => ("tell", &**text),
        Ok(Action::React(Act::Note(text))) => ("note", &**text),
        Ok(Action::React(Act::SendBack(text))) => ("send_back", &**text),
        Ok(Action::React(Act::Stop(text))) => ("stop", &**text),
        Ok(Action::React(Act::Call(call))) => {
            ("run", call.input["command"].as_str().unwrap_or(&call.name))
        }
        Ok(_) => ("act", ""),
        Err(why) => ("failed", &**why),
    };
    match format {
        Format::Json => {
            json_line(&json!({"rule": rule, "action": action, "text": text, "fact": cause}))
        }
        Format::Text => {
            let Fact { ts, id, .. } = &**cause;
            let text = text.replace('\n', " ");
            format!("{ts:.0}  {rule}  {} {id}  {action}: {text}", cause.kind())
        }
    }
}
