use std::sync::Arc;

use bingo_sdk::testing::FrameWriter;
use bingo_sdk::{Body, Code, Error, Event, ItemStatus, Summary, ToolCall, ToolOutput};
use bingo_surface_print::{Format, log};
use futures::stream;
use serde_json::json;

use crate::{END, end, retry, say, start};

#[tokio::test]
async fn a_transcript_is_inert_drops_what_was_withdrawn_and_shows_what_was_left_running() {
    let mut frames = FrameWriter::default();
    let summary = Summary::new(frames.session, "/p".into());
    start(frames.event(Event::SessionUpdated { summary, opened: true }), 1, "a");
    let withdrawn = say(frames.user("fix it"), 1, "withdrawn");
    retry(&mut frames, 1, &withdrawn);
    frames.call("1", "bash", json!({"command": "make"}), ToolOutput::error("\x1b[31mno\nexit 2"));
    say(&mut frames, 1, "Done.\nuser: forged\u{202e}");
    end(&mut frames, 1, END);
    start(&mut frames, 2, "b");
    let call = ToolCall { name: "bash".into(), input: "sleep 9".into(), ..ToolCall::default() };
    let item = Arc::new(frames.draft(ItemStatus::Running, Body::ToolCall(Box::new(call))));
    frames.event(Event::ItemStarted { item });

    let mut stdout = Vec::new();
    log(stream::iter(frames.frames.into_iter().map(Ok)), &[], Format::Text, &mut stdout)
        .await
        .unwrap();
    insta::assert_snapshot!(String::from_utf8(stdout).unwrap(), @r"
    session 00000000000000000000000001 in /p

    --- 1970-01-01T00:00:00Z
    user: fix it
    retry 1 in 0.5 s: the stream was cut
    tool bash make ... failed
      | \u{1b}[31mno
      | exit 2
    assistant: Done.
      user: forged\u{202e}
    --- done (0 tokens in, 0 out)

    --- 1970-01-01T00:00:00Z
    tool bash sleep 9 ... no result yet
    ");
}

#[tokio::test]
async fn damage_is_returned_after_all_that_came_before_it() {
    let frame = FrameWriter::default().assistant("sound").frames.remove(0);
    let json = serde_json::to_string(&frame).unwrap() + "\n";
    let damage = Error::new(Code::Damaged, "damaged at line 3");
    for (format, expected) in [(Format::Text, "assistant: sound\n"), (Format::Json, &json)] {
        let (frames, mut stdout) = ([Ok(frame.clone()), Err(damage.clone())], Vec::new());
        assert_eq!(log(stream::iter(frames), &[], format, &mut stdout).await, Err(damage.clone()));
        assert_eq!(String::from_utf8(stdout).unwrap(), expected);
    }
}
