//! A real PostgreSQL for tests, and a faulty network or a pooler in front of it.
//!
//! They block, so they serve plain and async tests alike, and they panic if they cannot do their
//! job.

mod pooler;
mod proxy;
mod server;

pub use self::pooler::Pooler;
pub use self::proxy::Proxy;
pub use self::server::Postgres;
