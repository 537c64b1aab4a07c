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

from nbgate.core.call import Interpreter
from nbgate.policy.paths import resolve, within
from nbgate.tools.base import PlanContext
from nbgate.tools.programs.git_identity import git_identity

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
# PYTHONPATH would put the kernel's folders ahead of the standard library, and into every other
# Python that the program starts. And PYTHONPYCACHEPREFIX would pass over the bytecode that an
# environment has, so only what it lacks, and cannot be given while read-only, goes to the cache.
# An import lists each folder on the path, but depends only on the names that it looks for. So it
# marks that listing with O_APPEND for the tracer to ignore, and looks up each name that it misses.
# Each traced `stat` is slow, so imports make each just once in the environment, which is read-only.
# A process that is resumed is still in the old view, until the keeper opens the new for it.
_SITECUSTOMIZE = """\
import os, sys
sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
if os.path.realpath(sys.prefix) == {prefix!a}:
    sys.path[:0] = [path for path in {early!a} if path not in sys.path]
    sys.path += [path for path in {late!a} if path not in sys.path]
import _frozen_importlib_external as importing
if kept := os.environ.get("NBGATE_BYTECODE"):
    def cache_from_source(source, *rest, usual=importing.cache_from_source, **named):
        path = usual(source, *rest, **named)
        is_lacking = os.fspath(source).startswith({prefixes!a}) and not importing._path_isfile(path)
        return kept + path if is_lacking else path
    importing.cache_from_source = cache_from_source
if "NBGATE_TRACED" in os.environ:
    FileFinder, known = importing.FileFinder, {{}}
    def path_stat(path, usual=importing._path_stat):
        if not (isinstance(path, str) and path.startswith({prefixes!a})):
            return usual(path)
        return known.get(path) or known.setdefault(path, usual(path))
    def invalidate_caches(finder, usual=FileFinder.invalidate_caches):
        known.clear()
        usual(finder)
    importing._path_stat, FileFinder.invalidate_caches = path_stat, invalidate_caches
    def names_in(path):
        try:
            folder = os.open(path or ".", os.O_DIRECTORY | os.O_APPEND)
        except OSError:
            return []
        try:
            return os.listdir(folder)
        finally:
            os.close(folder)
    def fill_cache(finder):
        finder._path_cache = set(names_in(finder.path))
    def adapt_metadata(loader, run):
        def exec_module(module):
            run(module)
            if usual := getattr(getattr(module, "FastPath", None), "children", None):
                module.FastPath.children = lambda path: names_in(path.root) or usual(path)
        loader.exec_module = exec_module
    def find_spec(finder, name, target=None, usual=FileFinder.find_spec):
        spec = usual(finder, name, target)
        if spec is None and name not in getattr(sys, "stdlib_module_names", ()):
            if not finder.path.startswith((sys.prefix + "/lib/", sys.base_prefix + "/lib/")):
                missed = os.path.join(finder.path, name.rpartition(".")[2])
                os.access(missed, os.F_OK), os.access(missed + ".py", os.F_OK)
        elif spec and spec.loader and name in ("importlib.metadata", "importlib_metadata"):
            adapt_metadata(spec.loader, spec.loader.exec_module)
        return spec
    FileFinder._fill_cache, FileFinder.find_spec = fill_cache, find_spec
if "NBGATE_STAGED" in os.environ:
    import _signal
    def enter_new_view(*_):
        try:
            folder = os.open(".", os.O_DIRECTORY | os.O_DSYNC)
        except OSError:
            return
        os.fchdir(folder)
        os.close(folder)
    try:
        _signal.signal(_signal.SIGCONT, enter_new_view)
        _signal.siginterrupt(_signal.SIGCONT, False)
    except ValueError:
        pass
this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = this
"""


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
        "site/sitecustomize.py": _sitecustomize(interpreter),
        "gitconfig": git_identity(policy.root, lambda: find_program("git", policy.root)),
        "matplotlibrc": "backend: Agg\n",
    }
    support = _written(caches, files)
    folders = [f"{support}/bin", os.path.dirname(interpreter.executable), *_path(policy.root)]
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
    return own or shutil.which(name, path=os.pathsep.join(_path(root)))


def _path(root: Path) -> list[str]:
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


@lru_cache(maxsize=16)
def _sitecustomize(interpreter: Interpreter) -> str:
    paths = list(interpreter.import_paths)
    own = (n for n, p in enumerate(paths) if any(map(Path(p).is_relative_to, interpreter.prefixes)))
    first = next(own, 0)
    prefix = os.path.realpath(interpreter.prefixes[0])
    prefixes = tuple(os.path.join(each, "lib", "") for each in interpreter.prefixes)
    early, late = paths[:first], paths[first:]
    return _SITECUSTOMIZE.format(prefix=prefix, prefixes=prefixes, early=early, late=late)


def _written(cache: str, files: dict[str, str]) -> str:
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
