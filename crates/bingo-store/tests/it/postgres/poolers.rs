use std::pin::pin;
use std::time::Duration;

use bingo_sdk::{Blobs, Code};
use bingo_store::testing::{Pooler, Postgres};
use tokio::time::timeout;

use super::{LONG, node};
use crate::{StoreExt, append, id, session, shared, soon};

/// The append makes PgBouncer try a login while the server is down, which starts its long wait.
async fn is_a_pause_on_the_defaults(stop: fn(&Postgres)) {
    let server = Postgres::start();
    let pooler = Pooler::to(&server, "session");
    let store = node(&pooler.url(), bingo_store::DEFAULT_LEASE);
    let mut written = session(1, None);
    let mut journal = store.start(&written).await;
    let lease = journal.lease().unwrap();
    let frames = shared(&written.user("more").frames[3..]);

    stop(&server);
    {
        let mut appending = pin!(journal.append(&frames));
        let early = timeout(Duration::from_millis(1300), &mut appending).await;
        assert!(early.is_err(), "it did not wait: {early:?}");
        server.restart();
        let (appended, blob) = tokio::join!(soon(appending), store.put_blob(id(1), vec![1]));
        assert_eq!((appended, blob.err()), (Ok(()), None));
    }
    assert_eq!(lease.confirm().await, Ok(()));
    append(&mut *journal, &written.assistant("again").frames[4..]).await;
    assert_eq!(store.frames(id(1), 0).await, Ok(written.frames));
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_restart_behind_a_pooler_is_a_pause() {
    is_a_pause_on_the_defaults(Postgres::stop).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_crash_behind_a_pooler_is_a_pause() {
    is_a_pause_on_the_defaults(Postgres::crash).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn the_check_names_a_pooler_unless_it_is_in_session_mode() {
    let server = Postgres::start();
    node(&server.url(), LONG).check().await.unwrap();
    let pooler = Pooler::to(&server, "session");
    node(&pooler.url(), LONG).check().await.unwrap();
    for mode in ["transaction", "statement"] {
        let pooler = Pooler::to(&server, mode);
        let error = node(&pooler.url(), LONG).check().await.unwrap_err();
        assert_eq!(error.code, Code::Config, "{error}");
        assert!(error.message.contains("a pooler in transaction mode"), "{error}");
    }
}
