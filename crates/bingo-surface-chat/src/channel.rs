//! Runs the channels. One that fails stops alone.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::text::inert;
use bingo_sdk::{Code, Error, Host, Result, Spec};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::backoff::BACKOFF;
use crate::conversation::{Context, Conversation};
use crate::driver::Driver;
use crate::folder::{Folder, blocking};
use crate::inbox::Router;
use crate::pacer::Pacer;
use crate::platform::{Fault, Platform};
use crate::publisher::Publisher;

/// How long a stop waits for calls that are under way, so that they are recorded.
const GRACE: Duration = Duration::from_secs(3);
/// A connection that lasted this long was sound, so the next failure is a first one.
const SOUND: Duration = Duration::from_secs(30);
const BETWEEN_CONNECTIONS: Duration = Duration::from_millis(100);

/// Takes a line for the owner. No line holds a secret or acts on a terminal.
pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

/// One platform, with who may use it and what its sessions start with.
pub struct Channel {
    pub name: &'static str,
    pub(crate) platform: Arc<dyn Platform>,
    pub allow: Vec<String>,
    pub spec: Spec,
    /// After this long a conversation lets go of its own session, if that is idle.
    pub(crate) idle: Duration,
}

/// Serves `channels` until `stop`, with their records in `folder`. It fails only once every
/// channel has, with the last one's error; the others' go to `log`.
pub async fn run(
    host: Arc<dyn Host>,
    channels: Vec<Channel>,
    folder: PathBuf,
    log: Log,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let stopping = CancellationToken::new();
    let start = |channel: Channel| {
        let name = channel.name;
        let serving = serve(channel, host.clone(), folder.join(name), log.clone(), &stopping);
        async move { (name, serving.await) }
    };
    let mut running: FuturesUnordered<_> = channels.into_iter().map(start).collect();
    let mut stop = pin!(stop);
    loop {
        tokio::select! {
            () = &mut stop, if !stopping.is_cancelled() => stopping.cancel(),
            ended = running.next() => match ended {
                None => return Ok(()),
                Some((_, Ok(()))) => {}
                Some((name, Err(mut error))) => {
                    error.message = inert(&format!("{name} stopped: {}", error.message));
                    if running.is_empty() && !stopping.is_cancelled() {
                        return Err(error);
                    }
                    log(&error.explained());
                }
            },
        }
    }
}

async fn serve(
    channel: Channel,
    host: Arc<dyn Host>,
    folder: PathBuf,
    log: Log,
    stop: &CancellationToken,
) -> Result<()> {
    let (folder, cursor, records) = blocking(|| Folder::open(folder)).await?;
    let (pacer, pacing) = Pacer::new();
    let context = Arc::new(Context { channel, host, folder, pacer, log, stop: stop.child_token() });
    let (opened, mut newly_opened) = mpsc::unbounded_channel();
    let inbox = Router::new(context.clone(), cursor, records, opened);
    let mut pacing = pin!(pacing);
    let mut receiving = pin!(receive(&context, &inbox));
    let mut conversations = JoinSet::new();
    let result = loop {
        tokio::select! {
            () = stop.cancelled() => break Ok(()),
            () = &mut pacing => {}
            error = &mut receiving => break Err(error),
            Some(conversation) = newly_opened.recv() => {
                conversations.spawn(converse(conversation));
            }
            Some(ended) = conversations.join_next() => match ended {
                Ok(result) => break result,
                Err(panic) => break Err(Error::new(Code::Internal, panic.to_string())),
            },
        }
    };
    context.stop.cancel();
    timeout(GRACE, async { while conversations.join_next().await.is_some() {} }).await.ok();
    result
}

async fn converse(conversation: Arc<Conversation>) -> Result<()> {
    let publisher = Publisher::new(&conversation);
    let driving = conversation.context.stop.run_until_cancelled(Driver::new(&conversation).run());
    tokio::try_join!(publisher.run(), async { driving.await.unwrap_or(Ok(())) }).map(drop)
}

/// Stays connected until that can no longer work.
async fn receive(context: &Context, inbox: &Router) -> Error {
    let mut backoff = BACKOFF;
    loop {
        let began = Instant::now();
        let result = context.channel.platform.receive(inbox).await;
        if began.elapsed() > SOUND {
            backoff = BACKOFF;
        }
        let wait = match result {
            Ok(()) => BETWEEN_CONNECTIONS,
            Err(Fault::Fatal(error)) => return error,
            Err(Fault::Throttled(wait)) => wait.max(BETWEEN_CONNECTIONS),
            Err(fault) => {
                inbox.disconnected();
                context.log(&format!("{fault}; connecting again"));
                backoff.failed()
            }
        };
        sleep(wait).await;
    }
}
