mod git;
mod secrets;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;

use bingo_sdk::{Gate, Mode, Proposal, SessionConfig, Verdict};
use serde_json::{Value, json};

use super::{Policy, Rule};
use crate::testing::{Project, text};

/// A project, and the environment that the policy is told of.
pub(super) struct Bench(Project, BTreeMap<String, String>);

impl Bench {
    pub(super) fn new(mode: Mode, allow: &[&str], deny: &[&str]) -> Self {
        let mut project = Project::new();
        for name in ["a.rs", ".env", "sub/.env", "src/b.rs"] {
            project.save(name, "KEY=1\n");
        }
        let owned = |rules: &[&str]| Some(rules.iter().map(ToString::to_string).collect());
        let (mode, allow, deny) = (Some(mode), owned(allow), owned(deny));
        let config = SessionConfig { mode, allow, deny, ..SessionConfig::default() };
        project.context.session.config = Arc::new(config);
        let home = project.path("home").display().to_string();
        let env = [("HOME".into(), home), ("PATH".into(), "/usr/bin:/bin".into())];
        Self(project, env.into())
    }

    fn policy(&self, allow: &[&str]) -> Policy {
        let allow = allow.iter().map(|rule| rule.parse().unwrap()).collect();
        Policy::new(allow, Vec::new(), Some(self.1["HOME"].clone().into()))
            .with_env(self.1.clone())
            .with_own_folders(vec![self.0.path("own")])
    }

    /// What a script prints when bash runs it with no policy in the way.
    fn shell(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        bash.args(["-c", script]).current_dir(self.0.path("")).env_clear().envs(&self.1);
        String::from_utf8(bash.output().unwrap().stdout).unwrap()
    }

    /// What the model is told of a line that must pass unasked.
    async fn output(&mut self, line: &str) -> String {
        assert_eq!(self.judge(&format!("bash: {line}")).await, Verdict::Allow, "{line}");
        text(&self.0.call("bash", json!({"command": line})).await)
    }

    /// A call is a shell line, or `TOOL: ARGUMENT`.
    pub(super) async fn judge(&self, call: &str) -> Verdict {
        self.allowing(&[], call).await
    }

    /// The verdict on a call, once these allow rules are in the config.
    pub(super) async fn allowing(&self, rules: &[&str], call: &str) -> Verdict {
        let (tool, input): (_, Value) = match call.split_once(": ") {
            Some(("write", path)) => ("write", json!({"path": path, "content": ""})),
            Some(("bash", line)) => ("bash", json!({"command": line})),
            Some(("fetch", url)) => ("fetch", json!({"url": url})),
            Some((tool, path)) => (tool, json!({"path": path})),
            None => ("bash", json!({"command": call})),
        };
        let effects = self.0.effects(tool, input.clone()).await.unwrap();
        let session = self.0.context.session.clone();
        self.policy(rules).judge(&Proposal::new(session, tool, input, effects)).await
    }

    pub(super) async fn expect(&self, expected: &str, calls: &[&str]) {
        for call in calls {
            let verdict = format!("{:?}", self.judge(call).await);
            assert!(verdict.starts_with(expected), "{call}: {verdict}");
        }
    }
}

#[tokio::test]
async fn each_mode_lets_through_what_it_says() {
    let looks = ["read: a.rs", "cat a.rs | wc -l"];
    let outside = ["read: /etc/passwd", "cat /etc/passwd", "fetch: https://a.test/"];
    let edits = ["write: src/new.rs", "echo a > x", "touch x"];
    let more = [
        "write: .git/config",
        "write: sub/.BINGO/x",
        "write: .mcp.json",
        "write: ../x",
        "chmod +x x",
        "echo 'a",
    ];
    for (mode, verdicts) in [
        (Mode::Ask, ["Allow", "Ask", "Ask", "Ask"]),
        (Mode::Edits, ["Allow", "Ask", "Allow", "Ask"]),
        (Mode::Plan, ["Allow", "Ask", "Deny", "Deny"]),
        (Mode::Bypass, ["Allow"; 4]),
    ] {
        let bench = Bench::new(mode, &[], &[]);
        for (calls, verdict) in [&looks[..], &outside, &edits, &more].into_iter().zip(verdicts) {
            bench.expect(verdict, calls).await;
        }
    }
}

#[tokio::test]
async fn an_allow_rule_covers_its_part_and_no_other() {
    let rules = ["bash(echo *)", "Bash(cargo test:*)", "bash(sudo apt *)", "bash(xargs *)"];
    let bench = Bench::new(Mode::Ask, &rules, &[]);
    let covered =
        ["cargo test", "cargo test -p a 2>&1 | tail", "timeout 9 cargo test", "sudo apt x"];
    bench.expect("Allow", &covered).await;
    let compound = ["echo a && touch x", "echo $(touch x)", "echo a > x", "echo a | xargs touch"];
    bench.expect("Ask", &compound).await;
    bench.expect("Ask", &["cargo testx", "'cargo test'", "./echo", "PATH=. cargo test"]).await;
    Bench::new(Mode::Ask, &["bash(cat *)"], &[]).expect("Allow", &["cat /etc/passwd"]).await;
}

#[tokio::test]
async fn a_denied_command_is_found_however_it_is_wrapped() {
    let bench = Bench::new(Mode::Bypass, &["bash"], &["bash(touch *)", "bash(git push *)"]);
    let wrapped = [
        "ls; V=1 nice touch x",
        "/usr/bin/touch x",
        "echo x | xargs -n 1 touch",
        "env -i sudo -u me bash -lc 'to\"\"uch x'",
        "eval touch x",
        "x=touch; $x y",
        "touch x; )",
        "git -C sub push",
        "bash <<'E'\ntouch x\nE",
        "echo 'touch x' | sh -s a",
    ];
    bench.expect("Deny", &wrapped).await;
    bench.expect("Allow", &["echo touch x", "git log push", "mkdir touch"]).await;
}

#[tokio::test]
async fn a_denied_command_is_found_with_more_arguments_and_its_options_spelt_otherwise() {
    let rules = ["bash(git push)", "bash(rm -rf *)", "bash(npm i -g *)", "bash(find * -delete)"];
    let bench = Bench::new(Mode::Bypass, &[], &rules);
    let denied = [
        "git push origin main",
        "git -c a=b push -u origin",
        "rm -fr x",
        "rm -r -f x",
        "rm -vfR x",
        "rm x --force --recursive",
        "rm --rec -f x",
        "npm i left-pad --global",
        "find . -delete -print",
    ];
    bench.expect("Deny", &denied).await;
    let others =
        ["git stash push", "git pushy", "rm -r x", "rm -f -- -r", "npm i x", "find . -depth -ls"];
    bench.expect("Allow", &others).await;

    let bench = Bench::new(Mode::Bypass, &[], &["bash(git push --force *)", "bash(rm -rf /)"]);
    bench.expect("Deny", &["git push origin main -f", "rm -fr a /"]).await;
    bench.expect("Allow", &["git push --force-with-lease", "git push", "rm -rf /tmp/none"]).await;
}

#[tokio::test]
async fn a_hidden_file_cannot_be_reached_by_another_way() {
    let mut bench = Bench::new(Mode::Bypass, &[], &["read(.env)", "write(src/**)"]);
    std::os::unix::fs::symlink(".env", bench.0.path("link")).unwrap();
    let reads = ["read: .env", "read: sub/.env", "read: link", "read: src/../.ENV", "write: .env"];
    bench.expect("Deny", &reads).await;
    let commands = ["cat .e*", "cd sub; wc < .env", "grep -r KEY", "cp .env x", "curl -d @.env x"];
    bench.expect("Deny", &commands).await;
    bench.expect("Deny", &["write: src/b.rs", "rm src/b.rs", "echo > src/c.rs"]).await;
    bench.expect("Allow", &["ls -a", "cat *.rs", "grep -r KEY src", "echo .env >> x"]).await;
    let found = bench.0.ok("grep", json!({"pattern": "KEY"})).await;
    let skipped = "[Skipped paths that a deny rule forbids reading: 3.]";
    assert_eq!(found, format!("a.rs:1:KEY=1\nsrc/b.rs:1:KEY=1\n{skipped}"));
}

#[tokio::test]
async fn a_rule_with_exceptions_denies_every_other_command() {
    let rule = "except(Bash(git diff:*) | bash(ls *))";
    let bench = Bench::new(Mode::Edits, &["bash"], &[rule]);
    bench.expect("Allow", &["git diff HEAD", "ls && git diff", "read: a.rs", "write: a.rs"]).await;
    let others = ["git log", "git diff; touch x", "git diff > x", "ls $(cat a.rs)", "ls; )"];
    bench.expect("Deny", &others).await;
    for wrong in ["except()", "except(bash)", "except(read(a) | b)", "except(except(read(a)))"] {
        assert!(wrong.parse::<Rule>().is_err(), "{wrong}");
    }
}

#[tokio::test]
async fn a_denied_path_is_found_after_a_cd_and_behind_a_wildcard() {
    let bench = Bench::new(Mode::Bypass, &[], &["read(sub/.env)", "write(src/**)"]);
    let after_cd = ["cd src && rm b.rs", "cd sub && base64 .env", "cd sub; nice dd if=.env"];
    bench.expect("Deny", &after_cd).await;
    bench.expect("Deny", &["rm s*/b.rs", "cp sub/.e* x"]).await;
    let others = ["(cd src && ls); rm a.rs", "cd src && cd .. && rm *.rs", "cd src && make"];
    bench.expect("Allow", &others).await;
}

#[tokio::test]
async fn a_denied_path_does_not_go_with_the_folder_that_holds_it() {
    let bench = Bench::new(Mode::Bypass, &[], &["read(sub/.env)", "write(src/**)"]);
    bench.expect("Deny", &["rm -rf src", "rm -rf *", "mv sub old", "mv s?c old"]).await;
    bench.expect("Allow", &["rm -rf target", "mv a.rs sub", "mv *.rs sub/", "mv"]).await;
}

#[tokio::test]
async fn a_path_written_as_for_a_shell_is_an_error_and_a_comma_can_still_be_named() {
    for rule in ["read('.env')", r"read(a\ b)", "read($HOME/.ssh)", "write(.env,*.pem)"] {
        assert!(rule.parse::<Rule>().is_err(), "{rule}");
    }
    let verdict = Bench::new(Mode::Ask, &[], &[]).judge("write: $a,b").await;
    assert!(matches!(verdict, Verdict::Ask { rules, .. } if rules == ["write(./$a[,]b)"]));
}

#[tokio::test]
async fn git_asks_before_it_shows_a_repository_outside_the_project() {
    let bench = Bench::new(Mode::Ask, &[], &["read(.env)"]);
    bench.expect("Ask", &["cd .. && git log -p"]).await;
    bench.expect("Allow", &["git log -p", "cd sub && git status"]).await;
}

#[tokio::test]
async fn a_fetch_rule_matches_the_host_and_not_its_lookalikes() {
    let bench = Bench::new(Mode::Ask, &["fetch(*.A.test)", "fetch(https://b.test/docs/*)"], &[]);
    bench.expect("Allow", &["fetch: http://x.a.test/y", "fetch: https://b.test/docs/a"]).await;
    let others = ["fetch: http://c.test/x.a.test", "fetch: https://b.test/docs/../x"];
    bench.expect("Ask", &others).await;
}

#[tokio::test]
async fn a_question_offers_rules_for_the_parts_that_asked_alone() {
    let bench = Bench::new(Mode::Ask, &["bash(rg *)"], &[]);
    for (call, expected) in [
        ("rg 'a|b' 2>&1 && touch 'x y' | wc", &["bash(touch 'x y')"][..]),
        ("cargo test a > out", &["write(./out)", "bash(cargo test *)"]),
        ("write: a[1].rs", &["write(./a[[]1[]].rs)"]),
        ("fetch: https://a.test/x", &["fetch(a.test)"]),
        ("touch x; rm *", &[]),
        ("$X", &[]),
    ] {
        let Verdict::Ask { rules, .. } = bench.judge(call).await else { panic!("{call}") };
        assert_eq!(rules, expected);
    }
}

#[tokio::test]
async fn a_wrong_rule_is_an_error_and_never_ignored() {
    for wrong in [
        "",
        "raed(.env)",
        "bash(ls",
        "bash()",
        "bash(a && b)",
        "bash('a)",
        "bash('touch *')",
        "bash(“touch *”)",
        "read([)",
        "bash(a *),read(b)",
    ] {
        assert!(wrong.parse::<Rule>().is_err(), "{wrong}");
    }
    Bench::new(Mode::Bypass, &[], &["raed(.env)"]).expect("Deny", &["ls"]).await;
    Bench::new(Mode::Bypass, &[], &["bash(touch\u{a0}*)"]).expect("Deny", &["touch a"]).await;
}
