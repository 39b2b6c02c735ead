//! Guests that leave while their holder is suspended, and so answers nothing.

use std::io::Write;

use rustix::process::{WaitId, WaitIdOptions, waitid};

use super::*;

fn suspend(holder: &Rpc) {
    let pid = Pid::from_child(&holder.child);
    kill_process(pid, Signal::STOP).unwrap();
    waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT).unwrap();
}

#[test]
fn a_stdio_guest_ends_with_its_stdin_or_a_signal_and_refuses_what_the_holder_left_undecided() {
    let sandbox = Sandbox::new();
    let (mut holder, session) = hold(&sandbox, json!([{"text": "ok"}]));
    let [mut idle, mut asking, mut polite, mut signalled] =
        [(); 4].map(|()| join(&sandbox, session).0);
    suspend(&holder);

    idle.close_stdin();
    let undecided = asking.send("session/snapshot", json!({"session": session}));
    asking.close_stdin();
    polite.send("shutdown", json!({}));
    kill_process(Pid::from_child(&signalled.child), Signal::TERM).unwrap();
    assert_eq!(asking.response(undecided).unwrap_err()["data"]["code"], "closed");
    let codes = [&mut idle, &mut asking, &mut polite, &mut signalled].map(Rpc::exit_code);
    assert_eq!(codes, [0, 0, 0, 130].map(Some));

    kill_process(Pid::from_child(&holder.child), Signal::CONT).unwrap();
    holder.submit(session, "still here");
    completes(&mut holder);
}

#[test]
fn an_editors_agent_ends_with_its_stdin_and_a_print_run_with_one_signal() {
    let sandbox = Sandbox::new();
    let (holder, session) = hold(&sandbox, json!([{"text": "so far", "stall_after": 1}]));
    let mut acp = sandbox.bingo();
    let mut agent = acp.arg("acp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut replies = BufReader::new(agent.stdout.take().unwrap()).lines().map(Result::unwrap);
    let load = json!({"sessionId": session, "cwd": sandbox.project, "mcpServers": []});
    for (id, params) in [("initialize", json!({"protocolVersion": 1})), ("session/load", load)] {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": id, "params": params});
        writeln!(agent.stdin.as_ref().unwrap(), "{request}").unwrap();
        assert!(replies.find(|line| line.contains(id)).unwrap().contains(r#""result""#));
    }
    let mut print = Beside::print(&sandbox, &["--continue", "go"]);
    print.until("itemDelta");
    suspend(&holder);

    agent.stdin = None;
    print.interrupt();
    assert_eq!(eventually(|| agent.try_wait().unwrap()).code(), Some(0));
    assert_eq!(print.end().0, Some(130));
}
