//! Asking the observers, and doing what they say.

use bingo_sdk::limits::SEND_BACKS;
use bingo_sdk::{Act, Body, Code, Error, Level, Moment, Origin, Part, Reaction};

use super::turn::{Phase, Task};
use super::{Job, Machine, Ticket};

impl Machine {
    pub(super) fn consult(&mut self, moment: Moment) {
        let ticket = self.ticket();
        self.enter(Phase::Awaiting(ticket));
        self.step.jobs.push(Job::Consult { ticket, moment, session: self.state().info() });
    }

    pub(super) fn consulted(&mut self, ticket: Ticket, reactions: Vec<Reaction>) {
        if self.task_awaiting(ticket).is_none() {
            return;
        }
        for Reaction { rule, cause, act, .. } in reactions {
            let origin = Origin::Proactive { name: rule.clone(), cause: Some(cause) };
            let notice = |level, code, text| Body::Notice {
                level,
                code,
                text,
                origin: Some(origin.clone()),
            };
            let note = |text| Body::User { parts: vec![Part::text(text)], origin: origin.clone() };
            match act {
                Act::Tell(level, text) => {
                    self.add(notice(level, Code::Rule, text), None);
                }
                Act::Note(text) => {
                    self.add(note(text), None);
                }
                Act::Call(call) => self.add_call(call, origin, None),
                Act::SendBack(mut text) => {
                    // A blank note is in no request, and providers refuse one that ends in a reply.
                    if text.trim().is_empty() {
                        text = format!("The rule `{rule}` says that the work is not done. Go on.");
                    }
                    self.add(note(text), None);
                    self.send_back();
                }
                Act::Stop(text) => {
                    let message = format!("the rule `{rule}` stopped the turn: {text}");
                    self.add(notice(Level::Error, Code::Stopped, text), None);
                    let error = Error::new(Code::Stopped, message);
                    return self.fail_turn(error.hint("send another prompt to go on").into());
                }
                _ => {}
            }
        }
        self.run_open_calls(None);
    }

    fn send_back(&mut self) {
        let has_budget = self.spent_budget().is_none();
        let Some(activity) = &mut self.activity else { return };
        let may = has_budget && activity.task == Task::Reply && activity.send_backs < SEND_BACKS;
        if may && activity.ending.take().is_some() {
            activity.send_backs += 1;
        }
    }
}
