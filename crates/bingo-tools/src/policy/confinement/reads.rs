//! What a confined command may read outside the project.

use std::fs;
use std::path::{Path, PathBuf};

use bingo_sdk::SessionInfo;

use crate::paths;
use crate::policy::access::Access;
use crate::policy::rule::Bound;
use crate::policy::{Policy, secrets};

const SYSTEM: &[&str] = &[
    "/Applications/Xcode.app",
    "/Library/Developer",
    "/Library/Frameworks",
    "/System/Cryptexes",
    "/System/Library",
    "/bin",
    "/etc",
    "/gnu",
    "/home/linuxbrew",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix",
    "/opt",
    "/proc",
    "/run/current-system",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
    "/var/cache/fontconfig",
    "/var/lib/dpkg",
];

/// Root may read these without any capability.
const SYSTEM_SECRETS: &[&str] = &[
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/letsencrypt",
    "/etc/pki/tls/private",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/wireguard",
];

/// In the home folder.
const TOOLCHAINS: &[&str] = &[
    ".asdf",
    ".bun/bin",
    ".cargo/bin",
    ".deno/bin",
    ".ghcup",
    ".local/lib",
    ".local/pipx/venvs",
    ".local/share/fnm",
    ".local/share/mise",
    ".local/share/pipx/venvs",
    ".local/share/pnpm",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".nvm",
    ".opam",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman",
    ".volta",
];

/// In the home folder, and readable unless they hold a login.
const SETTINGS: &[&str] = &[
    ".config/git/attributes",
    ".config/git/config",
    ".config/git/ignore",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".gitconfig",
    ".gitconfig.local",
    ".gitignore",
    ".gitignore_global",
    ".npmrc",
    ".pip/pip.conf",
    ".tool-versions",
    ".yarnrc",
];

/// Variables that name a toolchain, or a file of certificates.
const VARIABLES: &[&str] = &[
    "CARGO_HTTP_CAINFO",
    "CONDA_PREFIX",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GOROOT",
    "JAVA_HOME",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "RUSTUP_HOME",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "VIRTUAL_ENV",
];

/// The system, the user's toolchains and their settings.
pub(super) fn toolchains(policy: &Policy, top: &Path) -> Vec<PathBuf> {
    let (home, env) = (policy.real_home(), &policy.env);
    let in_home = |names: &'static [&str]| {
        home.iter().flat_map(move |home| names.iter().map(|name| home.join(name)))
    };
    let mut places = Vec::from_iter(SYSTEM.iter().map(PathBuf::from).chain(in_home(TOOLCHAINS)));
    places.extend(VARIABLES.iter().filter_map(|name| env.get(*name)).map(PathBuf::from));
    for programs in env.get("PATH").into_iter().flat_map(|path| path.split(':')).map(Path::new) {
        places.push(programs.into());
        let beside = ["include", "lib", "lib64", "libexec", "pyvenv.cfg"]
            .map(|name| programs.with_file_name(name));
        places.extend(beside.into_iter().filter(|_| programs.ends_with("bin")));
    }
    // Cargo reads the config of every folder above a project, and fails if it cannot.
    let cargo = top
        .ancestors()
        .flat_map(|it| [".cargo/config.toml", ".cargo/config"].map(|name| it.join(name)));
    let named = ["GIT_CONFIG_GLOBAL", "PIP_CONFIG_FILE"]
        .iter()
        .filter_map(|name| env.get(*name))
        .map(PathBuf::from);
    let settings = in_home(SETTINGS).chain(named).chain(cargo.filter(|it| !it.starts_with(top)));
    places.extend(settings.filter(|file| {
        file.is_file() && fs::read_to_string(file).is_ok_and(|text| !holds_a_login(&text))
    }));

    // A command could turn a place in the project into a link to anywhere.
    places.retain(|place| place.is_absolute() && !place.starts_with(top));
    let mut places = Vec::from_iter(places.iter().filter_map(|place| place.canonicalize().ok()));
    places.retain(|place| {
        place.parent().is_some() && !home.as_ref().is_some_and(|home| home.starts_with(place))
            || SYSTEM.iter().any(|it| place == Path::new(it))
    });
    places.sort();
    places.dedup_by(|inner, outer| {
        inner.starts_with(&outer) && !home.as_ref().is_some_and(|it| it.starts_with(outer))
    });
    places
}

pub(super) fn holds_a_login(settings: &str) -> bool {
    let assigns_one = |line: &str| {
        let Some((name, value)) = line.split_once(['=', ' ']) else { return false };
        ["token", "_auth", "password"].iter().any(|word| name.contains(word))
            && !value.contains("${")
    };
    secrets::has_git_credentials(settings)
        || settings.to_lowercase().lines().map(str::trim).any(assigns_one)
}

/// What allow rules add.
pub(super) fn allowed(access: &Access, session: &SessionInfo) -> Vec<PathBuf> {
    let patterns = access.allow.iter().filter_map(Bound::path_pattern);
    let outside = patterns.filter(|pattern| !pattern.base.starts_with(&session.cwd));
    outside.flat_map(|pattern| pattern.places()).collect()
}

/// What stays out of reach even in a folder that may be read.
pub(super) fn unreadable(policy: &Policy, access: &Access, session: &SessionInfo) -> Vec<PathBuf> {
    let mut places = Vec::from_iter(policy.own_folders.iter().map(|it| paths::resolve(it, ".")));
    if rustix::process::geteuid().is_root() {
        places.extend(SYSTEM_SECRETS.iter().map(PathBuf::from));
    }
    if let Some(home) = policy.real_home() {
        let allowed = allowed(access, session);
        if allowed.iter().any(|place| home.starts_with(place)) {
            places.extend(
                secrets::well_known()
                    .map(|name| home.join(name))
                    .filter(|it| !allowed.contains(it)),
            );
        } else {
            places.push(home);
        }
    }
    let denied = access.deny.iter().filter_map(Bound::read_pattern);
    places
        .extend(denied.filter(|it| !it.base.starts_with(&session.cwd)).flat_map(|it| it.places()));
    places
}
