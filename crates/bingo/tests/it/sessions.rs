//! `bingo sessions`, short ids and budgets.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};

use bingo_sdk::testing::{FrameWriter, PNG};
use bingo_sdk::{
    Body, Code, Event, Item, ItemStatus, Meta, Parent, SessionId, Summary, ToolOutput, TurnStatus,
    View,
};
use serde_json::{Value, json};

use crate::support::rpc::Rpc;
use crate::support::{Ran, Run, Sandbox, limited};

fn id(start: &str) -> SessionId {
    format!("{start:0<26}").parse().unwrap()
}

/// Stores a session whose id is `start` and then zeros.
fn store(
    sandbox: &Sandbox,
    start: &str,
    parent: Option<&str>,
    fill: impl FnOnce(&mut FrameWriter),
) {
    let (session, mut writer) = (id(start), FrameWriter::default());
    writer.session = session;
    let parent = parent.map(|start| Parent { session: id(start), item: 1.into() });
    // Without a model it would be a room.
    let model = Some(sandbox.script(json!([{"text": "ok"}])));
    let summary = Summary { parent, model, ..Summary::new(session, sandbox.project.clone()) };
    fill(writer.event(Event::SessionUpdated { summary, opened: true }));
    let header = json!({"format": "bingo-journal", "version": 1, "session": session});
    let lines = [header].into_iter().chain(writer.frames.iter().map(|frame| json!(frame)));
    sandbox.write(
        sandbox.journal_path(session),
        lines.map(|line| format!("{line}\n")).collect::<String>(),
    );
}

fn objects(sandbox: &Sandbox, arguments: &[&str]) -> Vec<Value> {
    let run = sandbox.run(&[&["sessions"], arguments, &["--output-format", "json"]].concat());
    run.exits(0).stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn ids(objects: &[Value]) -> Vec<SessionId> {
    objects.iter().map(|object| object["id"].as_str().unwrap().parse().unwrap()).collect()
}

#[test]
fn a_unique_prefix_in_any_case_names_a_session_and_an_ambiguous_one_lists_the_candidates() {
    let sandbox = Sandbox::new();
    store(&sandbox, "01AB", None, |_| {});
    store(&sandbox, "01AC", None, |_| {});
    assert!(sandbox.run(&["log", "01ab"]).exits(0).stdout.contains(&id("01AB").to_string()));
    let resumed = sandbox.print(json!([{"text": "ok"}]), &["--resume", " 01aC", "hi"]).exits(0);
    assert_eq!(resumed.session(), id("01AC"));
    let said = sandbox.run(&["sessions", "delete", "01a"]).exits(2).stderr;
    assert!(["01AB", "01AC"].iter().all(|start| said.contains(&id(start).to_string())), "{said}");
    for wrong in ["", "01Z", "../x"] {
        sandbox.run(&["sessions", "delete", "01AB", wrong]).exits(2);
    }
    assert_eq!(sandbox.sessions().len(), 2);
}

#[test]
fn list_hides_sub_agents_unless_asked_and_delete_takes_them_along_or_takes_nothing() {
    let sandbox = Sandbox::new();
    for (start, parent) in
        [("01A", None), ("01B", Some("01A")), ("01C", Some("01B")), ("01D", None)]
    {
        store(&sandbox, start, parent, |_| {});
    }
    assert_eq!(ids(&objects(&sandbox, &["list"])), ["01D", "01A"].map(id));
    assert_eq!(
        ids(&objects(&sandbox, &["list", "--subagents", "-n", "2"])),
        ["01D", "01C"].map(id)
    );

    let mut holder = Rpc::start(&sandbox, json!([{"text": "ok"}]), &[]);
    holder.reopen(id("01B"));
    sandbox.run(&["sessions", "delete", "01A"]).exits(1);
    assert_eq!(sandbox.sessions().len(), 4);
    assert_eq!(holder.close_stdin().exit_code(), Some(0));
    assert_eq!(objects(&sandbox, &["delete", "01A"]).len(), 3);
    assert_eq!(sandbox.sessions(), [id("01D")]);
}

#[test]
fn search_finds_a_phrase_in_any_case_and_script_and_goes_on_past_damage() {
    let sandbox = Sandbox::new();
    store(&sandbox, "01A", None, |session| {
        session.user("İİ the ΟΔΟΣ\nis \u{202e}long").assistant("no");
        session.call("1", "bash", json!({"command": "echo \"οδος is\""}), ToolOutput::text(""));
    });
    store(&sandbox, "01B", None, |session| _ = session.user("other"));
    let damaged = sandbox.journal_path(id("01B"));
    sandbox.write(&damaged, sandbox.read(&damaged) + "junk\n");

    let found = objects(&sandbox, &["search", "οδος", "IS"]);
    assert_eq!(ids(&found), [id("01A")]);
    assert_eq!(found[0]["matches"][0]["excerpt"], "İİ the ΟΔΟΣ is \u{202e}long");
    assert_eq!(found[0]["matches"][1]["role"], "tool");
    let run = sandbox.run(&["sessions", "search", "long"]).exits(0);
    assert!(run.stdout.ends_with("\n  user: İİ the ΟΔΟΣ is \\u{202e}long\n"), "{}", run.stdout);
    assert!(run.stderr.contains("line 4"), "{}", run.stderr);
}

#[test]
fn a_fork_ends_at_the_turn_named_and_goes_on_by_itself() {
    let sandbox = Sandbox::new();
    let say = |arguments: &[&str]| sandbox.print(json!([{"text": "ok"}]), arguments).exits(0);
    let first = say(&["one"]).session().to_string();
    say(&["-c", "two"]);
    assert!(sandbox.run(&["sessions", "fork", "--turn", "3"]).exits(2).stderr.contains("1 to 2"));
    let fork = sandbox.run(&["sessions", "fork", &first, "--turn", "1"]).exits(0).stdout;
    say(&["--resume", &fork, "three"]);
    let prompts = |id: &str| {
        let log = sandbox.run(&["log", id]).stdout;
        log.lines().filter_map(|line| line.strip_prefix("user: ")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!([prompts(&first), prompts(&fork)], ["one two", "one three"]);
}

#[test]
fn log_export_search_and_verify_serve_no_queue_and_change_nothing() {
    let sandbox = Sandbox::new();
    let mut rpc =
        Rpc::start(&sandbox, json!([{"text": "a b", "chunks": 2, "stall_after": 1}]), &[]);
    let session = rpc.create(&sandbox);
    for prompt in ["first", "waiting"] {
        rpc.submit(session, prompt);
        rpc.ack(prompt);
    }
    rpc.child.kill().unwrap();
    rpc.child.wait().unwrap();
    let path = sandbox.journal_path(session);
    let torn = sandbox.read(&path) + "{\"seq\":";
    sandbox.write(&path, &torn);
    assert!(sandbox.run(&["log"]).exits(0).stdout.contains("queued: waiting"));
    assert!(
        sandbox.run(&["sessions", "export"]).exits(0).stdout.ends_with("Queued\n\n> waiting\n")
    );
    sandbox.run(&["sessions", "search", "first"]).exits(0);
    sandbox.run(&["sessions", "verify"]).exits(0);
    assert_eq!(sandbox.read(&path), torn);
}

#[test]
fn exports_and_the_log_show_images_commands_compactions_and_rewinds() {
    let sandbox = Sandbox::new();
    sandbox.write("a.png", PNG);
    let read =
        json!([{"tools": [{"name": "read", "input": {"path": "a.png"}}]}, {"text": "A **dot**."}]);
    sandbox.print(read, &["look"]).exits(0);
    for (prompt, reply) in
        [("/compact", "The gist."), ("detour", "Regretted."), ("/rewind", ""), ("/usage", "")]
    {
        sandbox.print(json!([{"text": reply}]), &["-c", prompt]).exits(0);
    }
    sandbox.run(&["sessions", "export", "-o", "page.HTML"]).exits(0);
    let (html, markdown) = (sandbox.read("page.HTML"), sandbox.run(&["sessions", "export"]).stdout);
    assert!(
        html.contains("<strong>dot</strong>") && html.contains("\"data:image/png;base64,iVBOR")
    );
    for export in [html, markdown] {
        for shown in ["Turn 1", "Compacted from", "The gist.", "/rewind", "before turn 2", "/usage"]
        {
            assert!(export.contains(shown), "{shown}: {export}");
        }
        assert!(!export.contains("Regretted") && !export.contains("Turn 2"), "{export}");
    }
    let log = sandbox.run(&["log"]).stdout;
    for shown in ["  The gist.", "Regretted.", "the last turn no longer counts", "command /usage:"]
    {
        assert!(log.contains(shown), "{shown}: {log}");
    }
}

#[test]
fn all_text_in_an_export_stays_text() {
    const MARKUP: &str = "</pre><script>x()</script>\n```\n<img src=x>\x1b[2J";

    let sandbox = Sandbox::new();
    store(&sandbox, "01A", None, |session| {
        session.user(MARKUP).assistant(MARKUP).assistant("```\nunclosed").assistant("## Turn 9");
        session.assistant("[a](javascript:x()) ![b](https://example.com/b.png)");
        session.call("1", "<script>", json!({"command": MARKUP}), ToolOutput::text(MARKUP));
        let view = View::Table { header: vec!["<script>".into()], rows: vec![vec!["a|b".into()]] };
        session.item(Body::Action { name: "<img>".into(), view, session: None }, Meta::new());
    });
    let export = |format| sandbox.run(&["sessions", "export", "--format", format]).exits(0).stdout;
    let html = export("html");
    for markup in ["<script", "<img", "href=\"javascript", "\x1b"] {
        assert!(!html.contains(markup), "{markup}: {html}");
    }
    assert!(
        html.contains("&lt;script&gt;x()&lt;/script&gt;") && html.contains("a (javascript:x())")
    );

    let markdown = export("md");
    let fenced = "````text\n</pre><script>x()</script>\n```\n<img src=x>\\u{1b}[2J\n````\n";
    assert_eq!(markdown.matches(fenced).count(), 4, "{markdown}");
    let rest = markdown.replace(fenced, "").replace("\\<", "");
    assert!(!rest.contains('<'), "{rest}");
    for kept in ["> ```\n> unclosed\n\n", "> ## Turn 9", "```text\n[a](javascript", "| a\\|b |"] {
        assert!(rest.contains(kept), "{kept}: {rest}");
    }
    assert_eq!(fs::read_dir(&sandbox.project).unwrap().count(), 0);
}

#[test]
fn an_export_shows_items_in_the_order_they_began_and_as_they_ended() {
    let sandbox = Sandbox::new();
    store(&sandbox, "01A", None, |session| {
        let said = |text: &str| Body::Assistant { text: text.into() };
        let first = session.draft(ItemStatus::Running, said("Begun."));
        session.event(Event::ItemStarted { item: first.clone().into() }).assistant("Second.");
        let first = Item { status: ItemStatus::Completed, body: said("First."), ..first };
        session.event(Event::ItemCompleted { item: first.into() });
    });
    let export = sandbox.run(&["sessions", "export"]).exits(0).stdout;
    let quoted = Vec::from_iter(export.lines().filter(|line| line.starts_with('>')));
    assert_eq!(quoted, ["> First.", "> Second."]);
}

/// Exports so many results of 1,000 bytes, with `cap` KiB of memory.
fn exports_within(items: u64, cap: u64) {
    let sandbox = Sandbox::new();
    store(&sandbox, "01A", None, |_| {});
    let mut sample = FrameWriter::default();
    sample.session = id("01A");
    sample.call("1", "read", json!({"path": "a"}), ToolOutput::text("x".repeat(1000)));
    let mut frame = sample.frames.pop().unwrap();
    frame.seq = 0;
    let line = serde_json::to_string(&frame).unwrap();
    let (start, end) = line.split_once(&frame.event.item().unwrap().id.to_string()).unwrap();
    let start = start.strip_prefix(r#"{"seq":0"#).unwrap();
    let journal = File::options().append(true).open(sandbox.journal_path(id("01A"))).unwrap();
    let mut journal = BufWriter::new(journal);
    for seq in 2..items + 2 {
        writeln!(journal, r#"{{"seq":{seq}{start}{seq:026}{end}"#).unwrap();
    }
    journal.flush().unwrap();

    let mut export = sandbox.bingo();
    export.args(["sessions", "export", "01A", "-o", "all.md"]);
    limited(&[&format!("-d {cap}")], &export).ran().exits(0);
    let written = BufReader::new(File::open(sandbox.project.join("all.md")).unwrap());
    let results = written.split(b'\n').filter(|line| line.as_ref().unwrap().len() == 1000);
    assert_eq!(results.count() as u64, items);
}

#[test]
#[ignore = "slow: 130 MB of journal"]
fn an_export_of_a_hundred_thousand_items_fits_in_a_tenth_of_a_gibibyte() {
    exports_within(100_000, (1 << 20) / 10);
}

#[test]
#[ignore = "slow: 1.3 GB of journal"]
fn an_export_of_a_million_items_fits_in_a_gibibyte() {
    exports_within(1_000_000, 1 << 20);
}

/// The requests that a model which never stops calling gets to make, and why the turn ends.
fn spend(config: &str, flags: &[&str]) -> (usize, Code) {
    let sandbox = Sandbox::new();
    sandbox.configure(config);
    let call = json!({"name": "glob", "input": {"pattern": "*"}});
    let replies = json!([{"tools": [call], "usage": {"input": 900, "output": 100}}]);
    let run: Ran = sandbox.print(replies, &[flags, &["go"]].concat()).exits(1);
    let events: Vec<_> = run.frames().into_iter().map(|frame| frame.event).collect();
    let requests = events.iter().filter(|event| matches!(event, Event::TurnUsage { .. })).count();
    let code = events.into_iter().find_map(|event| match event {
        Event::TurnCompleted { status: TurnStatus::Failed { code, .. }, .. } => Some(code),
        _ => None,
    });
    (requests, code.unwrap())
}

#[test]
fn max_rounds_ends_a_turn_by_name_and_the_flag_wins_over_the_config() {
    assert_eq!(spend("max_rounds = 1", &[]), (1, Code::MaxRounds));
    assert_eq!(spend("max_rounds = 1", &["--max-rounds", "2"]), (2, Code::MaxRounds));
    Sandbox::new().run(&["-p", "--max-rounds", "0", "go"]).exits(2);
}

#[test]
fn max_tokens_ends_a_turn_by_name_and_the_flag_wins_over_the_config() {
    assert_eq!(spend("max_tokens = 1000", &[]), (1, Code::MaxTokens));
    assert_eq!(spend("max_tokens = 1000", &["--max-tokens", "1001"]), (2, Code::MaxTokens));
}
