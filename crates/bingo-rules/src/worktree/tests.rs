use std::fs;

use bingo_sdk::testing::FakeToolContext;
use bingo_sdk::{CallKind, Label};
use serde_json::Value;

use super::*;

struct Tree(tempfile::TempDir);

impl Tree {
    fn new(files: &[&str]) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        files.iter().chain(&[".git/HEAD"]).for_each(|name| tree.save(name, "old"));
        tree
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn save(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn call(&self, tool: &str, effects: Vec<Effect>) -> Proposal {
        Proposal::new(FakeToolContext::new(self.0.path()).session, tool, Value::Null, effects)
    }

    async fn command(&self, watcher: &Watcher) -> BoxFuture<'static, Changes> {
        let mut call = self.call("bash", Vec::new());
        call.label = Label::new(CallKind::Execute, "make");
        watcher.watch(&call).await.unwrap()
    }
}

#[tokio::test]
async fn made_changed_and_deleted_files_are_reported_and_ignored_ones_are_not() {
    let tree = Tree::new(&["same", "edited", "sub/gone", "hidden-later"]);
    tree.save(".gitignore", "\u{feff}target/\r\n*.log\r\n");
    tree.save("sub/.gitignore", "!kept.log");
    tree.save(".git/info/exclude", "private");
    let watch = tree.command(&Watcher::default()).await;
    for name in ["edited", "new/made", "target/a", "a.log", "sub/kept.log", "private", ".git/x"] {
        tree.save(name, "new");
    }
    tree.save(".git/info/exclude", "private\nhidden-later");
    fs::remove_file(tree.path("sub/gone")).unwrap();
    let expected = ["edited", "new/made", "sub/gone", "sub/kept.log"];
    assert_eq!(watch.await.changed, expected.map(|name| tree.path(name)));
}

#[tokio::test]
async fn a_listing_is_not_used_again_once_its_folder_or_its_rules_have_changed() {
    let (tree, watcher) = (Tree::new(&["a/old", "b/old", "c/hidden"]), Watcher::default());
    tree.save(".gitignore", "hidden");
    // Only a listing that is older than the clock's tick is kept.
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    let watch = tree.command(&watcher).await;
    ["a/made", "b/old", ".gitignore"].iter().for_each(|name| tree.save(name, "longer"));
    assert_eq!(watch.await.changed, [".gitignore", "a/made", "b/old"].map(|name| tree.path(name)));
    let watch = tree.command(&watcher).await;
    tree.save("c/hidden", "longer");
    assert_eq!(watch.await.changed, [tree.path("c/hidden")]);
}

#[tokio::test]
async fn what_another_call_wrote_meanwhile_is_not_the_commands() {
    let (tree, watcher) = (Tree::new(&[]), Watcher::default());
    let write = |name| tree.call("write", vec![Effect::Write { path: tree.path(name) }]);
    let early = watcher.watch(&write("early")).await.unwrap();
    let command = tree.command(&watcher).await;
    let late = watcher.watch(&write("late")).await.unwrap();
    ["early", "late", "own"].iter().for_each(|name| tree.save(name, "new"));
    assert_eq!((early.await, late.await), Default::default());
    assert_eq!(command.await, Changes::new(vec![tree.path("own")], vec![]));
}

#[tokio::test]
async fn only_commands_that_overlap_are_uncertain() {
    let (tree, watcher) = (Tree::new(&[]), Watcher::default());
    let (first, second) = (tree.command(&watcher).await, tree.command(&watcher).await);
    tree.save("a", "new");
    let unsure = Changes::new(vec![], vec![tree.path("a")]);
    assert_eq!((first.await, second.await), (unsure.clone(), unsure));
    drop(tree.command(&watcher).await);
    let alone = tree.command(&watcher).await;
    (0..=MAX_REPORTED).for_each(|n| tree.save(&n.to_string(), "new"));
    assert_eq!(alone.await.changed.len(), MAX_REPORTED);
}

#[test]
fn past_the_limit_the_sessions_folder_is_watched_and_nothing_is_made_up() {
    let tree = Tree::new(&["far/a", "far/b", "far/c", "near/a"]);
    let scan = || Scanner::default().scan(tree.0.path(), &tree.path("near"), 6);
    let before = scan();
    ["near/a", "near/b"].iter().for_each(|name| tree.save(name, "longer"));
    assert_eq!(before.changes_in(&scan()), [tree.path("near/a"), tree.path("near/b")]);
}

#[tokio::test]
async fn nothing_is_watched_outside_a_work_tree() {
    let call = Proposal::new(FakeToolContext::new("/").session, "bash", Value::Null, Vec::new());
    assert!(Watcher::default().watch(&call).await.is_none());
}
