//! The protocol as JSON Schema, made from the types that speak it.

use bingo_sdk::Frame;
use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

use crate::fault::Fault;
use crate::message::Relayed;
use crate::{PROTOCOL, methods};

/// A JSON Schema (2020-12) whose root validates a frame.
///
/// Under `$defs`, `SessionState` is a snapshot, `EventParams` is a frame with its `root`, `Fault`
/// is the `error` of a response, and `Methods` holds the `params` and the `result` of each method.
pub fn schema() -> Value {
    let mut types = SchemaGenerator::default();
    let frame = types.subschema_for::<Frame>();
    types.subschema_for::<Fault>();
    types.subschema_for::<Relayed>();
    let methods = methods::describe(&mut types).into_iter().map(|(name, params, result)| {
        let method = json!({"type": "object", "properties": {"params": params, "result": result}});
        (name.to_owned(), method)
    });
    let methods = json!({
        "description": "The params and the result of each JSON-RPC method.",
        "type": "object",
        "properties": methods.collect::<Map<_, _>>(),
    });
    let mut definitions = types.take_definitions(true);
    definitions.insert("Methods".into(), methods);
    json!({
        "$schema": types.settings().meta_schema,
        "title": format!("bingo protocol {PROTOCOL}"),
        "description": "A frame: a line of a journal, or the params of an `event` notification. \
            Under $defs, SessionState is a snapshot, EventParams is a frame with its root, Fault \
            is the error of a response, and Methods holds each method's params and result.",
        "$ref": frame.get("$ref"),
        "$defs": definitions,
    })
}
