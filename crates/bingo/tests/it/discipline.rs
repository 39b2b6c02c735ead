//! `scripts/check_discipline.sh`, run on scratch workspaces that each break one rule.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/check_discipline.sh");
const SDK: &str = "bingo-sdk = { path = '../bingo-sdk' }";
const KERNEL: &str = "bingo-kernel = { path = '../bingo-kernel' }";
const SURFACE: &str = "bingo-surface-x";

struct Workspace(TempDir);

impl Workspace {
    fn clean() -> Self {
        // The folder's name would break a script that splits words or parses cargo carelessly.
        let workspace = Self(TempDir::with_prefix("a (work) space").unwrap());
        let root = "[workspace]\nmembers = ['crates/*']\nexclude = ['vendor']\nresolver = '3'";
        let surface = "bingo-surface-x = { path = '../bingo-surface-x' }";
        workspace
            .write("Cargo.toml", root)
            .member("bingo-sdk", "")
            .member("bingo-kernel", &format!("[dependencies]\n{SDK}"))
            .member(SURFACE, &format!("[dependencies]\n{SDK}"))
            .member("bingo", &format!("[dependencies]\n{SDK}\n{KERNEL}\n{surface}"));
        workspace
    }

    fn write(&self, path: &str, text: &str) -> &Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    fn package(&self, folder: &str, name: &str, tables: &str) -> &Self {
        let package = format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2024'");
        self.write(&format!("{folder}/{name}/Cargo.toml"), &format!("{package}\n{tables}"))
            .write(&format!("{folder}/{name}/src/lib.rs"), "")
    }

    fn member(&self, name: &str, tables: &str) -> &Self {
        self.package("crates", name, tables)
    }

    /// The exit code and stderr.
    fn check(&self) -> (i32, String) {
        let output = Command::new("bash")
            .arg(SCRIPT)
            .arg(self.0.path())
            // A home of its own keeps it from waiting for another cargo's lock.
            .env("CARGO_HOME", self.0.path().join(".cargo-home"))
            .env("CARGO_NET_OFFLINE", "true")
            .output()
            .unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    }
}

fn depends(from: &str, on: &str) -> (i32, String) {
    let allowed = if from == SURFACE { "bingo-sdk and bingo-client" } else { "bingo-sdk" };
    (1, format!("{from} depends on {on}: of our crates, it may depend on {allowed} alone\n"))
}

#[test]
fn a_workspace_that_only_comes_near_the_rules_passes() {
    let near_misses = r#"
        // struct CommentEvent;
        use bingo_sdk::Event;
        pub struct EventLoop(Event);
        const TEXT: &str = "a \" and enum QuotedEvent";
    "#;
    let workspace = Workspace::clean();
    workspace
        .member(SURFACE, &format!("[dependencies]\n{SDK}\n[dev-dependencies]\n{KERNEL}"))
        .write("crates/bingo-surface-x/src/lib.rs", near_misses)
        .write("crates/bingo-kernel/src/lib.rs", "pub enum TimerEvent {}")
        .write("crates/bingo-sdk/src/lib.rs", &"\n".repeat(500))
        .write("target/debug/generated.rs", &"\n".repeat(501));
    assert_eq!(workspace.check(), (0, String::new()));
}

#[test]
fn a_dependency_between_our_crates_fails_however_it_is_declared() {
    for tables in [
        &format!("[dependencies]\n{KERNEL}"),
        &format!("[target.'cfg(windows)'.dependencies]\n{KERNEL}"),
        "[dependencies.bingo-kernel]\npath = '../bingo-kernel'",
        "[dependencies]\nengine = { package = 'bingo-kernel', path = '../bingo-kernel' }",
        "[dependencies]\nbingo-kernel = { path = '../bingo-kernel', optional = true }",
    ] {
        let found = Workspace::clean().member(SURFACE, tables).check();
        assert_eq!(found, depends(SURFACE, "bingo-kernel"), "{tables}");
    }
}

#[test]
fn a_dependency_through_an_outside_crate_fails() {
    let to_kernel = "[dependencies]\nbingo-kernel = { path = '../../crates/bingo-kernel' }";
    let workspace = Workspace::clean();
    workspace
        .package("vendor", "shim", to_kernel)
        .member(SURFACE, "[dependencies]\nshim = { path = '../../vendor/shim' }");
    assert_eq!(workspace.check(), depends(SURFACE, "bingo-kernel"));
}

#[test]
fn the_sdk_may_depend_on_none_of_our_crates() {
    let workspace = Workspace::clean();
    workspace.member("bingo-util", "");
    workspace.member("bingo-sdk", "[dependencies]\nbingo-util = { path = '../bingo-util' }");
    let (code, stderr) = workspace.check();
    assert_eq!(code, 1);
    assert!(stderr.contains(&depends("bingo-sdk", "bingo-util").1), "{stderr}");
}

#[test]
fn a_surface_that_declares_an_event_type_fails() {
    let source = "pub enum UiEvent {}\n\
        pub(crate) struct KeyEvent<T>(T);\n\
        #[derive(Clone)] struct Event;\n\
        mod inner { type WireEvent = u8; }\n\
        trait AnyEvent {}";
    let found = Workspace::clean().write("crates/bingo-surface-x/src/ui/keys.rs", source).check();
    insta::assert_snapshot!(found.1, @r"
    crates/bingo-surface-x/src/ui/keys.rs:1 declares enum UiEvent: a surface uses the events of bingo-sdk
    crates/bingo-surface-x/src/ui/keys.rs:2 declares struct KeyEvent: a surface uses the events of bingo-sdk
    crates/bingo-surface-x/src/ui/keys.rs:3 declares struct Event: a surface uses the events of bingo-sdk
    crates/bingo-surface-x/src/ui/keys.rs:4 declares type WireEvent: a surface uses the events of bingo-sdk
    crates/bingo-surface-x/src/ui/keys.rs:5 declares trait AnyEvent: a surface uses the events of bingo-sdk
    ");
    assert_eq!(found.0, 1);
}

#[test]
fn a_file_past_500_lines_fails() {
    let no_last_newline = "\n".repeat(500) + "// 501";
    let found = Workspace::clean().write("crates/bingo/tests/long.rs", &no_last_newline).check();
    let message = "crates/bingo/tests/long.rs has 501 lines: split a file that grows past 500\n";
    assert_eq!(found, (1, message.into()));
}

#[test]
fn a_workspace_that_cannot_be_read_does_not_pass() {
    let (code, stderr) = Workspace::clean().member(SURFACE, "[dependencies").check();
    assert_eq!(code, 2);
    assert!(stderr.contains("bingo-surface-x/Cargo.toml"), "{stderr}");
}

#[test]
fn a_surface_may_use_the_client_layer_and_the_kernel_may_not() {
    let client = "[dependencies]\nbingo-client = { path = '../bingo-client' }";
    let workspace = Workspace::clean();
    workspace.member("bingo-client", "").member(SURFACE, client).member("bingo-kernel", client);
    assert_eq!(workspace.check(), depends("bingo-kernel", "bingo-client"));
}

#[test]
fn a_surface_that_knows_a_built_in_tool_by_name_fails() {
    let source = "if call.name == \"bash\" {}\n\
        \"write\" | \"edit\" => 1,\n\
        (\"glob\", Some(path)) => 2,\n\
        let kind = \"read\";";
    let found = Workspace::clean().write("crates/bingo-surface-x/src/calls.rs", source).check();
    let breach = |line| {
        format!(
            "crates/bingo-surface-x/src/calls.rs:{line} knows a built-in tool by name: use the call's label\n"
        )
    };
    assert_eq!(found, (1, [1, 2, 3].map(breach).concat()));
}

#[test]
fn modules_that_import_each_other_fail() {
    let workspace = Workspace::clean();
    workspace
        .write("crates/bingo-kernel/src/actor.rs", "use crate::{jobs::Jobs,\n    mail};")
        .write("crates/bingo-kernel/src/jobs/tool.rs", "use crate::actor::Actor;")
        .write("crates/bingo-kernel/src/mail.rs", "");
    let message = "bingo-kernel has modules that import each other in a circle: actor jobs\n";
    assert_eq!(workspace.check(), (1, message.into()));
}
