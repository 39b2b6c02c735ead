//! Marks what a model hands out to be handed back, so that no other model is sent it.

use bingo_sdk::{BlobId, ContextView, Meta};
use serde_json::{Value, json};

/// The model of one request.
pub(super) struct Author {
    provider: String,
    pub(super) model: String,
    /// A digest of the parts of the request that can change under a history.
    prefix: String,
    /// It goes up each time that the service rejects a signature.
    epoch: u32,
}

impl Author {
    pub(super) fn new(provider: &str, model: String, context: &ContextView) -> Self {
        let first = Vec::from_iter(context.tools().iter().filter(|it| it.loaded_by.is_none()));
        let fixed = (context.system(), first, context.summary());
        let mut fixed = serde_json::to_string(&fixed).unwrap_or_default();
        fixed.extend(context.elided_through().map(|through| through.to_string()));
        let digest = BlobId::of(fixed.as_bytes());
        Self { provider: provider.into(), model, prefix: digest.as_str()[..16].into(), epoch: 0 }
    }

    pub(super) fn with_epoch(self, epoch: u32) -> Self {
        Self { epoch, ..self }
    }

    /// An item's `meta` that holds `fields`, an object.
    pub(super) fn seal(&self, mut fields: Value) -> Meta {
        fields["model"] = json!(self.model);
        if self.epoch > 0 {
            fields["epoch"] = json!(self.epoch);
        }
        Meta::from([(self.provider.clone(), fields)])
    }

    /// The fields, if this model sealed them.
    pub(super) fn open<'a>(&self, meta: &'a Meta) -> Option<&'a Value> {
        let fields = meta.get(&self.provider)?;
        let is_current = fields["epoch"].as_u64().unwrap_or(0) == u64::from(self.epoch);
        (fields["model"] == self.model.as_str() && is_current).then_some(fields)
    }

    /// Claude's signatures also cover all that came before. Sent after a change of tools, one
    /// would fail every later request of the session.
    pub(super) fn bind(&self, mut fields: Value) -> Value {
        fields["prefix"] = json!(self.prefix);
        fields
    }

    /// The fields, if this model sealed them and bound them to the same prefix.
    pub(super) fn open_bound<'a>(&self, meta: &'a Meta) -> Option<&'a Value> {
        self.open(meta).filter(|fields| fields["prefix"] == self.prefix.as_str())
    }
}

#[cfg(test)]
mod tests {
    use bingo_sdk::{Event, Section, SessionConfig};

    use super::*;

    #[test]
    fn what_is_bound_to_a_prefix_is_dropped_when_the_prefix_changes() {
        let mut context = ContextView::default();
        let before = Author::new("p", "m".into(), &context);
        let meta = before.seal(before.bind(json!({"signature": "s"})));
        assert!(before.open_bound(&meta).is_some());

        let system = Some([Section::new("role", "Be brief.")].into());
        context.apply(&Event::ConfigChanged {
            config: SessionConfig { system, ..Default::default() },
        });
        let after = Author::new("p", "m".into(), &context);
        assert!(after.open(&meta).is_some() && after.open_bound(&meta).is_none());
    }
}
