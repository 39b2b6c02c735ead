//! Plugins that need nothing but the sdk.

mod commands;

pub use crate::commands::Commands;
