//! A round's tool calls. Each is judged just before it runs, in the order the model gave them.
//! Calls that only read run side by side; one that may change something runs alone, after a sync.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{
    Answer, Body, Changes, DeltaKind, Effect, Event, FileRecord, FinishReason, InterruptReason,
    Item, ItemId, ItemStatus, Label, LineRange, Proposal, Question, ToolCall, ToolOutput,
    ToolResult,
};
use jiff::Timestamp;
use serde_json::Value;

use super::accumulator::parse_input;
use super::turn::Phase;
use super::{Job, Judgement, Machine, Ruling};

#[derive(Default)]
pub(super) struct Calls {
    first: Option<ItemId>,
    waiting: VecDeque<ItemId>,
    next: Option<(ItemId, Stage)>,
    running: BTreeMap<ItemId, Running>,
    /// The turn ends as soon as the running calls have.
    interrupted: Option<InterruptReason>,
    /// The reply hit the model's output limit, so its last call may be incomplete.
    cut_off: Option<ItemId>,
}

enum Stage {
    Judging,
    /// A person is asked.
    Asking,
    Allowed(Box<Judgement>),
}

struct Running {
    since: Timestamp,
    alone: bool,
}

impl Machine {
    fn calls(&mut self) -> Option<&mut Calls> {
        match self.phase()? {
            Phase::Calling(calls) => Some(calls),
            _ => None,
        }
    }

    /// Runs the pending calls, if any, and then goes on. `finish` is of the reply that made them.
    pub(super) fn run_open_calls(&mut self, finish: Option<FinishReason>) {
        self.hold_open_calls();
        if let Some(calls) = self.calls().filter(|_| finish == Some(FinishReason::Length)) {
            calls.cut_off = calls.waiting.back().copied();
        }
        self.advance_calls();
    }

    /// Lines the open calls up, and starts none.
    pub(super) fn hold_open_calls(&mut self) {
        let waiting: VecDeque<_> = self.record.open_items().map(|item| item.id).collect();
        let first = waiting.front().copied();
        self.enter(Phase::Calling(Calls { first, waiting, ..Calls::default() }));
    }

    fn advance_calls(&mut self) {
        while let Some(calls) = self.calls() {
            if calls.running.values().any(|running| running.alone) {
                return;
            }
            match calls.next.take() {
                Some((id, Stage::Allowed(judgement)))
                    if calls.running.is_empty() || !changes_something(&judgement.effects) =>
                {
                    self.run(id, *judgement);
                }
                Some(waiting) => {
                    calls.next = Some(waiting);
                    return;
                }
                None => match calls.waiting.pop_front() {
                    Some(id) => self.judge(id),
                    None if !calls.running.is_empty() => return,
                    None => match calls.interrupted.take() {
                        Some(reason) => self.end_interrupted(reason),
                        None => self.next_round(),
                    },
                },
            }
        }
    }

    fn describe(&self, item: ItemId) -> Option<Proposal> {
        let ToolCall { name, input, origin, interception, .. } =
            self.state().items.get(item)?.call()?;
        let mut call = Proposal::new(self.state().info(), name, input.clone(), Vec::new());
        call.item = item;
        call.origin = origin.clone();
        call.interception = interception.clone();
        Some(call)
    }

    fn answer_about(&self, id: ItemId) -> Option<&(Question, Answer)> {
        self.activity.as_ref()?.answers.get(&id)
    }

    fn judge(&mut self, id: ItemId) {
        if self.state().interactions.iter().any(|open| open.item == id) {
            return self.set_stage(id, Stage::Asking);
        }
        if let Some((Question::Permission { objections, .. }, Answer::Deny { reason })) =
            self.answer_about(id)
        {
            let advice =
                reason.as_deref().unwrap_or("Do not try to reach the same end another way.");
            let result = format!("Permission was denied, so the call was not run. {advice}");
            let denial = objections.first().cloned();
            return self.refuse(id, result, |call| call.denial = denial);
        }
        let (Some(call), Some(calls)) = (self.describe(id), self.calls()) else { return };
        match flaw(&call.input, calls.cut_off == Some(id)) {
            Some(flaw) => self.refuse(id, flaw, |_| {}),
            None => {
                calls.next = Some((id, Stage::Judging));
                self.step.jobs.push(Job::Judge(call));
            }
        }
    }

    pub(super) fn judged(&mut self, id: ItemId, mut judgement: Judgement) {
        let is_awaited =
            |(next, stage): &mut (ItemId, Stage)| *next == id && matches!(stage, Stage::Judging);
        if self.calls().and_then(|calls| calls.next.take_if(is_awaited)).is_none() {
            return;
        }
        let ruling =
            match (std::mem::replace(&mut judgement.ruling, Ruling::Run), self.answer_about(id)) {
                (Ruling::Ask(question), Some((approved, _))) if covers(approved, &question) => {
                    Ruling::Run
                }
                (ruling, _) => ruling,
            };
        let is_first = self.answer_about(id).is_none();
        let has_news = matches!(ruling, Ruling::Ask(_))
            || is_first && !judgement.objections.is_empty()
            || judgement.intercepted.is_some();
        if has_news && let Some(item) = self.edit_call(id, |call| judgement.record_in(call)) {
            self.emit(Event::ItemUpdated { item: Arc::new(item) });
        }
        match ruling {
            Ruling::Run => self.set_stage(id, Stage::Allowed(judgement.into())),
            Ruling::Ask(question) => {
                self.set_stage(id, Stage::Asking);
                self.step.jobs.push(Job::Ask { item: id, question });
            }
            Ruling::Fail(why) => self.refuse(id, why, |call| judgement.record_in(call)),
            Ruling::Deny(objection) => {
                self.refuse(id, format!("Denied, and not run: {objection}"), |call| {
                    judgement.record_in(call);
                    call.denial = Some(objection);
                });
            }
        }
        self.advance_calls();
    }

    /// Time has passed since the question, so the call is judged anew, with its answer at hand.
    pub(super) fn judge_again(&mut self, id: ItemId) {
        if let Some(calls) = self.calls()
            && calls.next.take_if(|(next, _)| *next == id).is_some()
        {
            calls.waiting.push_front(id);
        }
        self.advance_calls();
    }

    fn set_stage(&mut self, id: ItemId, stage: Stage) {
        if let Some(calls) = self.calls() {
            calls.next = Some((id, stage));
        }
    }

    /// Fails a call that has not run. `why` is its result.
    fn refuse(&mut self, id: ItemId, why: String, edit: impl FnOnce(&mut ToolCall)) {
        let item = self.edit_call(id, |call| {
            edit(call);
            call.output = Some(ToolOutput::error(why));
        });
        if let Some(item) = item {
            self.complete(item, ItemStatus::Failed);
        }
    }

    fn run(&mut self, id: ItemId, judgement: Judgement) {
        let running = Running { since: self.now, alone: changes_something(&judgement.effects) };
        // Reach the disk before the call starts. Otherwise a crash could leave no trace of a
        // `git push` that ran, and the model would run it again.
        self.step.sync |= running.alone;
        let seen = self.seen_among(&judgement.effects);
        let item = self.edit_call(id, |call| judgement.record_in(call));
        let (Some(item), Some(mut call), Some(calls)) = (item, self.describe(id), self.calls())
        else {
            return;
        };
        call.effects = judgement.effects;
        call.label = judgement.label.unwrap_or_else(|| Label::infer(&call.input, &call.effects));
        calls.running.insert(id, running);
        self.emit(Event::ItemUpdated {
            item: Arc::new(Item { status: ItemStatus::Running, ..item }),
        });
        self.step.jobs.push(Job::Run { call, seen });
    }

    /// What the session last knew of each file that `effects` name.
    pub(crate) fn seen_among(&self, effects: &[Effect]) -> HashMap<PathBuf, FileRecord> {
        let first = match self.activity.as_ref().map(|activity| &activity.phase) {
            Some(Phase::Calling(calls)) => calls.first,
            _ => None,
        };
        // What a call of the same reply has read has not reached the model yet.
        let is_shown =
            |(call, file): &&(ItemId, FileRecord)| Some(*call) < first || file.before.is_some();
        let seen = effects.iter().filter_map(|effect| {
            let (Effect::Read { path } | Effect::Write { path }) = effect else { return None };
            let records = self.record.seen.get(path)?;
            let latest = records.last()?.1.clone().with_unseen(vec![LineRange::ALL]);
            let shown = records.iter().rfind(is_shown).map(|(_, file)| file);
            Some((path.clone(), latest.following(shown)))
        });
        seen.collect()
    }

    pub(crate) fn has_running_calls(&self) -> bool {
        self.record.open_items().any(|item| item.status == ItemStatus::Running)
    }

    fn is_running(&mut self, id: ItemId) -> bool {
        self.calls().is_some_and(|calls| calls.running.contains_key(&id))
    }

    /// Whether the call still runs or waits for its approval, so that its question is wanted.
    pub(super) fn may_ask(&mut self, id: ItemId) -> bool {
        let Some(calls) = self.calls().filter(|calls| calls.interrupted.is_none()) else {
            return false;
        };
        calls.running.contains_key(&id)
            || matches!(calls.next, Some((next, Stage::Asking)) if next == id)
    }

    pub(super) fn printed(&mut self, item: ItemId, data: String) {
        if self.is_running(item) {
            self.emit(Event::ItemDelta { item, kind: DeltaKind::Tail, offset: 0, data });
        }
    }

    pub(super) fn writing(&mut self, id: ItemId, mut file: FileRecord) {
        file.unconfirmed = true;
        if let Some(item) = self.edit_call(id, |call| call.files.push(file)) {
            self.emit(Event::ItemUpdated { item: Arc::new(item) });
            self.step.sync = true;
        }
    }

    pub(super) fn ran(&mut self, id: ItemId, result: ToolResult, changes: Changes) {
        let Some(running) = self.calls().and_then(|calls| calls.running.remove(&id)) else {
            return;
        };
        self.cancel_interactions(|interaction| interaction.item == id, &InterruptReason::Done);
        let status = match (result.interrupted, result.output.is_error) {
            (true, _) => ItemStatus::Interrupted,
            (false, true) => ItemStatus::Failed,
            (false, false) => ItemStatus::Completed,
        };
        let duration_ms = self.millis_since(running.since);
        if let Some(usage) = result.usage {
            self.report_tool_usage(usage, duration_ms);
        }
        let item = self.edit_call(id, |call| {
            let written = result.files.iter().filter(|file| file.before.is_some());
            let changed = written.map(|file| file.path.clone()).chain(changes.changed);
            call.changed = changed.collect::<BTreeSet<_>>().into_iter().collect();
            call.uncertain = changes.uncertain;
            call.output = Some(result.output);
            // What it announced and then said no more of may have been written all the same.
            let reported: BTreeSet<_> = result.files.iter().map(|file| &file.path).collect();
            call.files.retain(|announced| !reported.contains(&announced.path));
            call.files.extend(result.files);
            call.progress = None;
            call.duration_ms = Some(duration_ms);
        });
        if let Some(item) = item {
            self.complete(item, status);
        }
        self.advance_calls();
    }

    /// Starts nothing more. The running calls have been cancelled, and will say how far they got.
    pub(super) fn stop_calls(&mut self, reason: InterruptReason) {
        let Some(calls) = self.calls() else { return };
        calls.waiting.clear();
        calls.next = None;
        calls.interrupted.get_or_insert(reason);
        self.advance_calls();
    }

    fn edit_call(&self, id: ItemId, edit: impl FnOnce(&mut ToolCall)) -> Option<Item> {
        let mut item = self.open_item(id)?;
        let Body::ToolCall(call) = &mut item.body else { return None };
        edit(call);
        Some(item)
    }
}

impl Judgement {
    fn record_in(&self, call: &mut ToolCall) {
        if let Some((input, interception)) = self.intercepted.clone() {
            call.input = input;
            call.interception = Some(interception);
        }
        call.label.clone_from(&self.label);
        call.effects.clone_from(&self.effects);
        call.objections.clone_from(&self.objections);
    }
}

/// Whether a yes to `approved` is a yes to `question`: the call does what was shown, and no other
/// gate asks.
fn covers(approved: &Question, question: &Question) -> bool {
    let (
        Question::Permission { effects, preview, objections, .. },
        Question::Permission {
            effects: new_effects,
            preview: new_preview,
            objections: new_objections,
            ..
        },
    ) = (approved, question)
    else {
        return false;
    };
    effects == new_effects
        && (preview.is_none() || preview == new_preview)
        && new_objections.iter().all(|new| objections.iter().any(|old| old.gate == new.gate))
}

fn changes_something(effects: &[Effect]) -> bool {
    effects.iter().any(Effect::changes_something)
}

/// Why a call's input cannot be used, in words for the model.
fn flaw(input: &Value, cut_off: bool) -> Option<String> {
    let is_whole = input.as_object().is_some_and(|fields| !fields.is_empty());
    if cut_off && !is_whole {
        let text = "Not run: the reply hit the output limit before this call's input was complete. \
                    Send it again, in smaller pieces.";
        return Some(text.into());
    }
    let cause = parse_input(input.as_str()?).err()?;
    Some(format!("Not run: the input is not a valid JSON object ({cause}). Send it again as one."))
}
