//! No process of a command's group outlives bingo.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::fs::{OFlags, open};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::json;

use super::{BYPASS, bash};
use crate::support::rpc::eventually;
use crate::support::{Run, Sandbox, server};

/// The FIFO `alive` has a writer for as long as any of this lives.
const STUBBORN: &str = "trap '' TERM HUP INT QUIT; exec >alive; (sleep 300 &); echo up; sleep 300";

/// bingo, in a group of its own, once it has run `before` and is in the middle of [`STUBBORN`].
fn busy(sandbox: &Sandbox, before: &str) -> (Child, File) {
    let fifo = sandbox.project.join("alive");
    Command::new("mkfifo").arg(&fifo).ran().exits(0);
    let model = sandbox.script(json!([{"tools": [bash(before)]}, {"tools": [bash(STUBBORN)]}]));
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
    for signal in [Signal::KILL, Signal::TERM, Signal::USR1, Signal::ALARM] {
        for send in [kill_process, kill_process_group] {
            let sandbox = Sandbox::new();
            let run = busy(&sandbox, "kill -9 0");
            send(Pid::from_child(&run.0), signal).unwrap();
            await_the_end(run);
        }
    }
}

#[test]
fn a_process_that_left_the_group_outlives_a_killed_bingo() {
    let sandbox = Sandbox::new();
    let mut run = busy(&sandbox, "mkfifo go; : >got; set -m; cat go >got &");
    run.0.kill().unwrap();
    await_the_end(run);

    let flags = OFlags::WRONLY | OFlags::NONBLOCK;
    let go = eventually(|| open(sandbox.project.join("go"), flags, 0.into()).ok());
    rustix::io::write(go, b"alive").unwrap();
    eventually(|| (sandbox.read("got") == "alive").then_some(()));
}
