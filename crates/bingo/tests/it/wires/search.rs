//! `web_search`.

use serde_json::json;

use crate::support::server::{Block, Reply, Server, Wire};
use crate::support::{Run, Sandbox};

#[test]
fn a_search_is_judged_paid_for_and_outlasts_its_model() {
    let page = json!({"type": "web_search_result", "url": "https://a.test/", "title": "A", "encrypted_content": "sealed"});
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let usage = json!({"input_tokens": 1000, "output_tokens": 0});
    let anthropic = Reply::events([
        start(0, json!({"type": "web_search_tool_result", "content": [page]})),
        start(1, json!({"type": "text", "text": "It is so."})),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]);
    let done = |item| json!({"type": "response.output_item.done", "item": item});
    let openai = Reply::events([
        done(json!({"type": "web_search_call", "action": {"type": "search"}})),
        done(json!({"type": "message", "content": [{"text": "It is so.", "annotations": [page]}]})),
        json!({"type": "response.completed", "response": {"usage": usage}}),
    ]);
    for (wire, model, found, tool, cost) in [
        (Wire::Anthropic, "anthropic/claude-opus-5-6", anthropic, "web_search_20250305", "14000"),
        (Wire::Responses, "openai/gpt-6.2-sol", openai, "web_search", "12000"),
    ] {
        let sandbox = Sandbox::new();
        let asks = wire.reply(&[Block::Call("web_search", r#"{"query": "is it so"}"#)]);
        let server =
            Server::start([asks.clone(), wire.says("Denied."), asks, found, wire.says("Yes.")]);
        let bingo = |more: &[&str]| {
            wire.bingo(&sandbox, &server.url).args(["-m", model]).args(more).ran().exits(0)
        };
        assert!(bingo(&["private words"]).stderr.contains("--allow 'tool(web_search)'"));
        let ran = bingo(&["-c", "--allow", "web_search", "again"]);
        assert_eq!(
            ran.results().pop().unwrap(),
            (false, "It is so.\n\nSources:\nhttps://a.test/ A".into())
        );
        assert!(ran.stdout.contains(&format!("\"microDollars\":{cost}")));
        let search = &server.requests()[3].body;
        assert!(
            search["tools"][0]["type"] == tool && !search.to_string().contains("private words")
        );

        let other = Server::start([Wire::Chat.says("Still.")]);
        Wire::Chat.bingo(&sandbox, &other.url).args(["-c", "more"]).ran().exits(0);
        let request = &other.requests()[0].body;
        assert!(request["messages"].to_string().contains("https://a.test/"));
        assert!(!request["tools"].to_string().contains("web_search"));
    }
}
