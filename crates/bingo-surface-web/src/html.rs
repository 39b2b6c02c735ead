//! The pages, as functions of what they show.
//!
//! The templates escape every text. Only `markdown` and `code` build HTML by other means.

pub(crate) mod browsers;
pub(crate) mod changes;
mod code;
mod diff;
mod form;
pub(crate) mod fragment;
pub(crate) mod item;
pub(crate) mod layout;
mod markdown;
pub(crate) mod overview;
pub(crate) mod qr;
mod question;
pub(crate) mod session;
pub(crate) mod start;
#[cfg(test)]
mod testing;
pub(crate) mod timeline;
mod units;
mod view;
