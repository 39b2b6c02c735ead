//! Questions to the session's clients. An answer binds to one id, once.

use bingo_sdk::{
    Activation, Answer, Asker, Body, Code, Error, Event, IntentId, Interaction, InteractionId,
    InterruptReason, ItemId, Origin, Outcome, Question, Receipt, Result, SessionConfig,
};

use super::turn::Phase;
use super::{AskId, Job, Life, Machine};

impl Machine {
    pub(super) fn asked(
        &mut self,
        item: ItemId,
        asker: Option<Asker>,
        ask: AskId,
        question: Question,
    ) {
        let answers = self.activity.as_mut().map(|it| &mut it.answers).filter(|_| asker.is_none());
        if let Some((earlier, answer)) = answers.and_then(|answers| answers.remove(&item))
            && earlier == question
            && matches!(question, Question::Question { .. })
        {
            return self.step.jobs.push(Job::Reply { ask, answer });
        }
        let is_between_rounds = matches!(self.phase(), Some(Phase::AskingForRounds(_)));
        if asker.is_some() || is_between_rounds || self.may_ask(item) {
            let id = self.mint();
            self.askers.insert(id, ask);
            self.emit(Event::InteractionOpened {
                interaction: Interaction { id, item, asker, question },
            });
        } else {
            self.step.jobs.push(Job::Reply { ask, answer: Answer::Deny { reason: None } });
        }
    }

    pub(super) fn unasked(&mut self, ask: AskId) {
        let open = self.askers.iter().find(|(_, asker)| **asker == ask);
        if let Some((&id, _)) = open {
            self.cancel_interactions(|open| open.id == id, &InterruptReason::Done);
        }
    }

    pub(super) fn cancel_interactions(
        &mut self,
        which: impl Fn(&Interaction) -> bool,
        reason: &InterruptReason,
    ) {
        let open = self.state().interactions.iter().filter(|interaction| which(interaction));
        for id in open.map(|interaction| interaction.id).collect::<Vec<_>>() {
            self.emit(Event::InteractionCancelled { id, reason: reason.clone() });
            if let Some(ask) = self.askers.remove(&id) {
                self.step.jobs.push(Job::Reply { ask, answer: Answer::Deny { reason: None } });
            }
        }
    }

    pub(super) fn answer(
        &mut self,
        intent: &IntentId,
        id: InteractionId,
        answer: Answer,
        activation: Activation,
        by: Origin,
    ) -> Result<()> {
        let open = self.state().interactions.iter().find(|open| open.id == id).cloned();
        let Interaction { item, question, .. } = open.ok_or_else(|| {
            let error = Error::new(Code::NotFound, format!("question {id} is not open"));
            error.hint("it was answered or cancelled already")
        })?;
        check_fit(&question, &answer)?;
        if self.life == Life::Stopped {
            return Err(Error::new(Code::Closed, "bingo is stopping, and the question stays open")
                .hint("answer it again"));
        }

        // The rules come first: once the question is resolved, recovery acks the answer.
        if let Question::Permission { rules, .. } = &question {
            self.keep_rules(&answer, rules);
        }
        self.emit(Event::InteractionResolved { id, answer: answer.clone(), by: by.clone() });
        let receipt = Receipt { interaction: id, item, answer: answer.clone(), by, activation };
        let body = match &question {
            Question::Permission { .. } => Body::PermissionReceipt(receipt),
            _ => Body::QuestionAnswer(receipt),
        };
        self.add(body, None);
        self.ack(intent.clone(), Outcome::Applied);

        match self.askers.remove(&id) {
            Some(ask) => self.step.jobs.push(Job::Reply { ask, answer }),
            None => self.answered(item, question, answer),
        }
        Ok(())
    }

    fn keep_rules(&mut self, answer: &Answer, rules: &[String]) {
        if rules.is_empty() || !matches!(answer, Answer::AllowSession | Answer::AllowAlways) {
            return;
        }
        let mut allow = self.state().config.allow.clone().unwrap_or_default();
        for rule in rules {
            if !allow.contains(rule) {
                allow.push(rule.clone());
            }
        }
        self.configure(SessionConfig { allow: Some(allow), ..SessionConfig::default() });
        if *answer == Answer::AllowAlways {
            self.step
                .jobs
                .push(Job::Remember { session: self.state().info(), rules: rules.into() });
        }
    }
}

fn check_fit(question: &Question, answer: &Answer) -> Result<()> {
    let allows = matches!(answer, Answer::AllowOnce | Answer::AllowSession | Answer::AllowAlways);
    let (fits, kinds) = match question {
        Question::Permission { .. } => (allows, "`allowOnce`, `allowSession`, `allowAlways`"),
        _ => (matches!(answer, Answer::Text { .. }), "`text`"),
    };
    if fits || matches!(answer, Answer::Deny { .. }) {
        return Ok(());
    }
    let error = Error::new(Code::InvalidInput, "that kind of answer does not fit the question");
    Err(error.hint(format!("answer {kinds} or `deny`")))
}
