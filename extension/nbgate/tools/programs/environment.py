"""The clean environment that a sandboxed program starts with."""

import hashlib
import os
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from nbgate.policy.paths import resolve, within
from nbgate.tools.base import PlanContext
from nbgate.tools.programs.git_identity import git_identity
from nbgate.tools.programs.python_startup import sitecustomize

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")

_FIXED = {
    "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    # Messages stay in English in any locale, since the cause of a failure is looked for in them.
    "LANGUAGE": "en",
    "TERM": "dumb",
    # Or bash would look its user up at every start, which takes two trapped connections.
    "SHELL": shutil.which("bash", path=os.pathsep.join(SYSTEM_PATH)) or "/bin/sh",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    # git's last resort. GIT_EDITOR would override an editor that the command itself names.
    "EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    # A view and the real folders in and around it look like different disks.
    "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
    "PYTHONUNBUFFERED": "1",
}
_CACHES = {
    "HF_HOME": "huggingface",
    "TORCH_HOME": "torch",
    "KERAS_HOME": "keras",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "SCIKIT_LEARN_DATA": "scikit-learn",
    "SEABORN_DATA": "seaborn",
    "TIKTOKEN_CACHE_DIR": "tiktoken",
    # These would be left in the current folder or beside the code, and count as changes.
    "RUFF_CACHE_DIR": "ruff",
    "MYPY_CACHE_DIR": "mypy",
    "HYPOTHESIS_STORAGE_DIRECTORY": "hypothesis",
    "NUMBA_CACHE_DIR": "numba",
}
_INSTALLING = {
    # Else `python -m pip` would run a `pip.py` from the current folder.
    "PYTHONSAFEPATH": "1",
    # Else pip falls back to a home folder that is not kept, and reports success.
    "PIP_USER": "0",
    "UV_LINK_MODE": "copy",
}
_PASSED_ON = (
    *("USER", "LOGNAME", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"),
    # The locale and the time zone decide sort order, decimal marks and dates.
    *("LANG", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MONETARY", "LC_NUMERIC", "LC_TIME"),
    *("LC_MEASUREMENT", "LC_PAPER", "LOCPATH", "LOCALE_ARCHIVE", "TZ", "TZDIR"),
    # These decide the order of a set, a file's default encoding, and the rounding of a long sum.
    *("PYTHONHASHSEED", "PYTHONUTF8", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
)
_JOINED = {"PATH": os.pathsep, "PYTHONPATH": os.pathsep, "PYTEST_ADDOPTS": " "}


@dataclass(frozen=True)
class Environment:
    """The environment variables for a sandboxed program, with the files that they point to."""

    variables: dict[str, str]
    support: Path
    """A folder of small files that the variables refer to. The program must be able to read it."""
    cache: Path


def environment(
    plan_context: PlanContext, installing: bool = False, widened: bool = False
) -> Environment:
    """A call that is `widened` has paths or credentials that other calls lack."""
    interpreter, policy = plan_context.call.caller.interpreter, plan_context.policy
    # What one program leaves in a cache, an install would put into the kernel's environment.
    caches = resolve(os.path.abspath(plan_context.cache))
    cache = f"{caches}/{'installs' if installing else 'programs'}"
    files = {
        **_launchers(interpreter.executable),
        "site/sitecustomize.py": sitecustomize(interpreter),
        "gitconfig": git_identity(policy.root, lambda: find_program("git", policy.root)),
        "matplotlibrc": "backend: Agg\n",
    }
    support = _support_folder(caches, files)
    folders = [
        f"{support}/bin",
        os.path.dirname(interpreter.executable),
        *_trusted_path(policy.root),
    ]
    variables = {
        **_FIXED,
        **{name: f"{cache}/{folder}" for name, folder in _CACHES.items()},
        "PYTEST_ADDOPTS": shlex.join(["-o", f"cache_dir={cache}/pytest"]),
        "HOME": policy.home,
        "PATH": os.pathsep.join(dict.fromkeys(folders)),
        "PYTHONPATH": f"{support}/site",
        # The lowest layer of git's settings, so that a repository's own identity still wins.
        "GIT_CONFIG_SYSTEM": f"{support}/gitconfig",
        # No window can open. MPLBACKEND would say so too, but ipykernel gives way to that, and a
        # notebook that is run in the sandbox would then lose its plots.
        "MATPLOTLIBRC": f"{support}/matplotlibrc",
    }
    if not (installing or widened):
        # Any program can change this bytecode, so it is not run with more than all of them have.
        variables["NBGATE_BYTECODE"] = f"{cache}/bytecode"
    if len(interpreter.prefixes) > 1:
        variables["VIRTUAL_ENV"] = interpreter.prefixes[0]
    for name in filter(os.environ.__contains__, (*_PASSED_ON, *policy.sandbox.env)):
        ours = variables[name] + _JOINED[name] if name in _JOINED else ""
        variables[name] = ours + os.environ[name]
    if installing:
        del variables["PYTHONPATH"]
        variables |= {**_INSTALLING, "UV_PYTHON": interpreter.executable}
    return Environment(variables, Path(support), Path(cache))


def find_program(name: str, root: Path) -> str | None:
    """A program that nothing in the workspace can stand in for, the system's own if it has one."""
    own = shutil.which(name, path=os.pathsep.join(SYSTEM_PATH))
    return own or shutil.which(name, path=os.pathsep.join(_trusted_path(root)))


def _trusted_path(root: Path) -> list[str]:
    """The gate's PATH, less the folders in which an agent could put its own `ls`."""
    folders = filter(os.path.isabs, dict.fromkeys(os.get_exec_path()))
    return [*(f for f in folders if not within(resolve(f), str(root))), *SYSTEM_PATH]


@lru_cache(maxsize=16)
def _launchers(executable: str) -> dict[str, str]:
    """Scripts for the names that do not lead to the kernel's Python already."""
    folder, real = os.path.dirname(executable), os.path.realpath(executable)
    names = [n for n in ("python", "python3") if os.path.realpath(f"{folder}/{n}") != real]
    options = dict.fromkeys(names, "") | dict.fromkeys(("pip", "pip3"), " -m pip")
    return {
        f"bin/{name}": f'#!/bin/sh\nexec {shlex.quote(executable)}{option} "$@"\n'
        for name, option in options.items()
    }


def _support_folder(cache: str, files: dict[str, str]) -> str:
    """A folder with these files, named by their content so that calls can share it."""
    folder = f"{cache}/support-{hashlib.sha256(ascii(files).encode()).hexdigest()[:16]}"
    if not os.path.isdir(folder):
        Path(cache).mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            for name, text in files.items():
                file = Path(scratch, "support", name)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(os.fsencode(text))
                file.chmod(0o700)
            try:
                Path(scratch, "support").rename(folder)
            except OSError:
                if not os.path.isdir(folder):
                    raise
    return folder
