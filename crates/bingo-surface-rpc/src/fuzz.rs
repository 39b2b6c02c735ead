//! The line transport and its messages on mutated requests.

use bingo_sdk::testing::{FuzzCase, fuzz};
use futures::{FutureExt, TryStreamExt, stream};
use serde::de::IgnoredAny;
use tokio::io::AsyncBufRead;
use tokio_util::bytes::Bytes;
use tokio_util::io::StreamReader;

use crate::lines;
use crate::message::{Envelope, Message, leading_id, response};
use crate::methods::Call;

pub(crate) const REQUESTS: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"client":{"name":"é"},"protocol":1}}
{"jsonrpc":"2.0","id":"b","method":"session/open","params":{"selector":{"kind":"create","spec":{"cwd":"/p","key":"k"}},"options":{"children":true}}}
{"jsonrpc":"2.0","id":3,"method":"session/submit","params":{"session":"01JFZ8K0000000000000000001","intent":"a","input":{"kind":"parts","parts":[{"kind":"text","text":"Hi"}]}}}
{"jsonrpc":"2.0","method":"session/interrupt","params":{"session":"01JFZ8K0000000000000000001","intent":"b","scope":{"kind":"head"}}}
{"jsonrpc":"2.0","id":5,"method":"session/answer","params":{"session":"01JFZ8K0000000000000000001","intent":"c","interaction":"01JFZ8K0000000000000000002","answer":{"kind":"deny"},"activation":"keyboard"}}
{"jsonrpc":"2.0","id":6,"method":"session/events","params":{"session":"01JFZ8K0000000000000000001","since":{"01JFZ8K0000000000000000001":4}}}
[{"jsonrpc":"2.0","id":7,"method":"session/list"},{"jsonrpc":"2.0","id":null,"method":"shutdown"}]
"#;

/// The case's bytes, in reads of any size. None of them waits.
pub(crate) fn trickle(case: &mut FuzzCase) -> impl AsyncBufRead + Unpin + use<> {
    let chunks = case.chunks().into_iter().map(|chunk| std::io::Result::Ok(Bytes::from(chunk)));
    StreamReader::new(stream::iter(chunks))
}

/// Panics unless `response` is one JSON value.
pub(crate) fn assert_is_json(response: &str) {
    assert!(serde_json::from_str::<IgnoredAny>(response).is_ok(), "{response}");
}

#[test]
fn fuzz_each_line_arrives_whole_and_is_answered_in_one_line_of_json() {
    fuzz(&[REQUESTS, &REQUESTS.replace('\n', "\r\n")], |case| {
        let read = lines::read(trickle(case)).try_collect().now_or_never();
        let read: Vec<Vec<u8>> = read.unwrap().unwrap();
        let sent = case.bytes.split_inclusive(|&byte| byte == b'\n');
        let sent = sent.map(|line| line.strip_suffix(b"\n").unwrap_or(line));
        let sent: Vec<_> = sent.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect();
        assert_eq!(read, sent);

        for line in &read {
            if let Some(id) = leading_id(line) {
                assert_is_json(&response(&id, Ok("{}".into())));
            }
            let Some(message) = Message::parse(line) else {
                let text = str::from_utf8(line).unwrap();
                assert_eq!(text.trim_start_matches('\u{feff}').trim_ascii(), "");
                continue;
            };
            assert!(message.envelopes.len() == 1 || message.is_batch);
            for envelope in message.envelopes {
                let answer = match envelope {
                    Envelope::Request { id: Some(id), method, params } => {
                        response(&id, Call::parse(&method, params).map(|_| "{}".into()))
                    }
                    Envelope::Refused { id, fault } => response(&id, Err(fault)),
                    _ => continue,
                };
                assert_is_json(&answer);
                assert!(!answer.contains(['\n', '\r']), "{answer}");
            }
        }
    });
}
