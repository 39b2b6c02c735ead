//! A PgBouncer in front of a server, on its default settings but for the mode.

use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Stdio};
use std::time::Duration;
use std::{env, thread};

use super::Postgres;
use super::server::{Folder, PASSWORD, USER, reserve_port, url_at};

/// Dropping it stops it.
pub struct Pooler {
    process: Child,
    port: u16,
    _folder: Folder,
}

impl Pooler {
    /// `mode` is its `pool_mode`: `session`, `transaction` or `statement`.
    pub fn to(server: &Postgres, mode: &str) -> Self {
        let program = env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .chain(["/usr/sbin".into()])
            .find_map(|folder| folder.join("pgbouncer").canonicalize().ok())
            .expect("no pgbouncer in PATH or /usr/sbin; install PgBouncer");
        let (_reservation, port) = reserve_port();
        let folder = Folder::new();
        folder.write("users", &format!("\"{USER}\" \"{PASSWORD}\"\n"));
        let config = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_file = users\npool_mode = {mode}\n",
            server.port()
        );
        folder.write("config", &config);
        let process = folder.command(program).arg("config").stderr(Stdio::null()).spawn();
        let mut process = process.expect("pgbouncer starts");
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            assert!(matches!(process.try_wait(), Ok(None)), "pgbouncer ended at its start");
            thread::sleep(Duration::from_millis(10));
        }
        Self { process, port, _folder: folder }
    }

    pub fn url(&self) -> String {
        url_at(self.port)
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
