use serde_json::json;

use super::*;

fn bot() -> Value {
    json!({"id": 1, "is_bot": true, "first_name": "Bingo", "username": "bingo_bot"})
}

/// A message from Ann in a group, with `fields`.
fn message(fields: Value) -> Value {
    let mut message = json!({
        "message_id": 5,
        "chat": {"id": -9, "type": "supergroup"},
        "from": {"id": 7, "is_bot": false, "first_name": "Ann"},
    });
    message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    message
}

fn arrival(fields: Value) -> Option<Arrival> {
    let update = Update::deserialize(json!({"message": message(fields)})).unwrap();
    update.arrival(&User::deserialize(bot()).unwrap())
}

fn wrote(text: &str, images: &[&str], audience: Audience) -> Action {
    let images = images.iter().map(|id| id.to_string()).collect();
    Action::Wrote(platform::Message { text: text.into(), images, audience })
}

#[test]
fn the_bots_name_is_taken_out_and_typed_markup_is_put_back() {
    for (text, kind, offset, length, typed, audience) in [
        ("/stop@Bingo_Bot now", "bot_command", 0, 15, "/stop now", Audience::Addressed),
        ("/stop@other_bot", "bot_command", 0, 15, "/stop@other_bot", Audience::Others),
        ("😀 @bingo_bot", "mention", 3, 10, "😀", Audience::Addressed),
        ("@bingo_bot2", "mention", 0, 11, "@bingo_bot2", Audience::Others),
        ("a @bingo_bot", "code", 2, 10, "a `@bingo_bot`", Audience::Others),
        ("short", "code", 2, 99, "short", Audience::Others),
    ] {
        let entities = json!([{"type": kind, "offset": offset, "length": length}]);
        let arrival = arrival(json!({"text": text, "entities": entities})).unwrap();
        assert_eq!(arrival.action, wrote(typed, &[], audience));
    }
}

#[test]
fn a_topic_is_a_thread_and_a_chain_of_replies_is_not() {
    let first = message(json!({"from": bot(), "forum_topic_created": {}}));
    let fields = json!({
        "text": "a", "message_thread_id": 3, "is_topic_message": true, "reply_to_message": first,
    });
    let topic = arrival(fields).unwrap();
    assert_eq!(
        (topic.place.thread, topic.action),
        (Some("3".into()), wrote("a", &[], Audience::Others))
    );

    let bots = message(json!({"from": bot()}));
    let reply =
        arrival(json!({"text": "a", "message_thread_id": 3, "reply_to_message": bots})).unwrap();
    assert_eq!((reply.place.thread, reply.action), (None, wrote("a", &[], Audience::Addressed)));
}

#[test]
fn images_arrive_and_other_files_are_unreadable() {
    let action = |mime| {
        arrival(json!({"caption": "a", "document": {"file_id": "f", "mime_type": mime}}))
            .unwrap()
            .action
    };
    assert_eq!(action("image/png"), wrote("a", &["f"], Audience::Others));
    assert!(matches!(action("application/pdf"), Action::Unreadable { .. }));
}

#[test]
fn bots_anonymous_senders_and_service_messages_do_not_arrive() {
    assert_eq!(arrival(json!({"text": "a", "from": bot()})), None);
    assert_eq!(arrival(json!({"text": "a", "sender_chat": {"id": -9}})), None);
    assert_eq!(arrival(json!({"new_chat_title": "a"})), None);
}

#[test]
fn a_handle_is_a_whole_word_in_any_case() {
    assert_eq!(super::without_handle("@Bingo_bot, hi", "@bingo_bot"), (", hi".into(), true));
    assert_eq!(
        super::without_handle("@bingo_bot2 @ hi", "@bingo_bot"),
        ("@bingo_bot2 @ hi".into(), false)
    );
}
