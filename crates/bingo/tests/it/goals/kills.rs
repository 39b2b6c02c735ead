//! A goal of fifty steps, through a hundred kills, a rate limit and a fallback.

use std::collections::BTreeSet;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use bingo_sdk::Event;
use serde_json::json;

use crate::support::rpc::eventually;
use crate::support::server::{Block, Reply, Server};
use crate::support::{Run, Sandbox, fold};

const STEPS: usize = 50;
const KILLS: usize = 100;

/// Each reply costs a cent.
pub(super) fn priced_reply(block: Block<'_>) -> Reply {
    let delta = match block {
        Block::Call(name, input) => {
            json!({"tool_calls": [{"index": 0, "id": "call", "function": {"name": name, "arguments": input}}]})
        }
        Block::Text(text) | Block::Thought(text) => json!({"content": text}),
    };
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
    Reply::events([
        json!({"choices": [{"delta": delta}]}),
        json!({"choices": [{"finish_reason": "stop"}], "usage": usage}),
    ])
}

pub(super) fn config(server: &Server) -> String {
    format!(
        "[providers.own]\nbase_url = '{}/v1'\nmodels.'*'.price = {{ input = 0, output = 1000 }}\n",
        server.url
    )
}

/// Goes by what the history shows, as a model does, and repeats only a step that did not run.
/// A request for the step `held` gets no answer.
fn model(asked: mpsc::Sender<usize>, held: Arc<AtomicUsize>) -> Server {
    Server::answering(move |number, request| {
        let is_first = request.body["model"] == "first";
        if (20..24).contains(&number) {
            return Reply::error(429, &["retry-after-ms: 20"], json!({"message": "slow down"}));
        } else if (60..90).contains(&number) && is_first {
            return Reply::error(529, &[], json!({"message": "overloaded"}));
        }
        let results =
            request.body["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "tool");
        let step = results.filter(|it| !it["content"].to_string().contains("not run")).count();
        let is_held = step == held.load(Ordering::SeqCst);
        asked.send(step).ok();
        if is_held {
            return Reply::events([]).stalled();
        }
        let command = json!({"command": format!("echo {step} >> ran; sleep 0.02")}).to_string();
        priced_reply(if step < STEPS {
            Block::Call("bash", &command)
        } else {
            Block::Text("All done.")
        })
    })
}

/// `holder` gives the command that takes the session up again.
fn survive(sandbox: &Sandbox, holder: impl Fn(usize) -> Command) {
    let (asked, steps) = mpsc::channel();
    let held = Arc::new(AtomicUsize::new(0));
    let server = model(asked, held.clone());
    let stored =
        std::fs::read_to_string(sandbox.bingo_home.join("config.toml")).unwrap_or_default();
    sandbox.configure(&(stored + "\n" + &config(&server)));
    let quiet =
        |mut command: Command| command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut first = sandbox.bingo();
    first.args([
        "-p",
        "-m",
        "own/first",
        "--fallback-model",
        "own/spare",
        "--permission-mode",
        "bypass",
        "--max-cost",
        "5",
    ]);
    first.args(["--until", "test -e finish", "take fifty steps"]);
    let (mut child, mut dice): (Child, _) = (quiet(first), fastrand::Rng::with_seed(7));
    for kill in 0..KILLS {
        // Two kills to a step: one as its request arrives, and one somewhere after that. The model
        // holds the next step back, since more kills to a step would count as a loop of crashes.
        while steps.recv_timeout(Duration::from_secs(60)).unwrap() < kill / 2 {}
        thread::sleep(Duration::from_millis(kill as u64 % 2 * dice.u64(..25)));
        child.kill().unwrap();
        child.wait().unwrap();
        steps.try_iter().for_each(drop);
        held.store(kill / 2 + 1, Ordering::SeqCst);
        if kill + 1 == KILLS {
            held.store(usize::MAX, Ordering::SeqCst);
            sandbox.write("finish", "");
        }
        child = quiet(holder(kill));
    }
    let journal = || sandbox.run(&["log", "--output-format", "json"]).exits(0).frames();
    eventually(|| (!fold(&journal()).has_unfinished_work()).then_some(()));
    child.kill().unwrap();
    child.wait().unwrap();
    sandbox.bingo().args(["-p", "-c"]).ran().exits(0);

    let (journal, ran) = (journal(), sandbox.read("ran"));
    assert_eq!(ran.lines().count(), BTreeSet::from_iter(ran.lines()).len(), "{ran}");
    let calls = journal.iter().filter_map(|it| {
        it.event.item()?.call().filter(|call| call.output.is_some() && call.origin.is_none())
    });
    assert!(calls.count() >= STEPS);
    let models = Vec::from_iter(journal.iter().filter_map(|it| {
        if let Event::TurnUsage { model, .. } = &it.event { Some(model.as_str()) } else { None }
    }));
    assert_eq!(BTreeSet::from_iter(&models), BTreeSet::from([&"own/first", &"own/spare"]));
    assert_eq!(fold(&journal).summary.usage.micro_dollars, Some(models.len() as u64 * 10_000));
}

fn node(sandbox: &Sandbox) -> Command {
    let mut node = sandbox.bingo();
    node.args(["serve", "--listen", "0"]);
    node
}

#[test]
fn a_goal_ends_through_a_hundred_kills() {
    let sandbox = Sandbox::new();
    survive(&sandbox, |kill| {
        if kill % 2 == 0 {
            return node(&sandbox);
        }
        let mut print = sandbox.bingo();
        print.args(["-p", "-c"]);
        print
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_goal_ends_through_a_hundred_changes_of_node() {
    let (sandbox, database) = (Sandbox::new(), bingo_store::testing::Postgres::start());
    sandbox.configure(&format!("[store]\nurl = {:?}\nlease_s = 0.5\n", database.url()));
    survive(&sandbox, |_| node(&sandbox));
}

#[test]
fn a_budget_is_spent_once_however_often_its_holder_dies() {
    let sandbox = Sandbox::new();
    let server = Server::answering(|number, _| {
        let command = json!({"command": format!("kill -9 $PPID # {number}")}).to_string();
        priced_reply(Block::Call("bash", &command))
    });
    sandbox.configure(&config(&server));
    sandbox
        .run(&[
            "-p",
            "-m",
            "own/first",
            "--permission-mode",
            "bypass",
            "--max-cost",
            "0.07",
            "--until",
            "false",
        ])
        .exits(-1);
    while sandbox.run(&["-p", "-c"]).code == -1 {}
    assert_eq!(
        (server.requests().len(), &super::goal_of(&sandbox)["status"]),
        (7, &json!("outOfBudget"))
    );
}
