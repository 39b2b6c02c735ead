//! Stored keys, signing in with ChatGPT, and the clouds' credentials.

mod chatgpt;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::json;
use url::Url;

use crate::support::server::{Block, KEY, Server, Wire};
use crate::support::{Ran, Run, Sandbox, program};

pub(crate) const PYTHON: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/vendors-venv/bin/python");

pub(crate) fn credentials(sandbox: &Sandbox) -> PathBuf {
    sandbox.journal_path(1.into()).ancestors().nth(3).unwrap().join("credentials.json")
}

/// The status of a page on this machine, and where it redirects to.
pub(crate) fn browse(url: &Url) -> (u16, String) {
    let mut stream = TcpStream::connect(("127.0.0.1", url.port().unwrap())).unwrap();
    let target = &url[url::Position::BeforePath..];
    write!(
        stream,
        "GET {target} HTTP/1.1\r\nhost: {}\r\nconnection: close\r\n\r\n",
        url.authority()
    )
    .unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let location = response.lines().find_map(|line| line.strip_prefix("location: "));
    (response[9..12].parse().unwrap(), location.unwrap_or_default().into())
}

/// Runs a sign-in. `consent` gives the callback for its page, which is visited with a wrong state
/// and then pasted, as over SSH.
pub(crate) fn sign_in(
    sandbox: &Sandbox,
    arguments: &[&str],
    consent: impl FnOnce(&Url) -> String,
) -> Ran {
    let mut bingo = sandbox.bingo();
    let mut child = bingo
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    let Some(page) = lines.find_map(|line| Url::parse(&line.unwrap()).ok()) else {
        panic!("{:?}", child.wait_with_output())
    };
    let callback = consent(&page);
    assert_eq!(browse(&callback.replace("state=", "state=x").parse().unwrap()).0, 400);
    writeln!(child.stdin.as_mut().unwrap(), " {callback}\r").unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
fn a_stored_key_is_private_masked_and_sent_only_to_its_server() {
    let (sandbox, wire) = (Sandbox::new(), Wire::Anthropic);
    let shows = json!({"command": format!("cat {}", credentials(&sandbox).display())}).to_string();
    let server = Server::start([wire.reply(&[Block::Call("bash", &shows)]), wire.says("Hi.")]);
    let bingo = |url: &str| {
        let mut bingo = sandbox.bingo();
        bingo.env("ANTHROPIC_BASE_URL", url);
        bingo
    };
    for wrong in ["", "two words", "sk-ant-oat01-made-up"] {
        bingo(&server.url).args(["login", "anthropic"]).ran_with(wrong).exits(2);
    }
    assert!(!sandbox.run(&["login", KEY]).exits(2).stderr.contains(KEY));
    bingo(&server.url).args(["login", "Anthropic"]).ran_with(format!("\u{feff}{KEY}\r\n")).exits(0);
    assert_eq!(credentials(&sandbox).metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let ran = bingo(&server.url)
        .args(["-p", "--output-format", "json", "--permission-mode", "bypass", "go"])
        .ran()
        .exits(0);
    assert_eq!(server.requests()[0].headers["x-api-key"], KEY);
    assert!(ran.stdout.contains("secret masked") && !ran.stdout.contains(KEY));

    let other = Server::start([wire.says("Hi.")]);
    let stderr = bingo(&other.url).args(["-p", "-m", wire.model(), "go"]).ran().exits(2).stderr;
    assert!(stderr.contains("the stored one is for") && other.requests().is_empty(), "{stderr}");
    sandbox.run(&["logout", "anthropic"]).exits(0);
    assert!(bingo(&server.url).args(["-p", "go"]).ran().exits(2).stderr.contains("bingo login"));
}

#[test]
#[ignore = "needs the packages of .ci/vendors/requirements.txt in target/vendors-venv"]
fn cloud_requests_are_those_of_the_vendors_own_sdks() {
    let sandbox = Sandbox::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/logins/clouds.py");
    let mut python = Command::new(PYTHON);
    let ran =
        python.arg(script).arg(program()).env_clear().current_dir(&sandbox.project).ran().exits(0);
    assert_eq!(ran.stdout.matches("the same").count(), 8, "{}", ran.stdout);
}
