//! Tests that drive the real `bingo` binary.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod cli;
mod config;
mod damage;
mod discipline;
mod instructions;
mod permissions;
mod print;
mod rpc;
mod sessions;
mod streams;
mod support;
mod trust;
mod wires;
