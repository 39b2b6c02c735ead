//! What a session does between turns because a command said so: an action, a compaction, a rewind.

use std::sync::Arc;

use bingo_sdk::{
    Action, Body, Code, Error, Event, IntentId, Item, ItemStatus, Outcome, Result, RewindScope,
    SessionConfig, SessionId, Summary, View,
};

use super::turn::{Activity, Phase, Task};
use super::{Direction, Job, Machine, Rewinding, Ticket};

impl Machine {
    pub(super) fn act(&mut self, intent: &IntentId, action: Action, session: Option<SessionId>) {
        let Action { name, view, config, title, .. } = action;
        self.change_settings(config, title);
        self.add(Body::Action { name, view, session }, Some(intent.clone()));
        self.ack(intent.clone(), Outcome::Applied);
    }

    /// A crash before the ack leaves a change that a resend merely repeats.
    pub(super) fn change_settings(&mut self, config: SessionConfig, title: Option<String>) {
        let (has_model, has_effort) = (config.model.is_some(), config.effort.is_some());
        self.configure(config);
        if has_model || has_effort {
            self.forget_adaptations();
        }
        if has_model {
            self.forget_outage();
        }
        if has_model || title.is_some() {
            let stored = self.summary();
            let summary = Summary { title: title.or(stored.title), ..stored };
            self.emit(Event::SessionUpdated { summary, opened: false });
        }
    }

    pub(super) fn start_compact_command(&mut self, intent: IntentId, focus: Option<String>) {
        let was_queued = self.is_queued(&intent);
        let context = &self.record.context;
        if context.summary().is_none() && context.items().next().is_none() {
            let error = Error::new(Code::InvalidInput, "there is nothing to compact yet");
            self.ack(intent.clone(), error.hint("send a prompt first").into());
        } else {
            let item = self.open_compaction(focus, Some(intent.clone()));
            self.activity = Some(Activity::new(Task::Compact(item)));
            self.brief();
            if !was_queued {
                self.ack(intent.clone(), Outcome::Queued);
            }
        }
        self.leave_queue(Vec::from_iter(was_queued.then_some(intent)));
    }

    pub(super) fn start_rewind(&mut self, intent: &IntentId, direction: Direction) -> Result<()> {
        if !self.is_idle() || self.is_stopping() {
            let error = Error::new(Code::Busy, "the session cannot be rewound during a turn");
            return Err(error.hint("interrupt the turn, or wait for its end"));
        }
        let id = self.mint();
        let ticket = self.ticket();
        let text = "The rewind was cut short, perhaps after restoring some files. Run it again.";
        let (Direction::Back(rewind) | Direction::Forward(rewind)) = &direction;
        let body = Body::Rewind {
            to_turn: rewind.turn,
            view: View::text(text),
            scope: Some(rewind.scope.clone()).filter(|scope| *scope != RewindScope::All),
            redo: matches!(direction, Direction::Forward(_)),
        };
        let item =
            Item { intent: Some(intent.clone()), ..self.draft(id, ItemStatus::Running, body) };
        self.emit(Event::ItemStarted { item: Arc::new(item) });
        // Files are about to change, and a crash must leave a trace of why.
        self.step.sync = true;
        self.activity = Some(Activity::new(Task::Rewind(id)));
        self.enter(Phase::Awaiting(ticket));
        self.step.jobs.push(Job::Rewind {
            ticket,
            session: self.state().info(),
            direction,
            item: id,
        });
        Ok(())
    }

    pub(super) fn rewound(&mut self, ticket: Ticket, rewinding: Result<Rewinding>) {
        let Some(Task::Rewind(id)) = self.task_awaiting(ticket) else { return };
        self.activity = None;
        let Some(mut item) = self.open_item(id) else { return };
        let (Body::Rewind { view, .. }, Some(intent)) = (&mut item.body, item.intent.clone())
        else {
            return;
        };
        self.cause = Some(intent.clone());
        let (status, text, outcome) = match rewinding {
            Err(error) => (ItemStatus::Failed, error.explained(), error.into()),
            Ok(Rewinding { event, report }) => {
                if let Some(mut event) = event {
                    let after = self.record.tokens_after(&event);
                    if let Event::Rewound { tokens_after, .. }
                    | Event::Redone { tokens_after, .. } = &mut event
                    {
                        *tokens_after = after;
                    }
                    self.emit(event);
                }
                (ItemStatus::Completed, report, Outcome::Applied)
            }
        };
        *view = View::text(text);
        self.complete(item, status);
        self.ack(intent, outcome);
    }

    /// Ends a compaction that is not part of a turn, or whichever chore a crash has left open.
    pub(super) fn abandon_chore(&mut self) {
        self.activity = None;
        self.cut_items_short(&ItemStatus::Interrupted);
        self.pay_owed_acks();
    }
}
