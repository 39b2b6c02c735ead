//! Tests that drive the real `bingo` binary.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod cli;
mod commands;
mod config;
mod damage;
mod discipline;
mod embedding;
mod instructions;
mod permissions;
mod print;
mod recovery;
mod rewind;
mod rpc;
mod sessions;
mod streams;
mod support;
mod trust;
mod wires;
