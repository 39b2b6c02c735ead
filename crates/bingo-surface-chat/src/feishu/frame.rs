//! The long connection's frames: `pbbp2.Frame` of Feishu's SDKs, a proto2 message.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

const CONTROL: i32 = 0;
/// How long the rest of a split payload is waited for. After that Feishu sends it anew.
const WAIT_FOR_PARTS: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Frame {
    #[prost(uint64, required, tag = "1")]
    seq_id: u64,
    #[prost(uint64, required, tag = "2")]
    log_id: u64,
    #[prost(int32, required, tag = "3")]
    service: i32,
    #[prost(int32, required, tag = "4")]
    method: i32,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(string, optional, tag = "6")]
    payload_encoding: Option<String>,
    #[prost(string, optional, tag = "7")]
    payload_type: Option<String>,
    #[prost(bytes = "vec", optional, tag = "8")]
    payload: Option<Vec<u8>>,
    #[prost(string, optional, tag = "9")]
    log_id_new: Option<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

impl Frame {
    pub(super) fn ping(service: i32) -> Self {
        let headers = vec![Header { key: "type".into(), value: "ping".into() }];
        Self { service, method: CONTROL, headers, ..Self::default() }
    }

    /// The answer that keeps Feishu from sending this event again.
    pub(super) fn into_ack(mut self, took: Duration) -> Self {
        self.headers.push(Header { key: "biz_rt".into(), value: took.as_millis().to_string() });
        self.payload = Some(br#"{"code":200}"#.into());
        self
    }

    /// `event`, `pong` or another word.
    pub(super) fn kind(&self) -> &str {
        self.header("type")
    }

    fn header(&self, key: &str) -> &str {
        self.headers.iter().find(|header| header.key == key).map_or("", |header| &header.value)
    }
}

/// Joins payloads that come in several frames, in any order.
#[derive(Default)]
pub(super) struct Joiner {
    waiting: HashMap<String, (Instant, BTreeMap<usize, Vec<u8>>)>,
}

impl Joiner {
    /// The whole payload, if `frame` completes one.
    pub(super) fn add(&mut self, frame: &mut Frame) -> Option<Vec<u8>> {
        let piece = frame.payload.take().unwrap_or_default();
        let count: usize = frame.header("sum").parse().unwrap_or(1);
        if count <= 1 {
            return Some(piece);
        }
        self.waiting.retain(|_, (began, _)| began.elapsed() < WAIT_FOR_PARTS);
        let id = frame.header("message_id");
        let (_, pieces) =
            self.waiting.entry(id.into()).or_insert_with(|| (Instant::now(), BTreeMap::new()));
        pieces.insert(frame.header("seq").parse().ok()?, piece);
        if pieces.len() < count {
            return None;
        }
        Some(self.waiting.remove(id)?.1.into_values().flatten().collect())
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    // Both were encoded by `lark_oapi.ws.pb.pbbp2_pb2`, of Feishu's Python SDK.
    const PING: &[u8] = b"\x08\x00\x10\x00\x18\x07 \x00*\x0c\n\x04type\x12\x04ping";
    const EVENT: &[u8] = b"\x08\x05\x10\xac\x02\x18\x07 \x01*\r\n\x04type\x12\x05event\
        *\x08\n\x03sum\x12\x011:\x04jsonB\x02{}J\x01x";

    #[test]
    fn a_ping_has_the_bytes_of_the_sdks_ping() {
        assert_eq!(Frame::ping(7).encode_to_vec(), PING);
    }

    #[test]
    fn an_event_of_the_sdks_is_read_and_keeps_every_field() {
        let mut frame = Frame::decode(EVENT).unwrap();
        assert_eq!(frame.encode_to_vec(), EVENT);
        assert_eq!(frame.kind(), "event");
        assert_eq!(Joiner::default().add(&mut frame), Some(b"{}".to_vec()));
    }

    #[test]
    fn pieces_are_joined_in_their_order_and_apart_from_other_payloads() {
        let mut joiner = Joiner::default();
        let joined = [("a", "1", "lo"), ("b", "0", "x"), ("a", "1", "lo"), ("a", "0", "hel")].map(
            |(id, seq, piece)| {
                let headers = [("message_id", id), ("sum", "2"), ("seq", seq)]
                    .map(|(key, value)| Header { key: key.into(), value: value.into() });
                let payload = Some(piece.into());
                joiner.add(&mut Frame { headers: headers.into(), payload, ..Frame::default() })
            },
        );
        assert_eq!(joined, [None, None, None, Some(b"hello".to_vec())]);
    }
}
