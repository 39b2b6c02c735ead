//! The ways to reach another process.

use std::path::PathBuf;

use bingo_sdk::{Code, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::sockets::Sockets;
use crate::{Connection, Transport};

/// What a process stores with each of its leases. Only those who can read the database see it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Contact {
    /// The name of its socket, which is there only on its own machine.
    pub(crate) socket: String,
    pub(crate) node: Option<Value>,
}

impl Contact {
    pub(crate) fn route(self, sockets: &Sockets) -> Option<Route> {
        sockets.named(&self.socket).map(Route::Socket).or(self.node.map(Route::Web))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Route {
    Socket(PathBuf),
    Web(Value),
}

impl Route {
    pub(crate) async fn connect(
        &self,
        sockets: &Sockets,
        transport: &dyn Transport,
    ) -> Result<Connection> {
        match self {
            Self::Socket(path) => {
                let failure = |error| Error::new(Code::Io, format!("its socket fails: {error}"));
                transport.connect(sockets.connect(path).await.map_err(failure)?).await
            }
            Self::Web(node) => transport.dial(node).await,
        }
    }
}
