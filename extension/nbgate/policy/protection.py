"""The paths that are protected in every mode, whatever the rules say."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from nbgate.core.call import Interpreter
from nbgate.policy.language.document import FILE_NAME
from nbgate.policy.locations import Places
from nbgate.policy.paths import lineage, normal, resolve, within
from nbgate.policy.rules.patterns import PathPattern
from nbgate.policy.secret_files import is_env_name, is_secret_file

CREDENTIALS = (
    *(".ssh", ".gnupg", ".password-store", ".local/share/keyrings", "Library/Keychains"),
    *(".aws", ".azure", ".oci", ".kube", ".docker", ".config/gcloud", ".config/rclone"),
    *(".boto", ".s3cfg", ".vault-token", ".netrc", ".git-credentials", ".config/git/credentials"),
    *(".config/gh", ".pypirc", ".npmrc", ".pgpass", ".my.cnf", ".databrickscfg", ".snowflake"),
    *(".dbt", ".kaggle", ".config/kaggle", ".huggingface"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
)
_SERVER_CONFIG = tuple(
    f"jupyter_{app}_config.{kind}"
    for app in ("server", "notebook", "lab")
    for kind in ("py", "json")
)
_GIT_CONTROLS = ("hooks", "config", "config.worktree", "commondir")
_ENVIRONMENT_PARTS = ("bin", "lib", "lib64", "include", "share", "etc", "pyvenv.cfg", "conda-meta")

_ENV_PART = re.compile(r"/(\.env[^/]*)", re.IGNORECASE)
_PROCESS = re.compile(r"/proc/\d+(?:/|\Z)")
_CONTROL = f"(?:{'|'.join(map(re.escape, _GIT_CONTROLS))})"

# Regular expressions for the sandbox, which must also check names that do not exist yet.
POLICY_NAME = re.escape(FILE_NAME)
GIT_CONTROL_NAME = rf"\.git/(?:modules/.+/|worktrees/[^/]+/)?{_CONTROL}"
SUBMODULE_CONTROL = rf"(?is).+/{_CONTROL}\Z"

_GIT_CONTROL = re.compile(rf"/(?:\.git\Z|{GIT_CONTROL_NAME}(?:/|\Z))", re.IGNORECASE | re.DOTALL)


def is_environment(folder: str) -> bool:
    return os.path.isfile(f"{folder}/pyvenv.cfg") or os.path.isdir(f"{folder}/conda-meta")


def _is_in_env(path: str) -> bool:
    """Whether a path is an env file, or lies in a folder that is named like one."""
    if "/." not in path:
        return False
    parts = _ENV_PART.finditer(path)
    return any(is_env_name(part[1]) and not is_environment(path[: part.end()]) for part in parts)


def git_controls(folder: str) -> list[str]:
    """The paths in a git folder that decide which programs git runs, such as hooks and config."""
    return [f"{folder}/{name}" for name in _GIT_CONTROLS]


def every_git_control(git: str) -> Iterator[str]:
    """Yield the `git_controls` of a repository, its submodules and its linked worktrees."""
    yield from git_controls(git)
    for group in ("modules", "worktrees"):
        for folder, below, files in os.walk(f"{git}/{group}"):
            if "HEAD" in files:
                below.clear()
                yield from every_git_control(folder)


class Protection:
    """The paths that are always hidden or read-only in one workspace, each with the reason."""

    def __init__(
        self, places: Places, root: str, hide: Sequence[PathPattern], policy_files: Iterable[str]
    ) -> None:
        home = os.path.realpath(places.home)
        user = os.path.abspath(places.user)
        self.hidden = {
            **{normal(f"{home}/{name}"): "it holds credentials" for name in CREDENTIALS},
            **{f"{user}/{name}": "it can hold Jupyter's token" for name in _SERVER_CONFIG},
            **{os.path.abspath(path): "it is private to Jupyter" for path in places.private},
            **{p.anchor: "the policy hides it" for p in hide if p.glob.tail is None},
        }
        self.may_hold_secrets = (
            *(normal(f"{home}/{name}") for name in (*CREDENTIALS, ".env", ".Renviron")),
            *(pattern.anchor for pattern in hide if pattern.glob.tail is None),
        )
        """Paths that are hidden, and whose secrets are masked, if they exist."""
        self._private = [*map(str, places.private), *(f"{user}/{name}" for name in _SERVER_CONFIG)]
        self.hidden_globs = [pattern for pattern in hide if pattern.glob.tail is not None]
        self.read_only = (*policy_files, *git_controls(normal(f"{root}/.git")))
        self._env = normal(f"{root}/.env")

    def anchors(self) -> Iterator[str]:
        """Yield the protected paths whose location is known without a search."""
        yield from (*self.hidden, *self.read_only, self._env)
        yield from (pattern.anchor for pattern in self.hidden_globs)

    def is_jupyters(self, path: str) -> bool:
        """Whether a resolved path is private to Jupyter, so that no profile can lend it."""
        return any(within(path, os.path.realpath(private)) for private in self._private)

    def hides(self, names: Iterable[str], by_name: bool = True) -> str | None:
        """Why a path with these names can be neither read nor written, or None."""
        for name in names:
            if not self.hidden.keys().isdisjoint(lineage(name)):
                return next(self.hidden[path] for path in lineage(name) if path in self.hidden)
            if by_name and (_is_in_env(name) or is_secret_file(name)):
                return "it holds secrets"
            if _PROCESS.match(name):
                return "it shows a process's environment and memory"
            if self.hidden_globs and any(pattern.covers(name) for pattern in self.hidden_globs):
                return "the policy hides it"
        return None

    def write_protects(
        self, names: Iterable[str], python: tuple[str, ...], by_name: bool
    ) -> str | None:
        """Why a path with these names is read-only, or None."""
        for name in names:
            if by_name and name.rpartition("/")[2].lower() == FILE_NAME:
                return "it is a policy file"
            if by_name and _GIT_CONTROL.search(name):
                return "it decides which programs git runs"
            if name.startswith(python) and any(within(name, folder) for folder in python):
                return "it is part of the kernel's Python environment"
        return None


def python_folders(interpreter: Interpreter, root: str, home: str) -> tuple[str, ...]:
    """The resolved folders of the kernel's Python environment."""
    folders = [
        resolve(path)
        for path in interpreter.import_paths
        if path.endswith(("site-packages", "dist-packages"))
    ]
    for prefix in interpreter.prefixes:
        folders += prefix_folders(prefix, root, home)
    return tuple(dict.fromkeys(folder for folder in folders if not within(root, folder)))


def prefix_folders(prefix: str, root: str, home: str) -> list[str]:
    prefix = resolve(prefix)
    # Such a prefix also holds unrelated files, perhaps the workspace, so take only its known parts.
    if within(root, prefix) or within(home, prefix) or prefix in ("/usr", "/usr/local"):
        return [os.path.realpath(f"{prefix}/{part}") for part in _ENVIRONMENT_PARTS]
    return [prefix]
