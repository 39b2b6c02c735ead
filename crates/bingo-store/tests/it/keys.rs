use std::fs;

use bingo_sdk::{Code, Store};
use futures::future::join_all;

use crate::{Scratch, id, session};

#[tokio::test]
async fn any_string_is_a_key_of_its_own() {
    let (store, long) = (Scratch::new(), "k".repeat(10_000));
    let keys = ["", "a", "A", "../a", "a/b\0\n", "é", "e\u{301}", &long];
    for (number, key) in (1..).zip(keys) {
        store.save(&session(number, Some(key))).await;
    }
    for (number, key) in (1..).zip(keys) {
        assert_eq!(store.find(key).await, Ok(Some(id(number))));
        assert_eq!(store.create(id(99), Some(key)).await.err().unwrap().code, Code::KeyTaken);
    }
    assert!(!store.journal_path(id(99)).parent().unwrap().exists());
}

#[tokio::test]
async fn of_many_that_race_for_a_key_one_wins() {
    let store = Scratch::new();
    let results = join_all((0..16).map(|number| store.create(id(number), Some("key")))).await;

    let winner = results.iter().position(Result::is_ok).unwrap();
    let losers = results.iter().filter_map(|result| Some(result.as_ref().err()?.code.clone()));
    assert_eq!(losers.collect::<Vec<_>>(), vec![Code::KeyTaken; 15]);
    assert_eq!(store.find("key").await, Ok(Some(id(winner as u128))));
}

#[tokio::test]
async fn a_key_is_free_again_once_its_session_is_deleted_or_died_before_its_first_frame() {
    let store = Scratch::new();
    drop(store.create(id(1), Some("key")).await.unwrap());
    assert_eq!(store.find("key").await, Ok(None));

    store.save(&session(2, Some("key"))).await;
    store.delete(id(2)).await.unwrap();
    assert_eq!(fs::read_dir(store.data.join("keys")).unwrap().count(), 0);

    store.save(&session(3, Some("key"))).await;
    fs::remove_dir_all(store.journal_path(id(3)).parent().unwrap()).unwrap();
    assert_eq!(store.find("key").await, Ok(None));
}

#[tokio::test]
async fn a_lost_index_is_rebuilt_from_the_journals() {
    let store = Scratch::new();
    store.save(&session(1, Some("key"))).await;
    fs::remove_dir_all(store.data.join("keys")).unwrap();
    assert_eq!(store.find("key").await, Ok(Some(id(1))));
}
