//! Holders that die, freeze, leave or lose the database.

use super::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn the_guests_of_a_frozen_holder_go_on_and_its_own_clients_hang_up_and_dial_again() {
    let cluster = Cluster::new(SHORT);
    let [first, second, third] = [(); 3].map(|()| cluster.node(ok()));
    let mut connected = Watcher::of(create(&first.0.remote(), &cluster.sandbox).await);
    let id = connected.id();
    let mut own = Watcher::on(&first, id).await;
    let mut guests = [Watcher::on(&second, id).await, Watcher::on(&third, id).await];
    own.say("before");
    own.completes().await;
    first.freeze();
    guests[0].say("unacknowledged");
    for guest in &mut guests {
        guest.completes().await;
        guest.completes().await;
    }

    // Its own clients give it up while it is still frozen, long before the usual 80 s.
    let rest = tokio::time::timeout(PATIENCE / 2, own.attachment.frames.by_ref().count()).await;
    assert!(rest.is_ok());
    first.thaw();
    connected.completes().await;
    connected.completes().await;
    connected.say("after");
    let [a, b] = &mut guests;
    let mut watchers = [a, b, &mut connected];
    futures::future::join_all(watchers.iter_mut().map(|it| it.completes())).await;
    let journal = cluster.journal(id);
    assert_eq!(
        prompts(&journal),
        ["before", "unacknowledged", "after"].map(|it| (it.into(), true))
    );
    watchers.iter().for_each(|it| it.missed_nothing(&journal));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_guest_that_follows_a_tree_has_each_stored_frame_of_it_once_after_a_takeover() {
    let cluster = Cluster::new(SHORT);
    let first = cluster.node(json!([
        {"tools": [{"name": "agent", "input": {"prompt": "scout"}}]},
        {"text": "done"},
        {"when": "scout", "text": "never whole", "chunks": 2, "stall_after": 1},
    ]));
    let second = cluster.node(ok());
    let own = first.create(&cluster).await;
    let (id, mut tree) = (own.session.id(), options());
    tree.children = true;
    let joined = second.client().await.open(Selector::ById { id }, tree).await;
    let mut guest = Watcher::of(joined.unwrap());
    guest.say("go");
    let child = loop {
        let frame = guest.next().await;
        if frame.session != id && matches!(frame.event, Event::ItemDelta { .. }) {
            break frame.session;
        }
    };
    first.freeze();
    guest.until(|it| matches!(it, Event::SessionUpdated { opened: true, .. })).await;
    guest.say("/usage");
    guest.until(|it| matches!(it, Event::IntentAck { outcome: Outcome::Applied, .. })).await;

    // The node may be recovering the child meanwhile, so its frames can come after that ack.
    let journal = cluster.journal(child);
    let end = journal.last().unwrap().seq;
    while !guest.seen.iter().any(|it| it.session == child && it.seq >= end) {
        guest.next().await;
    }
    guest.missed_nothing(&cluster.journal(id));
    let stored = guest.seen.iter().filter(|it| it.session == child && it.event.is_durable());
    let stored = stored.filter(|it| it.seq <= end);
    assert_eq!(Vec::from_iter(stored.map(|it| Frame::clone(it))), journal);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn an_open_waits_out_the_lease_of_a_dead_or_a_frozen_holder() {
    let cluster = Cluster::new(SHORT);
    let [dead, frozen, heir] = [(); 3].map(|()| cluster.node(ok()));
    let held = [dead.create(&cluster).await, frozen.create(&cluster).await];
    dead.kill();
    frozen.freeze();
    let [a, b] = held.each_ref().map(|it| Watcher::on(&heir, it.session.id()));
    for mut client in <[_; 2]>::from(tokio::join!(a, b)) {
        client.say("go");
        client.completes().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_clean_shutdown_hands_over_with_no_wait_for_the_lease() {
    let cluster = Cluster::new(LONG);
    let (first, second) = (cluster.node(ok()), cluster.node(ok()));
    let mut alone = Watcher::of(first.create(&cluster).await);
    let shared = first.create(&cluster).await;
    let mut guest = Watcher::on(&second, shared.session.id()).await;
    alone.stall_with_a_queue().await;
    guest.stall_with_a_queue().await;
    assert_eq!(first.stop(), Some(0));
    guest.completes().await;
    guest.missed_nothing(&cluster.journal(guest.id()));
    served(&cluster, alone.id());

    let print = ["-p", "--output-format", "json", "--model", &cluster.sandbox.script(ok()), "hi"];
    let printed = cluster.bingo().args(print).ran().exits(0).session();
    assert!(holder(&cluster, printed).await.is_none());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_node_picks_up_a_dead_ones_work_and_its_own_after_an_outage() {
    let cluster = Cluster::new(SHORT);
    let (first, second) = (cluster.node(ok()), cluster.node(ok()));
    let mut orphan = Watcher::of(first.create(&cluster).await);
    orphan.stall_with_a_queue().await;
    first.kill();
    served(&cluster, orphan.id());

    let mut own = Watcher::of(second.create(&cluster).await);
    own.stall_with_a_queue().await;
    cluster.database.stop();
    own.until(is_loss).await;
    cluster.database.restart();
    served(&cluster, own.id());
    assert_eq!(prompts(&cluster.journal(own.id())), [("queued".into(), true)]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_node_that_lacks_the_folder_joins_a_holder_but_takes_nothing() {
    let cluster = Cluster::new(SHORT);
    let (first, second) = (cluster.node(ok()), cluster.node(ok()));
    let [cwd, away] = ["work", "away"].map(|name| cluster.sandbox.root.join(name));
    fs::create_dir(&cwd).unwrap();
    let spec = Spec { cwd: cwd.clone(), ..Spec::default() };
    let own = first.client().await.open(Selector::Create { spec }, options()).await.unwrap();
    let (id, mut own) = (own.session.id(), Watcher::of(own));
    own.stall_with_a_queue().await;
    fs::rename(&cwd, &away).unwrap();
    let mut guest = Watcher::on(&second, id).await;
    first.kill();
    let journal = cluster.journal(id);

    guest.until(is_loss).await;
    refused(second.open(id).await, Code::NotFound, cwd.to_str().unwrap());
    let print = cluster.bingo().args(["-p", "--resume", &id.to_string(), "hi"]).ran().exits(2);
    assert!(print.stderr.contains("this node does not take"), "{}", print.stderr);
    assert!(holder(&cluster, id).await.is_none());
    assert_eq!(cluster.journal(id), journal);
    fs::rename(&away, &cwd).unwrap();
    served(&cluster, id);
}
