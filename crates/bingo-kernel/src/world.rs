//! The clock and the dice. A simulation brings its own, and so can be replayed from a seed.

use jiff::Timestamp;
use ulid::Ulid;

pub trait World: Send + Sync {
    fn now(&self) -> Timestamp;

    /// At least the low 80 bits are random.
    fn random(&self) -> u128;
}

pub(crate) struct RealWorld;

impl World for RealWorld {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn random(&self) -> u128 {
        Ulid::generate().random()
    }
}

pub(crate) fn ulid(now: Timestamp, random: u128) -> u128 {
    Ulid::from_parts(now.as_millisecond().unsigned_abs(), random).0
}
