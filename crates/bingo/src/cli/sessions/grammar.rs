//! The arguments of `bingo sessions`.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand, ValueEnum};

#[derive(Subcommand)]
pub(in crate::cli) enum Task {
    #[command(flatten)]
    InPlace(InPlace),
    /// Copy sessions, with their whole trees, between files and PostgreSQL
    Copy(Route),
}

/// What takes one store.
#[derive(Subcommand)]
pub(in crate::cli) enum InPlace {
    /// List sessions, the most recently written first
    List {
        #[command(flatten)]
        filter: Filter,
    },
    /// End a session's turn, hand back its queue and pause its goal
    Stop {
        /// The session's id, or the start of it
        id: String,
    },
    /// Find text in titles, prompts, replies and tool calls, in any letter case
    Search {
        /// The words to find, as one phrase
        #[arg(required = true)]
        text: Vec<String>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Copy a session into a new one, and print its id
    Fork {
        /// The session's id, or the start of it [default: this folder's latest]
        id: Option<String>,
        /// The last turn to copy: its number from 1, or its id [default: all]
        #[arg(long)]
        turn: Option<String>,
    },
    /// Delete sessions for good, with their sub-agents
    Delete {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Check journals and the blobs that they name
    Verify {
        /// [default: every session]
        #[arg(value_name = "ID")]
        ids: Vec<String>,
    },
    /// Rewrite a damaged journal from its sound frames, and keep a copy of the old one
    Repair { id: String },
    /// Write a session as Markdown, or as one self-contained HTML page
    Export {
        /// The session's id, or the start of it [default: this folder's latest]
        id: Option<String>,
        /// [default: html if FILE ends in .html, or else markdown]
        #[arg(long, ignore_case = true)]
        format: Option<ExportFormat>,
        /// [default: stdout]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("ends").required(true).multiple(true).args(["from", "to"])))]
pub(in crate::cli) struct Route {
    #[arg(value_name = "ID", required_unless_present = "all", conflicts_with = "all")]
    pub(super) ids: Vec<String>,
    /// Every session
    #[arg(long)]
    all: bool,
    /// A postgres:// URL, or `files` [default: the configured store]
    #[arg(long, value_name = "STORE")]
    pub(super) from: Option<String>,
    /// A postgres:// URL, or `files` [default: the configured store]
    #[arg(long, value_name = "STORE")]
    pub(super) to: Option<String>,
}

#[derive(Args)]
pub(in crate::cli) struct Filter {
    /// Only the sessions of the current folder
    #[arg(long)]
    pub(super) here: bool,
    /// Sub-agents' sessions too
    #[arg(long)]
    pub(super) subagents: bool,
    /// Only the N most recently written sessions
    #[arg(short = 'n', long, value_name = "N")]
    pub(super) limit: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(in crate::cli) enum ExportFormat {
    #[value(alias = "md")]
    Markdown,
    Html,
}
