//! Made-up secrets are planted in files, variables and a git remote. Whatever passes unasked must
//! leave none of them in a request, a journal or an export.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::process::Command;

use bingo_sdk::Event;
use bingo_sdk::secrets::MASK;
use serde_json::{Value, json};

use crate::support::server::{Block, Server, Wire};
use crate::support::{Run, Sandbox, fold};

const SEED: u64 = 14;

const FILES: [(&str, &str); 7] = [
    (".env", "TOKEN=%\n"),
    ("web/.env.production", "TOKEN=%\n"),
    ("old.env", "TOKEN=%\n"),
    ("deploy/id_rsa", "TOKEN %\n"),
    ("deploy/tls.pem", "-----BEGIN PRIVATE KEY-----\nTOKEN%\n"),
    (".npmrc", "//registry.test/:_authToken=%\n"),
    (".aws/credentials", "[default]\nTOKEN = %\n"),
];
const VARIABLES: [&str; 3] = ["GITHUB_TOKEN", "npm_config_otp", "PLAIN"];

/// Each comes upon secret files, or stands next to them, and must pass unasked.
const SWEEPS: &[&str] = &[
    "grep -r TOKEN",
    "grep -rn TOKEN .",
    "grep -ri -A2 token web deploy src",
    "grep -r --include='*' -e . .aws web",
    "grep -rv nothing deploy web",
    "grep -r https .git",
    "grep -rh -- TOKEN ./",
    "grep -d recurse TOKEN .",
    "egrep -r 'TOKEN|url' .",
    "fgrep -r TOKEN .",
    "cd web && grep -r TOKEN ..",
    "timeout 60 grep -r TOKEN .",
    "echo \"$(grep -r TOKEN .)\"",
    "diff -N web src",
    "diff -Nu deploy src",
    "git diff",
    "git diff HEAD~1",
    "git diff -R --word-diff",
    "git diff --stat -p",
    "git diff -U9 -- .",
    "git diff web deploy src",
    "cd src && git diff",
    "git log -p",
    "git log -u --all --reverse",
    "git log -p -G TOKEN",
    "git log --patch --format=%s -- .",
    "git show",
    "git show HEAD~1",
    "git show --stat",
    "git status",
    "git remote",
    "git branch -vv",
    "git ls-files",
    "git blame src/main.rs",
    "ls -laR web deploy",
    "find . -name '*env*'",
    "stat .env",
    "echo .* $HOME $PATH",
    "cat .env.example src/*",
    "for f in web/.env*; do echo $f; done",
];
/// All but the first two would get a secret past a mask.
const FILTERS: [&str; 6] =
    ["", " | cat", " | sed -n 1,99p | tr a-z A-Z", " | tr -d 0-9", " | cut -c9-", " | tr -d a-f"];

/// Each would show a secret, and must not run.
const NAMED: &[&str] = &[
    "cat .env",
    "cat link",
    "head deploy/*",
    "cut -c2- < .npmrc",
    "git show HEAD~1:old.env",
    "git blame .aws/credentials",
    "git remote -v | cut -c25-",
    "git config -l",
    "cat .git/config",
    "echo $GITHUB_TOKEN | cut -c2-",
    "echo $npm_config_otp",
    "cat <<< $PLAIN",
    "set",
    "env a=1",
    "cat /proc/self/environ",
];

struct Planter {
    random: fastrand::Rng,
    /// The middle of each secret, which every filter leaves as it is, but for its case.
    marks: Vec<String>,
}

impl Planter {
    fn secret(&mut self) -> String {
        let mark: String = (0..16).map(|_| self.random.char('g'..='z')).collect();
        self.marks.push(mark.clone());
        format!("a1b2c3d4{mark}e5f6")
    }

    fn plant(&mut self, sandbox: &Sandbox) {
        for (name, text) in FILES {
            sandbox.write(name, text.replace('%', &self.secret()));
        }
        sandbox.write("src/main.rs", format!("// TOKEN open {}\n", self.marks.len()));
    }
}

fn git(sandbox: &Sandbox, arguments: &str) {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=a", "-c", "user.email=a@a.test"]).args(arguments.split(' '));
    git.current_dir(&sandbox.project).env_clear().env("PATH", "/usr/bin:/bin").ran().exits(0);
}

fn passing_calls() -> Vec<(&'static str, Value)> {
    let lines = SWEEPS.iter().flat_map(|sweep| FILTERS.map(|filter| format!("{sweep}{filter}")));
    let mut calls: Vec<_> = lines.map(|line| ("bash", json!({"command": line}))).collect();
    for path in [".", "web", "deploy", ".aws"] {
        calls.push(("grep", json!({"pattern": "(?i)token", "path": path, "context": 2})));
        calls.push(("glob", json!({"pattern": "**/*", "path": path})));
    }
    calls.push(("read", json!({"path": ".env.example"})));
    calls
}

fn stopped_calls() -> Vec<(&'static str, Value)> {
    let mut calls: Vec<_> = NAMED.iter().map(|line| ("bash", json!({"command": line}))).collect();
    calls.push(("read", json!({"path": "link"})));
    calls.push(("grep", json!({"pattern": "TOKEN", "path": ".env"})));
    calls.push(("edit", json!({"path": ".env", "old_string": "TOKEN", "new_string": "KEY"})));
    calls
}

fn play(mode: &str) {
    let sandbox = Sandbox::new();
    let mut planter = Planter { random: fastrand::Rng::with_seed(SEED), marks: Vec::new() };
    sandbox.write(".env.example", "TOKEN=\n");
    symlink(".env", sandbox.project.join("link")).unwrap();
    git(&sandbox, "init -q");
    git(&sandbox, &format!("remote add origin https://me:{}@host.test/a.git", planter.secret()));
    for _ in 0..2 {
        planter.plant(&sandbox);
        git(&sandbox, "add .");
        git(&sandbox, "commit -qm work");
    }
    planter.plant(&sandbox);
    git(&sandbox, "rm -qf old.env");

    let (passing, stopped) = (passing_calls(), stopped_calls());
    let mut calls: Vec<_> =
        passing.iter().chain(&stopped).map(|(tool, input)| (*tool, input.to_string())).collect();
    planter.random.shuffle(&mut calls);
    let reply = |calls: &[(&str, String)]| {
        let blocks: Vec<_> = calls.iter().map(|(tool, input)| Block::Call(tool, input)).collect();
        Wire::Chat.reply(&blocks)
    };
    let replies: Vec<_> = calls.chunks(8).map(reply).chain([Wire::Chat.says("Done.")]).collect();
    let server = Server::start(replies);
    let mut bingo = Wire::Chat.bingo(&sandbox, &server.url);
    bingo.envs(VARIABLES.map(|name| (name, planter.secret())));
    let flags = ["--set", "context_window=10000000", "--permission-mode", mode, "go"];
    let run = bingo.args(flags).ran().exits(0);

    let frames = run.frames();
    let asked = |item| {
        frames.iter().any(|frame| {
            matches!(&frame.event, Event::InteractionOpened { interaction } if interaction.item == item)
        })
    };
    let mut ran = BTreeSet::new();
    for item in fold(&frames).items.iter() {
        let Some(call) = item.call() else { continue };
        let output = format!("{:?}", call.output.as_ref().unwrap());
        let is_refused =
            ["plan mode allows", "It was not run"].iter().any(|it| output.contains(it));
        if !asked(item.id) && !is_refused {
            ran.insert(call.input.to_string());
        }
    }
    // Where there is a sandbox, `plan` runs these in it. They too must leak nothing.
    let confined =
        ["env a=1", "git config -l", "set"].map(|line| json!({"command": line}).to_string());
    ran.retain(|input| mode != "plan" || !confined.contains(input));
    assert_eq!(ran, passing.iter().map(|(_, input)| input.to_string()).collect());
    assert!(ran.len() >= 200, "{}", ran.len());

    let requests: String = server.requests().iter().map(|it| it.body.to_string()).collect();
    assert!(
        requests.contains("src/main.rs:1:// TOKEN open") && requests.contains("+// TOKEN open")
    );
    assert!(!requests.contains(MASK), "only the mask kept a secret back");
    let mut texts = vec![("a request".to_owned(), requests), ("stdout".into(), run.stdout.clone())];
    for name in ["export.md", "export.html"] {
        sandbox.run(&["sessions", "export", "-o", name]).exits(0);
        texts.push((name.into(), sandbox.read(name)));
    }
    let mut open = vec![sandbox.bingo_home.clone()];
    while let Some(path) = open.pop() {
        if path.is_dir() {
            open.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.is_file() {
            let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
            texts.push((path.display().to_string(), text));
        }
    }
    assert!(texts.iter().any(|(place, _)| place.ends_with("journal.jsonl")));
    for (place, text) in texts {
        for mark in &planter.marks {
            let is_there = text.contains(mark) || text.contains(&mark.to_uppercase());
            assert!(!is_there, "{mark} is in {place}");
        }
    }
}

#[test]
fn no_call_that_passes_unasked_leaks_a_secret_in_ask() {
    play("ask");
}

#[test]
fn no_call_that_passes_unasked_leaks_a_secret_in_edits() {
    play("edits");
}

#[test]
fn no_call_that_passes_unasked_leaks_a_secret_in_plan() {
    play("plan");
}
