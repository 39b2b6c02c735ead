//! JSON-RPC's error object, which carries bingo's own code and hint as its data.

use bingo_sdk::{Code, Error, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
pub(crate) const INVALID_PARAMS: i32 = -32602;
pub(crate) const INTERNAL_ERROR: i32 = -32603;
const REFUSED: i32 = -32000;
const NOT_INITIALIZED: i32 = -32002;

/// The `error` of a response.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Fault {
    code: i32,
    message: String,
    data: FaultData,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct FaultData {
    code: Code,
    /// What to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
}

impl Fault {
    pub(crate) fn new(number: i32, Error { code, message, hint, .. }: Error) -> Self {
        Self { code: number, message, data: FaultData { code, hint } }
    }

    /// For a client that shows only the message.
    pub(crate) fn with_hint_in_message(mut self) -> Self {
        if let Some(hint) = self.data.hint.take() {
            self.message = format!("{}; {hint}", self.message);
        }
        self
    }

    pub(crate) fn unparsable(message: String) -> Self {
        let error = Error::new(Code::InvalidInput, message);
        Self::new(PARSE_ERROR, error.hint("send each message as one line of JSON, in UTF-8"))
    }

    pub(crate) fn invalid_request(message: &str) -> Self {
        let hint = r#"send {"jsonrpc":"2.0","id":1,"method":"…","params":{…}}"#;
        Self::new(INVALID_REQUEST, Error::new(Code::InvalidInput, message).hint(hint))
    }

    pub(crate) fn past_limit(error: Error) -> Self {
        Self::new(INVALID_REQUEST, error)
    }

    pub(crate) fn unknown_method(method: &str, known: &[&str]) -> Self {
        let error = Error::new(Code::NotFound, format!("method not found: {method:.80}"));
        Self::new(METHOD_NOT_FOUND, error.hint(format!("use one of {}", known.join(", "))))
    }

    /// The cause is cut short, since a parser quotes the value that it refuses.
    pub(crate) fn invalid_params(field: &str, cause: &str) -> Self {
        let error = Error::new(Code::InvalidInput, format!("{field:.200}: {cause:.400}"));
        Self::new(INVALID_PARAMS, error.hint("`bingo schema` describes each method's params"))
    }

    pub(crate) fn not_initialized() -> Self {
        let hint = r#"call `initialize` first, with {"client":{"name":"…"},"protocol":1}"#;
        let error = Error::new(Code::InvalidInput, "the connection is not initialized");
        Self::new(NOT_INITIALIZED, error.hint(hint))
    }
}

impl From<Fault> for Error {
    fn from(Fault { code, message, data }: Fault) -> Self {
        if code == METHOD_NOT_FOUND {
            return Self::new(Code::Version, format!("the other end is an older bingo: {message}"))
                .hint("run the same version at both ends");
        }
        let mut error = Self::new(data.code, message);
        error.hint = data.hint;
        error
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let number = match error.code {
            Code::InvalidInput => INVALID_PARAMS,
            Code::Internal => INTERNAL_ERROR,
            _ => REFUSED,
        };
        Self::new(number, error)
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message)
}

pub(crate) fn too_long() -> Error {
    let message = format!("the message is past the limit of {} MiB", limits::MESSAGE >> 20);
    Error::new(Code::Limit, message).hint("send less at once")
}
