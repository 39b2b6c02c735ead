//! Turns the bytes of a response into events, however the network splits them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bingo_sdk::{ModelError, ModelEvent, limits};
use encoding_rs::UTF_8;
use reqwest::header::HeaderMap;

use super::surrogates::Surrogates;
use super::{Decoder, Reply, Searches};
use crate::failure;
use crate::sse::Splitter;

const LONGEST_HEAD: usize = 16 << 10;

pub(crate) struct Reader {
    splitter: Splitter,
    decoder: Box<dyn Decoder>,
    reply: Reply,
    /// The start of the body, to quote if it turns out not to be a stream.
    head: Vec<u8>,
    surrogates: Surrogates,
    /// Whether the server's last reply ended properly but gave no reason. After two in a row, the
    /// server is taken never to give one, and such a reply counts as whole.
    omits_reason: Arc<AtomicBool>,
}

impl Reader {
    pub(super) fn new(decoder: Box<dyn Decoder>, reply: Reply) -> Self {
        Self {
            splitter: Splitter::default(),
            decoder,
            reply,
            head: Vec::new(),
            surrogates: Surrogates::default(),
            omits_reason: Arc::default(),
        }
    }

    pub(crate) fn share_dialect(&mut self, omits_reason: Arc<AtomicBool>) {
        self.omits_reason = omits_reason;
    }

    pub(crate) fn take_searches(&mut self) -> Searches {
        std::mem::take(&mut self.reply.searches)
    }

    pub(crate) fn set_request_id(&mut self, id: Option<String>) {
        self.reply.request_id = id;
    }

    /// What has been decoded since the last call, also up to an error.
    pub(crate) fn take_events(&mut self) -> Vec<ModelEvent> {
        std::mem::take(&mut self.reply.events)
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.reply.over
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Result<(), ModelError> {
        self.head.extend(bytes.iter().take(LONGEST_HEAD - self.head.len()));
        self.decode(bytes)?;
        if !self.reply.over {
            return Ok(());
        }
        let has_no_reason = self.reply.stop.is_none();
        if self.omits_reason.swap(has_no_reason, Relaxed) && has_no_reason {
            self.reply.stop_with("stop")?;
        }
        self.finish("the stream ended")
    }

    /// No more will come, because of `cause`.
    pub(crate) fn close(&mut self, cause: &str) -> Result<(), ModelError> {
        // Some servers leave out the last blank line. If half an event is left, it was cut.
        if let Err(failure) = self.decode(b"\n\n")
            && !failure.retryable
        {
            return Err(failure);
        }
        self.reply.over = true;
        self.finish(cause)
    }

    fn decode(&mut self, bytes: &[u8]) -> Result<(), ModelError> {
        let Self { splitter, decoder, reply, surrogates, .. } = self;
        splitter.feed(bytes, |data| {
            reply.over |= data == b"[DONE]";
            if reply.over {
                return Ok(());
            }
            limits::check_values(data).map_err(|error| error.hint("check the server"))?;
            // Counting is much quicker than scanning, and clears nearly every event.
            if memchr::memchr2_iter(b'{', b'[', data).nth(limits::NESTING).is_some() {
                limits::check_nesting(data).map_err(|error| error.hint("check the server"))?;
            }
            let (data, _) = UTF_8.decode_without_bom_handling(data);
            decoder.event(surrogates.mend(&data).as_deref().unwrap_or(&data), reply)?;
            reply.kept.check()
        })
    }

    fn finish(&mut self, cause: &str) -> Result<(), ModelError> {
        if let Some(stop) = self.reply.stop.take() {
            self.decoder.close(&mut self.reply);
            self.reply.finish(stop);
            return Ok(());
        }
        let head = String::from_utf8_lossy(&self.head);
        if head.trim_start().starts_with(['{', '[', '<']) {
            return Err(match serde_json::from_str::<serde_json::Value>(&head) {
                Ok(body) if !body["error"].is_null() => failure::from_event(&body),
                _ => failure::from_response(200, &HeaderMap::new(), &head),
            });
        }
        let mut failure = ModelError::transient(format!("the reply was cut off: {cause}"));
        failure.error.hint = Some("try again".into());
        Err(failure)
    }
}
