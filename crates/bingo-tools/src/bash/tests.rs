use std::fs;

use bingo_sdk::Exit;
use bingo_sdk::limits::TOOL_OUTPUT_KEPT;
use rustix::process::{Pid, Signal, getsid, kill_process};
use serde_json::{Value, json};

use super::*;
use crate::testing::{Project, text};

/// Ignores every polite signal, in three process groups.
/// The FIFO `held` has a writer for as long as any of it lives.
const STUBBORN: &str = "trap '' TERM HUP INT; exec 3>held; sleep 300 & set -m; sleep 300 & set +m; \
     timeout 600 sh -c 'trap \"\" TERM; echo started; echo $0 >pid; sleep 300' $$ >&2 | tail";

fn run(command: &str) -> Value {
    json!({"command": command})
}

/// Resolves once every process that opened the FIFO `held` has ended.
fn all_ended(project: &Project) -> impl Future<Output = ()> + use<> {
    project.make_fifo("held");
    let (path, (ended, end)) = (project.path("held"), tokio::sync::oneshot::channel());
    std::thread::spawn(move || ended.send(fs::read(path)));
    async {
        let end = tokio::time::timeout(Duration::from_secs(30), end).await;
        end.expect("a process was left running").unwrap().unwrap();
    }
}

async fn pid_in(file: PathBuf) -> Pid {
    loop {
        if let Some(pid) = fs::read_to_string(&file).ok().and_then(|pid| pid.trim().parse().ok()) {
            return Pid::from_raw(pid).unwrap();
        }
        sleep(Duration::from_millis(5)).await;
    }
}

#[tokio::test]
async fn both_streams_come_in_order_and_a_failure_says_how_it_ended() {
    let mut project = Project::new();
    assert_eq!(project.ok("bash", run("echo 1; echo 2 >&2; echo 3")).await, "1\n2\n3\n");
    assert_eq!(project.ok("bash", run("printf 'a\\351'")).await, "a\u{fffd}");
    assert_eq!(project.err("bash", run("printf no; exit 3")).await, "no\n[Exit code 3.]");
    assert_eq!(project.err("bash", run("kill -9 $$")).await, "[Killed by signal 9.]");
}

#[tokio::test]
async fn a_command_gets_the_sessions_folder_and_only_the_given_environment() {
    let mut project = Project::new();
    let expected = format!("{0} {0}/home none\n", project.context.session.cwd.display());
    assert_eq!(project.ok("bash", run("echo $PWD $HOME ${CARGO:-none}")).await, expected);
}

#[tokio::test]
async fn a_command_starts_with_no_signal_blocked_and_with_sigpipe_fatal() {
    let mut project = Project::new();
    assert_eq!(project.ok("bash", run("yes | head -n 1")).await, "y\n");
    assert_eq!(project.err("bash", run("kill $$; sleep 9")).await, "[Killed by signal 15.]");
}

#[tokio::test]
async fn shell_hang_the_call_ends_with_the_shell_and_takes_its_background_along() {
    for start in [
        "sleep 300 &",
        "set -m; sleep 300 &",
        "timeout 600 sleep 300 | tail &",
        "nohup timeout 600 sleep 300 >/dev/null 2>&1 3>&3 & disown;",
        "perl -e 'setpgrp; exit if fork; sleep 300';",
    ] {
        let mut project = Project::new();
        let ended = all_ended(&project);
        let output = project.ok("bash", run(&format!("exec 3>held; {start} echo ok"))).await;
        assert_eq!(output, "ok\n[Anything it left running was killed.]", "{start}");
        ended.await;
    }
}

#[tokio::test]
async fn shell_hang_a_daemon_with_its_own_session_is_left_and_not_waited_for() {
    let mut project = Project::new();
    project.make_fifo("go");
    let daemon = "perl -MPOSIX -e 'setsid; exec q(touch up; cat go >got)' & \
                  until [ -e up ]; do sleep 0.01; done; echo ok";
    assert_eq!(project.ok("bash", run(daemon)).await, "ok\n");
    let still_there = "echo alive >go; until [ -s got ]; do sleep 0.01; done; cat got";
    assert_eq!(project.ok("bash", run(still_there)).await, "alive\n");
}

#[tokio::test]
async fn a_stopped_command_in_another_group_gets_to_clean_up() {
    let mut project = Project::new();
    let started = pid_in(project.path("pid"));
    project.context.cancel_when(async { _ = started.await });
    let line =
        "timeout 600 sh -c 'trap \": >clean; exit\" TERM; echo $$ >pid; sleep 300 & wait' | tail";
    assert!(project.call("bash", run(line)).await.interrupted);
    assert!(project.path("clean").exists());
}

#[tokio::test]
async fn shell_orphans_a_timeout_kills_every_group() {
    let mut project = Project::new();
    let ended = all_ended(&project);
    assert_eq!(
        project.err("bash", json!({"command": STUBBORN, "timeout_s": 2})).await,
        "started\n[Timed out after 2 s, and killed. If it needs longer, raise timeout_s.]"
    );
    ended.await;
}

#[tokio::test]
async fn shell_orphans_an_interrupt_kills_every_group() {
    let mut project = Project::new();
    let (ended, started) = (all_ended(&project), pid_in(project.path("pid")));
    project.context.cancel_when(async { _ = started.await });
    let output = ToolOutput::error("started\n[Interrupted, and killed.]");
    let interrupted = ToolResult::interrupted(output);
    assert_eq!(project.call("bash", run(STUBBORN)).await, interrupted);
    ended.await;
}

#[tokio::test]
async fn shell_orphans_a_dropped_call_kills_every_group() {
    let mut project = Project::new();
    let (ended, started) = (all_ended(&project), pid_in(project.path("pid")));
    tokio::select! {
        result = project.call("bash", run(STUBBORN)) => panic!("{result:?}"),
        _ = started => {}
    }
    ended.await;
}

/// Runs itself in a second process, which stands for bingo and is killed.
#[tokio::test]
async fn shell_orphans_every_group_dies_with_bingo() {
    const VICTIM_IN: &str = "BINGO_TEST_VICTIM_IN";

    if let Some(folder) = std::env::var_os(VICTIM_IN) {
        let mut project = Project::new();
        project.context.session.cwd = folder.into();
        panic!("not killed: {:?}", project.call("bash", run(STUBBORN)).await);
    }
    for signal in [Signal::KILL, Signal::TERM] {
        let project = Project::new();
        let ended = all_ended(&project);
        let mut victim = tokio::process::Command::new(std::env::current_exe().unwrap())
            .arg("shell_orphans_every_group_dies_with_bingo")
            .env_clear()
            .envs([(VICTIM_IN, project.path("")), ("TMPDIR", project.path(""))])
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        pid_in(project.path("pid")).await;
        kill_process(Pid::from_raw(victim.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
        assert_eq!(victim.wait().await.unwrap().signal(), Some(signal.as_raw()));
        ended.await;
    }
}

#[tokio::test]
async fn shell_flood_a_gigabyte_keeps_its_head_its_tail_and_a_count() {
    let flood = "echo first; yes | head -c 1073741824; echo last";
    let result = Project::new().call("bash", run(flood)).await;
    let output = text(&result);
    let marker = format!("\n[{} bytes omitted]\n", result.omitted);
    assert!(output.len() <= TOOL_OUTPUT_KEPT);
    assert!(output.starts_with("first\ny\n") && output.ends_with("y\nlast\n"));
    assert!(output.contains(&marker));
    assert_eq!((output.len() - marker.len()) as u64 + result.omitted, (1 << 30) + 11);
}

#[tokio::test]
async fn shell_tty_there_is_no_input_and_no_terminal_to_wait_on() {
    let mut project = Project::new();
    assert_eq!(project.ok("bash", run("cat")).await, "");
    assert_eq!(project.err("bash", run("read x 2>/dev/null </dev/tty")).await, "[Exit code 1.]");

    // Tests often have no terminal themselves, so check what keeps one away: a new session.
    let started = pid_in(project.path("pid"));
    // Asked before the call is dropped, which kills the shell.
    let asked = async {
        let shell = started.await;
        (shell, getsid(Some(shell)))
    };
    tokio::select! {
        result = project.call("bash", run("echo $$ >pid; sleep 300")) => panic!("{result:?}"),
        (shell, session) = asked => assert_eq!(session, Ok(shell)),
    }
}

#[tokio::test]
async fn the_tail_is_shown_while_the_command_runs() {
    let project = Project::new();
    let bash = project.tool("bash").await;
    let shown = async {
        while !project.context.tails().last().is_some_and(|tail| tail.ends_with("\n9999\n")) {
            sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        result = bash.run(run("seq 9999; sleep 30"), &project.context) => panic!("{result:?}"),
        () = shown => {}
    }
    let last_lines: String = (9591..=9999).map(|number| format!("{number}\n")).collect();
    assert_eq!(project.context.tails().last(), Some(&last_lines));
}

#[tokio::test]
async fn a_command_that_cannot_start_says_what_to_do() {
    let mut project = Project::new();
    let too_long = project.err("bash", run(&"x".repeat(4 << 20))).await;
    assert!(too_long.ends_with("Put it in a file with write, and run that."), "{too_long}");
    assert!(project.err("bash", run("echo \0")).await.ends_with("such as printf '\\0'."));
    project.context.session.cwd.push("gone");
    assert!(project.err("bash", run("ls")).await.ends_with("gone is gone: tell the user."));
}

#[tokio::test]
async fn the_line_is_in_no_arguments_and_no_environment() {
    let mut project = Project::new();
    let name = format!("no-such-daemon-{}", std::process::id());
    for line in [
        format!("pgrep -f {name}; echo $?"),
        format!("pkill -f {name}; echo $?"),
        format!("(pgrep -f {name}; echo $?) | cat"),
        format!("./{name} 2>/dev/null; pgrep -f {name}; echo $?"),
        format!("env | grep -q {name}; echo $?"),
    ] {
        assert_eq!(project.ok("bash", run(&line)).await, "1\n", "{line}");
    }
}

#[tokio::test]
async fn the_line_runs_as_the_argument_of_bash_would() {
    let mut project = Project::new();
    assert_eq!(project.ok("bash", run("echo ${0##*/} $# $? \"$1\"")).await, "bash 0 0 \n");
    let long = format!("echo {} | wc -c | tr -d ' '", "x".repeat(100_000));
    assert_eq!(project.ok("bash", run(&long)).await, "100001\n");
    for (line, end) in [
        ("true\nnope", "bash: line 2: nope: command not found\n[Exit code 127.]"),
        ("-x", " -x: command not found\n[Exit code 127.]"),
        ("echo (", "echo ('\n[Exit code 2.]"),
        ("set -e; echo a; false; echo b", "a\n[Exit code 1.]"),
    ] {
        let output = project.err("bash", run(line)).await;
        assert!(output.ends_with(end), "{line}: {output}");
    }
}

#[tokio::test]
async fn a_line_that_would_store_the_mask_is_refused() {
    let project = Project::new();
    for line in [format!("cat >a <<X\n{MASK}\nX"), format!("sed -i 's/a/{MASK}/' a")] {
        let refusal = project.effects("bash", run(&line)).await.unwrap_err();
        assert!(refusal.starts_with("Not run: this command holds"), "{refusal}");
    }
    assert!(project.effects("bash", run(&format!("grep -F '{MASK}' a"))).await.is_ok());
}

#[tokio::test]
async fn each_checks_own_status_is_recorded_and_the_line_means_the_same() {
    let mut project = Project::new();
    project.save("test.sh", "cat; echo out$A; exit $1");
    for (line, output, exits) in [
        ("sh test.sh 3 2>&1 | tail -n 1", "out\n", &[("sh test.sh 3", 3)][..]),
        ("sh test.sh 3 || true", "out\n", &[("sh test.sh 3", 3)]),
        ("A=1 sh test.sh 3; echo $? $_", "out1\n3 3\n", &[("sh test.sh 3", 3)]),
        ("(timeout 60 sh test.sh 4) | cat", "out\n", &[("sh test.sh 4", 4)]),
        ("x=$(echo in | sh test.sh 5); echo $x", "in out\n", &[("sh test.sh 5", 5)]),
        ("sh test.sh 0 | grep FAILED", "[Exit code 1.]", &[("sh test.sh 0", 0)]),
        ("set -e; sh test.sh 2; echo no", "out\n[Exit code 2.]", &[("sh test.sh 2", 2)]),
        ("for n in 1 0; do sh test.sh $n; done", "out\nout\n", &[("sh test.sh $n", 0)]),
        ("sh test.sh 1; sh test.sh 0", "out\nout\n", &[("sh test.sh 1", 1), ("sh test.sh 0", 0)]),
        ("true || sh test.sh 1", "", &[]),
        ("type -t sh; sh test.sh 0", "file\nout\n", &[]),
        ("false | true", "", &[]),
    ] {
        let result = project.call("bash", run(line)).await;
        let exit = |&(words, code): &(&str, i32)| {
            Exit::new(words.split(' ').map(Into::into).collect(), code)
        };
        assert_eq!(text(&result), output, "{line}");
        assert_eq!(result.output.exits, Vec::from_iter(exits.iter().map(exit)), "{line}");
    }
}
