//! Waiting for the browser to come back from a sign-in.
//!
//! Over SSH it cannot reach this machine, so the user may paste the address that it was sent to.

use std::io::{self, IsTerminal};
use std::pin::pin;
use std::process::{Command, Stdio};
use std::time::Duration;

use bingo_sdk::{Code, Error, Result};
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use url::Url;

use super::{io_failure, say, warn};
use crate::Environment;

const TIME_LIMIT: Duration = Duration::from_secs(600);
const LONGEST_REQUEST: u64 = 16 << 10;
const WRONG: &str = "that address is not from this sign-in, so it is refused";

pub(super) struct Callback {
    listener: TcpListener,
    pub(super) redirect: Url,
}

impl Callback {
    pub(super) async fn listen(port: Option<u16>, path: &str) -> Result<Self> {
        let failed = |error| io_failure("listen for the browser", &error);
        let listener = TcpListener::bind(("127.0.0.1", port.unwrap_or(0))).await.map_err(failed)?;
        let redirect =
            Url::parse(&format!("http://{}{path}", listener.local_addr().map_err(failed)?));
        Ok(Self { listener, redirect: redirect.map_err(io::Error::other).map_err(failed)? })
    }

    /// Sends the user to `url`, and gives the address that comes back with the same `state`.
    pub(super) async fn wait(&self, url: &str, env: &Environment) -> Result<Url> {
        let page = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let state = page.and_then(|url| parameter(&url, "state"));
        let state =
            state.ok_or_else(|| Error::new(Code::Auth, "the server gave no page to sign in at"))?;
        say(&format!(
            "Sign in here:\n\n{url}\n\n\
             If the browser is on another machine, its last page will not load. \
             Paste that page's address here."
        ))?;
        open_browser(url, env);
        let mut pasted = BufReader::new(tokio::io::stdin()).lines();
        let mut visits = FuturesUnordered::new();
        let mut has_input = true;
        let mut deadline = pin!(sleep(TIME_LIMIT));
        let callback = loop {
            tokio::select! {
                Ok((browser, _)) = self.listener.accept() => {
                    visits.push(self.answer(browser, &state));
                }
                Some(visit) = visits.next() => if let Some(callback) = visit {
                    break callback;
                },
                line = pasted.next_line(), if has_input => match line.ok().flatten() {
                    None => has_input = false,
                    Some(line) if line.trim().is_empty() => {}
                    Some(line) => match self.check(line.trim().trim_matches(['"', '\'']), &state) {
                        Some(callback) => break callback,
                        None => warn(WRONG),
                    },
                },
                () = &mut deadline => {
                    let error = Error::new(Code::Auth, "nobody signed in within ten minutes");
                    return Err(error.hint("try again"));
                }
            }
        };
        match parameter(&callback, "error") {
            Some(why) => {
                Err(Error::new(Code::Auth, format!("the sign-in was refused: {why:.200}"))
                    .hint("try again"))
            }
            None => Ok(callback),
        }
    }

    /// Only the query counts, so an address that a browser shows without its scheme will do.
    fn check(&self, address: &str, state: &str) -> Option<Url> {
        let callback = self.redirect.join(&address[address.find('?')?..]).ok()?;
        (parameter(&callback, "state")? == state).then_some(callback)
    }

    async fn answer(&self, mut browser: TcpStream, state: &str) -> Option<Url> {
        let mut head = BufReader::new((&mut browser).take(LONGEST_REQUEST)).lines();
        let Ok(Some(request_line)) = head.next_line().await else { return None };
        let callback = self.check(request_line.split(' ').nth(1)?, state);
        // Closing with some of the request unread would reset the connection.
        while head.next_line().await.is_ok_and(|line| line.is_some_and(|line| !line.is_empty())) {}
        let (status, text) = match callback {
            Some(_) => ("200 OK", "You can close this page, and go back to bingo."),
            None => ("400 Bad Request", WRONG),
        };
        let page = format!(
            "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\n\
             connection: close\r\n\r\n{text}",
            text.len()
        );
        let _ = browser.write_all(page.as_bytes()).await;
        callback
    }
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// The address is printed anyway, so a failure needs no word.
fn open_browser(url: &str, env: &Environment) {
    let is_mac = cfg!(target_os = "macos");
    let has_screen =
        is_mac || ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env.contains_key(*name));
    if has_screen && io::stdin().is_terminal() && !env.contains_key("SSH_CONNECTION") {
        let mut opener = Command::new(if is_mac { "open" } else { "xdg-open" });
        let _ = opener
            .arg(url)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
}
