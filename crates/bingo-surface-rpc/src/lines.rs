//! The transport of `bingo serve --stdio` and of local sockets: one message a line.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use bingo_sdk::{Host, limits};
use futures::{FutureExt, Sink, Stream, stream};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, BufReader};
use tokio_util::bytes::{BufMut, BytesMut};
use tokio_util::codec::{Encoder, FramedWrite};

use crate::connection::{Connection, GRACE, Peer, WRITE_SIZE};
use crate::peer::serve_messages;

/// Serves one client until its input ends, it calls `shutdown`, its output closes or `stop` is
/// ready. Then this shuts `host` down, and writes the last frames of each open session.
///
/// Tokio reads stdin and writes stdout on threads that cannot be cancelled. So leave with
/// `std::process::exit` or `Runtime::shutdown_background`: dropping the runtime waits for them.
pub async fn serve(
    host: Arc<dyn Host>,
    input: impl AsyncRead,
    output: impl AsyncWrite,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let messages = pin!(read(input));
    let sink = pin!(write(output));
    let stop = stop.shared();
    let mut connection = Connection::new(host.clone(), None, sink);
    let served = tokio::select! {
        served = connection.serve(messages) => served,
        () = stop.clone() => Ok(()),
    };

    let shutdown = async {
        tokio::select! {
            biased;
            () = stop.clone() => {}
            () = host.hand_over() => {}
        }
        host.shutdown().await;
    };
    let shutdown = shutdown.shared();
    let deadline = async {
        stop.clone().await;
        shutdown.clone().await;
        tokio::time::sleep(GRACE).await;
    };
    let drain = async {
        tokio::select! {
            drained = connection.drain() => drained,
            () = deadline => Ok(()),
        }
    };
    let ((), drained) = tokio::join!(shutdown.clone(), drain);
    match served.and(drained) {
        // A client may leave without a word.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Serves one of a host's many clients, with one message a line.
pub async fn serve_lines(
    host: Arc<dyn Host>,
    peer: Peer,
    input: impl AsyncRead,
    output: impl AsyncWrite,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    serve_messages(host, peer, read(input), write(output), stop).await
}

pub(crate) fn write(output: impl AsyncWrite) -> impl Sink<String, Error = io::Error> {
    let mut sink = FramedWrite::new(output, Newline);
    sink.set_backpressure_boundary(WRITE_SIZE);
    sink
}

/// A client's lines, without their endings. One past the limit is cut just past it, and its rest
/// is skipped.
pub(crate) fn read(input: impl AsyncRead) -> impl Stream<Item = io::Result<Vec<u8>>> {
    read_up_to(input, limits::MESSAGE + b"\r\n".len())
}

/// A server's lines. The limit is on requests: a frame may be longer, once its text is escaped.
pub(crate) fn read_whole(input: impl AsyncRead) -> impl Stream<Item = io::Result<Vec<u8>>> {
    read_up_to(input, usize::MAX)
}

fn read_up_to(input: impl AsyncRead, most: usize) -> impl Stream<Item = io::Result<Vec<u8>>> {
    let input = BufReader::with_capacity(WRITE_SIZE, Box::pin(input));
    stream::try_unfold((input, false), move |(mut input, mut is_cut)| async move {
        while is_cut {
            let rest = read_line(&mut input, WRITE_SIZE).await?;
            is_cut = rest.last().is_some_and(|&last| last != b'\n');
        }
        let mut line = read_line(&mut input, most).await?;
        if line.is_empty() {
            return Ok(None);
        }
        let is_cut = line.pop_if(|last| *last == b'\n').is_none();
        line.pop_if(|last| *last == b'\r');
        Ok(Some((line, (input, is_cut))))
    })
}

async fn read_line(input: impl AsyncBufRead + Unpin, most: usize) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    input.take(most as u64).read_until(b'\n', &mut line).await?;
    Ok(line)
}

struct Newline;

impl Encoder<String> for Newline {
    type Error = io::Error;

    fn encode(&mut self, message: String, buffer: &mut BytesMut) -> io::Result<()> {
        buffer.reserve(message.len() + 1);
        buffer.put_slice(message.as_bytes());
        buffer.put_u8(b'\n');
        Ok(())
    }
}
