//! The kernel of bingo: the only writer of sessions. It knows no tool or plugin by name.
//!
//! An intent goes from a `handle` through the `intake` to the session's `actor`, which hands it to
//! the pure `machine`. The machine answers with frames and jobs. The actor appends the frames to
//! the journal, publishes them to the `subscribers`, and only then starts the `jobs`, whose results
//! come back as further messages.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod actor;
mod attendance;
mod fork;
mod handle;
mod history;
mod intake;
mod jobs;
mod kernel;
mod kit;
mod link;
mod machine;
mod opening;
mod plugin_state;
mod secrets;
mod subscribers;
mod tree;
mod weight;
mod world;

pub use crate::kernel::Kernel;
pub use crate::kit::{Assembly, Kit, Opening, Tuning};
pub use crate::world::World;
