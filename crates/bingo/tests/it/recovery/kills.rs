//! `kill -9` at 200 moments. The seed picks each moment; the scheduler moves it by a little.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::Duration;

use bingo_sdk::{Body, Event, Frame, ItemStatus, Outcome, Part, SessionId, SessionState};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{answer, bash, prompts};
use crate::support::rpc::Rpc;
use crate::support::{Sandbox, fold};

const SESSIONS: u64 = 20;
const KILLS_EACH: usize = 10;

/// A kill comes shortly after the first or second event that one of these picks.
const MOMENTS: [fn(&Event) -> bool; 8] = [
    |_| true,
    |event| matches!(event, Event::ItemDelta { .. }),
    |event| matches!(event, Event::QueueChanged { .. }),
    |event| matches!(event, Event::InteractionOpened { .. }),
    |event| matches!(event, Event::ItemUpdated { item } if item.status == ItemStatus::Running),
    |event| matches!(event, Event::ItemCompleted { item } if item.call().is_some()),
    |event| event.item().is_some_and(|item| matches!(item.body, Body::Compaction { .. })),
    |event| matches!(event, Event::TurnCompleted { .. }),
];

#[test]
fn two_hundred_kills_lose_nothing_and_repeat_nothing() {
    let lane = |first| {
        let seeds = (first..SESSIONS).step_by(2);
        let named = |seed| thread::Builder::new().name(format!("seed {seed}"));
        let run = |seed| named(seed).spawn(move || one_session(seed)).unwrap().join().unwrap();
        seeds.flat_map(run).collect::<Vec<_>>()
    };
    let lanes = [0, 1].map(|first| thread::spawn(move || lane(first)));
    let mut cut = BTreeMap::new();
    for what in lanes.into_iter().flat_map(|lane| lane.join().unwrap()) {
        *cut.entry(what).or_insert(0) += 1;
    }
    println!("what the kills cut short: {cut:?}");
    for what in ["streaming", "command", "question", "queue", "compaction"] {
        assert!(cut.contains_key(what), "no kill met a {what}: {cut:?}");
    }
}

/// Gives what each kill cut short.
fn one_session(seed: u64) -> Vec<&'static str> {
    let (sandbox, mut rng) = (Sandbox::new(), Rng::with_seed(seed));
    sandbox.write("ran", "");
    let session = sandbox.print(json!([{"text": "Hello."}]), &["start"]).exits(0).session();
    let mut client = Client { session, sent: Vec::new(), seen: Vec::new() };
    let mut cut = Vec::new();
    for life in 0..KILLS_EACH {
        let mut rpc = Rpc::start(&sandbox, replies(life, &mut rng), &[]);
        client.reconnect(&mut rpc, &mut rng);
        for _ in 0..rng.usize(..3) {
            client.submit(&mut rpc, rng.u8(..3) == 0);
        }
        let (moment, mut skip) = (rng.choice(MOMENTS).unwrap(), rng.usize(..2));
        client.work_until(&mut rpc, |event| moment(event) && std::mem::take(&mut skip) == 0);
        thread::sleep(Duration::from_micros(rng.u64(..3000) >> rng.u8(..6)));
        rpc.kill();
        client.seen.append(&mut rpc.frames);
        let stored = sandbox.run(&["log", "--output-format", "json"]).exits(0).frames();
        cut.extend(under_way(&fold(&stored)));
    }
    let mut rpc = Rpc::start(&sandbox, json!([{"text": "Caught up."}]), &[]);
    client.reconnect(&mut rpc, &mut rng);
    client.work_until(&mut rpc, |_| false);
    assert_eq!(rpc.close_stdin().exit_code(), Some(0));
    client.seen.append(&mut rpc.frames);

    let journal = sandbox.journal(session);
    check_frames(&client.seen, &journal);
    check_endings(&journal);
    check_commands(&journal, &sandbox.read("ran"));
    check_input(&client.sent, &journal);
    cut
}

/// No command is in two replies. Any reply will do as a summary, and a full window calls for one.
fn replies(life: usize, rng: &mut Rng) -> Value {
    let reply = |place: usize| {
        let call = |n| bash(&format!("echo {life}.{place}.{n} >>ran; sleep 0.005"));
        let calls = if place == 11 { 0 } else { rng.usize(..3) };
        let input = if place < 11 && rng.u8(..3) == 0 { 190_000 } else { 5_000 };
        json!({
            "text": format!("Reply {place} of life {life}."), "chunks": 4, "delay_ms": 2,
            "tools": (0..calls).map(call).collect::<Vec<_>>(), "usage": {"input": input},
        })
    };
    (0..12).map(reply).collect()
}

/// One client that outlives every server.
struct Client {
    session: SessionId,
    /// Each input's text, which is also its intent.
    sent: Vec<String>,
    seen: Vec<Frame>,
}

impl Client {
    /// Sends again what was never acknowledged, and a little of what was.
    fn reconnect(&self, rpc: &mut Rpc, rng: &mut Rng) {
        for waiting in rpc.reopen(self.session).interactions {
            answer(rpc, self.session, &waiting, "allowOnce");
        }
        let acks = self.seen.iter().filter_map(|frame| match &frame.event {
            Event::IntentAck { intent, .. } => Some(intent.as_str()),
            _ => None,
        });
        let acked: BTreeSet<_> = acks.collect();
        let mut dice = rng.fork();
        for text in self.sent.iter().filter(|it| !acked.contains(it.as_str()) || dice.u8(..8) == 0)
        {
            self.send(rpc, text);
        }
    }

    fn submit(&mut self, rpc: &mut Rpc, steer: bool) -> String {
        let text = format!("{} {}", if steer { "steer" } else { "prompt" }, self.sent.len());
        self.send(rpc, &text);
        self.sent.push(text.clone());
        text
    }

    fn send(&self, rpc: &mut Rpc, text: &str) {
        let input = json!({"kind": "text", "text": text, "steer": text.starts_with("steer")});
        rpc.send(
            "session/submit",
            json!({"session": self.session, "intent": text, "input": input}),
        );
    }

    /// Submits a last prompt, and allows every call until the moment or the end of that prompt.
    fn work_until(&mut self, rpc: &mut Rpc, mut is_the_moment: impl FnMut(&Event) -> bool) {
        let (last, mut last_turn) = (self.submit(rpc, false), None);
        loop {
            match rpc.until(Some) {
                event if is_the_moment(&event) => return,
                Event::InteractionOpened { interaction } => {
                    answer(rpc, self.session, &interaction, "allowOnce");
                }
                Event::IntentAck { intent, outcome: Outcome::TurnStarted { turn } } => {
                    last_turn = last_turn.or((intent.as_str() == last).then_some(turn));
                }
                Event::TurnCompleted { turn, .. } if last_turn == Some(turn) => return,
                _ => {}
            }
        }
    }
}

fn under_way(state: &SessionState) -> Vec<&'static str> {
    let running = state.items.iter().filter(|item| item.status == ItemStatus::Running);
    let running = running.map(|item| match item.body {
        Body::ToolCall(_) => "command",
        Body::Compaction { .. } => "compaction",
        _ => "streaming",
    });
    let question = state.interactions.first().map(|_| "question");
    running.chain(question).chain(state.queue.first().map(|_| "queue")).collect()
}

/// Every durable frame that was seen is stored, and no `seq` means two things.
fn check_frames(seen: &[Frame], journal: &[Frame]) {
    assert!(seen.is_sorted_by(|a, b| a.seq < b.seq), "a seq was used again");
    assert!(journal.is_sorted_by(|a, b| a.seq < b.seq));
    for frame in seen {
        let place = journal.binary_search_by_key(&frame.seq, |stored| stored.seq);
        let stored = place.ok().map(|place| &journal[place]);
        assert_eq!(stored, frame.event.is_durable().then_some(frame));
    }
}

/// Each turn, item and question ends exactly once.
fn check_endings(journal: &[Frame]) {
    let mut endings = BTreeMap::new();
    for frame in journal {
        let (id, ends) = match &frame.event {
            Event::TurnStarted { turn, .. } => (turn.to_string(), 0),
            Event::TurnCompleted { turn, .. } => (turn.to_string(), 1),
            Event::ItemStarted { item } => (item.id.to_string(), 0),
            Event::ItemCompleted { item } => (item.id.to_string(), 1),
            Event::InteractionOpened { interaction } => (interaction.id.to_string(), 0),
            Event::InteractionResolved { id, .. } | Event::InteractionCancelled { id, .. } => {
                (id.to_string(), 1)
            }
            _ => continue,
        };
        *endings.entry(id).or_insert(0) += ends;
    }
    endings.retain(|_, count| *count != 1);
    assert_eq!(endings, BTreeMap::new());
}

/// Each call's result agrees with what its command left in the file `ran`.
fn check_commands(journal: &[Frame], ran: &str) {
    let mut accounted_for = 0;
    for frame in journal {
        let Event::ItemCompleted { item } = &frame.event else { continue };
        let Some(call) = item.call() else { continue };
        let output = call.output.as_ref().expect("a call has no result");
        let told = Part::plain_text(&output.parts);
        let mark = call.input["command"].as_str().and_then(|command| command.split(' ').nth(1));
        let runs = ran.lines().filter(|line| Some(*line) == mark).count();
        let allowed = match output.is_error {
            false => 1..=1,
            true if told.contains("outcome unknown") => 0..=1,
            true => 0..=0,
        };
        assert!(allowed.contains(&runs), "{mark:?} ran {runs} times, and was told: {told}");
        accounted_for += runs;
    }
    assert_eq!(accounted_for, ran.lines().count(), "a command ran unrecorded");
}

/// Each input entered the history once. Only steering overtakes.
fn check_input(sent: &[String], journal: &[Frame]) {
    let taken = prompts(journal);
    for kind in ["prompt", "steer"] {
        let of_kind = |text: &&String| text.starts_with(kind);
        let taken: Vec<_> = taken.iter().filter(of_kind).collect();
        assert_eq!(taken, sent.iter().filter(of_kind).collect::<Vec<_>>());
    }
    assert_eq!(fold(journal).queue, []);
}
