//! Messages under a `Content-Length` header.

use std::io;

use bingo_sdk::limits;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::fault::{Fault, too_long};
use crate::message::{Envelope, Id, leading_id};

/// As much of a header line, or of a message past the limit, as is held.
const HEAD: u64 = 8 << 10;

pub(super) enum Framed {
    Body(Vec<u8>),
    Refused { id: Option<Id>, fault: Fault },
}

impl Framed {
    /// None for a blank body.
    pub(super) fn envelope(&self) -> Option<Envelope<'_>> {
        match self {
            Self::Body(body) => Envelope::parse(body),
            Self::Refused { id, fault } => Some(Envelope::refused(id.clone(), fault.clone())),
        }
    }
}

/// The next message, or none once the input has ended. A bad one spoils no later one.
pub(super) async fn read(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Framed>> {
    let mut length = None;
    let mut has_header = false;
    loop {
        let mut line = Vec::new();
        if input.take(HEAD).read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        }
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        // The body of a message that had no length may stand before it.
        if let Some((_, value)) = line.rsplit_once("content-length:") {
            length = value.trim().parse::<u64>().ok();
        }
        let is_blank = line.trim().is_empty();
        if is_blank && has_header {
            break;
        }
        has_header |= !is_blank;
    }
    let Some(length) = length else {
        let fault = Fault::invalid_request("the header has no Content-Length in bytes");
        return Ok(Some(Framed::Refused { id: None, fault }));
    };
    let is_too_long = length > limits::MESSAGE as u64;
    let held = if is_too_long { HEAD } else { length };
    let mut body = Vec::new();
    if (input.take(held).read_to_end(&mut body).await? as u64) < held {
        return Ok(None);
    }
    if is_too_long {
        tokio::io::copy_buf(&mut input.take(length - held), &mut tokio::io::sink()).await?;
        let fault = Fault::past_limit(too_long());
        return Ok(Some(Framed::Refused { id: leading_id(&body), fault }));
    }
    Ok(Some(Framed::Body(body)))
}
