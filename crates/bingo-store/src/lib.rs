//! Where bingo keeps journals and blobs.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod file;
mod line;
mod postgres;
#[cfg(feature = "testing")]
pub mod testing;

pub use crate::file::{FileStore, Repair};
pub use crate::postgres::{Holder, PgStore};
