//! What Tab offers on an empty draft: to approve a plan, or the actions of the latest view.

use bingo_sdk::{Body, Event, ItemStatus, Mode, SessionState, Stop, TurnStatus, View, ViewAction};
use serde_json::Value;

#[derive(Default)]
pub(super) struct Offer {
    pub(super) has_plan: bool,
    pub(super) actions: Vec<ViewAction>,
    /// The plugin and kind of the state that holds the actions. It is `None` for actions that an
    /// item showed, which last until the next turn.
    source: Option<(String, String)>,
}

impl Offer {
    pub(super) fn of(state: &SessionState) -> Self {
        let mut offer = Self { has_plan: ends_in_a_plan(state), ..Self::default() };
        for (plugin, kinds) in state.extensions.iter().chain(&state.signals) {
            for (kind, payload) in kinds {
                offer.state_changed(plugin, kind, payload);
            }
        }
        offer
    }

    /// `state` has taken `event` already.
    pub(super) fn apply(&mut self, event: &Event, state: &SessionState) {
        match event {
            Event::TurnStarted { .. } | Event::Rewound { .. } => {
                self.has_plan = false;
                if self.source.is_none() {
                    self.actions.clear();
                }
            }
            Event::TurnCompleted { status: TurnStatus::Completed { stop: Stop::End }, .. } => {
                self.has_plan = ends_in_a_plan(state);
            }
            Event::ConfigChanged { .. } => self.has_plan &= state.config.mode == Some(Mode::Plan),
            Event::Extension { plugin, kind, payload }
            | Event::Signal { plugin, kind, payload } => {
                self.state_changed(plugin, kind, payload);
            }
            Event::ItemCompleted { item } => match (&item.body, item.call()) {
                (Body::Action { view, .. }, _) => self.shown(view),
                (_, Some(call)) => {
                    if let Some(view) = call.output.as_ref().and_then(|it| it.view.as_ref()) {
                        self.shown(view);
                    }
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn shown(&mut self, view: &View) {
        match view {
            View::Actions { actions } => {
                self.actions.clone_from(actions);
                self.source = None;
            }
            _ if self.source.is_none() => self.actions.clear(),
            _ => {}
        }
    }

    fn state_changed(&mut self, plugin: &str, kind: &str, payload: &Value) {
        let source = Some((plugin.to_owned(), kind.to_owned()));
        match serde_json::from_value(payload.get("view").unwrap_or(payload).clone()) {
            Ok(View::Actions { actions }) => {
                self.actions = actions;
                self.source = source;
            }
            _ if self.source == source => {
                self.actions.clear();
                self.source = None;
            }
            _ => {}
        }
    }
}

fn ends_in_a_plan(state: &SessionState) -> bool {
    let mut said = state.items.iter().rev().filter(|item| {
        matches!(item.body, Body::Assistant { .. } | Body::User { .. } | Body::ToolCall(_))
    });
    let is_answer = said.next().is_some_and(|last| {
        last.status == ItemStatus::Completed
            && matches!(&last.body, Body::Assistant { text } if !text.trim().is_empty())
    });
    is_answer && state.turn.is_none() && state.config.mode == Some(Mode::Plan)
}
