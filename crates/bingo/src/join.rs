//! The host that joins other processes, over bingo's own JSON-RPC.

mod flags;

use std::future::pending;
use std::sync::Arc;

use bingo_join::{Connection, Joining, Setup, Transport};
use bingo_sdk::{Code, Error, Host, Result, SessionState, async_trait};
use bingo_surface_rpc::{Client, Node, Peer, serve_lines};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::UnixStream;

use crate::Options;
use crate::assembly::{self, Custom};
use crate::places::Places;
use crate::storage::Storage;

pub(crate) fn host(options: Options) -> Result<Arc<dyn Host>> {
    warning_host(options, |_| {})
}

/// Like [`host`], but when it joins it tells `warn` of the flags that have no effect there.
pub(crate) fn warning_host(options: Options, warn: fn(&str)) -> Result<Arc<dyn Host>> {
    Ok(Arc::new(joining(options, Custom::default(), None, warn)?))
}

/// With `node`, processes on other machines can join it.
pub(crate) fn joining(
    options: Options,
    mut custom: Custom,
    node: Option<Node>,
    warn: fn(&str),
) -> Result<Joining> {
    let places = Places::find(&options.env, &options.cwd)?;
    let given = flags::given(&options, &places)?;
    let dormant = flags::dormant(&options, &places)?;
    let has_own_parts = !custom.plugins.is_empty();
    let on_join = Box::new(move |session: &SessionState| {
        if has_own_parts {
            let id = session.summary.id;
            let message = format!(
                "session {id} runs in another process, which lacks this program's tools and gates"
            );
            return Err(Error::new(Code::Locked, message).hint("close it there first"));
        }
        flags::check(&given, session)?;
        if let Some(warning) = &dormant {
            warn(warning);
        }
        Ok(())
    });
    let store = custom.store.get_or_insert(Storage::of(&options)?.store()).clone();
    custom.secrets.extend(node.iter().flat_map(Node::secrets).map(String::from));
    Ok(Joining::new(Setup {
        local: Arc::new(assembly::kernel(options, custom)?),
        store,
        transport: Arc::new(JsonRpc),
        data: places.data,
        node: node.map(|node| json!(node)),
        on_join,
    }))
}

struct JsonRpc;

#[async_trait]
impl Transport for JsonRpc {
    async fn serve(&self, stream: UnixStream, host: Arc<dyn Host>) {
        let (input, output) = stream.into_split();
        // A guest may leave in any way.
        let _ = serve_lines(host, Peer::Local, input, output, pending()).await;
    }

    async fn connect(&self, stream: UnixStream) -> Result<Connection> {
        let (input, output) = stream.into_split();
        Client::over_lines(input, output).await.map(connection)
    }

    async fn dial(&self, node: &Value) -> Result<Connection> {
        let unknown =
            |_| Error::new(Code::Version, "its address is in a form that is not known here");
        Node::deserialize(node).map_err(unknown)?.dial().await.map(connection)
    }
}

fn connection(client: Client) -> Connection {
    Connection { host: Arc::new(client.clone()), disconnect: Arc::new(move || client.disconnect()) }
}
