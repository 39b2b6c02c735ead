//! Against a mock of OpenAI's issuer. It needs `openssl`, to sign ID tokens.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bingo_sdk::{BlobId, Code, Event, TurnStatus};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::sign_in;
use crate::support::rpc::Rpc;
use crate::support::server::{Reply, Request, Server, Wire};
use crate::support::{Ran, Run, Sandbox};

#[derive(Default)]
struct Issuer {
    page: BTreeMap<String, String>,
    modulus: Vec<u8>,
    id_token: String,
    /// The number of the only refresh token that works, which is also that of the access token.
    current: u32,
}

impl Issuer {
    fn answer(&mut self, Request { path, headers, body }: &Request) -> Reply {
        let ok = |body: Value| Reply::new(200, &[], &[body.to_string()]);
        let form: BTreeMap<_, _> =
            form_urlencoded::parse(body.as_str().unwrap_or_default().as_bytes())
                .into_owned()
                .collect();
        match path.as_str() {
            "/.well-known/openid-configuration" => {
                ok(json!({"jwks_uri": format!("http://{}/keys", headers["host"])}))
            }
            "/keys" => ok(json!({"keys": [{"n": encode(&self.modulus), "e": "AQAB"}]})),
            "/api/accounts/oauth/token" => {
                assert_eq!(
                    (&*form["client_id"], &form["resource"]),
                    ("issued", &self.page["resource"])
                );
                let lifetime = match form.get("code_verifier") {
                    Some(verifier) => {
                        assert_eq!(
                            encode(&unhex(BlobId::of(verifier.as_bytes()).as_str())),
                            self.page["code_challenge"]
                        );
                        0
                    }
                    None if form["refresh_token"] == format!("refresh-token-{}", self.current) => {
                        3600
                    }
                    None => return Reply::error(400, &[], json!("invalid_grant")),
                };
                self.current += 1;
                let [access, refresh] =
                    ["access", "refresh"].map(|kind| format!("{kind}-token-{}", self.current));
                ok(
                    json!({"access_token": access, "refresh_token": refresh, "id_token": self.id_token, "expires_in": lifetime}),
                )
            }
            _ => {
                assert_eq!(
                    headers["authorization"],
                    format!("Bearer access-token-{}", self.current)
                );
                assert!(
                    body["store"] == false
                        && body["tools"].is_null()
                        && body["max_output_tokens"].is_null()
                );
                assert_eq!(body["input"][0]["type"], "additional_tools");
                Wire::Responses.says("Hi.")
            }
        }
    }
}

fn encode(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn unhex(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

struct World {
    sandbox: Sandbox,
    issuer: Arc<Mutex<Issuer>>,
    server: Server,
}

impl World {
    fn new() -> Self {
        let (sandbox, issuer) = (Sandbox::new(), Arc::<Mutex<Issuer>>::default());
        let shared = issuer.clone();
        let server = Server::answering(move |_, request| shared.lock().unwrap().answer(request));
        sandbox.configure(&format!(
            "[providers.chatgpt]\nissuer = '{0}'\nbase_url = '{0}/v1'",
            server.url
        ));
        let world = Self { sandbox, issuer, server };
        world.openssl("genrsa -out key.pem 2048");
        let modulus = String::from_utf8(world.openssl("rsa -in key.pem -noout -modulus")).unwrap();
        world.issuer.lock().unwrap().modulus = unhex(modulus.trim().trim_start_matches("Modulus="));
        world
    }

    fn openssl(&self, arguments: &str) -> Vec<u8> {
        Command::new("openssl")
            .args(arguments.split(' '))
            .current_dir(&self.sandbox.project)
            .output()
            .unwrap()
            .stdout
    }

    /// `spoil` may change the claims that are signed, and those that are sent.
    fn sign_in(&self, spoil: fn(&mut Value, &mut Value)) -> Ran {
        sign_in(&self.sandbox, &["login", "chatgpt"], |page: &Url| {
            let page: BTreeMap<_, _> = page.query_pairs().into_owned().collect();
            let mut signed = json!({"iss": self.server.url, "aud": ["issued"], "nonce": page["nonce"], "exp": i32::MAX, "email": "me@a.test"});
            let mut forged = Value::Null;
            spoil(&mut signed, &mut forged);
            let text = |claims: &Value| {
                format!(
                    "{}.{}",
                    encode(br#"{"alg":"RS256"}"#),
                    encode(claims.to_string().as_bytes())
                )
            };
            self.sandbox.write("signed", text(if forged.is_null() { &signed } else { &forged }));
            let signature = self.openssl("dgst -sha256 -sign key.pem signed");
            let callback =
                format!("{}?code=c&client_id=issued&state={}", page["redirect_uri"], page["state"]);
            let mut issuer = self.issuer.lock().unwrap();
            (issuer.page, issuer.id_token) =
                (page, format!("{}.{}", text(&signed), encode(&signature)));
            callback
        })
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_login_is_refreshed_once_by_many_processes() {
    let world = World::new();
    assert!(world.sign_in(|_, _| {}).exits(0).stdout.contains("me@a.test"));
    let first = world.issuer.lock().unwrap().page.clone();
    assert_eq!(
        (&*first["client_id"], &*first["agent_name_hint"]),
        ("dynamic_agent_client", "bingo")
    );
    let runs = [(); 6]
        .map(|()| world.sandbox.bingo().args(["-p", "go"]).stdout(Stdio::null()).spawn().unwrap());
    assert_eq!(runs.map(|mut run| run.wait().unwrap().code()), [Some(0); 6]);
    assert_eq!(world.issuer.lock().unwrap().current, 2);

    let elsewhere =
        ["-p", "-m", "chatgpt/x", "--set", "providers.chatgpt.base_url=http://127.0.0.1:1", "go"];
    assert!(world.sandbox.bingo().args(elsewhere).ran().exits(2).stderr.contains("not signed in"));
    world.sandbox.run(&["logout", "chatgpt"]).exits(0);
    world.sign_in(|_, _| {}).exits(0);
    let second = &world.issuer.lock().unwrap().page;
    assert_eq!(
        (&*second["client_id"], &second["ext_agent_host_id"]),
        ("issued", &first["ext_agent_host_id"])
    );
}

#[test]
#[ignore = "needs openssl"]
fn an_id_token_that_is_not_for_this_sign_in_stores_nothing() {
    let world = World::new();
    let spoilers: [fn(&mut Value, &mut Value); 5] = [
        |claims, _| claims["iss"] = "https://other.test".into(),
        |claims, _| claims["aud"] = "other".into(),
        |claims, _| claims["nonce"] = "other".into(),
        |claims, _| claims["exp"] = 1.into(),
        |_, forged| *forged = json!({}),
    ];
    for spoil in spoilers {
        assert!(world.sign_in(spoil).exits(1).stderr.contains("the ID token"));
    }
    world.sandbox.run(&["-p", "go"]).exits(2);
}

#[test]
#[ignore = "needs openssl"]
fn a_revoked_login_says_how_to_sign_in_and_keeps_the_queue() {
    let world = World::new();
    world.sign_in(|_, _| {}).exits(0);
    world.issuer.lock().unwrap().current += 1;
    let mut rpc = Rpc::spawn(&world.sandbox, &[]).initialized();
    let session = rpc.create(&world.sandbox);
    let issuer = world.issuer.lock().unwrap();
    rpc.submit(session, "first");
    rpc.submit(session, "second");
    rpc.until(|event| matches!(event, Event::QueueChanged { .. }).then_some(()));
    drop(issuer);
    let status = rpc.turn_end();
    assert!(
        matches!(&status, TurnStatus::Failed { code: Code::Auth, message, .. } if message.contains("bingo login chatgpt")),
        "{status:?}"
    );
    world.sign_in(|_, _| {}).exits(0);
    // A prompt that comes at once may have been sent before the pause, and does not end it.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    rpc.submit(session, "third");
    assert!(
        [rpc.turn_end(), rpc.turn_end()]
            .iter()
            .all(|it| matches!(it, TurnStatus::Completed { .. }))
    );
    assert!(world.server.requests().pop().unwrap().body.to_string().contains("second"));
}
