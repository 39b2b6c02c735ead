//! The JSON-RPC on WebSocket: [`listen`] serves it, and [`Remote`] uses it, as another server does
//! through its [`Node`].

mod access;
mod endpoint;
mod heartbeat;
mod node;
mod remote;
mod server;
mod socket;

pub use self::access::{Access, Token};
pub use self::node::Node;
pub use self::remote::Remote;
pub use self::server::listen;
