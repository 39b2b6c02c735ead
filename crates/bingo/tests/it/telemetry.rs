//! OpenTelemetry spans, as a collector on loopback gets them.

use serde_json::{Value, json};

use crate::support::server::{Reply, Server, print};
use crate::support::{Run, Sandbox, bash};

fn spans(variables: &[(&str, &str)]) -> Vec<Value> {
    let (sandbox, collector) = (Sandbox::new(), Server::start([Reply::new(200, &[], &["{}"])]));
    let agent = json!({"name": "agent", "input": {"prompt": "help"}});
    let model = sandbox.script(json!([{"tools": [bash("echo private"), agent], "usage": {"input": 7}}, {"when": "help", "text": "Helped."}, {"text": "Done."}]));
    let mut bingo = print(&sandbox, &model);
    bingo
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    bingo.envs(variables.iter().copied()).arg("a private task").ran().exits(0);
    let requests = collector.requests();
    assert!(requests.iter().all(|request| request.path == "/v1/traces"));
    requests
        .iter()
        .flat_map(|request| {
            request.body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone()
        })
        .collect()
}

#[test]
fn turns_requests_and_calls_form_one_trace_with_no_content() {
    let spans = spans(&[]);
    let name =
        |span: &Value| span["name"].as_str().unwrap().split('/').next().unwrap().trim().to_owned();
    let parent = |span: &Value| {
        spans.iter().find(|it| it["spanId"] == span["parentSpanId"]).map(name).unwrap_or_default()
    };
    let mut tree =
        Vec::from_iter(spans.iter().map(|span| format!("{} < {}", name(span), parent(span))));
    tree.sort();
    let chat = "chat < invoke_agent bingo";
    assert_eq!(
        tree,
        [
            chat,
            chat,
            chat,
            "execute_tool agent < invoke_agent bingo",
            "execute_tool bash < invoke_agent bingo",
            "invoke_agent bingo < ",
            "invoke_agent bingo < execute_tool agent"
        ]
    );
    let all = json!(spans).to_string();
    assert!(
        all.contains(r#"{"key":"gen_ai.usage.input_tokens","value":{"intValue":"7"}}"#),
        "{all}"
    );
    assert!(!all.contains("private"));
}

#[test]
fn the_standard_variables_add_content_or_turn_it_all_off() {
    let all =
        json!(spans(&[("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")])).to_string();
    assert!(all.contains("a private task") && all.contains("echo private"));
    for off in [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
    ] {
        assert_eq!(spans(&[off]), [Value::Null; 0]);
    }
}
