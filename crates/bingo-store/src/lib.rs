//! Where bingo keeps journals and blobs.

mod file;

pub use crate::file::{FileStore, Repair};
