"""The Linux system calls that Python has no function for."""

import contextlib
import ctypes
import functools
import os
import struct
import sys
from collections.abc import Iterator

ARM = os.uname().machine in ("aarch64", "arm64")

# Each call's number on x86_64 and on aarch64, which lacks the older forms.
_TABLE = """
    open 2 -  creat 85 -  openat 257 56  mkdir 83 -  mkdirat 258 34  mknod 133 -  mknodat 259 33
    unlink 87 -  rmdir 84 -  unlinkat 263 35  rename 82 -  renameat 264 38  renameat2 316 276
    link 86 -  linkat 265 37  symlink 88 -  symlinkat 266 36  truncate 76 45
    chmod 90 -  fchmod 91 52  fchmodat 268 53  chown 92 -  lchown 94 -  fchown 93 55
    fchownat 260 54  utime 132 -  utimes 235 -  futimesat 261 -  utimensat 280 88
    setxattr 188 5  lsetxattr 189 6  fsetxattr 190 7
    removexattr 197 14  lremovexattr 198 15  fremovexattr 199 16
    write 1 64  pwrite64 18 68  writev 20 66  pwritev 296 70  pwritev2 328 287  ftruncate 77 46
    fallocate 285 47  sendfile 40 71  splice 275 76  copy_file_range 326 285  mmap 9 222
    dup 32 23  dup2 33 -  dup3 292 24  close 3 57  flock 73 32
    ioctl 16 29  fcntl 72 25  socket 41 198  socketpair 53 199  connect 42 203
    bind 49 200  sendto 44 206  sendmsg 46 211  sendmmsg 307 269
    kill 62 129  tkill 200 130  tgkill 234 131  rt_sigqueueinfo 129 138  rt_tgsigqueueinfo 297 240
    prlimit64 302 261  setpriority 141 140  ioprio_set 251 30  sched_setaffinity 203 122
    sched_setparam 142 118  sched_setscheduler 144 119  sched_setattr 314 274
    migrate_pages 256 238  move_pages 279 239
    shmget 29 194  shmat 30 196  shmctl 31 195  semget 64 190  semop 65 193  semctl 66 191
    semtimedop 220 192  msgget 68 186  msgsnd 69 189  msgrcv 70 188  msgctl 71 187
    mq_open 240 180  mq_unlink 241 181
    stat 4 -  lstat 6 -  newfstatat 262 79  access 21 -  faccessat 269 48
    getdents 78 -  getdents64 217 61  execve 59 221  execveat 322 281
    clone 56 220  unshare 272 97  setns 308 268  mount 165 40  umount2 166 39  pivot_root 155 41
    chroot 161 51  ptrace 101 117  process_vm_readv 310 270  process_vm_writev 311 271
    add_key 248 217  request_key 249 218  keyctl 250 219  bpf 321 280  perf_event_open 298 241
    userfaultfd 323 282  open_by_handle_at 304 265  fanotify_init 300 262  syslog 103 116
    kexec_load 246 104  kexec_file_load 320 294  init_module 175 105  finit_module 313 273
    delete_module 176 106  reboot 169 142  swapon 167 224  swapoff 168 225  acct 163 89
    quotactl 179 60  uselib 134 -  prctl 157 167  capset 126 91  seccomp 317 277
    inotify_init1 294 26  inotify_add_watch 254 27  inotify_rm_watch 255 28
    capget 125 90  memfd_create 319 279  statx 332 291  pidfd_open 434 434  faccessat2 439 439
    io_uring_setup 425 425  io_uring_enter 426 426  io_uring_register 427 427
    open_tree 428 428  move_mount 429 429  fsopen 430 430  fsconfig 431 431  fsmount 432 432
    fspick 433 433  pidfd_send_signal 424 424  clone3 435 435  openat2 437 437  pidfd_getfd 438 438
    mount_setattr 442 442  quotactl_fd 443 443  landlock_create_ruleset 444 444
    landlock_add_rule 445 445  landlock_restrict_self 446 446  fchmodat2 452 452
""".split()  # noqa: SIM905
NUMBERS = {
    name: int(number)
    for name, number in zip(_TABLE[::3], _TABLE[2 if ARM else 1 :: 3], strict=True)
    if number != "-"
}

AT_FDCWD = -100
AT_EMPTY_PATH = 0x1000

FLOCK = struct.Struct("hhqqi4x")
"""A record lock: its type, whence, start, length and pid."""
OFD_GETLK, OFD_SETLK, OFD_SETLKW = 36, 37, 38
"""The `fcntl` commands for locks that belong to a descriptor, and not to a process."""

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_RESOLVE_NO_SYMLINKS = 0x04
_STATX_MOUNT = 0x1000
_CAPABILITIES = struct.pack("Ii", 0x20080522, 0)
_CAP_SYS_PTRACE = 1 << 19

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = _libc.syscall(ctypes.c_long(NUMBERS[name]), *words)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def is_supported() -> bool:
    known = ARM or os.uname().machine == "x86_64"
    return sys.platform == "linux" and known and sys.maxsize > 2**32


def open_exactly(path: str, flags: int = 0, mode: int = 0, at: int = AT_FDCWD) -> int:
    """Open a resolved path, by default with `O_PATH`. Any symlink in it gives `ELOOP`."""
    how = struct.pack("QQQ", (flags or os.O_PATH) | os.O_CLOEXEC, mode, _RESOLVE_NO_SYMLINKS)
    return call("openat2", at, os.fsencode(path), how, len(how))


def mount_of(at: int, path: str = "") -> int:
    """The id of the mount that a file is reached through."""
    answer = ctypes.create_string_buffer(256)
    call("statx", at, os.fsencode(path), AT_EMPTY_PATH, _STATX_MOUNT, answer)
    return int(struct.unpack_from("=144xQ", answer)[0])


def write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]


@functools.cache
def proc() -> int:
    """A descriptor for /proc as first seen, which stays usable from another mount namespace."""
    return os.open("/proc", os.O_PATH)


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent dies, so that none can slip away."""
    if is_supported():
        call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def signal_when_parent_dies(number: int) -> None:
    if is_supported():
        call("prctl", _PR_SET_PDEATHSIG, number, 0, 0, 0)


def forbid_new_privileges() -> None:
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def drop_capabilities() -> None:
    """Drop all capabilities for good: with no_new_privs, not even root's `exec` restores them."""
    forbid_new_privileges()
    call("capset", _CAPABILITIES, bytes(24))


def without_power() -> contextlib.AbstractContextManager[None]:
    """Within the block, this thread's only effective capability is CAP_SYS_PTRACE."""
    return _using(_CAP_SYS_PTRACE)


def with_power() -> contextlib.AbstractContextManager[None]:
    """Within the block, all of this thread's permitted capabilities are effective."""
    return _using(-1)


def set_power_aside(but: int = 0) -> bytes:
    """Clear the effective capabilities outside the mask `but`. Returns the previous sets."""
    held = ctypes.create_string_buffer(24)
    call("capget", _CAPABILITIES, held)
    _, low, _, _, high, _ = struct.unpack("6I", held)
    call("capset", _CAPABILITIES, struct.pack("6I", low & but, low, 0, high & but >> 32, high, 0))
    return held.raw


@contextlib.contextmanager
def _using(capabilities: int) -> Iterator[None]:
    held = set_power_aside(but=capabilities)
    try:
        yield
    finally:
        call("capset", _CAPABILITIES, held)
