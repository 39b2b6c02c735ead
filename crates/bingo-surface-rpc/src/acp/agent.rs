//! The methods. Those that act on an open session are passed to its thread, in the order received.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use bingo_sdk::{
    Code, Error, Host, Listing, OpenOptions, Origin, Result, Selector, SessionId, Spec,
};
use futures::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::peer::{Id, Peer};
use super::requests::Purpose;
use super::thread::{Mail, Thread};
use super::{Hosts, McpServer, questions, settings};
use crate::fault::{Fault, invalid};
use crate::message::{Envelope, decode};

const LONGEST_NAME: usize = 80;

pub(super) struct Agent<'a> {
    hosts: &'a dyn Hosts,
    /// The host of all sessions that bring no MCP server.
    shared: Option<Arc<dyn Host>>,
    threads: HashMap<SessionId, (UnboundedSender<Mail>, Arc<dyn Host>)>,
    peer: Peer,
    editor: String,
    has_forms: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opening {
    cwd: PathBuf,
    #[serde(default)]
    mcp_servers: Vec<McpServer>,
}

impl<'a> Agent<'a> {
    pub(super) fn new(hosts: &'a dyn Hosts, peer: Peer) -> Self {
        Self {
            hosts,
            shared: None,
            threads: HashMap::new(),
            peer,
            editor: "acp".into(),
            has_forms: false,
        }
    }

    pub(super) async fn receive(&mut self, line: &[u8]) {
        match Envelope::parse(line) {
            Some(Envelope::Request { id, method, params }) => {
                if let Err(error) = self.call(id.clone(), &method, params).await {
                    self.peer.respond(id, Err(error)).await;
                }
            }
            Some(Envelope::Response { id, result }) => {
                if let Some((session, interaction)) = questions::addressee(&id) {
                    let answer = Mail::Answer(interaction, result.unwrap_or_default());
                    // The session may have closed since it asked.
                    let _ = self.mail(session, answer);
                }
            }
            Some(Envelope::Refused { id, fault }) => {
                self.peer.output.respond(Some(id), Err(fault)).await
            }
            None => {}
        }
    }

    /// Unless told to `stop`, it first lets the turns finish that other processes follow.
    pub(super) async fn leave(mut self, stop: impl Future<Output = ()>) {
        let hosts = std::mem::take(&mut self.threads).into_values().map(|(_, host)| host);
        let own = hosts.filter(|host| !self.is_shared(host));
        let hosts = Vec::from_iter(own.chain(self.shared.clone()));
        tokio::select! {
            biased;
            () = stop => {}
            _ = join_all(hosts.iter().map(|host| host.hand_over())) => {}
        }
        join_all(hosts.iter().map(|host| host.shutdown())).await;
    }

    async fn call(&mut self, id: Id, method: &str, params: &str) -> Result<()> {
        let mut params: Value =
            serde_json::from_str(params).map_err(|error| invalid(error.to_string()))?;
        let mail = match method {
            "initialize" => {
                let hello = self.initialize(&params);
                self.peer.respond(id, Ok(hello)).await;
                return Ok(());
            }
            "session/list" => {
                let sessions = self.list(&params).await;
                self.peer.respond(id, sessions).await;
                return Ok(());
            }
            "session/new" => {
                let session = self.open(None, decode(&params)?).await?;
                return self.mail(session, Mail::Greet { id, replay: false });
            }
            "session/load" | "session/resume" => {
                let session = addressed(&params)?;
                if self.threads.get(&session).is_none_or(|(mailbox, _)| mailbox.is_closed()) {
                    self.open(Some(session), decode(&params)?).await?;
                }
                Mail::Greet { id, replay: method == "session/load" }
            }
            "session/prompt" => {
                let blocks = params.get_mut("prompt").map(Value::take).unwrap_or_default();
                Mail::Prompt(id, decode(&blocks)?)
            }
            "session/set_mode" => {
                Mail::Set(id, Purpose::Mode, settings::change("mode", &params["modeId"])?)
            }
            "session/set_config_option" => {
                let option = params["configId"].as_str().unwrap_or_default();
                Mail::Set(id, Purpose::ConfigOption, settings::change(option, &params["value"])?)
            }
            "session/cancel" => Mail::Cancel(id),
            "session/close" => {
                let session = addressed(&params)?;
                let closing = self.mail(session, Mail::Close(id));
                self.threads.remove(&session);
                return closing;
            }
            _ => {
                let fault =
                    Fault::unknown_method(method, &["the methods in docs/guides/editors.md"]);
                self.peer.output.respond(id, Err(fault)).await;
                return Ok(());
            }
        };
        self.mail(addressed(&params)?, mail)
    }

    fn initialize(&mut self, params: &Value) -> Value {
        if let Some(name) = params["clientInfo"]["name"].as_str() {
            self.editor = name.chars().take(LONGEST_NAME).collect();
        }
        self.has_forms = params["clientCapabilities"]["elicitation"]["form"].is_object();
        let sessions = acp::SessionCapabilities::new()
            .list(acp::SessionListCapabilities::new())
            .resume(acp::SessionResumeCapabilities::new())
            .close(acp::SessionCloseCapabilities::new());
        let capabilities = acp::AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(acp::McpCapabilities::new().http(true))
            .session_capabilities(sessions);
        let info = acp::Implementation::new("bingo", env!("CARGO_PKG_VERSION"));
        json!(
            acp::InitializeResponse::new(ProtocolVersion::V1)
                .agent_info(info)
                .agent_capabilities(capabilities)
        )
    }

    async fn list(&mut self, params: &Value) -> Result<Value> {
        let cwd = params["cwd"].as_str().map(PathBuf::from);
        let cwd = cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd));
        let mut listings = self.host(Vec::new())?.list().await?;
        listings.retain(|it| {
            it.summary.parent.is_none() && cwd.as_ref().is_none_or(|cwd| *cwd == it.summary.cwd)
        });
        let sessions = listings.into_iter().map(|Listing { summary, updated_at, .. }| {
            acp::SessionInfo::new(summary.id.to_string(), &*summary.cwd.to_string_lossy())
                .title(summary.title)
                .updated_at(updated_at.to_string())
        });
        Ok(json!(acp::ListSessionsResponse::new(sessions.collect())))
    }

    async fn open(&mut self, stored: Option<SessionId>, opening: Opening) -> Result<SessionId> {
        let Opening { cwd, mcp_servers } = opening;
        if !cwd.is_absolute() {
            return Err(invalid("`cwd` is not an absolute path"));
        }
        let mut options = OpenOptions::new(Origin::user(&self.editor));
        options.children = true;
        options.fallback_cwd = Some(cwd.clone());
        let selector = match stored {
            Some(id) => Selector::ById { id },
            None => Selector::Create { spec: Spec { cwd, ..Spec::default() } },
        };
        let host = self.host(mcp_servers)?;
        let attachment = host.open(selector, options).await?;
        let session = attachment.session.id();
        let (sender, mailbox) = unbounded_channel();
        let thread = Thread::new(host.clone(), attachment, self.peer.clone(), self.has_forms);
        tokio::spawn(thread.run(mailbox, !self.is_shared(&host)));
        self.threads.insert(session, (sender, host));
        Ok(session)
    }

    fn host(&mut self, servers: Vec<McpServer>) -> Result<Arc<dyn Host>> {
        match &self.shared {
            _ if !servers.is_empty() => self.hosts.with_servers(servers),
            Some(shared) => Ok(shared.clone()),
            None => Ok(self.shared.insert(self.hosts.with_servers(servers)?).clone()),
        }
    }

    fn is_shared(&self, host: &Arc<dyn Host>) -> bool {
        self.shared.as_ref().is_some_and(|shared| Arc::ptr_eq(shared, host))
    }

    fn mail(&self, session: SessionId, mail: Mail) -> Result<()> {
        let sent = self.threads.get(&session).and_then(|(mailbox, _)| mailbox.send(mail).ok());
        sent.ok_or_else(|| {
            Error::new(Code::NotFound, format!("session {session} is not open")).hint("load it")
        })
    }
}

fn addressed(params: &Value) -> Result<SessionId> {
    params["sessionId"]
        .as_str()
        .ok_or_else(|| invalid("params: missing field `sessionId`"))?
        .parse()
}
