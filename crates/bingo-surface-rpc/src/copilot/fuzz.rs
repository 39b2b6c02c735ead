//! `Content-Length` framing on mutated streams.

use bingo_sdk::testing::fuzz;
use futures::FutureExt;
use tokio::io::AsyncBufRead;

use super::framing::{Framed, read};
use crate::fuzz::{REQUESTS, assert_is_json, trickle};
use crate::message::{Envelope, response};

fn framed(body: &[u8]) -> Vec<u8> {
    [format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

fn messages(mut input: impl AsyncBufRead + Unpin) -> Vec<String> {
    let next = || read(&mut input).now_or_never().unwrap().unwrap();
    let show = |framed: Framed| match framed.envelope() {
        Some(Envelope::Request { id, method, params }) => format!("{id:?} {method} {params}"),
        Some(Envelope::Response { id, result }) => format!("{id} {result:?}"),
        Some(Envelope::Refused { id, fault }) => {
            let refusal = response(&id, Err(fault));
            assert_is_json(&refusal);
            refusal
        }
        None => String::new(),
    };
    std::iter::from_fn(next).map(show).collect()
}

#[test]
fn fuzz_framed_messages_are_the_same_in_any_reads_and_a_bad_body_spoils_no_other() {
    let bodies = REQUESTS.lines().chain([r#"{"jsonrpc":"2.0","id":1,"result":{}}"#]);
    let mut corpus: Vec<Vec<u8>> = bodies.map(Vec::from).collect();
    let stream: Vec<u8> = corpus.iter().flat_map(|body| framed(body)).collect();
    corpus.extend(vec![stream; corpus.len()]);
    fuzz(&corpus, |case| {
        assert_eq!(messages(trickle(case)), messages(&*case.bytes));
        let both = [framed(&case.bytes), framed(br#"{"jsonrpc":"2.0","method":"ping"}"#)].concat();
        assert_eq!(messages(&*both)[1..], ["None ping {}"]);
    });
}
