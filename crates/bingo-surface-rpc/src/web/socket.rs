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

use crate::connection::WRITE_SIZE;

pub(super) const HANDSHAKE: Duration = Duration::from_secs(10);
/// Proxies commonly drop a connection that is idle for a minute.
const PING_EVERY: Duration = Duration::from_secs(20);
const UNANSWERED_PINGS: u32 = 3;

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
    pings: Interval,
    unanswered: u32,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Socket<S> {
    pub(super) fn new(inner: WebSocketStream<S>) -> Self {
        let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { inner, pings, unanswered: 0 }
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
            self.unanswered = 0;
            return Poll::Ready(match message {
                // Neither a broken end nor a proper one may lose the requests before it.
                None | Some(Ok(Message::Close(_)) | Err(Error::Io(_))) => None,
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                Some(Ok(message)) => Some(Ok(message.into_data().into())),
                Some(Err(error)) => Some(Err(self.refuse(error, cx))),
            });
        }
        while self.unanswered <= UNANSWERED_PINGS {
            ready!(self.pings.poll_tick(cx));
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
    use tokio::io::{DuplexStream, duplex};
    use tokio::time::timeout;
    use tokio_tungstenite::tungstenite::protocol::Role;

    use super::*;

    async fn pair() -> (Socket<DuplexStream>, WebSocketStream<DuplexStream>) {
        let (near, far) = duplex(1 << 16);
        let near = WebSocketStream::from_raw_socket(near, Role::Server, None).await;
        (Socket::new(near), WebSocketStream::from_raw_socket(far, Role::Client, None).await)
    }

    #[tokio::test(start_paused = true)]
    async fn a_quiet_peer_that_answers_pings_is_kept() {
        let (mut near, far) = pair().await;
        tokio::spawn(far.count());
        assert!(timeout(PING_EVERY * 100, near.next()).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_peer_that_answers_no_ping_is_let_go() {
        let (mut near, _far) = pair().await;
        let ending = timeout(PING_EVERY * 5, near.next()).await.unwrap().unwrap();
        assert_eq!(ending.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
