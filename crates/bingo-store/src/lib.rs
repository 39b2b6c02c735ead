//! Where bingo keeps journals and blobs.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod checksum;
mod file;
mod line;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "testing")]
pub mod testing;
mod unfinished;

use std::time::Duration;

pub use crate::file::{FileStore, Repair};
#[cfg(feature = "postgres")]
pub use crate::postgres::PgStore;
pub use crate::unfinished::CopyTarget;

/// After a failed login, PgBouncer by default lets nobody in for 15 s, however soon the database
/// is back. What is left of a lease just before its renewal must outlast that.
pub const DEFAULT_LEASE: Duration = Duration::from_secs(30);
