//! Names for sessions and for the things in them.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use ulid::Ulid;

use crate::{Code, Error};

/// A frame's place in its session's stream. It only rises, and gaps are normal.
pub type Seq = u64;

macro_rules! text_id {
    ($name:ident) => {
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

macro_rules! ulid_id {
    ($(#[$doc:meta])* $name:ident, $noun:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
        pub struct $name(#[schemars(with = "String")] Ulid);

        impl From<u128> for $name {
            fn from(bits: u128) -> Self {
                Self(Ulid(bits))
            }
        }

        impl From<$name> for u128 {
            fn from(id: $name) -> Self {
                id.0.0
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                Ulid::from_string(text).map(Self).map_err(|_| {
                    let message = format!("{text:.40} is not {} id, which has 26 characters", $noun);
                    Error::new(Code::NotFound, message)
                })
            }
        }

        text_id!($name);
    };
}

ulid_id!(
    /// The ULID of a session.
    SessionId, "a session"
);
ulid_id!(
    /// The ULID of a turn. Within a session, a later turn or item has a greater id.
    TurnId, "a turn"
);
ulid_id!(
    /// The ULID of an item. Within a session, a later turn or item has a greater id.
    ItemId, "an item"
);
ulid_id!(
    /// The ULID of an interaction.
    InteractionId, "an interaction"
);

/// The client's own name for one thing that it asked for: any string. Sending it again is harmless.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct IntentId(String);

impl IntentId {
    /// An id that no other intent has.
    pub fn generate() -> Self {
        Self(Ulid::generate().to_string())
    }

    /// The name as the client gave it.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for IntentId {
    fn from(name: String) -> Self {
        Self(name)
    }
}

impl From<&str> for IntentId {
    fn from(name: &str) -> Self {
        Self(name.to_owned())
    }
}

impl fmt::Display for IntentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The SHA-256 of some bytes, in lower-case hex. It is safe as a file name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
pub struct BlobId(String);

impl BlobId {
    /// The id that `bytes` are stored under.
    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = BlobHasher::default();
        hasher.update(bytes);
        hasher.finish()
    }

    /// The 64 hex digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for BlobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(text.to_ascii_lowercase()));
        }
        let message = format!("{text:.70} is not a blob id, which has 64 hex digits");
        Err(Error::new(Code::NotFound, message))
    }
}

text_id!(BlobId);

/// Finds the [`BlobId`] of content that comes in pieces.
#[doc(hidden)]
#[derive(Default)]
pub struct BlobHasher(Sha256);

impl BlobHasher {
    pub fn update(&mut self, piece: &[u8]) {
        self.0.update(piece);
    }

    pub fn finish(self) -> BlobId {
        BlobId(format!("{:x}", self.0.finalize()))
    }
}
