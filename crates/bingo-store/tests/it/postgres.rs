//! What is particular to the PostgreSQL store, on a real server.

mod connecting;
mod leases;
mod outages;
mod poolers;
mod tables;

use std::time::Duration;

use bingo_store::PgStore;

/// A lease that outlasts any test, and one that a test can wait out.
pub(crate) const LONG: Duration = Duration::from_secs(600);
const SHORT: Duration = Duration::from_secs(3);

pub(crate) fn node(url: &str, lease: Duration) -> PgStore {
    PgStore::new(url, lease).unwrap()
}
