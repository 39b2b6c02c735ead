//! Quitting the terminal UI while other processes follow a turn that runs here.

use std::future::pending;
use std::time::Duration;

use bingo_sdk::Host;
use futures::StreamExt;
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

use super::{say, signals};

/// Sessions with nothing to wait for have closed by then.
const MOMENT: Duration = Duration::from_millis(250);
const QUESTION: &str = "
Other clients are attached, and a turn is running here.
Wait for it, or interrupt it? Either way they keep the session. [W/i]";

/// Returns once the sessions are handed over, or the user will not wait for that.
pub(super) async fn hand_over(host: &dyn Host, signals: signals::Signals) {
    tokio::select! {
        () = host.hand_over() => {}
        () = impatience() => {}
        _ = signals.into_future() => {}
    }
}

async fn impatience() {
    tokio::time::sleep(MOMENT).await;
    let _ = say(QUESTION);
    let mut answer = String::new();
    let _ = BufReader::new(stdin()).read_line(&mut answer).await;
    if !matches!(answer.trim().to_lowercase().as_str(), "i" | "interrupt") {
        let _ = say("Waiting for the turn. Ctrl-C interrupts it.");
        pending().await
    }
}
