use bingo_sdk::testing::FrameWriter;
use bingo_sdk::{Blobs, Cluster, Code, Event, Input, Origin, QueueEntry, Store, TurnStatus, Usage};
use bingo_store::testing::Postgres;
use futures::StreamExt;
use futures::future::join_all;

use super::{LONG, node};
use crate::{StoreExt, append, child, code, id, session, summary_of};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_that_start_at_once_make_the_tables_once() {
    let server = Postgres::start();
    for _ in 0..3 {
        let start = async |number| node(&server.url(), LONG).save(&session(number, None)).await;
        join_all((1..=12).map(start)).await;
        assert_eq!(server.psql("select count(*) from bingo_version"), "1");
        assert_eq!(node(&server.url(), LONG).list().await.unwrap().len(), 12);
        server.psql("drop schema public cascade; create schema public");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tables_of_a_later_version_are_refused_and_left_alone() {
    let server = Postgres::start();
    node(&server.url(), LONG).save(&session(1, None)).await;
    server.psql("update bingo_version set version = 999");

    let store = node(&server.url(), LONG);
    assert_eq!(code(store.list().await), Some(Code::Version));
    assert_eq!(code(store.frames(id(1), 0).await), Some(Code::Version));
    assert_eq!(code(store.create(id(2), None).await), Some(Code::Version));
    assert_eq!(code(store.delete(id(1)).await), Some(Code::Version));
    assert_eq!(
        server.psql("select version, count(*) from bingo_version, bingo_frames group by 1"),
        "999|3"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_shared_blob_is_one_row_and_deleting_leaves_none() {
    let server = Postgres::start();
    let store = node(&server.url(), LONG);
    for number in [1, 2] {
        store.save(&session(number, Some(&number.to_string()))).await;
        store.put_blob(id(number), b"bytes".into()).await.unwrap();
    }
    assert_eq!(server.psql("select count(*) from bingo_blobs"), "1");

    for number in [1, 2] {
        store.delete(id(number)).await.unwrap();
    }
    for table in ["sessions", "frames", "leases", "blobs", "blob_names"] {
        assert_eq!(server.psql(&format!("select count(*) from bingo_{table}")), "0", "{table}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn damage_is_reported_after_the_sound_frames() {
    let server = Postgres::start();
    let (store, written) = (node(&server.url(), LONG), session(1, None));
    store.save(&written).await;
    let blob = store.put_blob(id(1), b"bytes".into()).await.unwrap();
    server.psql(
        "update bingo_frames set frame = '?' where seq = 2; update bingo_blobs set bytes = '?'",
    );

    let mut read: Vec<_> = store.read(id(1), 0).collect().await;
    assert_eq!(code(read.pop().unwrap()), Some(Code::Damaged));
    assert_eq!(read, [Ok(written.frames[0].clone())]);
    assert_eq!(code(store.blob(&blob).await), Some(Code::Damaged));
    store.put_blob(id(1), b"bytes".into()).await.unwrap();
    assert_eq!(store.blob(&blob).await, Ok(b"bytes".into()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_row_that_was_changed_or_deleted_is_damage() {
    let server = Postgres::start();
    let store = node(&server.url(), LONG);
    store.save(&session(1, None)).await;
    server.psql(
        r#"update bingo_frames
           set frame = convert_to(replace(convert_from(frame, 'UTF8'), '"hi"', '"ho"'), 'UTF8')"#,
    );
    let error = store.frames(id(1), 0).await.unwrap_err();
    assert!(error.message.contains("at seq 2: it does not match its check"), "{error}");

    server.psql("delete from bingo_frames where seq = 2");
    let error = store.frames(id(1), 0).await.unwrap_err();
    assert!(error.message.ends_with("at seq 3: the frame before it, seq 2, is missing"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_listing_has_every_session_of_thousands() {
    let server = Postgres::start();
    let store = node(&server.url(), LONG);
    let saves = futures::stream::iter(1..=2_100).map(async |n| store.save(&session(n, None)).await);
    saves.buffered(32).count().await;
    assert_eq!(store.ids().await, Ok((1..=2_100).map(id).collect()));
    assert_eq!(store.list().await.unwrap().len(), 2_100);
}

fn begin_turn(session: &mut FrameWriter) -> &mut FrameWriter {
    session.event(Event::TurnStarted {
        turn: 1.into(),
        inputs: vec![],
        origin: Origin::user("test"),
    })
}

fn queue<'a>(session: &'a mut FrameWriter, joined: &[&str], left: &[&str]) -> &'a mut FrameWriter {
    let entry = |&intent: &&str| QueueEntry {
        intent: intent.into(),
        input: Input::text("next"),
        origin: Origin::user("test"),
        work: None,
    };
    let (joined, left) = (joined.iter().map(entry), left.iter().map(|&intent| intent.into()));
    session.event(Event::QueueChanged { joined: joined.collect(), left: left.collect() })
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_tree_is_abandoned_if_it_has_work_and_no_holder() {
    let server = Postgres::start();
    let (store, other) = (node(&server.url(), LONG), node(&server.url(), LONG));
    let [idle, mut running, mut queued, mut done, mut held, parent] =
        [1, 2, 3, 4, 5, 6].map(|number| session(number, None));
    let (turn, usage, status) = (1.into(), Usage::default(), TurnStatus::Interrupted);
    store.save(&idle).await;
    store.save(begin_turn(&mut running)).await;
    store.save(queue(queue(&mut queued, &["a", "b \0"], &[]), &[], &["a"])).await;
    store.save(begin_turn(&mut done).event(Event::TurnCompleted { turn, usage, status })).await;
    let _held = store.start(begin_turn(&mut held)).await;
    let root = store.start(&parent).await;
    store.save(begin_turn(&mut child(7, 6))).await;
    root.release().await;
    assert_eq!(other.abandoned().await, Ok([&running, &queued, &parent].map(summary_of).into()));

    let mut journal = other.hold(id(3)).await.unwrap();
    append(&mut *journal, &queue(&mut queued, &[], &["b \0"]).frames[5..]).await;
    journal.release().await;
    server.psql("update bingo_leases set expires_at = now()");
    assert_eq!(other.abandoned().await, Ok([&running, &held, &parent].map(summary_of).into()));
}
