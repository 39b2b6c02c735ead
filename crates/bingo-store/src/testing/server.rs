//! A PostgreSQL server in a temporary folder, on a loopback port of its own.

use std::net::Ipv4Addr;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

use tempfile::TempDir;
use tokio::net::TcpSocket;

pub(super) const USER: &str = "bingo";
pub(super) const PASSWORD: &str = "s3cret-0f-the-database";

/// SCRAM is slow in an unoptimized client, so only roles that a test makes itself use it.
const ACCESS: &str =
    "host all bingo 127.0.0.1/32 password\nhost all all 127.0.0.1/32 scram-sha-256";

/// The folder of PostgreSQL's programs. PATH may have links to only some of them.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let initdb = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(debian.map(|version| version.path().join("bin")))
        .find_map(|folder| folder.join("initdb").canonicalize().ok());
    initdb.expect("no initdb in PATH or /usr/lib/postgresql; install PostgreSQL").with_file_name("")
});

/// Copying a new cluster is quicker than making it, so one is kept beside the test binary.
static TEMPLATE: LazyLock<PathBuf> = LazyLock::new(|| {
    let version = run(Command::new(PROGRAMS.join("initdb")).arg("--version"));
    let version = String::from_iter(version.chars().filter(char::is_ascii_digit));
    let binary = env::current_exe().expect("the test binary has a path");
    let template = binary.with_file_name(format!("postgres-template-{version}"));
    if !template.exists() {
        let folder = Folder::new();
        folder.write("password", PASSWORD);
        run(folder.command("initdb").args(["-D", "data", "-U", USER, "--pwfile=password"]).args([
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ]));
        let copy = TempDir::new_in(binary.with_file_name("")).expect("a folder for the template");
        run(Command::new("cp").arg("-Rp").arg(folder.path().join("data")).arg(copy.path()));
        // This fails if another process was quicker, whose template is as good.
        _ = fs::rename(copy.path().join("data"), &template);
    }
    template
});

/// A running server with an empty database. Dropping it stops it and deletes its data.
pub struct Postgres {
    folder: Folder,
    port: u16,
    /// Bound but not listening, so that nobody is given the port while the server is down.
    _reservation: TcpSocket,
}

impl Postgres {
    /// With `fsync` off, which only a power cut could tell.
    pub fn start() -> Self {
        Self::start_with(&[], &[])
    }

    /// With more lines for `postgresql.conf`, and more `(name, text)` files in the data folder.
    pub fn start_with(settings: &[&str], files: &[(&str, &str)]) -> Self {
        let (reservation, port) = reserve_port();
        let folder = Folder::new();
        run(Command::new("cp").arg("-Rp").arg(&*TEMPLATE).arg(folder.path().join("data")));
        let config = format!(
            "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''\n\
             fsync = off\nshared_buffers = 16MB\nmax_connections = 200\n{}\n",
            settings.join("\n")
        );
        for (name, text) in
            [("postgresql.conf", &*config), ("pg_hba.conf", ACCESS)].iter().chain(files)
        {
            folder.write(&format!("data/{name}"), text);
        }
        let server = Self { folder, port, _reservation: reservation };
        server.restart();
        server
    }

    pub fn url(&self) -> String {
        url_at(self.port)
    }

    pub fn password(&self) -> &'static str {
        PASSWORD
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Shuts down cleanly, ending every connection.
    pub fn stop(&self) {
        run(&mut self.stopping("fast"));
    }

    /// Ends with no checkpoint, so the next start recovers from the write-ahead log.
    pub fn crash(&self) {
        run(&mut self.stopping("immediate"));
    }

    /// Stops the server if it runs, and returns once it accepts connections on the same port.
    pub fn restart(&self) {
        if self.folder.path().join("data/postmaster.pid").exists() {
            self.stop();
        }
        let mut start = self.folder.command("pg_ctl");
        let started = start.args(["start", "-D", "data", "-l", "log", "-w"]).output();
        assert!(started.is_ok_and(|it| it.status.success()), "no start:\n{}", self.log());
    }

    /// Runs `sql` and returns its rows, one a line, with `|` between the columns.
    pub fn psql(&self, sql: &str) -> String {
        run(self.client("psql").args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-c", sql]))
    }

    /// One of PostgreSQL's client programs, such as `pgbench`, set up to reach this server.
    pub fn client(&self, program: &str) -> Command {
        let mut command = Command::new(PROGRAMS.join(program));
        command.env_clear().env("PGHOST", "127.0.0.1").env("PGPORT", self.port.to_string());
        command.envs([("PGUSER", USER), ("PGPASSWORD", PASSWORD), ("PGDATABASE", "postgres")]);
        command
    }

    /// What the server has logged.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    fn stopping(&self, mode: &str) -> Command {
        let mut command = self.folder.command("pg_ctl");
        command.args(["stop", "-D", "data", "-m", mode, "-w"]);
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // It may be down already.
        _ = self.stopping("immediate").output();
    }
}

/// A loopback port that nobody else is given while the socket lives.
pub(super) fn reserve_port() -> (TcpSocket, u16) {
    let reservation = TcpSocket::new_v4().expect("a socket");
    reservation.set_reuseaddr(true).expect("a socket option");
    reservation.bind((Ipv4Addr::LOCALHOST, 0).into()).expect("a free port");
    let port = reservation.local_addr().expect("a bound socket").port();
    (reservation, port)
}

pub(super) fn url_at(port: u16) -> String {
    format!("postgres://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres")
}

/// A temporary folder and the account that owns it, which is never root: PostgreSQL refuses that.
pub(super) struct Folder {
    folder: TempDir,
    owner: (u32, u32),
}

impl Folder {
    pub(super) fn new() -> Self {
        let folder = TempDir::with_prefix("bingo-postgres-").expect("a temporary folder");
        let made = folder.path().metadata().expect("the folder is there");
        let owner = match made.uid() {
            0 => {
                account("postgres").or_else(|| account("nobody")).expect("an account besides root")
            }
            uid => (uid, made.gid()),
        };
        chown(&folder, Some(owner.0), Some(owner.1)).expect("the folder changes hands");
        Self { folder, owner }
    }

    fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The file is private, as a server's key must be.
    pub(super) fn write(&self, name: &str, text: &str) {
        let file = tempfile::NamedTempFile::new_in(self.path()).expect("a temporary file");
        fs::write(&file, text).expect("the file is written");
        chown(&file, Some(self.owner.0), Some(self.owner.1)).expect("the file changes hands");
        file.persist(self.path().join(name)).expect("the file gets its name");
    }

    /// One of PostgreSQL's programs, or one at an absolute path.
    pub(super) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(PROGRAMS.join(program));
        command.env_clear().current_dir(self.path()).stdin(Stdio::null());
        command.uid(self.owner.0).gid(self.owner.1);
        command
    }
}

fn account(name: &str) -> Option<(u32, u32)> {
    let id = |flag| {
        let output = Command::new("id").args([flag, name]).output().ok()?;
        String::from_utf8_lossy(&output.stdout).trim().parse().ok()
    };
    id("-u").zip(id("-g"))
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}
