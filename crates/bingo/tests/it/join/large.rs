//! A reply that is within its limit, and past the limit of a request once it is escaped as JSON.

use std::process::Command;

use bingo_sdk::limits;

use super::*;
use crate::listen::{Listening, TOKEN};
use crate::support::Run;
use crate::support::server::{Block, KEY, Reply, Server, Wire};

const PIECES: usize = 6;

/// Each of these characters takes six bytes in JSON.
fn piece() -> String {
    "\u{1}".repeat(1 << 20)
}

fn text() -> String {
    let text = piece().repeat(PIECES);
    assert!(limits::encoded_len(&text) > limits::MESSAGE);
    text
}

fn serve(sandbox: &Sandbox, reply: Reply, transport: &[&str]) -> (Command, Server) {
    let (mut bingo, model) = (sandbox.bingo(), Server::start([reply]));
    bingo.arg("serve").args(transport).args(["--model", Wire::Chat.model()]);
    bingo.env("OPENAI_BASE_URL", &model.url).env("OPENAI_API_KEY", KEY).env("BINGO_TOKEN", TOKEN);
    (bingo, model)
}

#[test]
fn it_reaches_a_joined_run_and_a_connected_one() {
    let (sandbox, piece) = (Sandbox::new(), piece());
    let reply = Wire::Chat.reply(&[Block::Text(&piece); PIECES]);
    let (mut bingo, _model) = serve(&sandbox, reply.clone(), &["--stdio"]);
    let mut holder = Rpc::of(&mut bingo).initialized();
    holder.create(&sandbox);
    assert!(sandbox.run(&["-p", "--continue", "go"]).exits(0).stdout == text() + "\n");

    let (mut bingo, _model) = serve(&sandbox, reply, &["--listen", "0"]);
    let server = Listening::spawn(&mut bingo);
    let mut client = sandbox.bingo();
    client.env("BINGO_TOKEN", TOKEN).args(["-p", "--connect", &server.url(), "go"]);
    assert!(client.ran().exits(0).stdout == text() + "\n");
}

#[test]
fn it_reaches_a_guest_in_the_snapshot_while_it_is_still_running() {
    let (sandbox, piece) = (Sandbox::new(), piece());
    let reply = Wire::Chat.unfinished(&[Block::Text(&piece); PIECES], &[]).stalled();
    let (mut bingo, _model) = serve(&sandbox, reply, &["--stdio"]);
    let mut holder = Rpc::of(&mut bingo).initialized();
    let session = holder.create(&sandbox);
    holder.submit(session, "go");
    holder.until(|event| match event {
        Event::ItemDelta { offset, data, .. } => {
            (offset + data.len() == PIECES << 20).then_some(())
        }
        _ => None,
    });

    let (_guest, snapshot) = join(&sandbox, session);
    assert!(snapshot.items.iter().next_back().unwrap().body == Body::Assistant { text: text() });
}
