//! The built-in tools of bingo, and the policy that says which calls may run.
//!
//! A tool describes a call as effects, and [`Policy`] judges those without knowing the tool.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod ask;
mod bash;
mod fetch;
mod files;
mod http;
mod image;
mod mcp;
mod outputs;
mod page;
mod paths;
mod policy;
mod search;
mod shell;
mod sniff;
#[cfg(test)]
mod testing;
mod tools;
mod work;

pub use crate::mcp::{Mcp, McpServer, McpSignIn, login_name as mcp_login_name};
pub use crate::policy::{Hidden, Policy, Rule, SandboxConfig};
pub use crate::shell::git_branch;
pub use crate::tools::{Tools, ToolsConfig};
