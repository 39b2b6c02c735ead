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
    project.save("binary", "Needle\0");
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
    for content in ["名a\nb".into(), "名a".into(), "\u{feff}名a\r\nb".into(), utf16] {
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
    assert_eq!(project.ok("grep", json!({"pattern": "needle"})).await, excerpt);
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
    assert_eq!(project.ok("grep", json!({"pattern": "KEY"})).await, "code:1:KEY=example\n");
    assert_eq!(project.ok("grep", json!({"pattern": "KEY", "path": "alias"})).await, NOTHING);
    assert_eq!(project.ok("glob", json!({"pattern": "*"})).await, "code\n");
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
