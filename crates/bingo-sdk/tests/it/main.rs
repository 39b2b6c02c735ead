//! The two reducers, held to a golden journal and to generated ones.

#![allow(clippy::unwrap_used, reason = "the helpers of tests are tests too")]

mod context;
mod golden;
mod journals;
mod state;
