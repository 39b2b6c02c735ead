use std::sync::Arc;

use bingo_sdk::testing::FrameWriter;
use bingo_sdk::{
    Body, Code, Event, Input, Intent, Item, ItemStatus, Level, OpenOptions, Origin, Outcome, Scope,
    Selector, Stop, TurnStatus, View,
};
use bingo_surface_print::{Ending, Format, Job, run};
use futures::stream;

use crate::replay::{OURS, Replay};
use crate::{END, end, retry, say, start};

const WAY_ON: &str = "to go on from here, run again with --resume 00000000000000000000000001";

fn job() -> Job {
    Job::new(
        Selector::ById { id: 1.into() },
        OpenOptions::new(Origin::user("test")),
        Some(Input::text("go")),
        Format::Text,
    )
}

async fn print_job(frames: FrameWriter, job: Job) -> (Ending, String, String) {
    let (host, mut stdout, mut stderr) = (Replay::new(frames, true), Vec::new(), Vec::new());
    let ending = run(&host, job, &mut stdout, &mut stderr, stream::empty()).await.unwrap();
    (ending, String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

async fn print(frames: FrameWriter) -> (Ending, String, String) {
    print_job(frames, job()).await
}

fn ack(frames: &mut FrameWriter, outcome: Outcome) {
    frames.event(Event::IntentAck { intent: OURS.into(), outcome });
}

fn turn(reply: &str, status: TurnStatus) -> FrameWriter {
    let mut frames = FrameWriter::default();
    start(&mut frames, 1, OURS);
    say(&mut frames, 1, reply);
    end(&mut frames, 1, status);
    frames
}

#[tokio::test]
async fn a_queued_prompt_takes_its_answer_and_ending_from_its_own_turn() {
    let mut frames = FrameWriter::default();
    start(&mut frames, 1, "earlier");
    ack(&mut frames, Outcome::Queued);
    say(&mut frames, 1, "not ours");
    end(&mut frames, 1, TurnStatus::Interrupted);
    start(&mut frames, 2, OURS);
    say(&mut frames, 2, "ours");
    end(&mut frames, 2, END);

    let stderr = "bingo: the prompt is queued: earlier input runs first\n\
                  bingo: another turn: interrupted\n";
    assert_eq!(print(frames).await, (Ending::Done, "ours\n".into(), stderr.into()));
}

#[tokio::test]
async fn the_answer_is_the_last_round_less_what_a_retry_withdrew() {
    let mut frames = FrameWriter::default();
    start(&mut frames, 1, OURS);
    say(&mut frames, 1, "an earlier round");
    let withdrawn = say(frames.next_round(), 1, "withdrawn");
    retry(&mut frames, 1, &withdrawn);
    say(&mut frames, 1, "one");
    say(&mut frames, 1, "two");
    end(&mut frames, 1, END);

    let stderr = "bingo: retry 1 in 0.5 s: the stream was cut\n";
    assert_eq!(print(frames).await, (Ending::Done, "one\n\ntwo\n".into(), stderr.into()));
}

#[tokio::test]
async fn a_cut_reply_or_a_refusal_is_printed_and_called_that() {
    let cut = format!("bingo: the reply was cut off at the model's length limit\n  {WAY_ON}\n");
    let refused = "bingo: the model refused to answer\n".to_owned();
    for (stop, stderr) in [(Stop::Length, cut), (Stop::Refusal, refused)] {
        let printed = print(turn("so far", TurnStatus::Completed { stop })).await;
        assert_eq!(printed, (Ending::NoAnswer, "so far\n".into(), stderr));
    }
}

#[tokio::test]
async fn a_failed_turn_has_no_answer_and_its_message_is_inert() {
    let (code, message) = (Code::Auth, "bad\x1b[2J key".into());
    let printed = print(turn("partial", TurnStatus::Failed { code, message, http_status: None }));
    let stderr = format!("bingo: error (auth): bad\\u{{1b}}[2J key\n  {WAY_ON}\n");
    assert_eq!(printed.await, (Ending::Failed, String::new(), stderr));
}

#[tokio::test]
async fn a_pipe_gets_the_answer_as_it_came_and_a_terminal_gets_it_inert() {
    let answer = "a\x1b]52;c;x\x07\r\n";
    assert_eq!(print(turn(answer, END)).await.1, answer);
    let shown = print_job(turn(answer, END), Job { terminal: true, ..job() }).await.1;
    assert_eq!(shown, "a\\u{1b}]52;c;x\\u{7}\n");
}

#[tokio::test]
async fn a_command_prints_its_view_and_a_rejection_fails() {
    let mut frames = FrameWriter::default();
    let body = Body::Action { name: "usage".into(), view: View::text("12 tokens"), session: None };
    let item = Item { intent: Some(OURS.into()), ..frames.draft(ItemStatus::Completed, body) };
    ack(frames.event(Event::ItemCompleted { item: Arc::new(item) }), Outcome::Applied);
    assert_eq!(print(frames).await, (Ending::Done, "12 tokens\n".into(), String::new()));

    let mut frames = FrameWriter::default();
    ack(&mut frames, Outcome::Rejected { code: Code::Limit, message: "too long".into() });
    let stderr = "bingo: error (limit): too long\n";
    assert_eq!(print(frames).await, (Ending::Failed, String::new(), stderr.into()));
}

#[tokio::test]
async fn a_lost_session_or_frames_that_end_early_are_a_failure() {
    let mut frames = FrameWriter::default();
    start(&mut frames, 1, OURS);
    let stderr = format!("bingo: error (closed): the session ended before its answer; {WAY_ON}\n");
    assert_eq!(print(frames.clone()).await, (Ending::Failed, String::new(), stderr));

    let text = "the disk is full".into();
    frames.event(Event::Notice { level: Level::Error, code: Code::SessionLost, text });
    let stderr = "bingo: error: the disk is full\n";
    assert_eq!(print(frames).await, (Ending::Failed, String::new(), stderr.into()));
}

#[tokio::test]
async fn a_second_interrupt_leaves_even_while_stdout_is_full() {
    let host = Replay::new(turn(&"x".repeat(1 << 20), END), false);
    let (full, _unread) = tokio::io::duplex(1);
    let interrupts =
        futures::StreamExt::then(stream::iter([(), ()]), |()| tokio::task::yield_now());

    let ending = run(&host, job(), full, tokio::io::sink(), interrupts).await;
    assert_eq!(ending, Ok(Ending::Interrupted));
    assert_eq!(
        host.received(),
        [Intent::Submit(job().input.unwrap()), Intent::Interrupt(Scope::All)]
    );
}

#[tokio::test]
async fn a_lost_sub_agent_is_reported_and_does_not_fail_the_run() {
    let (mut frames, text) = (FrameWriter::default(), "the disk is full".into());
    start(&mut frames, 1, OURS);
    frames.event(Event::Notice { level: Level::Error, code: Code::SessionLost, text });
    frames.frames.last_mut().unwrap().session = 2.into();
    let stderr = "bingo: [agent] error: the disk is full\n".to_owned();
    say(&mut frames, 1, "ours");
    end(&mut frames, 1, END);
    assert_eq!(print(frames).await, (Ending::Done, "ours\n".into(), stderr));
}
