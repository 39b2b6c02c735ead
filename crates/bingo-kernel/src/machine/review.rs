//! Having the plugins review the model's last word, before the turn ends.

use bingo_sdk::limits::SEND_BACKS;
use bingo_sdk::{Body, Code, Error, Origin, Part, Result, Review, TurnStatus};

use super::turn::Phase;
use super::{Job, Machine, Ticket};

impl Machine {
    pub(super) fn ask_for_review(&mut self) {
        let ticket = self.ticket();
        self.enter(Phase::Awaiting(ticket));
        self.step.jobs.push(Job::Review { ticket, session: self.state().info() });
    }

    /// `review` comes with the name of the plugin that gave it.
    pub(super) fn reviewed(&mut self, ticket: Ticket, review: Result<(String, Review)>) {
        let is_awaited = self.task_awaiting(ticket).is_some();
        let Some(activity) = self.activity.as_mut().filter(|_| is_awaited) else { return };
        match review {
            Err(error) => self.fail_turn(error.into()),
            Ok((name, Review::Call { .. })) if activity.review_calls == SEND_BACKS => {
                let message = format!("the plugin `{name}` asks for one call after another");
                self.fail_turn(Error::new(Code::Internal, message).into());
            }
            Ok((name, Review::Call { call, approved })) => {
                activity.review_calls += 1;
                self.add_call(call, Origin::Plugin { name, approved }, None);
                self.run_open_calls(None);
            }
            Ok((name, Review::SendBack(text))) => {
                activity.ending = None;
                activity.review_calls = 0;
                // Such a turn can last for hours, and the first model may be back by now.
                activity.outage = Default::default();
                // A blank note is in no request, and providers refuse one that ends in a reply.
                let text = if text.trim().is_empty() { "Go on.".into() } else { text };
                let origin = Origin::Plugin { name, approved: false };
                self.add(Body::User { parts: vec![Part::text(text)], origin }, None);
                self.next_round();
            }
            Ok(_) => {
                if let Some(stop) = activity.ending.take() {
                    self.end_turn(TurnStatus::Completed { stop });
                }
            }
        }
    }
}
