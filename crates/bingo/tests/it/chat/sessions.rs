//! How a conversation keeps, loses and changes its session.

use std::fs::{self, File};

use bingo_sdk::Event;
use serde_json::{Value, json};

use super::bot::{ANN, Bot};
use super::telegram;
use super::world::Chat::Group;
use super::world::Who::{Ann, Bob};
use super::world::World;
use crate::support::rpc::Rpc;

fn write(path: &str) -> Value {
    json!([{"name": "write", "input": {"path": path, "content": "yes"}}])
}

fn is_closed(bot: &Bot) -> bool {
    matches!(bot.events().last(), Some(Event::SessionClosed { .. }))
}

#[test]
fn an_idle_session_closes_and_wakes_for_a_command_and_a_sub_agents_question() {
    let world = telegram::world();
    let mut bot = Bot::new(&world);
    bot.sandbox.configure(&format!("{}idle_timeout_s = 1", world.config()));
    bot.script(json!([
        {"text": "Hello."},
        {"tools": [{"name": "agent", "input": {"prompt": "scout"}}]},
        {"text": "All done."},
        {"when": "scout", "tools": write("made.txt")},
        {"when": "scout", "text": "Only for the parent."},
    ]));
    bot.start();

    world.say(Ann, ANN, "hi");
    bot.until("the idle session to close", || is_closed(&bot));
    bot.sandbox.write("note", "In the note.");
    world.say(Ann, ANN, "!cat note");
    bot.until("the command's output", || bot.count(ANN, "In the note.") == 1 && is_closed(&bot));
    world.say(Ann, ANN, "delegate");
    bot.asks(ANN, "Sub-agent", 2);
    world.choose(Ann, ANN, 0);
    bot.shows(ANN, "All done.");

    assert_eq!(bot.sandbox.read("made.txt"), "yes");
    let counts = ["Hello.", "In the note.", "Only for the parent."].map(|it| bot.count(ANN, it));
    assert_eq!((counts, bot.sandbox.sessions().len()), ([1, 1, 0], 2));
    bot.finish();
}

#[test]
fn a_chat_attaches_to_an_open_question_outlives_the_holder_and_comes_back() {
    let world = telegram::world();
    let bot = Bot::scripted(&world, json!([{"text": "At home."}]));
    world.say(Ann, ANN, "first");
    bot.shows(ANN, "At home.");
    let home = bot.sandbox.sessions()[0];
    let replies = json!([{"tools": write("one.txt")}, {"tools": write("two.txt")}]);
    let mut holder = Rpc::start(&bot.sandbox, replies, &[]);
    let session = holder.create(&bot.sandbox);
    holder.submit(session, "write them");
    holder.until(|event| matches!(event, Event::InteractionOpened { .. }).then_some(()));

    world.say(Ann, ANN, "/sessions");
    assert!(bot.shows(ANN, &session.to_string()).text.contains(&home.to_string()));
    world.say(Ann, ANN, &format!("/attach {}", session.to_string().to_lowercase()));
    bot.asks(ANN, "one.txt", 2);
    world.say(Ann, ANN, "1");
    bot.asks(ANN, "two.txt", 2);
    holder.kill();
    world.say(Ann, ANN, "/stop");
    bot.shows(ANN, "No longer asked.");
    world.say(Ann, ANN, "/title taken over");
    world.say(Ann, ANN, "/detach");
    world.say(Ann, ANN, "back again");
    bot.until("a reply at home", || bot.count(ANN, "At home.") == 2);

    let journal = |session| fs::read_to_string(bot.sandbox.journal_path(session)).unwrap();
    assert!(journal(session).contains("taken over") && journal(home).contains("back again"));
    assert_eq!(
        ["one.txt", "two.txt"].map(|it| bot.sandbox.project.join(it).exists()),
        [true, false]
    );
    assert_eq!(["Create one.txt?", "Create two.txt?"].map(|it| bot.count(ANN, it)), [1, 1]);
    bot.finish();
}

#[test]
fn a_session_that_does_not_open_is_reported_and_can_be_left() {
    let world = telegram::world();
    let mut bot = Bot::new(&world);
    bot.sandbox.configure(&format!("{}idle_timeout_s = 1", world.config()));
    bot.script(json!([{"text": "Here."}]));
    bot.start();
    world.say(Ann, ANN, "hi");
    bot.until("the idle session to close", || is_closed(&bot));
    let journal = File::open(bot.sandbox.journal_path(bot.sandbox.sessions()[0])).unwrap();
    journal.lock().unwrap();

    world.say(Ann, ANN, "for the old one");
    bot.shows(ANN, "cannot be reached");
    world.say(Ann, ANN, "/new");
    world.say(Ann, ANN, "for the new one");
    bot.shows(ANN, "Not sent: for the old one");
    bot.until("a second reply", || bot.count(ANN, "Here.") == 2);

    assert!(!json!(bot.events()).to_string().contains("for the old one"));
    assert_eq!((bot.count(ANN, "cannot be reached"), bot.sandbox.sessions().len()), (1, 2));
    bot.finish();
}

#[test]
fn a_waiting_message_is_dropped_once_its_writer_is_no_longer_allowed() {
    let world = telegram::world();
    let mut bot = Bot::scripted(&world, json!([{"text": "Here."}]));
    world.say(Ann, Group, "hi");
    bot.shows(Group, "Here.");
    bot.kill();
    let journal = File::open(bot.sandbox.journal_path(bot.sandbox.sessions()[0])).unwrap();
    journal.lock().unwrap();
    world.say(Bob, Group, "from one who has left");
    bot.start();
    bot.until("a failure to open", || bot.log().contains("opening the session again"));
    bot.kill();

    drop(journal);
    bot.sandbox.configure(&world.config().replace(&world.id_of(Bob), "1"));
    bot.start();
    world.say(Ann, Group, "still here");
    let journal = || json!(bot.events()).to_string();
    bot.until("Ann's message", || journal().contains("still here"));
    assert!(!journal().contains("who has left"));
    bot.kill();
}

#[test]
fn a_groups_prompt_that_starts_with_a_path_says_who_spoke() {
    let world = telegram::world();
    let bot = Bot::scripted(&world, json!([{"text": "So it is."}]));
    let prompts = ["/tmp is full", "/*.rs are many"];
    prompts.iter().for_each(|prompt| world.say(Bob, Group, prompt));
    world.say(Bob, Group, "/hlep");
    bot.shows(Group, "there is no command");
    bot.until("both turns", || bot.turns().len() == 2);

    let journal = json!(bot.events()).to_string();
    for prompt in prompts {
        assert!(journal.contains(&format!("(id={}) wrote]\\n{prompt}", world.id_of(Bob))));
    }
    bot.finish();
}
