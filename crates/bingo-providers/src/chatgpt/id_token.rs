//! Validating an OpenID Connect ID token that is signed with RS256.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bingo_sdk::Timestamp;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde_json::{Value, json};

use crate::http::download;

const CLOCK_SKEW_S: i64 = 300;

/// Gives the account's address. The error says what is wrong with the token.
pub(super) async fn validate(
    token: &str,
    issuer: &str,
    client_id: &str,
    nonce: &str,
) -> Result<String, String> {
    let (signed, signature) = token.rsplit_once('.').unwrap_or_default();
    let (header, claims) = signed.split_once('.').unwrap_or_default();
    let [header, claims] = [header, claims].map(|part| parse(&decode(part)));

    let discovery = fetch(&format!("{issuer}/.well-known/openid-configuration")).await?;
    let keys = fetch(discovery["jwks_uri"].as_str().unwrap_or_default()).await?;
    let has_signed = |key: &Value| {
        let [n, e] = ["n", "e"].map(|name| decode(key[name].as_str().unwrap_or_default()));
        let key = RsaPublicKeyComponents { n, e };
        key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &decode(signature)).is_ok()
    };
    let audiences =
        claims["aud"].as_array().cloned().unwrap_or_else(|| vec![claims["aud"].clone()]);
    let checks = [
        (
            header["alg"] == "RS256"
                && keys["keys"].as_array().into_iter().flatten().any(has_signed),
            "is not signed by the issuer",
        ),
        (
            claims["iss"].as_str().map(|it| it.trim_end_matches('/')) == Some(issuer),
            "has another issuer",
        ),
        (audiences.contains(&json!(client_id)), "is for another client"),
        (claims["nonce"] == nonce, "is from another sign-in"),
        (claims["exp"].as_i64() > Some(Timestamp::now().as_second() - CLOCK_SKEW_S), "has expired"),
    ];
    match checks.into_iter().find(|(holds, _)| !holds) {
        Some((_, fault)) => Err(fault.into()),
        None => Ok(claims["email"].as_str().unwrap_or("your account").into()),
    }
}

async fn fetch(url: &str) -> Result<Value, String> {
    download(url)
        .await
        .map(|body| parse(&body))
        .map_err(|error| format!("cannot be checked: {error}"))
}

/// What cannot be read becomes empty, and fails the checks.
fn decode(part: &str) -> Vec<u8> {
    BASE64_URL_SAFE_NO_PAD.decode(part).unwrap_or_default()
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap_or_default()
}
