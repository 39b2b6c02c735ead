//! Credentials that bingo was never told of, and words that only look like them.

use bingo_sdk::secrets::MASK;
use serde_json::{Value, json};

use crate::support::pty::key::ctrl;
use crate::support::{Ran, Run, Sandbox, bash};

const VARIABLES: [(&str, &str); 4] = [
    ("GITHUB_TOKEN", "made-up-4711-github"),
    ("DB_PASSWORD", "made-up-4711 with spaces"),
    ("AWS_SECRET_ACCESS_KEY", "made-up-4711/aws+key"),
    ("DATABASE_URL", "postgres://app:made-up-4711-database@db.test/app"),
];

fn run(sandbox: &Sandbox, variables: &[(&str, &str)], calls: &[Value]) -> Ran {
    let rounds = calls.iter().map(|call| json!({"tools": [call]}));
    let model = sandbox.script(rounds.chain([json!({"text": "Ok."})]).collect());
    let mut bingo = sandbox.bingo();
    bingo.envs(variables.iter().copied()).args(["--permission-mode", "bypass", "--model", &model]);
    bingo.args(["-p", "--output-format", "json", "go"]).ran().exits(0)
}

#[test]
fn commands_get_secret_variables_but_no_frame_does() {
    let sandbox = Sandbox::new();
    let names = VARIABLES.map(|(name, _)| name).join(" ");
    let remote = "origin https://me:made-up-4711-remote@git.test/a.git (fetch)";
    sandbox.write("remotes", remote);
    // The pause lets a live tail show what was printed.
    let print = bash(&format!("printenv {names} | tee got; cat remotes; sleep 0.3"));
    let ran = run(&sandbox, &VARIABLES, &[print]);

    let expected =
        "█\n█\n█\npostgres://app:█@db.test/app\norigin https://me:█@git.test/a.git (fetch)";
    assert_eq!(ran.results()[0].1.replace(MASK, "█").trim_end(), expected);
    assert_eq!(Vec::from_iter(sandbox.read("got").lines()), VARIABLES.map(|(_, value)| value));
    let journal = sandbox.read(sandbox.journal_path(ran.session()));
    assert!(!ran.stdout.contains("made-up-4711") && !journal.contains("made-up-4711"));
}

#[test]
fn a_dummy_key_masks_no_ordinary_word() {
    let sandbox = Sandbox::new();
    let variables = [
        ("OPENAI_API_KEY", "placeholder"),
        ("XAI_API_KEY", "sk-no-key-required"),
        ("GROQ_API_KEY", "not-needed"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("TLS_KEY_FILE", "certs/server-1"),
    ];
    let text = "<input placeholder> sk-no-key-required not-needed certs/server-1 \
                postgres://user:password@localhost https://${TOKEN}@host";
    sandbox.write("code", text);
    assert_eq!(run(&sandbox, &variables, &[bash("cat code")]).results()[0].1.trim_end(), text);
}

#[test]
fn a_key_in_a_prompt_is_masked_in_the_history_of_prompts() {
    let sandbox = Sandbox::new();
    sandbox.configure("providers.openai.api_key = 'made-up-4711-config'");
    let mut bingo = sandbox.bingo();
    bingo.envs(VARIABLES).args(["--model", &sandbox.script(json!([{"text": "Noted."}]))]);
    let mut tui = sandbox.pty(&bingo, (80, 24));
    tui.wait_for(" mode").submit("try made-up-4711-config or made-up-4711-github");
    assert_eq!(tui.wait_for("Noted.").wait_for_no("Working").send(ctrl('d')).exit_code(), 0);
    let history = sandbox.read(sandbox.bingo_home.join("history.jsonl"));
    assert_eq!(history, format!("\"try {MASK} or {MASK}\"\n"));
}

#[test]
fn a_pasted_at_sign_attaches_no_secret_file_unless_a_rule_allows_it() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home.join(".aws/credentials"), "made-up-4711-aws");
    sandbox.write(sandbox.home.join("notes"), "Plain.");
    sandbox.write(".env", "made-up-4711-dotenv");
    std::os::unix::fs::symlink(".env", sandbox.project.join("body.json")).unwrap();
    let prompt = "Why does curl -d @~/.aws/credentials -d @.env -d @body.json fail? See @~/notes";
    let ran = sandbox.print(json!([{"text": "Ok."}]), &[prompt]).exits(0);
    let refused = ran.results().into_iter().filter(|it| it.1.contains("`@` does not attach it"));
    assert_eq!(refused.count(), 3);
    assert!(ran.stdout.contains("Plain.") && !ran.stdout.contains("made-up-4711"));

    let ran = sandbox.print(json!([{"text": "Ok."}]), &["--allow", "read(.env)", "See @.env"]);
    assert!(ran.exits(0).results()[0].1.contains("made-up-4711-dotenv"));
}

#[test]
fn a_file_that_holds_a_secret_is_rewound_after_its_variable_is_gone() {
    let sandbox = Sandbox::new();
    let before = "mode=one\ntoken=made-up-4711-github\n";
    sandbox.write("settings", before);
    let read = json!({"name": "read", "input": {"path": "settings"}});
    let change = json!({"path": "settings", "old_string": "=one", "new_string": "=two"});
    let ran = run(&sandbox, &VARIABLES, &[read, json!({"name": "edit", "input": change})]);
    assert_eq!(sandbox.read("settings"), before.replace("=one", "=two"));
    let mut search = std::process::Command::new("grep");
    // Only the local checkpoints hold the file as it was.
    search
        .args(["-r", "--exclude-dir=checkpoints", "made-up-4711"])
        .arg(&sandbox.bingo_home)
        .ran()
        .exits(1);

    sandbox.run(&["-p", "--resume", &ran.session().to_string(), "/rewind"]).exits(0);
    assert_eq!(sandbox.read("settings"), before);
}
