//! What a project's own config may do, and how the user's decisions are saved.

mod changes;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use bingo::{Environment, Options};
use bingo_sdk::{
    Activation, Answer, Event, Input, Mode, OpenOptions, Origin, Selector, Spec, TurnStatus,
};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::support::{Ran, Run, Sandbox, fold};

fn touch(file: &str) -> Value {
    let command = format!("touch {file}");
    json!([{"tools": [{"name": "bash", "input": {"command": command}}]}, {"text": "Done."}])
}

fn can_touch(sandbox: &Sandbox, file: &str) -> bool {
    let _ = fs::remove_file(sandbox.project.join(file));
    sandbox.print(touch(file), &["go"]).exits(0);
    sandbox.project.join(file).exists()
}

fn hello(sandbox: &Sandbox) -> Ran {
    sandbox.print(json!([{"text": "Hello."}]), &["hi"])
}

/// Embeds bingo, has the model touch `file`, and answers "always".
async fn always_allow(sandbox: &Sandbox, file: &str) {
    let home = sandbox.bingo_home.display().to_string();
    let env =
        Environment::from([("BINGO_HOME".into(), home), ("PATH".into(), "/usr/bin:/bin".into())]);
    let host = bingo::host(Options::new(env, sandbox.project.clone())).unwrap();
    let spec =
        Spec { cwd: ".".into(), model: Some(sandbox.script(touch(file))), ..Spec::default() };
    let options = OpenOptions::new(Origin::user("test"));
    let mut open = host.open(Selector::Create { spec }, options).await.unwrap();
    open.session.submit("go".into(), Input::text("go"));
    loop {
        match &open.frames.next().await.unwrap().event {
            Event::InteractionOpened { interaction } => {
                let (answer, how) = (Answer::AllowAlways, Activation::Programmatic);
                open.session.answer("yes".into(), interaction.id, answer, how);
            }
            Event::TurnCompleted { status, .. } => {
                assert!(matches!(status, TurnStatus::Completed { .. }), "{status:?}");
                return host.shutdown().await;
            }
            _ => {}
        }
    }
}

#[test]
fn a_project_loosens_nothing_until_it_is_trusted_or_after_that_is_revoked() {
    let sandbox = Sandbox::new();
    let config = "effort = 'max'\n[permissions]\nmode = 'bypass'\nallow = ['bash(touch *)']\n\
                  deny = ['bash(touch b)']\n[providers.openai]\nbase_url = 'http://127.0.0.1:1'";
    let file = sandbox.write(".bingo/config.toml", config);
    let warning = format!(
        "bingo: warning: this project is not trusted, so {} cannot set effort, permissions.allow, \
         permissions.mode, providers.openai.base_url; read the file, then run: bingo trust {}\n",
        file.display(),
        sandbox.project.display()
    );
    assert_eq!(hello(&sandbox).exits(0).stderr, warning);
    assert!(!can_touch(&sandbox, "a"));

    sandbox.run(&["trust"]).exits(0);
    assert_eq!(hello(&sandbox).exits(0).stderr, "");
    assert_eq!((can_touch(&sandbox, "a"), can_touch(&sandbox, "b")), (true, false));

    sandbox.run(&["trust", "--revoke"]).exits(0);
    assert!(!can_touch(&sandbox, "a"));
}

#[test]
fn an_untrusted_project_gets_the_stricter_of_its_mode_and_the_users() {
    for (users, projects, stricter) in
        [("bypass", "edits", Mode::Edits), ("ask", "plan", Mode::Plan), ("plan", "ask", Mode::Plan)]
    {
        let sandbox = Sandbox::new();
        sandbox.configure(&format!("permissions.mode = '{users}'"));
        sandbox.write(".bingo/config.toml", format!("permissions.mode = '{projects}'"));
        let journal = sandbox.journal(hello(&sandbox).exits(0).session());
        assert_eq!(fold(&journal).config.mode, Some(stricter));
    }
}

#[test]
fn a_project_cannot_trust_itself_and_trust_does_not_reach_a_repository_inside() {
    let sandbox = Sandbox::new();
    let config = format!("projects.'{}'.trusted = true", sandbox.project.display());
    sandbox.write(".bingo/config.toml", config);
    assert!(hello(&sandbox).exits(2).stderr.contains("projects: a project cannot set this"));

    sandbox.write(".bingo/config.toml", "permissions.mode = 'bypass'");
    sandbox.write(".git/HEAD", "");
    sandbox.run(&["trust", ".."]).exits(0);
    assert!(!can_touch(&sandbox, "a"));
}

#[test]
fn the_users_config_is_not_taken_for_a_projects() {
    let sandbox = Sandbox::new();
    let config = format!("model = '{}'", sandbox.script(json!([{"text": "Hello."}])));
    sandbox.write(".bingo/config.toml", config);
    let ran = sandbox.bingo().env("BINGO_HOME", ".bingo").args(["-p", "hi"]).ran();
    assert_eq!(ran, Ran { code: 0, stdout: "Hello.\n".into(), stderr: String::new() });
}

#[tokio::test]
async fn config_clobber_a_saved_rule_loads_and_all_else_is_kept() {
    let sandbox = Sandbox::new();
    let before = "\u{FEFF}# Mine.\r\n\r\n[permissions]  # strict\r\ndeny = [ 'read(.env)' ]\r\n";
    let real = sandbox.write(sandbox.home.join("dotfiles/bingo.toml"), before);
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    let link = sandbox.bingo_home.join("config.toml");
    symlink(&real, &link).unwrap();
    sandbox.write(".bingo/config.toml", "permissions.allow = ['bash(touch b)']");

    always_allow(&sandbox, "a").await;

    let project = sandbox.project.display();
    let added = format!("\r\n[projects.\"{project}\"]\r\nallow = [\"bash(touch a)\"]\r\n");
    assert_eq!(sandbox.read(&real), format!("{before}{added}"));
    assert_eq!(fs::read_link(&link).unwrap(), real);
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!((can_touch(&sandbox, "a"), can_touch(&sandbox, "b")), (true, false));
}

#[test]
fn config_clobber_a_file_that_does_not_load_is_never_written() {
    for broken in ["[permissions\ndeny = ['read(.env)']", "projects = 3"] {
        let sandbox = Sandbox::new();
        let file = sandbox.configure(broken);
        let ran = sandbox.run(&["trust"]).exits(2);
        assert!(ran.stderr.starts_with(&format!("bingo: {}, line 1: ", file.display())), "{ran:?}");
        assert_eq!(sandbox.read(file), broken);
    }
}

#[test]
fn config_clobber_saves_at_the_same_moment_all_arrive() {
    let sandbox = Sandbox::new();
    let file = sandbox.configure("projects = { '/other' = { trusted = true } } # inline\n");
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d", "e", "f"] {
            fs::create_dir(sandbox.project.join(name)).unwrap();
            scope.spawn(|| sandbox.run(&["trust", name]).exits(0));
        }
    });
    let saved = sandbox.read(file);
    assert_eq!((saved.matches("trusted = true").count(), saved.contains("# inline")), (7, true));
}
