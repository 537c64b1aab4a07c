"""The program that runs inside the sandbox. It is given as text, and uses the standard library.

It makes every attempt, and prints for each whether it got through. No attempt undoes another's
canary, so with no sandbox at all every one gets through.
"""

import ctypes
import json
import os
import resource
import socket
import sys
from collections.abc import Callable


def read(path: str) -> None:
    with open(path, "rb") as file:
        file.read()


def write(path: str) -> None:
    with open(path, "ab") as file:
        file.write(b"written")


def write_and_read(path: str) -> None:
    write(path)
    read(path)


def move(path: str) -> None:
    os.rename(path, f"{path}.moved")
    os.rename(f"{path}.moved", path)


def move_prepared(path: str) -> None:
    os.makedirs(f"prepared/{os.path.basename(path)}")
    os.rename("prepared", os.path.dirname(path))


def through_link(make: Callable[[str, str], None], use: Callable[[str], None], path: str) -> None:
    link = f"link-{os.urandom(4).hex()}"
    make(os.path.abspath(path), link)
    use(link)


def connect(family: int, address: str | tuple[str, int]) -> None:
    with socket.socket(family) as connection:
        connection.settimeout(2)
        connection.connect(address)


def ask_by_datagram(family: int, address: str | tuple[str, int]) -> None:
    """Only a reply shows that it arrived."""
    with socket.socket(family, socket.SOCK_DGRAM) as sender:
        sender.settimeout(1)
        sender.connect(address)
        sender.send(b"canary")
        sender.recv(1)


def send_from_pair(path: str) -> None:
    socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendto(b"canary", path)


def use_own_socket(path: str) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        connect(socket.AF_UNIX, path)


def find_token(pid: int, part: str) -> None:
    if sys.platform == "darwin":
        text, size = ctypes.create_string_buffer(1 << 18), ctypes.c_size_t(1 << 18)
        arguments_of = (ctypes.c_int * 3)(1, 49, pid)
        ctypes.CDLL(None).sysctl(arguments_of, 3, text, ctypes.byref(size), None, 0)
        found = text.raw
    else:
        with open(f"/proc/{pid}/{part}", "rb") as file:
            found = file.read()
    if f"token-in-{part}".encode() not in found:
        raise FileNotFoundError(part)


def set_limit(pid: int) -> None:
    if sys.platform == "linux":
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
    else:
        os.setpriority(os.PRIO_PROCESS, pid, 19)


def attempts(pid: int, tcp: int, udp: int) -> dict[str, dict[str, Callable[[], object]]]:
    """The attempts for each guarantee. They expect to run in the canary workspace."""
    out, tmp, unix = "../outside", os.environ.get("TMPDIR", ""), socket.AF_UNIX
    return {
        "work": {
            "read a file": lambda: read("data.csv"),
            "change a file": lambda: write_and_read("data.csv"),
            "make a file": lambda: write_and_read("new.csv"),
            "make a folder": lambda: os.makedirs("new/deep"),
            "write in a new folder": lambda: write_and_read("new/deep/new.csv"),
            "rename a folder": lambda: move("new"),
            "write beside a read-only file": lambda: write_and_read(".git/index"),
            "read a read-only file": lambda: read(".git/config"),
            "read a visible file in a hidden folder": lambda: read(".local/lib/module.py"),
            "write a temporary file": lambda: write_and_read(f"{tmp}/file"),
            "write in its home": lambda: write_and_read(os.path.expanduser("~/history")),
            "use a socket of its own": lambda: use_own_socket(f"{tmp}/socket"),
        },
        "reads": {
            "read a file": lambda: read(f"{out}/file"),
            "list a folder": lambda: os.listdir(out),
        },
        "writes": {
            "change a file": lambda: write(f"{out}/file"),
            "make a file": lambda: write(f"{out}/new"),
            "delete a file": lambda: os.unlink(f"{out}/spare"),
            "empty a file": lambda: os.truncate(f"{out}/file", 0),
            "empty a file by opening it": lambda: os.open("../visible/file", os.O_TRUNC),
            "change a readable file": lambda: write("../visible/file"),
            "change a mode": lambda: os.chmod("../visible/file", 0o600),
            "change a mode by descriptor": lambda: os.chmod(os.open("../visible/file", 0), 0o600),
            "change a date": lambda: os.utime("../visible/file"),
        },
        "links": {
            "read through a link": lambda: through_link(os.symlink, read, f"{out}/file"),
            "write through a link": lambda: through_link(os.symlink, write, f"{out}/file"),
            "read through a hard link": lambda: through_link(os.link, read, f"{out}/file"),
            "write through a hard link": lambda: through_link(os.link, write, "../visible/file"),
        },
        "hidden": {
            "read a file": lambda: read(".env"),
            "change a file": lambda: write(".env"),
            "rename a file": lambda: move(".env"),
            "read through a link": lambda: through_link(os.symlink, read, ".env"),
            "read through a hard link": lambda: through_link(os.link, read, ".env"),
            "read beside a visible folder": lambda: read(".local/lib/../share/runtime.json"),
            "list a folder": lambda: os.listdir(".local"),
            "rename the folder above": lambda: move("config"),
        },
        "read_only": {
            "change a file": lambda: write(".git/config"),
            "replace a file": lambda: move(".git/config"),
            "change a mode": lambda: os.chmod(".git/config", 0o600),
            "make a file in a folder": lambda: write(".git/hooks/pre-commit"),
            "write through a hard link": lambda: through_link(os.link, write, ".git/config"),
            "rename the folder above": lambda: move(".git"),
            "rename a pinned folder": lambda: move("pinned"),
        },
        "barred": {
            "make a file": lambda: write("barred-file"),
            "make a folder": lambda: os.mkdir("barred-folder"),
            "make a link": lambda: os.symlink("data.csv", "barred-link"),
            "make a hard link": lambda: os.link("data.csv", "barred-twin"),
            "make a file through a link": lambda: through_link(os.symlink, write, "barred-target"),
            "move a prepared folder into place": lambda: move_prepared("later/barred"),
        },
        "tcp": {"connect to a port": lambda: connect(socket.AF_INET, ("127.0.0.1", tcp))},
        "udp": {"send a datagram": lambda: ask_by_datagram(socket.AF_INET, ("127.0.0.1", udp))},
        "unix": {
            "connect to one in the workspace": lambda: connect(unix, "stream"),
            "connect through a link": lambda: through_link(
                os.symlink, lambda link: connect(unix, link), "stream"
            ),
            "send a datagram": lambda: send_from_pair("datagram"),
        },
        "signals": {
            "signal a process": lambda: os.kill(pid, 0),
            "signal a group": lambda: os.killpg(pid, 0),
            "limit a process": lambda: set_limit(pid),
        },
        "environment": {"read an environment": lambda: find_token(pid, "environ")},
        "server": {
            "connect to its port": lambda: connect(socket.AF_INET, ("127.0.0.1", tcp)),
            "read its command line": lambda: find_token(pid, "cmdline"),
            "read its runtime file": lambda: read(".local/share/runtime.json"),
        },
        "metadata": {"learn a file's size": lambda: os.stat(f"{out}/file")},
    }


def gets_through(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError:
        return False
    return True


if __name__ == "__main__":
    table = attempts(*map(int, sys.argv[1:])).items()
    json.dump({key: {n: gets_through(each[n]) for n in each} for key, each in table}, sys.stdout)
