//! One command in the sandbox: its proxy, its questions about hosts, and what it was refused.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bingo_sandbox::proxy::{self, Upstream};
use bingo_sandbox::{Guard, Outline, Profile, Refusal};
use bingo_sdk::{Answer, ToolContext};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::policy::{Grant, Hosts, Level, Writes};

const MOST_NAMED: usize = 8;
/// How programs report a call that the sandbox has refused.
const SIGNS: &[&str] = &[
    "ermission denied",
    "not permitted",
    "EACCES",
    "EPERM",
    "unsupported file type",
    "only add regular files",
];

/// A host, a port, and where the answer goes.
type Request = (String, u16, oneshot::Sender<bool>);

pub(super) struct Confined {
    level: Level,
    rules: Arc<Rules>,
    requests: mpsc::UnboundedReceiver<Request>,
    _proxy: Option<AbortOnDropHandle<()>>,
}

struct Rules {
    writes: Writes,
    hosts: Option<Hosts>,
    proxy: Option<SocketAddr>,
    requests: mpsc::UnboundedSender<Request>,
    refusals: Mutex<Vec<Refusal>>,
}

impl Confined {
    /// Also gives the command's profile and its variables. `outer` are the user's.
    pub(super) async fn new(
        level: Level,
        grant: Grant,
        outer: &BTreeMap<String, String>,
    ) -> io::Result<(Self, Profile, BTreeMap<String, String>)> {
        let Grant { mut env, readable, unreadable, writes, hosts } = grant;
        let listener = match hosts {
            Some(_) => Some(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?),
            None => None,
        };
        let proxy = listener.as_ref().map(TcpListener::local_addr).transpose()?;
        if let Some(address) = proxy {
            let url = format!("http://{address}");
            let direct = "localhost,127.0.0.1,::1";
            for (name, value) in
                [("http_proxy", &*url), ("https_proxy", &url), ("no_proxy", direct)]
            {
                env.insert(name.to_owned(), value.to_owned());
                env.insert(name.to_uppercase(), value.to_owned());
            }
            env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
        }
        let masked = writes.masked.clone();
        let socket_folders = writes.folders();
        let (sender, requests) = mpsc::unbounded_channel();
        let rules =
            Arc::new(Rules { writes, hosts, proxy, requests: sender, refusals: Mutex::default() });
        let serving =
            listener.map(|it| tokio::spawn(serve(it, Upstream::of(outer).into(), rules.clone())));
        let profile =
            Profile { readable, unreadable, masked, socket_folders, guard: rules.clone() };
        let confined = Self { level, rules, requests, _proxy: serving.map(AbortOnDropHandle::new) };
        Ok((confined, profile, env))
    }

    /// Asks the user about each new host once, until the future is dropped. While a question is
    /// open it holds `waited`, which stops the command's timeout, and then adds the time taken.
    pub(super) async fn ask(
        &mut self,
        context: &dyn ToolContext,
        waited: &tokio::sync::Mutex<Duration>,
    ) -> Infallible {
        let mut answers = HashMap::new();
        while let Some((host, port, reply)) = self.requests.recv().await {
            let (reason, rules) = Hosts::question(&host, port);
            if !answers.contains_key(&rules) {
                let mut waited = waited.lock().await;
                let start = Instant::now();
                let answer =
                    context.ask_permission(Hosts::effect(&host, port), reason, rules.clone()).await;
                *waited += start.elapsed();
                answers.insert(rules.clone(), !matches!(answer, Answer::Deny { .. }));
            }
            let _ = reply.send(answers[&rules]);
        }
        std::future::pending().await
    }

    /// For a command that outlasts its call, which then reaches only what the rules allow.
    pub(super) fn ask_nobody(&mut self) {
        self.requests.close();
    }

    /// What to tell the model. Programs try much that they do not need, so only a failure counts.
    pub(super) fn note(&self, output: &str, is_success: bool) -> Option<String> {
        let refusals = self.rules.refusals.lock();
        let shows_one = SIGNS.iter().any(|sign| output.contains(sign));
        let lacks_a_host = refusals.iter().any(|it| matches!(it, Refusal::Connect(_)));
        if !lacks_a_host
            && (is_success || refusals.is_empty())
            && (!shows_one || self.level == Level::Judged)
        {
            return None;
        }
        let what = if refusals.is_empty() {
            "The sandbox may be the cause: it hides most of what is outside the project, and \
             secret files, which git must then skip, as with ':!.env'"
                .to_owned()
        } else {
            let named = Vec::from_iter(refusals.iter().map(Refusal::to_string));
            format!("The sandbox refused {}", named.join("; "))
        };
        if self.level == Level::ReadOnly {
            return Some(format!(
                "{what}. In plan mode a command can change nothing, and has no network."
            ));
        }
        let is_in_git = |refusal: &Refusal| match refusal {
            Refusal::Write(path) => path.iter().any(|name| name == ".git"),
            _ => false,
        };
        let advice = if refusals.iter().any(is_in_git) {
            "Only git add, commit, mv, rm, tag, branch, switch and checkout -b may write .git, in \
             a line that changes nothing else"
        } else {
            "Temporary files go in $TMPDIR"
        };
        Some(format!(
            "{what}. {advice}. If it must do more, call bash again with unconfined: true and a \
             reason, which asks the user."
        ))
    }
}

impl Rules {
    /// An answer that never comes is a no.
    fn request(&self, host: &str, port: u16) -> oneshot::Receiver<bool> {
        let host = host.trim_end_matches('.');
        let (reply, answer) = oneshot::channel();
        let verdict = self.hosts.as_ref().map_or(Some(false), |hosts| hosts.verdict(host, port));
        if let Some(verdict) = verdict {
            let _ = reply.send(verdict);
        } else {
            let _ = self.requests.send((host.into(), port, reply));
        }
        answer
    }
}

impl Guard for Rules {
    fn may_write(&self, path: &Path) -> bool {
        self.writes.allows(path)
    }

    fn may_connect(&self, address: SocketAddr) -> bool {
        self.proxy == Some(address)
            || self.request(&address.ip().to_string(), address.port()).blocking_recv() == Ok(true)
    }

    fn outline(&self) -> Outline {
        Outline {
            writes: self.writes.outline(),
            ports: self.proxy.iter().map(SocketAddr::port).collect(),
        }
    }

    fn refused(&self, refusal: Refusal) {
        let is_routine = match &refusal {
            Refusal::Write(path) => path.iter().any(|name| name == "__pycache__"),
            // The C library tries the caches of names before it reads `/etc`.
            Refusal::Connect(address) => {
                address.contains("/run/nscd/") || address.contains("/run/systemd/")
            }
            _ => false,
        };
        let mut refusals = self.refusals.lock();
        if !is_routine && refusals.len() < MOST_NAMED && !refusals.contains(&refusal) {
            refusals.push(refusal);
        }
    }
}

async fn serve(listener: TcpListener, upstream: Arc<Upstream>, rules: Arc<Rules>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let (upstream, rules) = (upstream.clone(), rules.clone());
        connections.spawn(async move {
            let rules = &rules;
            let allows = |host: String, port| async move {
                let is_allowed = rules.request(&host, port).await == Ok(true);
                if !is_allowed {
                    rules.refused(Refusal::Connect(format!("{host:.200}")));
                }
                is_allowed
            };
            proxy::serve(client, &upstream, allows).await
        });
    }
}
