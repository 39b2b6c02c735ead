//! Sends an answer back that does not fit the schema that its client asked for.

use bingo_client::schema::{self, Demand, KIND, PLUGIN};
use bingo_sdk::{Body, Code, Error, Origin, Plugin, Result, Review, SessionLink, async_trait};
use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::{Value, json};

use crate::delegation::{abridged, last_words};

const MOST_MISMATCHES: u32 = 3;

const LOCATION: &str = "urn:bingo:answer";

pub struct AnswerSchema;

/// Refuses what is no JSON Schema, or refers to another file.
pub fn check_schema(schema: &Value) -> Result<()> {
    compile(schema).map(drop)
}

fn compile(schema: &Value) -> Result<(Schemas, SchemaIndex)> {
    let mut schemas = Schemas::new();
    let mut compiler = Compiler::new();
    // The default one would read any file that a `$ref` names.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let wrong = |error: boon::CompileError| {
        let why = abridged(&format!("{error:#}").replace(LOCATION, "the schema"), 1000);
        crate::invalid(why).hint("give one JSON Schema, with no `$ref` to another file")
    };
    compiler.add_resource(LOCATION, schema.clone()).map_err(wrong)?;
    let index = compiler.compile(LOCATION, &mut schemas).map_err(wrong)?;
    Ok((schemas, index))
}

fn mismatch(schema: &Value, answer: &str) -> Result<Option<String>> {
    let (schemas, index) = compile(schema)?;
    Ok(match schema::parse(answer) {
        Err(error) => Some(format!("it is not JSON: {error}")),
        Ok(value) => schemas.validate(&value, index).err().map(|error| {
            let causes = Vec::from_iter(error.causes.iter().map(|cause| format!("{cause:#}")));
            abridged(&causes.join("\n"), 2000)
        }),
    })
}

#[async_trait]
impl Plugin for AnswerSchema {
    fn name(&self) -> &str {
        PLUGIN
    }

    async fn review(&self, session: &dyn SessionLink) -> Result<Review> {
        let Some(mut demand) = session.session().extension::<Demand>(PLUGIN, KIND) else {
            return Ok(Review::Accept);
        };
        let context = session.context().await?;
        let prompt = context
            .items()
            .rfind(|item| matches!(item.body, Body::User { origin: Origin::User { .. }, .. }));
        let is_demanded =
            prompt.is_some_and(|prompt| prompt.intent.as_ref() == Some(&demand.prompt));
        let turn = context.items().next_back().and_then(|item| item.turn);
        let Some(turn) = turn.filter(|_| is_demanded) else { return Ok(Review::Accept) };
        if session.has_open_children().await {
            return Ok(Review::Accept);
        }
        let mismatch = mismatch(&demand.schema, &last_words(context.items(), turn))?;
        let mismatches = if mismatch.is_some() { demand.mismatches + 1 } else { 0 };
        if demand.mismatches != mismatches {
            demand.mismatches = mismatches;
            session.extend(PLUGIN, KIND, json!(demand)).await?;
        }
        match mismatch {
            None => Ok(Review::Accept),
            Some(why) if mismatches >= MOST_MISMATCHES => {
                let message =
                    format!("{mismatches} answers did not fit the schema. The last: {why}");
                Err(Error::new(Code::SchemaMismatch, message))
            }
            Some(why) => Ok(Review::SendBack(format!(
                "Your answer does not fit: {why}\n\n{}",
                schema::instruction(&demand.schema)
            ))),
        }
    }
}
