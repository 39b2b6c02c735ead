//! A host that other processes can reach, and that joins one of them when it holds the session.
//!
//! The store alone decides who holds a session. In files, whoever does not get the journal's lock
//! asks every socket. In a cluster, the lease says whom to ask, and where.
//!
//! This crate is internal, and any release may change it. Depend on `bingo` or `bingo-sdk`.

mod contact;
mod directory;
mod host;
mod joined;
mod listener;
mod rescue;
mod search;
mod sockets;
mod transport;

pub use crate::host::{Joining, Setup};
pub use crate::transport::{Connection, Transport};
