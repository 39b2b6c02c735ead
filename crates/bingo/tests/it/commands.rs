//! `/name`, `@path` and `!command`, as a user types them.

use std::os::unix::fs::symlink;

use bingo_sdk::limits::{PLUGIN_PAYLOAD, encoded_len};
use bingo_sdk::{Body, ContextView, Effort, Event, Mode, Outcome, Part, SessionId, SessionState};
use serde_json::{Value, json};

use crate::support::rpc::Rpc;
use crate::support::{Sandbox, fold};

/// Someone who types into one session, and waits for each answer.
pub(crate) struct User {
    pub(crate) rpc: Rpc,
    pub(crate) session: SessionId,
    typed: usize,
}

impl User {
    pub(crate) fn new(sandbox: &Sandbox, replies: Value, arguments: &[&str]) -> Self {
        let mut rpc = Rpc::start(sandbox, replies, arguments);
        Self { session: rpc.create(sandbox), rpc, typed: 0 }
    }

    /// What `text` showed, which is nothing for a turn, or else why it was rejected.
    pub(crate) fn try_say(&mut self, text: &str) -> Result<String, String> {
        self.typed += 1;
        let (intent, start) = (self.typed.to_string(), self.rpc.frames.len());
        let input = json!({"kind": "text", "text": text});
        let params = json!({"session": self.session, "intent": intent, "input": input});
        self.rpc.send("session/submit", params);
        loop {
            match self.rpc.ack(&intent) {
                Outcome::Queued => continue,
                Outcome::Rejected { message, .. } => return Err(message),
                Outcome::TurnStarted { .. } => drop(self.rpc.turn_end()),
                _ => {}
            }
            break;
        }
        let items = self.rpc.frames[start..].iter().filter_map(|frame| frame.event.item());
        let mut views = items.filter_map(|item| match &item.body {
            Body::Action { view, .. } | Body::Rewind { view, .. } => Some(view.to_string()),
            _ => None,
        });
        Ok(views.next_back().unwrap_or_default())
    }

    #[track_caller]
    pub(crate) fn say(&mut self, text: &str) -> String {
        self.try_say(text).unwrap()
    }

    pub(crate) fn state(&self, sandbox: &Sandbox) -> SessionState {
        fold(&sandbox.journal(self.session))
    }

    /// The messages that the model would be sent next, as JSON.
    pub(crate) fn history(&self, sandbox: &Sandbox) -> String {
        json!(ContextView::fold(&sandbox.journal(self.session)).messages()).to_string()
    }
}

pub(crate) fn write(path: &str, content: &str) -> Value {
    json!({"name": "write", "input": {"path": path, "content": content}})
}

pub(crate) fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"name": "edit", "input": {"path": path, "old_string": old, "new_string": new}})
}

pub(crate) const EDITS: &[&str] = &["--permission-mode", "edits"];

fn done() -> Value {
    json!([{"text": "Done."}])
}

#[track_caller]
fn assert_has(text: &str, pieces: &[&str]) {
    assert!(pieces.iter().all(|piece| text.contains(piece)), "{pieces:?} in {text:.2000}");
}

#[test]
fn every_command_is_in_the_catalog_and_the_help_and_takes_any_case() {
    let sandbox = Sandbox::new();
    let mut user = User::new(&sandbox, done(), &[]);
    let catalog = user.rpc.call("catalog/read", json!({}));
    let listed = catalog["commands"].as_array().unwrap().iter();
    let names: Vec<_> = listed.map(|command| command["name"].as_str().unwrap()).collect();
    let expected = "help new model effort mode title context usage compact rewind redo goal every diff jobs background mcp agents tasks memory init review permissions clear cost status undo";
    assert_eq!(names.join(" "), expected);

    user.say("Hello");
    let help = user.say("/help");
    for name in names {
        assert_has(&help, &[&format!("\n/{name} ")]);
        // These need the model, a running command or one more turn.
        if !["init", "review", "background", "undo"].contains(&name) {
            user.say(&format!("\u{feff} /{}\r\n", name.to_uppercase()));
        }
    }
    // `/redo` has brought the one turn back.
    user.say("/rewind");
    assert_eq!(user.history(&sandbox), "[]");
}

#[test]
fn a_setting_is_shown_checked_changed_and_kept_for_a_resume_and_a_new_session() {
    let sandbox = Sandbox::new();
    let other = sandbox.script(json!([{"text": "The other model."}]));
    let mut user = User::new(&sandbox, done(), &[]);
    assert_has(&user.say("/mode"), &["Mode: ask", "plan"]);
    for (wrong, advice) in [
        ("/mode yolo", "use one of ask, edits, auto, plan, bypass"),
        ("/effort 11", "use one of none, minimal"),
        ("/model nobody/x", "there is no provider `nobody`"),
        ("/model anthropic/claude", "ANTHROPIC_API_KEY"),
        ("/title a\u{1b}[2J", "control character"),
        (&format!("/title {}", "x".repeat(201)), "limit of 200"),
        ("/new idea: use a map", "takes no argument"),
    ] {
        assert_has(&user.try_say(wrong).unwrap_err(), &[advice]);
    }
    for change in
        ["/mode PLAN", "/effort High", "/title Fix  the\nbuild", &format!("/model {other}")]
    {
        user.say(change);
    }
    assert_eq!(user.say("/title"), "Title: Fix the build");
    assert_eq!(user.say("/model"), format!("Model: {other}"));
    assert_has(&user.say("/effort"), &["Effort: high"]);
    let started = user.say("/new");
    user.rpc.close_stdin().exit_code();

    let [old, new] = sandbox.sessions()[..] else { panic!("{:?}", sandbox.sessions()) };
    assert_has(&started, &[&new.to_string()]);
    for session in [old, new] {
        let ran = sandbox.run(&["-p", "--resume", &session.to_string(), "Who?"]).exits(0);
        assert_eq!(ran.stdout, "The other model.\n");
        let config = fold(&sandbox.journal(session)).config;
        assert_eq!((&config.mode, &config.effort), (&Some(Mode::Plan), &Some(Effort::High)));
    }
}

#[test]
fn an_unknown_command_is_rejected_but_a_path_or_an_exclamation_is_a_prompt() {
    let sandbox = Sandbox::new();
    let mut user = User::new(&sandbox, done(), &[]);
    assert_has(&user.try_say("/rewnd").unwrap_err(), &["`/rewnd`", "/rewind or /help"]);
    assert_has(&user.try_say("! ").unwrap_err(), &["needs a command"]);
    for prompt in ["/etc/hosts is wrong", "/usr is full", "// why", "!!! help", "![a](b.png) ok?"] {
        user.say(prompt);
        assert_has(&user.history(&sandbox), &[&json!({"user": [Part::text(prompt)]}).to_string()]);
    }
}

#[test]
fn context_and_usage_add_up_what_the_session_holds_and_spent() {
    let sandbox = Sandbox::new();
    let replies = json!([{"text": "Done.", "usage": {"input": 4000, "cached": 1000, "output": 7}}]);
    let mut user = User::new(&sandbox, replies, &["--context-window", "50000"]);
    sandbox.write("a.txt", "word ".repeat(800));
    user.say("Read @a.txt");
    assert_has(&user.say("/usage"), &["4,000", "1,000 (25.0%)", "no price"]);
    let context = user.say("/context");
    assert_has(&context, &["System prompt", "Prompts", "Calls of read", "4,007", "50,000"]);
    let tokens = |line: &str| -> u64 {
        line.split_whitespace().nth_back(1).unwrap().replace(',', "").parse().unwrap()
    };
    let (parts, total) = context.split_once("Total, estimated").unwrap();
    let sum: u64 = parts.lines().skip(1).map(tokens).sum();
    assert_eq!(sum, tokens(total.lines().next().unwrap()));
}

#[test]
fn diff_shows_the_net_change_of_each_file() {
    let sandbox = Sandbox::new();
    sandbox.write("a.txt", "one\n");
    let replies = json!([
        {"tools": [edit("a.txt", "one", "two")]}, {"text": "Done."},
        {"tools": [write("new.txt", "new\n"), edit("a.txt", "two", "three")]}, {"text": "Done."},
    ]);
    let mut user = User::new(&sandbox, replies, EDITS);
    assert_has(&user.say("/diff"), &["no change to show"]);
    user.say("First");
    user.say("Second");
    let new = "--- /dev/null\n+++ new.txt\n@@ -0,0 +1 @@\n+new\n";
    let since = |old| {
        format!(
            "modified a.txt  +1 -1\nadded    new.txt  +1 -0\n\n--- a.txt\n+++ a.txt\n@@ -1 +1 @@\n-{old}\n+three\n{new}"
        )
    };
    assert_eq!(user.say("/diff"), since("one"));
    assert_eq!(user.say("/diff 2"), since("two"));
    sandbox.write("a.txt", "mine\n");
    assert_has(
        &user.say("/diff"),
        &["a.txt  +1 -1, with changes that are not the session's", "+mine"],
    );
}

#[test]
fn a_huge_diff_is_abridged() {
    let sandbox = Sandbox::new();
    let content = format!("{}\n", "\"".repeat(999)).repeat(200);
    let writes: Vec<_> = (0..5).map(|name| write(&name.to_string(), &content)).collect();
    let mut user = User::new(&sandbox, json!([{"tools": writes}, {"text": "Done."}]), EDITS);
    user.say("Write");
    let diff = user.say("/diff");
    assert!(encoded_len(&diff) < PLUGIN_PAYLOAD);
    assert_has(&diff, &["added    4  +200 -0", "more lines do not fit"]);
}

#[test]
fn diff_shows_neither_a_denied_file_nor_what_a_new_link_leads_to() {
    let sandbox = Sandbox::new();
    let replies = json!([{"tools": [write(".env", "KEY="), write("a", "")]}, {"text": "Done."}]);
    let session = sandbox.print(replies, &[EDITS, &["Set up"]].concat()).exits(0).session();
    sandbox.write(".env", "KEY=hunter2");
    std::fs::remove_file(sandbox.project.join("a")).unwrap();
    symlink(".env", sandbox.project.join("a")).unwrap();
    let ran = sandbox.run(&["-p", "--continue", "--deny", "read(.env)", "/diff"]).exits(0);
    assert_has(&ran.stdout, &[".env  (its content is secret)", "a  (its content is secret)"]);
    assert!(!sandbox.read(sandbox.journal_path(session)).contains("hunter2"));
}

#[test]
fn mentions_attach_files_images_and_folders_even_outside_the_project() {
    let sandbox = Sandbox::new();
    sandbox.write("my notes.txt", "alpha");
    sandbox.write("src/beta.rs", "");
    sandbox.write("dot.gif", b"GIF89a\x01\0\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\0;");
    sandbox.write(sandbox.home.join("far.txt"), "gamma");
    let prompt = "See @\"my notes.txt\", @src, (@dot.gif) and @~/far.txt. Ask me@src or @nobody.";
    let ran = sandbox.print(done(), &[prompt]).exits(0);
    let names: Vec<_> = ran.calls().into_iter().map(|call| call.name).collect();
    assert_eq!(names.len(), 4, "{names:?}");
    let history = json!(ContextView::fold(&sandbox.journal(ran.session())).messages());
    assert_has(&history.to_string(), &["@nobody.", "alpha", "src/beta.rs", "image/gif", "gamma"]);
}

#[test]
fn secret_read_a_denied_file_reaches_neither_model_nor_journal_by_any_name() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "KEY=hunter2");
    symlink(".env", sandbox.project.join("alias")).unwrap();
    for input in ["Explain @.env", "Explain @alias", "!cat .env"] {
        let ran = sandbox.print(done(), &["--deny", "read(.env)", input]);
        let [(true, refusal)] = &ran.results()[..] else { panic!("{:?}", ran.results()) };
        assert_has(refusal, &["read(.env)"]);
        let journal = sandbox.read(sandbox.journal_path(ran.session()));
        assert!(!(journal + &ran.stdout + &ran.stderr).contains("hunter2"));
    }
}

#[test]
fn a_users_command_needs_no_approval_and_no_model_but_a_deny_holds() {
    let sandbox = Sandbox::new();
    let mut user = User::new(&sandbox, done(), &["--deny", "bash(mkdir *)"]);
    user.say("!echo made | tee made.txt | tr a-z A-Z");
    user.say("!mkdir denied");
    user.say("/mode plan");
    user.say("!touch planned");
    assert_eq!(sandbox.read("made.txt"), "made\n");
    assert!(!sandbox.project.join("denied").exists() && !sandbox.project.join("planned").exists());
    assert_has(&user.history(&sandbox), &["The user ran bash", "MADE", "bash(mkdir *)"]);
    let mut events = user.rpc.frames.iter().map(|frame| &frame.event);
    assert!(
        !events.any(|e| matches!(e, Event::InteractionOpened { .. } | Event::TurnUsage { .. }))
    );
}

#[test]
fn print_shows_what_a_command_found_and_fails_on_an_unknown_one() {
    let sandbox = Sandbox::new();
    let model = sandbox.script(done());
    let print = |text| sandbox.run(&["-p", "--model", &model, text]);
    assert_has(&print("/help").exits(0).stdout, &["/rewind"]);
    assert!(sandbox.sessions().is_empty(), "`--continue` would pick the blank session");
    assert_has(&print("!echo hello").exits(0).stdout, &["hello"]);
    let unknown = print("/frobnicate");
    assert_ne!(unknown.code, 0);
    assert_has(&unknown.stderr, &["/help"]);
}
