//! How the two ends of a WebSocket tell that the other is still there.
//!
//! A frozen process never hangs up, so each end pings, and gives up on one that stays silent. A
//! node of a cluster names a quicker pace in its handshake, so that its clients leave it about
//! when its lease runs out. Any byte counts, since a long message holds the pings up behind it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::tungstenite::http::HeaderMap;
use tokio_util::io::InspectReader;

const HEADER: &str = "bingo-ping-ms";
/// Proxies commonly drop a connection that is idle for a minute.
const SLOWEST: Duration = Duration::from_secs(20);
const QUICKEST: Duration = Duration::from_millis(100);
const UNANSWERED_PINGS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Heartbeat {
    pub(super) ping_every: Duration,
    /// How long the other end may leave pings unanswered.
    pub(super) timeout: Duration,
}

impl Default for Heartbeat {
    fn default() -> Self {
        Self::every(SLOWEST)
    }
}

impl Heartbeat {
    fn every(pause: Duration) -> Self {
        let ping_every = pause.clamp(QUICKEST, SLOWEST);
        Self { ping_every, timeout: ping_every * UNANSWERED_PINGS }
    }

    /// For a node of a cluster. It pings faster, but keeps the usual timeout, since a slow client
    /// costs it little.
    pub(super) fn for_lease(lease: Duration) -> Self {
        Self { ping_every: Self::every(lease / UNANSWERED_PINGS).ping_every, ..Self::default() }
    }

    pub(super) fn announce(self, response: &mut HeaderMap) {
        response.insert(HEADER, (self.ping_every.as_millis() as u64).into());
    }

    /// For a client: the pace that its server named in the handshake.
    pub(super) fn announced(response: &HeaderMap) -> Self {
        let millis = response.get(HEADER).and_then(|value| value.to_str().ok()?.parse().ok());
        millis.map(Duration::from_millis).map_or_else(Self::default, Self::every)
    }
}

/// Whether a stream has brought any bytes.
#[derive(Clone, Default)]
pub(super) struct Activity(Arc<AtomicBool>);

impl Activity {
    pub(super) fn watch<S: AsyncRead + AsyncWrite + Unpin + Send>(
        &self,
        stream: S,
    ) -> impl AsyncRead + AsyncWrite + Unpin + Send + use<S> {
        let heard = self.0.clone();
        InspectReader::new(stream, move |_: &[u8]| heard.store(true, Ordering::Relaxed))
    }

    /// Whether any came since the last call.
    pub(super) fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use bingo_sdk::testing::fuzz;
    use tokio_tungstenite::tungstenite::http::HeaderValue;

    use super::*;

    #[test]
    fn fuzz_any_announced_pace_is_within_bounds_and_can_be_announced_again() {
        fuzz(&["1000", "0", "20000", "18446744073709551615"], |case| {
            let Ok(value) = HeaderValue::from_bytes(&case.bytes) else { return };
            let mut response = HeaderMap::new();
            response.insert(HEADER, value);
            let heartbeat = Heartbeat::announced(&response);
            assert!((QUICKEST..=SLOWEST).contains(&heartbeat.ping_every), "{heartbeat:?}");
            assert!(heartbeat.timeout > heartbeat.ping_every, "{heartbeat:?}");

            heartbeat.announce(&mut response);
            assert_eq!(Heartbeat::announced(&response), heartbeat);
        });
    }
}
