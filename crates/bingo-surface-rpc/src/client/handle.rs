//! A client's end of a session that runs elsewhere.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bingo_sdk::{
    Attachment, Code, Cursors, Error, Event, Frame, Frames, Intent, IntentId, Part, Result, Seq,
    Session, SessionId, SessionState, async_trait,
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::wire::Wire;
use crate::backlog::{Backlog, Room};

enum Delivery {
    Frame(Arc<Frame>, Room),
    /// The subscriber fell behind, and later frames were let go.
    Cut,
}

/// Where the frames of an open session go.
pub(super) struct Route {
    owner: Weak<Handle>,
    subscriber: Option<UnboundedSender<Delivery>>,
    backlog: Backlog,
    /// The session's own last frame.
    seq: Seq,
    session: SessionId,
}

impl Route {
    /// `bytes` is the size of the message that brought `frame`.
    pub(super) fn deliver(&mut self, frame: Frame, bytes: usize) {
        let Some(subscriber) = &self.subscriber else { return };
        let Some(room) = self.backlog.try_reserve(bytes) else {
            subscriber.send(Delivery::Cut).ok();
            return self.end();
        };
        let is_lagged = matches!(frame.event, Event::Lagged { .. });
        if frame.session == self.session && !is_lagged {
            self.seq = frame.seq;
        }
        if subscriber.send(Delivery::Frame(frame.into(), room)).is_err() || is_lagged {
            self.end();
        }
    }

    pub(super) fn end(&mut self) {
        self.subscriber = None;
    }
}

struct Handle {
    this: Weak<Self>,
    wire: Arc<Wire>,
    id: SessionId,
    is_tree: bool,
    is_closed: AtomicBool,
}

pub(super) fn attach(wire: Arc<Wire>, snapshot: SessionState, is_tree: bool) -> Attachment {
    let id = snapshot.summary.id;
    let seq = snapshot.seq;
    let is_closed = AtomicBool::new(false);
    let handle =
        Arc::new_cyclic(|this| Handle { this: this.clone(), wire, id, is_tree, is_closed });
    let (sender, receiver) = mpsc::unbounded_channel();
    let route = Route {
        owner: handle.this.clone(),
        subscriber: Some(sender),
        backlog: Backlog::new(),
        seq,
        session: id,
    };
    handle.wire.state().routes.insert(id, route);
    let frames = handle.frames(receiver, Cursors::from([(id, seq)]));
    Attachment { session: handle, snapshot, frames }
}

/// Does `act` unless a later open of the session has taken the route from `owner`.
fn with_route(wire: &Wire, id: SessionId, owner: &Weak<Handle>, act: impl FnOnce(&mut Route)) {
    let mut state = wire.state();
    if let Some(route) = state.routes.get_mut(&id).filter(|route| route.owner.ptr_eq(owner)) {
        act(route);
    }
}

impl Handle {
    fn is_attached(&self) -> bool {
        !self.is_closed.load(Ordering::Relaxed) && self.has_route()
    }

    fn has_route(&self) -> bool {
        self.wire.state().routes.get(&self.id).is_some_and(|it| it.owner.ptr_eq(&self.this))
    }

    fn frames(&self, receiver: UnboundedReceiver<Delivery>, cursors: Cursors) -> Frames {
        let start = (self.this.clone(), receiver, cursors);
        let frames = stream::unfold(start, |(handle, mut receiver, mut cursors)| async move {
            loop {
                match receiver.recv().await? {
                    Delivery::Cut => receiver = handle.upgrade()?.subscribe(&cursors),
                    Delivery::Frame(frame, _room) => {
                        cursors.insert(frame.session, frame.seq);
                        return Some((frame, (handle, receiver, cursors)));
                    }
                }
            }
        });
        frames.fuse().boxed()
    }

    fn subscribe(&self, cursors: &Cursors) -> UnboundedReceiver<Delivery> {
        let (sender, receiver) = mpsc::unbounded_channel();
        if self.is_attached() {
            let id = self.id;
            let this = self.this.clone();
            let seq = cursors.get(&id).copied().unwrap_or(0);
            let since = if self.is_tree { json!(cursors) } else { json!(seq) };
            let params = json!({"session": id, "since": since});
            self.wire.request("session/events", params, move |wire, reply| {
                let subscriber = reply.is_ok().then_some(sender);
                with_route(wire, id, &this, |route| {
                    route.subscriber = subscriber;
                    route.backlog = Backlog::new();
                    route.seq = seq;
                });
            });
        }
        receiver
    }

    async fn put(&self, method: &str, plugin: &str, kind: &str, payload: Value) -> Result<()> {
        let params =
            json!({"session": self.id, "plugin": plugin, "kind": kind, "payload": payload});
        self.wire.call::<IgnoredAny>(method, params).await.map(drop)
    }
}

fn encode(intent: Intent) -> Option<(&'static str, Value)> {
    Some(match intent {
        Intent::Submit(input) => ("session/submit", json!({"input": input})),
        Intent::Interrupt(scope) => ("session/interrupt", json!({"scope": scope})),
        Intent::Answer { interaction, answer, activation } => (
            "session/answer",
            json!({"interaction": interaction, "answer": answer, "activation": activation}),
        ),
        Intent::Withdraw(target) => ("session/withdraw", json!({"target": target})),
        Intent::Configure(settings) => ("session/configure", json!({"settings": settings})),
        Intent::Rewind(rewind) => ("session/rewind", json!(rewind)),
        Intent::Redo => ("session/redo", json!({})),
        Intent::Compact { focus } => ("session/compact", json!({"focus": focus})),
        _ => return None,
    })
}

#[async_trait]
impl Session for Handle {
    fn id(&self) -> SessionId {
        self.id
    }

    fn send(&self, id: IntentId, intent: Intent) {
        let session = self.id;
        let this = self.this.clone();
        let cause = id.clone();
        // What never reaches the session gets no `seq`, so its ack repeats the last one.
        let reject = move |wire: &Wire, error: Error| {
            let event = Event::IntentAck { intent: cause.clone(), outcome: error.into() };
            let ts = Timestamp::now();
            let cause = Some(cause);
            with_route(wire, session, &this, |route| {
                route.deliver(Frame { seq: route.seq, ts, session, cause, event }, 0);
            });
        };
        let Some((method, mut params)) = encode(intent) else {
            let error = Error::new(Code::Version, "the protocol has no such intent");
            return reject(&self.wire, error);
        };
        params["session"] = json!(session);
        params["intent"] = json!(id);
        self.wire.request(method, params, |wire, reply| match reply {
            // Otherwise the session has ended, and the frames end with it.
            Err(error) if !matches!(error.code, Code::Closed | Code::NotFound) => {
                reject(wire, error);
            }
            _ => {}
        });
    }

    fn events_since(&self, since: Seq) -> Frames {
        self.tree_since(Cursors::from([(self.id, since)]))
    }

    fn tree_since(&self, since: Cursors) -> Frames {
        self.frames(self.subscribe(&since), since)
    }

    async fn snapshot(&self) -> Result<SessionState> {
        self.wire.call("session/snapshot", json!({"session": self.id})).await
    }

    async fn extend(&self, plugin: &str, kind: &str, payload: Value) -> Result<()> {
        self.put("session/extend", plugin, kind, payload).await
    }

    async fn signal(&self, plugin: &str, kind: &str, payload: Value) -> Result<()> {
        self.put("session/signal", plugin, kind, payload).await
    }

    async fn store_image(&self, bytes: Vec<u8>) -> Result<Part> {
        let params = json!({"session": self.id, "data": BASE64_STANDARD.encode(bytes)});
        self.wire.call("session/image", params).await
    }

    async fn close(&self) {
        if !self.is_closed.swap(true, Ordering::Relaxed) && self.has_route() {
            let _ =
                self.wire.call::<IgnoredAny>("session/close", json!({"session": self.id})).await;
            with_route(&self.wire, self.id, &self.this, Route::end);
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.is_attached() {
            self.wire.notify("session/close", json!({"session": self.id}));
        }
        self.wire.state().routes.retain(|_, route| !route.owner.ptr_eq(&self.this));
    }
}
