//! Each wire's reader on mutated streams.

use std::collections::HashSet;

use bingo_sdk::testing::fuzz;
use bingo_sdk::{ContextView, ModelError, ModelEvent, limits};

use super::author::Author;
use super::{Decoder, Reader, Reply, anthropic, chat, responses};

const ANTHROPIC: &str = r#"{"type":"message_start","message":{"usage":{"input_tokens":9,"cache_read_input_tokens":2}}}
{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}
{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Hm"}}
{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"s"}}
{"type":"content_block_stop","index":0}
{"type":"content_block_start","index":1,"content_block":{"type":"redacted_thinking","data":"r"}}
{"type":"content_block_start","index":2,"content_block":{"type":"text","text":""}}
{"type":"content_block_delta","index":2,"delta":{"type":"text_delta","text":"é日本"}}
{"type":"content_block_stop","index":2}
{"type":"content_block_start","index":3,"content_block":{"type":"tool_use","id":"a","name":"read","input":{}}}
{"type":"content_block_delta","index":3,"delta":{"type":"input_json_delta","partial_json":"{\"path\":1}"}}
{"type":"content_block_stop","index":3}
{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":5}}
{"type":"message_stop"}"#;

const RESPONSES: &str = r#"{"type":"response.output_item.added","output_index":0,"item":{"type":"reasoning","id":"r"}}
{"type":"response.reasoning_summary_text.delta","output_index":0,"item_id":"r","summary_index":0,"delta":"Hm"}
{"type":"response.reasoning_summary_text.delta","output_index":0,"item_id":"r","summary_index":1,"delta":"So"}
{"type":"response.output_item.done","output_index":0,"item":{"type":"reasoning","id":"r","encrypted_content":"e","summary":[{"text":"Hm"}]}}
{"type":"response.output_item.added","output_index":1,"item":{"type":"message","id":"m"}}
{"type":"response.output_text.delta","output_index":1,"item_id":"m","delta":"é日本"}
{"type":"response.output_item.done","output_index":1,"item":{"type":"message","id":"m","content":[{"type":"refusal","refusal":"No"}]}}
{"type":"response.output_item.added","output_index":2,"item":{"type":"function_call","id":"f","call_id":"a","name":"read"}}
{"type":"response.function_call_arguments.delta","output_index":2,"item_id":"f","delta":"{}"}
{"type":"response.output_item.done","output_index":2,"item":{"type":"function_call","id":"f","call_id":"a","name":"read","arguments":"{}"}}
{"type":"response.completed","response":{"usage":{"input_tokens":9,"output_tokens":5,"input_tokens_details":{"cached_tokens":2}}}}"#;

const CHAT: &str = r#"{"choices":[{"delta":{"reasoning":"Hm","reasoning_details":[{"type":"reasoning.text","index":0,"text":"Hm"}]}}]}
{"choices":[{"delta":{"reasoning_content":"So","reasoning_details":[{"type":"reasoning.text","index":0,"signature":"s"}]}}]}
{"choices":[{"delta":{"content":"é日本"}}]}
{"choices":[{"delta":{"content":[{"thinking":[{"text":"a"}]},{"text":"b"}]}}]}
{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"read","arguments":"{\"path\""}}]}}]}
{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":":1}"},"extra_content":{"s":1}}]}}]}
{"choices":[{"delta":{"tool_calls":[{"index":1,"id":"b","function":{"name":"glob","arguments":{"pattern":"*"}}}]}}]}
{"choices":[{"delta":{},"finish_reason":"tool_calls"}]}
{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":5,"total_tokens":14,"cost":0.5}}
[DONE]"#;

const FAILURE: &str = r#"{"type":"error","error":{"type":"overloaded_error","code":429,"message":"Try again in 2s"}}"#;

#[test]
fn fuzz_the_anthropic_wire() {
    fuzz_wire(ANTHROPIC, || Box::new(anthropic::Events::default()));
}

#[test]
fn fuzz_the_responses_wire() {
    fuzz_wire(RESPONSES, || Box::new(responses::Events::default()));
}

#[test]
fn fuzz_the_chat_wire() {
    fuzz_wire(CHAT, || Box::new(chat::Chunks::new(true)));
}

#[test]
fn an_event_of_too_many_values_is_refused_before_it_is_parsed() {
    let event = format!("data: {{\"usage\":[{}0]}}\n\n", "0,".repeat(limits::VALUES));
    let refusal = read(Box::new(chat::Chunks::new(false)), &[event.into()]).1.unwrap_err();
    assert_eq!(refusal.error.message, "the JSON is past the limit of 1048576 values");
}

fn fuzz_wire(events: &str, decoder: fn() -> Box<dyn Decoder>) {
    let stream = |events: &str, end: &str| -> String {
        events.lines().map(|event| format!("data: {event}{end}{end}")).collect()
    };
    let failing = events.replacen('\n', &format!("\n{FAILURE}\n"), 1);
    let corpus = [stream(events, "\n"), stream(events, "\r\n"), stream(&failing, "\n")];
    assert_eq!(read(decoder(), &[corpus[0].clone().into()]).1, Ok(()));
    fuzz(&corpus, |case| {
        let (events, outcome) = read(decoder(), std::slice::from_ref(&case.bytes));
        let (in_chunks, chunked_outcome) = read(decoder(), &case.chunks());
        assert_eq!((&events, &outcome), (&in_chunks, &chunked_outcome));
        assert_well_formed(&events, outcome.is_ok());
    });
}

fn read(
    decoder: Box<dyn Decoder>,
    chunks: &[Vec<u8>],
) -> (Vec<ModelEvent>, Result<(), ModelError>) {
    let author = Author::new("p", "m".into(), &ContextView::default());
    let (mut reader, mut chunks) = (Reader::new(decoder, Reply::new(author, None)), chunks.iter());
    let mut outcome = Ok(());
    while outcome.is_ok() && !reader.is_finished() {
        outcome = match chunks.next() {
            Some(chunk) => reader.feed(chunk),
            None => reader.close("the end"),
        };
    }
    (reader.take_events(), outcome)
}

/// Each delta and end is of an open block, and a reply that did not fail ends in its one `Finish`.
fn assert_well_formed(events: &[ModelEvent], is_finished: bool) {
    let mut open = HashSet::new();
    for (number, event) in (1..).zip(events) {
        let is_in_place = match event {
            ModelEvent::Start { block, .. } => open.insert(block),
            ModelEvent::Delta { block, data } => open.contains(block) && !data.is_empty(),
            ModelEvent::End { block, .. } => open.remove(block),
            ModelEvent::Working => true,
            _ => number == events.len(),
        };
        assert!(is_in_place, "{event:?} in {events:?}");
    }
    assert_eq!(matches!(events.last(), Some(ModelEvent::Finish(_))), is_finished);
}
