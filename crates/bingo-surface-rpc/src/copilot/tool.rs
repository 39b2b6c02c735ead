//! The client's own tools. A call is journaled, and the event made of that frame asks the client.

use std::collections::HashMap;
use std::sync::Arc;

use bingo_sdk::{
    Effect, Event, ItemId, SessionInfo, Tool, ToolContext, ToolDefinition, ToolOutput, ToolResult,
    async_trait,
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::PLUGIN;

const KIND: &str = "call";

/// The call that `event` hands to the client.
pub(super) fn handed_over(event: &Event) -> Option<ItemId> {
    match event {
        Event::Extension { plugin, kind, payload } if plugin == PLUGIN && kind == KIND => {
            ItemId::deserialize(payload).ok()
        }
        _ => None,
    }
}

/// The calls that wait for the client.
#[derive(Clone, Default)]
pub(super) struct Waiting(Arc<Mutex<HashMap<ItemId, oneshot::Sender<ToolOutput>>>>);

impl Waiting {
    /// Whether the call was still waiting.
    pub(super) fn finish(&self, call: &str, output: ToolOutput) -> bool {
        let waiter = call.parse().ok().and_then(|call| self.0.lock().remove(&call));
        waiter.is_some_and(|waiter| waiter.send(output).is_ok())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Offer {
    pub(super) name: String,
    description: Option<String>,
    parameters: Option<Value>,
    skip_permission: Option<bool>,
}

pub(super) struct ClientTool {
    pub(super) offer: Offer,
    pub(super) waiting: Waiting,
}

#[async_trait]
impl Tool for ClientTool {
    fn definition(&self) -> ToolDefinition {
        let Offer { name, description, parameters, .. } = &self.offer;
        ToolDefinition::new(
            name.clone(),
            description.clone().unwrap_or_default(),
            parameters.clone().unwrap_or_else(|| json!({"type": "object"})),
        )
    }

    fn effects(&self, _: &Value, _: &SessionInfo) -> Result<Vec<Effect>, String> {
        let reason = format!("it calls the client's tool `{:.100}`", self.offer.name);
        let asks = self.offer.skip_permission != Some(true);
        Ok(Vec::from_iter(asks.then_some(Effect::Opaque { reason })))
    }

    async fn run(&self, _: Value, context: &dyn ToolContext) -> ToolResult {
        let item = context.item();
        let (waiter, output) = oneshot::channel();
        self.waiting.0.lock().insert(item, waiter);
        let result = match context.link().extend(PLUGIN, KIND, json!(item)).await {
            Err(error) => ToolOutput::error(error.explained()).into(),
            Ok(()) => tokio::select! {
                Ok(output) = output => output.into(),
                () = context.cancelled() => {
                    let output = ToolOutput::error("Interrupted. The call's outcome is unknown.");
                    ToolResult::interrupted(output)
                }
            },
        };
        self.waiting.0.lock().remove(&item);
        result
    }
}
