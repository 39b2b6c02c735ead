//! Judging a call, and asking a person about it. A gate that fails counts as asking, so none fails
//! open.

use std::sync::Arc;

use bingo_sdk::limits::{PLUGIN_PAYLOAD, encoded_len};
use bingo_sdk::{
    Effect, Gate, ItemId, Label, Objection, Preview, Proposal, Question, Remedy, Stage, Tool,
    Verdict,
};
use tokio_util::sync::CancellationToken;

use super::tool::{self, Context};
use crate::contain::{guarded, in_time};
use crate::link::PluginLink;
use crate::machine::{Judgement, Message, Ruling};
use crate::services::Services;

pub(super) async fn judge(services: &Arc<Services>, call: Proposal, turn: CancellationToken) {
    let item = call.item;
    let who = format!("the tool `{:.100}`", call.tool);
    let mut judgement = Judgement {
        intercepted: None,
        label: None,
        effects: Vec::new(),
        objections: Vec::new(),
        ruling: Ruling::Run,
    };
    let weighed = guarded(&who, weigh(services, call, turn, &mut judgement)).await;
    judgement.ruling =
        weighed.map_err(|panic| panic.message).flatten().unwrap_or_else(Ruling::Fail);
    services.mailbox().report(Message::Judged { item, judgement: Box::new(judgement) });
}

pub(super) async fn ask(services: &Services, item: ItemId, question: Box<Question>) {
    let answer = services.node.ask(item, Question::clone(&question)).await;
    services.mailbox().report(Message::Approval { item, question, answer });
}

/// Fills `judgement` in, and gives its ruling. An error is the call's result.
async fn weigh(
    services: &Arc<Services>,
    mut call: Proposal,
    turn: CancellationToken,
    judgement: &mut Judgement,
) -> Result<Ruling, String> {
    call.session = services.node.confine(call.session).await.map_err(|error| error.message)?;
    let tool = tool::find(&services.kit, &call.tool, &call.session).await?;
    let is_first = call.interception.is_none();
    if let Some(input) = tool.corrected(&call.input) {
        call.input = input.clone();
        judgement.intercepted = Some((input, call.interception.clone().unwrap_or_default()));
    }
    describe(&mut call, &*tool)?;
    if is_first {
        intercept(services, &mut call, &*tool, Stage::BeforeGates, judgement).await?;
    }
    let mut objections = all_objections(services, &call, judgement).await;
    let would_ask = !objections.is_empty() && objections.iter().all(|it| !it.denies);
    if is_first
        && would_ask
        && intercept(services, &mut call, &*tool, Stage::BeforeQuestion, judgement).await?
    {
        objections = all_objections(services, &call, judgement).await;
    }
    if let Some(denial) = objections.iter().find(|objection| objection.denies) {
        return Ok(Ruling::Deny(denial.clone()));
    }
    if objections.is_empty() {
        return Ok(Ruling::Run);
    }
    let preview = preview(services, &*tool, &call, turn).await?.map(Box::new);

    let reason = Vec::from_iter(objections.iter().map(Objection::to_string)).join("; ");
    let rules = objections.iter().flat_map(|it| &it.remedies).flat_map(|remedy| match remedy {
        Remedy::Allow { rules } => rules.clone(),
        _ => Vec::new(),
    });
    let rules = rules.collect();
    let label = judgement.label.clone();
    let Proposal { tool, input, effects, .. } = call;
    Ok(Ruling::Ask(Box::new(Question::Permission {
        tool,
        input,
        effects,
        reason,
        rules,
        objections,
        label,
        preview,
    })))
}

async fn all_objections(
    services: &Services,
    call: &Proposal,
    judgement: &mut Judgement,
) -> Vec<Objection> {
    judgement.label = Some(call.label.clone());
    judgement.effects.clone_from(&call.effects);
    let mut objections = plugins_objections(services, call).await;
    judgement.objections = observers_objections(services, call).await;
    objections.extend_from_slice(&judgement.objections);
    objections.extend(call.interception.iter().flat_map(|it| &it.objections).cloned());
    objections
}

/// Offers the call to each plugin, and says whether any intercepted it.
async fn intercept(
    services: &Arc<Services>,
    call: &mut Proposal,
    tool: &dyn Tool,
    stage: Stage,
    judgement: &mut Judgement,
) -> Result<bool, String> {
    let link = PluginLink::new(services, call.session.clone());
    let mut has_any = false;
    for plugin in &services.kit.plugins {
        let Some(new) = plugin.intercept(call, stage, &link).await else { continue };
        let mut all = call.interception.take().unwrap_or_default();
        if let Some(input) = new.input.filter(|input| *input != call.input) {
            all.input.get_or_insert(std::mem::replace(&mut call.input, input));
            // An earlier approval was for another call.
            all.approves = false;
        }
        all.objections.extend(new.objections);
        all.approves |= new.approves;
        judgement.intercepted = Some((call.input.clone(), all.clone()));
        call.interception = Some(all);
        has_any = true;
        describe(call, tool)?;
    }
    Ok(has_any)
}

/// Has `tool` say what `call` would do.
pub(super) fn describe(call: &mut Proposal, tool: &dyn Tool) -> Result<(), String> {
    call.effects = tool.effects(&call.input, &call.session)?;
    call.label = tool.label(&call.input).unwrap_or_else(|| {
        // A field named `command` does not make an opaque call a shell line.
        let known = call.effects.iter().filter(|it| !matches!(it, Effect::Opaque { .. }));
        Label::infer(&call.input, &Vec::from_iter(known.cloned()))
    });
    Ok(())
}

/// If the tool is too slow or its preview too large, the person is shown the call's input.
async fn preview(
    services: &Arc<Services>,
    tool: &dyn Tool,
    call: &Proposal,
    turn: CancellationToken,
) -> Result<Option<Preview>, String> {
    let effects = call.effects.clone();
    let looked =
        services.mailbox().look(move |it| (it.seen_among(&effects), it.has_running_calls()));
    let (seen, has_running_calls) = looked.await.unwrap_or_default();
    let context = Context { services, call: call.clone(), seen, turn };
    let preview =
        match in_time(&call.tool, tool.preview(&call.input, &context)).await.unwrap_or(Ok(None)) {
            // An earlier call of the reply, such as a read, may yet let this one succeed.
            Err(_) if has_running_calls => None,
            preview => preview?,
        };
    Ok(preview.filter(|preview| encoded_len(preview) <= PLUGIN_PAYLOAD))
}

/// Whether a call that is running may go on as `next`. A gate that asks about both has had its
/// answer.
pub(super) async fn may_continue(services: &Services, call: &Proposal, next: &Proposal) -> bool {
    let all = async |call| {
        [plugins_objections(services, call).await, observers_objections(services, call).await]
            .concat()
    };
    let new = all(next).await;
    let answered = if new.is_empty() { Vec::new() } else { all(call).await };
    new.iter().all(|it| !it.denies && answered.iter().any(|old| !old.denies && old.gate == it.gate))
}

async fn plugins_objections(services: &Services, call: &Proposal) -> Vec<Objection> {
    let mut objections = Vec::new();
    for gate in Vec::from_iter(services.kit.plugins.iter().flat_map(|plugin| plugin.gates())) {
        objections.extend(objection(&*gate, call).await);
    }
    objections
}

async fn observers_objections(services: &Services, call: &Proposal) -> Vec<Objection> {
    let updated = services.observers.update(call.session.id, &*services.store).await;
    let mut objections = Vec::new();
    for slot in &services.observers.all {
        let gates = guarded(&slot.who(), async { slot.observer.gates() }).await;
        objections.extend(
            gates.as_ref().err().map(|it| failed(slot.observer.name(), it.message.clone())),
        );
        for gate in gates.unwrap_or_default() {
            let name = gate.name();
            objections.extend(match updated.clone().and(slot.check()) {
                Ok(()) => objection(&*gate, call).await,
                Err(error) => {
                    Some(failed(name, format!("the gate `{name}` cannot judge: {error}")))
                }
            });
        }
    }
    objections
}

async fn objection(gate: &dyn Gate, call: &Proposal) -> Option<Objection> {
    let who = format!("the gate `{}`", gate.name());
    let (denies, reason, rules) = match in_time(&who, gate.judge(call)).await {
        Ok(Verdict::Allow) => return None,
        Ok(Verdict::Ask { reason, rules }) => (false, reason, rules),
        Ok(Verdict::Deny { reason }) => (true, reason, Vec::new()),
        Err(error) => return Some(failed(gate.name(), error.message)),
    };
    let mut remedies = Vec::from_iter((!rules.is_empty()).then_some(Remedy::Allow { rules }));
    // A failure here must not soften the verdict.
    remedies.extend(in_time(&who, gate.remedies(call)).await.unwrap_or_default());
    Some(Objection { gate: gate.name().into(), denies, reason, remedies })
}

fn failed(gate: &str, reason: String) -> Objection {
    Objection { gate: gate.into(), denies: false, reason, remedies: Vec::new() }
}
