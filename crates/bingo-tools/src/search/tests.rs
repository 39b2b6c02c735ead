use std::os::unix::fs::symlink;

use bingo_sdk::limits::{TOOL_OUTPUT, encoded_len};
use serde_json::json;

use super::*;
use crate::testing::Project;

const NOTHING: &str = "[No matches. What .gitignore lists is searched only if path names it.]";

fn repository() -> Project {
    let project = Project::new();
    project.save(".gitignore", "target/\r\n");
    for name in [".ci/a.rs", ".git/a.rs", "b.rs", "src/a.rs", "src/deep/c.py", "target/a.rs"] {
        project.save(name, "before\nNeedle\nafter\n");
    }
    project
}

#[tokio::test]
async fn glob_lists_in_order_and_leaves_out_what_git_does() {
    let mut project = repository();
    for (pattern, listing) in [
        ("*.rs", ".ci/a.rs\nb.rs\nsrc/a.rs\n"),
        ("./*", ".ci/\n.gitignore\nb.rs\nsrc/\n"),
        ("src/**/*.{rs,py}", "src/a.rs\nsrc/deep/c.py\n"),
        ("src/a.rs", "src/a.rs\n"),
        (&format!("{}/*.rs", project.path("src").display()), "src/a.rs\n"),
        ("target/*", "target/a.rs\n"),
        ("*.go", NOTHING),
    ] {
        assert_eq!(project.ok("glob", json!({"pattern": pattern})).await, listing, "{pattern}");
    }
}

#[tokio::test]
async fn grep_takes_a_path_a_glob_case_and_context() {
    let mut project = repository();
    for (input, found) in [
        (json!({"pattern": "N.*e", "glob": "*.py"}), "src/deep/c.py:2:Needle\n"),
        (json!({"pattern": "needle"}), NOTHING),
        (json!({"pattern": "Needle", "path": "target"}), "target/a.rs:2:Needle\n"),
        (
            json!({"pattern": "needle", "ignore_case": true, "files_only": true}),
            ".ci/a.rs\nb.rs\nsrc/a.rs\nsrc/deep/c.py\n",
        ),
        (
            json!({"pattern": "Needle", "path": "b.rs", "context": 1}),
            "b.rs-1-before\nb.rs:2:Needle\nb.rs-3-after\n",
        ),
    ] {
        assert_eq!(project.ok("grep", input).await, found);
    }
}

#[tokio::test]
async fn grep_finds_the_same_however_a_file_was_saved() {
    let mut project = Project::new();
    let utf16 = "\u{feff}名a\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in
        ["名a\nb".into(), "名a".into(), "名a\rb\r".into(), "\u{feff}名a\r\nb".into(), utf16]
    {
        project.save("f", &content as &Vec<u8>);
        assert_eq!(project.ok("grep", json!({"pattern": "^名a$"})).await, "f:1:名a\n");
    }
}

#[tokio::test]
async fn read_flood_grep_shows_the_match_in_a_20_mb_line_and_opens_no_fifo() {
    let mut project = Project::new();
    let half = "名".repeat(3_500_000);
    project.save("f", format!("{half}needle{half}"));
    project.make_fifo("pipe");
    let excerpt = format!("f:1:[…]{}needle{}[…]\n", "名".repeat(33), "名".repeat(98));
    let found = project.ok("grep", json!({"pattern": "needle"})).await;
    assert_eq!(found, excerpt + "[Skipped pipes, sockets or devices: pipe.]");
    let refusal = project.err("grep", json!({"pattern": "a", "path": "pipe"})).await;
    assert_eq!(
        refusal,
        "Cannot search pipe: it is a pipe, socket or device. Give a file or folder."
    );
}

#[tokio::test]
async fn a_search_stops_at_a_full_page_and_says_so() {
    let mut project = Project::new();
    project.save("f", "\"hit\"\n".repeat(50_000));
    let found = project.ok("grep", json!({"pattern": "hit"})).await;
    assert!(encoded_len(&found) < TOOL_OUTPUT);
    assert!(found.ends_with("\"hit\"\n[There is more. Narrow the pattern or the path.]"));
}

#[tokio::test]
async fn secret_read_a_file_that_may_not_be_read_is_not_searched_or_listed() {
    let mut project = Project::new();
    Arc::make_mut(&mut project.context.session.config).deny = Some(vec!["read(.env)".into()]);
    project.save(".env", "KEY=secret");
    project.save("code", "KEY=example");
    symlink(".env", project.path("alias")).unwrap();
    let denied = |count| format!("[Skipped paths that a deny rule forbids reading: {count}.]");
    for (tool, input, found) in [
        ("grep", json!({"pattern": "KEY"}), format!("code:1:KEY=example\n{}", denied(2))),
        ("grep", json!({"pattern": "KEY", "path": "alias"}), format!("{NOTHING}\n{}", denied(1))),
        ("glob", json!({"pattern": "*"}), format!("code\n{}", denied(2))),
    ] {
        assert_eq!(project.ok(tool, input).await, found);
    }
}

#[tokio::test]
async fn a_log_with_a_nul_is_searched_if_it_is_named_and_else_named_as_skipped() {
    let mut project = Project::new();
    project.save("a.log", "\0\0start\nERROR \0one\n");
    project.save("late.log", "ok\n".repeat(30_000) + "\0\nERROR two\n");
    assert_eq!(
        project.ok("grep", json!({"pattern": "ERROR", "path": "a.log"})).await,
        "a.log:2:ERROR ␀one\n[Binary, or UTF-16 with no BOM, and searched as bytes: a.log.]"
    );
    for name in ["b.png", "c.png", "d.png", "e.png"] {
        project.save(name, bingo_sdk::testing::PNG);
    }
    assert_eq!(
        project.ok("grep", json!({"pattern": "ERROR"})).await,
        "late.log:30002:ERROR two\n[Skipped binary files, which are searched only if path names \
         them: a.log, b.png, c.png and 2 more.]"
    );
}

#[tokio::test]
async fn a_search_names_the_links_that_it_did_not_follow() {
    let mut project = Project::new();
    project.save("elsewhere/a.rs", "needle");
    project.save("src/b.txt", "hay");
    symlink("../elsewhere", project.path("src/folder")).unwrap();
    symlink("../elsewhere/a.rs", project.path("src/file.rs")).unwrap();
    let links =
        |names| format!("[Skipped links, which are searched only if path names them: {names}.]");
    for (tool, input, found) in [
        (
            "grep",
            json!({"pattern": "needle", "path": "src"}),
            format!("{NOTHING}\n{}", links("src/file.rs, src/folder")),
        ),
        (
            "glob",
            json!({"pattern": "src/**/*.rs"}),
            format!("src/file.rs\n{}", links("src/folder")),
        ),
        ("glob", json!({"pattern": "src/*"}), "src/b.txt\nsrc/file.rs\nsrc/folder\n".into()),
        (
            "grep",
            json!({"pattern": "needle", "path": "src/folder"}),
            "elsewhere/a.rs:1:needle\n".into(),
        ),
    ] {
        assert_eq!(project.ok(tool, input).await, found);
    }
}

#[tokio::test]
async fn a_star_above_the_search_hides_nothing_and_one_in_its_folder_is_named() {
    for (ignore_file, is_repository) in
        [(".gitignore", true), (".gitignore", false), (".ignore", false)]
    {
        let mut project = Project::new();
        project.save(ignore_file, "*\n");
        if is_repository {
            project.save(".git/HEAD", "");
        }
        project.save("app/.gitignore", "built\n");
        project.save("app/built", "needle");
        project.save("app/src/a", "needle");
        assert_eq!(
            project.ok("grep", json!({"pattern": "needle"})).await,
            format!(
                "{NOTHING}\n[An ignore file lists `*` for this folder, so only its exceptions \
                 were searched. Name a file or folder in it, or search through bash.]"
            )
        );
        project.context.session.cwd.push("app");
        assert_eq!(project.ok("grep", json!({"pattern": "needle"})).await, "src/a:1:needle\n");
        assert_eq!(project.ok("glob", json!({"pattern": "a"})).await, "src/a\n");
    }
}

#[tokio::test]
async fn grep_names_a_file_whose_encoding_may_hide_a_match() {
    let mut project = Project::new();
    project.save("f", b"caf\xE9\ntea\n");
    let note = "[Not UTF-8, so only ASCII is matched and shown right: f.]";
    for (pattern, found) in [
        ("café", format!("{NOTHING}\n{note}")),
        ("caf", format!("f:1:caf\u{fffd}\n{note}")),
        ("tea", "f:2:tea\n".into()),
    ] {
        assert_eq!(project.ok("grep", json!({"pattern": pattern})).await, found);
    }
}

#[tokio::test]
async fn grep_names_a_file_with_a_line_past_the_limit() {
    let mut project = Project::new();
    project.save("f", "x".repeat(65 << 20));
    let found = project.ok("grep", json!({"pattern": "needle"})).await;
    assert_eq!(found, format!("{NOTHING}\n[Could not be read to the end: f.]"));
}

#[tokio::test]
async fn a_bad_search_says_what_is_wrong() {
    let mut project = Project::new();
    for (tool, input, start) in [
        ("grep", json!({"pattern": "f("}), "The pattern is wrong: "),
        ("grep", json!({"pattern": "a", "path": "gone"}), "Cannot search gone: "),
        ("glob", json!({"pattern": "[a"}), "The glob is wrong: unclosed character class"),
        ("glob", json!({"pattern": "{a,".repeat(300)}), "The glob is past the limit"),
    ] {
        let advice = project.err(tool, input).await;
        assert!(advice.starts_with(start), "{advice}");
    }
}

#[tokio::test]
async fn an_interrupt_ends_a_search() {
    let mut project = repository();
    project.context.cancel_when(async {});
    assert!(project.call("grep", json!({"pattern": "a"})).await.interrupted);
}
