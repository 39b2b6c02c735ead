//! The seccomp filter: which calls go to the supervisor, and which fail at once.

use std::io;

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W,
    c_long, sock_filter,
};

/// Calls that have one number on every architecture, and no name in `libc` on some.
pub(super) const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
/// Later calls are unknown here, and the first of them changes a file's attributes.
const LAST_KNOWN: u32 = 468;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const NOTIFY: u32 = libc::SECCOMP_RET_USER_NOTIF;
const FORBID: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
/// Programs then fall back on an older call.
const ABSENT: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
const UNSUPPORTED: u32 = libc::SECCOMP_RET_ERRNO | libc::EOPNOTSUPP as u32;

const WRITING: u32 = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;

const SUPERVISED: &[c_long] = &[
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_unlinkat,
    libc::SYS_renameat2,
    libc::SYS_linkat,
    libc::SYS_symlinkat,
    libc::SYS_truncate,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    RENAMEAT,
    libc::SYS_connect,
    libc::SYS_listen,
    libc::SYS_setsid,
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];
pub(super) const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// The first argument is a process, or 0 for the caller.
const ON_A_PROCESS: &[c_long] = &[
    libc::SYS_prlimit64,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setattr,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
];

/// They would go round the supervisor, or reach what all of a user's processes share.
const MISSING: &[c_long] = &[
    libc::SYS_io_uring_setup,
    libc::SYS_openat2,
    libc::SYS_pidfd_send_signal,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_syslog,
];

const EXTENDED_ATTRIBUTES: &[c_long] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    REMOVEXATTRAT,
];

/// `FIOSETOWN` and `SIOCSPGRP` aim a signal, and `TIOCSTI` types. `FS_IOC_SETFLAGS`,
/// `FS_IOC_FSSETXATTR` and `FS_IOC_ENABLE_VERITY` change a file that is open only for reading.
const FORBIDDEN_IOCTLS: &[u32] = &[0x8901, 0x8902, 0x5412, 0x4008_6602, 0x401C_5820, 0x4080_6685];
const F_SETOWN_EX: u32 = 15;

pub(super) fn program() -> io::Result<Vec<sock_filter>> {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => 0xC000_003E,
        "aarch64" => 0xC000_00B7,
        _ => return Err(io::ErrorKind::Unsupported.into()),
    };
    let mut program = vec![load(4), jump(BPF_JEQ, architecture, 1, 0), give(ABSENT), load(0)];
    program.extend([jump(BPF_JGT, LAST_KNOWN, 0, 1), give(ABSENT)]);
    let mut on = |calls: &[c_long], steps: &[sock_filter]| {
        for &call in calls {
            program.extend(when(call as u32, steps));
        }
    };

    on(&[libc::SYS_openat], &if_flag(2, WRITING, NOTIFY));
    #[cfg(target_arch = "x86_64")]
    {
        on(&[libc::SYS_open], &if_flag(1, WRITING, NOTIFY));
        on(
            &[
                libc::SYS_creat,
                libc::SYS_mkdir,
                libc::SYS_rmdir,
                libc::SYS_unlink,
                libc::SYS_rename,
                libc::SYS_link,
                libc::SYS_symlink,
                libc::SYS_chmod,
                libc::SYS_chown,
                libc::SYS_lchown,
                libc::SYS_mknod,
            ],
            &[give(NOTIFY)],
        );
        on(&[libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat], &[give(ABSENT)]);
    }
    on(SUPERVISED, &[give(NOTIFY)]);
    on(ON_A_PROCESS, &if_flag(0, u32::MAX, NOTIFY));
    on(MISSING, &[give(ABSENT)]);
    on(EXTENDED_ATTRIBUTES, &[give(UNSUPPORTED)]);
    on(&[libc::SYS_setpriority, libc::SYS_ioprio_set], &[give(NOTIFY)]);
    // TCP Fast Open connects without `connect`.
    on(
        &[libc::SYS_sendto, libc::SYS_sendmmsg],
        &if_flag(3, libc::MSG_FASTOPEN as u32, UNSUPPORTED),
    );
    on(&[libc::SYS_sendmsg], &if_flag(2, libc::MSG_FASTOPEN as u32, UNSUPPORTED));
    on(&[libc::SYS_ioctl], &by_value(1, FORBIDDEN_IOCTLS, FORBID, &[give(ALLOW)]));
    let other_commands = by_value(1, &[F_SETOWN_EX], FORBID, &[give(ALLOW)]);
    on(&[libc::SYS_fcntl], &by_value(1, &[libc::F_SETOWN as u32], NOTIFY, &other_commands));
    on(&[libc::SYS_socket], &sockets());
    on(&[libc::SYS_socketpair], &of_type(&[libc::SOCK_STREAM, libc::SOCK_SEQPACKET]));
    program.push(give(ALLOW));
    Ok(program)
}

/// TCP, Unix streams, and the list of interfaces. A datagram could be sent anywhere with no
/// `connect`.
fn sockets() -> Vec<sock_filter> {
    let stream = of_type(&[libc::SOCK_STREAM]);
    let tcp = [
        vec![argument(2)],
        when(0, &stream),
        when(libc::IPPROTO_TCP as u32, &stream),
        vec![give(FORBID)],
    ]
    .concat();
    let routes = by_value(2, &[libc::NETLINK_ROUTE as u32], ALLOW, &[give(FORBID)]);
    let families = [
        (libc::AF_UNIX, &stream),
        (libc::AF_INET, &tcp),
        (libc::AF_INET6, &tcp),
        (libc::AF_NETLINK, &routes),
    ];
    let cases = families.into_iter().flat_map(|(family, steps)| when(family as u32, steps));
    [argument(0)].into_iter().chain(cases).chain([give(FORBID)]).collect()
}

fn of_type(allowed: &[i32]) -> Vec<sock_filter> {
    let without_flags = step(BPF_ALU | BPF_AND | BPF_K, 0xF);
    let cases = allowed.iter().flat_map(|&kind| when(kind as u32, &[give(ALLOW)]));
    [argument(1), without_flags].into_iter().chain(cases).chain([give(FORBID)]).collect()
}

fn if_flag(index: u32, flags: u32, action: u32) -> [sock_filter; 4] {
    [argument(index), jump(BPF_JSET, flags, 0, 1), give(action), give(ALLOW)]
}

fn by_value(
    index: u32,
    values: &[u32],
    action: u32,
    otherwise: &[sock_filter],
) -> Vec<sock_filter> {
    let cases = values.iter().flat_map(|&value| when(value, &[give(action)]));
    [argument(index)].into_iter().chain(cases).chain(otherwise.iter().copied()).collect()
}

/// Runs `steps`, which must end the program, if the value last loaded is `value`.
fn when(value: u32, steps: &[sock_filter]) -> Vec<sock_filter> {
    [&[jump(BPF_JEQ, value, 0, steps.len() as u8)], steps].concat()
}

/// Loads the low 32 bits of an argument. The kernel reads no more of the arguments tested here.
fn argument(index: u32) -> sock_filter {
    load(16 + 8 * index)
}

/// From `seccomp_data`.
fn load(offset: u32) -> sock_filter {
    step(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn give(action: u32) -> sock_filter {
    step(BPF_RET | BPF_K, action)
}

fn jump(test: u32, value: u32, skipped_if_so: u8, skipped_if_not: u8) -> sock_filter {
    sock_filter { jt: skipped_if_so, jf: skipped_if_not, ..step(BPF_JMP | test | BPF_K, value) }
}

fn step(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
