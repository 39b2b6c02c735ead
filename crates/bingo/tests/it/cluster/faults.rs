//! One fault at a time.

use std::time::{Duration, Instant};

use bingo_sdk::{Attachment, Code, Event, Host, Input, Outcome, SessionId, TurnStatus};
use bingo_store::testing::Proxy;
use rustix::process::{Pid, test_kill_process};
use serde_json::json;

use super::rig::{Cluster, Node};
use crate::listen::{turn_end, until};
use crate::support::rpc::eventually;
use crate::support::{bash, fold, prompts};

/// Runs until the file `go` is there.
const WAITS: &str = "echo $$ >pid; until [ -e go ]; do sleep 0.05; done";

fn submit(attachment: &Attachment, text: &str) {
    attachment.session.submit(text.into(), Input::text(text));
}

/// A session in the middle of [`WAITS`], with the input `queued` acknowledged, and that command.
async fn busy(cluster: &Cluster, node: &Node) -> (Attachment, Pid) {
    let mut attachment = node.create(cluster).await;
    submit(&attachment, "first");
    submit(&attachment, "queued");
    let is_queued = |it: &Event| matches!(it, Event::IntentAck { outcome: Outcome::Queued, .. });
    until(&mut attachment, |event| is_queued(event).then_some(())).await;
    let command = pid_in(cluster, "pid");
    catch_up(cluster, &mut attachment).await;
    (attachment, command)
}

fn pid_in(cluster: &Cluster, file: &str) -> Pid {
    let path = cluster.sandbox.project.join(file);
    eventually(|| Pid::from_raw(std::fs::read_to_string(&path).ok()?.trim().parse().ok()?))
}

async fn catch_up(cluster: &Cluster, attachment: &mut Attachment) {
    let stored = cluster.journal(attachment.session.id()).pop().unwrap().seq;
    while attachment.snapshot.seq < stored {
        until(attachment, |_| Some(())).await;
    }
}

fn waiting_node(cluster: &Cluster) -> Node {
    cluster.node(json!([{"tools": [bash(WAITS), bash("touch second")]}, {"text": "Done."}]))
}

/// Reads up to the loss, before which nothing durable may come.
async fn only_the_loss(attachment: &mut Attachment) {
    until(attachment, |event| {
        assert!(!event.is_durable(), "{event:?}");
        matches!(event, Event::Notice { code: Code::SessionLost, .. }).then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_outage_shorter_than_the_lease_is_only_a_pause() {
    let cluster = Cluster::new(60);
    let node = waiting_node(&cluster);
    let (mut attachment, _) = busy(&cluster, &node).await;
    cluster.database.crash();
    submit(&attachment, "meanwhile");
    cluster.sandbox.write("go", "");
    tokio::time::sleep(Duration::from_millis(500)).await;
    cluster.database.restart();
    for _ in 0..3 {
        let status = until(&mut attachment, |event| match event {
            Event::TurnCompleted { status, .. } => Some(status.clone()),
            _ => None,
        });
        assert!(matches!(status.await, TurnStatus::Completed { .. }));
    }
    let journal = cluster.journal(attachment.session.id());
    assert_eq!(prompts(&journal), ["first", "queued", "meanwhile"]);
    assert_eq!(fold(&journal).items, attachment.snapshot.items);
    assert!(cluster.sandbox.project.join("second").exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_long_outage_acknowledges_nothing_stops_the_command_and_keeps_the_queue() {
    let cluster = Cluster::new(3);
    let node = waiting_node(&cluster);
    let (mut attachment, command) = busy(&cluster, &node).await;
    let id = attachment.session.id();
    cluster.database.stop();
    submit(&attachment, "never acknowledged");
    only_the_loss(&mut attachment).await;
    eventually(|| test_kill_process(command).err());
    drop(attachment);

    cluster.database.restart();
    eventually(|| (prompts(&cluster.journal(id)) == ["first", "queued"]).then_some(()));
    assert!(!cluster.sandbox.project.join("second").exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_thawed_node_starts_no_tool_and_publishes_no_durable_frame() {
    let cluster = Cluster::new(3);
    let (frozen, other) = (waiting_node(&cluster), waiting_node(&cluster));
    let (mut stale, _) = busy(&cluster, &frozen).await;
    let id = stale.session.id();
    frozen.freeze();
    submit(&stale, "never acknowledged");
    cluster.sandbox.write("go", "");
    let _held = taken_over(&other, id).await;
    eventually(|| (prompts(&cluster.journal(id)).len() == 2).then_some(()));

    frozen.thaw();
    only_the_loss(&mut stale).await;
    assert_eq!(frozen.stop(), Some(0));
    assert_eq!(prompts(&cluster.journal(id)), ["first", "queued"]);
    assert!(!cluster.sandbox.project.join("second").exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_that_is_cut_off_stops_its_background_commands_and_sub_agents() {
    let cluster = Cluster::new(3);
    let proxy = Proxy::to(&cluster.database);
    let sleeps = |file| format!("echo $$ >{file}; exec sleep 300");
    let model = cluster.sandbox.script(json!([
        {"tools": [
            {"name": "bash", "input": {"command": sleeps("own"), "background": true}},
            {"name": "agent", "input": {"prompt": "nap", "background": true}},
        ]},
        {"text": "Done."},
        {"when": "nap", "tools": [bash(&sleeps("childs"))]},
        {"when": "nap", "text": "Done."},
    ]));
    let node = Node::start(cluster.bingo_on(&proxy.url()), &["--model", &model]);
    let mut attachment = node.create(&cluster).await;
    submit(&attachment, "first");
    turn_end(&mut attachment).await;
    let commands = ["own", "childs"].map(|file| pid_in(&cluster, file));
    catch_up(&cluster, &mut attachment).await;

    proxy.hang();
    only_the_loss(&mut attachment).await;
    for command in commands {
        eventually(|| test_kill_process(command).err());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn opening_a_dead_nodes_sub_agent_takes_over_its_whole_tree() {
    let cluster = Cluster::new(3);
    let replies = json!([
        {"tools": [{"name": "agent", "input": {"prompt": "wait"}}]},
        {"text": "Done."},
        {"when": "wait", "tools": [bash(WAITS)]},
    ]);
    let holder = cluster.node(replies.clone());
    let mut root = holder.create(&cluster).await;
    submit(&root, "first");
    until(&mut root, |event| matches!(event, Event::TurnStarted { .. }).then_some(())).await;
    pid_in(&cluster, "pid");
    let listed = holder.client().await.list().await.unwrap();
    let child = listed.iter().find(|it| it.summary.parent.is_some()).unwrap().summary.id;
    holder.kill();

    let next = cluster.node(replies);
    let _held = taken_over(&next, child).await;
    for id in [root.session.id(), child] {
        let state = fold(&cluster.journal(id));
        assert_eq!((state.seq >> 32, state.turn), (1, None));
    }
    assert_eq!(cluster.database.psql("SELECT count(*) FROM bingo_leases"), "1");
}

/// Opens a session whose holder does not answer, as a client that tries again would.
async fn taken_over(node: &Node, id: SessionId) -> Attachment {
    let start = Instant::now();
    loop {
        match node.open(id).await {
            Ok(attachment) => return attachment,
            Err(error) => assert!(start.elapsed().as_secs() < 90, "{error:?}"),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Prints a figure for docs/reference/speed.md.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn takeover_time_after_a_kill() {
    let cluster = Cluster::new(2);
    let node = || cluster.node(json!([{"text": "Done."}]));
    let mut holder = node();
    let (mut attachment, mut times) = (holder.create(&cluster).await, Vec::new());
    for round in 0..7 {
        let next = node();
        // So that the kills fall at different points between two renewals.
        tokio::time::sleep(Duration::from_millis(round * 100)).await;
        let killed = Instant::now();
        std::mem::replace(&mut holder, next).kill();
        attachment = taken_over(&holder, attachment.session.id()).await;
        submit(&attachment, &format!("round {round}"));
        turn_end(&mut attachment).await;
        times.push(killed.elapsed());
        assert_eq!(attachment.snapshot.seq >> 32, round + 1);
    }
    times.sort();
    println!("kill -9 to the end of a turn on another node, with a lease of 2 s: {times:.2?}");
}
