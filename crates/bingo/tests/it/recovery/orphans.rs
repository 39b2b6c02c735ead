//! No process of a command outlives bingo, whatever its process group.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::fs::{OFlags, open};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::{Value, json};

use super::{BYPASS, bash};
use crate::support::rpc::eventually;
use crate::support::{Run, Sandbox, server};

/// The FIFO `alive` has a writer for as long as any of this lives.
const STUBBORN: &str = "trap '' TERM HUP INT QUIT; exec >alive 2>&1; (sleep 300 &); \
                        (set -m; sleep 300 &); timeout 600 sh -c 'echo up >&2; sleep 300' | tail";

/// bingo, in a group of its own, once it has run `before` and is in the middle of [`STUBBORN`].
fn busy(sandbox: &Sandbox, before: &str) -> (Child, File) {
    started(sandbox, json!([{"tools": [bash(before)]}, {"tools": [bash(STUBBORN)]}]))
}

fn started(sandbox: &Sandbox, replies: Value) -> (Child, File) {
    let fifo = sandbox.project.join("alive");
    Command::new("mkfifo").arg(&fifo).ran().exits(0);
    let model = sandbox.script(replies);
    let mut bingo = server::print(sandbox, &model);
    bingo.args(BYPASS).arg("go").process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    let child = bingo.spawn().unwrap();
    let mut alive = File::from(open(&fifo, OFlags::RDONLY | OFlags::NONBLOCK, 0.into()).unwrap());
    eventually(|| alive.read(&mut [0; 8]).ok().filter(|&length| length > 0));
    (child, alive)
}

fn await_the_end((mut bingo, mut alive): (Child, File)) {
    eventually(|| alive.read(&mut [0; 8]).ok().filter(|&length| length == 0));
    bingo.wait().unwrap();
}

#[test]
fn shell_orphans_no_signal_to_bingo_or_to_its_whole_group_leaves_a_process() {
    for signal in [Signal::KILL, Signal::TERM, Signal::INT, Signal::USR1, Signal::ALARM] {
        for send in [kill_process, kill_process_group] {
            let sandbox = Sandbox::new();
            let run = busy(&sandbox, "kill -9 0");
            send(Pid::from_child(&run.0), signal).unwrap();
            await_the_end(run);
        }
    }
}

#[test]
fn a_daemon_with_its_own_session_outlives_a_killed_bingo() {
    let sandbox = Sandbox::new();
    let daemon = "mkfifo go; perl -MPOSIX -e 'setsid; exec q(: >got; cat go >got)' & \
                  until [ -e got ]; do sleep 0.01; done";
    let mut run = busy(&sandbox, daemon);
    run.0.kill().unwrap();
    await_the_end(run);

    let flags = OFlags::WRONLY | OFlags::NONBLOCK;
    let go = eventually(|| open(sandbox.project.join("go"), flags, 0.into()).ok());
    rustix::io::write(go, b"alive").unwrap();
    eventually(|| (sandbox.read("got") == "alive").then_some(()));
}

#[test]
fn what_an_mcp_server_started_in_another_group_ends_with_bingo() {
    for signal in [Signal::KILL, Signal::TERM] {
        let sandbox = Sandbox::new();
        sandbox.write("server.sh", STUBBORN);
        sandbox.configure("[mcp.stubborn]\ncommand = 'bash'\nargs = ['server.sh']\nwait_s = 60");
        let run = started(&sandbox, json!([{"text": "…", "stall_after": 0}]));
        kill_process(Pid::from_child(&run.0), signal).unwrap();
        await_the_end(run);
    }
}
