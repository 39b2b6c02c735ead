//! Plugins that need nothing but the sdk.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod agents;
mod commands;
mod delegation;
mod goals;
mod hooks;
mod init;
mod library;
mod memory;
mod names;
mod review;
mod rooms;
mod schedules;
mod schema;
mod skills;
mod tasks;
mod tool;

use bingo_sdk::syntax::slash;
use bingo_sdk::{Code, Error, Origin, Result, SessionInfo, SessionReader};

pub use crate::agents::Agents;
pub use crate::commands::{Commands, FamiliarCommands, help};
pub use crate::goals::Goals;
pub use crate::hooks::{Exited, Hook, HookEvent, HookProgram, Hooks};
pub use crate::init::Init;
pub use crate::library::{Library, SearchPaths};
pub use crate::memory::Memory;
pub use crate::review::CodeReview;
pub use crate::rooms::Rooms;
pub use crate::schedules::Schedules;
pub use crate::schema::{AnswerSchema, check_schema};
pub use crate::skills::Skills;
pub use crate::tasks::Tasks;

/// The exit codes by which a shell says that it could not run a program, or found none.
const CANNOT_START: [i32; 2] = [126, 127];

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Error::new(Code::Internal, format!("cannot look at a file: {error}")))
}

fn may_use(session: &SessionInfo, tool: &str) -> bool {
    session.config.toolset.as_ref().is_none_or(|only| only.iter().any(|name| name == tool))
}

/// Whether `text` is the command `name`, which takes no argument.
fn is_bare(text: &str, name: &str) -> Result<bool> {
    match argument_of(text, name) {
        None => Ok(false),
        Some("") => Ok(true),
        Some(_) => Err(invalid(format!("/{name} takes no argument")).hint("send it alone")),
    }
}

/// What follows the command `name`, if `text` is that command.
fn argument_of<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    slash(text).filter(|(typed, _)| typed.eq_ignore_ascii_case(name)).map(|(_, argument)| argument)
}

fn is_typed_here(session: &dyn SessionReader) -> bool {
    matches!(session.sender(), Some(Origin::User { remote: false, .. }))
}
