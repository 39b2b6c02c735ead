//! A data folder and a database as the first release wrote them, which every later bingo must open.
//!
//! Each holds the same five sessions: one with an image, a sub-agent, a compaction, a rewind and
//! checkpoints; that sub-agent; a room; one that was killed with input queued; and a copy that was
//! cut short.

use std::process::Command;

use bingo_sdk::{ContextView, Frame};
use bingo_store::testing::Postgres;
use serde_json::{Value, json};

use super::moved;
use crate::support::rpc::{Rpc, eventually};
use crate::support::{Ran, Run, Sandbox, frames, prompts};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/golden/stored-1");

struct Stored {
    sandbox: Sandbox,
    url: String,
    /// Every frame, as it is stored.
    lines: String,
}

impl Stored {
    fn files() -> Self {
        let sandbox = Sandbox::new();
        let mut copy = Command::new("cp");
        copy.args(["-RP", &format!("{FOLDER}/data/.")]).arg(&sandbox.bingo_home).ran().exits(0);
        let journals = sandbox.sessions().into_iter().map(|id| sandbox.journal_path(id));
        let mut lines = String::new();
        for path in journals {
            let text = moved(&sandbox, &sandbox.read(&path));
            lines += text.split_once('\n').unwrap().1;
            sandbox.write(path, text);
        }
        sandbox.configure(&moved(&sandbox, &sandbox.read(sandbox.bingo_home.join("config.toml"))));
        Self { sandbox, url: "files".into(), lines }
    }

    fn database(database: &Postgres) -> Self {
        let sandbox = Sandbox::new();
        let dump = moved(&sandbox, &sandbox.read(format!("{FOLDER}/database.sql")));
        database.client("psql").args(["-Xq", "-v", "ON_ERROR_STOP=1"]).ran_with(dump).exits(0);
        let lines = database
            .psql("select convert_from(frame, 'UTF8') from bingo_frames order by session, seq");
        Self { sandbox, url: database.url(), lines }
    }

    fn bingo(&self) -> Command {
        let mut bingo = self.sandbox.bingo();
        bingo.env("BINGO_STORE_URL", &self.url);
        bingo
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        self.bingo().args(arguments).ran()
    }

    /// The id of the one listed session that has this value in this field.
    fn id(&self, field: &str, value: &str) -> String {
        let list = self.run(&["sessions", "list", "--subagents", "--output-format", "json"]);
        let list = list.exits(0).stdout;
        let rows =
            Vec::from_iter(list.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
        assert_eq!(rows.len(), 5, "{list}");
        let row = rows.iter().find(|row| row[field] == value);
        row.unwrap_or_else(|| panic!("no {value} in {list}"))["id"].as_str().unwrap().into()
    }

    fn log(&self, id: &str) -> Vec<Frame> {
        self.run(&["log", id, "--output-format", "json"]).exits(0).frames()
    }

    fn opens_whole(&self) {
        let main = self.id("title", "What is wrong with the sum?");
        let child = self.id("title", "Read sum.sh, 加法 included.");
        let room = self.id("key", "design");
        let killed = self.id("key", "nightly");
        for id in [&main, &child, &room, &killed] {
            self.run(&["sessions", "verify", id]).exits(0);
            let mut stored = frames(&self.lines);
            stored.retain(|frame| frame.session.to_string() == *id);
            assert_eq!(self.log(id), stored);
        }
        let page = self.run(&["sessions", "export", &main, "--format", "html"]).exits(0).stdout;
        for shown in ["data:image/png", "sum.sh subtracts", "The sum is fixed.", &child] {
            assert!(page.contains(shown), "{shown}: {page}");
        }
        assert!(!page.contains("A regretted answer."), "{page}");

        self.rewinds_and_resumes(&main);
        self.serves_its_queue_by_key(&killed);
        self.run(&["-p", "--resume", &room, "Still here."]).exits(0);
        assert_eq!(prompts(&self.log(&room)), ["Hello, room.", "Still here."]);

        let half = self.id("title", "(unfinished copy)");
        let refusal = self.run(&["sessions", "verify", &half]).exits(1).stdout;
        assert!(refusal.contains("is unfinished"), "{refusal}");
        self.run(&["sessions", "delete", &half]).exits(0);
        self.run(&["sessions", "verify"]).exits(0);
    }

    fn rewinds_and_resumes(&self, id: &str) {
        self.sandbox.write("sum.sh", "echo $(($1 + $2))\n");
        let notes = self.sandbox.write("notes.md", "Fixed.\n");
        let model = self.sandbox.script(json!([{"text": "Resumed."}]));
        self.run(&["-p", "--resume", id, "--model", &model, "/rewind"]).exits(0);
        assert_eq!(self.sandbox.read("sum.sh"), "echo $(($1 - $2))\n");
        assert!(!notes.exists());

        let before = ContextView::fold(&self.log(id)).messages();
        assert_eq!(self.run(&["-p", "--resume", id, "Again."]).exits(0).stdout, "Resumed.\n");
        assert!(ContextView::fold(&self.log(id)).messages().starts_with(&before));
    }

    fn serves_its_queue_by_key(&self, id: &str) {
        let model = self.sandbox.script(json!([{"text": "Sent."}]));
        let mut rpc =
            Rpc::of(self.bingo().args(["serve", "--stdio", "--model", &model])).initialized();
        let selector = json!({"kind": "byKey", "key": "nightly"});
        assert_eq!(rpc.call("session/open", json!({"selector": selector}))["session"], id);
        let answered = || self.run(&["log", id]).stdout.contains("Sent.").then_some(());
        eventually(answered);
        assert_eq!(prompts(&self.log(id)), ["Start the report.", "Then send it."]);
    }
}

#[test]
fn a_data_folder_of_version_1_opens_whole() {
    let stored = Stored::files();
    stored.sandbox.write(".bingo/config.toml", "effort = \"high\"\n");
    let setting = stored.run(&["config", "effort", "--output-format", "json"]).exits(0).stdout;
    let setting: Value = serde_json::from_str(&setting).unwrap();
    assert_eq!((&setting["value"], &setting["waitsForTrust"]), (&json!("high"), &json!(false)));
    stored.opens_whole();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_of_version_1_opens_whole() {
    Stored::database(&Postgres::start()).opens_whole();
}
