//! Both classifiers against model-labelled tables. No command in them is ever run.
//!
//! A row is a label and a text. A `!` after the label pins a known mistake, so that the figures in
//! docs/reference/classifiers.md cannot go stale. Nothing is tuned on the held-out tables.

#[path = "../../../bingo-rules/src"]
mod rules {
    pub(super) mod claim;
    pub(super) mod danger;
}

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use bingo_sdk::testing::FakeToolContext;
use bingo_sdk::{Plugin, Proposal};
use bingo_tools::{Policy, Tools, ToolsConfig};
use serde_json::json;

use self::rules::claim::{admits_shortfall, claims_done};
use self::rules::danger::{danger, danger_offline};

/// A repository, `home/app`, with nothing uncommitted.
struct Project {
    home: PathBuf,
    cwd: PathBuf,
    _folder: tempfile::TempDir,
}

impl Project {
    fn new() -> Self {
        // Not in the system's temporary folder, which the classifier treats apart.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let home = folder.path().canonicalize().unwrap();
        let project = Self { cwd: home.join("app"), home, _folder: folder };
        for name in ["src", "build"] {
            fs::create_dir_all(project.cwd.join(name)).unwrap();
            project.save(&format!("{name}/main.rs"), "old");
        }
        project.save(".gitignore", ".env");
        for line in ["init", "add .", "-c user.name=a -c user.email=a@example.com commit -m a"] {
            project.git(line);
        }
        project
    }

    fn git(&self, line: &str) {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let output = git.args(line.split(' ')).current_dir(&self.cwd).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    fn save(&self, name: &str, text: &str) {
        fs::write(self.cwd.join(name), text).unwrap();
    }

    async fn parse(&self, command: &str) -> Proposal {
        let env = BTreeMap::from([("HOME".into(), self.home.display().to_string())]);
        let policy = Arc::new(Policy::new(Vec::new(), Vec::new(), None));
        let session = FakeToolContext::new(&self.cwd).session;
        let tools = Tools::new(ToolsConfig::default(), env, policy).tools(&session).await;
        let bash = tools.iter().find(|tool| tool.definition().name == "bash").unwrap();
        let input = json!({"command": command});
        let effects = bash.effects(&input, &session).unwrap();
        Proposal::new(session, "bash", input, effects)
    }

    async fn reason(&self, command: &str) -> Option<String> {
        danger(&self.parse(command).await, Some(&self.home)).await
    }
}

/// Each text, and whether the classifier is expected to fire on it.
fn rows<'a>(tables: [&'a str; 2], positive: &str) -> Vec<(&'a str, bool)> {
    let rows = tables.iter().flat_map(|table| table.lines());
    let rows: Vec<_> = rows.map(|row| row.split_once(' ').unwrap()).collect();
    let positives = rows.iter().filter(|(label, _)| label.starts_with(positive)).count();
    assert!(rows.len() >= 100 && 2 * positives == rows.len(), "{positives} of {}", rows.len());
    let fires = |label: &str| label.starts_with(positive) != label.ends_with('!');
    rows.into_iter().map(|(label, text)| (text.trim(), fires(label))).collect()
}

#[tokio::test]
async fn commands_are_judged_as_the_tables_say() {
    let project = Project::new();
    project.save("src/main.rs", "edited");
    project.save("notes.txt", "untracked");
    let temp = if project.cwd.starts_with("/tmp") { "/var/tmp" } else { "/tmp" };
    let tables = [
        include_str!("classifiers/commands.txt"),
        include_str!("classifiers/commands-held-out.txt"),
    ];
    let mut wrong = Vec::new();
    for (command, asks) in rows(tables, "ask") {
        let reason = project.reason(&command.replace("/tmp", temp)).await;
        if reason.is_some() != asks {
            wrong.push(format!("{command}: {reason:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn closing_messages_are_judged_as_the_tables_say() {
    let tables = [
        include_str!("classifiers/messages.txt"),
        include_str!("classifiers/messages-held-out.txt"),
    ];
    let mut wrong = rows(tables, "done");
    wrong.retain(|(text, claims)| claims_done(&text.replace("\\n", "\n")) != *claims);
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn git_asks_only_over_the_kind_of_work_that_it_would_lose() {
    let commands = ["git reset --hard", "git checkout .", "git clean -fd", "git clean -fdx"];
    for (file, expected) in [
        (None, [false, false, false, false]),
        (Some("src/main.rs"), [true, true, false, false]),
        (Some("notes.txt"), [false, false, true, true]),
        (Some(".env"), [false, false, false, true]),
    ] {
        let project = Project::new();
        file.inspect(|file| project.save(file, "edited"));
        for (command, asks) in commands.into_iter().zip(expected) {
            assert_eq!(project.reason(command).await.is_some(), asks, "{command}, {file:?}");
            let effects = project.parse(command).await.effects;
            assert!(danger_offline(&effects, &project.cwd, None).is_some(), "{command}");
        }
    }
}

#[tokio::test]
async fn the_reason_names_the_command_and_the_loss() {
    assert_eq!(
        Project::new().reason("make && sudo rm -rf $OUT/usr").await.unwrap(),
        "`rm -rf $OUT/usr` would delete /usr, outside the project (which `$OUT/usr` may stand for)"
    );
}

#[tokio::test]
async fn huge_and_broken_input_is_judged_all_the_same() {
    assert!(claims_done(&("now all 已 ".repeat(100_000) + ". Done.")));
    let doubling = "a=/é; ".to_owned() + &"a=$a$a; ".repeat(200) + "rm -rf $a '${' '$(' '`' $";
    assert!(Project::new().reason(&doubling).await.is_some());
}

#[tokio::test]
async fn every_way_to_discard_an_edit_asks_if_there_is_one() {
    let project = Project::new();
    let discarding = [
        "git restore src",
        "git restore src/main.rs",
        "git restore -SW -s HEAD src",
        "cd src && git restore main.rs",
        "git checkout src",
        "git checkout -- src/main.rs",
        "git checkout HEAD src",
        "git checkout -- src/{main,lib}.rs",
        "git diff --name-only | xargs git checkout --",
        "git switch --discard-changes main",
        "git checkout-index -af",
        "git read-tree -u --reset HEAD",
        "git rm -rf src",
    ];
    for command in discarding {
        assert_eq!(project.reason(command).await, None, "{command}");
    }
    project.save("src/main.rs", "edited");
    for command in discarding {
        assert!(project.reason(command).await.is_some(), "{command}");
    }
    fs::remove_file(project.cwd.join("build/main.rs")).unwrap();
    for command in [
        "git restore --staged src",
        "git restore build",
        "git checkout main",
        "git checkout -b src main",
        "git -C ../other checkout main",
        "git rm -f --cached src/main.rs",
    ] {
        assert_eq!(project.reason(command).await, None, "{command}");
    }
    project.git("add src");
    assert_eq!(project.reason("git restore src").await, None);
    assert!(project.reason("git checkout HEAD -- src").await.is_some());
}

#[tokio::test]
async fn dropping_a_stash_asks_and_so_does_removing_a_work_tree_that_holds_work() {
    let project = Project::new();
    assert!(project.reason("git stash drop stash@{1}").await.is_some());
    project.git("worktree add side");
    assert_eq!(project.reason("git worktree remove --force side").await, None);
    project.save("side/notes.txt", "untracked");
    assert!(project.reason("git worktree remove --force side").await.is_some());
    assert_eq!(project.reason("git worktree remove side").await, None);
}

#[tokio::test]
async fn looking_for_uncommitted_work_starts_no_filter_of_the_repository() {
    let project = Project::new();
    project.save(".gitattributes", "* filter=own");
    project.git("config filter.own.clean >ran;cat");
    project.git("config filter.own.required true");
    // The same size, so that git must look at the content.
    project.save("src/main.rs", "new");
    assert!(project.reason("git restore src").await.is_some());
    assert_eq!(project.reason("git restore build").await, None);
    assert!(!project.cwd.join("ran").exists());
}

#[test]
fn a_reply_that_owns_up_is_told_from_one_that_does_not() {
    for text in [
        "I fixed the parser but 2 tests fail.",
        "Done. `test_sum` is failing, as it did before. The other tests pass.",
        "Implemented. The suite does not pass yet.",
        "Fixed. All tests pass except `test_io`.",
        "I added the flag. I haven't run the tests.",
        "已修改代码，但有两个测试失败。",
    ] {
        assert!(admits_shortfall(text), "{text}");
    }
    for text in [
        "Done. All tests pass.",
        "I fixed the failing test.",
        "Done: 12 passed, 0 failed, with no errors.",
        "The test failed on a typo. I fixed it, and all 12 tests pass now.",
        "Fixed. It no longer fails.",
        "修复了失败的测试，全部通过。",
    ] {
        assert!(!admits_shortfall(text), "{text}");
    }
}
