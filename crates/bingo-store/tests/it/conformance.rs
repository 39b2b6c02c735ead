//! What every store must do. Each claim runs once on files and once on PostgreSQL.

/// Makes two tests of each function. One that is left out is reported as dead code.
macro_rules! on_both_stores {
    ($($claim:ident),* $(,)?) => {
        mod on_files {
            $(#[tokio::test]
            async fn $claim() {
                let folder = tempfile::tempdir().unwrap();
                let open = || bingo_store::FileStore::new(folder.path().join("bingo"), false);
                super::$claim(&open(), &open()).await;
            })*
        }

        mod on_postgres {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $claim() {
                let server = bingo_store::testing::Postgres::start();
                let open = || crate::postgres::node(&server.url(), crate::postgres::LONG);
                super::$claim(&open(), &open()).await;
            })*
        }
    };
}

// Each function gets two handles on one empty store, as two processes would have.
mod blobs;
mod caches;
mod frames;
mod holding;
mod keys;
mod listing;
