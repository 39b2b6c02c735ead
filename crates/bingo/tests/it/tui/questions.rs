//! Permissions, `ask`, plans and the actions of views.

use std::path::Path;
use std::time::Duration;

use bingo_sdk::{Activation, Answer, Event, Mode, Selector};
use bingo_surface_tui::Launch;
use futures::{StreamExt, stream};
use serde_json::json;

use super::{ASKED, armed, bash, prompts, quit, state};
use crate::support::Sandbox;
use crate::support::pty::key::{DOWN, ENTER, ESCAPE, TAB, ctrl};
use crate::support::rpc::eventually;

#[test]
fn a_permission_rings_shows_its_command_and_runs_it_once_allowed() {
    let sandbox = Sandbox::new();
    let replies = json!([{"tools": [bash("touch made")]}, {"text": "Done."}]);
    let mut tui = sandbox.tui(replies, &["go"]);
    insta::assert_snapshot!(tui.wait_for(ASKED).wait_for_raw("\x07").masked(), @r"
    bingo 0.2.0 · [root]/project

    › go

    ● bash touch made · waiting

    Run this command?
      touch made

    › 1. Allow once
      2. Allow for this session
      3. Allow always in this project
      4. Deny, and say why

    Why: it runs `touch made`
    2 and 3 allow bash(touch made)
    Enter answers · Esc refuses and stops
      [tmp].json · ask mode · 1% context · /help
    ");
    tui.send(ctrl('o')).wait_for("The question").send(ESCAPE).wait_for("› go");
    armed(&mut tui).send(ENTER).wait_for("Done.");
    assert!(sandbox.project.join("made").exists());
}

#[test]
fn prompt_race_typing_answers_nothing_and_questions_come_one_at_a_time() {
    let sandbox = Sandbox::new();
    let child = |name| json!({"name": "agent", "input": {"prompt": name}});
    let replies = json!([
        {"tools": [child("alpha"), child("beta")]},
        {"text": "All done."},
        {"when": "alpha", "tools": [bash("touch a")]},
        {"when": "alpha", "text": "Made a."},
        {"when": "beta", "tools": [bash("touch b")]},
        {"when": "beta", "text": "Made b."},
    ]);
    let mut tui = sandbox.tui(replies, &[]);
    tui.wait_for(super::READY).submit("go");
    let mut typed = 0;
    eventually(|| {
        typed += usize::from(tui.send("y1").screen().contains("asks"));
        (typed == 20).then_some(())
    });
    let made = || ["a", "b"].map(|name| sandbox.project.join(name).exists());
    // Nor does a pause make the rest of the draft an answer.
    armed(tui.send("!").wait_for_typed("y1!"));
    tui.send("1").wait_for_typed("y1!1").wait_for("Tab moves");
    assert_eq!((made(), tui.screen().matches("asks").count()), ([false; 2], 1));

    // The second Enter was meant for the first question, so the second must not take it.
    armed(tui.send(ctrl('c')).wait_for_no("y1y1")).send(ENTER.repeat(2));
    eventually(|| made().contains(&true).then_some(()));
    armed(tui.send("kept").wait_for("Tab moves").send(TAB).wait_for_no("Tab moves"));
    assert!(made().contains(&false));
    tui.send(ENTER).wait_for("All done.").wait_for("› kept");
    assert_eq!(made(), [true; 2]);
}

/// Embeds the UI beside a second client, which answers once the file `answer` exists.
async fn two_clients(model: String) {
    let cwd = std::env::current_dir().unwrap();
    let mut options = bingo::Options::new(std::env::vars().collect(), cwd.clone());
    options.session.model = Some(model);
    let (host, mut launch) = (bingo::host(options).unwrap(), Launch::new(cwd));
    let phone = bingo_sdk::OpenOptions::new(bingo_sdk::Origin::user("phone"));
    let mut other = host.open(launch.selector.unwrap(), phone).await.unwrap();
    launch.selector = Some(Selector::ById { id: other.session.id() });
    tokio::spawn(async move {
        while let Some(frame) = other.frames.next().await {
            let Event::InteractionOpened { interaction } = &frame.event else { continue };
            while !Path::new("answer").exists() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            let id = String::from("yes").into();
            other.session.answer(id, interaction.id, Answer::AllowOnce, Activation::Pointer);
        }
    });
    bingo_surface_tui::run(host, launch, stream::pending()).await.unwrap();
}

/// The program in the terminal is this test itself, run again with `MODEL` set.
#[tokio::test]
async fn a_question_that_another_client_answers_disappears() {
    const MODEL: &str = "BINGO_TEST_TWO_CLIENTS";
    if let Ok(model) = std::env::var(MODEL) {
        return two_clients(model).await;
    }
    let sandbox = Sandbox::new();
    let model = sandbox.script(json!([{"tools": [bash("touch made")]}, {"text": "Done."}]));
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    test.envs(sandbox.bingo().get_envs().filter_map(|(name, value)| Some((name, value?))));
    test.env(MODEL, model).arg("a_question_that_another_client_answers_disappears");
    let mut tui = sandbox.pty(&test, (80, 24));
    tui.wait_for(super::READY).submit("go").wait_for(ASKED);
    sandbox.write("answer", "");
    assert!(!tui.wait_for("Done.").screen().contains(ASKED));
    quit(&mut tui);
}

#[test]
fn ask_shows_its_choices_and_the_model_gets_the_one_chosen() {
    let sandbox = Sandbox::new();
    let ask = json!({"name": "ask", "input": {"question": "Which?", "choices": ["Red", "Blue"]}});
    let mut tui = sandbox.tui(json!([{"tools": [ask]}, {"text": "Done."}]), &["go"]);
    quit(armed(&mut tui).send(DOWN).send(ENTER).wait_for("Done."));
    let state = state(&sandbox);
    let output = state.items.iter().find_map(|item| item.call()?.output.clone()).unwrap();
    assert!(bingo_sdk::Part::plain_text(&output.parts).contains("Blue"), "{output:?}");
}

#[test]
fn a_plan_is_offered_without_taking_keys_and_approving_it_leaves_plan_mode() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": "Plan A."}, {"text": "Plan B."}, {"text": "Built."}]);
    let mut tui = sandbox.tui(replies, &["--permission-mode", "plan", "plan it"]);
    tui.wait_for("Tab approves").send(ENTER).submit("yes, but shorter").wait_for("Plan B.");
    tui.wait_for("Tab approves").send(TAB).wait_for("Approve this plan?");
    insta::assert_snapshot!(tui.masked(), @r"
    bingo 0.2.0 · [root]/project

    › plan it

    Plan A.

    › yes, but shorter

    Plan B.

    Approve this plan?  1/3
    / type to filter · Esc closes
    › Yes, and ask before each edit
      Yes, and allow edits
      No, keep planning
      [tmp].json · plan mode · 1% context · /help
    ");
    tui.send(DOWN).send(ENTER).wait_for("Built.").wait_for_no("Working");
    assert!(!tui.screen().contains("Tab approves"));
    quit(&mut tui);
    assert_eq!(state(&sandbox).config.mode, Some(Mode::Edits));
    assert_eq!(prompts(&sandbox).last().unwrap(), "The plan is approved. Go ahead.");
}

#[test]
fn tasks_stand_above_the_composer_and_a_views_action_can_be_chosen() {
    let sandbox = Sandbox::new();
    let tasks =
        json!({"name": "tasks", "input": {"tasks": [{"text": "Serve", "status": "doing"}]}});
    let job = json!({"name": "bash", "input": {"command": "sleep 300", "background": true}});
    let replies = json!([{"tools": [tasks, job]}, {"text": "Started."}]);
    let mut tui = sandbox.tui(replies, &["--permission-mode", "bypass", "go"]);
    tui.wait_for("Started.").wait_for_no("Working").submit("/jobs").wait_for("Tab chooses");
    assert!(tui.screen().rsplit_once("/jobs stop").unwrap().1.contains("Serve"));
    let picker = tui.send(TAB).wait_for("Choose an action").screen();
    assert!(picker.split_once("Choose an action").unwrap().1.contains("/jobs stop"));
    tui.send(ENTER).wait_for("It was stopped");
    quit(&mut tui);
}
