"""Turn a server's settings into a command to start or a URL to connect to."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from nbgate.core.errors import GateError
from nbgate.policy.language.settings import McpSettings
from nbgate.sandbox import Confinement
from nbgate.tools.base import PlanContext
from nbgate.tools.mcp.failures import NotSent
from nbgate.tools.network.upstream import CA_VARIABLES
from nbgate.tools.programs.environment import environment
from nbgate.tools.programs.settings import user_settings

SERVER_VARIABLE = "NBGATE_MCP_SERVER"
"""Set for each server, so that nbgate's own can refuse to be started by nbgate without end."""

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_INHERITED = (
    *("HOME", "LOGNAME", "USER", "SHELL", "TERM", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH"),
    *(*_PROXIES, *map(str.lower, _PROXIES), *CA_VARIABLES, "NODE_EXTRA_CA_CERTS"),
)
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", re.ASCII)


@dataclass(frozen=True, repr=False)
class Launch:
    """A server's settings, with each `${NAME}` expanded. It restarts when they change."""

    name: str
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    login: Path | None = None
    """The file with the user's OAuth tokens for the URL, if they have logged in."""
    argv: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    backend: str | None = None
    """The sandbox to start it in, if any."""
    read: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class ServerConfinement:
    """What a server's process can reach."""

    sandbox: Confinement
    masked: tuple[int, ...] = ()
    """The hidden files' inodes. A mask is lost when its file is replaced."""


def launch_of(name: str, plan_context: PlanContext, logins: Path) -> Launch:
    try:
        settings = plan_context.policy.mcp[name].resolved()
    except GateError as error:
        raise NotSent(f"cannot be used: {error.message}.") from None
    if settings.url:
        return remote(name, settings.url, settings.headers, logins)
    backend = plan_context.policy.sandbox.backend if settings.sandbox else None
    if backend == "none":
        raise NotSent('was not started: it has `sandbox = true`, but the backend is "none".')
    argv = [os.path.expanduser(word) if word[:2] == "~/" else word for word in settings.command]
    if argv[0] in ("python", "python3"):
        argv[0] = plan_context.call.caller.interpreter.executable
    env = {**settings.env, SERVER_VARIABLE: name}
    return Launch(name, argv=tuple(argv), env=env, backend=backend, read=settings.read)


def login_file(logins: Path, url: str) -> Path:
    """By the URL, so that another server under the same name never gets the tokens."""
    return logins / f"{hashlib.sha256(url.strip().encode()).hexdigest()}.json"


def remote(server: str, url: str, given: dict[str, str], logins: Path) -> Launch:
    if not url.strip().lower().startswith(("http://", "https://")):
        raise NotSent("cannot be used: its `url` must start with http:// or https://.")
    headers = {name: value.strip() for name, value in given.items()}
    for name, value in headers.items():
        # The HTTP client's own complaint would quote the value, in a form that is not scrubbed.
        if not _HEADER.fullmatch(f"{name}:{value}"):
            raise NotSent(f"cannot be used: its header {name!r} is not printable ASCII.")
    login = login_file(logins, url)
    return Launch(server, url.strip(), headers, login if login.exists() else None)


def host_of(settings: McpSettings) -> str:
    """The host as it is written, without the login or the query that a URL can hold."""
    with suppress(ValueError):
        return urlsplit(settings.url or "").netloc.rpartition("@")[2] or "its URL"
    return "its URL"


def confinement_of(launch: Launch, plan_context: PlanContext) -> ServerConfinement:
    if launch.backend is not None:
        try:
            return _sandboxed(launch, plan_context)
        except (GateError, OSError) as error:
            raise NotSent(f"cannot be given a sandbox. {error}") from None
    folders = (
        os.path.dirname(plan_context.call.caller.interpreter.executable),
        *os.get_exec_path(),
    )
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    env["PATH"] = os.pathsep.join(dict.fromkeys(filter(os.path.isabs, folders)))
    return ServerConfinement(Confinement(cwd=plan_context.policy.root, env=env | launch.env))


def _sandboxed(launch: Launch, plan_context: PlanContext) -> ServerConfinement:
    """What `shell` would see, but all read-only: nobody would be shown what a server changed."""
    policy, settings = plan_context.policy, user_settings(plan_context, installing=False)
    own = (os.path.join(policy.root, os.path.expanduser(path)) for path in launch.read)
    widen = [policy.reading(path) for path in (*own, *settings.files)]
    bounds = policy.bounds(plan_context.call, plan_context.spec, [], widen)
    env = environment(plan_context, widened=True)
    confinement = Confinement(
        cwd=policy.root,
        env=settings.variables | env.variables | launch.env,
        readable=(*bounds.readable, *bounds.writable, env.support),
        hidden=bounds.hidden,
        links=bounds.links,
        cache=env.cache,
        gpu=policy.sandbox.gpu,
        memory_mb=policy.sandbox.memory_mb,
    )
    shown = confinement.readable
    masked = [path for path in bounds.hidden if any(map(path.is_relative_to, shown))]
    return ServerConfinement(confinement, tuple(map(_inode, masked)))


def _inode(path: Path) -> int:
    try:
        return path.lstat().st_ino
    except OSError:
        return 0
