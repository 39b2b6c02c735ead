//! Judging a try, once the model has stopped.

use std::future::ready;

use bingo_client::goal::{Goal, PLUGIN, Status};
use bingo_sdk::text::glimpse;
use bingo_sdk::{
    CallKind, CallRequest, Code, Error, Event, Frame, Item, ItemStatus, Level, Origin, Part,
    Result, Review, SessionLink, ToolCall,
};
use futures::TryStreamExt;
use serde_json::json;

use super::store;
use crate::CANNOT_START;
use crate::delegation::abridged;

/// So many tries in a row that change nothing end the goal.
const MOST_IDLE_TRIES: u32 = 3;

/// The same, if the tries run commands. An install or a deploy changes what bingo does not see.
const MOST_UNSEEN_TRIES: u32 = 10;

/// A whole test suite may take far longer than the commands that the default is meant for.
const CHECK_TIMEOUT_S: u32 = 3600;

pub(super) async fn review(mut goal: Goal, session: &dyn SessionLink) -> Result<Review> {
    let mut is_met = matches!(goal.claim, Some((Status::Met, _)));
    if let Some(check) = &goal.check {
        let last = session.context().await?.items().next_back().cloned();
        let Some(call) = last
            .as_deref()
            .and_then(Item::call)
            .filter(|call| is_check(call) && call.input["command"] == **check)
        else {
            let call =
                CallRequest::new("bash", json!({"command": check, "timeout_s": CHECK_TIMEOUT_S}));
            return Ok(Review::Call { call, approved: goal.approved });
        };
        if let Some(why) = why_it_did_not_start(call) {
            let message = format!("the goal failed, since its check cannot start: {why}");
            let error = Error::new(Code::Goal, message)
                .hint("set the goal again, with a check that runs here");
            return end(goal, Status::Failed, error, session).await;
        }
        is_met = call.output.as_ref().is_some_and(|output| !output.is_error);
    }
    let state = session.snapshot().await?;
    goal.tries += 1;
    goal.crashes = None;

    if is_met {
        let how = goal.check.as_ref().map_or("the model says so".into(), |check| {
            format!("`{}` passes", glimpse(check, 100))
        });
        session.announce(Level::Info, Code::Goal, format!("The goal is met: {how}."));
        let met_in = state.turn.as_ref().map(|turn| turn.id);
        store(&Goal { status: Status::Met, met_in, ..goal }, session).await?;
        return Ok(Review::Accept);
    }
    if let Some((Status::Blocked, why)) = goal.claim.take() {
        let error = Error::new(Code::Goal, format!("the goal is blocked: {why}"))
            .hint("clear the way, then send /goal resume");
        return end(goal, Status::Blocked, error, session).await;
    }
    let progress = session
        .journal(goal.since)
        .try_fold(Progress::None, |most, frame| ready(Ok(most.max(progress(&frame)))))
        .await?;
    goal.idle_tries = if progress == Progress::Seen { 0 } else { goal.idle_tries + 1 };
    let most = if progress == Progress::None { MOST_IDLE_TRIES } else { MOST_UNSEEN_TRIES };
    if goal.idle_tries >= most {
        let message =
            format!("the goal is stalled: {} tries in a row changed no file", goal.idle_tries);
        let error =
            Error::new(Code::Goal, message).hint("give the model a hint, then send /goal resume");
        return end(goal, Status::Stalled, error, session).await;
    }
    goal.since = state.seq;
    store(&goal, session).await?;
    let note = if goal.check.is_some() {
        "The check failed, so the goal is not met. Find the cause in its output, and go on."
    } else {
        "The goal is still open. Go on, or call the goal tool to say that it is met or blocked."
    };
    Ok(Review::SendBack(note.into()))
}

async fn end(
    goal: Goal,
    status: Status,
    error: Error,
    session: &dyn SessionLink,
) -> Result<Review> {
    store(&Goal { status, ..goal }, session).await?;
    Err(error)
}

fn is_check(call: &ToolCall) -> bool {
    matches!(&call.origin, Some(Origin::Plugin { name, .. }) if name == PLUGIN)
}

fn why_it_did_not_start(call: &ToolCall) -> Option<String> {
    let output = call.output.as_ref()?;
    let has_run = call.duration_ms.is_some()
        && output.exit_code.is_none_or(|code| !CANNOT_START.contains(&code));
    let text = call
        .denial
        .as_ref()
        .map_or_else(|| Part::plain_text(&output.parts), |it| format!("it was denied: {it}"));
    (!has_run).then(|| abridged(text.trim(), 600))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    None,
    Unseen,
    Seen,
}

/// What a sub-agent did is in another journal, and what a call that was cut short did is unknown.
fn progress(frame: &Frame) -> Progress {
    let Event::ItemCompleted { item } = &frame.event else { return Progress::None };
    let Some(call) = item.call().filter(|call| !is_check(call)) else { return Progress::None };
    if !call.changed.is_empty() || !call.uncertain.is_empty() {
        return Progress::Seen;
    }
    match (&item.status, &call.label().kind) {
        (ItemStatus::Interrupted, _) | (ItemStatus::Completed, CallKind::Delegate) => {
            Progress::Seen
        }
        (ItemStatus::Completed, CallKind::Execute) => Progress::Unseen,
        _ => Progress::None,
    }
}
