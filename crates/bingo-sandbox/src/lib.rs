//! Starts a process, confines it if asked, and ends all that it started.
//!
//! On Linux, Landlock lets a confined process read some folders and write nothing. A seccomp filter
//! sends its writes, connections and signals to a supervisor thread, which carries out those that
//! the [`Guard`] allows. So a process that changes a call's arguments meanwhile gains nothing.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod launch;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "here only its profile is tested"))]
mod macos;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "most is for the supervisor"))]
mod members;
mod processes;
mod profile;
pub mod proxy;
mod sandbox;
mod tree;
mod watcher;

#[cfg(target_os = "linux")]
use crate::linux as system;
#[cfg(not(target_os = "linux"))]
use crate::macos as system;
pub use crate::profile::{Guard, Outline, Profile, Refusal, WriteRule};
pub use crate::sandbox::Sandbox;
pub use crate::tree::ProcessTree;
