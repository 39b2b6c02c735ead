//! `bingo config`.

use serde_json::{Value, json};

use crate::support::{Run, Sandbox};

#[test]
fn each_value_names_its_source() {
    let sandbox = Sandbox::new();
    sandbox.configure("effort = 'low'\nstream.retries = 1\npermissions.deny = ['read(a)']");
    sandbox.write(".bingo/config.toml", "permissions = { mode = 'bypass', deny = ['read(b)'] }");
    let mut bingo = sandbox.bingo();
    bingo.env("BINGO_EFFORT", "high").env("OPENAI_API_KEY", "a-key").env("BINGO_MODEL", "a/b");
    bingo.args(["--max-rounds", "3", "config", "--set", "store.sync=false", "--deny", "read(c)"]);
    let shown = bingo.ran().exits(0).stdout.replace(sandbox.root.to_str().unwrap(), "");
    let lines = shown.lines().filter(|line| !line.starts_with("rules."));
    let lines = lines.map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    insta::assert_snapshot!(Vec::from_iter(lines).join("\n"), @r#"
    checkpoints.max_mib = 2048 # default
    # context_window is not set # default
    effort = "high" # BINGO_EFFORT
    event_buffer_capacity = 512 # default
    # fallback_models is not set # default
    # max_agents is not set # default
    # max_cost is not set # default
    max_rounds = 3 # --max-rounds
    # max_tokens is not set # default
    model = "a/b" # BINGO_MODEL
    permissions.allow = [] # default
    permissions.deny = ["read(a)"] # /bingo/config.toml
    permissions.deny = ["read(b)"] # /project/.bingo/config.toml
    permissions.deny = ["read(c)"] # --deny
    permissions.mode = "ask" # default
    # permissions.mode = "bypass" # /project/.bingo/config.toml, waits for trust
    projects."/project".trusted = false # default
    providers.openai.api_key = "<hidden>" # OPENAI_API_KEY
    providers.openai-chat.api_key = "<hidden>" # OPENAI_API_KEY
    sandbox.namespaces = true # default
    store.lease_s = 30 # default
    store.sync = false # --set
    store.url = "files" # default
    stream.first_token_timeout_s = 600 # default
    stream.idle_timeout_s = 300 # default
    stream.outage_wait_s = 0 # default
    stream.retries = 1 # /bingo/config.toml
    tools.bash_timeout_s = 300 # default
    tools.fetch_timeout_s = 30 # default
    "#);
}

#[test]
fn a_key_picks_its_values_and_an_unknown_one_is_refused() {
    let sandbox = Sandbox::new();
    let shown = sandbox.run(&["config", "rules.stuck-tool.failures", "--output-format", "json"]);
    assert_eq!(
        serde_json::from_str::<Value>(&shown.exits(0).stdout).unwrap(),
        json!({"key": "rules.stuck-tool.failures", "value": 3, "source": "default",
               "waitsForTrust": false})
    );
    assert_eq!(sandbox.run(&["config", "stream"]).exits(0).stdout.lines().count(), 4);
    sandbox.run(&["config", "stre"]).exits(2);
    assert!(!sandbox.run(&["config", "store.url=SECRET"]).exits(2).stderr.contains("SECRET"));
}

#[test]
fn no_secret_is_shown_wherever_it_is_written() {
    let sandbox = Sandbox::new();
    sandbox.configure(
        "store.url = 'postgres://me:SECRET@db.test:5432/sessions?password=SECRET'
        chat.slack = { token = 'SECRET', app_token_env = 'xapp_SECRET' }
        chat.feishu.app_secret = 'SECRET'
        [providers.own]
        base_url = 'https://SECRET@own.test/v1?key=SECRET'
        api_key = 'SECRET'
        headers.X-Any = 'SECRET'
        models.m.extra_body = { pin = 987654321, auth.key = 'SECRET' }
        [mcp]
        a = { command = 'a', args = ['-k', 'SECRET'], env.ANY = 'SECRET' }
        b = { url = 'https://b.test/mcp/SECRET-PATH', headers.Any = 'SECRET' }
        c.url = 'https://me:SECRET/@c.test'
        d.url = 'me:SECRET@d.test'
        e.command = 'server --token SECRET'
        f.command = 'server SECRET'",
    );
    let waiting = json!({"mcpServers": {"w": {"command": "w", "env": {"ANY": "SECRET"}}}});
    sandbox.write(".mcp.json", waiting.to_string());
    for format in ["text", "json"] {
        let mut bingo = sandbox.bingo();
        bingo.env("XAI_API_KEY", "SECRET").env("OPENAI_BASE_URL", "http://me:SECRET@o.test");
        let shown = bingo.args(["config", "--output-format", format]).ran().exits(0).stdout;
        assert!(!shown.contains("SECRET") && !shown.contains("987654321"), "{shown}");
        for kept in ["postgres://<hidden>@db.test:5432/sessions", "mcp.w.env.ANY", "o.test"] {
            assert!(shown.contains(kept), "{kept} is not in {shown}");
        }
    }
}

#[test]
fn a_misplaced_secret_is_named_by_its_key_and_never_quoted() {
    for (setting, place) in [
        ("providers.p.api_key_env = 'sk-987654321'", "api_key_env: expected a variable's name"),
        ("providers.p.auth_token_env = 'gsk_abcdefghijklm987654321'", "auth_token_env"),
        ("providers.p.api_key_env = 'hf_OnlyLettersInALongWord_987654321'", "a variable's name"),
        ("providers.p.base_url_env = 'https://987654321@p.test'", "base_url_env"),
        ("chat.slack.token_env = 'xoxb-987654321'", "chat.slack.token_env"),
        ("providers.p.api_key = 987654321", "providers.p.api_key"),
        ("providers.p.headers = 'Bearer 987654321'", "providers.p.headers"),
        ("mcp.m.command = './absent 987654321'", "cannot run `./absent…`"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.configure(setting);
        let ran = sandbox.run(&["doctor"]).exits(1);
        assert!(ran.stdout.contains(place) && !format!("{ran:?}").contains("987654321"), "{ran:?}");
    }
}

#[test]
fn a_control_character_is_shown_as_an_escape_that_toml_reads_back() {
    let sandbox = Sandbox::new();
    let setting = r#"model = "a\u009b\u007f\u202e""#;
    sandbox.configure(setting);
    let shown = sandbox.run(&["config", "model"]).exits(0).stdout;
    assert!(shown.starts_with(setting), "{shown}");
}
