//! One of a host's many clients, over any stream of messages.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use bingo_sdk::Host;
use futures::{Sink, Stream};

use crate::connection::{Connection, GRACE, Peer};

/// Serves one client until its messages end, it calls `shutdown` or `stop` is ready. It never
/// shuts `host` down. After `stop`, frames are written until their sessions end, for 2 s at most.
pub(crate) async fn serve_messages(
    host: Arc<dyn Host>,
    peer: Peer,
    messages: impl Stream<Item = io::Result<Vec<u8>>>,
    sink: impl Sink<String, Error = io::Error>,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let (messages, sink) = (pin!(messages), pin!(sink));
    let mut connection = Connection::new(host, Some(peer), sink);
    tokio::select! {
        served = connection.serve(messages) => {
            served?;
            connection.leave();
        }
        () = stop => {}
    }
    tokio::time::timeout(GRACE, connection.drain()).await.unwrap_or(Ok(()))
}
