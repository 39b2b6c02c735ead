use bingo_sdk::testing::FrameWriter;
use bingo_sdk::{
    Activation, Answer, DeltaKind, Effect, InterruptReason, Objection, Outcome, Parent, Part,
    Receipt, Summary, ToolCall, ToolOutput, TreeState, TurnStatus, Usage, View,
};
use serde_json::{Value, json};

use super::*;
use crate::render::{self, Detail, shown};

const WIDTH: u16 = 40;

/// A client that prints after every frame.
struct Client {
    writer: FrameWriter,
    tree: TreeState,
    transcript: Transcript,
    scrollback: Lines,
}

impl Client {
    fn new() -> Self {
        let writer = FrameWriter::default();
        let mut state = SessionState::new(writer.session);
        state.summary.model = Some("mock/model".into());
        Self {
            writer,
            tree: TreeState::new(state),
            transcript: Transcript::new(),
            scrollback: Vec::new(),
        }
    }

    fn event(&mut self, event: Event) {
        let frame = self.writer.event(event).frames.last().unwrap();
        self.tree.apply(frame);
        self.transcript.apply(frame);
        self.scrollback.extend(self.transcript.take_finished(self.tree.root(), WIDTH));
    }

    fn start(&mut self, body: Body) -> Item {
        let item = self.writer.draft(ItemStatus::Running, body);
        self.event(Event::ItemStarted { item: item.clone().into() });
        item
    }

    fn complete(&mut self, item: Item, body: Body) {
        let item = Item { status: ItemStatus::Completed, body, ..item };
        self.event(Event::ItemCompleted { item: item.into() });
    }

    fn add(&mut self, body: Body) {
        self.complete(self.writer.draft(ItemStatus::Completed, body.clone()), body);
    }

    fn delta(&mut self, item: &Item, kind: DeltaKind, offset: usize, data: &str) {
        self.event(Event::ItemDelta { item: item.id, kind, offset, data: data.into() });
    }

    fn live(&self, rows: usize) -> String {
        shown(&self.transcript.live(&self.tree, self.writer.session, WIDTH, rows))
    }

    fn printed(&self) -> String {
        shown(&self.scrollback)
    }
}

fn said(origin: Origin, text: &str) -> Body {
    Body::User { parts: vec![Part::text(text)], origin }
}

fn reply(text: &str) -> Body {
    Body::Assistant { text: text.into() }
}

fn tool(name: &str, input: Value, output: Option<ToolOutput>) -> ToolCall {
    let label = input["command"]
        .as_str()
        .map(|line| bingo_sdk::Label::new(bingo_sdk::CallKind::Execute, line));
    ToolCall { name: name.into(), input, label, output, ..ToolCall::default() }
}

fn called(call: ToolCall) -> Body {
    Body::ToolCall(call.into())
}

fn bash(command: &str, output: Option<&str>) -> Body {
    called(tool("bash", json!({"command": command}), output.map(ToolOutput::text)))
}

fn action(name: &str) -> Body {
    Body::Action { name: name.into(), view: View::text("Done."), session: None }
}

fn busy_session() -> Client {
    let mut client = Client::new();
    client.add(said(Origin::System { name: "date".into() }, "It is Monday."));
    client.add(said(Origin::user("tui"), "Mend the parser, and then run all of the tests"));
    client.add(Body::Reasoning { text: "**Finding the bug**\n\nIt is in a.rs.".into() });
    for path in ["a.rs", "b.rs"] {
        let read = tool("read", json!({"path": path}), Some(ToolOutput::text("1\n2\n3")));
        client.add(called(ToolCall { effects: vec![Effect::Read { path: path.into() }], ..read }));
    }
    let view = Some(View::Diff { text: "--- a.rs\n+++ a.rs\n@@ -1 +1 @@\n-old\n+new\n".into() });
    let edited = ToolOutput { view, ..ToolOutput::text("Edited.") };
    client.add(called(tool("edit", json!({"path": "a.rs", "old_string": "old"}), Some(edited))));
    let output =
        ToolOutput::error("1\n2\n3\n4\n\x1b[1;31mred\x1b[0m\n5%\r99%\n\x1b[2J\nExit code 1.");
    let test =
        tool("bash", json!({"command": "cargo test --workspace --all-features"}), Some(output));
    client.add(called(ToolCall { duration_ms: Some(2345), ..test }));
    let objections = vec![Objection {
        gate: "tidy".into(),
        denies: true,
        reason: "Not yet.".into(),
        remedies: Vec::new(),
    }];
    let push = tool("bash", json!({"command": "git push"}), Some(ToolOutput::error("Not yet.")));
    client.add(called(ToolCall { objections, ..push }));
    client.add(said(Origin::Proactive { name: "verify".into(), cause: None }, "Run the tests."));
    client.add(reply("It is **mended**."));
    client.add(Body::Interruption { reason: InterruptReason::User });
    let status = TurnStatus::Failed {
        code: Code::RateLimit,
        message: "too many requests".into(),
        http_status: None,
    };
    client.event(Event::TurnCompleted { turn: 1.into(), usage: Usage::default(), status });
    client
}

#[test]
fn a_turn_is_printed_compactly() {
    insta::assert_snapshot!(busy_session().printed(), @r#"
    › Mend the parser, and then run all of
      the tests

    ∴ Thought: Finding the bug

    ● read a.rs · 3 lines
    ● read b.rs · 3 lines
    ● edit a.rs · +1 -1
    @@ -1 +1 @@
    -old
    +new

    ● bash cargo test --wor… · failed · 2.3s
      └ … +4 lines (Ctrl-O)
        red
        99%
        \u{1b}[2J
        Exit code 1.

    ● bash git push · denied
      └ rule tidy denied it: Not yet.

    ◆ rule verify told the model
      └ Run the tests.

    It is mended.

    ■ Interrupted

    ✗ too many requests
      Send a message to try again, or pick
      another /model.
    "#);
}

#[test]
fn full_detail_leaves_nothing_out_and_no_width_is_too_narrow() {
    let client = busy_session();
    let all = |detail, width| -> String {
        let items = client.tree.root().items.iter();
        items.map(|item| shown(&render::item(item, detail, width))).collect()
    };
    let full = all(Detail::Full, WIDTH);
    assert!(
        ["It is in a.rs.", "1\n2\n3\n4\nred", "--all-features"].iter().all(|it| full.contains(it)),
        "{full}"
    );
    for width in 0..8 {
        assert!(!(all(Detail::Compact, width) + &all(Detail::Full, width)).contains('\x1b'));
    }
}

#[test]
fn a_healed_reply_prints_nothing_twice() {
    let mut client = Client::new();
    let item = client.start(reply(""));
    client.delta(&item, DeltaKind::Text, 0, "one\ntwo\nthr");
    assert_eq!((&*client.printed(), &*client.live(9)), ("one\n", "two\nthr\n"));
    assert_eq!(client.live(1), "thr\n");
    client.delta(&item, DeltaKind::Text, 0, "one\ntwo\nthree\nfo");
    client.complete(item, reply("one\ntwo\nthree\nfour"));
    assert_eq!((&*client.printed(), &*client.live(9)), ("one\ntwo\nthree\nfour\n", ""));
}

#[test]
fn a_retry_says_so_only_when_it_withdraws_what_was_printed() {
    for (text, is_withdrawn) in [("Hel", false), ("a\nb\nHel", true)] {
        let mut client = Client::new();
        let item = client.start(reply(text));
        let (dropped, reason) = (vec![item.id], "stalled".into());
        client.event(Event::TurnRetrying {
            turn: 1.into(),
            attempt: 1,
            delay_ms: 500,
            dropped,
            reason,
        });
        client.add(reply("Hello"));
        let printed = client.printed();
        assert_eq!(printed.contains("withdrawn"), is_withdrawn, "{printed}");
        assert_eq!(printed.matches("Hel").count(), 1, "{printed}");
    }
}

#[test]
fn calls_keep_their_order_and_their_receipts_while_a_command_answers_at_once() {
    let mut client = Client::new();
    let (slow, quick) = (client.start(bash("slow", None)), client.start(bash("quick", None)));
    client.add(Body::PermissionReceipt(Receipt {
        interaction: 1.into(),
        item: slow.id,
        answer: Answer::AllowSession,
        by: Origin::user("tui"),
        activation: Activation::Keyboard,
    }));
    client.complete(quick, bash("quick", Some("")));
    client.delta(&slow, DeltaKind::Tail, 0, "working\n");
    client.add(action("usage"));
    assert_eq!(client.printed(), "› /usage\n  └ Done.\n");
    assert!(client.live(20).starts_with("\n● bash slow · running\n  └ working\n"));
    client.scrollback.clear();
    client.complete(slow, bash("slow", Some("")));
    assert_eq!(client.printed(), "\n● bash slow\n  └ Allowed for this session\n\n● bash quick\n");
}

#[test]
fn a_running_call_shows_what_its_child_does() {
    let mut client = Client::new();
    let call = client.start(called(tool("agent", json!({"prompt": "Look"}), None)));
    let mut child = FrameWriter::default();
    child.session = 2.into();
    let parent = Some(Parent { session: client.writer.session, item: call.id });
    let summary = Summary { parent, ..Summary::new(child.session, "/".into()) };
    child.event(Event::SessionUpdated { summary, opened: true });
    child.event(Event::TurnStarted {
        turn: 1.into(),
        inputs: Vec::new(),
        origin: Origin::user("tui"),
    });
    child.call("1", "grep", json!({"pattern": "todo"}), ToolOutput::text(""));
    child.frames.iter().for_each(|frame| client.tree.apply(frame));
    assert_eq!(client.live(9), "● agent Look · running\n  └ grep todo\n");
}

#[test]
fn a_withdrawal_prints_nothing_but_a_rejection_does() {
    let mut client = Client::new();
    let intent = IntentId::from("key");
    for code in [Code::Withdrawn, Code::Limit] {
        let outcome = Outcome::Rejected { message: code.to_string(), code };
        client.event(Event::IntentAck { intent: intent.clone(), outcome });
    }
    assert_eq!(client.printed(), "✗ limit\n");
}

#[test]
fn a_replay_shows_the_last_turns_and_a_room_names_its_speakers() {
    let mut client = Client::new();
    (1..=5).for_each(|turn| client.add(said(Origin::user("ann"), &turn.to_string())));
    client.add(said(Origin::Agent { name: "bob".into() }, "Hi"));
    let mut room = client.tree.root().clone();
    room.summary.model = None;
    let mut transcript = Transcript::new();
    transcript.replay(&room);
    assert_eq!(
        shown(&transcript.take_finished(&room, 60)),
        "· Earlier turns are left out. Ctrl-O shows more.\n\n› ann: 3\n\n› ann: 4\n\n› ann: 5\n\n◆ bob\nHi\n"
    );
}
