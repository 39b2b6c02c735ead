//! Tool calls, gates and questions.

use bingo_sdk::limits::encoded_len;
use bingo_sdk::*;
use insta::assert_snapshot;
use serde_json::json;

use crate::doubles::{KEY, Reply};
use crate::rig::Rig;

#[tokio::test(start_paused = true)]
async fn reads_run_side_by_side_and_changes_run_alone_in_order() {
    let call = |name, id, ms| (name, json!({"id": id, "ms": ms}));
    let calls = [
        call("look", "a", 20),
        call("look", "b", 10),
        call("change", "c", 20),
        call("change", "d", 10),
        call("look", "e", 1),
    ];
    let mut rig = Rig::new([Reply::calls(&calls)]).await;
    rig.run("go").await;
    assert_eq!(rig.script().log.join(" "), "+a +b -b -a +c -c +d -d +e -e");
}

#[tokio::test(start_paused = true)]
async fn a_change_is_on_disk_as_running_before_it_starts() {
    let mut rig = Rig::new([Reply::calls(&[("change", json!({"ms": 1000}))])]).await;
    rig.submit("go");
    rig.pause(10).await;
    assert_eq!(rig.transcript(), "user: go\n[running] change:");
    assert_eq!(rig.store.synced(rig.id()), rig.journal().len());
}

// cut-arguments, no-terminal
#[tokio::test(start_paused = true)]
async fn a_bad_call_is_an_error_result_and_the_turn_goes_on() {
    let reply = Reply::default()
        .call("teleport", "{}")
        .call("change", "[1]")
        .call("change", &format!("{{\"a\":{}{}}}", "[".repeat(64), "]".repeat(64)))
        .call("change", r#"{"gate":"deny"}"#)
        .call("look", r#"{"panic":true}"#)
        .call("change", r#"{"path":"a","content":"x"#)
        .finish(FinishReason::Length);
    let cut_at_once = Reply::default().call("change", "").finish(FinishReason::Length);
    let mut rig = Rig::new([reply, cut_at_once]).await;
    rig.run("go").await;

    assert_snapshot!(rig.transcript(), @r"
    user: go
    [failed] teleport: Unknown tool `teleport`. Use one of these: look, change.
    [failed] change: Not run: the input is not a valid JSON object (invalid type: sequence, expected a map at line 1 column 0). Send it again as one.
    [failed] change: Not run: the input is not a valid JSON object (the JSON is past the nesting limit of 64 levels). Send it again as one.
    [failed] change: Denied, and not run: never
    [failed] look: the tool `look` panicked: out of order
    [failed] change: Not run: the reply hit the output limit before this call's input was complete. Send it again, in smaller pieces.
    [failed] change: Not run: the reply hit the output limit before this call's input was complete. Send it again, in smaller pieces.
    assistant: Done.
    ");
    assert_eq!(rig.script().log, ["+"]);
    let inputs: Vec<_> = rig.view.items.iter().filter_map(|it| Some(&it.call()?.input)).collect();
    assert_eq!(inputs[5], r#"{"path":"a","content":"x"#);
}

#[tokio::test(start_paused = true)]
async fn a_refused_reply_runs_none_of_its_calls() {
    let mut rig =
        Rig::new([Reply::default().call("change", "{}").finish(FinishReason::Refusal)]).await;
    rig.run("go").await;
    assert_eq!(rig.endings(), [TurnStatus::Completed { stop: Stop::Refusal }]);
    assert!(rig.script().log.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_first_fitting_answer_wins_and_its_rules_last() {
    let asking = ("change", json!({"gate": "ask", "say": "ok"}));
    let mut rig = Rig::new([Reply::calls(&[asking.clone(), asking.clone(), asking])]).await;
    rig.run("go").await;
    rig.answer("unfit", Answer::Text { text: "yes".into() });
    rig.answer("first", Answer::Deny { reason: Some("Use git.".into()) });
    rig.answer("late", Answer::AllowOnce);
    rig.settle().await;
    rig.answer("always", Answer::AllowAlways);
    rig.settle().await;

    assert_snapshot!(rig.transcript(), @r#"
    user: go
    [failed] change: Permission was denied, so the call was not run. Use git.
    change: ok
    change: ok
    answered: Deny { reason: Some("Use git.") }
    answered: AllowAlways
    assistant: Done.
    "#);
    let acks = ["unfit", "first", "late"].map(|intent| rig.acks(intent).join(" "));
    assert_eq!(acks, ["invalidInput", "applied", "notFound"]);
    assert_eq!(rig.script().remembered, ["change"]);
    assert_eq!(rig.restart().await.view.config.allow, Some(vec!["change".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_gate_that_hangs_or_panics_asks_under_its_name() {
    for (gate, expected) in [
        ("hang", "the gate `guard` did not answer within 10 s"),
        ("panic", "the gate `guard` panicked: broken"),
    ] {
        let mut rig = Rig::new([Reply::calls(&[("change", json!({"gate": gate}))])]).await;
        rig.run("go").await;
        let Question::Permission { reason, .. } = &rig.view.interactions[0].question else {
            panic!()
        };
        assert_eq!(reason, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_gets_the_answer_to_its_question() {
    let mut rig = Rig::new([Reply::calls(&[("look", json!({"ask": "Which?"}))])]).await;
    rig.run("go").await;
    rig.answer("a", Answer::Text { text: "This".into() });
    rig.settle().await;
    assert!(rig.transcript().contains(r#"look: Text { text: "This" }"#));
}

// orphan-call
#[tokio::test(start_paused = true)]
async fn an_interrupt_gives_every_call_one_result() {
    let calls = [
        ("change", json!({"say": "ok"})),
        ("look", json!({"ms": 9000})),
        ("look", json!({"ms": 9000, "stubborn": true})),
        ("look", json!({"gate": "ask"})),
        ("change", json!({})),
    ];
    let mut rig = Rig::new([Reply::calls(&calls)]).await;
    rig.submit("go");
    rig.pause(100).await;
    rig.session.interrupt("stop".into(), Scope::Head);
    rig.settle().await;

    assert_snapshot!(rig.transcript(), @r"
    user: go
    change: ok
    [interrupted] look: stopped
    [interrupted] look: Interrupted while it was running. Check what it did before a new try.
    [interrupted] look: This call was not run: its turn ended before it started.
    [interrupted] change: This call was not run: its turn ended before it started.
    interrupted: user
    ");
    assert_eq!((rig.endings(), rig.view.interactions), (vec![TurnStatus::Interrupted], vec![]));
}

#[tokio::test(start_paused = true)]
async fn long_output_is_masked_cut_to_its_ends_and_kept_as_a_blob() {
    let input =
        json!({"say": "é\u{1}$KEY\n", "times": 10_000, "tail": format!("is {}", &KEY[..9])});
    let mut rig = Rig::new([Reply::calls(&[("look", input)])]).await;
    rig.run("go").await;

    let output = rig.view.items.iter().find_map(|item| item.call()?.output.clone()).unwrap();
    assert!((8000..=8500).contains(&encoded_len(&output.parts)));
    let whole = "é\u{1}[secret masked by bingo]\n".repeat(10_000);
    assert_eq!(rig.kernel.blob(&output.blob.unwrap()).await.unwrap(), whole.as_bytes());
    let text = Part::plain_text(&output.parts);
    let (head, rest) = text.split_once("\n[... ").unwrap();
    let (omitted, rest) = rest.split_once(' ').unwrap();
    let tail = rest.split_once("...]\n").unwrap().1;
    assert!(whole.starts_with(head) && whole.ends_with(tail));
    assert_eq!(head.len() + omitted.parse::<usize>().unwrap() + tail.len(), whole.len());
    let shown = |event: &Event| matches!(event, Event::ItemDelta { data, .. } if data == "is ");
    assert!(rig.events().any(shown));
}

#[tokio::test(start_paused = true)]
async fn wherever_a_crash_cuts_an_answer_for_the_session_its_ack_implies_its_rule() {
    for frames in 1..=4 {
        let mut rig = Rig::new([Reply::calls(&[("change", json!({"gate": "ask"}))])]).await;
        rig.run("go").await;
        let before = rig.journal().len();
        rig.answer("yes", Answer::AllowSession);
        rig.settle().await;
        let rig = rig.restart_with(before + frames).await;
        let is_ack = |frame: &Frame| matches!(&frame.event, Event::IntentAck { intent, .. } if intent.as_str() == "yes");
        assert_eq!(rig.journal().iter().any(is_ack), frames > 1);
        assert_eq!(rig.view.config.allow, Some(vec!["change".into()]));
    }
}
