//! One server's life: it starts, serves until it fails, and starts again when a call needs it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bingo_sdk::text::one_line;
use bingo_sdk::{Code, Error, Section};
use rmcp::model::Prompt;
use rmcp::{Peer, RoleClient};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::connection::{self, Handshake, Means};
use super::inbox::Inbox;
use super::listing::{self, Listing, Offer};
use super::spec::McpServer;

const MOST_RESTARTS_A_MINUTE: usize = 3;
const MINUTE: Duration = Duration::from_secs(60);
/// How long a request waits for a changed list of tools, and a call for why its server failed.
const CATCH_UP: Duration = Duration::from_secs(2);
const BETWEEN_LISTINGS: Duration = Duration::from_millis(100);
const LAST_ANSWER: Duration = Duration::from_millis(100);
const REASON_CHARS: usize = 500;
const INSTRUCTIONS_CHARS: usize = 8000;

pub(super) struct Server {
    pub(super) name: String,
    pub(super) spec: McpServer,
    /// How its tools' names start.
    pub(super) prefix: String,
    status: watch::Sender<Status>,
}

/// The tools and instructions outlast a crash, so that the model's requests stay the same.
struct Status {
    phase: Phase,
    listing: Listing,
    /// How many of the changes that the server announced are in `listing`.
    listed: u64,
    instructions: Option<String>,
    restarts: Vec<Instant>,
}

enum Phase {
    Disabled,
    Starting { is_late: bool },
    Ready(Line),
    Stopped(String),
}

/// Where a server runs, and who hears of it.
pub(super) struct Site<'a> {
    pub(super) cwd: &'a Path,
    pub(super) warn: &'a (dyn Fn(Error) + Sync),
    /// Called when its tools have changed.
    pub(super) changed: &'a (dyn Fn() + Sync),
}

/// The way to a running server.
#[derive(Clone)]
pub(super) struct Line {
    pub(super) peer: Peer<RoleClient>,
    pub(super) inbox: Arc<Inbox>,
}

impl Server {
    pub(super) fn new(name: String, prefix: String, spec: McpServer) -> Self {
        let phase = if spec.enabled { Phase::Starting { is_late: false } } else { Phase::Disabled };
        let status = watch::Sender::new(Status {
            phase,
            listing: Listing::default(),
            listed: 0,
            instructions: None,
            restarts: Vec::new(),
        });
        Self { name, spec, prefix, status }
    }

    pub(super) fn offers(&self) -> Vec<Arc<Offer>> {
        self.status.borrow().listing.offers.clone()
    }

    /// The size of its tools' definitions.
    pub(super) fn bytes(&self) -> usize {
        self.status.borrow().listing.bytes
    }

    pub(super) fn prompts(&self) -> BTreeMap<String, Prompt> {
        self.status.borrow().listing.prompts.clone()
    }

    pub(super) fn instructions(&self) -> Option<Section> {
        let text = self.status.borrow().instructions.clone()?;
        let text = format!("The server of the {}__ tools says of them:\n\n{text}", self.prefix);
        Some(Section::new(self.prefix.clone(), text))
    }

    pub(super) fn row(&self) -> Vec<String> {
        let status = self.status.borrow();
        let state = match &status.phase {
            Phase::Disabled => match &self.spec.left_out {
                Some(why) => format!("left out: {why}"),
                None => "disabled".into(),
            },
            Phase::Starting { .. } => "starting".into(),
            Phase::Ready(_) => "ready".into(),
            Phase::Stopped(why) => format!("stopped: {why}"),
        };
        vec![self.name.clone(), self.prefix.clone(), status.listing.offers.len().to_string(), state]
    }

    /// Resolves once its tools are known, or are not worth more waiting.
    pub(super) async fn settled(&self) {
        let is_due = |status: &Status| matches!(status.phase, Phase::Starting { is_late: false });
        let _ = timeout(self.spec.wait + CATCH_UP, self.until(|status| !is_due(status))).await;
        let announced = match &self.status.borrow().phase {
            Phase::Ready(line) => *line.inbox.changes.borrow(),
            _ => return,
        };
        let _ = timeout(CATCH_UP, self.until(|status| status.listed >= announced)).await;
    }

    /// Starts the server again if it has stopped.
    pub(super) async fn line(&self) -> Result<Line, String> {
        self.stopping().await;
        self.status.send_modify(|Status { phase, restarts, .. }| {
            restarts.retain(|at| at.elapsed() < MINUTE);
            if matches!(phase, Phase::Stopped(_)) && restarts.len() < MOST_RESTARTS_A_MINUTE {
                restarts.push(Instant::now());
                *phase = Phase::Starting { is_late: true };
            }
        });
        self.until(|status| !matches!(status.phase, Phase::Starting { .. })).await;
        match &self.status.borrow().phase {
            Phase::Ready(line) => Ok(line.clone()),
            Phase::Stopped(why) => Err(format!(
                "{why}. It is restarted at most {MOST_RESTARTS_A_MINUTE} times a minute"
            )),
            _ => Err("it is not running".into()),
        }
    }

    /// Waits out a failure that is under way, and gives its reason.
    pub(super) async fn stopping(&self) -> Option<String> {
        let is_failing = |status: &Status| match &status.phase {
            Phase::Ready(line) => line.inbox.ended.is_cancelled(),
            _ => false,
        };
        let _ = timeout(CATCH_UP, self.until(|status| !is_failing(status))).await;
        match &self.status.borrow().phase {
            Phase::Stopped(why) => Some(why.clone()),
            _ => None,
        }
    }

    async fn until(&self, holds: impl FnMut(&Status) -> bool) {
        let _ = self.status.subscribe().wait_for(holds).await;
    }

    /// Never ends. Dropping it stops the server.
    pub(super) async fn supervise(&self, means: &Means, site: &Site<'_>) {
        loop {
            self.until(|status| matches!(status.phase, Phase::Starting { .. })).await;
            let why = self.live(means, site).await;
            tracing::warn!(server = self.name, "MCP server stopped");
            let (what, hint) = match self.status.borrow().phase {
                Phase::Ready(_) => ("stopped", "the next call to it starts it again"),
                _ => ("did not start", "check its config; the session goes on without it"),
            };
            self.warn(site, Code::Io, &format!("{what}: {why}"), hint);
            self.status.send_modify(|status| status.phase = Phase::Stopped(why));
        }
    }

    /// Runs the server until it has listed its tools, and counts them.
    pub(super) async fn probe(&self, means: &Means, site: &Site<'_>) -> Result<usize, String> {
        tokio::select! {
            biased;
            () = self.until(|it| matches!(it.phase, Phase::Ready(_))) => Ok(self.offers().len()),
            why = self.live(means, site) => Err(why),
        }
    }

    /// Runs the server, and says why that ended. The older handshake is tried first, since many
    /// servers crash on any other.
    async fn live(&self, means: &Means, site: &Site<'_>) -> String {
        let older = Arc::new(Inbox::default());
        let why = self.live_once(means, site, older.clone(), false).await;
        if self.has_started() || !older.refused_greeting.load(Relaxed) {
            return why;
        }
        let newer = Arc::new(Inbox::default());
        let next = self.live_once(means, site, newer.clone(), true).await;
        if !self.has_started() && newer.refused_greeting.load(Relaxed) { why } else { next }
    }

    fn has_started(&self) -> bool {
        matches!(self.status.borrow().phase, Phase::Ready(_))
    }

    async fn live_once(
        &self,
        means: &Means,
        site: &Site<'_>,
        inbox: Arc<Inbox>,
        discovers: bool,
    ) -> String {
        let mask = self.spec.masker();
        let opened = connection::open(&self.spec, means, site.cwd, inbox.clone(), discovers);
        let (mut process, handshake) = match opened {
            Ok(opened) => opened,
            Err(why) => return mask(&why),
        };
        let exited = async {
            let Some(process) = &mut process else { return pending().await };
            process.exited().await;
            // Its last answer may still be in the pipe.
            sleep(LAST_ANSWER).await;
        };
        let failure = tokio::select! {
            biased;
            () = inbox.ended.cancelled() => None,
            () = exited => None,
            Err(why) = self.serve(handshake, &inbox, site) => Some(why),
        };
        inbox.ended.cancel();
        let fault = inbox.fault.get().cloned();
        let (exit, said) = match process {
            Some(process) => process.last_words().await,
            None => (None, String::new()),
        };
        let why = fault.or(exit).or(failure).unwrap_or_else(|| "it closed the connection".into());
        let why = format!("{:.REASON_CHARS$}", one_line(&mask(&why)));
        match one_line(&mask(&said)) {
            said if said.is_empty() => why,
            said => {
                let end = &said[said.ceil_char_boundary(said.len().saturating_sub(REASON_CHARS))..];
                format!("{why} (its stderr ends: {end})")
            }
        }
    }

    async fn serve(
        &self,
        handshake: Handshake,
        inbox: &Arc<Inbox>,
        site: &Site<'_>,
    ) -> Result<Infallible, String> {
        let mut start = pin!(self.in_time(inbox, async {
            let client = handshake.await?;
            self.list(&client, inbox, site).await?;
            Ok(client)
        }));
        let client = match timeout(self.spec.wait, &mut start).await {
            Ok(started) => started,
            Err(_) => {
                self.warn(site, Code::Busy, "is still starting", "its tools join when it is ready");
                self.status.send_modify(|status| status.phase = Phase::Starting { is_late: true });
                start.await
            }
        }?;
        let said = client.peer_info().and_then(|info| info.instructions.clone());
        let said = said.map(|said| format!("{:.INSTRUCTIONS_CHARS$}", self.spec.masker()(&said)));
        self.status.send_modify(|status| {
            status.instructions = said.filter(|said| !said.trim().is_empty());
            status.phase = Phase::Ready(Line { peer: client.peer().clone(), inbox: inbox.clone() });
        });
        tracing::info!(server = self.name, tools = self.offers().len(), "MCP server ready");
        let mut changes = inbox.changes.subscribe();
        loop {
            let listed = self.status.borrow().listed;
            let _ = changes.wait_for(|announced| *announced > listed).await;
            self.in_time(inbox, self.list(&client, inbox, site)).await?;
            sleep(BETWEEN_LISTINGS).await;
        }
    }

    async fn in_time<T>(
        &self,
        inbox: &Inbox,
        work: impl Future<Output = Result<T, String>>,
    ) -> Result<T, String> {
        timeout(self.spec.start_timeout, work).await.unwrap_or_else(|_| {
            let most = self.spec.start_timeout.as_secs_f64();
            let why = format!("it gave no answer within its start_timeout_s of {most}");
            inbox.give_up(why.clone());
            Err(why)
        })
    }

    async fn list(
        &self,
        peer: &Peer<RoleClient>,
        inbox: &Inbox,
        site: &Site<'_>,
    ) -> Result<(), String> {
        let announced = *inbox.changes.borrow();
        let listing = listing::read(peer, &self.prefix, &self.spec).await?;
        let differs = self.status.borrow().listing != listing;
        if let Some(why) = &listing.left_out
            && self.status.borrow().listing.left_out != listing.left_out
        {
            let what = format!("has tools that are left out: {why}");
            self.warn(site, Code::Limit, &what, "the others are offered");
        }
        self.status.send_modify(|status| {
            status.listing = listing;
            status.listed = announced;
        });
        if differs {
            (site.changed)();
        }
        Ok(())
    }

    fn warn(&self, site: &Site<'_>, code: Code, what: &str, hint: &str) {
        let message = format!("the MCP server `{}` {what}", self.name);
        (site.warn)(Error::new(code, message).hint(hint));
    }
}
