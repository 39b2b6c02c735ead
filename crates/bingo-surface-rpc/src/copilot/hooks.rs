//! The client's hooks. Each is a `hooks.invoke` request, which the client answers.

use std::collections::HashMap;
use std::sync::Arc;

use bingo_sdk::IntentId;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::output::Output;

/// The requests of one connection that wait for their answers.
pub(super) type Pending = Arc<Mutex<HashMap<String, oneshot::Sender<Option<Value>>>>>;

/// The way to one session's hooks.
#[derive(Clone)]
pub struct ClientHooks {
    pub(super) session: String,
    pub(super) output: Output,
    pub(super) pending: Pending,
}

impl ClientHooks {
    /// Gives the hook's output, which is `null` if the client has no such hook. Gives `None` if the
    /// client answers with an error.
    pub async fn invoke(&self, kind: &str, mut input: Value) -> Option<Value> {
        let id = format!("hook-{}", IntentId::generate());
        let (sender, answer) = oneshot::channel();
        self.pending.lock().retain(|_, waiter| !waiter.is_closed());
        self.pending.lock().insert(id.clone(), sender);
        input["sessionId"] = json!(self.session);
        let params = json!({"sessionId": self.session, "hookType": kind, "input": input});
        self.output.request(&id, "hooks.invoke", params).await;
        let result = answer.await.ok().flatten()?;
        Some(result["output"].clone())
    }
}
