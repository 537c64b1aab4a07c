"""Turn a process of root's into an ordinary user's, in a copy of the checkout.

The checkout, root's Python and root's settings may all lie where nobody else can enter. So what
the tests need is read as root, and written into the user's home after root has been given up. No
permission changes, and root never writes to, or runs from, a folder of that user's.
"""

from __future__ import annotations

import ast
import configparser
import hashlib
import os
import pwd
import re
import shutil
import subprocess
import sys
from pathlib import Path

NAME = "nbgate-test"

_CAN_MAKE_VENV = "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))"
_RC_FILES = (".condarc", ".mambarc", ".npmrc")
_WORD = re.compile(r"""[^\s="']+""")
_INSTALL_VARIABLE = re.compile(r"PIP_.*|(CONDA|MAMBA)RC|.*(CERT|CA_BUNDLE|CAINFO|SSL_VERIFY).*")
_ROOTS_OWN_VARIABLE = re.compile(r"XDG_.*|SUDO_.*|.*_CACHE_DIR|PIP_CONFIG_FILE|VIRTUAL_ENV")


def account() -> pwd.struct_passwd:
    """The user that runs the tests. It is made on first use, with no password."""
    try:
        return pwd.getpwnam(NAME)
    except KeyError:
        useradd = shutil.which("useradd") or shutil.which("useradd", path="/usr/sbin:/sbin")
        if not useradd or subprocess.call([useradd, "--create-home", "--user-group", NAME]):
            sys.exit(f"Could not add the user {NAME}. Add it, with a home folder, and retry.")
        return pwd.getpwnam(NAME)


def python_for(user: pwd.struct_passwd) -> str | None:
    """A Python that the user can run and make a virtual environment with."""
    ids = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    for python in ("/usr/bin/python3", os.path.realpath(sys.executable)):
        command = [python, "-I", "-c", _CAN_MAKE_VENV]
        try:
            if not subprocess.run(command, cwd="/", capture_output=True, **ids).returncode:
                return python
        except OSError:
            continue
    return None


def become(user: pwd.struct_passwd, checkout: Path, pip_config: str) -> None:
    """Give up root for good, and enter the user's copy of the checkout.

    `pip_config` is what `pip config list` prints for root. `os.environ` is rewritten for the user.
    """
    sources = {name: _File(checkout / name) for name in _files_of(checkout)}
    settings = _pip_settings(pip_config)
    variables = {k: v for k, v in os.environ.items() if not _ROOTS_OWN_VARIABLE.fullmatch(k)}
    for_installs = {k: v for k, v in variables.items() if _INSTALL_VARIABLE.fullmatch(k)}
    home = Path(user.pw_dir)
    rc_files = {n: rc.read_text() for n in _RC_FILES if (rc := Path.home() / n).is_file()}
    values = [*settings.values(), *for_installs.values(), *rc_files.values()]
    private = _PrivateFiles(values, home / ".config/from-root")
    # Unlike conda and mamba, micromamba is one file.
    micromamba = _File(Path(found)) if (found := shutil.which("micromamba")) else None

    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)

    home.chmod(0o700)  # The settings can hold a login.
    _write_pip_config({key: private.swap(value) for key, value in settings.items()}, home)
    for name, text in rc_files.items():
        (home / name).write_text(private.swap(text))
    path = [str(home / ".local/bin"), *filter(_is_readable, os.get_exec_path())]
    os.environ.clear()
    os.environ.update({k: v for k, v in variables.items() if not _is_closed_path(v)})
    os.environ.update({k: v for k in for_installs if (v := private.swap(for_installs[k]))})
    os.environ.update(HOME=str(home), USER=user.pw_name, LOGNAME=user.pw_name, PATH=":".join(path))
    if micromamba and not shutil.which("micromamba"):
        micromamba.write(home / ".local/bin/micromamba")
    # One copy for each checkout, so that its .venv serves the next run too.
    copy = home / f"{checkout.name}-{hashlib.sha256(bytes(checkout)).hexdigest()[:8]}"
    _mirror(sources, copy)
    os.chdir(copy)
    os.environ["PWD"] = str(copy)


class _File:
    """A file held in memory, to be written out by another user."""

    def __init__(self, path: Path) -> None:
        self._content, self._mode = path.read_bytes(), path.stat().st_mode & 0o777

    def write(self, path: Path) -> None:
        """A file that is up to date keeps its date, and with that its bytecode."""
        if not path.is_file() or path.read_bytes() != self._content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self._content)
        path.chmod(self._mode | 0o600)


class _PrivateFiles:
    """The files that root's install settings name, such as certificates and constraints."""

    def __init__(self, values: list[str], folder: Path) -> None:
        paths = {word.removeprefix("file://") for value in values for word in _WORD.findall(value)}
        self._files = {p: _File(Path(p)) for p in paths if os.path.isabs(p) and os.path.isfile(p)}
        self._folder = folder

    def swap(self, value: str) -> str:
        """The setting with a copy for each file that the user cannot read, and no closed folder."""
        return _WORD.sub(lambda word: self._swap_word(word[0]), value).strip(" ")

    def _swap_word(self, word: str) -> str:
        if not _is_closed_path(word):
            return word
        if (path := word.removeprefix("file://")) not in self._files:
            return ""
        copy = self._folder / path.lstrip("/")
        self._files[path].write(copy)
        return str(copy)


def _is_readable(path: str) -> bool:
    return os.access(path, os.R_OK)


def _is_closed_path(value: str) -> bool:
    """Whether it is a path, or a file URL, that this process is not allowed to read."""
    path = value.removeprefix("file://")
    if not os.path.isabs(path):
        return False
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return not _is_readable(path)


def _pip_settings(listed: str) -> dict[str, str]:
    """Those from pip's files, by `section.name`. The rest travel in the environment."""
    pairs = (line.split("=", 1) for line in listed.splitlines() if "=" in line)
    return {
        key: ast.literal_eval(value)
        for key, value in pairs
        if not key.startswith(":env:") and not key.endswith(".cache-dir")
    }


def _write_pip_config(settings: dict[str, str], home: Path) -> None:
    config = configparser.RawConfigParser()
    for key, value in settings.items():
        section, _, name = key.partition(".")
        if value.strip():
            config.read_dict({section: {name: value}})
    file = home / ".config/pip/pip.conf"
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w") as output:
        config.write(output)


def _files_of(checkout: Path) -> set[str]:
    """Committed or not, but none that git ignores."""
    # The checkout may belong to someone other than root, who is running its scripts already.
    git = ["git", "-c", f"safe.directory={checkout}", "ls-files", "-zco", "--exclude-standard"]
    names = os.fsdecode(subprocess.check_output(git, cwd=checkout)).split("\0")
    return {name for name in names if (checkout / name).is_file()}


def _mirror(sources: dict[str, _File], copy: Path) -> None:
    # The tests of packaging ask git which files belong to the project.
    subprocess.run(["git", "init", "--quiet", copy], cwd="/", check=True)
    for name in _files_of(copy) - sources.keys():
        (copy / name).unlink()
    for name, file in sources.items():
        file.write(copy / name)
