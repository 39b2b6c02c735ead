use std::fs;
use std::process::Command;

use bingo_sdk::{Code, Error, Result, Store};
use bingo_store::PgStore;
use bingo_store::testing::Postgres;
use tempfile::TempDir;

use super::SHORT;
use crate::soon;

async fn connect(url: &str) -> Result<PgStore> {
    let store = PgStore::new(url, SHORT)?;
    soon(store.list()).await?;
    Ok(store)
}

async fn refusal(url: &str, secret: &str) -> Error {
    let error = connect(url).await.err().unwrap_or_else(|| panic!("{url} was accepted"));
    assert!(!format!("{error:?}").contains(secret), "{error:?}");
    assert!(error.hint.is_some(), "{error:?}");
    error
}

#[test]
fn a_malformed_url_is_refused_without_its_password() {
    for url in [
        "postgres://me:hunter2@127.0.0.1:port/db",
        "postgres://me:hunter2@[::1/db",
        "postgres://me:hunter2@127.0.0.1/db?sslmode=sometimes",
        "postgres://me@127.0.0.1/db?password=hunter2&colour=red",
        "postgres://me@127.0.0.1/db?password=x&hunter2=y",
        "mysql://me:hunter2@127.0.0.1/db",
        "me:hunter2@127.0.0.1/db",
    ] {
        let error = PgStore::new(url, SHORT).err().unwrap_or_else(|| panic!("{url} was accepted"));
        assert_eq!(error.code, Code::Config, "{error:?}");
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_wrong_password_database_or_address_is_named_and_shows_no_password() {
    let server = Postgres::start();
    let (url, password) = (server.url(), server.password());
    let error = refusal(&url.replace(password, "hunter2"), "hunter2").await;
    assert!(error.message.contains("password authentication failed"), "{error}");
    let error = refusal(&format!("{url}_not"), password).await;
    assert!(error.message.contains(r#""postgres_not" does not exist"#), "{error}");

    server.stop();
    let error = refusal(&url, password).await;
    assert!(error.message.contains(&format!("127.0.0.1:{}", server.port())), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_plain_role_with_scram_and_an_escaped_password_can_use_its_own_database() {
    let server = Postgres::start();
    server.psql("create role app login password 'p@ss/w:rd?#%'");
    server.psql("create database app owner app");
    let url = format!("postgresql://app:p%40ss%2Fw%3Ard%3F%23%25@127.0.0.1:{}/app", server.port());
    assert_eq!(super::node(&url, super::LONG).ids().await, Ok(vec![]));
}

/// Two roots, `good.crt` and `bad.crt`. The first signs a client's `bingo.crt`, and the server's
/// certificate for `name`.
fn tls_server(name: &str, access: Option<&str>) -> (Postgres, TempDir) {
    let folder = TempDir::new().unwrap();
    let certify = |file: &str, more: &str| {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
             -subj /CN={file} -keyout {file}.key -out {file}.crt {more}"
        );
        let mut openssl = Command::new("openssl");
        let output = openssl.current_dir(&folder).args(line.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    certify("good", "");
    certify("bad", "");
    let leaf = format!("-addext basicConstraints=CA:FALSE -addext subjectAltName={name}");
    certify("server", &format!("-CA good.crt -CAkey good.key {leaf}"));

    certify("bingo", "-CA good.crt -CAkey good.key -addext basicConstraints=CA:FALSE");

    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    let texts = ["server.crt", "server.key", "good.crt"].map(|name| (name, read(name)));
    let mut files = Vec::from_iter(texts.iter().map(|(name, text)| (*name, text.as_str())));
    files.extend(access.map(|lines| ("pg_hba.conf", lines)));
    (Postgres::start_with(&["ssl = on", "ssl_ca_file = 'good.crt'"], &files), folder)
}

fn checked(server: &Postgres, mode: &str, roots: &TempDir, root: &str) -> String {
    format!("{}?sslmode={mode}&sslrootcert={}", server.url(), roots.path().join(root).display())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_is_used_unless_the_url_disables_it() {
    let (server, _roots) = tls_server("IP:127.0.0.1", None);
    let modes = [("", "t"), ("&sslmode=prefer", "t"), ("&sslmode=require", "t")];
    for (n, (mode, ssl)) in modes.into_iter().chain([("&sslmode=disable", "f")]).enumerate() {
        let _store =
            connect(&format!("{}?application_name=n{n}{mode}", server.url())).await.unwrap();
        let used = server.psql(&format!(
            "select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid) \
             where application_name = 'n{n}'"
        ));
        assert_eq!(used, ssl, "{mode}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_server_without_tls_is_refused_if_the_url_requires_it() {
    let server = Postgres::start();
    for mode in ["sslmode=require", "sslmode=verify-full&sslrootcert=system"] {
        let error = refusal(&format!("{}?{mode}", server.url()), server.password()).await;
        assert!(error.message.contains("TLS"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn verify_full_takes_only_the_right_root() {
    let (server, roots) = tls_server("IP:127.0.0.1", None);
    assert_eq!(connect(&checked(&server, "verify-full", &roots, "good.crt")).await.err(), None);

    let system = format!("{}?sslmode=verify-full&sslrootcert=system", server.url());
    let bad =
        ["verify-full", "verify-ca", "require"].map(|it| checked(&server, it, &roots, "bad.crt"));
    for url in bad.iter().chain([&system]) {
        let error = refusal(url, server.password()).await;
        assert!(error.message.contains("certificate"), "{error}");
    }
    let error =
        refusal(&checked(&server, "verify-full", &roots, "no.crt"), server.password()).await;
    assert!(error.message.contains("no.crt"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn verify_full_checks_the_name_and_verify_ca_does_not() {
    let (server, roots) = tls_server("DNS:elsewhere.invalid", None);
    let url = |mode| checked(&server, mode, &roots, "good.crt");
    let error = refusal(&url("verify-full"), server.password()).await;
    assert!(error.message.contains("certificate"), "{error}");
    assert_eq!(connect(&url("verify-ca")).await.err(), None);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_client_certificate_stands_in_for_a_password() {
    let (server, folder) = tls_server("IP:127.0.0.1", Some("hostssl all all 127.0.0.1/32 cert"));
    let url = format!("postgres://bingo@127.0.0.1:{}/postgres?sslmode=require", server.port());
    let error = refusal(&url, server.password()).await;
    assert!(error.message.contains("client certificate"), "{error}");

    let stem = folder.path().join("bingo").display().to_string();
    assert_eq!(connect(&format!("{url}&sslcert={stem}.crt&sslkey={stem}.key")).await.err(), None);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_several_hosts_the_one_that_is_up_is_used() {
    let (down, up) = (Postgres::start(), Postgres::start());
    down.stop();
    let url = up.url().replace('@', &format!("@127.0.0.1:{},", down.port()));
    assert_eq!(connect(&url).await.err(), None);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_version_1_certificate_and_libpqs_other_parameters_work() {
    let folder = TempDir::new().unwrap();
    // Later versions of openssl make version 3 unless they are told otherwise.
    let line = "openssl req -new -newkey rsa:2048 -nodes -subj /CN=db -keyout server.key -out request \
        && (openssl req -x509v1 -in request -key server.key || openssl x509 -req -in request -signkey server.key) \
        > server.crt && openssl x509 -in server.crt -text | grep 'Version: 1'";
    assert!(
        Command::new("sh")
            .args(["-c", line])
            .current_dir(&folder)
            .output()
            .unwrap()
            .status
            .success()
    );
    let [cert, key] = ["server.crt", "server.key"]
        .map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    for version in ["TLSv1.2", "TLSv1.3"] {
        let settings = ["ssl = on", &format!("ssl_max_protocol_version = '{version}'")];
        let server =
            Postgres::start_with(&settings, &[("server.crt", &cert), ("server.key", &key)]);
        let more = "gssencmode=disable&client_encoding=UTF8&keepalives_count=3&target_session_attrs=primary";
        let _store =
            connect(&format!("{}?application_name=old&{more}", server.url())).await.unwrap();
        let used = "select distinct version from pg_stat_ssl join pg_stat_activity using (pid) where application_name = 'old'";
        assert_eq!(server.psql(used), version);
    }
}
