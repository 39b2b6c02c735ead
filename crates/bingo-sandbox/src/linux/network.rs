//! Connections, made for the command. Where its own socket cannot be used, a new one takes its
//! place.

use std::ffi::OsStr;
use std::fs;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr as UnixAddr, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::{Errno, Result, ioctl_fionbio};
use rustix::net::sockopt::socket_peercred;

use super::call::{Call, Reply, errno};
use crate::members::Members;
use crate::profile::{Guard, Refusal};

const CONNECT_LIMIT: Duration = Duration::from_secs(30);

pub(super) fn listen(call: &Call, members: &Members) -> Result<Reply> {
    let target =
        fs::read_link(call.descriptor(call.arguments[0] as i32)).map_err(|_| Errno::BADF)?;
    let inode =
        target.to_str().and_then(|it| it.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok());
    members.listeners.lock().insert(inode.ok_or(Errno::NOTSOCK)?, call.process()?);
    Ok(Reply::Continue)
}

pub(super) fn connect(
    call: &Call,
    members: &Arc<Members>,
    guard: &Arc<dyn Guard>,
) -> Result<Reply> {
    let [descriptor, address, len, ..] = call.arguments;
    let address = call.bytes(address, (len as u32).min(128) as usize)?;
    let (members, guard) = (members.clone(), guard.clone());
    call.reply_later(move |call| {
        let (family, rest) = address.split_first_chunk().ok_or(Errno::INVAL)?;
        let socket = match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_UNIX => unix(call, rest, &members, &*guard)?,
            family => {
                let address = internet(family, rest).ok_or(Errno::AFNOSUPPORT)?;
                judge(address, &members, &*guard)?;
                match call.take(descriptor as i32) {
                    Ok(own) => {
                        return rustix::net::connect(own, &address).map(|()| Reply::Return(0));
                    }
                    Err(_) => tcp(address)?,
                }
            }
        };
        let flags = call.field(&format!("fdinfo/{}", descriptor as i32), "flags:", 8)? as i32;
        ioctl_fionbio(&socket, flags & libc::O_NONBLOCK != 0)?;
        call.give(socket, Some(descriptor as i32), flags & libc::O_CLOEXEC != 0)?;
        Ok(Reply::Return(0))
    })
}

/// Reads what follows the family in a `sockaddr_in` or a `sockaddr_in6`.
fn internet(family: i32, bytes: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = bytes.split_first_chunk()?;
    let ip = match family {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes(*port)))
}

fn judge(address: SocketAddr, members: &Members, guard: &dyn Guard) -> Result<()> {
    let ip = address.ip().to_canonical();
    let mut is_ours = false;
    if ip.is_loopback() || ip.is_unspecified() {
        let listening = listening_on(address.port());
        // A server that is still starting is no reason to ask.
        if listening.is_empty() {
            return Err(Errno::CONNREFUSED);
        }
        is_ours = listening.iter().all(|inode| members.listeners.lock().contains_key(inode));
    }
    let judged = SocketAddr::new(ip, address.port());
    if !is_ours && !guard.may_connect(judged) {
        guard.refused(Refusal::Connect(judged.to_string()));
        return Err(Errno::ACCESS);
    }
    Ok(())
}

fn tcp(address: SocketAddr) -> Result<OwnedFd> {
    let stream = TcpStream::connect_timeout(&address, CONNECT_LIMIT).map_err(errno)?;
    // The options of the command's own socket are lost, and this is the one that programs set.
    stream.set_nodelay(true).map_err(errno)?;
    Ok(stream.into())
}

/// The inodes of the TCP sockets that listen on a port, at any address.
fn listening_on(port: u16) -> Vec<u64> {
    const LISTEN: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(fs::read_to_string);
    let port = format!(":{port:04X}");
    let inode = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
        [_, local, _, LISTEN, _, _, _, _, _, inode, ..] if local.ends_with(&port) => {
            inode.parse().ok()
        }
        _ => None,
    };
    tables.iter().flatten().flat_map(|table| table.lines()).filter_map(inode).collect()
}

fn unix(call: &Call, name: &[u8], members: &Members, guard: &dyn Guard) -> Result<OwnedFd> {
    let first_word = |bytes: &[u8]| {
        PathBuf::from(OsStr::from_bytes(bytes.split(|byte| *byte == 0).next().unwrap_or(bytes)))
    };
    let (path, address) = match name {
        [0, name @ ..] => (first_word(name), UnixAddr::from_abstract_name(name)),
        _ => {
            let place = call.own("cwd").join(first_word(name));
            (first_word(name), place.metadata().and_then(|_| UnixAddr::from_pathname(place)))
        }
    };
    let address = address.map_err(errno)?;
    let refuse = || {
        guard.refused(Refusal::Connect(format!("the socket {}", path.display())));
        Errno::ACCESS
    };
    // The name is checked first, so that a server outside the sandbox is not even connected to.
    // A name can mislead, though, so the process that accepts the connection decides.
    let table = fs::read("/proc/net/unix").map_err(errno)?;
    let listeners = members.listeners.lock().clone();
    let owner = |line: &str| {
        let inode = line.split_whitespace().nth(6)?.parse().ok()?;
        listeners.get(&inode).copied().filter(|_| {
            path.file_name().is_some_and(|name| line.ends_with(&*name.to_string_lossy()))
        })
    };
    let owners = Vec::from_iter(String::from_utf8_lossy(&table).lines().filter_map(owner));
    if owners.is_empty() {
        return Err(refuse());
    }
    let stream = UnixStream::connect_addr(&address).map_err(errno)?;
    if owners.contains(&socket_peercred(&stream)?.pid) { Ok(stream.into()) } else { Err(refuse()) }
}
