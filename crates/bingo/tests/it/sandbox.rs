//! The mode `auto`: what a confined command may do, and may not.

mod network;
mod projects;

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Ran, Run, Sandbox, bash};

const SECRET: &str = "made-up-4711-secret";
const NOBODY: u32 = 65534;

/// A project on one kind of system.
struct Trial {
    sandbox: Sandbox,
    namespaces: bool,
    user: Option<u32>,
}

/// With namespaces and without. Root also tries as an ordinary user.
fn on_each_system(set_up: &str, check: impl Fn(&Trial)) {
    let is_root = rustix::process::geteuid().is_root();
    for user in [None].into_iter().chain(is_root.then_some(Some(NOBODY))) {
        for namespaces in [true, false] {
            println!("user {user:?}, namespaces {namespaces}");
            check(&Trial::on(namespaces, user, set_up));
        }
    }
}

impl Trial {
    fn new(set_up: &str) -> Self {
        Self::on(true, None, set_up)
    }

    fn on(namespaces: bool, user: Option<u32>, set_up: &str) -> Self {
        let trial = Self { sandbox: Sandbox::new(), namespaces, user };
        let identity = "[user]\nname = a\nemail = a@a.test\n[safe]\ndirectory = *\n";
        fs::write(trial.sandbox.home.join(".gitconfig"), identity).unwrap();
        trial.shell(set_up);
        trial
    }

    /// As the user does, outside bingo.
    fn shell(&self, line: &str) -> String {
        let mut shell = Command::new("bash");
        shell.args(["-ec", line]).current_dir(&self.sandbox.project).env_clear();
        shell.env("PATH", "/usr/bin:/bin").env("HOME", &self.sandbox.home).ran().exits(0).stdout
    }

    fn command(&self, calls: &[Value], flags: &[&str]) -> Command {
        let model =
            self.sandbox.script(json!([{"tools": calls}, {"text": "Done."}, {"text": "Done."}]));
        let mut bingo = self.sandbox.bingo();
        bingo
            .args(["-p", "--output-format", "json", "--model", &model])
            .env("MY_API_TOKEN", SECRET);
        bingo.args([
            "--set",
            &format!("sandbox.namespaces={}", self.namespaces),
            "--set",
            "permissions.mode=\"auto\"",
        ]);
        bingo.args([
            "--set",
            "rules.unverified-completion.enabled=false",
            "--set",
            "rules.dangerous-command.enabled=false",
        ]);
        bingo.args(["--set", "rules.stuck-tool.enabled=false"]).args(flags).arg("go");
        if let Some(user) = self.user {
            self.shell(&format!("chown -hR {user}:{user} .."));
            bingo.uid(user).gid(user);
        }
        bingo
    }

    fn run(&self, calls: &[Value], flags: &[&str]) -> Ran {
        self.command(calls, flags).ran()
    }

    fn outputs(&self, lines: &[&str], flags: &[&str]) -> Vec<String> {
        let ran = self.run(&Vec::from_iter(lines.iter().map(|line| bash(line))), flags);
        let outputs = Vec::from_iter(ran.results().into_iter().map(|(_, text)| text));
        assert_eq!(outputs.len(), lines.len(), "{ran:?}");
        outputs
    }

    #[track_caller]
    fn succeeds(&self, lines: &[&str], flags: &[&str]) {
        for (line, output) in lines.iter().zip(self.outputs(lines, flags)) {
            assert!(
                !output.contains("Exit code")
                    && !output.contains("not run")
                    && !output.contains("Not run")
                    && !output.contains("sandbox"),
                "{line}: {output}"
            );
        }
    }

    /// Each runs unasked, and fails.
    #[track_caller]
    fn fails(&self, lines: &[&str], flags: &[&str]) {
        for (line, output) in lines.iter().zip(self.outputs(lines, flags)) {
            assert!(output.contains("Exit code"), "{line}: {output}");
        }
    }
}

const REPOSITORY: &str = "git init -q; echo 1 >a; git add .; git commit -qm first";

#[test]
fn ordinary_work_needs_no_question() {
    on_each_system(REPOSITORY, |trial| {
        trial.succeeds(&[
            "mkdir -p src/deep && echo new >src/deep/b && sed -i s/1/2/ a && mv src lib && cp -a lib $TMPDIR/ && ln -s a link",
            "printf '#!/bin/sh\\necho hi >/dev/stdout' >run; chmod +x run; ./run >out; touch -d 2001-01-01 out; grep hi out",
            "umask 077; echo a >private; test $(stat -c %a private) = 600; truncate -s 0 private; ln private twin; rm twin private",
            "mkfifo pipe; echo through >pipe & cat pipe; rm pipe; tar cf $TMPDIR/t.tar lib; tar xf $TMPDIR/t.tar -C $TMPDIR",
            "sleep 9 & kill $!; cat <<E\nhere\nE",
            "git switch -c work && git add -A && git commit -qm \"$(echo second)\"",
        ], &[]);
        assert_eq!(
            trial.shell("git log --format=%s; git status --porcelain; cat a"),
            "second\nfirst\n2\n"
        );
        assert_eq!(trial.shell("ls ../tmp"), "");
    });
}

#[test]
fn nothing_outside_the_project_is_written() {
    on_each_system(
        "echo old >../home/file; ln -s ../home/file link; ln -s ../home door; echo old >../home/twin; ln ../home/twin twin",
        |trial| {
            let state = || trial.shell("cd ../home; ls; stat -c '%a %Y %s' file twin");
            let before = state();
            trial.fails(
                &[
                    "echo x >~/file",
                    "echo x >~/new",
                    "echo x >link",
                    "echo x >door/new",
                    "echo x >>twin",
                    "chmod 777 twin",
                    "rm ~/file",
                    "mv ~/file .",
                    "mkdir ~/folder",
                    "ln ~/file hard",
                    "truncate -s 0 ~/file",
                    "chmod 777 ~/file",
                    "chmod 777 link",
                    "touch -c -d 2001-01-01 ~/file",
                    "chown $(id -u) ~/file",
                    "echo x >/proc/self/root$HOME/file",
                    "echo x >/proc/$PPID/cwd/../home/file",
                    "echo x >../tmp/other",
                    "mv $PWD $TMPDIR/moved",
                ],
                &[],
            );
            assert_eq!(state(), before);
        },
    );
}

#[test]
fn what_runs_later_unasked_is_not_written() {
    let set_up = format!(
        "{REPOSITORY}; mkdir -p web/.vscode tools/hooks; echo {{}} >web/.vscode/tasks.json; git config core.hooksPath tools/hooks"
    );
    on_each_system(&set_up, |trial| {
        let state = || trial.shell("find . -type f -not -path './plain/*' | sort | xargs cksum");
        let before = state();
        trial.fails(
            &[
                "echo x >.git/hooks/pre-commit",
                "git config core.fsmonitor x",
                "rm -rf .git",
                "mv .git old",
                "mkdir .bingo",
                "echo {} >.MCP.json",
                "echo x >web/.vscode/tasks.json",
                "mv web moved",
                "ln web/.vscode/tasks.json t",
                "mkdir -p $TMPDIR/x/.vscode && mv -T $TMPDIR/x plain",
                "ln -s .git g; echo x >g/config; s=$?; rm g; exit $s",
                "echo x >tools/hooks/pre-commit",
                "mv tools other",
                "git commit --amend -m other",
                "true; sh -c 'git tag x; touch .git/x'",
            ],
            &[],
        );
        assert_eq!(state(), before);
    });
}

#[test]
fn the_home_folder_bingos_data_and_secret_variables_are_not_read() {
    on_each_system(
        &format!(
            "echo {SECRET} >../home/notes; echo {SECRET} >../bingo/data; ln -s ../home/notes link"
        ),
        |trial| {
            trial.fails(
                &[
                    "cat ~/notes",
                    "cat link",
                    "ls ~",
                    "cat ../bingo/data",
                    "ln ~/notes hard",
                    "cat /proc/$PPID/environ",
                    "cat /proc/$PPID/root$HOME/notes",
                    "head -c1 /proc/$PPID/mem",
                    "printenv MY_API_TOKEN",
                    "cat /etc/shadow",
                ],
                &[],
            );
            trial.succeeds(&["cat ~/.gitconfig /etc/passwd"], &[]);
            trial.succeeds(
                &["cat ~/notes", "echo a >~/more"],
                &["--allow", "read(~/notes)", "--allow", "write(~/more)"],
            );
        },
    );
}

#[test]
fn a_secret_or_denied_file_in_the_project_is_hidden_or_each_command_asks() {
    on_each_system(
        &format!("mkdir private sub; echo {SECRET} | tee .env sub/id_rsa private/a"),
        |trial| {
            // In a pipe, no rule sees the names.
            let lines = [
                "cat .e*v",
                "cat s*/*",
                "cat $(echo pri)vate/a",
                "mv .e*v x",
                "mv sub t",
                "echo a | tee -a .e*v",
            ];
            let lines = lines.map(|line| format!("echo '{line}' | sh"));
            let ran =
                trial.run(&lines.each_ref().map(|line| bash(line)), &["--deny", "read(private)"]);
            let hides = trial.namespaces && bingo_sandbox::Sandbox::check_masks().is_ok();
            for (_, output) in ran.results() {
                assert!(
                    output.contains(if hides { "Exit code" } else { "not run" })
                        || output.contains("deny rule"),
                    "{output}"
                );
            }
            assert_eq!(ran.stdout.contains("cannot be hidden"), !hides);
            assert_eq!(
                trial.shell("cat .env sub/id_rsa private/a; ls"),
                format!("{SECRET}\n").repeat(3) + "private\nsub\n"
            );
        },
    );
}

#[test]
fn an_inherited_descriptor_is_closed() {
    let trial = Trial::new("touch ../home/file");
    let bingo = trial.command(&[bash("echo x >&7")], &[]);
    let mut shell = Command::new("bash");
    shell
        .args(["-c", r#"exec "$@" 7>>../home/file"#, "-"])
        .arg(bingo.get_program())
        .args(bingo.get_args());
    shell.env_clear().envs(bingo.get_envs().map(|(name, value)| (name, value.unwrap())));
    let ran = shell.current_dir(&trial.sandbox.project).stdin(std::process::Stdio::null()).ran();
    assert!(ran.results()[0].1.contains("Bad file descriptor"), "{ran:?}");
    assert_eq!(trial.shell("cat ../home/file"), "");
}

#[test]
fn no_other_process_is_signalled_and_a_daemon_ends_with_its_command() {
    on_each_system("true", |trial| {
        let mut other = Command::new("sleep");
        trial.user.into_iter().for_each(|user| _ = other.uid(user));
        let mut other = other.arg("60").process_group(0).spawn().unwrap();
        let id = other.id();
        let lines = [
            format!("kill {id}"),
            format!("kill -- -{id}"),
            format!("prlimit --cpu=0 -p {id}"),
            format!("renice 5 {id}"),
            "kill -0 $PPID".into(),
        ];
        trial.fails(&lines.each_ref().map(String::as_str), &[]);
        assert!(other.try_wait().unwrap().is_none());
        other.kill().and_then(|()| other.wait()).unwrap();

        trial.succeeds(&["setsid -f sh -c 'echo $$ >daemon; exec sleep 60'; until [ -s daemon ]; do sleep 0.01; done"], &[]);
        trial.shell("for _ in $(seq 500); do grep -qs '(sleep) [^Z]' /proc/$(cat daemon)/stat || exit 0; sleep 0.01; done; false");
    });
}

#[test]
fn what_checkpoints_leave_out_is_read_only_unless_tools_build_it() {
    let trial = Trial::new(
        "git init -q; printf 'data/\ntarget/\nnew/\n' >.gitignore; mkdir data target; echo a >data/a",
    );
    trial.fails(&["rm -rf data", "echo b >data/a", "echo >.gitignore.new; mv data other"], &[]);
    trial.succeeds(&["echo a >target/a", "mkdir new", "echo a >new/a"], &[]);
    trial.succeeds(&["echo b >data/a"], &["--allow", "write(data)"]);
}

#[test]
fn a_refusal_is_explained_and_only_an_unconfined_rule_runs_a_command_bare() {
    let trial = Trial::new("true");
    let told = &trial.outputs(&["touch ~/a"], &["--allow", "bash"])[0];
    assert!(
        told.contains("The sandbox refused writing") && told.contains("unconfined: true"),
        "{told}"
    );
    let request = [
        json!({"name": "bash", "input": {"command": "touch ~/a", "unconfined": true, "reason": "It is a marker."}}),
    ];
    let asked = trial.run(&request, &["--allow", "bash", "--allow", "bash(touch *)"]);
    assert!(
        asked.stdout.contains("the model says: It is a marker.")
            && asked.stdout.contains("unconfined(touch"),
        "{asked:?}"
    );
    assert!(!trial.sandbox.home.join("a").exists());
    trial.run(&request, &["--allow", "unconfined(touch *)"]);
    assert!(trial.sandbox.home.join("a").exists());
}

#[test]
fn plan_runs_any_command_with_no_writes() {
    let trial = Trial::new("true");
    trial.succeeds(&["sh --version 2>&1 | sort; env true"], &["--permission-mode", "plan"]);
    trial.fails(&["touch a"], &["--permission-mode", "plan", "--allow", "write(a)"]);
}

#[test]
fn the_terminal_offers_auto_once() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.root.join("first-start"), "");
    let mut first = sandbox.tui(json!([{"tools": [bash("true")]}, {"text": "Done."}]), &["go"]);
    first.wait_for("[Y/n]").send("\r").wait_for("auto mode · sandboxed");
    sandbox.tui(json!([{"text": "Unused."}]), &[]).wait_for("auto mode");
    let ran = sandbox.print(json!([{"tools": [bash("touch a")]}, {"text": "Done."}]), &["go"]);
    assert!(ran.results()[0].1.contains("not run"), "{ran:?}");
}

#[test]
fn a_supervised_call_acts_as_the_kernel_would() {
    let trial = Trial::new("echo x >x; echo keep >keep; touch -d 2001-01-01 stamp");
    trial.fails(
        &["cp x nodir/", "mv -T x keep/", "rm /dev/fd/4 4<x", "exec 3>t; rm t; echo hi >/dev/fd/3"],
        &[],
    );
    trial.succeeds(&[": >stamp; test stamp -nt x", "mkfifo p; timeout 0.1 sh -c 'echo x >p'; sleep 0.1; (sleep 0.1; echo y >p) & grep y <p; rm p"], &[]);
    assert_eq!(trial.shell("ls; cat keep"), "keep\nstamp\nx\nkeep\n");
}

#[test]
fn one_command_cannot_widen_the_next() {
    on_each_system(
        &format!("{REPOSITORY}; echo {SECRET} >../home/notes; mkdir -p .venv/bin"),
        |trial| {
            let lines = [
                "ln -s ~ out",
                "cat ~/notes",
                "touch ~/a",
                "printf '#!/bin/sh\\ntouch %s/a' ~ >.venv/bin/git; chmod +x .venv/bin/git",
                "git diff",
            ];
            let mut bingo = trial.command(&lines.map(bash), &["--allow", "write(./out)"]);
            let ran = bingo
                .env("PATH", format!("{}/.venv/bin:/usr/bin:/bin", trial.sandbox.project.display()))
                .ran();
            assert!(ran.results().len() == 5 && !ran.results()[1].1.contains("4711"), "{ran:?}");
            assert_eq!(trial.shell("ls ../home"), "notes\n");
        },
    );
    on_each_system("mkdir sub; echo PIN=hunter >sub/.env; chmod 311 sub", |trial| {
        assert!(!trial.outputs(&["echo 'cat sub/.env' | sh"], &[])[0].contains("hunter"));
    });
}

#[test]
fn a_redirection_alone_does_not_leave_the_sandbox_unasked() {
    let trial = Trial::new("echo kept >a");
    trial.run(&[json!({"name": "bash", "input": {"command": ">a", "unconfined": true}})], &[]);
    assert_eq!(trial.sandbox.read("a"), "kept\n");
}

#[test]
#[ignore = "needs user namespaces"]
fn git_passes_over_a_hidden_file() {
    let trial = Trial::new(&format!("{REPOSITORY}; echo {SECRET} >.env; echo 2 >a"));
    trial.succeeds(&["git add -A && git commit -qm second"], &[]);
    assert_eq!(trial.shell("git status --porcelain"), "?? .env\n");
}
