//! One client: its requests, and the sessions that it has open.

use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{BlobId, Code, Error, Host, Result, Selector, Spec, Timestamp};
use futures::future::{join_all, maybe_done};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::conversation::{Call, Conversation, Mail};
use super::envelope::fresh_uuid;
use super::hooks::{ClientHooks, Pending};
use super::setup::{Hosts, SessionParams, Setup};
use super::tool::Waiting;
use super::{VERSION, framing, stored};
use crate::fault::Fault;
use crate::message::{Envelope, Id, decode};
use crate::output::{Framing, Output};

const PROTOCOL: u32 = 3;
/// How long sessions get to close, and the client to read the last of them.
const GRACE: Duration = Duration::from_secs(3);

/// Serves one client until its input ends, its output closes or `stop` is ready, and then closes
/// its sessions. With a `token`, the client must first give that to `connect`.
pub async fn serve(
    hosts: Arc<dyn Hosts>,
    token: Option<&str>,
    input: impl AsyncRead,
    output: impl AsyncWrite,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let plain = hosts.host(Setup::default())?;
    let (output, write) = Output::new(output, Framing::ContentLength);
    // Comparing hashes takes a time that says nothing of the token.
    let lock = token.map(|token| BlobId::of(token.as_bytes()));
    let mut connection =
        Connection { hosts, plain, lock, output, open: HashMap::new(), hooks: Pending::default() };
    let mut write = pin!(maybe_done(write));
    let read = tokio::select! {
        read = connection.read(input) => read,
        () = &mut write => Ok(()),
        () = stop => Ok(()),
    };
    let close = async move { connection.close_all().await };
    tokio::time::timeout(GRACE, async { tokio::join!(close, write) }).await.ok();
    read.map_err(|error| Error::new(Code::Io, format!("cannot read from the client: {error}")))
}

struct Connection {
    hosts: Arc<dyn Hosts>,
    /// It opens no session, and has none of a client's parts.
    plain: Arc<dyn Host>,
    /// The hash of the token that is still to be given.
    lock: Option<BlobId>,
    output: Output,
    open: HashMap<String, Open>,
    hooks: Pending,
}

struct Open {
    mail: mpsc::UnboundedSender<Mail>,
    task: JoinHandle<()>,
}

impl Open {
    async fn close(self) {
        drop(self.mail);
        self.task.await.ok();
    }
}

impl Connection {
    async fn read(&mut self, input: impl AsyncRead) -> io::Result<()> {
        let mut input = pin!(BufReader::new(input));
        while let Some(framed) = framing::read(&mut input).await? {
            // Once the client has stopped reading, its requests would only pile up.
            self.output.wait_for_room().await;
            match framed.envelope() {
                Some(Envelope::Request { id, method, params }) => {
                    match serde_json::from_str(params) {
                        Ok(params) => self.request(id, &method, params).await,
                        Err(error) => {
                            self.output.respond(id, Err(Fault::unparsable(error.to_string()))).await
                        }
                    }
                }
                Some(Envelope::Response { id, result }) => {
                    self.answered(&id, result);
                }
                Some(Envelope::Refused { id, fault }) => {
                    self.output.respond(Some(id), Err(fault)).await
                }
                None => {}
            }
        }
        Ok(())
    }

    async fn request(&mut self, id: Option<Id>, method: &str, params: Value) {
        let name = params["sessionId"].as_str().unwrap_or_default();
        let done = || json!({"success": true});
        let result = match method {
            "connect" => self.connect(params["token"].as_str()),
            _ if self.lock.is_some() => Err(unauthorized()),
            "ping" => Ok(json!({
                "message": format!("pong: {}", params["message"].as_str().unwrap_or_default()),
                "timestamp": format!("{:.3}", Timestamp::now()),
                "protocolVersion": PROTOCOL,
            })),
            "status.get" => Ok(json!({"version": VERSION, "protocolVersion": PROTOCOL})),
            "session.create" => self.open(&params, false).await,
            "session.resume" => self.open(&params, true).await,
            "session.options.update" => Ok(done()),
            "session.detach" | "session.destroy" => {
                self.close(name).await;
                Ok(done())
            }
            "session.delete" => self.delete(name).await.map(|()| done()),
            "session.list" => stored::list(&*self.plain).await.map(|all| {
                let cwd = params["filter"]["cwd"].as_str();
                let all = all.filter(|it| cwd.is_none_or(|cwd| it.summary.cwd.as_os_str() == cwd));
                json!({"sessions": Vec::from_iter(all.map(|it| stored::metadata(&it)))})
            }),
            "session.getLastId" => stored::list(&*self.plain)
                .await
                .map(|mut all| json!({"sessionId": all.next().as_ref().map(stored::name)})),
            "session.getMetadata" => stored::list(&*self.plain).await.map(|mut all| {
                let found = all.find(|it| stored::name(it) == name);
                json!({"session": found.as_ref().map(stored::metadata)})
            }),
            "runtime.shutdown" => {
                self.close_all().await;
                Ok(json!({}))
            }
            _ => return self.forward(id, method, params).await,
        };
        self.output.respond(id, result.map(|it| it.to_string()).map_err(Fault::from)).await;
    }

    async fn forward(&mut self, id: Option<Id>, method: &str, params: Value) {
        let call = match method {
            "session.send" => Call::Send,
            "session.abort" => Call::Abort,
            "session.history.compact" => Call::Compact,
            "session.getMessages" | "session.getEvents" => Call::Messages,
            "session.tools.handlePendingToolCall" => Call::ToolResult,
            "session.permissions.handlePendingPermissionRequest" => Call::Permission,
            _ => {
                let fault =
                    Fault::unknown_method(method, &["the methods in docs/guides/copilot.md"]);
                return self.output.respond(id, Err(fault)).await;
            }
        };
        let name = params["sessionId"].as_str().unwrap_or_default();
        let error = Error::new(Code::NotFound, format!("Session not found: {name:.100}"));
        let sent = self.open.get(name).map(|open| &open.mail);
        if sent.is_none_or(|mail| mail.send(Mail::Call { id: id.clone(), call, params }).is_err()) {
            let error = error.hint("create or resume it first");
            self.output.respond(id, Err(error.into())).await;
        }
    }

    fn answered(&self, id: &Id, result: Option<Value>) -> Option<()> {
        let id: String = serde_json::from_str(id.get()).ok()?;
        if let Some(hook) = self.hooks.lock().remove(&id) {
            return hook.send(result).ok();
        }
        let (interaction, name) = id.split_once(':')?;
        let answer = Mail::Answer { interaction: interaction.parse().ok()?, result };
        self.open.get(name)?.mail.send(answer).ok()
    }

    fn connect(&mut self, token: Option<&str>) -> Result<Value> {
        self.lock.take_if(|lock| token.is_some_and(|it| BlobId::of(it.as_bytes()) == *lock));
        match self.lock {
            Some(_) => Err(unauthorized()),
            None => Ok(json!({"ok": true, "protocolVersion": PROTOCOL, "version": VERSION})),
        }
    }

    async fn open(&mut self, params: &Value, is_stored: bool) -> Result<Value> {
        let mut settings: SessionParams = decode(params)?;
        let calls = Waiting::default();
        let name = settings.session_id.clone().unwrap_or_else(fresh_uuid);
        let mut setup = settings.take_setup(&*self.plain, &calls).await?;
        setup.hooks = (settings.hooks == Some(true)).then(|| ClientHooks {
            session: name.clone(),
            output: self.output.clone(),
            pending: self.hooks.clone(),
        });
        let host = self.hosts.host(setup)?;
        let selector = if is_stored {
            // If it is open already, it is opened anew with these settings.
            self.close(&name).await;
            Selector::ById { id: stored::find(&*self.plain, &name).await?.summary.id }
        } else {
            let cwd = settings.working_directory.clone().unwrap_or_default();
            Selector::Create { spec: Spec { cwd, key: Some(name.clone()), ..Spec::default() } }
        };
        let output = self.output.clone();
        let (conversation, frames) =
            Conversation::open(name.clone(), selector, settings, host, calls, output).await?;
        let (mail, mailbox) = mpsc::unbounded_channel();
        let task = tokio::spawn(conversation.run(frames, mailbox));
        self.open.insert(name.clone(), Open { mail, task });
        Ok(json!({"sessionId": name}))
    }

    async fn delete(&mut self, name: &str) -> Result<()> {
        self.close(name).await;
        self.plain.delete(stored::find(&*self.plain, name).await?.summary.id).await
    }

    async fn close(&mut self, name: &str) {
        if let Some(open) = self.open.remove(name) {
            open.close().await;
        }
    }

    async fn close_all(&mut self) {
        join_all(self.open.drain().map(|(_, open)| open.close())).await;
    }
}

fn unauthorized() -> Error {
    Error::new(Code::Auth, "the connection's token is missing or wrong")
        .hint("call `connect` with the value of COPILOT_CONNECTION_TOKEN")
}
