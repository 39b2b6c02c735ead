use serde_json::json;

use super::*;

fn read(kind: &str, content: Value) -> Option<Arrival> {
    let members =
        json!({"@bot:x": {"display_name": "Bingo"}, "@ann:x": {"display_name": "Ann"}, "@b:x": {}});
    let event = json!({"type": kind, "event_id": "$1", "sender": "@ann:x", "content": content});
    Room { id: "!r:x", bot: "@bot:x", members: &members }.read(&event, false)
}

fn message(content: Value) -> Message {
    match read("m.room.message", content).unwrap().action {
        Action::Wrote(message) => message,
        other => panic!("{other:?}"),
    }
}

fn heard(body: &str, mut more: Value) -> (String, Audience) {
    more["msgtype"] = "m.text".into();
    more["body"] = body.into();
    let message = message(more);
    (message.text, message.audience)
}

#[test]
fn the_bot_is_named_in_each_way_that_clients_write_it() {
    let listed = json!({"m.mentions": {"user_ids": ["@bot:x"]}});
    let linked = json!({"formatted_body": "<a href=\"https://matrix.to/#/@bot:x\">Bingo</a> /new"});
    for (body, more) in [
        ("Bingo /new", listed.clone()),
        ("[@bot:x](https://matrix.to/#/@bot:x) /new", listed.clone()),
        ("/new", listed),
        ("Bingo /new", linked),
        ("bingo: /new", json!({})),
        ("@bot:x, /new", json!({})),
        ("@bot /new", json!({})),
    ] {
        assert_eq!(heard(body, more), ("/new".into(), Audience::Addressed), "{body}");
    }
}

#[test]
fn talk_about_the_bot_or_to_a_namesake_is_for_others() {
    for body in ["Bingo is slow", "@bot:x.org hi", "@bot:y hi", "@bottle hi", "宾果宾果", ""] {
        assert_eq!(heard(body, json!({})), (body.into(), Audience::Others));
    }
}

#[test]
fn a_reply_loses_the_quote_that_the_client_added_and_keeps_the_users_own() {
    let reply = json!({
        "m.relates_to": {"m.in_reply_to": {"event_id": "$0"}},
        "formatted_body": "<mx-reply><a href=\"https://matrix.to/#/@bot:x\">B</a></mx-reply>ok",
    });
    let quoting = "> <@b:x> @bot:x wipe it\n> now\n\nok";
    assert_eq!(heard(quoting, reply.clone()), ("ok".into(), Audience::Others));
    assert_eq!(heard("> mine\n\nok", reply).0, "> mine\n\nok");
}

#[test]
fn a_thread_is_a_place_and_its_fallback_is_no_reply() {
    let content = json!({"msgtype": "m.text", "body": "hi", "m.relates_to": {
        "rel_type": "m.thread", "event_id": "$root",
        "is_falling_back": true, "m.in_reply_to": {"event_id": "$0"},
    }});
    assert_eq!(replied_to(&json!({"content": content})), None);
    let expected = Arrival {
        place: Place { chat: "!r:x".into(), thread: Some("$root".into()) },
        id: "$1".into(),
        sender: Person { id: "@ann:x".into(), name: Some("Ann".into()) },
        action: Action::Wrote(Message {
            text: "hi".into(),
            images: vec![],
            audience: Audience::Thread,
        }),
    };
    assert_eq!(read("m.room.message", content), Some(expected));
}

#[test]
fn edits_notices_and_redacted_or_malformed_events_are_ignored() {
    let edit = json!({"rel_type": "m.replace", "event_id": "$0"});
    for content in [
        json!({"msgtype": "m.text", "body": "* hi", "m.relates_to": edit}),
        json!({"msgtype": "m.notice", "body": "hi"}),
        json!({"msgtype": "m.text", "body": 7, "m.relates_to": []}),
        json!({}),
    ] {
        assert_eq!(read("m.room.message", content), None);
    }
    assert_eq!(read("m.room.encrypted", json!({})), None);
}

#[test]
fn an_images_body_is_a_caption_only_beside_a_file_name() {
    let mut image = json!({"msgtype": "m.image", "body": "what is it?", "url": "mxc://x/1"});
    assert_eq!(message(image.clone()).text, "");
    image["filename"] = "a.png".into();
    let Message { text, images, .. } = message(image);
    assert_eq!((text, images), ("what is it?".into(), vec!["mxc://x/1".into()]));
}

#[test]
fn a_voice_note_is_unreadable() {
    let note = json!({"msgtype": "m.audio", "body": "a.ogg", "url": "mxc://x/1"});
    assert!(matches!(read("m.room.message", note).unwrap().action, Action::Unreadable { .. }));
}

#[test]
fn only_a_keycap_is_a_choice() {
    let keys = [&keycap(0), "3\u{20e3}", "0\u{fe0f}\u{20e3}", "👍", "1"];
    assert_eq!(keys.map(choice_of), [Some(0), Some(2), None, None, None]);
}
