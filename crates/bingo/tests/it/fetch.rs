//! `fetch` through the binary, against a site on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use bingo_sdk::Event;
use serde_json::{Value, json};

use crate::agents::results;
use crate::files::side_by_side;
use crate::support::Sandbox;
use crate::support::rpc::Rpc;

struct Site {
    url: String,
    /// The paths that were asked for.
    asked: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// `/docs/go?PLACE` redirects to PLACE, and every other path gives `html`.
    fn serving(html: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let asked = Arc::<Mutex<Vec<String>>>::default();
        let log = asked.clone();
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
                    continue;
                };
                log.lock().unwrap().push(path.into());
                let (status, body) = match path.strip_prefix("/docs/go?") {
                    Some(place) => (format!("302 Found\r\nLocation: {place}"), ""),
                    None => ("200 OK\r\nContent-Type: text/html".into(), &*html),
                };
                write!(client, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{body}").ok();
            }
        });
        Self { url, asked }
    }

    fn fetch(&self, path: &str) -> Value {
        json!({"name": "fetch", "input": {"url": format!("{}{path}", self.url)}})
    }

    /// What the model is told when it is redirected to `place`.
    fn redirected(&self, sandbox: &Sandbox, place: &str, flags: &[&str]) -> String {
        let call = self.fetch(&format!("/docs/go?{place}"));
        let replies = json!([{"tools": [call]}, {"text": "Done."}]);
        sandbox.print(replies, &[flags, &["Go"]].concat()).exits(0).results().remove(0).1
    }

    fn was_only_redirecting(&self) -> bool {
        self.asked.lock().unwrap().iter().all(|path| path.starts_with("/docs/go?"))
    }
}

const STOPPED: &str = "That redirects to an address that this call may not reach: ";

#[test]
fn a_deny_rule_holds_on_every_hop_however_the_address_is_spelt() {
    let (sandbox, site) = (Sandbox::new(), Site::serving("<p>Here".into()));
    let deny = format!("fetch({}/private/)", site.url);
    let flags = ["--permission-mode", "bypass", "--deny", &deny];
    for place in ["/private/a", "/docs/go?../private/a", "/%70rivate/a", "/.//private%2Fa"] {
        let told = site.redirected(&sandbox, place, &flags);
        assert!(told.starts_with(STOPPED), "{place}: {told}");
    }
    assert!(site.was_only_redirecting());
    assert!(site.redirected(&sandbox, "/open", &flags).ends_with("/open]\nHere"));
}

#[test]
fn an_allow_rule_covers_only_the_hops_that_it_names() {
    let (sandbox, site) = (Sandbox::new(), Site::serving("<p>Here".into()));
    let flags = ["--allow", &format!("fetch({}/docs/)", site.url)];
    assert!(site.redirected(&sandbox, "/admin", &flags).starts_with(STOPPED));
    assert!(site.was_only_redirecting());
    assert!(site.redirected(&sandbox, "/docs/new", &flags).ends_with("/docs/new]\nHere"));
}

#[test]
fn the_question_of_a_users_rule_holds_on_a_later_hop() {
    let (sandbox, site) = (Sandbox::new(), Site::serving("<p>Here".into()));
    let rule = r#"on "tool.before" { if !fact.input.url.contains("/docs/") { ask("sure?") } }"#;
    sandbox.write(sandbox.bingo_home.join("rules/wary.rhai"), rule);
    let flags = ["--permission-mode", "bypass"];
    assert!(site.redirected(&sandbox, "/admin", &flags).starts_with(STOPPED));
    assert!(site.was_only_redirecting());
    assert!(site.redirected(&sandbox, "/docs/new", &flags).ends_with("/docs/new]\nHere"));
}

#[test]
fn an_answer_covers_a_redirect_within_the_server() {
    let (sandbox, site) = (Sandbox::new(), Site::serving("<p>Here".into()));
    let replies = json!([{"tools": [site.fetch("/docs/go?/new")]}, {"text": "Done."}]);
    let mut rpc = Rpc::start(&sandbox, replies, &[]);
    let session = rpc.create(&sandbox);
    rpc.submit(session, "Go");
    let id = rpc.until(|event| match event {
        Event::InteractionOpened { interaction } => Some(interaction.id),
        _ => None,
    });
    let answer = json!({
        "session": session, "intent": id, "interaction": id,
        "answer": {"kind": "allowOnce"}, "activation": "pointer",
    });
    rpc.call("session/answer", answer);
    rpc.turn_end();
    assert_eq!(results(&sandbox, session), [(false, format!("[From {}/new]\nHere", site.url))]);
}

#[test]
fn html_that_reopens_180_tags_a_million_times_fits_in_memory() {
    let unclosed = String::from_iter((0..180).map(|number| format!("<b id={number}>")));
    let as_html =
        "[The page is too large or too deep to convert, so this is its HTML.]\n<p><b id=0>";
    for (paragraphs, fetches, start) in
        [(1_000_000, 10, as_html), (10_000_000, 1, "The response is past the limit of 8 MiB.")]
    {
        let site = Site::serving(format!("<p>{unclosed}{}", "<p>y".repeat(paragraphs)));
        let sandbox = Sandbox::new();
        sandbox.configure("tools.fetch_timeout_s = 600");
        let calls = (0..fetches).map(|number| site.fetch(&format!("/{number}")));
        let results = side_by_side(&sandbox, calls.collect()).results();
        assert_eq!(results.len(), fetches);
        for (_, text) in results {
            assert!(text.starts_with(start), "{text:.200}");
        }
    }
}
