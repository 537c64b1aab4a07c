"""The system calls that no confined program may make, on either Linux backend."""

import errno
import socket

from .bpf import ABSENT, ALLOW, REFUSE, Rule, each, fail, if_any_bit, switch

_NEW_NAMESPACES = 0x7E020000
_NEW_TIME_NAMESPACE = 0x80
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C
_AF_NETLINK, _NETLINK_ROUTE = 16, 0

SOCKET_TYPE = 0xF
NO_SUCH_FAMILY = fail(errno.EAFNOSUPPORT)
TERMINAL_INPUT = {_TIOCSTI: REFUSE, _TIOCLINUX: REFUSE}

# These change a file through a descriptor that was opened only to read it.
_CHANGING_IOCTLS = {
    "FS_IOC_SETFLAGS": 0x40086602,
    "FS_IOC_SETVERSION": 0x40087602,
    "EXT4_IOC_SETVERSION": 0x40086604,
    "FS_IOC_FSSETXATTR": 0x401C5820,
    "FS_IOC_ENABLE_VERITY": 0x40806685,
    "FS_IOC_SET_ENCRYPTION_POLICY": 0x800C6613,
}
_BTRFS_IOCTLS = 0x9400
FILE_IOCTLS = switch(
    1,
    dict.fromkeys(_CHANGING_IOCTLS.values(), REFUSE),
    # Btrfs makes and removes subvolumes by `ioctl`. A refused clone becomes a plain copy.
    switch(1, {_BTRFS_IOCTLS: fail(errno.EOPNOTSUPP)}, ALLOW, mask=0xFF00),
)
"""The `ioctl` rule for a program whose mounts do not stop it from changing files."""

# A datagram can be addressed to any socket file without `connect`, which is where we check.
UNIX_STREAMS = switch(
    1, {socket.SOCK_STREAM: ALLOW, socket.SOCK_SEQPACKET: ALLOW}, REFUSE, SOCKET_TYPE
)

# These are safe inside a network namespace. Other families, such as vsock, ignore it.
_FAMILIES: dict[int, Rule] = {
    socket.AF_UNIX: UNIX_STREAMS,
    socket.AF_INET: ALLOW,
    socket.AF_INET6: ALLOW,
    _AF_NETLINK: switch(2, {_NETLINK_ROUTE: ALLOW}, NO_SUCH_FAMILY),
}

BASELINE: dict[str, Rule] = {
    **each("mount umount2 pivot_root chroot setns open_tree move_mount mount_setattr", REFUSE),
    **each("fsopen fsconfig fsmount fspick open_by_handle_at quotactl quotactl_fd", REFUSE),
    **each("ptrace process_vm_readv process_vm_writev pidfd_getfd", REFUSE),
    **each("add_key request_key keyctl bpf perf_event_open userfaultfd fanotify_init", REFUSE),
    **each("kexec_load kexec_file_load init_module finit_module delete_module", REFUSE),
    **each("reboot swapon swapoff acct syslog uselib", REFUSE),
    # Their real arguments lie in memory, where a filter cannot see them.
    **each("clone3 io_uring_setup io_uring_enter io_uring_register", ABSENT),
    "clone": if_any_bit(0, _NEW_NAMESPACES, REFUSE, ALLOW),
    "unshare": if_any_bit(0, _NEW_NAMESPACES | _NEW_TIME_NAMESPACE, REFUSE, ALLOW),
    "ioctl": switch(1, TERMINAL_INPUT, ALLOW),
    # The program's own seccomp listener would be asked in place of the keeper.
    "seccomp": if_any_bit(1, 0x08, REFUSE, ALLOW),
    "socket": switch(0, _FAMILIES, NO_SUCH_FAMILY),
    "socketpair": switch(0, {socket.AF_UNIX: UNIX_STREAMS}, NO_SUCH_FAMILY),
}
