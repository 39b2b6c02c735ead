//! Several `bingo` processes on one PostgreSQL.

mod chaos;
mod commands;
mod faults;
mod joining;
pub(crate) mod rig;
