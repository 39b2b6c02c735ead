use bingo_sdk::Store;

use crate::{StoreExt, id, session};

async fn a_cache_is_replaced_and_goes_with_its_session(store: &dyn Store, other: &dyn Store) {
    store.save(&session(1, None)).await;
    assert_eq!(other.cache(id(1), "state").await, None);
    for bytes in [vec![1; 1 << 20], Vec::new(), vec![2]] {
        store.put_cache(id(1), "state", bytes.clone()).await;
        assert_eq!(other.cache(id(1), "state").await, Some(bytes));
    }
    assert_eq!(other.cache(id(1), "index").await, None);

    store.delete(id(1)).await.unwrap();
    store.put_cache(id(1), "index", vec![3]).await;
    assert_eq!(other.cache(id(1), "state").await, None);
    assert_eq!(other.cache(id(1), "index").await, None);
    assert_eq!(other.ids().await, Ok(Vec::new()));
}

on_both_stores!(a_cache_is_replaced_and_goes_with_its_session);
