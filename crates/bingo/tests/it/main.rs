//! Tests that drive the real `bingo` binary.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod acp;
mod agents;
mod background;
mod chat;
mod checkpoints;
mod classifiers;
mod cli;
mod cluster;
mod commands;
mod config;
mod connect;
mod copilot;
mod damage;
mod detach;
mod discipline;
mod doctor;
mod embedding;
mod fetch;
mod files;
mod goals;
mod golden;
mod imported;
mod instructions;
mod join;
mod limits;
mod listen;
mod logging;
mod logins;
mod mcp;
mod models;
mod origins;
mod permissions;
mod previews;
mod print;
mod recovery;
mod reference;
mod rewind;
mod rooms;
mod rpc;
mod rules;
#[cfg(target_os = "linux")]
mod sandbox;
mod saved_files;
mod secrets;
mod sessions;
mod skills;
mod streams;
mod support;
mod tasks;
mod trust;
mod tui;
mod user_rules;
mod wires;
