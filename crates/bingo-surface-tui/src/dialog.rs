//! What takes the keyboard for a while: a question, a picker or a pager.

mod fit;
mod list;
mod pager;
mod picker;
mod printed;
mod question;
mod search;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use self::list::{Choice, List};
pub(crate) use self::pager::{Paged, Pager};
pub(crate) use self::picker::{Pick, Picker};
pub(crate) use self::printed::Printed;
pub(crate) use self::question::Question;
