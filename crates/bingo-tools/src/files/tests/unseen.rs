//! `write` replaces only what the model has seen.

use super::*;

fn numbered(lines: usize) -> String {
    (1..=lines).map(|number| format!("line number {number}.\n")).collect()
}

async fn read(project: &mut Project, offset: usize, limit: usize) {
    project.ok("read", json!({"path": "f", "offset": offset, "limit": limit})).await;
}

/// The line from which a refused `write` says to read.
async fn first_unseen(project: &mut Project) -> usize {
    let before = project.content("f");
    let refusal = project.err("write", write("mine\n")).await;
    assert_eq!(project.content("f"), before);
    assert!(
        refusal.starts_with("You have not seen all of f, so nothing was written."),
        "{refusal}"
    );
    refusal.split_once("offset=").unwrap().1.split_once('.').unwrap().0.parse().unwrap()
}

#[tokio::test]
async fn a_write_is_refused_until_every_page_has_been_read() {
    let mut project = holding(numbered(9000));
    let mut page = project.ok("read", json!({"path": "f"})).await;
    while let Some((_, next)) = page.split_once("offset=") {
        let offset = first_unseen(&mut project).await;
        assert_eq!(next, format!("{offset}.]"));
        page = project.ok("read", json!({"path": "f", "offset": offset})).await;
    }
    assert!(page.ends_with("9000\tline number 9000.\n"));
    assert_eq!(project.ok("write", write("mine\n")).await, "Replaced f.");
}

#[tokio::test]
async fn parts_count_in_any_order_but_only_of_the_same_content() {
    let mut project = holding(numbered(9));
    read(&mut project, 7, 100).await;
    assert_eq!(first_unseen(&mut project).await, 1);
    read(&mut project, 1, 3).await;
    assert_eq!(first_unseen(&mut project).await, 4);

    project.save("f", numbered(10));
    read(&mut project, 4, 3).await;
    assert_eq!(first_unseen(&mut project).await, 1);
    read(&mut project, 1, 10).await;
    read(&mut project, 2, 1).await;
    project.ok("write", write("mine\n")).await;
}

#[tokio::test]
async fn a_line_that_was_cut_has_not_been_seen() {
    let mut project = holding(format!("a\n{}\nb\n", "x".repeat(40_000)));
    for offset in 1..=3 {
        read(&mut project, offset, 3).await;
    }
    assert_eq!(first_unseen(&mut project).await, 2);
}

#[tokio::test]
async fn an_edit_does_not_count_as_a_read() {
    let mut project = holding(numbered(9));
    project.ok("edit", edit("number 5.", "five")).await;
    assert_eq!(first_unseen(&mut project).await, 1);
    read(&mut project, 1, 9).await;
    project.ok("write", write("mine\n")).await;
}

#[tokio::test]
async fn unseen_lines_move_with_the_edits_around_them() {
    let every_line =
        json!({"path": "f", "old_string": ".", "new_string": "\n", "replace_all": true});
    for (input, first, count) in [
        (edit("number 2.", "two\nmore\nlines"), 6, 3),
        (edit("line number 1.\nline number 2.\n", ""), 2, 3),
        (edit("number 8.", "eight\nmore"), 4, 3),
        (edit("3.\nline number 4", "joined"), 3, 3),
        (edit("6.\nline number 7", "joined"), 4, 3),
        (every_line, 7, 6),
    ] {
        let mut project = holding(numbered(9));
        read(&mut project, 1, 3).await;
        read(&mut project, 7, 3).await;
        project.ok("edit", input).await;
        assert_eq!(first_unseen(&mut project).await, first);
        read(&mut project, first, count - 1).await;
        assert_eq!(first_unseen(&mut project).await, first + count - 1);
        read(&mut project, first + count - 1, 1).await;
        project.ok("write", write("mine\n")).await;
    }
}
