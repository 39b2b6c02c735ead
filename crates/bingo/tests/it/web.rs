//! Who gets in to `bingo web`. What the page does is tested in a browser.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::cluster::rig::Cluster;
use crate::listen::Listening;
use crate::support::rpc::eventually;
use crate::support::{Sandbox, bash, prompts};

struct Web {
    server: Child,
    address: String,
    link: String,
}

impl Web {
    fn start(mut bingo: Command, arguments: &[&str]) -> Self {
        let mut server = bingo
            .args(arguments)
            .args(["--listen", "0"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let lines = BufReader::new(server.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let printed = Vec::from_iter(lines.take_while(|line| !line.starts_with("The link")));
        assert!(printed.iter().any(|line| line.contains("█▀▀▀▀▀█")), "{printed:?}");
        let (address, link) = printed[0].trim_start_matches("http://").split_once('/').unwrap();
        Self { server, address: address.into(), link: format!("/{link}") }
    }

    /// The whole response.
    fn ask(&self, start: &str, headers: &[&str], body: &str) -> String {
        let host = format!("Host: {}", self.address);
        let host =
            Some(host.as_str()).filter(|_| !headers.iter().any(|it| it.starts_with("Host:")));
        let headers = String::from_iter(
            headers.iter().copied().chain(host).map(|header| format!("{header}\r\n")),
        );
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(
            stream,
            "{start} HTTP/1.1\r\n{headers}Connection: close\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    fn status(&self, start: &str, headers: &[&str]) -> u16 {
        self.ask(start, headers, "")[9..12].parse().unwrap()
    }

    /// The headers with which a signed-in page acts: its cookie, its key and its origin.
    fn sign_in(&self) -> [String; 3] {
        let response = self.ask(&format!("GET {}", self.link), &[], "");
        let after =
            |start| response.split_once(start).unwrap().1.split([';', '\r']).next().unwrap();
        assert!(response.contains("; HttpOnly; SameSite=Lax"), "{response}");
        [
            format!("Cookie: {}", after("set-cookie: ")),
            format!("X-Bingo-Key: {}", after("#key=")),
            format!("Origin: http://{}", self.address),
        ]
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}

#[test]
fn a_link_works_once_and_each_request_needs_the_right_cookie_host_and_origin() {
    for command in [&["web"][..], &["serve", "--web"]] {
        let sandbox = Sandbox::new();
        let web = Web::start(sandbox.bingo(), command);
        assert!(web.address.starts_with("127.0.0.1:"));
        for path in
            ["/", "/new", "/browsers", "/live", "/blob/x", "/s/x", "/login/guess", "/nothing"]
        {
            assert_eq!(web.status(&format!("GET {path}"), &["Cookie: bingo=guess"]), 401, "{path}");
        }
        let [cookie, key, origin] = &web.sign_in();
        assert_eq!(web.status(&format!("GET {}", web.link), &[]), 401);
        assert!(
            web.ask("GET /", &[cookie], "")
                .contains("content-security-policy: default-src 'none'; script-src 'self';")
        );

        for foreign in [
            "Host: rebound.example",
            "Origin: http://127.0.0.1:1",
            "Origin: null",
            "Sec-Fetch-Site: same-site",
        ] {
            assert_eq!(web.status("GET /", &[cookie, foreign]), 403, "{foreign}");
            assert_eq!(
                web.status("GET /live", &[cookie, foreign, "Upgrade: websocket"]),
                403,
                "{foreign}"
            );
        }
        let act = |headers: &[&str]| web.status("POST /browsers/link", headers);
        assert_eq!(
            [
                act(&[cookie, key]),
                act(&[cookie, origin]),
                act(&[key, origin]),
                act(&[cookie, key, origin])
            ],
            [403, 401, 401, 200]
        );
        // The cookie opens nothing of the JSON-RPC.
        assert_eq!(web.status("GET /", &[cookie, origin, "Upgrade: websocket"]), 401);
        assert_eq!(web.status("GET /live", &[cookie, origin, "Upgrade: websocket"]), 401);
        assert_eq!(web.status("GET /", &[cookie, "X-Bingo-Key: guess"]), 401);

        sandbox.run(&["web", "revoke", "all"]).exits(0);
        assert_eq!(web.status("GET /", &[cookie]), 401);
        let link = sandbox.run(&["web", "link"]).exits(0).stdout;
        let path = link.lines().next().unwrap().split_once(&web.address).unwrap().1;
        assert_eq!(web.status(&format!("GET {path}"), &[]), 303);
        assert_eq!(sandbox.run(&["web", "list"]).stdout.lines().count(), 1);
    }
}

#[test]
fn to_look_changes_nothing_and_shows_no_secret_file_and_a_repeated_request_acts_once() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "TOKEN=42hunter\n");

    let command = "cp .en? copy; echo MORE=$((6*7))hunter > .env.local; echo $((6*7))shown > a";
    let replies = json!([{"tools": [bash(command)]}, {"text": "Done."}]);
    let id = sandbox.print(replies, &["--permission-mode", "bypass", "go"]).exits(0).session();
    let stored = sandbox.journal(id);
    let web = Web::start(sandbox.bingo(), &["web"]);
    let [cookie, key, origin] = &web.sign_in();
    let pages = ["", "/changes", "/timeline", "/earlier"]
        .map(|view| web.ask(&format!("GET /s/{id}{view}"), &[cookie, key], ""));
    assert!(
        pages.iter().all(|page| page.starts_with("HTTP/1.1 200") && !page.contains("42hunter"))
    );
    assert!(pages[1].contains("42shown") && pages[1].contains("its content is secret"));
    assert_eq!(sandbox.journal(id), stored);
    // A server on another port of this host is sent the cookie too.
    for path in ["/", "/?q=Done", &format!("/s/{id}"), &format!("/s/{id}/earlier")] {
        assert!(web.ask(&format!("GET {path}"), &[cookie, key], "").contains("Done"));
        assert!(!web.ask(&format!("GET {path}"), &[cookie], "").contains("Done"));
    }

    let request = json!({"intent": "one", "action": "send", "text": "again"}).to_string();
    for _ in 0..2 {
        assert!(
            web.ask(&format!("POST /s/{id}"), &[cookie, key, origin], &request)
                .starts_with("HTTP/1.1 200")
        );
    }
    drop(web);
    assert_eq!(prompts(&sandbox.journal(id)), ["go", "again"]);
}

#[test]
fn without_checkpoints_the_changes_leave_out_secret_files_and_rewound_turns() {
    let sandbox = Sandbox::new();
    let write = |path: &str| {
        let content = format!("in {path}\n");
        json!({"name": "write", "input": {"path": path, "content": content}})
    };
    let flags = ["--permission-mode", "bypass", "--allow", "write(.env)"];
    let replies = json!([{"tools": [write(".env"), write("kept")]}, {"text": "So."}]);
    let id = sandbox.print(replies, &[&flags[..], &["go"]].concat()).exits(0).session();
    sandbox
        .print(json!([{"tools": [write("rewound")]}, {"text": "So."}]), &["-c", "more"])
        .exits(0);
    sandbox.run(&["-p", "-c", "/rewind"]).exits(0);
    assert_eq!(sandbox.read(".env"), "in .env\n");
    std::fs::remove_dir_all(sandbox.bingo_home.join("checkpoints")).unwrap();

    let web = Web::start(sandbox.bingo(), &["web"]);
    let [cookie, key, _] = &web.sign_in();
    let page = web.ask(&format!("GET /s/{id}/changes"), &[cookie, key], "");
    assert_eq!(
        ["in kept", "in .env", "in rewound"].map(|text| page.contains(text)),
        [true, false, false]
    );
}

#[test]
fn a_flag_that_would_stay_with_stored_sessions_is_refused() {
    let ran = Sandbox::new().run(&["web", "--listen", "0", "--allow", "bash(touch *)"]).exits(2);
    assert!(ran.stderr.contains("--set"), "{ran:?}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn on_a_cluster_it_shows_and_answers_the_question_of_another_node() {
    let cluster = Cluster::new(600);
    let model = cluster.sandbox.script(json!([{"tools": [bash("touch made")]}, {"text": "Made."}]));
    let node = Listening::spawn(cluster.bingo().args(["serve", "--listen", "0", "-m", &model]));
    let mut asker = cluster.bingo();
    asker.args([
        "-p",
        "--on-question",
        "wait",
        "--connect",
        &format!("ws://{}", node.address),
        "go",
    ]);
    let mut asker = asker.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();

    let web = Web::start(cluster.bingo(), &["web"]);
    let [cookie, key, origin] = &web.sign_in();
    let page = eventually(|| {
        Some(web.ask("GET /", &[cookie, key], "")).filter(|page| page.contains("Waiting for you"))
    });
    let after = |start| &page.split_once(start).unwrap().1[..26];
    let answer =
        json!({"intent": "yes", "action": "allowOnce", "question": after("id=\"question-")});
    let response = web.ask(
        &format!("POST /s/{}", after("href=\"/s/")),
        &[cookie, key, origin],
        &answer.to_string(),
    );
    assert!(response.starts_with("HTTP/1.1 200"), "{response}");
    assert!(asker.wait().unwrap().success());
    assert_eq!(cluster.sandbox.read("made"), "");
}
