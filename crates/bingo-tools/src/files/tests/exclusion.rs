//! One call changes a file at a time, and none leaves anything behind.

use std::fs::File;
use std::time::Duration;

use bingo_sdk::testing::FakeToolContext;
use futures::future::join_all;

use super::*;

fn names(project: &Project) -> Vec<String> {
    let entries = fs::read_dir(project.path("")).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Makes the calls side by side, each in a session of its own, and says which were done.
async fn done(project: &Project, tool: &str, inputs: impl Iterator<Item = Value>) -> Vec<bool> {
    let tool = project.tool(tool).await;
    let call = async |input| {
        !tool.run(input, &FakeToolContext::new(project.path(""))).await.output.is_error
    };
    join_all(inputs.map(call)).await
}

#[tokio::test]
async fn edits_at_the_same_moment_all_land_whatever_name_they_use() {
    let lines = |word| String::from_iter((0..24).map(|number| format!("{word} {number}.\n")));
    for has_hard_link in [false, true] {
        let project = holding(lines("old"));
        symlink("f", project.path("link")).unwrap();
        fs::create_dir(project.path("sub")).unwrap();
        let mut paths = vec!["f", "link"];
        if has_hard_link {
            fs::hard_link(project.path("f"), project.path("sub/twin")).unwrap();
            paths.push("sub/twin");
        }
        let edits = (0..24).zip(paths.iter().cycle()).map(|(number, path)| {
            let [old, new] = ["old", "new"].map(|word| format!("{word} {number}."));
            json!({"path": path, "old_string": old, "new_string": new})
        });
        assert_eq!(done(&project, "edit", edits).await, [true; 24]);
        assert_eq!(String::from_utf8(project.content("f")).unwrap(), lines("new"));
        assert_eq!(names(&project), ["f", "link", "sub"]);
    }
}

#[tokio::test]
async fn of_those_who_create_a_file_at_the_same_moment_one_does() {
    let project = Project::new();
    let done = done(&project, "write", (0..16).map(|number| write(&number.to_string()))).await;
    let winners = Vec::from_iter((0..16).filter(|&number| done[number]).map(|it| it.to_string()));
    assert_eq!(winners, [String::from_utf8(project.content("f")).unwrap()]);
    assert_eq!(names(&project), ["f"]);
}

#[tokio::test]
async fn an_interrupt_ends_the_wait_for_a_lock() {
    let mut project = holding("old");
    let other = File::open(project.path("f")).unwrap();
    other.lock().unwrap();
    project.context.cancel_when(tokio::time::sleep(Duration::from_millis(50)));
    assert!(project.call("edit", edit("old", "new")).await.interrupted);
    assert_eq!(project.content("f"), b"old");
}

#[tokio::test]
async fn a_write_deletes_what_a_crash_left_in_its_folder_and_nothing_else() {
    let mut project = holding("old");
    for name in [".bingo-write-crash1", ".bingo-write-in4use", ".bingo-write-notes.txt"] {
        project.save(name, "text");
    }
    let writer = File::open(project.path(".bingo-write-in4use")).unwrap();
    writer.lock().unwrap();
    project.ok("edit", edit("old", "new")).await;
    assert_eq!(names(&project), [".bingo-write-in4use", ".bingo-write-notes.txt", "f"]);
}
