//! Where each message holds text from outside. The machine takes only masked messages, and a new
//! one does not compile until it has its arm here.

use bingo_sdk::{Act, Answer, Event, Preview, Question, Result, Review, Work};

use super::{CheckedIntent, Judgement, Message, Ruling};
use crate::secrets::{Mask, Secrets};

impl Mask for Message {
    fn mask(&mut self, secrets: &Secrets) {
        match self {
            Self::Open(open) => open.warnings.iter_mut().for_each(|it| it.mask(secrets)),
            Self::Intent { intent, .. } => mask_result(intent, secrets, |it| it.mask(secrets)),
            Self::Briefed { briefing, .. } => mask_result(briefing, secrets, |briefing| {
                briefing.sections.iter_mut().for_each(|section| secrets.mask(&mut section.text));
            }),
            Self::Consulted { reactions, .. } => {
                for reaction in reactions {
                    secrets.mask(&mut reaction.rule);
                    secrets.mask(&mut reaction.cause);
                    match &mut reaction.act {
                        Act::Tell(_, text)
                        | Act::Note(text)
                        | Act::SendBack(text)
                        | Act::Stop(text) => {
                            secrets.fit_text(text);
                        }
                        Act::Call(call) => secrets.mask_json(&mut call.input),
                        _ => {}
                    }
                }
            }
            Self::RequestFailed { error, .. } => error.error.mask(secrets),
            Self::Judged { judgement, .. } => {
                let Judgement { intercepted, label, objections, ruling, effects: _ } =
                    &mut **judgement;
                if let Some((input, interception)) = intercepted {
                    if interception.input.is_some() {
                        secrets.mask_json(input);
                    }
                    interception
                        .objections
                        .iter_mut()
                        .for_each(|it| secrets.fit_text(&mut it.reason));
                }
                // A command is as the model wrote it, and a mask could hide part of it.
                let subjects = label.iter_mut().filter(|label| label.command().is_none());
                subjects.for_each(|label| secrets.mask(&mut label.subject));
                objections.iter_mut().for_each(|it| secrets.fit_text(&mut it.reason));
                match ruling {
                    Ruling::Run => {}
                    Ruling::Ask(question) => question.mask(secrets),
                    Ruling::Deny(it) => secrets.fit_text(&mut it.reason),
                    Ruling::Fail(why) => secrets.fit_text(why),
                }
            }
            Self::Asked { question, .. } => question.mask(secrets),
            Self::Reviewed { review, .. } => {
                mask_result(review, secrets, |(_, review)| match review {
                    Review::SendBack(text) => secrets.fit_text(text),
                    Review::Call { call, .. } => secrets.mask_json(&mut call.input),
                    _ => {}
                })
            }
            Self::Announce { text, .. } => secrets.fit_text(text),
            Self::Rewound { rewinding, .. } => {
                mask_result(rewinding, secrets, |it| secrets.fit_text(&mut it.report));
            }
            Self::Warn(warning) => warning.mask(secrets),
            Self::Publish(
                Event::Extension { plugin, kind, payload }
                | Event::Signal { plugin, kind, payload },
            ) => {
                secrets.mask(plugin);
                secrets.mask(kind);
                secrets.mask_json(payload);
            }
            Self::Publish(event) => secrets.mask_fields(event),
            // These must be masked before they are cut, so their fields are `Masked` already.
            Self::Streamed { .. } | Self::Printed { .. } | Self::Ran { .. } => {}
            // The answer came from the machine, and the others hold no text.
            Self::Approval { .. }
            | Self::StoreText(_)
            | Self::BudgetDecided(_)
            | Self::Writing { .. }
            | Self::Unasked(_)
            | Self::Waited(_)
            | Self::Alarm(_)
            | Self::PluginsAsked
            | Self::Awake
            | Self::HasChildren(_)
            | Self::Control(_) => {}
        }
    }
}

impl Mask for Question {
    fn mask(&mut self, secrets: &Secrets) {
        match self {
            Question::Permission {
                reason,
                objections,
                label,
                preview,
                input,
                tool: _,
                effects: _,
                rules: _,
            } => {
                secrets.fit_text(reason);
                objections.iter_mut().for_each(|it| secrets.fit_text(&mut it.reason));
                let subjects = label.iter_mut().filter(|label| label.command().is_none());
                subjects.for_each(|label| secrets.mask(&mut label.subject));
                // What only repeats the input hides nothing, and a mask could hide part of a
                // command.
                let repeats_input = |it: &Preview| {
                    let shown = it.view.to_string();
                    input.as_object().into_iter().flatten().any(|(_, given)| *given == shown)
                };
                let verbatim =
                    preview.as_deref().filter(|it| repeats_input(it)).map(|it| it.view.clone());
                secrets.mask_fields(preview);
                if let (Some(preview), Some(view)) = (preview, verbatim) {
                    preview.view = view;
                }
            }
            question => secrets.mask_fields(question),
        }
    }
}

impl Mask for CheckedIntent {
    fn mask(&mut self, secrets: &Secrets) {
        match self {
            // The intake has masked the input itself, before any plugin saw it.
            Self::Submit { work: Some(Work::Compact { focus: Some(text) }), .. }
            | Self::Answer {
                answer: Answer::Text { text } | Answer::Deny { reason: Some(text) },
                ..
            } => {
                secrets.mask(text);
            }
            Self::Submit { work: Some(Work::Prompt { more, .. }), .. } => secrets.mask_parts(more),
            Self::Act { action, .. } => secrets.mask_fields(&mut action.view),
            Self::Submit { .. }
            | Self::Answer { .. }
            | Self::Configure(_)
            | Self::Rewind(_)
            | Self::Interrupt(_)
            | Self::Withdraw(_) => {}
        }
    }
}

fn mask_result<T>(result: &mut Result<T>, secrets: &Secrets, mask: impl FnOnce(&mut T)) {
    match result {
        Ok(value) => mask(value),
        Err(error) => error.mask(secrets),
    }
}
