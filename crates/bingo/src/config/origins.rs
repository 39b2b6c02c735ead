//! Each value in force in one folder, and where it came from.

use std::time::Duration;

use bingo_kernel::Tuning;
use bingo_providers::Providers;
use bingo_rules::RulesConfig;
use bingo_sdk::{Mode, Result};
use bingo_tools::{McpServer, SandboxConfig, ToolsConfig};
use toml::{Table, Value};

use super::layer::{Source, adds_up, merged};
use super::{
    CheckpointsConfig, Config, Layer, Layers, Loaded, Override, StoreConfig, discreet, mcp,
};
use crate::Options;
use crate::places::{Places, Project};

/// The keys that may have no value at all.
const OPTIONAL: [&str; 8] = [
    "model",
    "fallback_models",
    "max_cost",
    "effort",
    "context_window",
    "max_rounds",
    "max_agents",
    "max_tokens",
];

/// A flag, the dotted key that it sets, and its value.
pub(crate) type Flag = (&'static str, &'static str, Value);

pub(crate) struct Setting {
    pub(crate) key: Vec<String>,
    /// With its secrets hidden.
    pub(crate) value: Option<Value>,
    pub(crate) source: String,
    /// It is not in force until the project is trusted.
    pub(crate) waits: bool,
}

/// In the order of their keys. A list that adds up has one setting for each of its sources.
pub(crate) fn settings(options: &Options, flags: Vec<Flag>) -> Result<Vec<Setting>> {
    let places = Places::find(&options.env, &options.cwd)?;
    let project = places.project(&options.cwd);
    let read = Layers::read(options, &places)?;
    let Loaded { config, trusted, files, .. } = read.within(&project, &options.cwd)?;
    let providers =
        Providers::new(&config.providers, &options.env, &options.cwd, Default::default())?;

    let mut settings = if trusted { Vec::new() } else { waiting(&project, &files)? };
    let mut layers = defaults(&config, &providers, &project);
    layers.extend(files.into_iter().chain(read.process));
    layers.extend(providers.sources().filter_map(|[provider, key, variable]| {
        let value = options.env.get(variable).map(|it| it.trim()).filter(|it| !it.is_empty())?;
        single(variable, ["providers", provider, key], value)
    }));
    let flags = flags.into_iter();
    layers.extend(flags.filter_map(|(flag, key, value)| single(flag, key.split('.'), value)));

    let holder = config.trust_holder(&project);
    let here = [&holder, &project.root, &options.cwd].map(|folder| folder.to_string_lossy());
    let in_force = merged(&layers);
    for (key, _) in leaves(&in_force) {
        if matches!(key[..], ["projects", folder, ..] if !here.iter().any(|it| it == folder)) {
            continue;
        }
        let given = layers.iter().filter_map(|layer| Some((layer, at(&layer.table, &key)?)));
        let mut given = Vec::from_iter(given);
        let last = given.pop();
        let is_added = |value: &Value| value.as_array().is_some_and(|list| !list.is_empty());
        given.retain(|(_, value)| key.last().is_some_and(|it| adds_up(it)) && is_added(value));
        let given = given.into_iter().chain(last);
        settings.extend(given.map(|(layer, value)| setting(&key, value, layer)));
    }
    for key in OPTIONAL.into_iter().filter(|key| !in_force.contains_key(*key)) {
        let key = vec![key.into()];
        settings.push(Setting { key, value: None, source: DEFAULT.into(), waits: false });
    }
    settings.sort_by(|a, b| (&a.key, a.waits).cmp(&(&b.key, b.waits)));
    Ok(settings)
}

/// What the files of a project that is not trusted say, and `kept` lacks.
fn waiting(project: &Project, kept: &[Layer]) -> Result<Vec<Setting>> {
    // As in a session, an `.mcp.json` need not be valid before it is trusted.
    let servers = mcp::project_files(project).filter_map(|file| mcp::read(&file).ok().map(Ok));
    let mut settings = Vec::new();
    for layer in servers.chain(project.configs.iter().map(|file| Layer::read(file))) {
        let layer = layer?;
        let kept = kept.iter().find(|kept| kept.source == layer.source);
        for (key, value) in leaves(&layer.table) {
            if kept.is_none_or(|kept| at(&kept.table, &key).is_none()) {
                settings.push(Setting { waits: true, ..setting(&key, value, &layer) });
            }
        }
    }
    Ok(settings)
}

const DEFAULT: &str = "default";

/// They are taken from the parts themselves, so that none is written twice.
fn defaults(config: &Config, providers: &Providers, project: &Project) -> Vec<Layer> {
    let tuning = Tuning::default();
    let store = StoreConfig::default();
    let server = McpServer::default();
    let seconds = |time: Duration| Value::try_from(time.as_secs());
    let common = [
        ("checkpoints", Value::try_from(CheckpointsConfig::default())),
        ("event_buffer_capacity", Value::try_from(tuning.event_buffer_capacity)),
        ("sandbox", Value::try_from(SandboxConfig::default())),
        ("permissions.mode", Value::try_from(Mode::Ask)),
        ("permissions.allow", Ok(Value::Array(Vec::new()))),
        ("permissions.deny", Ok(Value::Array(Vec::new()))),
        ("rules", Value::try_from(RulesConfig::default())),
        ("store.url", Value::try_from(store.url)),
        ("store.lease_s", seconds(store.lease_s)),
        ("store.sync", Value::try_from(store.sync)),
        ("stream.first_token_timeout_s", seconds(tuning.first_token_timeout)),
        ("stream.idle_timeout_s", seconds(tuning.idle_timeout)),
        ("stream.outage_wait_s", seconds(config.tuning().outage_wait)),
        ("stream.retries", Value::try_from(tuning.retries)),
        ("tools", Value::try_from(ToolsConfig::default())),
        ("model", Value::try_from(providers.default_model().ok())),
    ];
    let of_servers = [
        ("enabled", Value::try_from(server.enabled)),
        ("trust_read_only_hints", Value::try_from(server.trust_read_only_hints)),
        ("wait_s", seconds(server.wait)),
        ("start_timeout_s", seconds(server.start_timeout)),
        ("timeout_s", seconds(server.timeout)),
    ];
    let common =
        common.into_iter().map(|(key, value)| single(DEFAULT, key.split('.'), value.ok()?));
    let of_servers = config.mcp.keys().flat_map(|name| {
        let values = of_servers.clone().into_iter();
        values.map(move |(key, value)| single(DEFAULT, ["mcp", name, key], value.ok()?))
    });
    let trust = single(
        DEFAULT,
        ["projects", &config.trust_holder(project).to_string_lossy(), "trusted"],
        false,
    );
    common.chain(of_servers).chain([trust]).flatten().collect()
}

fn single<'a>(
    source: &str,
    key: impl IntoIterator<Item = &'a str, IntoIter: DoubleEndedIterator>,
    value: impl Into<Value>,
) -> Option<Layer> {
    let table = Override::at(key.into_iter(), value.into())?.0;
    Some(Layer { source: Source::Other(source.into()), table })
}

fn setting(key: &[&str], value: &Value, layer: &Layer) -> Setting {
    Setting {
        key: key.iter().map(|&part| part.into()).collect(),
        value: Some(discreet::shown(key, value)),
        source: layer.source.to_string(),
        waits: false,
    }
}

/// Each value that is no table, with the parts of its key.
pub(crate) fn leaves(table: &Table) -> Vec<(Vec<&str>, &Value)> {
    let mut all = Vec::new();
    for (name, value) in table {
        let below = value.as_table().map_or_else(|| vec![(Vec::new(), value)], leaves);
        all.extend(below.into_iter().map(|(key, it)| ([vec![name.as_str()], key].concat(), it)));
    }
    all
}

pub(crate) fn at<'a>(table: &'a Table, key: &[&str]) -> Option<&'a Value> {
    let (first, rest) = key.split_first()?;
    rest.iter().try_fold(table.get(*first)?, |value, name| value.get(name))
}
