//! The JSON-RPC on WebSocket: [`listen`] serves it, and [`Remote`] uses it.

mod access;
mod remote;
mod server;
mod socket;

pub use self::access::{Access, Token};
pub use self::remote::Remote;
pub use self::server::listen;
