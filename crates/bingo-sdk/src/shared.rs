//! What several of bingo's own crates must agree on, and so is written once. It is no promise.

mod credentials;
mod guarded;
mod masker;
mod network;
mod purpose;
mod settings;
mod shell;
mod text;
mod typed;

pub use self::credentials::{credentials_in, credentials_named, is_distinctive, looks_random};
pub use self::guarded::{GUARDED, is_guarded};
pub use self::masker::Masker;
pub use self::network::{is_loopback, root_cause};
pub use self::purpose::Purpose;
pub use self::settings::seconds;
pub use self::shell::{program_name, without_dots};
pub use self::text::{escape_html, fenced, one_line, subject};
pub use self::typed::{is_command_name, joins_mention, shell_command, slash};
use crate::{IntentId, Seq};

/// The plugin that keeps rooms.
pub const ROOMS: &str = "rooms";
/// Its signal that holds the `seq` up to which a room's posts have woken whom they will.
pub const HEARD: &str = "heard";

/// The name under which `--print` opens a session.
pub const PRINT_CLIENT: &str = "print";

/// What the kernel shows in the place of a secret. Tools keep it out of files.
pub const MASK: &str = "[secret masked by bingo]";

/// A holder's frames stay below the next multiple of this, unless it syncs one that says otherwise.
/// So the next holder, or a repair, can skip whatever `seq`s were published but are not stored.
pub const EPOCH: Seq = 1 << 32;

/// An id that no other intent has.
pub fn mint() -> IntentId {
    ulid::Ulid::generate().to_string().into()
}
