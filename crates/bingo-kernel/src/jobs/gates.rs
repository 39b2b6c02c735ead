//! Judging a call. A gate that fails counts as asking, so none fails open.

use bingo_sdk::{Error, Gate, Objection, Origin, Proposal, Question, Verdict};

use super::{Workshop, guarded, in_time};
use crate::machine::{Judgement, Message, leave};

impl Workshop {
    pub(super) async fn judge(&self, call: Proposal) {
        let (item, who) = (call.item, format!("the tool `{:.100}`", call.tool));
        let judgement = guarded(&who, self.judgement(call)).await.map_err(|error| error.message);
        let judgement = judgement.flatten().map_err(|flaw| self.fit_error(flaw));
        self.report(Message::Judged { item, judgement });
    }

    async fn judgement(&self, mut call: Proposal) -> Result<Judgement, String> {
        call.session = self.confine(call.session).await.map_err(|error| error.message)?;
        let tool = self.tool(&call.tool, &call.session).await?;
        call.effects = tool.effects(&call.input, &call.session)?;

        let mut verdict = Verdict::Allow;
        for (_, own) in self.plugins_verdicts(&call).await {
            verdict = verdict.strictest(own);
        }
        let mut objections = Vec::new();
        for (gate, own) in self.observers_verdicts(&call).await {
            if let Verdict::Ask { reason, .. } | Verdict::Deny { reason } = &own {
                let denies = matches!(own, Verdict::Deny { .. });
                objections.push(Objection { gate, denies, reason: reason.clone() });
            }
            verdict = verdict.strictest(own);
        }

        let Proposal { session, tool, input, effects, item, origin, .. } = call;
        // Whoever typed a call on this machine would only be asked whether they meant it.
        let is_typed_here = matches!(origin, Some(Origin::User { remote: false, .. }));
        let verdict = match verdict {
            Verdict::Ask { .. } if is_typed_here => Verdict::Allow,
            Verdict::Ask { reason, rules } if session.parent.is_some() => {
                let question =
                    Question::Permission { tool, input, effects: effects.clone(), reason, rules };
                let leave = leave(self.ask(item, question).await);
                leave.map_or_else(|reason| Verdict::Deny { reason }, |()| Verdict::Allow)
            }
            verdict => verdict,
        };
        Ok(Judgement { effects, verdict, objections })
    }

    /// Whether a call that is running may go on with another input. A gate that asks about both
    /// has had its answer.
    pub(super) async fn may_continue(&self, call: &Proposal, next: &Proposal) -> bool {
        let mut asking = Vec::new();
        for (gate, verdict) in self.all_verdicts(next).await {
            match verdict {
                Verdict::Allow => {}
                Verdict::Ask { .. } => asking.push(gate),
                Verdict::Deny { .. } => return false,
            }
        }
        if !asking.is_empty() {
            for (gate, verdict) in self.all_verdicts(call).await {
                if matches!(verdict, Verdict::Ask { .. }) {
                    asking.retain(|name| *name != gate);
                }
            }
        }
        asking.is_empty()
    }

    /// Each with the name of its gate.
    async fn all_verdicts(&self, call: &Proposal) -> Vec<(String, Verdict)> {
        let mut verdicts = self.plugins_verdicts(call).await;
        verdicts.extend(self.observers_verdicts(call).await);
        verdicts
    }

    async fn plugins_verdicts(&self, call: &Proposal) -> Vec<(String, Verdict)> {
        let mut verdicts = Vec::new();
        for gate in self.kit.plugins.iter().flat_map(|plugin| plugin.gates()).collect::<Vec<_>>() {
            verdicts.push((gate.name().into(), self.verdict(&*gate, call).await));
        }
        verdicts
    }

    async fn observers_verdicts(&self, call: &Proposal) -> Vec<(String, Verdict)> {
        let updated = self.update_observers(&call.session).await;
        let mut verdicts = Vec::new();
        for seat in &self.observers.all {
            let gates = guarded(&seat.who(), async { seat.observer.gates() }).await;
            if let Err(panic) = &gates {
                verdicts.push((seat.observer.name().into(), self.failed(panic.message.clone())));
            }
            for gate in gates.unwrap_or_default() {
                let verdict = match updated.clone().and(seat.check()) {
                    Ok(()) => self.verdict(&*gate, call).await,
                    Err(error) => {
                        self.failed(format!("the gate `{}` cannot judge: {error}", gate.name()))
                    }
                };
                verdicts.push((gate.name().into(), verdict));
            }
        }
        verdicts
    }

    async fn verdict(&self, gate: &dyn Gate, call: &Proposal) -> Verdict {
        let judged = in_time(&format!("the gate `{}`", gate.name()), gate.judge(call)).await;
        let mut verdict = judged.unwrap_or_else(|error: Error| self.failed(error.message));
        if let Verdict::Ask { reason, .. } | Verdict::Deny { reason } = &mut verdict {
            *reason = self.fit_error(std::mem::take(reason));
        }
        verdict
    }

    fn failed(&self, reason: String) -> Verdict {
        Verdict::Ask { reason: self.fit_error(reason), rules: Vec::new() }
    }
}
