//! The task list, through the binary.

use bingo_sdk::View;
use serde_json::{Value, json};

use crate::agents::{call, results};
use crate::commands::User;
use crate::support::Sandbox;

fn list(status: &str) -> Value {
    call("tasks", json!({"tasks": [{"text": "Mend\nit", "status": status}, {"text": "Test"}]}))
}

#[test]
fn the_list_is_a_view_that_follows_a_rewind_and_outlasts_bad_input() {
    let (sandbox, ok) = (Sandbox::new(), json!({"text": "Ok."}));
    let replies = json!([list("doing"), ok, list("done"), list("maybe"), ok]);
    let mut user = User::new(&sandbox, replies, &[]);
    user.say("one");
    user.say("two");
    assert!(results(&sandbox, user.session)[2].1.contains("unknown variant `maybe`"));
    assert_eq!(user.say("/TASKS"), "[x] Mend it\n[ ] Test");
    assert!(user.say("/rewind").contains("Restored the task list."));
    let view = user.state(&sandbox).extensions["tasks"]["list"]["view"].clone();
    assert_eq!(serde_json::from_value::<View>(view).unwrap(), View::text("[>] Mend it\n[ ] Test"));
    user.say("/rewind");
    assert_eq!(user.say("/tasks"), "There are no tasks.");
}

#[test]
fn the_model_is_told_the_list_once_after_a_compaction() {
    let sandbox = Sandbox::new();
    let replies = json!([list("doing"), {"text": "Long. ".repeat(9000)}, {"text": "Ok."}]);
    let mut user = User::new(&sandbox, replies, &[]);
    user.say("one");
    user.say("two");
    assert!(!user.history(&sandbox).contains("Your task list"));
    for text in ["/compact", "three", "four"] {
        user.say(text);
    }
    assert_eq!(user.history(&sandbox).matches("[>] Mend it").count(), 1);
}
