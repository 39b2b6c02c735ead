//! Shell completions and man pages.

use std::process::Command;

use crate::support::{Run, Sandbox};

/// What bash offers for the last word of `line`.
fn offered(line: &str) -> Vec<String> {
    const PRESS_TAB: &str = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _bingo bingo "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
        echo "${COMPREPLY[@]}""#;
    let sandbox = Sandbox::new();
    let script = sandbox.write("bingo.bash", sandbox.run(&["completions", "bash"]).exits(0).stdout);
    let mut bash = Command::new("bash");
    bash.args(["-c", PRESS_TAB]).arg(script).args(line.split(' '));
    bash.ran().exits(0).stdout.split_whitespace().map(str::to_owned).collect()
}

#[test]
fn bash_completes_commands_flags_and_values() {
    assert_eq!(offered("bingo ses"), ["sessions"]);
    assert_eq!(offered("bingo sessions exp"), ["export"]);
    assert_eq!(offered("bingo --perm"), ["--permission-mode"]);
    assert_eq!(offered("bingo log --se"), ["--set"]);
    assert_eq!(offered("bingo --output-format "), ["text", "json", "result"]);
    assert_eq!(offered("bingo --permission-mode e"), ["edits"]);
    assert_eq!(offered("bingo acp --effort x"), ["xhigh"]);
}

#[test]
fn every_shell_gets_a_script_even_with_a_broken_config() {
    let sandbox = Sandbox::new();
    sandbox.configure("not toml");
    for shell in ["bash", "elvish", "fish", "powershell", "ZSH"] {
        let script = sandbox.run(&["completions", shell]).exits(0).stdout;
        assert!(script.contains("permission-mode") && script.contains("replay"), "{script}");
    }
    assert!(sandbox.run(&["completions", "csh"]).exits(2).stderr.contains("zsh"));
}

#[test]
fn zsh_looks_for_the_command_in_the_first_word() {
    let script = Sandbox::new().run(&["completions", "zsh"]).exits(0).stdout;
    assert!(script.contains("bingo-command-$line[1]"), "{script}");
}

#[test]
fn each_command_has_a_man_page_and_a_second_run_replaces_it() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        sandbox.run(&["man", "man/man1"]).exits(0);
    }
    let main = sandbox.read("man/man1/bingo.1");
    assert!(main.contains(r"\-\-permission\-mode") && main.contains(r"bingo\-sessions"), "{main}");
    assert_eq!(main.matches(".SH FILES").count(), 1);
    assert!(sandbox.read("man/man1/bingo-rules-replay.1").contains(r"\-\-rule"));
}

#[test]
fn a_man_folder_that_cannot_be_made_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("taken", "");
    let ran = sandbox.run(&["man", "taken"]).exits(1);
    assert!(ran.stderr.starts_with("bingo: cannot write man pages in taken: "), "{ran:?}");
}
