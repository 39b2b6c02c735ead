//! A WebSocket as a stream and a sink of messages, which fails once its other end is silent.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::{Sink, SinkExt, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::heartbeat::{Activity, Heartbeat};
use crate::connection::WRITE_SIZE;

pub(super) const HANDSHAKE: Duration = Duration::from_secs(10);

pub(super) fn config(longest_message: Option<usize>) -> WebSocketConfig {
    WebSocketConfig::default()
        // It is zeroed at each try to read, even one that finds nothing.
        .read_buffer_size(4 << 10)
        .write_buffer_size(WRITE_SIZE)
        .max_message_size(longest_message)
        .max_frame_size(longest_message)
}

pub(super) struct Socket<S> {
    inner: WebSocketStream<S>,
    activity: Activity,
    heartbeat: Heartbeat,
    pings: Interval,
    unanswered: u32,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Socket<S> {
    /// `activity` watches the stream under `inner`.
    pub(super) fn new(inner: WebSocketStream<S>, activity: Activity, heartbeat: Heartbeat) -> Self {
        let mut pings = interval_at(Instant::now() + heartbeat.ping_every, heartbeat.ping_every);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { inner, activity, heartbeat, pings, unanswered: 0 }
    }

    /// Sends `message` unless that would mean waiting.
    fn offer(&mut self, message: Message, cx: &mut Context<'_>) {
        if matches!(self.inner.poll_ready_unpin(cx), Poll::Ready(Ok(())))
            && self.inner.start_send_unpin(message).is_ok()
        {
            let _ = self.inner.poll_flush_unpin(cx);
        }
    }

    fn refuse(&mut self, error: Error, cx: &mut Context<'_>) -> io::Error {
        let (code, reason) = match error {
            Error::Capacity(_) => (CloseCode::Size, "the message is past the limit; send less"),
            Error::Utf8(_) => (CloseCode::Invalid, "the message is not UTF-8"),
            _ => (CloseCode::Protocol, "the frame cannot be read"),
        };
        self.offer(Message::Close(Some(CloseFrame { code, reason: reason.into() })), cx);
        io::Error::other(error)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for Socket<S> {
    type Item = io::Result<Vec<u8>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while let Poll::Ready(message) = self.inner.poll_next_unpin(cx) {
            return Poll::Ready(match message {
                // Neither a broken end nor a proper one may lose the requests before it.
                None | Some(Ok(Message::Close(_)) | Err(Error::Io(_))) => None,
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                Some(Ok(message)) => Some(Ok(message.into_data().into())),
                Some(Err(error)) => Some(Err(self.refuse(error, cx))),
            });
        }
        while self.heartbeat.ping_every * self.unanswered <= self.heartbeat.timeout {
            ready!(self.pings.poll_tick(cx));
            if self.activity.take() {
                self.unanswered = 0;
            }
            self.unanswered += 1;
            self.offer(Message::Ping(<_>::default()), cx);
        }
        Poll::Ready(Some(Err(io::ErrorKind::TimedOut.into())))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Sink<String> for Socket<S> {
    type Error = io::Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner.poll_ready_unpin(cx).map_err(io::Error::other)
    }

    fn start_send(mut self: Pin<&mut Self>, message: String) -> io::Result<()> {
        self.inner.start_send_unpin(Message::text(message)).map_err(io::Error::other)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner.poll_flush_unpin(cx).map_err(io::Error::other)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner.poll_close_unpin(cx).map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
    use tokio::time::{sleep, timeout};
    use tokio_tungstenite::tungstenite::http::HeaderMap;
    use tokio_tungstenite::tungstenite::protocol::Role;

    use super::*;

    const LEASE: Duration = Duration::from_secs(3);

    /// That of a client whose server is a node.
    fn quick() -> Heartbeat {
        let mut response = HeaderMap::new();
        Heartbeat::for_lease(LEASE).announce(&mut response);
        Heartbeat::announced(&response)
    }

    async fn pair(heartbeat: Heartbeat) -> (impl Stream<Item = io::Result<Vec<u8>>>, DuplexStream) {
        let (near, far) = duplex(1 << 16);
        let activity = Activity::default();
        let near = WebSocketStream::from_raw_socket(activity.watch(near), Role::Client, None).await;
        (Socket::new(near, activity, heartbeat), far)
    }

    #[tokio::test(start_paused = true)]
    async fn a_quiet_peer_that_answers_pings_is_kept() {
        for heartbeat in [Heartbeat::default(), quick()] {
            let (mut near, far) = pair(heartbeat).await;
            tokio::spawn(WebSocketStream::from_raw_socket(far, Role::Server, None).await.count());
            assert!(timeout(heartbeat.timeout * 30, near.next()).await.is_err());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_node_is_let_go_within_two_leases_and_any_other_peer_after_80_seconds() {
        let unnamed = Heartbeat::announced(&HeaderMap::new());
        for (heartbeat, seconds) in [(quick(), 4), (Heartbeat::for_lease(LEASE), 61), (unnamed, 80)]
        {
            let (mut near, _far) = pair(heartbeat).await;
            let start = Instant::now();
            assert_eq!(near.next().await.unwrap().unwrap_err().kind(), io::ErrorKind::TimedOut);
            assert_eq!(start.elapsed().as_secs(), seconds);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_message_that_takes_many_leases_to_come_is_no_silence() {
        let (mut near, mut far) = pair(quick()).await;
        let trickle = async {
            let text_of_20_bytes = [0x81, 20];
            for byte in text_of_20_bytes.into_iter().chain([b'x'; 20]) {
                sleep(LEASE / 2).await;
                far.write_u8(byte).await.unwrap();
            }
        };
        let (message, ()) = tokio::join!(near.next(), trickle);
        assert_eq!(message.unwrap().unwrap(), [b'x'; 20]);
    }
}
