//! A Copilot client's hooks, MCP servers and agents, in the forms that bingo has for them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bingo_plugins::{Exited, Hook, HookEvent, HookProgram};
use bingo_sdk::{Result, SessionInfo, Timestamp, async_trait, foreign};
use bingo_surface_rpc::copilot::ClientHooks;
use bingo_tools::McpServer;
use serde_json::{Map, Value, json};

use crate::config::mcp;

/// The client's name for each event. `SessionEnd` is left out: a client that waits for the session
/// to close cannot answer a hook meanwhile.
const EVENTS: [(HookEvent, &str); 7] = [
    (HookEvent::PreToolUse, "preToolUse"),
    (HookEvent::PostToolUse, "postToolUse"),
    (HookEvent::PostToolUseFailure, "postToolUseFailure"),
    (HookEvent::UserPromptSubmit, "userPromptSubmitted"),
    (HookEvent::SessionStart, "sessionStart"),
    (HookEvent::Stop, "agentStop"),
    (HookEvent::SubagentStop, "subagentStop"),
];

struct Callback {
    client: ClientHooks,
    kind: &'static str,
}

pub(super) fn hooks(client: &ClientHooks) -> Vec<Hook> {
    let hook = |(event, kind): (_, &'static str)| {
        Hook::new(event, kind.into(), Arc::new(Callback { client: client.clone(), kind }))
    };
    EVENTS.map(hook).into()
}

#[async_trait]
impl HookProgram for Callback {
    async fn run(&self, event: &Value, _: &SessionInfo) -> Result<Exited, String> {
        let name = event["tool_name"].as_str().unwrap_or_default();
        let tool = foreign::own_tool(name).unwrap_or(name);
        let result = event
            .get("tool_response")
            .map(|it| json!({"textResultForLlm": it["stdout"], "resultType": "success"}));
        let mut input = json!({
            "timestamp": Timestamp::now().as_millisecond(),
            "toolName": event.get("tool_name").map(|_| tool),
            "toolArgs": foreign::own_input(tool, event["tool_input"].clone()),
            "toolResult": result,
            "response": event["last_assistant_message"],
        });
        for name in ["cwd", "prompt", "source", "error", "stop_hook_active"] {
            input[name] = event[name].clone();
        }
        if let Some(fields) = input.as_object_mut() {
            fields.retain(|_, it| !it.is_null());
        }
        let output = self.client.invoke(self.kind, input).await.ok_or("the client failed")?;
        let specific = json!({
            "permissionDecision": output["permissionDecision"],
            "permissionDecisionReason": output["permissionDecisionReason"],
            "updatedInput": output["modifiedArgs"],
            "updatedToolOutput": output["modifiedResult"]["textResultForLlm"],
            "additionalContext": output["additionalContext"],
        });
        let mut reply = json!({
            "decision": output["decision"],
            "reason": output["reason"],
            "hookSpecificOutput": specific,
        });
        // The hook may have removed something that must not be sent, so the original is blocked.
        if output["modifiedPrompt"].as_str().is_some_and(|prompt| prompt != event["prompt"]) {
            reply =
                json!({"decision": "block", "reason": "bingo cannot use a hook's modifiedPrompt"});
        }
        Ok(Exited { stdout: reply.to_string(), ..Exited::default() })
    }
}

pub(super) fn servers(described: &Map<String, Value>) -> Result<BTreeMap<String, McpServer>> {
    let file = Map::from_iter([("mcpServers".into(), described.clone().into())]);
    let mut servers = mcp::servers(Path::new("mcpServers"), &file)?;
    for (name, server) in &mut servers {
        let tools: Option<Vec<String>> =
            serde_json::from_value(described[name]["tools"].clone()).ok();
        server.tools = tools.filter(|names| names.iter().all(|name| name != "*"));
    }
    Ok(servers)
}

/// As the text of an agent's file. JSON is YAML too.
pub(super) fn agent(described: &Value) -> String {
    let given = ["name", "description", "tools", "model", "skills"]
        .into_iter()
        .filter(|it| !described[it].is_null());
    let fields = String::from_iter(given.map(|name| format!("{name}: {}\n", described[name])));
    format!("---\n{fields}---\n{}", described["prompt"].as_str().unwrap_or_default())
}
