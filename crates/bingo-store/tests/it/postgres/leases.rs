use std::cell::Cell;
use std::time::Duration;

use bingo_sdk::{Cluster, Code, Journal, Store};
use bingo_store::PgStore;
use bingo_store::testing::{Postgres, Proxy};
use futures::FutureExt;
use futures::future::join_all;
use tokio::join;
use tokio::time::sleep;

use super::{LONG, SHORT, node};
use crate::{StoreExt, append, child, code, id, session, shared, soon, until};

fn two_nodes() -> (Postgres, PgStore, PgStore) {
    let server = Postgres::start();
    let (one, two) = (node(&server.url(), LONG), node(&server.url(), LONG));
    (server, one, two)
}

/// Ends a lease by the database's clock alone, as if its holder had been frozen.
fn expiry(root: u128) -> String {
    format!("update bingo_leases set expires_at = now() where root = '{}'", id(root))
}

async fn is_refused(journal: &mut dyn Journal, number: u128) -> bool {
    let mut late = session(number, None);
    late.user("late").frames[3].seq = 1 << 40;
    code(journal.append(&shared(&late.frames[3..])).await) == Some(Code::SessionLost)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_tree_has_one_lease_until_its_last_session_lets_go() {
    let (server, one, two) = two_nodes();
    let root = one.start(&session(1, None)).await;
    let middle = one.start(&child(2, 1)).await;
    one.save(&child(3, 2)).await;
    assert_eq!(server.psql("select count(*) from bingo_leases"), "1");
    assert_eq!(code(two.hold(id(3)).await), Some(Code::Locked));
    assert_eq!(code(two.delete(id(3)).await), Some(Code::Locked));
    assert_eq!(code(two.create_child(id(4), id(1)).await), Some(Code::Locked));

    root.release().await;
    assert_eq!(code(two.hold(id(1)).await), Some(Code::Locked));
    middle.release().await;
    let _leaf = two.hold(id(3)).await.unwrap();
    assert_eq!(code(one.hold(id(1)).await), Some(Code::Locked));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn any_node_learns_who_holds_a_tree_and_how_to_reach_it() {
    let (server, one, two) = two_nodes();
    one.advertise("ws://one".into());
    let _held = (one.start(&session(1, None)).await, two.start(&session(3, None)).await);
    one.save(&child(2, 1)).await;

    let holder = async |number| {
        let holder = two.holder(id(number)).await.unwrap()?;
        Some((holder.contact, holder.is_this_process))
    };
    assert_eq!(holder(2).await, Some((Some("ws://one".into()), false)));
    assert_eq!(holder(3).await, Some((None, true)));
    server.psql(&expiry(1));
    assert_eq!((holder(1).await, holder(9).await), (None, None));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_idle_holder_keeps_its_lease_until_it_is_cut_off_and_knows_before_the_takeover() {
    let server = Postgres::start();
    let proxy = Proxy::to(&server);
    let (one, two) = (node(&proxy.url(), SHORT), node(&server.url(), LONG));
    let mut written = session(1, None);
    let mut old = one.start(&written).await;
    let lease = old.lease().unwrap();

    // Each renewal shows as more time remaining. These many outlast the lease as it was granted.
    let remaining = async || two.holder(id(1)).await.unwrap().unwrap().remaining;
    for _ in 0..7 {
        let mut last = remaining().await;
        while std::mem::replace(&mut last, remaining().await) >= last {
            sleep(Duration::from_millis(10)).await;
        }
    }
    assert_eq!(code(two.hold(id(1)).await), Some(Code::Locked));
    assert_eq!((lease.lost().now_or_never(), lease.confirm().await), (None, Ok(())));

    proxy.hang();
    let mut new = two.take(id(1)).await;
    assert_eq!(lease.lost().now_or_never().map(|error| error.code), Some(Code::SessionLost));
    proxy.mend();
    assert!(is_refused(&mut *old, 1).await);
    append(&mut *new, &written.user("mine").frames[3..]).await;
    assert_eq!(one.frames(id(1), 0).await, Ok(written.frames));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_writer_that_does_not_know_of_the_takeover_stores_nothing_and_frees_nothing() {
    let (server, one, two) = two_nodes();
    let (root, sub) = (session(1, None), child(2, 1));
    let mut old = [one.start(&root).await, one.start(&sub).await];
    server.psql(&expiry(1));
    let new = two.hold(id(1)).await.unwrap();

    assert!(is_refused(&mut *old[1], 2).await);
    soon(old[0].lease().unwrap().lost()).await;
    assert!(is_refused(&mut *old[0], 1).await);
    join_all(old.map(Journal::release)).await;
    one.leave().await;
    assert_eq!(new.lease().unwrap().confirm().await, Ok(()));
    assert_eq!(two.frames(id(1), 0).await, Ok(root.frames));
    assert_eq!(two.frames(id(2), 0).await, Ok(sub.frames));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn confirming_asks_the_database() {
    let (server, one, _) = two_nodes();
    let journal = one.start(&session(1, None)).await;
    let lease = journal.lease().unwrap();
    server.psql(&expiry(1));
    assert_eq!(code(lease.confirm().await), Some(Code::SessionLost));
    assert!(lease.lost().now_or_never().is_some());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_old_journal_stays_fenced_when_its_own_node_takes_the_session_again() {
    let (server, one, _) = two_nodes();
    let mut old = one.start(&session(1, None)).await;
    server.psql(&expiry(1));
    assert!(is_refused(&mut *old, 1).await);

    let new = one.hold(id(1)).await.unwrap();
    assert!(is_refused(&mut *old, 1).await);
    old.release().await;
    assert_eq!(new.lease().unwrap().confirm().await, Ok(()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_fenced_writer_does_not_fail_those_that_commit_with_it() {
    let (server, one, _) = two_nodes();
    let mut journals = join_all((0..8).map(async |n| one.start(&session(n, None)).await)).await;
    server.psql(&expiry(3));

    let appends = (0..).zip(&mut journals).map(async |(number, journal)| {
        let frames = shared(&session(number, None).user("together").frames[3..]);
        let failure = code(journal.append(&frames).await);
        (failure, one.frames(id(number), 3).await.unwrap().len())
    });
    let mut expected = vec![(None, 1); 8];
    expected[3] = (Some(Code::SessionLost), 0);
    assert_eq!(join_all(appends).await, expected);
    assert_eq!(
        server.psql("select count(distinct xmin::text) from bingo_frames where seq = 4"),
        "1"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_takeover_that_races_appends_sees_every_frame_that_will_ever_be_acknowledged() {
    let (server, one, two) = two_nodes();
    one.ids().await.unwrap();
    // Widens the gap between an append's check of its lease and its commit.
    server.psql(
        "create function dawdle() returns trigger language plpgsql \
             as 'begin perform pg_sleep(0.1); return null; end'; \
         create trigger dawdle after insert on bingo_frames execute function dawdle()",
    );
    for number in 1..=10 {
        let (mut written, acknowledged) = (session(number, None), Cell::new(3));
        let mut old = one.start(&written).await;
        let write = async {
            while old
                .append(&shared(&written.user("more").frames[acknowledged.get()..]))
                .await
                .is_ok()
            {
                acknowledged.set(written.frames.len());
            }
        };
        let take = async {
            until(async || (acknowledged.get() > 3).then_some(())).await;
            server.psql(&expiry(number));
            let _held = two.take(id(number)).await;
            two.frames(id(number), 0).await.unwrap()
        };
        let ((), seen) = soon(async { join!(write, take) }).await;
        assert_eq!(seen, written.frames[..acknowledged.get()]);
        assert_eq!(two.frames(id(number), 0).await, Ok(seen));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn closing_hands_every_tree_over_at_once() {
    let (_server, one, two) = two_nodes();
    let journals = join_all((0..4).map(async |n| one.start(&session(n, None)).await)).await;
    one.leave().await;

    for (number, mut old) in (0..).zip(journals) {
        assert_eq!(code(two.hold(id(number)).await), None);
        assert!(old.lease().unwrap().lost().now_or_never().is_some());
        assert!(is_refused(&mut *old, number).await);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn letting_go_does_not_wait_for_a_database_that_hangs() {
    let server = Postgres::start();
    let proxy = Proxy::to(&server);
    let store = node(&proxy.url(), LONG);
    let journal = store.start(&session(1, None)).await;
    proxy.hang();
    soon(journal.release()).await;
    soon(store.leave()).await;

    proxy.mend();
    node(&server.url(), LONG).take(id(1)).await;
}
