//! Sessions and sub-agents in worktrees of their own.

use serde_json::{Value, json};

use super::{Project, REPOSITORY};
use crate::support::{Run, bash};

fn agent(prompt: &str) -> Value {
    json!({"name": "agent", "input": {"prompt": prompt, "isolation": "worktree"}})
}

#[test]
fn sixteen_children_edit_at_once_and_every_change_arrives_or_is_named() {
    let project = Project::new(&format!("{REPOSITORY}; seq 100 >lines; echo uncommitted >src/a"));
    let before = project.shell("git status --porcelain; cat lines");
    let mut replies = vec![
        json!({"tools": Vec::from_iter((1..=16).map(|n| agent(&format!("task-{n}."))))}),
        json!({"text": "Done."}),
    ];
    for n in 1..=16 {
        // The last two change the same line, once both have their copies.
        let line = 5 * n.min(15);
        let meet = if n < 15 {
            String::new()
        } else {
            format!(
                "touch ../../../../{n}; until [ -e ../../../../{} ]; do sleep 0.02; done;",
                31 - n
            )
        };
        let work = bash(&format!("{meet} sed -i {line}s/.*/by-{n}./ lines; cp src/a own-{n}"));
        replies.push(json!({"when": format!("task-{n}."), "tools": [work]}));
        replies.push(json!({"when": format!("task-{n}."), "text": "Done."}));
    }
    let ran =
        project.command(replies.into(), "go").args(["--output-format", "json"]).ran().exits(0);
    let results = String::from_iter(ran.results().into_iter().map(|(_, text)| text));
    assert_eq!(results.matches("Conflict, so not merged: lines.").count(), 1, "{results}");
    assert_eq!(project.shell("grep -c by- lines; cat own-* | grep -c uncommitted"), "15\n16\n");
    let kept =
        project.shell("ls .bingo/worktrees; git branch --list 'worktree-*' --format='%(subject)'");
    assert!(kept.lines().count() == 2 && kept.ends_with("not merged\n"), "{kept}");

    project.say("/rewind");
    assert_eq!(project.shell("git status --porcelain; cat lines"), before);
}

#[test]
fn a_deny_rule_holds_in_a_childs_worktree_and_in_its_parents_files() {
    denies_in_both_places(|_| "src/deep/**".into());
    denies_in_both_places(|project| format!("{}/src/deep/**", project.sandbox.project.display()));
}

fn denies_in_both_places(pattern: fn(&Project) -> String) {
    let project = Project::new(REPOSITORY);
    project.sandbox.configure(&format!("permissions.deny = ['read({})']", pattern(&project)));
    let read = |path: &str| json!({"name": "read", "input": {"path": path}});
    let replies = json!([
        {"tools": [agent("look")]},
        {"when": "look", "tools": [read("src/deep/b"), read("../../../src/deep/b")]},
        {"when": "look", "text": "Done."},
        {"text": "Done."},
    ]);
    let stderr = project.command(replies, "go").ran().exits(0).stderr;
    assert_eq!(stderr.matches("the deny rule").count(), 2, "{stderr}");
    assert_eq!(project.shell("ls .bingo/worktrees; git branch --list 'worktree-*'"), "");
}

#[test]
fn a_clean_worktree_is_removed_and_a_resume_returns_to_it() {
    let project = Project::new(REPOSITORY);
    project.command(json!([{"text": "Hi."}]), "go").args(["--worktree", "fix"]).ran().exits(0);
    assert_eq!(project.shell("ls .bingo/worktrees; git status --porcelain"), "");

    let replies =
        json!([{"tools": [bash("git branch --show-current >branch")]}, {"text": "Done."}]);
    let id = project.sandbox.sessions()[0].to_string();
    project.sandbox.print(replies, &["--resume", &id, "--permission-mode", "bypass", "go"]);
    assert_eq!(project.sandbox.read(".bingo/worktrees/fix/branch"), "worktree-fix\n");
    let stderr = project
        .command(json!([{"text": "Hi."}]), "go")
        .args(["--worktree", "fix"])
        .ran()
        .exits(0)
        .stderr;
    assert!(
        stderr.contains("the worktree is kept") && project.sandbox.sessions().len() == 1,
        "{stderr}"
    );
}

#[test]
fn a_worktree_needs_a_repository_and_a_plain_name() {
    let project = Project::new("true");
    for (name, cause) in [("fix", "not a git repository"), ("../x", "cannot name a worktree")] {
        assert!(
            project.slash("go").args(["--worktree", name]).ran().exits(2).stderr.contains(cause)
        );
    }
}

#[test]
fn a_worktree_with_ignored_work_is_kept_but_not_for_what_tools_built() {
    for (folder, is_kept) in [("notes", true), ("target", false)] {
        let project = Project::new(&format!("{REPOSITORY}; echo {folder}/ >>.git/info/exclude"));
        let work = bash(&format!("mkdir {folder}; echo plan >{folder}/plan"));
        let replies = json!([{"tools": [agent("write")]}, {"when": "write", "tools": [work]}, {"when": "write", "text": "Done."}, {"text": "Done."}]);
        project.command(replies, "go").ran().exits(0);
        let replies = json!([{"tools": [work]}, {"text": "Done."}]);
        project.sandbox.print(replies, &["--worktree", "w", "--permission-mode", "bypass", "go"]);
        assert_eq!(
            project.shell("ls .bingo/worktrees").lines().count(),
            if is_kept { 2 } else { 0 }
        );
    }
}

#[test]
fn a_worktree_whose_checkout_was_killed_is_made_again() {
    let project = Project::new(&format!(
        "{REPOSITORY}; git worktree add -q .bingo/worktrees/w -b worktree-w
        rm -r .bingo/worktrees/w/src; echo initializing >.git/worktrees/w/locked"
    ));
    let mut bingo = project.sandbox.bingo();
    let model = project.sandbox.script(json!([{"text": "Unused."}]));
    assert_eq!(
        bingo.args(["-p", "-m", &model, "--worktree", "w", "!cat src/a"]).ran().exits(0).stdout,
        "1\n"
    );
}
