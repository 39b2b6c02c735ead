//! Keeping what a provider has learned from a refused request, so that it is refused only once.

use bingo_sdk::{Body, Code, Event, Level, ModelError, SessionInfo};
use serde_json::Value;

use super::Machine;

/// The extensions that hold it, one for each model.
const OWNER: &str = "adaptations";

pub(crate) fn stored(session: &SessionInfo) -> Value {
    let model = session.config.model.as_deref().unwrap_or_default();
    session.extension(OWNER, model).unwrap_or_default()
}

/// Two changes may undo each other, and would then be sent for ever.
const MOST_ADAPTATIONS: u32 = 16;

impl Machine {
    /// A person who sets the model or the effort gets a fresh try, in case a refusal has passed.
    pub(super) fn forget_adaptations(&mut self) {
        let session = self.state().info();
        if let Some(model) = session.config.model.clone().filter(|_| !stored(&session).is_null()) {
            self.emit(Event::Extension { plugin: OWNER.into(), kind: model, payload: Value::Null });
        }
    }

    /// Journals the change that comes with `failure`, and says whether there was a new one.
    pub(super) fn adapt(&mut self, failure: &ModelError) -> bool {
        let session = self.info_for_request();
        let adaptation = failure.adaptation.as_ref().filter(|it| it.state != stored(&session));
        let (Some(adaptation), Some(model)) = (adaptation, &session.config.model) else {
            return false;
        };
        if let Some(activity) = &mut self.activity {
            if activity.adaptations >= MOST_ADAPTATIONS {
                return false;
            }
            activity.adaptations += 1;
        }
        let payload = adaptation.state.clone();
        self.emit(Event::Extension { plugin: OWNER.into(), kind: model.clone(), payload });
        let text = format!(
            "In this session bingo now {} to {model}, since a request was refused. {}",
            adaptation.change, failure.error.message
        );
        self.add(
            Body::Notice { level: Level::Warning, code: Code::Adapted, text, origin: None },
            None,
        );
        true
    }
}
