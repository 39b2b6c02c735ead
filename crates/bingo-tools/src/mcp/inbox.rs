//! What a server says unasked.
//!
//! rmcp spawns a task for each such message, so a flood would take any amount of memory. Here a
//! notification only overwrites the one before it, and few requests may wait for their answers.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, JsonRpcError, JsonRpcMessage, ProgressNotificationParam, ProgressToken,
    ServerJsonRpcMessage, ServerNotification,
};
use rmcp::transport::Transport;
use serde_json::Value;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

const MOST_UNANSWERED: usize = 16;
const MOST_IN_PROGRESS: usize = 64;
/// After so many notifications in a row comes a pause, so that a flood cannot take a whole core.
const BURST: usize = 64;

#[derive(Default)]
pub(super) struct Inbox {
    /// The latest line of each call that reported lately.
    pub(super) progress: watch::Sender<VecDeque<(ProgressToken, String)>>,
    /// How often the server has said that its tools changed.
    pub(super) changes: watch::Sender<u64>,
    pub(super) ended: CancellationToken,
    /// Why the connection was given up, if it was not the server that closed it.
    pub(super) fault: OnceLock<String>,
    /// The server answered, but refused this kind of handshake.
    pub(super) refused_greeting: AtomicBool,
    /// What it asks the user, until one of its running calls takes that.
    pub(super) questions: watch::Sender<VecDeque<(Value, oneshot::Sender<Value>)>>,
    unanswered: AtomicUsize,
}

impl Inbox {
    pub(super) fn give_up(&self, why: String) {
        self.fault.get_or_init(|| why);
        self.ended.cancel();
    }

    fn take(&self, notification: ServerNotification) {
        match notification {
            ServerNotification::ProgressNotification(it) => self.note_progress(it.params),
            ServerNotification::ToolListChangedNotification(_)
            | ServerNotification::PromptListChangedNotification(_) => {
                self.changes.send_modify(|count| *count += 1);
            }
            _ => {}
        }
    }

    fn note_progress(&self, report: ProgressNotificationParam) {
        let total = report.total.map(|total| format!("/{total}")).unwrap_or_default();
        let line =
            format!("{}{total} {:.500}", report.progress, report.message.unwrap_or_default());
        self.progress.send_modify(|latest| {
            latest.retain(|(token, _)| *token != report.progress_token);
            latest.push_front((report.progress_token, line.trim_end().to_owned()));
            latest.truncate(MOST_IN_PROGRESS);
        });
    }
}

/// A transport whose notifications go to an [`Inbox`].
pub(super) struct Sorted<T> {
    pub(super) transport: T,
    pub(super) inbox: Arc<Inbox>,
    pub(super) is_http: bool,
}

/// A restarted HTTP server should answer 404, which rmcp heals. Many send such an error instead,
/// and rmcp drops one that names no request, so the call would wait in vain.
fn has_forgotten_us(answer: &JsonRpcError) -> bool {
    answer.id.is_none() || answer.error.message.contains("No valid session ID")
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Sorted<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let answers = matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_));
        let inbox = self.inbox.clone();
        self.transport.send(message).inspect(move |_| {
            inbox.unanswered.fetch_sub(answers.into(), Relaxed);
        })
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let Self { transport, inbox, is_http } = self;
        loop {
            for _ in 0..BURST {
                let Some(message) = transport.receive().await else {
                    inbox.ended.cancel();
                    return None;
                };
                match message {
                    JsonRpcMessage::Notification(it) => inbox.take(it.notification),
                    JsonRpcMessage::Request(_) => {
                        if inbox.unanswered.load(Relaxed) < MOST_UNANSWERED {
                            inbox.unanswered.fetch_add(1, Relaxed);
                            return Some(message);
                        }
                    }
                    JsonRpcMessage::Error(it) if *is_http && has_forgotten_us(&it) => {
                        inbox.refused_greeting.store(true, Relaxed);
                        inbox.give_up(format!("it refused a request: {}", it.error.message));
                        return None;
                    }
                    _ => return Some(message),
                }
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}
