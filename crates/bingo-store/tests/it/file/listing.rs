use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use bingo_sdk::{Code, Store, Timestamp};

use super::Scratch;
use crate::{StoreExt, append, id, listing, retitle, session};

#[tokio::test]
async fn damaged_and_empty_sessions_and_stray_files_do_not_break_the_list() {
    let (store, torn) = (Scratch::new(), session(1, None));
    store.save(&torn).await;
    store.edit(id(1), |text| text + "garbage\n{\"seq\":4,");
    store.save(&session(2, None)).await;
    fs::write(store.journal_path(id(2)), [0xff; 9000]).unwrap();
    drop(store.create(id(3), None).await.unwrap());
    fs::write(store.data.join("sessions/.DS_Store"), "").unwrap();
    fs::write(store.data.join("sessions").join(id(4).to_string()), "").unwrap();

    assert_eq!(store.list().await, Ok(vec![listing(&torn)]));
}

#[tokio::test]
async fn the_latest_session_is_in_doubt_while_a_later_one_is_too_damaged_to_list() {
    let store = Scratch::new();
    let written_at = |number, second| {
        let journal = fs::File::open(store.journal_path(id(number))).unwrap();
        journal.set_modified(UNIX_EPOCH + Duration::from_secs(second)).unwrap();
    };
    store.save(&session(1, None)).await;
    store.save(&session(2, None)).await;
    drop(store.create(id(3), None).await.unwrap());
    let whole = fs::read_to_string(store.journal_path(id(2))).unwrap();
    written_at(1, 20);

    for damaged in ["\0".repeat(whole.len()), whole.replace("\"/p\"", "\"/q\"")] {
        store.edit(id(2), |_| damaged);
        written_at(2, 30);
        let error = store.latest("/p".as_ref()).await.unwrap_err();
        assert_eq!(error.code, Code::Damaged);
        assert!(error.hint.unwrap().ends_with(&format!("`--resume {}`", id(1))));
        written_at(2, 10);
        assert_eq!(store.latest("/p".as_ref()).await, Ok(Some(id(1))));
    }
}

// Pitfall journal-bloat.
#[tokio::test]
async fn listing_does_not_read_back_through_a_long_turn() {
    let (store, mut written) = (Scratch::new(), session(1, None));
    store.save(written.assistant(&"long ".repeat(20_000))).await;
    store.edit(id(1), |text| text.replace("sessionUpdated", "neverReadAgain"));
    assert_eq!(store.list().await, Ok(vec![listing(&written)]));
}

#[tokio::test]
async fn a_bookmark_that_is_stale_or_torn_changes_no_listing() {
    let (store, mut lost) = (Scratch::new(), session(1, None));
    retitle(&mut lost, "lost in a power cut");
    store.save(lost.assistant(&"long ".repeat(20_000))).await;
    store.edit(id(1), |text| text.split_inclusive('\n').take(4).collect());

    let mut kept = session(1, None);
    kept.user("again").assistant("again").frames[4].ts = Timestamp::from_second(9).unwrap();
    append(&mut *store.hold(id(1)).await.unwrap(), &kept.frames[3..]).await;
    assert_eq!(store.list().await, Ok(vec![listing(&kept)]));

    fs::write(store.journal_path(id(1)).with_file_name("bookmark.json"), "{\"seq").unwrap();
    assert_eq!(store.list().await, Ok(vec![listing(&kept)]));
}

#[tokio::test]
async fn the_last_update_is_found_without_reading_what_came_before_it() {
    let (store, mut written) = (Scratch::new(), session(1, None));
    retitle(&mut written, "later");
    store.save(written.assistant("last")).await;
    store.edit(id(1), |text| text.replacen("itemCompleted\"", "damaged", 1) + "{\"seq\":6,");
    assert_eq!(store.frames(id(1), 0).await.unwrap_err().code, Code::Damaged);
    assert_eq!(store.last_update(id(1)).await, Ok(Some(written.frames[3].clone())));
}

#[tokio::test]
async fn an_index_that_is_stale_damaged_or_missing_changes_no_answer() {
    let store = Scratch::new();
    let at = |mut written: bingo_sdk::testing::FrameWriter, second| {
        written.frames.last_mut().unwrap().ts = Timestamp::from_second(second).unwrap();
        written
    };
    for number in 1..=40 {
        store.save(&at(session(number, None), number as i64)).await;
    }
    let (index, latest) =
        (store.data.join("sessions.cache"), async || store.latest("/p".as_ref()).await.unwrap());
    assert_eq!(latest().await, Some(id(40)));
    let saved = fs::read(&index).unwrap();

    store.delete(id(40)).await.unwrap();
    assert_eq!(latest().await, Some(id(39)));
    let mut resumed = session(3, None);
    resumed.user("more");
    append(&mut *store.take(id(3)).await, &at(resumed, 50).frames[3..]).await;
    store.save(&crate::child(41, 3)).await;

    let mut flipped = saved.clone();
    flipped[saved.len() / 2] ^= 1;
    for bytes in [&saved[..], &flipped, &saved[..100], &[]] {
        fs::write(&index, bytes).unwrap();
        assert_eq!(latest().await, Some(id(3)));
        let children = store.descendants(id(3)).await.unwrap();
        assert_eq!(Vec::from_iter(children.iter().map(|child| child.id)), [id(41)]);
    }
}
