//! What Tab offers on an empty draft: to approve a plan, or the actions of the latest view.

use bingo_sdk::{Body, Event, Mode, SessionState, Stop, TurnStatus, View, ViewAction};
use serde_json::Value;

#[derive(Default)]
pub(super) struct Offer {
    pub(super) has_plan: bool,
    pub(super) actions: Vec<ViewAction>,
    /// The plugin and kind of the state that holds the actions. An item's last until the next turn.
    source: Option<(String, String)>,
}

impl Offer {
    pub(super) fn of(state: &SessionState) -> Self {
        let mut offer = Self { has_plan: ends_in_a_plan(state), ..Self::default() };
        for (plugin, kinds) in state.extensions.iter().chain(&state.signals) {
            kinds.iter().for_each(|(kind, payload)| offer.state_changed(plugin, kind, payload));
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
                    call.output.iter().flat_map(|it| &it.view).for_each(|view| self.shown(view));
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn shown(&mut self, view: &View) {
        match view {
            View::Actions { actions } => (self.actions, self.source) = (actions.clone(), None),
            _ if self.source.is_none() => self.actions.clear(),
            _ => {}
        }
    }

    fn state_changed(&mut self, plugin: &str, kind: &str, payload: &Value) {
        let source = Some((plugin.to_owned(), kind.to_owned()));
        match serde_json::from_value(payload.get("view").unwrap_or(payload).clone()) {
            Ok(View::Actions { actions }) => (self.actions, self.source) = (actions, source),
            _ if self.source == source => (self.actions, self.source) = (Vec::new(), None),
            _ => {}
        }
    }
}

fn ends_in_a_plan(state: &SessionState) -> bool {
    let mut said = state.items.iter().rev().filter(|item| {
        matches!(item.body, Body::Assistant { .. } | Body::User { .. } | Body::ToolCall(_))
    });
    let is_answer = said.next().is_some_and(|last| {
        last.status == bingo_sdk::ItemStatus::Completed
            && matches!(&last.body, Body::Assistant { text } if !text.trim().is_empty())
    });
    is_answer && state.turn.is_none() && state.config.mode == Some(Mode::Plan)
}
