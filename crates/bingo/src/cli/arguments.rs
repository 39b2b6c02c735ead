//! The grammar of the command line.

use std::ffi::OsString;
use std::iter::successors;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use bingo_sdk::{Effort, Mode, Result, SessionConfig};
use bingo_surface_print::{Format, OnQuestion};
use bingo_tools::Rule;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use toml::Value;

use super::sessions::Task;
use crate::config::Dollars;
use crate::config::origins::Flag;
use crate::{Options, places};

/// With `--print`, every word belongs to the prompt, even one such as `log` that names a command.
pub(super) fn parse(arguments: &[OsString]) -> Result<(Main, Option<Command>), clap::Error> {
    if let Ok(main @ Main { print: true, .. }) = Main::try_parse_from(arguments) {
        return Ok((main, None));
    }
    let mut grammar = grammar();
    let matches = grammar.try_get_matches_from_mut(arguments)?;
    let mut main = Main::from_arg_matches(&matches)?;
    let reader = matches.subcommand().filter(|(name, _)| reads(name));
    let levels = successors(reader, |(_, level): &(_, &ArgMatches)| level.subcommand());
    for (_, level) in levels {
        main.flags.set.extend(level.get_many("set").into_iter().flatten().cloned());
    }
    let command = matches.subcommand().map(|_| Command::from_arg_matches(&matches)).transpose()?;
    if command.is_some() && (main.print || main.continue_ || main.resume.is_some()) {
        let message = "--print, --continue and --resume cannot be used with a command";
        return Err(grammar.error(clap::error::ErrorKind::ArgumentConflict, message));
    }
    if command.is_some() && (main.until.is_some() || main.output_format == Some(RunFormat::Result))
    {
        let message = "--until and --output-format result cannot be used with a command";
        return Err(grammar.error(clap::error::ErrorKind::ArgumentConflict, message));
    }
    if main.connect.url.is_some() && (command.is_some() || main.copilot.headless) {
        let message = "--connect is for the terminal UI and --print; run the rest on the server";
        return Err(grammar.error(clap::error::ErrorKind::ArgumentConflict, message));
    }
    if let [word] = &main.prompt[..]
        && !arguments.iter().any(|it| it == "--")
        && let Some(meant) = near_command(word, &grammar)
    {
        let message = format!(
            "`{word}` is not a command; did you mean `bingo {meant}`? \
             To send it as a prompt, use `bingo -- {word}`"
        );
        return Err(grammar.error(clap::error::ErrorKind::InvalidSubcommand, message));
    }
    Ok((main, command))
}

fn near_command(word: &str, grammar: &clap::Command) -> Option<String> {
    let word = word.to_lowercase();
    let names = grammar.get_subcommands().map(|command| command.get_name()).chain(["--version"]);
    // Among short words, such as `go` and `log`, most are near each other.
    let most = match word.len() {
        ..4 => 0,
        4..8 => 1,
        _ => 2,
    };
    let distances =
        names.map(|name| (strsim::osa_distance(&word, name.trim_start_matches('-')), name));
    distances.min().filter(|(distance, _)| *distance <= most).map(|(_, name)| name.into())
}

pub(super) fn grammar() -> clap::Command {
    Command::augment_subcommands(Main::command())
        .mut_subcommands(|it| if reads(it.get_name()) { with_set(it) } else { it })
}

/// Whether `command` reads stored sessions. Of the session options, those take `--set` alone.
fn reads(command: &str) -> bool {
    matches!(command, "answer" | "log" | "rules" | "sessions")
}

/// Adds `--set` at every level. A global flag would keep one level's values and drop the others.
fn with_set(command: clap::Command) -> clap::Command {
    let set = clap::Arg::new("set").long("set").value_name("KEY=VALUE");
    let set = set.action(clap::ArgAction::Append).help("Override a config key, such as store.url");
    command.arg(set).mut_subcommands(with_set)
}

#[derive(Parser)]
#[command(name = "bingo", version, about, args_override_self = true)]
#[command(after_help = "Try it with no key and no network: bingo demo")]
pub(super) struct Main {
    /// The task. With --print, a pipe or a file on stdin is added to it; `-` waits for a slow one
    pub(super) prompt: Vec<String>,
    /// Run the task with nobody to ask, and print the answer
    #[arg(short, long)]
    pub(super) print: bool,
    /// What goes to stdout [default: text]
    #[arg(long = "output-format", id = "run_format", value_name = "FORMAT", ignore_case = true)]
    pub(super) output_format: Option<RunFormat>,
    /// Go on working until this command exits with 0
    #[arg(long, value_name = "COMMAND", value_parser = check)]
    pub(super) until: Option<String>,
    /// With --print: print the session's id and return, while the work goes on
    #[arg(long, requires = "print")]
    pub(super) detach: bool,
    /// With --print: deny a question, fail, or wait for `bingo answer` [default: deny; wait with --detach]
    #[arg(long, value_name = "deny|fail|wait", requires = "print")]
    pub(super) on_question: Option<OnQuestion>,
    /// With --print: hold the answer to the JSON Schema in this file
    #[arg(long, value_name = "FILE", requires = "print")]
    pub(super) json_schema: Option<PathBuf>,
    /// Go on with this folder's latest session
    #[arg(short, long = "continue", id = "continue", conflicts_with = "resume")]
    pub(super) continue_: bool,
    /// Go on with the session whose id is this, or starts with it; with none, pick one
    #[arg(short, long, value_name = "ID")]
    pub(super) resume: Option<Option<String>>,
    /// Work in the git worktree of this name, on a branch of its own; it is made if need be
    #[arg(long, value_name = "NAME", conflicts_with_all = ["resume", "connect"])]
    pub(super) worktree: Option<String>,
    #[command(flatten)]
    pub(super) flags: Flags,
    #[command(flatten)]
    pub(super) connect: super::connect::Connect,
    #[command(flatten)]
    pub(super) copilot: super::copilot::Runtime,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Watch a scripted model reach a goal through a kill, with no key and no network
    Demo,
    /// Store a provider's API key, or sign in with ChatGPT
    Login {
        /// Such as anthropic, openai or chatgpt. A key is read from stdin
        provider: Option<String>,
    },
    /// Remove a stored key or login
    Logout {
        /// The provider
        provider: String,
    },
    /// List the models that you can reach
    Models {
        /// Only those with this in their name
        word: Option<String>,
        /// Fetch a newer catalogue, from models.dev or from a copy of its api.json
        #[arg(long, value_name = "URL|FILE", num_args = 0..=1, conflicts_with = "word")]
        #[arg(default_missing_value = bingo_providers::CATALOG_URL)]
        refresh: Option<String>,
        /// Text, or one JSON object a line [default: text]
        #[arg(long, value_name = "FORMAT", ignore_case = true)]
        output_format: Option<OutputFormat>,
    },
    /// Add, list, update or remove plugins, or write a new one
    Plugin {
        #[command(subcommand)]
        task: super::plugin::Task,
    },
    /// Add, list or remove MCP servers, or sign in to one
    Mcp {
        #[command(subcommand)]
        task: super::mcp::Task,
    },
    /// Show the question that a session waits on, or answer it
    Answer {
        /// The session's id or the start of it, or the question's id
        id: String,
        /// `allow`, `deny` and perhaps a reason, or your words if the model has asked
        answer: Vec<String>,
    },
    /// Show a stored session
    Log {
        /// The session's id, or the start of it [default: this folder's latest]
        id: Option<String>,
        /// A transcript, or the stored frames [default: text]
        #[arg(long, value_name = "FORMAT", ignore_case = true)]
        output_format: Option<OutputFormat>,
        /// Print the facts that rules see, one JSON object a line
        #[arg(long)]
        facts: bool,
        /// Go on printing as the session grows, until Ctrl-C
        #[arg(short, long, conflicts_with = "facts")]
        follow: bool,
    },
    /// List rules, write a new one, or try them on a stored session
    Rules {
        #[command(subcommand)]
        task: super::rules::Task,
        /// Text, or one JSON object a line [default: text]
        #[arg(long, global = true, value_name = "FORMAT", ignore_case = true)]
        output_format: Option<OutputFormat>,
    },
    /// List, stop, search, fork, delete, verify, repair, export or copy stored sessions
    Sessions {
        #[command(subcommand)]
        task: Task,
        /// Text, or one JSON object a line [default: text]
        #[arg(long, global = true, value_name = "FORMAT", ignore_case = true)]
        output_format: Option<OutputFormat>,
    },
    /// Serve sessions over JSON-RPC
    #[command(group(clap::ArgGroup::new("transport").required(true).args(["stdio", "listen"])))]
    Serve {
        /// One message a line, on stdin and stdout
        #[arg(long)]
        stdio: bool,
        #[command(flatten)]
        listen: super::listen::Listen,
        #[command(flatten)]
        flags: Flags,
    },
    /// Serve a page with all your sessions, and print a link that signs a browser in
    Web {
        #[command(subcommand)]
        task: Option<super::web::Task>,
        /// PORT of this machine's loopback, or HOST:PORT [default: 7717, or any that is free]
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
        /// Where browsers reach the page, such as https://bingo.example.com behind a proxy
        #[arg(long, value_name = "URL")]
        url: Option<String>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Serve an editor over the Agent Client Protocol, on stdin and stdout
    Acp {
        #[command(flatten)]
        flags: Flags,
    },
    /// Connect the Telegram, Matrix, Slack and Feishu bots of your config
    Chat {
        #[command(flatten)]
        flags: Flags,
    },
    /// Check the config, keys, rules, store and MCP servers, and say how to mend each
    Doctor {
        /// Text, or one JSON object a line [default: text]
        #[arg(long, value_name = "FORMAT", ignore_case = true)]
        output_format: Option<OutputFormat>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Show each setting in force in this folder, and where it came from
    Config {
        /// Only this key or table, such as stream.retries or mcp
        key: Option<String>,
        /// Text, or one JSON object a line [default: text]
        #[arg(long, value_name = "FORMAT", ignore_case = true)]
        output_format: Option<OutputFormat>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Print the JSON Schema of the JSON-RPC messages and frames
    Schema,
    /// Let a project run its rules and hooks, and do more than tighten permissions
    Trust {
        /// Any folder of the project
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
    },
    /// Print the script that completes bingo's commands and flags in a shell
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the man pages
    Man {
        /// Where they go, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum OutputFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum RunFormat {
    Text,
    Json,
    Result,
}

impl Main {
    /// The format that stands after a command, or else the one before it.
    pub(super) fn format(&self, after: Option<OutputFormat>) -> Format {
        match (after, self.output_format) {
            (Some(OutputFormat::Json), _) | (None, Some(RunFormat::Json)) => Format::Json,
            _ => Format::Text,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Session options")]
pub(super) struct Flags {
    /// The model, or a word of its name such as sonnet [default: chosen by the API key that is set]
    #[arg(short, long, value_name = "PROVIDER/NAME")]
    model: Option<String>,
    /// How hard it thinks: none, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL")]
    effort: Option<Effort>,
    /// The model's window, in tokens
    #[arg(long, value_name = "N")]
    context_window: Option<NonZeroU64>,
    /// Stop after this many requests for one prompt, counting sub-agents
    #[arg(long, value_name = "N")]
    max_rounds: Option<NonZeroU32>,
    /// Stop once one prompt has cost this many tokens, in and out, counting sub-agents
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroU64>,
    /// Stop once one prompt has cost this much, counting sub-agents
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    max_cost: Option<f64>,
    /// A model to go on with while the first cannot answer; repeatable
    #[arg(long, value_name = "PROVIDER/NAME")]
    fallback_model: Vec<String>,
    /// What runs without asking: ask, edits, auto, plan or bypass [default: ask]
    #[arg(long, value_name = "MODE")]
    permission_mode: Option<Mode>,
    /// Allow without asking, such as 'bash(cargo test *)'; repeatable
    #[arg(long, value_name = "RULE", value_parser = rule)]
    allow: Vec<String>,
    /// Deny in every mode, such as 'read(.env)'; repeatable
    #[arg(long, value_name = "RULE", value_parser = rule)]
    deny: Vec<String>,
    /// Count another folder as part of the project; repeatable
    #[arg(long, value_name = "DIR")]
    add_dir: Vec<PathBuf>,
    /// Use the MCP servers of this JSON file too; repeatable
    #[arg(long, value_name = "FILE")]
    mcp_config: Vec<PathBuf>,
    /// Add to the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    append_system_prompt: Option<String>,
    /// Override a config key; the value is TOML, or else a string; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

fn rule(text: &str) -> Result<String, String> {
    text.parse::<Rule>().map(|_| text.trim().to_owned()).map_err(|error| error.to_string())
}

fn check(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|it| !it.is_empty()).ok_or("expected a command")
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().unwrap_or(f64::NAN);
    Dollars::try_from(amount).map(|_| amount)
}

impl Flags {
    /// Those that are given, and stand for a config key.
    pub(super) fn settings(&self) -> impl Iterator<Item = Flag> {
        let rules = |rules: &[String]| Some(rules.to_vec()).filter(|rules| !rules.is_empty());
        let all = [
            ("--model", "model", Value::try_from(&self.model)),
            ("--effort", "effort", Value::try_from(&self.effort)),
            ("--context-window", "context_window", Value::try_from(self.context_window)),
            ("--max-rounds", "max_rounds", Value::try_from(self.max_rounds)),
            ("--max-tokens", "max_tokens", Value::try_from(self.max_tokens)),
            ("--max-cost", "max_cost", Value::try_from(self.max_cost)),
            ("--fallback-model", "fallback_models", Value::try_from(rules(&self.fallback_model))),
            ("--permission-mode", "permissions.mode", Value::try_from(&self.permission_mode)),
            ("--allow", "permissions.allow", Value::try_from(rules(&self.allow))),
            ("--deny", "permissions.deny", Value::try_from(rules(&self.deny))),
        ];
        // TOML has no value for `None`.
        all.into_iter().filter_map(|(flag, key, value)| Some((flag, key, value.ok()?)))
    }

    /// Flags may stand on both sides of a command. Lists add up, so that no deny is dropped.
    pub(super) fn apply(&self, options: &mut Options) -> Result<()> {
        let session = &mut options.session;
        session.merge(&SessionConfig {
            model: self.model.clone(),
            effort: self.effort.clone(),
            context_window: self.context_window.map(NonZeroU64::get),
            mode: self.permission_mode.clone(),
            ..SessionConfig::default()
        });
        session.allow.get_or_insert_default().extend_from_slice(&self.allow);
        session.deny.get_or_insert_default().extend_from_slice(&self.deny);
        if !self.fallback_model.is_empty() {
            session.fallback_models.get_or_insert_default().extend_from_slice(&self.fallback_model);
        }
        for dir in &self.add_dir {
            session.dirs.get_or_insert_default().push(places::folder(&options.cwd, dir)?);
        }
        options.mcp_configs.extend_from_slice(&self.mcp_config);
        // Not parsed by clap, whose error would repeat a value that may be a key.
        for set in &self.set {
            options.overrides.push(set.parse()?);
        }
        let rounds = self.max_rounds.map(|most| format!("max_rounds={most}"));
        let tokens = self.max_tokens.map(|most| format!("max_tokens={most}"));
        let cost = self.max_cost.map(|most| format!("max_cost={most}"));
        for budget in rounds.into_iter().chain(tokens).chain(cost) {
            options.overrides.push(budget.parse()?);
        }
        if let Some(text) = &self.append_system_prompt {
            options.append_system_prompt = Some(text.clone());
        }
        Ok(())
    }
}
