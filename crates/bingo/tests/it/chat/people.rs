//! Who is heard, and what the model is told.

use bingo_sdk::testing::PNG;
use bingo_sdk::{Event, TurnStatus};

use super::bot::{ANN, Bot, WIRE};
use super::world::Chat::{Direct, Group};
use super::world::Who::{Ann, Bob, Stranger};
use super::world::{Mishap, Who, World};
use crate::support::server::{Block, Request, Server};

/// Asserts that the request ends in `text`, and says by name or id that `who` wrote it.
#[track_caller]
fn assert_from(world: &dyn World, request: &Request, who: Who, text: &str) {
    let last = request.body["messages"].as_array().unwrap().last().unwrap().to_string();
    let named = last.contains(&format!("{who:?}")) || last.contains(&world.id_of(who));
    assert!(named && last.contains(text), "{last}");
}

pub(super) fn chat_busy(world: &dyn World) {
    let endless = WIRE.unfinished(&[Block::Text("Still at work.")], &[]).stalled();
    let model = Server::start([endless, WIRE.says("Your turn now.")]);
    let bot = Bot::served(world, &model);
    world.say(Ann, Group, "a long job");
    bot.shows(Group, "Still at work.");

    world.say(Bob, Group, "a short job");
    let joins = |it: &Event| matches!(it, Event::QueueChanged { joined, .. } if !joined.is_empty());
    bot.until("the queue", || bot.events().iter().any(joins));
    assert_eq!(model.requests().len(), 1);
    world.say(Ann, Group, "/stop");
    bot.shows(Group, "Your turn now.");

    assert_eq!(bot.turns()[0], TurnStatus::Interrupted);
    let [first, second] = &model.requests()[..] else { panic!("{:?}", model.requests()) };
    assert_from(world, first, Ann, "a long job");
    assert_from(world, second, Bob, "a short job");
    assert!(!second.body["messages"].to_string().contains("/stop"));
    bot.finish();
}

pub(super) fn a_group_is_answered_when_it_asks_and_a_stranger_never(world: &dyn World) {
    let write = Block::Call("write", r#"{"path": "made.txt", "content": "yes"}"#);
    let model =
        Server::start([WIRE.says("Hello all."), WIRE.reply(&[write]), WIRE.says("Left it.")]);
    let bot = Bot::served(world, &model);

    world.say(Stranger, Direct(Stranger), "intruding alone");
    bot.until("the stranger's id", || bot.log().contains(&world.id_of(Stranger)));
    world.chatter(Bob, "idle gossip");
    world.say(Ann, Group, "greet us");
    bot.shows(Group, "Hello all.");
    world.say(Stranger, Group, "intruding in company");
    world.reply(Bob, "make the file");
    bot.asks(Group, "made.txt", 2);

    // The first choice would allow it.
    world.choose(Stranger, Group, 0);
    world.say(Stranger, Group, "1");
    let deny = world.shown(Group).iter().map(|shown| shown.choices).max().unwrap().min(3) - 1;
    world.choose(Ann, Group, deny);
    bot.shows(Group, "Left it.");

    assert!(!bot.sandbox.project.join("made.txt").exists());
    let [first, second, last] = &model.requests()[..] else { panic!("{:?}", model.requests()) };
    assert_from(world, first, Ann, "greet us");
    assert_from(world, second, Bob, "make the file");
    for unheard in ["intruding", "gossip"] {
        assert!(!last.body.to_string().contains(unheard), "{}", last.body["messages"]);
    }
    assert_eq!(bot.sandbox.sessions().len(), 1);
    bot.finish();
}

pub(super) fn an_image_reaches_the_model_across_a_dropped_connection(world: &dyn World) {
    let model = Server::start([WIRE.says("One pixel.")]);
    let bot = Bot::served(world, &model);

    world.inject(Mishap::Disconnect);
    bot.meets_its_mishaps();
    world.send_image(Ann, ANN, "is a_b <T> & * in it?", PNG);
    bot.shows(ANN, "One pixel.");

    let [request] = &model.requests()[..] else { panic!("{:?}", model.requests()) };
    let sent = request.body["messages"].to_string();
    assert!(sent.contains("is a_b <T> & * in it?"), "{sent}");
    assert!(sent.contains("image/png") && sent.contains("iVBORw0KGgo"), "{sent}");
    bot.finish();
}
