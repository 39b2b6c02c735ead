//! The typed way to write a tool: one type is its parser, its schema and its description.

use std::borrow::Cow;

use async_trait::async_trait;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Effect, Label, Preview, SessionInfo, Tool, ToolContext, ToolDefinition, ToolOutput, ToolResult,
};

/// Each is a [`Tool`]. An error is the call's whole result, so it tells the model what to do
/// instead.
pub trait TypedTool: Send + Sync {
    /// What the model calls it by.
    const NAME: &str;

    /// The doc comments of this type and its fields are what the model is told.
    type Input: DeserializeOwned + JsonSchema + Send;

    /// Changes the definition that was made from [`Self::Input`].
    fn adjust(&self, _definition: &mut ToolDefinition) {}

    /// See [`Tool::is_offered`].
    fn is_offered(&self) -> bool {
        true
    }

    /// See [`Tool::label`].
    fn label(&self, input: Self::Input) -> Label;

    /// See [`Tool::effects`].
    fn effects(&self, input: Self::Input, session: &SessionInfo) -> Result<Vec<Effect>, String>;

    /// See [`Tool::preview`].
    fn preview(
        &self,
        _input: Self::Input,
        _context: &dyn ToolContext,
    ) -> impl Future<Output = Result<Option<Preview>, String>> + Send {
        async { Ok(None) }
    }

    /// See [`Tool::run`].
    fn run(
        &self,
        input: Self::Input,
        context: &dyn ToolContext,
    ) -> impl Future<Output = Result<ToolResult, String>> + Send;
}

#[async_trait]
impl<T: TypedTool> Tool for T {
    fn definition(&self) -> ToolDefinition {
        let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
        let mut schema = settings.into_generator().into_root_schema_for::<T::Input>().to_value();
        simplify(&mut schema);
        let description = schema.as_object_mut().and_then(|all| all.shift_remove("description"));
        let description = description.as_ref().and_then(Value::as_str).unwrap_or_default();
        let mut definition = ToolDefinition::new(T::NAME, description, schema);
        self.adjust(&mut definition);
        definition
    }

    fn name(&self) -> Cow<'_, str> {
        T::NAME.into()
    }

    fn is_offered(&self) -> bool {
        TypedTool::is_offered(self)
    }

    fn corrected(&self, input: &Value) -> Option<Value> {
        parse::<T>(input).err()?;
        let corrected = crate::slips::corrected(input.clone(), &self.definition().input_schema);
        parse::<T>(&corrected).is_ok().then_some(corrected)
    }

    fn label(&self, input: &Value) -> Option<Label> {
        Some(TypedTool::label(self, parse::<T>(input).ok()?))
    }

    fn effects(&self, input: &Value, session: &SessionInfo) -> Result<Vec<Effect>, String> {
        TypedTool::effects(self, parse::<T>(input)?, session)
    }

    async fn preview(
        &self,
        input: &Value,
        context: &dyn ToolContext,
    ) -> Result<Option<Preview>, String> {
        TypedTool::preview(self, parse::<T>(input)?, context).await
    }

    async fn run(&self, input: Value, context: &dyn ToolContext) -> ToolResult {
        let outcome = async { TypedTool::run(self, parse::<T>(&input)?, context).await };
        outcome.await.unwrap_or_else(|advice| ToolOutput::error(advice).into())
    }
}

fn parse<T: TypedTool>(input: &Value) -> Result<T::Input, String> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let error = error.to_string();
        format!("The input of {} is wrong: {error:.300}. Correct it and call again.", T::NAME)
    })
}

/// Keeps the part of JSON Schema that every provider takes. `required` says what is optional.
fn simplify(schema: &mut Value) {
    const KEPT: [&str; 6] = ["type", "description", "properties", "required", "items", "enum"];

    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|keyword, _| KEPT.contains(&keyword.as_str()));
    for (keyword, value) in schema {
        match (keyword.as_str(), &mut *value) {
            ("type", Value::Array(type_or_null)) => *value = type_or_null.swap_remove(0),
            ("enum", Value::Array(words)) => words.retain(|word| !word.is_null()),
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(simplify),
            ("items", items) => simplify(items),
            _ => {}
        }
    }
}
