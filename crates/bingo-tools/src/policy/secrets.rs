//! The well-known files that hold secrets: dotenv files, private keys and credentials.
//!
//! Most are known by name, in any letter case. Where files of one name often hold no secret, as
//! with a `.pem` that is a certificate, the content decides.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::paths;

const NAMES: &[&str] = &[
    ".boto",
    ".credentials.json",
    ".dev.vars",
    ".dockercfg",
    ".envrc",
    ".flaskenv",
    ".git-credentials",
    ".htpasswd",
    ".my.cnf",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    ".secrets",
    ".vault-token",
    "_netrc",
    "application_default_credentials.json",
    "credentials.json",
    "credentials.tfrc.json",
    "credentials.toml",
    "kubeconfig",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
    "terraform.tfvars",
];
const ENDINGS: &[&str] =
    &[".jks", ".kdbx", ".keystore", ".p12", ".p8", ".pfx", ".ppk", ".tfstate", ".tfstate.backup"];
const SSH_KEYS: &[&str] = &["id_dsa", "id_ecdsa", "id_ed25519", "id_rsa"];
const CLOUD_KEYS: &[&str] =
    &["client_secret", "service-account", "service_account", "serviceaccount"];
/// A dotenv file with one of these words in its name is there to be copied and filled in.
const SAMPLES: &[&str] =
    &["defaults", "dist", "example", "examples", "md", "sample", "schema", "template", "tpl", "ts"];

/// Folders where programs keep credentials, each with the starts of the paths in it that do.
const STORES: &[(&str, &[&str])] = &[
    (".aws", &["credentials", "sso/", "cli/"]),
    (".azure", &["accesstokens", "msal_", "service_principal"]),
    (".cargo", &["credentials"]),
    (".codex", &["auth.json"]),
    (".composer", &["auth.json"]),
    (".config/containers", &["auth.json"]),
    (".config/gcloud", &[""]),
    (".config/gh", &["hosts.yml"]),
    (".config/git", &["credentials"]),
    (".docker", &["config.json"]),
    (".gem", &["credentials"]),
    (".gnupg", &[""]),
    (".kube", &["config"]),
    (".m2", &["settings.xml"]),
    (".ssh", &[""]),
];
const PUBLIC_IN_STORES: &[&str] = &[".pub", "/.ssh/config", "/known_hosts", "/authorized_keys"];

/// `path` is absolute. It need not exist, since git can show a file that is gone.
pub(super) fn is_secret(path: &Path) -> bool {
    let whole = path.to_string_lossy().to_ascii_lowercase();
    let name = whole.rsplit('/').next().unwrap_or_default();
    let holds = |is_secret: fn(&str) -> bool| text(path).is_none_or(|text| is_secret(&text));
    let is_known = if is_secret_name(name) || is_in_store(&whole) {
        true
    } else if name.ends_with(".pem") || name.ends_with(".key") {
        holds(is_private_key)
    } else if [".npmrc", ".yarnrc", ".yarnrc.yml"].contains(&name) {
        holds(has_registry_token)
    } else if is_git_config(&whole, name) {
        text(path).is_some_and(|text| has_git_credentials(&text))
    } else {
        name == "environ" && whole.starts_with("/proc/")
    };
    // A Python environment is often a folder called `.env`.
    is_known && !path.is_dir()
}

/// Whether [`is_secret`] may change its answer when the file changes.
pub(super) fn depends_on_content(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    [".pem", ".key", ".npmrc", ".yarnrc", ".yarnrc.yml", ".gitconfig", ".gitmodules"]
        .iter()
        .any(|it| name.ends_with(it))
}

/// The files and folders that may hold credentials in a home folder.
pub(super) fn well_known() -> impl Iterator<Item = &'static str> {
    NAMES.iter().copied().chain(STORES.iter().map(|(store, _)| *store)).chain([".env", ".npmrc"])
}

/// Whether `folder` is one that is there to keep credentials, or lies in one.
pub(super) fn is_store(folder: &Path) -> bool {
    folder.ancestors().any(|folder| STORES.iter().any(|(store, _)| folder.ends_with(store)))
}

/// Where the links in `folder` lead that are named as secret files, such as `.env -> dev.conf`.
pub(super) fn linked_from(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .filter(|link| is_secret(&link.path()))
        .map(|link| paths::resolve(folder, link.file_name()))
        .collect()
}

/// Whether git settings hold a password or a token, in an address or in a header.
pub(super) fn has_git_credentials(text: &str) -> bool {
    let has_login = |(at, _): (usize, &str)| {
        let authority = text[at + 3..].split(['/', '\n', ' ']).next().unwrap_or_default();
        // A token may stand where the user's name would, and is longer than names are.
        authority.rsplit_once('@').is_some_and(|(login, _)| login.contains(':') || login.len() > 15)
    };
    let lowercase = text.to_ascii_lowercase();
    text.match_indices("://").any(has_login)
        || ["extraheader", "password="].iter().any(|setting| lowercase.contains(setting))
}

fn is_secret_name(name: &str) -> bool {
    let starts_with_one = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_ssh_key = starts_with_one(SSH_KEYS) && (!name.contains('.') || name.ends_with(".bak"));
    let is_cloud_key = starts_with_one(CLOUD_KEYS) && name.ends_with(".json");
    let is_dotenv = name.ends_with(".env")
        || name.strip_prefix(".env").is_some_and(|rest| !rest.starts_with(char::is_alphanumeric));
    let is_sample = || name.split(['.', '-', '_']).any(|word| SAMPLES.contains(&word));
    NAMES.contains(&name)
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || is_ssh_key
        || ((is_dotenv || is_cloud_key) && !is_sample())
}

fn is_in_store(path: &str) -> bool {
    let is_kept = |rest: &str| {
        STORES.iter().any(|(store, files)| {
            let inside = rest.strip_prefix(store).and_then(|rest| rest.strip_prefix('/'));
            inside.is_some_and(|inside| files.iter().any(|file| inside.starts_with(file)))
        })
    };
    path.match_indices("/.").any(|(at, _)| is_kept(&path[at + 1..]))
        && !PUBLIC_IN_STORES.iter().any(|ending| path.ends_with(ending))
}

fn is_git_config(path: &str, name: &str) -> bool {
    let is_in_git = || path.contains(".git/") || path.contains("/.config/git/");
    [".gitconfig", ".gitmodules"].contains(&name)
        || (["config", "config.worktree"].contains(&name) && is_in_git())
}

fn is_private_key(text: &str) -> bool {
    let is_public = text.contains("BEGIN CERTIFICATE") || text.contains("PUBLIC KEY");
    text.contains("PRIVATE KEY") || !is_public
}

/// `_authToken=${NPM_TOKEN}` only says where the token is.
fn has_registry_token(text: &str) -> bool {
    text.to_ascii_lowercase().lines().any(|line| {
        let names_one =
            ["_auth", "password", "token", "authident"].iter().any(|key| line.contains(key));
        (names_one || has_git_credentials(line)) && !line.contains("${")
    })
}

/// `None` unless it is a regular file that is small enough to check.
fn text(path: &Path) -> Option<String> {
    const MAX_LEN: u64 = 2 << 20;

    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_LEN)?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_LEN).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
