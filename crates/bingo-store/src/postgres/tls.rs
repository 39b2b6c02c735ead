//! TLS as libpq's `sslmode`, `sslrootcert`, `sslcert` and `sslkey` mean it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::{Code, Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Default)]
pub(super) struct Tls {
    mode: Option<Mode>,
    roots: Option<PathBuf>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Tls {
    /// Takes a parameter of the URL, and says whether it was one of these.
    pub(super) fn set(&mut self, name: &str, value: &str) -> Result<bool, &'static str> {
        match name {
            "sslmode" => {
                self.mode = Some(match &*value.to_ascii_lowercase() {
                    "disable" => Mode::Disable,
                    "allow" => Mode::Allow,
                    "prefer" => Mode::Prefer,
                    "require" => Mode::Require,
                    "verify-ca" => Mode::VerifyCa,
                    "verify-full" => Mode::VerifyFull,
                    _ => {
                        return Err(
                            "sslmode is disable, allow, prefer, require, verify-ca or verify-full",
                        );
                    }
                });
            }
            "sslrootcert" => self.roots = Some(value.into()),
            "sslcert" => self.cert = Some(value.into()),
            "sslkey" => self.key = Some(value.into()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        if self.trusts_system() && self.mode() != Mode::VerifyFull {
            return Err("sslrootcert=system needs sslmode=verify-full");
        }
        if self.cert.is_some() == self.key.is_some() {
            Ok(())
        } else {
            Err("sslcert and sslkey go together")
        }
    }

    /// For a Unix socket, where libpq ignores `sslmode`.
    pub(super) fn disable(&mut self) {
        *self = Self { mode: Some(Mode::Disable), ..Self::default() };
    }

    fn trusts_system(&self) -> bool {
        self.roots.as_deref() == Some(Path::new("system"))
    }

    fn mode(&self) -> Mode {
        self.mode.unwrap_or(if self.trusts_system() { Mode::VerifyFull } else { Mode::Prefer })
    }

    /// How to connect, and how to try again if the server or the handshake refuses that.
    pub(super) fn ways(&self) -> (SslMode, Option<SslMode>) {
        match self.mode() {
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Require)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            _ => (SslMode::Require, None),
        }
    }

    pub(super) fn connector(&self) -> Result<MakeRustlsConnect> {
        #[allow(deprecated, reason = "ring lacks post-quantum keys, but is small to build")]
        let provider = crypto::ring::default_provider();
        let certs = self.trusted()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certs.iter().flatten().cloned());
        let verifier = Verifier {
            certs,
            roots,
            checks_name: self.mode() == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::new(Code::Internal, format!("cannot set up TLS: {error}")))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.cert, &self.key) {
            (Some(cert), Some(path)) => {
                let key = PrivateKeyDer::from_pem_file(path);
                let key = key.map_err(|error| unusable("sslkey", path, error))?;
                let config = builder.with_client_auth_cert(certificates("sslcert", cert)?, key);
                config.map_err(|error| unusable("sslkey", path, error))?
            }
            _ => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }

    /// With none, any certificate will do.
    fn trusted(&self) -> Result<Option<Vec<CertificateDer<'static>>>> {
        if self.trusts_system() {
            return Ok(Some(rustls_native_certs::load_native_certs().certs));
        }
        let usual = || std::env::home_dir().unwrap_or_default().join(".postgresql/root.crt");
        let path = self.roots.clone().unwrap_or_else(usual);
        let verifies = match self.mode() {
            Mode::Disable => false,
            Mode::Allow | Mode::Prefer => path.exists(),
            Mode::Require => self.roots.is_some() || path.exists(),
            Mode::VerifyCa | Mode::VerifyFull => true,
        };
        verifies.then(|| certificates("sslrootcert", &path)).transpose()
    }
}

fn certificates(name: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certs) if certs.is_empty() => Err(unusable(name, path, "it has no certificate")),
        certs => certs.map_err(|error| unusable(name, path, error)),
    }
}

fn unusable(name: &str, path: &Path, why: impl std::fmt::Display) -> Error {
    Error::new(Code::Config, format!("cannot use {} for TLS: {why}", path.display()))
        .hint(format!("give `{name}` in `store.url` the path of a PEM file"))
}

#[derive(Debug)]
struct Verifier {
    certs: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// rustls reads only version 3 certificates, and `openssl x509 -req` makes version 1.
    fn verify_by_bare_key(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = Certificate::from_der(cert)
            .and_then(|cert| cert.tbs_certificate.subject_public_key_info.to_der())
            .map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(
            message,
            &key.into(),
            signature,
            &self.algorithms,
        )
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(trusted) = &self.certs {
            let (parsed, all) = (ParsedCertificate::try_from(cert)?, self.algorithms.all);
            match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, all) {
                // `openssl req -x509` makes an authority, which rustls will not take for a server.
                Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                    if trusted.contains(cert) => {}
                verdict => verdict?,
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, cert, signature, &self.algorithms)
            .or_else(|error| self.verify_by_bare_key(message, cert, signature).map_err(|_| error))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.verify_by_bare_key(message, cert, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
