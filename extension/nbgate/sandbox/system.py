"""The parts of the system that every program may read.

Settings are listed one by one, because `/etc` also holds secrets that root's programs could read.
"""

import functools
import glob
import os
import sys
from dataclasses import dataclass

_LINUX = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store
    /etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d
    /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/host.conf /etc/gai.conf
    /etc/protocols /etc/services /etc/localtime /etc/timezone /etc/locale.alias /etc/mime.types
    /etc/os-release /etc/lsb-release /etc/debian_version /etc/redhat-release /etc/magic
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates /etc/crypto-policies
    /etc/pki/ca-trust /etc/pki/tls/cert.pem /etc/pki/tls/openssl.cnf /etc/pki/tls/certs/ca-bundle*
    /etc/fonts /var/cache/fontconfig /etc/terminfo /etc/gitconfig /etc/matplotlibrc /etc/papersize
    /etc/python3* /etc/perl /etc/R /etc/java* /etc/texmf /var/lib/texmf /etc/ImageMagick-*
    /sys/devices/system/cpu /sys/devices/system/node /sys/fs/cgroup /sys/kernel/mm
"""
_MACOS = """
    /usr /bin /sbin /System/Library /System/Cryptexes /Library/Apple /Library/Developer
    /Library/Fonts /Library/Frameworks /Applications/Xcode.app /private/var/select
    /opt/homebrew/bin /opt/homebrew/lib /opt/homebrew/opt /opt/homebrew/Cellar /opt/homebrew/share
    /private/etc/passwd /private/etc/group /private/etc/hosts /private/etc/localtime
    /private/etc/ssl/cert.pem /private/etc/ssl/openssl.cnf /private/var/db/timezone
"""
# Hidden even when a folder above them is made readable.
_SECRETS = """
    /etc/shadow* /etc/gshadow* /etc/sudoers* /etc/ssh/ssh_host_*_key /etc/ssl/private
    /etc/pki/tls/private /etc/krb5.keytab /etc/jupyter /usr/etc/jupyter /usr/local/etc/jupyter
"""
_GPU_FOLDERS = """
    /sys/bus/pci /sys/class /sys/dev /sys/devices /sys/module /etc/OpenCL /etc/vulkan /opt/rocm*
"""
_GPU_DEVICES = "/dev/nvidia* /dev/dri /dev/kfd /dev/dxg /dev/accel"


@dataclass(frozen=True)
class System:
    """The system paths that every sandbox shows or hides, and the symlinks among them."""

    readable: tuple[str, ...]
    hidden: tuple[str, ...]
    links: dict[str, str]


@functools.cache
def system(gpu: bool) -> System:
    patterns = _MACOS if sys.platform == "darwin" else _LINUX + (_GPU_FOLDERS if gpu else "")
    paths = _existing(patterns)
    return System(
        readable=tuple(map(os.path.realpath, paths)),
        hidden=tuple(map(os.path.realpath, _existing(_SECRETS))),
        links={path: os.path.realpath(path) for path in paths if os.path.islink(path)},
    )


def gpu_devices() -> list[str]:
    """Not cached: a driver makes some of its devices only when it is first used."""
    return _existing(_GPU_DEVICES)


def _existing(patterns: str) -> list[str]:
    return [path for each in patterns.split() for path in glob.glob(each) if os.path.exists(path)]
