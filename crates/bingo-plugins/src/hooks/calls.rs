//! The hooks around a tool call.

use bingo_sdk::{
    BlobId, CallKind, Interception, LineRange, Objection, Origin, Part, Proposal, SessionLink,
    Stage, ToolResult, Verdict, foreign,
};
use serde_json::{Value, json};

use super::hook::{Hook, HookEvent};
use super::{Hooks, PLUGIN, context_of};

/// No hook runs for what a person types as `!command` or `@path`, since that is not the model's.
async fn matching<'a>(hooks: &'a Hooks, event: HookEvent, call: &Proposal) -> Vec<&'a Hook> {
    let mut found = Vec::new();
    if !call.is_typed_here() {
        for hook in hooks.matching(event, &Vec::from_iter(foreign::names_of(&call.tool))) {
            match &hook.condition {
                Some(condition) if condition.judge(call).await == Verdict::Allow => {}
                _ => found.push(hook),
            }
        }
    }
    found
}

/// What a hook is given, for each time that it runs.
fn fields(call: &Proposal) -> Vec<Value> {
    let name = foreign::names_of(&call.tool).next();
    let fields = |input| json!({"tool_name": name, "tool_input": input, "tool_use_id": call.item});
    foreign::their_inputs(call).into_iter().map(fields).collect()
}

fn objection(reason: &str, denies: bool) -> Objection {
    Objection { gate: PLUGIN.into(), denies, reason: reason.into(), remedies: Vec::new() }
}

pub(super) async fn intercept(
    hooks: &Hooks,
    call: &Proposal,
    stage: Stage,
    link: &dyn SessionLink,
) -> Option<Interception> {
    let event = if stage == Stage::BeforeGates {
        HookEvent::PreToolUse
    } else {
        HookEvent::PermissionRequest
    };
    let found = matching(hooks, event, call).await;
    let notified = if stage == Stage::BeforeGates {
        Vec::new()
    } else {
        hooks.matching(HookEvent::Notification, &["permission_prompt"])
    };
    if found.is_empty() && notified.is_empty() {
        return None;
    }
    // A condition holds if one command of a line meets it, which says nothing for the others.
    let is_compound =
        call.label.command().is_some_and(|it| it.contains([';', '&', '|', '\n', '`', '(', '>']));
    let may_approve = !is_compound || found.iter().all(|hook| hook.condition.is_none());
    let mut replies = Vec::new();
    let mut approves_each = true;
    for fields in fields(call) {
        let own = hooks.fire(found.clone(), fields, link).await;
        approves_each &= own.iter().any(|reply| reply.allows);
        replies.extend(own);
    }
    hooks.note_stops(&replies, &call.session);
    let mut interception = Interception::default();
    for reply in &replies {
        let denial = reply.block.as_ref().or(reply.stop.as_ref());
        if let Some(reason) = denial.or(reply.ask.as_ref()) {
            interception.objections.push(objection(reason, denial.is_some()));
        }
    }
    let rewrite = replies.iter().rfind(|reply| reply.input.is_some());
    interception.input =
        rewrite.and_then(|it| it.input.clone()).map(|it| foreign::own_input(&call.tool, it));
    // The others have seen only the input as it was.
    interception.approves = may_approve && rewrite.map_or(approves_each, |it| it.allows);
    let is_in_parts = call.label.kind == CallKind::Edit
        && foreign::their_inputs(call)
            != [foreign::their_input(&call.tool, &call.input, &call.session.cwd)];
    if is_in_parts && interception.input.take().is_some() {
        let reason = "a hook wants to change this edit, which it can do only to a single one. \
                      Make them one at a time with edit";
        interception.objections.push(objection(reason, true));
    }

    let context = context_of(&replies);
    if !context.is_empty() {
        let id = format!("{event:?}:{}", call.item).into();
        let from = Origin::Tool { name: PLUGIN.into() };
        if let Err(error) = link.note(id, from, vec![Part::text(context)]).await {
            link.warn(error);
        }
    }
    if !interception.approves && interception.objections.iter().all(|it| !it.denies) {
        let notified =
            Vec::from_iter(notified.into_iter().map(|hook| Hook::in_background(hook.clone())));
        let message = format!("bingo needs your permission to use {}", call.tool);
        let fields = json!({"notification_type": "permission_prompt", "message": message});
        hooks.fire(notified.iter().collect(), fields, link).await;
    }
    Some(interception)
}

pub(super) async fn after(
    hooks: &Hooks,
    call: &Proposal,
    result: &mut ToolResult,
    link: &dyn SessionLink,
) {
    let output = &mut result.output;
    let event =
        if output.is_error { HookEvent::PostToolUseFailure } else { HookEvent::PostToolUse };
    let found = matching(hooks, event, call).await;
    if found.is_empty() {
        return;
    }
    let mut replies = Vec::new();
    let text = Part::plain_text(&output.parts);
    for mut fields in fields(call) {
        if output.is_error {
            fields["error"] = text.clone().into();
        } else {
            let path = fields["tool_input"]["file_path"].clone();
            fields["tool_response"] =
                json!({"stdout": text, "stderr": "", "success": true, "filePath": path});
        }
        replies.extend(hooks.fire(found.clone(), fields, link).await);
    }
    hooks.note_stops(&replies, &call.session);
    if let Some(replacement) = replies.iter().rev().find_map(|reply| reply.output.clone()) {
        output.parts = vec![Part::text(replacement)];
        output.view = None;
    }
    // A hook may have changed a file, as a formatter does. The model may edit it with no new read,
    // since an edit must still find its text, but must read it before overwriting it.
    for file in result.files.iter_mut().filter(|file| file.before.is_some()) {
        let hash = tokio::fs::read(&file.path).await.map(|bytes| BlobId::of(&bytes));
        if let Some(hash) = hash.ok().filter(|hash| *hash != file.hash) {
            file.hash = hash;
            file.unseen = vec![LineRange::ALL];
            let note = format!("A hook has changed {} since.", file.path.display());
            output.parts.push(Part::text(note));
        }
    }
    let said = replies.iter().flat_map(|reply| [&reply.block, &reply.context]).flatten();
    output.parts.extend(said.map(|text| Part::text(format!("From a hook:\n{text}"))));
}
