use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use bingo_sdk::testing::PNG;
use bingo_sdk::{BlobId, Blobs, Code, Store};

use super::{Scratch, walk};
use crate::{StoreExt, id, session};

async fn two_sessions_with_one_image() -> (Scratch, BlobId) {
    let store = Scratch::new();
    for number in [1, 2] {
        store.save(&session(number, None)).await;
        for _ in 0..2 {
            assert_eq!(store.put_blob(id(number), PNG.into()).await, Ok(BlobId::of(PNG)));
        }
    }
    (store, BlobId::of(PNG))
}

fn copies(store: &Scratch) -> usize {
    let files = walk(&store.data).into_iter().filter(|path| fs::read(path).is_ok_and(|b| b == PNG));
    files.map(|path| path.metadata().unwrap().ino()).collect::<HashSet<_>>().len()
}

#[tokio::test]
async fn a_shared_blob_is_one_file_which_goes_with_its_last_session() {
    let (store, _) = two_sessions_with_one_image().await;
    assert_eq!(copies(&store), 1);

    store.delete(id(1)).await.unwrap();
    assert_eq!(copies(&store), 1);
    store.delete(id(2)).await.unwrap();
    assert_eq!(copies(&store), 0);
}

#[tokio::test]
async fn the_session_folders_alone_hold_every_blob() {
    let (store, blob) = two_sessions_with_one_image().await;
    fs::remove_dir_all(store.data.join("blobs")).unwrap();
    assert_eq!(store.blob(&blob).await, Ok(PNG.into()));
}

#[tokio::test]
async fn a_damaged_blob_is_reported_and_storing_it_again_mends_it() {
    let (store, blob) = two_sessions_with_one_image().await;
    fs::write(store.data.join("blobs").join(blob.as_str()), "").unwrap();
    assert_eq!(store.blob(&blob).await.unwrap_err().code, Code::Damaged);

    store.put_blob(id(2), PNG.into()).await.unwrap();
    assert_eq!(store.blob(&blob).await, Ok(PNG.into()));
}

#[tokio::test]
async fn deleting_again_finishes_a_delete_that_a_crash_cut_short() {
    let (store, _) = two_sessions_with_one_image().await;
    store.delete(id(1)).await.unwrap();
    fs::remove_file(store.journal_path(id(2))).unwrap();
    store.delete(id(2)).await.unwrap();
    assert_eq!(copies(&store), 0);
}

#[tokio::test]
async fn a_draft_that_a_killed_process_left_goes_when_any_session_opens() {
    let (store, _) = two_sessions_with_one_image().await;
    let drafts = store.data.join("sessions/.drafts");
    assert!(!drafts.exists());
    fs::create_dir(&drafts).unwrap();
    fs::write(drafts.join("draft"), "half a blob").unwrap();

    let writer = fs::File::open(store.data.join("sessions")).unwrap();
    writer.lock_shared().unwrap();
    store.save(&session(3, None)).await;
    assert!(drafts.join("draft").exists(), "a live writer lost its draft");

    writer.unlock().unwrap();
    store.save(&session(4, None)).await;
    assert!(!drafts.exists());
}
