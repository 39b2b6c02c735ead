//! Waits that grow while something keeps failing.

use std::time::Duration;

/// Doubles its wait at each failure, up to a limit.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    failures: u32,
}

impl Backoff {
    /// One that has seen no failure.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, failures: 0 }
    }

    /// The failures since the last [`Self::reset`].
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Counts a failure, and gives the time to wait before the next try.
    pub fn failed(&mut self) -> Duration {
        let wait = self.wait_after(self.failures, fastrand::f64());
        self.failures = self.failures.saturating_add(1);
        wait
    }

    /// The wait after so many earlier failures. `jitter`, from 0 to 1, takes up to a quarter off,
    /// so that those who failed together do not all come back together.
    pub fn wait_after(&self, failures: u32, jitter: f64) -> Duration {
        let wait = self.first.saturating_mul(2_u32.saturating_pow(failures)).min(self.longest);
        wait.mul_f64(1.0 - jitter / 4.0)
    }

    /// Starts again from the shortest wait.
    pub fn reset(&mut self) {
        self.failures = 0;
    }
}
