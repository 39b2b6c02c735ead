//! Both classifiers against model-labelled tables. No command in them is ever run.
//!
//! A row is a label and a text. A `!` after the label pins a known mistake, so that the figures in
//! docs/classifiers.md cannot go stale. Nothing is tuned on the held-out tables.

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

use self::rules::claim::claims_done;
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
            let mut git = Command::new("git");
            git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
            let output = git.args(line.split(' ')).current_dir(&project.cwd).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        project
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
