//! The catalogue, short names, and local servers.

use serde_json::{Value, json};

use crate::support::server::{KEY, Reply, Server, Wire, print};
use crate::support::{Run, Sandbox, fold};

fn json_reply(body: Value) -> Reply {
    Reply::new(200, &[], &[body.to_string()])
}

#[test]
fn a_word_finds_a_model_a_slip_is_questioned_and_an_unknown_name_is_tried() {
    let (sandbox, wire) = (Sandbox::new(), Wire::Anthropic);
    let server = Server::start([wire.says("Hi.")]);
    let bingo = |model| wire.bingo(&sandbox, &server.url).args(["-m", model, "go"]).ran();
    assert_eq!(bingo("Sonnet").exits(0).stderr, "");
    assert_eq!(server.requests()[0].body["model"], "claude-sonnet-5-6");
    assert!(bingo("sonet").exits(2).stderr.contains("did you mean sonnet?"));
    assert!(
        bingo("anthropic/claude-sonet-5-6")
            .exits(0)
            .stderr
            .contains("did you mean anthropic/claude-sonnet-5-6?")
    );
    assert_eq!(bingo("anthropic/claude-sonnet-9").exits(0).stderr, "");
    let ran = wire.bingo(&sandbox, &server.url).arg("/model haiku").ran().exits(0);
    assert!(ran.stdout.contains("Model set to anthropic/claude-haiku-5-5."));
}

#[test]
fn each_model_gets_an_effort_that_it_takes_and_its_real_window() {
    for (wire, variable, model, asked, field, sent, window) in [
        (
            Wire::Anthropic,
            "ANTHROPIC",
            "anthropic/claude-sonnet-4-6",
            "xhigh",
            "/output_config/effort",
            "max",
            1_000_000,
        ),
        (
            Wire::Responses,
            "OPENAI",
            "openai/gpt-6-luna",
            "minimal",
            "/reasoning/effort",
            "low",
            922_000,
        ),
        (
            Wire::Responses,
            "OPENAI",
            "openai/gpt-5.4-mini",
            "max",
            "/reasoning/effort",
            "xhigh",
            272_000,
        ),
        (
            Wire::Chat,
            "MISTRAL",
            "mistral/mistral-medium-3-5",
            "medium",
            "/reasoning_effort",
            "high",
            262_144,
        ),
        (Wire::Chat, "XAI", "xai/grok-4.7", "none", "/reasoning_effort", "low", 500_000),
        (
            Wire::Chat,
            "OPENROUTER",
            "openrouter/anthropic/claude-opus-5.6",
            "low",
            "/reasoning_effort",
            "low",
            1_000_000,
        ),
    ] {
        let (sandbox, server) = (Sandbox::new(), Server::start([wire.says("Hi.")]));
        let mut bingo = print(&sandbox, model);
        bingo
            .env(format!("{variable}_BASE_URL"), &server.url)
            .env(format!("{variable}_API_KEY"), KEY);
        let ran = bingo.args(["--effort", asked, "go"]).ran().exits(0);
        let found =
            (server.requests()[0].body.pointer(field).cloned(), fold(&ran.frames()).context.window);
        assert_eq!(found, (Some(json!(sent)), window), "{model}");
    }
}

#[test]
fn the_catalogue_is_refreshed_only_on_request_and_config_wins() {
    let sandbox = Sandbox::new();
    let model = json!({"tool_call": true, "limit": {"context": 9000, "input": 7000}, "cost": {"input": 1, "output": 2}});
    let api = json!({"openai": {"models": {"gpt-77": model, "gpt-78": model, "no-tools": {}}}});
    let server = Server::start([json_reply(api), json_reply(json!({}))]);
    let closed = "http://127.0.0.1:1/v1";
    let bingo = |arguments: &[&str]| {
        let env =
            [("OPENAI_API_KEY", KEY), ("OLLAMA_BASE_URL", closed), ("LLAMACPP_BASE_URL", closed)];
        sandbox.bingo().envs(env).arg("models").args(arguments).ran()
    };
    let listed = bingo(&[]).exits(0).stdout;
    assert!(listed.contains("openai/gpt-5.5") && !listed.contains("anthropic/"), "{listed}");
    bingo(&["--refresh", &server.url]).exits(0);
    bingo(&["--refresh", &server.url]).exits(2);
    sandbox.configure("providers.openai.models.gpt-78.window = 5000");
    let lines = bingo(&["openai/GPT-7", "--output-format", "json"]).exits(0).stdout;
    let row = |model, window| json!({"model": model, "window": window, "price": {"input": 1.0, "output": 2.0}});
    assert_eq!(lines, format!("{}\n{}\n", row("openai/gpt-77", 7000), row("openai/gpt-78", 5000)));
}

#[test]
fn a_local_server_is_asked_for_its_window_and_a_small_one_is_named() {
    for (provider, variable) in [("ollama", "OLLAMA_BASE_URL"), ("llamacpp", "LLAMACPP_BASE_URL")] {
        let server = Server::answering(|number, request| match request.path.as_str() {
            "/props" => json_reply(json!({"default_generation_settings": {"n_ctx": 4096}})),
            "/api/ps" if number == 0 => json_reply(json!({"models": []})),
            "/api/ps" => {
                json_reply(json!({"models": [{"name": "small:latest", "context_length": 4096}]}))
            }
            "/api/generate" => json_reply(json!({"done": true})),
            _ => Wire::Chat.says("Hi."),
        });
        let sandbox = Sandbox::new();
        let mut bingo = print(&sandbox, &format!("{provider}/small"));
        let ran = bingo.env(variable, format!("{}/v1", server.url)).arg("go").ran().exits(0);
        assert_eq!(fold(&ran.frames()).context.window, 4096);
        assert!(ran.stderr.contains("only 4096 tokens"), "{}", ran.stderr);
    }
}
