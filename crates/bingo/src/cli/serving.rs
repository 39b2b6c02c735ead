//! What `bingo serve --listen` and `bingo web` share.

use std::net::Ipv4Addr;
use std::pin::pin;
use std::sync::Arc;

use bingo_sdk::{Code, Error, Host, Result};
use bingo_surface_print::Ending;
use bingo_surface_rpc::Access;
use futures::StreamExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::signals::Signals;

/// The first signal closes the sessions, and a second does not wait for that.
pub(super) async fn serve(
    host: Arc<dyn Host>,
    listener: TcpListener,
    access: Access,
    mut signals: Signals,
) -> Ending {
    let (stop, stopped) = oneshot::channel::<()>();
    let stopped = async { stopped.await.unwrap_or_default() };
    let impatience = pin!(async {
        signals.next().await;
        drop(stop);
        signals.next().await;
    });
    tokio::select! {
        () = bingo_surface_rpc::listen(host, listener, access, stopped) => Ending::Done,
        () = impatience => Ending::Interrupted,
    }
}

pub(super) async fn bind(address: &str) -> Result<TcpListener> {
    let bound = match address.trim_start_matches(':').parse::<u16>() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await,
        Err(_) => TcpListener::bind(address).await,
    };
    bound.map_err(|error| {
        Error::new(Code::Config, format!("cannot listen on {address:.100}: {error}"))
            .hint("give a free PORT or HOST:PORT; port 0 picks one")
    })
}

/// Each client and each open session takes a descriptor, and the usual soft limit is 1,024.
pub(super) fn raise_open_file_limit() {
    // macOS reports no hard limit, yet may refuse a soft one above this.
    const OPEN_MAX: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = maximum.or(current.map(|soft| soft.max(OPEN_MAX)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}
