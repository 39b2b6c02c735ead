//! Before the first prompt: keys, trust, and sessions that do not open.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use serde_json::json;

use super::{READY, quit};
use crate::support::server::{KEY, Server, Wire};
use crate::support::{Run, Sandbox};

#[test]
fn with_no_key_it_offers_a_login_and_remembers_a_picked_model() {
    let (sandbox, server) = (Sandbox::new(), Server::start([Wire::Anthropic.says("Hello there.")]));
    let start = || {
        let mut bingo = sandbox.bingo();
        sandbox.pty(
            bingo.env("ANTHROPIC_BASE_URL", &server.url).args(["--permission-mode", "ask"]),
            (100, 30),
        )
    };
    let mut tui = start();
    tui.wait_for("Sign in with");
    tui.send("\r");
    assert_eq!((tui.exit_code(), sandbox.sessions()), (2, vec![]));
    assert!(tui.screen().contains("bingo demo"));

    let mut tui = start();
    tui.wait_for("Sign in with");
    tui.send("1\r");
    tui.wait_for("it is not shown");
    tui.send(format!("{KEY}\r"));
    tui.wait_for("claude-opus");
    assert!(!tui.screen().contains(KEY));
    tui.submit("/model haiku");
    tui.wait_for("Model set to");
    tui.submit("/quit");
    assert_eq!(tui.exit_code(), 0);
    start().wait_for("claude-haiku");
}

#[test]
fn a_session_that_cannot_open_says_why_and_hands_the_prompt_back() {
    let sandbox = Sandbox::new();
    let mut tui = sandbox.pty(sandbox.bingo().args(["--model", "nobody/x", "fix it"]), (80, 24));
    assert_eq!(tui.exit_code(), 2);
    let screen = tui.screen();
    assert!(screen.contains("Not sent:\nfix it\nbingo: ") && tui.is_restored(), "{screen}");
}

#[test]
fn trust_is_asked_for_only_if_something_waits_and_only_yes_gives_it() {
    let sandbox = Sandbox::new();
    let start = || sandbox.tui(json!([{"text": "Unused."}]), &[]);
    sandbox.write(".bingo/config.toml", "permissions.deny = ['read(.env)']");
    quit(start().wait_for(READY));

    sandbox.write(".bingo/config.toml", "permissions.mode = 'bypass'");
    let mut tui = start();
    insta::assert_snapshot!(tui.wait_for("[y/N]").masked(), @r#"
    This project has settings that wait for your trust:

      .bingo/config.toml sets:
        permissions.mode = "bypass"

    With trust, they can run programs and loosen permissions.
    Trust this project? [y/N]
    "#);
    quit(tui.submit("yesterday's bug").wait_for("ask mode"));
    quit(start().wait_for("[y/N]").submit("Y").wait_for("bypass mode"));
    quit(start().wait_for("bypass mode"));

    sandbox.write(".bingo/config.toml", "permissions = { mode = 'bypass', allow = ['fetch'] }");
    let mut tui = start();
    assert!(tui.wait_for("[y/N]").screen().contains("permissions.allow in "));
    quit(tui.submit("n").wait_for("ask mode"));
}

#[test]
fn typing_goes_on_while_the_session_is_slow_to_open() {
    let sandbox = Sandbox::new();
    // The session's opening reads the script, and blocks until someone writes to it.
    let (script, replies) = (sandbox.root.join("slow.json"), r#"[{"text": "Hello."}]"#);
    Command::new("mkfifo").arg(&script).ran().exits(0);
    let model = format!("script/{}", script.display());
    let mut tui = sandbox.pty(sandbox.bingo().args(["--model", &model]), (80, 24));
    tui.wait_for("opening…").submit("early").send("next").wait_for("› next");
    assert!(tui.screen().contains("unsent: early") && sandbox.sessions().is_empty());

    let mut pipe = File::options().write(true).open(&script).unwrap();
    fs::rename(sandbox.write("replies.json", replies), &script).unwrap();
    pipe.write_all(replies.as_bytes()).unwrap();
    drop(pipe);
    tui.wait_for("› early").wait_for("Hello.").wait_for("› next");
}
