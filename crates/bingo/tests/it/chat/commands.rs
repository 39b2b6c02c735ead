//! Answers and commands. No adapter has a part in them, so they run on one platform.

use bingo_sdk::{Body, Event, Mode};
use serde_json::json;

use super::bot::{ANN, Bot};
use super::telegram;
use super::world::Who::Ann;
use super::world::World;
use crate::support::fold;
use crate::support::rpc::Rpc;

#[test]
fn a_question_is_answered_by_its_number_or_in_words() {
    let world = telegram::world();
    let ask = |input| json!({"tools": [{"name": "ask", "input": input}]});
    let colour = ask(json!({"question": "Which colour?", "choices": ["red", "green"]}));
    let name = ask(json!({"question": "Which name?"}));
    let bot = Bot::scripted(&world, json!([colour, name, {"text": "Noted."}]));

    world.say(Ann, ANN, "ask me");
    bot.asks(ANN, "Which colour?", 2);
    world.say(Ann, ANN, " 2 ");
    bot.shows(ANN, "Which name?");
    world.say(Ann, ANN, "Fern");
    bot.shows(ANN, "Noted.");

    let answer = |event| match event {
        Event::InteractionResolved { answer, .. } => Some(json!(answer)["text"].clone()),
        _ => None,
    };
    assert_eq!(Vec::from_iter(bot.events().into_iter().filter_map(answer)), ["green", "Fern"]);
    bot.finish();
}

#[test]
fn a_paused_queue_is_told_and_stop_drops_it() {
    let world = telegram::world();
    let ask =
        json!({"name": "bash", "input": {"command": "until [ -e open ]; do sleep 0.02; done"}});
    let mut bot = Bot::new(&world);
    bot.sandbox.configure(&format!("permissions.mode = 'bypass'\n{}", world.config()));
    bot.script(json!([{"tools": [ask]}, {"status": 401}]));
    bot.start();
    world.say(Ann, ANN, "one");
    bot.shows(ANN, "until");
    world.say(Ann, ANN, "two");
    let is_queueing = |event: &Event| matches!(event, Event::QueueChanged { .. });
    bot.until("the second message to wait", || bot.events().iter().any(is_queueing));
    bot.sandbox.write("open", "");
    bot.shows(ANN, "The waiting messages are paused");
    world.say(Ann, ANN, "/stop");
    bot.shows(ANN, "withdrawn and did not run");
    bot.finish();
}

#[test]
fn a_session_takes_its_channels_settings_and_new_starts_another() {
    let world = telegram::world();
    let mut bot = Bot::new(&world);
    let usage = json!({"input": 321, "output": 45});
    let model = bot.sandbox.script(json!([{"text": "Counted.", "usage": usage}]));
    bot.sandbox.write("inner/file", "");
    let settings = format!("cwd = 'inner'\nmodel = '{model}'\nmode = 'plan'");
    bot.sandbox.configure(&format!("{}\n{settings}", world.config()));
    bot.start();

    world.say(Ann, ANN, "before");
    bot.shows(ANN, "Counted.");
    world.say(Ann, ANN, "/usage");
    bot.shows(ANN, "321");
    world.say(Ann, ANN, "/new");
    world.say(Ann, ANN, "after");
    bot.until("a second reply", || bot.count(ANN, "Counted.") == 2 && bot.turns().len() == 2);

    let sessions = bot.sandbox.sessions();
    assert_eq!(sessions.len(), 2);
    for (session, prompt) in sessions.into_iter().zip(["before", "after"]) {
        let state = fold(&bot.sandbox.journal(session));
        assert_eq!(state.summary.cwd, bot.sandbox.project.join("inner"));
        assert_eq!(state.config.mode, Some(Mode::Plan));
        let prompts = state.items.iter().filter(|item| matches!(item.body, Body::User { .. }));
        assert!(json!(Vec::from_iter(prompts)).to_string().contains(prompt));
    }
    bot.finish();
}

#[test]
fn a_chat_attaches_to_a_session_that_another_process_holds() {
    let world = telegram::world();
    let bot = Bot::scripted(&world, json!([{"text": "From the wrong model."}]));
    let replies =
        ["Old news.", "To the chat.", "To the terminal."].map(|text| json!({"text": text}));
    let mut holder = Rpc::start(&bot.sandbox, json!(replies), &[]);
    let session = holder.create(&bot.sandbox);
    holder.submit(session, "before the chat");
    holder.turn_end();

    world.say(Ann, ANN, &format!("/attach {session}"));
    world.say(Ann, ANN, "from the chat");
    bot.shows(ANN, "To the chat.");
    holder.turn_end();
    holder.submit(session, "from the terminal");
    bot.shows(ANN, "To the terminal.");

    assert!(json!(holder.frames).to_string().contains("from the chat"));
    assert_eq!(["Old news.", "wrong model"].map(|text| bot.count(ANN, text)), [0, 0]);
    bot.finish();
}
