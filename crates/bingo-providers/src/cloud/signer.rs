//! Signing a request with the credentials that AWS's and Google's own tools would find.
//!
//! reqsign does that, given the means to reach files, programs, HTTP and cryptography.

use std::fmt;
use std::process::{Output, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use bingo_sdk::{BlobId, Code, Error, Result};
use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, FileRead, HttpSend, StaticEnv};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use ring::{digest, hmac, rand};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use url::Url;

use super::{AWS_REGION, word};
use crate::Env;
use crate::config::Cloud;

/// Away from a cloud, its metadata service may never answer.
const LOOKUP_LIMIT: Duration = Duration::from_secs(10);
const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

pub(crate) struct Signer {
    cloud: Cloud,
    env: Env,
    aws: OnceLock<reqsign_core::Signer<reqsign_aws_v4::Credential>>,
    google: OnceLock<reqsign_core::Signer<reqsign_google::Credential>>,
}

impl Signer {
    pub(crate) fn new(cloud: Cloud, env: &Env) -> Self {
        Self { cloud, env: env.clone(), aws: OnceLock::new(), google: OnceLock::new() }
    }

    fn context(&self) -> Context {
        let home_dir = self.env.get("HOME").map(Into::into);
        Context::new()
            .with_env(StaticEnv { home_dir, envs: self.env.clone().into_iter().collect() })
            .with_file_read(System)
            .with_http_send(System)
            .with_command_execute(Programs(self.env.clone()))
            .with_crypto(System)
    }

    /// Gives the tokens that it has added.
    pub(crate) async fn sign(
        &self,
        url: &Url,
        body: &[u8],
        headers: &mut HeaderMap,
    ) -> Result<Vec<String>> {
        let failed = |error: &dyn fmt::Display| {
            Error::new(Code::Auth, format!("found no usable credentials: {error}"))
        };
        let mut request =
            http::Request::post(url.as_str()).header(CONTENT_TYPE, "application/json");
        if self.cloud == Cloud::Bedrock {
            request = request.header("x-amz-content-sha256", BlobId::of(body).as_str());
        }
        let (mut request, ()) = request.body(()).map_err(|error| failed(&error))?.into_parts();
        let signed = if self.cloud == Cloud::Bedrock {
            let region = word(&AWS_REGION, &|name| self.env.get(name).map(|it| it.trim()))?;
            let signer = self.aws.get_or_init(|| {
                let signer = reqsign_aws_v4::RequestSigner::new("bedrock-mantle", region);
                reqsign_core::Signer::new(
                    self.context(),
                    reqsign_aws_v4::DefaultCredentialProvider::new(),
                    signer,
                )
            });
            signer.sign(&mut request, None).await
        } else {
            let signer = self.google.get_or_init(|| {
                let signer =
                    reqsign_google::RequestSigner::new("aiplatform").with_scope(GOOGLE_SCOPE);
                reqsign_core::Signer::new(
                    self.context(),
                    reqsign_google::DefaultCredentialProvider::new(),
                    signer,
                )
            });
            signer.sign(&mut request, None).await
        };
        signed.map_err(|error| failed(&error))?;
        let tokens =
            [AUTHORIZATION.as_str(), "x-amz-security-token"].into_iter().filter_map(|name| {
                request.headers.get(name)?.to_str().ok()?.rsplit(' ').next().map(String::from)
            });
        let tokens = tokens.collect();
        headers.extend(request.headers);
        Ok(tokens)
    }
}

fn unexpected(error: impl fmt::Display) -> reqsign_core::Error {
    reqsign_core::Error::unexpected(error.to_string())
}

#[derive(Debug)]
struct System;

impl FileRead for System {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        Ok(tokio::fs::read(path).await?)
    }
}

impl HttpSend for System {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        let mut request = reqwest::Request::try_from(request).map_err(unexpected)?;
        *request.timeout_mut() = Some(LOOKUP_LIMIT);
        let client = crate::http::client(request.url()).await.map_err(unexpected)?;
        let failed = |error: reqwest::Error| unexpected(error.without_url());
        let response = client.execute(request).await.map_err(failed)?;
        let status = response.status();
        let headers = response.headers().clone();
        let mut whole = http::Response::new(response.bytes().await.map_err(failed)?);
        *whole.status_mut() = status;
        *whole.headers_mut() = headers;
        Ok(whole)
    }
}

impl CryptoProvider for System {
    fn sha1(&self, input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input)
            .as_ref()
            .try_into()
            .map_err(unexpected)
    }

    fn sha256(&self, input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        digest::digest(&digest::SHA256, input).as_ref().try_into().map_err(unexpected)
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key);
        hmac::sign(&key, input).as_ref().try_into().map_err(unexpected)
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input)
            .as_ref()
            .try_into()
            .map_err(unexpected)
    }

    fn rsa_pkcs1v15_sha256_sign(
        &self,
        pem: &[u8],
        message: &[u8],
    ) -> reqsign_core::Result<Vec<u8>> {
        let der = PrivateKeyDer::from_pem_slice(pem)
            .map_err(|_| unexpected("the private key is not in PEM form"))?;
        let key = match der {
            PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
            key => RsaKeyPair::from_pkcs8(key.secret_der()),
        };
        let key = key.map_err(unexpected)?;
        let mut signature = vec![0; key.public().modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &rand::SystemRandom::new(), message, &mut signature)
            .map_err(unexpected)?;
        Ok(signature)
    }
}

/// Runs a profile's `credential_process`.
struct Programs(Env);

impl fmt::Debug for Programs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Programs").finish_non_exhaustive()
    }
}

impl CommandExecute for Programs {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        args: &'a [&'a str],
    ) -> reqsign_core::Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        command.args(args).env_clear().envs(&self.0).stdin(Stdio::null()).kill_on_drop(true);
        let Output { status, stdout, stderr } = command.output().await?;
        Ok(CommandOutput { status: status.code().unwrap_or(-1), stdout, stderr })
    }
}
