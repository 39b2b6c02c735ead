//! Finding credentials, and taking them out of text.

mod credentials;
mod logins;
mod masker;

pub use self::credentials::{credentials_in, credentials_named, is_distinctive, looks_random};
pub use self::logins::Logins;
pub use self::masker::Masker;

/// What bingo shows in the place of a secret. Tools keep it out of files.
pub const MASK: &str = "[secret masked by bingo]";
