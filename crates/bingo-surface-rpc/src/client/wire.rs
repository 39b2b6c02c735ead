//! A client's connection: it matches replies to requests, and frames to subscriptions.
//!
//! Reading never waits for a subscriber. One that falls behind is cut off, and asks again.

use std::collections::HashMap;
use std::fmt::Display;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Weak};

use bingo_sdk::{Code, Error, Frame, Result, SessionId, limits};
use futures::{Sink, Stream, StreamExt, stream};
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::handle::Route;
use crate::connection::GRACE;
use crate::fault::{Fault, too_long};
use crate::methods::SessionParams;

/// It runs before the next message is read, so it can route the frames that follow the reply.
type OnReply = Box<dyn FnOnce(&Arc<Wire>, Result<&str>) + Send>;

pub(super) struct Wire {
    outgoing: mpsc::UnboundedSender<String>,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    is_lost: bool,
    last_id: u64,
    waiting: HashMap<u64, OnReply>,
    pub(super) routes: HashMap<SessionId, Route>,
}

#[derive(Deserialize)]
struct Incoming<'a> {
    id: Option<u64>,
    method: Option<&'a str>,
    #[serde(borrow, alias = "result")]
    params: Option<&'a RawValue>,
    error: Option<Fault>,
}

#[derive(Deserialize)]
struct Tree {
    root: Option<SessionId>,
}

impl Wire {
    pub(super) fn start(
        messages: impl Stream<Item = io::Result<Vec<u8>>> + Send + 'static,
        sink: impl Sink<String, Error = io::Error> + Send + 'static,
    ) -> Arc<Self> {
        let (outgoing, mut queue) = mpsc::unbounded_channel();
        let wire = Arc::new(Self { outgoing, state: Mutex::default() });
        let weak = Arc::downgrade(&wire);
        tokio::spawn(async move {
            let write = async {
                let queue = stream::poll_fn(|context| queue.poll_recv(context));
                // A server that no longer listens may still have last frames to give.
                if queue.map(Ok).forward(sink).await.is_err() {
                    tokio::time::sleep(GRACE).await;
                }
            };
            tokio::select! {
                () = write => {}
                () = Self::read(&weak, messages) => {}
            }
            if let Some(wire) = weak.upgrade() {
                wire.lose();
            }
        });
        wire
    }

    /// A message that cannot be read would leave a gap, so it ends the connection.
    async fn read(wire: &Weak<Self>, messages: impl Stream<Item = io::Result<Vec<u8>>>) {
        let mut messages = pin!(messages);
        while let Some(Ok(message)) = messages.next().await {
            if wire.upgrade().is_some_and(|wire| wire.receive(&message).is_err()) {
                return;
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn receive(self: &Arc<Self>, message: &[u8]) -> serde_json::Result<()> {
        let Incoming { id, method, params, error } = serde_json::from_slice(message)?;
        let body = params.map_or("null", RawValue::get);
        match method {
            Some("event") => {
                let frame: Frame = serde_json::from_str(body)?;
                let root = serde_json::from_str::<Tree>(body)?.root.unwrap_or(frame.session);
                if let Some(route) = self.state().routes.get_mut(&root) {
                    route.deliver(frame, message.len());
                }
            }
            Some("ended") => self.end(serde_json::from_str::<SessionParams>(body)?.session),
            Some(_) => {}
            None => {
                let on_reply = id.and_then(|id| self.state().waiting.remove(&id));
                if let Some(on_reply) = on_reply {
                    on_reply(self, error.map_or(Ok(body), |fault| Err(fault.into())));
                }
            }
        }
        Ok(())
    }

    pub(super) fn lose(self: &Arc<Self>) {
        let ended = State { is_lost: true, ..State::default() };
        let old = std::mem::replace(&mut *self.state(), ended);
        for on_reply in old.waiting.into_values() {
            on_reply(self, Err(lost()));
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn is_connected(&self) -> bool {
        !self.state().is_lost
    }

    /// Ends the frames of `session`.
    pub(super) fn end(&self, session: SessionId) {
        if let Some(route) = self.state().routes.get_mut(&session) {
            route.end();
        }
    }

    pub(super) fn notify(&self, method: &str, params: Value) {
        let message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        self.outgoing.send(message.to_string()).ok();
    }

    pub(super) fn request(
        self: &Arc<Self>,
        method: &str,
        params: Value,
        on_reply: impl FnOnce(&Arc<Self>, Result<&str>) + Send + 'static,
    ) {
        let params = params.to_string();
        let mut state = self.state();
        state.last_id += 1;
        let id = state.last_id;
        let text =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
        let refusal = if state.is_lost {
            lost()
        } else if text.len() > limits::MESSAGE {
            too_long()
        } else {
            state.waiting.insert(id, Box::new(on_reply));
            self.outgoing.send(text).ok();
            return;
        };
        drop(state);
        on_reply(self, Err(refusal));
    }

    pub(super) async fn call<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        method: &str,
        params: Value,
    ) -> Result<T> {
        self.call_then(method, params, |_, result| result).await
    }

    /// `then` sees the result before any later message is read.
    pub(super) async fn call_then<T: DeserializeOwned, U: Send + 'static>(
        self: &Arc<Self>,
        method: &str,
        params: Value,
        then: impl FnOnce(&Arc<Self>, T) -> U + Send + 'static,
    ) -> Result<U> {
        let (reply, answer) = oneshot::channel();
        self.request(method, params, |wire, json| {
            let result = json.and_then(|json| serde_json::from_str(json).map_err(garbled));
            reply.send(result.map(|result| then(wire, result))).ok();
        });
        answer.await.unwrap_or_else(|_| Err(lost()))
    }
}

fn lost() -> Error {
    Error::new(Code::Closed, "the connection to the server was lost").hint("connect again")
}

pub(super) fn garbled(cause: impl Display) -> Error {
    Error::new(Code::Version, format!("the server's reply cannot be read: {cause}"))
        .hint("run the same version of bingo at both ends")
}
