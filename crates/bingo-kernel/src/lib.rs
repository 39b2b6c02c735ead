//! The kernel of bingo: the only writer of sessions. It knows no tool or plugin by name.
//!
//! An intent goes from a `handle` through the `intake` to the session's `actor`, which hands it to
//! the pure `machine`. The machine answers with frames and jobs. The actor appends the frames to
//! the journal, publishes them to the `subscribers`, and only then starts the `jobs`, whose results
//! come back as further messages.
//!
//! The modules are listed in layers, from the top. Each uses only those below it.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod kernel;

mod actor;

mod intake;
mod jobs;

mod link;
mod rewind;

mod history;
mod services;

mod snapshot;

mod handle;
mod observers;

mod tree;

mod mail;

mod machine;
mod plugin_state;
mod subscribers;

mod answerers;
mod contain;
mod guests;
mod kit;
mod lease;
mod secrets;
mod toolsets;
mod weight;
mod world;

pub use crate::kernel::Kernel;
pub use crate::kit::{Assembly, Kit, Opening, Tuning};
pub use crate::snapshot::check_snapshot;
pub use crate::world::World;
