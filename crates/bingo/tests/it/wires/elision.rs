//! Old results give way to stubs, and a compaction extends the request before it.

use std::fs;

use bingo_sdk::{Event, Frame};
use serde_json::{Value, json};

use super::outline::{history, outline};
use crate::support::server::Block::{Call, Thought};
use crate::support::server::{Reply, Request, Server, Wire};
use crate::support::{Run, Sandbox};

const ROUNDS: usize = 36;

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    for round in 0..ROUNDS {
        sandbox.write(
            format!("{round}.txt"),
            format!("{}end of {round}\n", "a line of the file\n".repeat(600)),
        );
    }
    sandbox
}

fn reads(wire: Wire, round: usize) -> Reply {
    wire.reply(&[
        Thought(&format!("thought {round};")),
        Call("read", &json!({"path": format!("{round}.txt")}).to_string()),
    ])
}

/// Reads a file in each round, and gives the requests.
fn work(sandbox: &Sandbox, wire: Wire, rounds: usize, arguments: &[&str]) -> Vec<Request> {
    let server =
        Server::answering(
            move |round, _| if round < rounds { reads(wire, round) } else { wire.says("Done.") },
        );
    wire.bingo(sandbox, &server.url).arg("--context-window=1000000").args(arguments).ran().exits(0);
    server.requests()
}

fn count(journal: &[Frame], is: fn(&Event) -> bool) -> usize {
    journal.iter().filter(|frame| is(&frame.event)).count()
}

#[test]
fn one_batch_elides_old_results_and_keeps_recent_ones_attachments_and_skills() {
    let (sandbox, wire) = (project(), Wire::Chat);
    sandbox.write("spec.md", "the specification\n".repeat(50));
    sandbox.write(
        ".bingo/skills/tidy/SKILL.md",
        format!("---\ndescription: Tidy\n---\n{}", "be tidy\n".repeat(80)),
    );
    let server =
        Server::start([wire.reply(&[Call("skill", r#"{"name":"tidy"}"#)]), wire.says("Loaded.")]);
    wire.bingo(&sandbox, &server.url).arg("follow @spec.md").ran().exits(0);

    let requests = work(&sandbox, wire, ROUNDS, &["--continue", "go"]);
    let spoils =
        requests.windows(2).filter(|pair| !history(&pair[1]).starts_with(history(&pair[0])));
    assert_eq!(spoils.count(), 1);
    let last = requests[ROUNDS].body.to_string();
    assert!(!last.contains("end of 0") && last.contains("end of 28"));
    assert!(last.contains("the specification") && last.contains("be tidy"));

    let path = &last[last.find("output:").unwrap()..][..14];
    let input = json!({"path": path, "offset": 601}).to_string();
    let server = Server::start([wire.reply(&[Call("read", &input)]), wire.says("Seen.")]);
    let ran = wire.bingo(&sandbox, &server.url).args(["--continue", "again"]).ran().exits(0);
    assert_eq!(ran.results(), [(false, "601\t601\tend of 0\n".into())]);

    let usage = wire.bingo(&sandbox, &server.url).args(["--continue", "/usage"]).ran().exits(0);
    assert!(
        usage.stdout.contains(r#"["Cache last spoiled by","eliding old results, at request "#),
        "{}",
        usage.stdout
    );
}

#[test]
fn a_journal_that_is_cut_around_an_elision_gives_a_valid_request_on_every_wire() {
    for wire in Wire::ALL {
        let sandbox = project();
        work(&sandbox, wire, ROUNDS, &["go"]);
        let path = sandbox.journal_path(sandbox.sessions()[0]);
        let whole = sandbox.read(&path);
        let lines = Vec::from_iter(whole.split_inclusive('\n'));
        let elision = lines.iter().position(|line| line.contains(r#""type":"elided""#)).unwrap();
        for end in (elision - 1..elision + 10).chain([lines.len()]) {
            fs::write(&path, lines[..end].concat()).unwrap();
            let request = work(&sandbox, wire, 0, &["--continue", "next"]).remove(0);
            let thoughts = Vec::from_iter(
                outline(&request).into_iter().filter(|line| line.starts_with("thought")),
            );
            // Claude's signatures cover all that came before them.
            let is_elided = request.body.to_string().contains("[Elided");
            if matches!(wire, Wire::Anthropic) && is_elided {
                let round = |line: &String| {
                    line["thought: thought ".len()..]
                        .split(';')
                        .next()
                        .unwrap()
                        .parse::<usize>()
                        .unwrap()
                };
                assert!(thoughts.iter().all(|line| round(line) >= 32), "{thoughts:?}");
            }
            assert!(
                end < lines.len() || is_elided && thoughts.last().unwrap().contains("thought 35")
            );
        }
    }
}

#[test]
fn a_full_window_is_elided_before_it_is_summarised() {
    let sandbox = project();
    work(&sandbox, Wire::Chat, 12, &["--context-window", "40000", "go"]);
    let journal = sandbox.journal(sandbox.sessions()[0]);
    assert_eq!(count(&journal, |it| matches!(it, Event::Elided { .. })), 1);
    assert_eq!(count(&journal, |it| matches!(it, Event::Compacted { .. })), 0);
}

fn without_cache_marks(entries: &[Value]) -> String {
    json!(entries).to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "")
}

#[test]
fn a_compaction_extends_the_last_request_and_asks_without_tools_if_the_model_calls_one() {
    for wire in Wire::ALL {
        let sandbox = project();
        let last = work(&sandbox, wire, 2, &["go"]).remove(2);
        let server = Server::start([reads(wire, 9), wire.says("The summary.")]);
        let ran = wire.bingo(&sandbox, &server.url).args(["--continue", "/compact"]).ran().exits(0);
        let [shared, plain] = &server.requests()[..] else { panic!("{}", ran.stdout) };

        let before = history(&last);
        assert_eq!(
            without_cache_marks(&history(shared)[..before.len()]),
            without_cache_marks(before)
        );
        for field in ["tools", "system", "instructions"] {
            assert_eq!(shared.body[field], last.body[field]);
        }
        assert!(outline(shared).last().unwrap().contains("summary"));
        assert!(plain.body.get("tools").is_none() && ran.calls().is_empty());
        assert_eq!(
            count(
                &ran.frames(),
                |it| matches!(it, Event::Compacted { summary, .. } if summary == "The summary.")
            ),
            1
        );
    }
}

#[test]
fn the_first_request_is_under_8_kb_in_a_large_repository_with_changes() {
    let sandbox = Sandbox::new();
    for number in 0..200 {
        sandbox.write(format!("a-folder-{number}/file"), "");
    }
    assert!(
        std::process::Command::new("git")
            .args(["init", "-qb", "trunk"])
            .current_dir(&sandbox.project)
            .status()
            .unwrap()
            .success()
    );
    for (wire, model) in [
        (Wire::Anthropic, "anthropic/claude-sonnet-4-5"),
        (Wire::Responses, "openai/gpt-5"),
        (Wire::Chat, "openai-chat/test"),
    ] {
        let request =
            work(&sandbox, wire, 0, &["--model", model, "--permission-mode", "auto", "hi"])
                .remove(0);
        let body = request.body.to_string();
        assert!(body.len() < 8000, "{} bytes: {body}", body.len());
        for said in [
            "a-folder-0/",
            "on trunk",
            "uncommitted: ?? a-folder-0/",
            "mode is auto",
            "Nobody can be asked",
        ] {
            assert!(body.contains(said), "{said}: {body}");
        }
        assert_eq!(body.contains("apply_patch"), model.contains("gpt"));
        assert_eq!(body.contains("old_string"), !model.contains("gpt"));
    }
}

#[test]
fn a_rewind_takes_an_elision_back_and_a_redo_brings_it_again() {
    let (sandbox, wire) = (project(), Wire::Chat);
    let first = work(&sandbox, wire, 1, &["first"]).remove(1);
    let second = work(&sandbox, wire, ROUNDS, &["-c", "second"]).remove(ROUNDS);
    for (commands, earlier) in [(["/undo", "/redo"], second), (["/undo", "/undo"], first)] {
        for command in commands {
            work(&sandbox, wire, 0, &["-c", command]);
        }
        let next = work(&sandbox, wire, 0, &["-c", "next"]).remove(0);
        assert!(history(&next).starts_with(history(&earlier)), "{commands:?}");
    }
}
