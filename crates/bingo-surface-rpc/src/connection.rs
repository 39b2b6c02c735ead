//! One client: a stream of messages in and a sink of messages out, whatever carries them.
//!
//! It is one task with no locks. Requests are still read while the client is not reading, so one
//! that writes before it reads cannot deadlock. Frames are not: they wait in their subscription,
//! which is bounded and ends in `lagged`.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{Code, Error, Host, Origin, SessionId, Sharing, limits};
use futures::future::BoxFuture;
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, Sink, Stream, StreamExt};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use crate::PROTOCOL;
use crate::fault::Fault;
use crate::message::{self, BATCH, Envelope, Id, Message, Relayed, Reply, encode, notification};
use crate::methods::{Call, Empty, InitializeParams, OpenResult};
use crate::outbox::Outbox;
use crate::perform::{Attached, Caller, Done};
use crate::schedule::{Claim, Schedule};
use crate::subscriptions::{News, Subscription, Subscriptions};

/// Frames are gathered into writes of about this many bytes.
pub(crate) const WRITE_SIZE: usize = 64 << 10;
/// Past this many bytes of unanswered requests, or of unread replies, no more requests are taken.
const BACKLOG: usize = limits::MESSAGE;
/// The client's name is repeated in frames.
const NAME_BYTES: usize = 256;

/// How long a client has to read its last frames once the server is told to stop.
pub(crate) const GRACE: Duration = Duration::from_secs(2);

/// Who is at the other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// The user who runs this process, or another node. It says which of its clients are remote.
    Local,
    /// Someone with the token. What they send has a `remote` origin.
    Remote,
}

/// A message that is not fully answered yet.
struct Exchange {
    is_batch: bool,
    size: usize,
    unanswered: usize,
    /// Separated by commas.
    responses: String,
}

/// Where a reply goes.
struct Address {
    exchange: u64,
    id: Option<Id>,
}

type Finished = (Address, Claim, Result<Done, Fault>);

pub(crate) struct Connection<S> {
    host: Arc<dyn Host>,
    /// None if the host is this client's alone, and so ends with its `shutdown`.
    peer: Option<Peer>,
    wants_endings: bool,
    /// Known from `initialize` on.
    origin: Option<Origin>,
    takes_requests: bool,
    sessions: HashMap<SessionId, Attached>,
    subscriptions: Subscriptions,
    exchanges: HashMap<u64, Exchange>,
    last_exchange: u64,
    unanswered_bytes: usize,
    schedule: Schedule<(Address, Origin)>,
    running: FuturesUnordered<BoxFuture<'static, Finished>>,
    outbox: Outbox<S>,
}

impl<S: Sink<String, Error = io::Error> + Unpin> Connection<S> {
    pub(crate) fn new(host: Arc<dyn Host>, peer: Option<Peer>, sink: S) -> Self {
        Self {
            host,
            peer,
            wants_endings: false,
            origin: None,
            takes_requests: true,
            sessions: HashMap::new(),
            subscriptions: Subscriptions::default(),
            exchanges: HashMap::new(),
            last_exchange: 0,
            unanswered_bytes: 0,
            schedule: Schedule::new(),
            running: FuturesUnordered::new(),
            outbox: Outbox::new(sink),
        }
    }

    /// Serves until the messages end or ask for `shutdown`, and every request is decided.
    /// Cancelling it loses nothing.
    pub(crate) async fn serve(
        &mut self,
        mut messages: impl Stream<Item = io::Result<Vec<u8>>> + Unpin,
    ) -> io::Result<()> {
        tracing::info!("RPC client connected");
        let mut input_ended = None;
        while self.takes_requests || !self.exchanges.is_empty() {
            let stepped = if self.may_wait_for_a_holder() {
                let deadline = *input_ended.get_or_insert_with(Instant::now) + GRACE;
                let Ok(stepped) = timeout_at(deadline, self.step(&mut messages)).await else {
                    break;
                };
                stepped
            } else {
                self.step(&mut messages).await
            };
            stepped.inspect_err(|error| tracing::info!(kind = ?error.kind(), "RPC client lost"))?;
        }
        tracing::info!("RPC client left");
        Ok(())
    }

    /// Whether the process is about to end, and what is undecided may depend on another process.
    /// That one may be suspended. Shutting the host down fails the calls that wait for it.
    fn may_wait_for_a_holder(&self) -> bool {
        let is_joined = |id: &SessionId| self.host.sharing(*id) == Sharing::Guest;
        !self.takes_requests && self.peer.is_none() && self.sessions.keys().any(is_joined)
    }

    /// Detaches from every session.
    pub(crate) fn leave(&mut self) {
        self.sessions.clear();
        self.subscriptions = Subscriptions::default();
    }

    /// Refuses the requests that have not started, and writes frames until their sessions end.
    pub(crate) async fn drain(&mut self) -> io::Result<()> {
        self.takes_requests = false;
        for (address, _) in self.schedule.clear() {
            self.reply(address, Err(shutting_down()));
        }
        while !(self.exchanges.is_empty() && self.subscriptions.is_empty()) {
            self.step(&mut stream::empty()).await?;
        }
        self.outbox.flush().await
    }

    async fn step(
        &mut self,
        messages: &mut (impl Stream<Item = io::Result<Vec<u8>>> + Unpin),
    ) -> io::Result<()> {
        let may_reply = self.outbox.bytes() < BACKLOG;
        if may_reply {
            self.start_calls();
        }
        let may_read = may_reply
            && self.takes_requests
            && self.unanswered_bytes < BACKLOG
            && self.schedule.waiting() < BATCH;
        let may_forward = self.outbox.bytes() < WRITE_SIZE && !self.subscriptions.is_empty();
        tokio::select! {
            biased;
            Some(finished) = self.running.next() => self.finish(finished)?,
            message = messages.next(), if may_read => match message.transpose()? {
                Some(message) => self.receive(&message),
                None => self.takes_requests = false,
            },
            news = self.subscriptions.next(), if may_forward => match news {
                Some(News::Frame(frame)) => self.forward([frame])?,
                Some(News::Ended(session)) => {
                    self.sessions.remove(&session);
                    if self.wants_endings {
                        self.outbox.push(notification("ended", &json!({"session": session}))?);
                    }
                }
                None => {}
            },
            // Last, so that the output is flushed when nothing more is ready.
            flushed = self.outbox.flush(), if !self.outbox.is_flushed() => flushed?,
            else => {}
        }
        Ok(())
    }

    fn receive(&mut self, bytes: &[u8]) {
        let Some(Message { is_batch, envelopes }) = Message::parse(bytes) else { return };
        let size = bytes.len();
        let unanswered = envelopes.len();
        self.last_exchange += 1;
        self.unanswered_bytes += size;
        let exchange = Exchange { is_batch, size, unanswered, responses: String::new() };
        self.exchanges.insert(self.last_exchange, exchange);
        for envelope in envelopes {
            let (id, call) = match envelope {
                Envelope::Request { id, method, params } => (id, Call::parse(&method, params)),
                Envelope::Response { id, .. } => {
                    (Some(id), Err(Fault::invalid_request("this server asks nothing")))
                }
                Envelope::Refused { id, fault } => (Some(id), Err(fault)),
            };
            let address = Address { exchange: self.last_exchange, id };
            match call.and_then(|call| Ok((self.admit(&call)?, call))) {
                Ok((origin, call)) => self.schedule.push(call, (address, origin)),
                Err(fault) => self.reply(address, Err(fault)),
            }
        }
    }

    /// Says who makes the call, if it may be made now.
    fn admit(&mut self, call: &Call) -> Result<Origin, Fault> {
        if !self.takes_requests {
            return Err(shutting_down());
        }
        if let Call::Initialize(params) = call {
            self.origin = Some(greet(params, self.peer)?);
            self.wants_endings = params.endings;
        }
        let origin = self.origin.clone().ok_or_else(Fault::not_initialized)?;
        self.takes_requests = !matches!(call, Call::Shutdown(_));
        Ok(origin)
    }

    fn start_calls(&mut self) {
        while let Some((call, (address, origin), claim)) =
            self.schedule.next(|session| self.sessions.contains_key(&session))
        {
            let is_full = |exchange: &Exchange| exchange.responses.len() > limits::MESSAGE;
            let work = if self.exchanges.get(&address.exchange).is_some_and(is_full) {
                let mib = limits::MESSAGE >> 20;
                let message = format!("the batch's results are past the limit of {mib} MiB");
                let error = Error::new(Code::Limit, message).hint("send this request by itself");
                std::future::ready(Err(error.into())).boxed()
            } else if self.peer.is_some() && matches!(call, Call::Shutdown(_)) {
                std::future::ready(Ok(Done::ShutDown)).boxed()
            } else {
                let attached = claim.session().and_then(|id| self.sessions.get(&id)).cloned();
                Caller { host: self.host.clone(), origin, attached }.perform(call).boxed()
            };
            self.running.push(work.map(move |done| (address, claim, done)).boxed());
        }
    }

    fn finish(&mut self, (address, claim, done): Finished) -> io::Result<()> {
        self.schedule.release(claim);
        let reply = match done {
            Err(fault) => Err(fault),
            Ok(Done::Result(result)) => Ok(result),
            Ok(Done::Opened(attached, mut snapshot, frames)) => {
                let id = attached.session.id();
                let mut subscription = Subscription::new(&attached, frames);
                if let Some(old) = self.subscriptions.remove(id) {
                    self.forward(subscription.succeed(old, &mut snapshot))?;
                }
                self.subscriptions.hold(subscription, address.exchange);
                self.sessions.insert(id, attached);
                encode(&OpenResult { session: id, snapshot: *snapshot })
            }
            Ok(Done::Subscribed(attached, frames)) => {
                let id = attached.session.id();
                self.subscriptions.remove(id);
                self.subscriptions.hold(Subscription::new(&attached, frames), address.exchange);
                self.sessions.insert(id, attached);
                encode(&Empty {})
            }
            Ok(Done::Left(id)) => {
                self.sessions.remove(&id);
                let last = self.subscriptions.take_ready(|session| session == id);
                self.forward(last)?;
                encode(&Empty {})
            }
            Ok(Done::ShutDown) => {
                let last = self.subscriptions.take_ready(|_| true);
                self.forward(last)?;
                encode(&Empty {})
            }
        };
        self.reply(address, reply);
        Ok(())
    }

    fn reply(&mut self, address: Address, reply: Reply) {
        let Some(mut exchange) = self.exchanges.remove(&address.exchange) else { return };
        if let Some(id) = address.id {
            if !exchange.responses.is_empty() {
                exchange.responses.push(',');
            }
            exchange.responses.push_str(&message::response(&id, reply));
        }
        exchange.unanswered -= 1;
        if exchange.unanswered > 0 {
            self.exchanges.insert(address.exchange, exchange);
            return;
        }
        let Exchange { is_batch, size, responses, .. } = exchange;
        if !responses.is_empty() {
            self.outbox.push(if is_batch { format!("[{responses}]") } else { responses });
        }
        self.unanswered_bytes -= size;
        self.subscriptions.release(address.exchange);
    }

    fn forward(&mut self, frames: impl IntoIterator<Item = Relayed>) -> io::Result<()> {
        for frame in frames {
            self.outbox.push(notification("event", &frame)?);
        }
        Ok(())
    }
}

fn greet(params: &InitializeParams, peer: Option<Peer>) -> Result<Origin, Error> {
    let InitializeParams { client, protocol, .. } = params;
    if *protocol != PROTOCOL {
        let message = format!("protocol: this bingo speaks {PROTOCOL}, not {protocol}");
        return Err(Error::new(Code::Version, message).hint(format!("ask for {PROTOCOL}")));
    }
    if client.name.len() > NAME_BYTES {
        let message = format!("client.name: it is past the limit of {NAME_BYTES} bytes");
        return Err(Error::new(Code::Limit, message).hint("shorten it"));
    }
    let remote = client.remote || peer == Some(Peer::Remote);
    Ok(Origin::User { name: client.name.clone(), remote })
}

fn shutting_down() -> Fault {
    let error = Error::new(Code::Closed, "the server is shutting down");
    error.hint("send this again to a new one").into()
}
