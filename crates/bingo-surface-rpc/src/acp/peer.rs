//! The editor at the other end.

use bingo_sdk::{Code, Result};
use serde_json::Value;

use crate::fault::{Fault, INTERNAL_ERROR, INVALID_PARAMS};
use crate::output::Output;

const AUTH_REQUIRED: i32 = -32000;
const RESOURCE_NOT_FOUND: i32 = -32002;

/// The id of a request. A notification has none, and gets no response.
pub(super) type Id = Option<crate::message::Id>;

#[derive(Clone)]
pub(super) struct Peer {
    pub(super) output: Output,
}

impl Peer {
    pub(super) async fn respond(&self, id: Id, reply: Result<Value>) {
        let reply = reply.map(|result| result.to_string()).map_err(|error| {
            let number = match &error.code {
                code if error.needs_login || *code == Code::Auth => AUTH_REQUIRED,
                Code::InvalidInput | Code::Limit => INVALID_PARAMS,
                Code::NotFound => RESOURCE_NOT_FOUND,
                _ => INTERNAL_ERROR,
            };
            Fault::new(number, error)
        });
        self.output.respond(id, reply).await;
    }
}
