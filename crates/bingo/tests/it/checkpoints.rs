//! Checkpoints: whatever a turn did to the project's files can be taken back, and brought back.

mod property;
mod worktrees;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::commands::{edit, write};
use crate::support::rpc::Rpc;
use crate::support::{Ran, Run, Sandbox, bash};

/// Each path with its mode, and its content or its link's target.
type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

fn tree(root: &Path) -> Tree {
    let (mut tree, mut folders) = (Tree::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let found = path.symlink_metadata().unwrap();
            let target = fs::read_link(&path).map(|it| it.into_os_string().into_encoded_bytes());
            let content = target.or_else(|_| fs::read(&path)).unwrap_or_default();
            folders.extend(found.is_dir().then(|| path.clone()));
            tree.insert(path.strip_prefix(root).unwrap().into(), (found.mode(), content));
        }
    }
    tree
}

/// A project, and one session in it that each run continues.
struct Project {
    sandbox: Sandbox,
}

const UNASKED: [&str; 8] = [
    "--permission-mode",
    "bypass",
    "--set",
    "rules.unverified-completion.enabled=false",
    "--set",
    "rules.dangerous-command.enabled=false",
    "--set",
    "store.sync=false",
];

impl Project {
    fn new(set_up: &str) -> Self {
        let project = Self { sandbox: Sandbox::new() };
        project.shell(set_up);
        project
    }

    /// As the user does, outside bingo.
    fn shell(&self, line: &str) -> String {
        let mut shell = Command::new("bash");
        shell
            .args(["-ec", line])
            .current_dir(&self.sandbox.project)
            .env_clear()
            .env("PATH", "/usr/bin:/bin");
        for who in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{who}_NAME"), "a").env(format!("GIT_{who}_EMAIL"), "a@a.test");
        }
        shell.ran().exits(0).stdout
    }

    fn command(&self, replies: Value, input: &str) -> Command {
        let mut bingo = self.sandbox.bingo();
        bingo.args(["-p", "--model", &self.sandbox.script(replies)]).args(UNASKED);
        bingo.args((!self.sandbox.sessions().is_empty()).then_some("--continue")).arg(input);
        bingo
    }

    fn turn(&self, calls: &[Value]) -> Ran {
        self.command(json!([{"tools": calls}, {"text": "Done."}]), "go").ran()
    }

    /// An input that the model does not answer.
    fn slash(&self, input: &str) -> Command {
        self.command(json!([{"text": "Unused."}]), input)
    }

    fn say(&self, command: &str) -> String {
        self.slash(command).ran().exits(0).stdout
    }

    fn tree(&self) -> Tree {
        tree(&self.sandbox.project)
    }

    fn stored_bytes(&self) -> usize {
        tree(&self.sandbox.bingo_home).values().map(|(_, content)| content.len()).sum()
    }
}

const REPOSITORY: &str = "git init -q; mkdir -p src/deep; echo 1 >src/a; echo 2 >src/deep/b; git add .; git commit -qm first";

#[test]
fn a_removed_folder_comes_back_whole_and_git_is_untouched() {
    let project = Project::new(&format!(
        r"{REPOSITORY}; echo uncommitted >>src/a; echo new >src/untracked; chmod 751 src/a src/deep
        mkdir src/empty; ln -s /etc/passwd src/out; echo odd >$'src/\xff'; echo '*.log' >.gitignore; echo log >src/x.log"
    ));
    let before = project.tree();
    project.turn(&[bash("rm -rf src")]).exits(0);
    let after = project.tree();
    assert!(
        project.say("/rewind preview").contains("Would restore src/a.") && project.tree() == after
    );
    project.say("/rewind");
    assert_eq!(project.tree(), before);
    project.say("/redo");
    assert_eq!(project.tree(), after);
    assert!(project.say("/rewind list").contains("go"));
}

#[test]
fn a_large_repository_lends_its_content_unless_git_converts_it() {
    let project = Project::new(
        r"git init -q; mkdir src; for n in $(seq 3000); do echo $n >src/a-file-with-a-long-name-$n; done
        printf 'a\r\n' >src/crlf; echo 'crlf text' >.gitattributes; sleep 0.02; git add . 2>/dev/null; git commit -qm first",
    );
    let before = project.tree();
    project.turn(&[bash("touch src/*1; rm src/*00 src/crlf")]).exits(0);
    assert!(tree(&project.sandbox.bingo_home).len() < 1000);
    project.say("/rewind");
    assert_eq!(project.tree(), before);
}

#[test]
fn a_redirection_a_rename_and_a_change_of_kind_come_back_outside_git() {
    let project = Project::new(
        "echo notes >notes.txt; echo old >old.md; mkdir d; echo in >d/in; echo f >f; echo m >m",
    );
    let before = project.tree();
    project.turn(&[write("new.md", "new"), bash("echo gone >notes.txt; rm old.md; mv d e; echo d >d; rm f; mkdir f; chmod 700 m; chmod 500 e")]).exits(0);
    insta::assert_snapshot!(project.say("/diff notes.txt"), @r"
    modified notes.txt  +1 -1

    --- notes.txt
    +++ notes.txt
    @@ -1 +1 @@
    -notes
    +gone
    ");
    assert!(project.say("/diff").contains("modified m  mode 644 to 700"));
    project.say("/rewind");
    assert_eq!(project.tree(), before);
}

#[test]
fn a_persons_lines_are_merged_and_an_overlap_is_left_and_named() {
    let project = Project::new("seq 9 >apart; seq 9 >overlap");
    project.turn(&[bash("sed -i s/1/one/ apart overlap")]).exits(0);
    project.shell("sed -i s/9/nine/ apart; sed -i s/one/uno/ overlap; echo mine >mine");
    project.turn(&[bash("sed -i s/5/five/ apart")]).exits(0);
    insta::assert_snapshot!(project.say("/rewind 1"), @r"
    Rewound to before turn 1: go
    Merged apart, keeping what else changed in it.
    Conflict: kept overlap as it is: it has changed since the session wrote it.
    ");
    assert_eq!(
        project.shell("echo $(cat apart) $(head -1 overlap) $(cat mine)"),
        "1 2 3 4 5 6 7 8 nine uno mine\n"
    );
}

#[test]
fn a_change_of_ignore_rules_neither_deletes_nor_hides_anything() {
    let project = Project::new(
        "git init -q; echo cache/ >.gitignore; mkdir cache src; echo kept >cache/a; echo a >src/a",
    );
    let before = project.tree();
    project.turn(&[bash("echo src/ >.gitignore; echo b >src/a"), bash("touch x")]).exits(0);
    project.say("/rewind");
    assert_eq!(project.tree(), before);
}

#[test]
fn nested_repositories_keep_their_own_git_and_commits_are_named() {
    let project = Project::new(&format!("{REPOSITORY}; mkdir lib nested; (cd lib; {REPOSITORY}); (cd nested; {REPOSITORY})
        git -c protocol.file.allow=always submodule -q add ./lib sub; git config user.name a; git config user.email a@a.test"));
    project
        .turn(&[bash(
            "rm -rf nested; echo x >sub/src/a; echo y >src/a; git commit -qm 'Its work' src/a",
        )])
        .exits(0);
    let head = project.shell("git rev-parse HEAD");
    let report = project.say("/rewind");
    assert!(
        report.contains("Cannot restore nested/.git")
            && report.contains(&format!("stay in git: {head:.7} Its work.")),
        "{report}"
    );
    assert_eq!(
        project.shell("cat nested/src/a sub/src/a src/a; git rev-parse HEAD"),
        format!("1\n1\n1\n{head}")
    );
}

#[test]
fn a_folder_that_has_become_a_link_is_not_written_through() {
    let project = Project::new("mkdir d ../outside; echo old >d/a");
    project.turn(&[bash("rm d/a")]).exits(0);
    project.shell("rmdir d; ln -s ../outside d");
    assert!(project.say("/rewind").contains("kept d/a"));
    assert_eq!(project.shell("ls ../outside"), "");
}

#[test]
fn one_half_goes_back_alone_and_the_model_is_told() {
    let project = Project::new("echo old >a");
    let journal =
        || fs::read_to_string(project.sandbox.journal_path(project.sandbox.sessions()[0])).unwrap();
    project.turn(&[bash("echo new >a")]).exits(0);
    project.say("/rewind files");
    assert!(project.sandbox.read("a") == "old\n" && project.say("/rewind list").contains("go"));
    assert!(
        journal().contains(
            "not as the conversation says, so read them again before you rely on them: a"
        )
    );
    project.say("/redo");
    project.say("/rewind 1 CHAT");
    assert!(
        project.sandbox.read("a") == "new\n" && project.say("/rewind list").contains("no turns")
    );
    assert!(journal().contains("kept the files as later turns left them"));
}

#[test]
fn after_another_turn_a_redo_brings_back_the_files_alone() {
    let project = Project::new("true");
    project.turn(&[bash("echo a >a")]).exits(0);
    project.say("/rewind");
    project.turn(&[bash("echo b >b")]).exits(0);
    assert_eq!(project.say("/redo"), "Undid the rewind of the files.\nRestored a.\n");
    assert_eq!(project.shell("cat a b"), "a\nb\n");
    assert!(project.slash("/redo").ran().exits(2).stderr.contains("no rewind to undo"));
}

#[test]
fn what_a_background_job_does_between_calls_is_covered() {
    let project = Project::new("echo old >a");
    let command = "echo up; until [ -e ../go ]; do sleep 0.01; done; echo new >a";
    let job = json!({"name": "bash", "input": {"command": command, "background": true}});
    let replies = json!([{"tools": [job]}, {"text": "Started."}, {"text": "It ended."}]);
    let mut rpc = Rpc::start(&project.sandbox, replies, &UNASKED);
    let session = rpc.create(&project.sandbox);
    rpc.submit(session, "go");
    rpc.turn_end();
    project.shell("touch ../go");
    rpc.turn_end();
    rpc.close_stdin().exit_code();
    assert_eq!(project.sandbox.read("a"), "new\n");
    assert!(
        project.say("/rewind 1").contains("perhaps by your hand, and /redo brings them back: a.")
    );
    assert_eq!(project.sandbox.read("a"), "old\n");
}

#[test]
fn a_secret_file_is_restored_and_its_content_reaches_no_session() {
    let project = Project::new("echo PIN=hunter-one >.env");
    project.turn(&[bash("sed -i y/o/0/ .env; cp .env copy")]).exits(0);
    assert!(project.say("/diff").contains("modified .env  (its content is secret)"));
    project.say("/rewind");
    assert_eq!(project.sandbox.read(".env"), "PIN=hunter-one\n");
    let mut stored = tree(&project.sandbox.bingo_home);
    stored.retain(|path, _| !path.iter().any(|name| name == "checkpoints"));
    assert!(
        stored.values().all(|(_, content)| !String::from_utf8_lossy(content).contains("hunter"))
    );
}

#[test]
fn many_edits_of_a_large_file_store_it_once() {
    let project = Project::new("head -c 1500000 /dev/urandom | base64 >big; echo end0 >>big");
    let before = project.tree();
    project
        .turn(&Vec::from_iter(
            (0..10).map(|n| edit("big", &format!("\nend{n}\n"), &format!("\nend{}\n", n + 1))),
        ))
        .exits(0);
    assert!(
        project.stored_bytes() < 2 * before[Path::new("big")].1.len(),
        "{}",
        project.stored_bytes()
    );
    project.say("/rewind");
    assert!(project.tree() == before);
}

#[test]
fn past_the_cap_the_oldest_checkpoints_go_and_what_is_lost_is_named() {
    let project = Project::new("head -c 3000000 /dev/zero >huge");
    project.sandbox.configure("checkpoints.max_mib = 2");
    let refill = || project.turn(&[bash("head -c 400000 /dev/urandom >a")]).exits(0);
    assert!(refill().stderr.contains("too large for checkpoints"));
    (0..8).for_each(|_| drop(refill()));
    let before = project.tree();
    project.turn(&[bash("rm a huge")]).exits(0);
    assert!(project.stored_bytes() < 2_300_000, "{}", project.stored_bytes());
    assert!(project.say("/rewind").contains("Cannot restore huge"));
    assert!(project.tree()[Path::new("a")] == before[Path::new("a")]);
    assert!(project.say("/rewind 1").contains("whose checkpoints are gone: a"));
}

#[test]
fn a_call_whose_change_could_not_be_restored_does_not_start() {
    let project = Project::new("head -c 200000 /dev/urandom >precious");
    let bingo = project.command(json!([{"tools": [bash("rm precious")]}, {"text": "Done."}]), "go");
    let ran = crate::support::limited(&["-f 100"], &bingo).ran();
    assert!(ran.stderr.contains("Not run: no checkpoint could be taken"), "{}", ran.stderr);
    assert!(project.sandbox.project.join("precious").exists());
}

#[test]
fn what_was_moved_out_of_an_uncovered_place_is_kept() {
    let project = Project::new(
        "git init -q; echo data/ >.gitignore; mkdir data; echo only >data/x; echo a >a; sleep 0.05",
    );
    project.turn(&[bash("mv data old; mv a b")]).exits(0);
    assert!(project.say("/rewind").contains("Cannot move old/x back"));
    assert_eq!(project.shell("ls; cat old/x"), "a\nold\nonly\n");
}

#[test]
fn a_tracked_file_in_an_ignored_folder_is_covered() {
    let project =
        Project::new(&format!("{REPOSITORY}; echo src/ >.gitignore; echo mine >src/deep/b"));
    project.turn(&[bash("git checkout -q .")]).exits(0);
    project.say("/rewind");
    assert_eq!(project.sandbox.read("src/deep/b"), "mine\n");
}

#[test]
fn no_diff_shows_a_copy_of_a_secret_file() {
    let project = Project::new("echo PIN=hunter-one >.env; echo PIN=hunter-two >.env.local");
    project.turn(&[bash("cp .env copy; mv .env.local moved")]).exits(0);
    project.turn(&[bash("mv moved again")]).exits(0);
    for command in ["/diff", "/diff copy", "/diff again", "/diff 2"] {
        let diff = project.say(command);
        assert!(
            diff.contains("its content is secret") && !diff.contains("hunter"),
            "{command}: {diff}"
        );
    }
}

#[test]
fn a_renamed_file_stays_if_its_old_name_is_taken() {
    let project = Project::new("echo notes >a");
    project.turn(&[bash("mv a b")]).exits(0);
    project.shell("echo stub >a");
    assert!(project.say("/rewind").contains("Cannot move b back"));
    assert_eq!(project.shell("cat a b"), "stub\nnotes\n");
}

#[test]
fn a_diff_and_a_preview_are_answered_while_a_background_job_writes() {
    let sandbox = Sandbox::new();
    let job = json!({"name": "bash", "input": {"command": "while :; do echo a >>notes; sleep 0.001; done", "background": true}});
    let mut user = crate::commands::User::new(
        &sandbox,
        json!([{"tools": [job]}, {"text": "Started."}]),
        &UNASKED,
    );
    user.say("go");
    assert!(user.say("/diff").contains("added    notes"));
    assert!(user.say("/rewind preview").contains("notes"));
    assert!(user.say("/rewind").contains("Rewound"));
}
