//! Keeps a command from waiting for a person.
//!
//! Having no terminal is not enough: an editor or a password dialog can open a window of its own.

use std::process::Command;

/// Programs that do not exist. Some callers give such a variable to a shell, some split it and
/// some run it whole, but all of them print a name that they cannot run. So the name is the advice.
const NO_EDITOR: &str = "/no-editor-can-open-here/give-the-text-in-a-flag-or-a-file";
const NO_PASSWORD: &str = "/no-password-can-be-typed-here/ask-the-user-to-log-in";

const SET: &[(&str, &str)] = &[
    ("EDITOR", NO_EDITOR),
    // These programs would prefer the editor in their own config to `EDITOR`.
    ("GH_EDITOR", NO_EDITOR),
    ("HGEDITOR", NO_EDITOR),
    ("JJ_EDITOR", NO_EDITOR),
    ("SVN_EDITOR", NO_EDITOR),
    ("GIT_EDITOR", r#"sh -c "$BINGO_EDITOR" core.editor"#),
    ("GIT_SEQUENCE_EDITOR", r#"sh -c "$BINGO_EDITOR" sequence.editor"#),
    ("BINGO_EDITOR", include_str!("editor.sh")),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("GIT_ASKPASS", NO_PASSWORD),
    ("SSH_ASKPASS", NO_PASSWORD),
    ("SUDO_ASKPASS", NO_PASSWORD),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
];

/// The editors rank above `EDITOR`. With `GPG_TTY`, gpg's agent would ask on the user's terminal.
const REMOVED: &[&str] = &["VISUAL", "KUBE_EDITOR", "SUDO_EDITOR", "SYSTEMD_EDITOR", "GPG_TTY"];

/// Overrides the user's variables. The command's own, as in `GIT_EDITOR=true git …`, still count.
pub(super) fn disable(command: &mut Command) {
    command.envs(SET.iter().copied());
    for name in REMOVED {
        command.env_remove(name);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use serde_json::json;

    use crate::testing::Project;
    use crate::{Policy, Tools, ToolsConfig};

    /// A repository with two commits, whose user has a program that waits wherever one can be set.
    async fn project() -> Project {
        let mut project = Project::new();
        let set_up = "printf '#!/bin/sh\\nsleep 300' >waits; chmod +x waits; git init -q; \
            git config user.name a; git config user.email a@example.com; \
            for key in core.editor sequence.editor core.askPass; do git config $key ./waits; done; \
            for n in 1 2; do git commit -q --allow-empty -m $n; done";
        project.ok("bash", json!({"command": set_up})).await;
        let names = "EDITOR VISUAL GIT_EDITOR GIT_SEQUENCE_EDITOR PAGER GIT_ASKPASS SSH_ASKPASS";
        let mut env = BTreeMap::from_iter(names.split(' ').map(|it| (it.into(), "./waits".into())));
        env.insert("PATH".into(), "/usr/bin:/bin".into());
        let policy = Arc::new(Policy::new(Vec::new(), Vec::new(), None));
        project.tools = Tools::new(ToolsConfig::default(), env, policy);
        project
    }

    #[tokio::test]
    async fn editors_pagers_and_password_prompts_end_at_once_and_say_what_to_do() {
        let mut project = project().await;
        for (line, advice) in [
            ("git commit --allow-empty", "Give the message with -m or -F"),
            ("git tag -a v1", "Give the message with -m or -F"),
            ("git rebase -i HEAD~1", "set GIT_SEQUENCE_EDITOR"),
            ("${VISUAL:-$EDITOR} notes", "give-the-text-in-a-flag-or-a-file"),
            ("echo url=https://example.invalid | git credential fill", "ask-the-user-to-log-in"),
        ] {
            let output = project.err("bash", json!({"command": line, "timeout_s": 60})).await;
            assert!(output.contains(advice) && output.contains("[Exit code"), "{line}: {output}");
        }
        assert_eq!(project.ok("bash", json!({"command": "echo a | $PAGER"})).await, "a\n");
    }

    #[tokio::test]
    async fn a_command_that_names_its_own_editor_gets_it() {
        let mut project = project().await;
        let amend = "commit -q --amend --allow-empty";
        for (line, subject) in [
            (format!("GIT_EDITOR=true git {amend}"), "2\n"),
            (format!("git -c core.editor='echo a >' {amend}"), "a\n"),
            (format!("EDITOR=\"echo 'b  c' >\" git {amend}"), "b  c\n"),
            ("GIT_EDITOR=true git rebase -q -i HEAD~1".into(), "b  c\n"),
            ("git -c sequence.editor='echo noop >' rebase -q -i HEAD~1".into(), "1\n"),
        ] {
            let line = format!("{line} && git log -1 --format=%s");
            let output = project.ok("bash", json!({"command": line, "timeout_s": 60})).await;
            assert!(output.ends_with(subject), "{line}: {output}");
        }
    }
}
