"""The user's certificates and package indexes, carried into the sandbox."""

import configparser
import io
import math
import os
import re
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from nbgate.policy.paths import is_there, resolve, stamp, within
from nbgate.sandbox.system import system
from nbgate.tools.base import PlanContext
from nbgate.tools.network.upstream import CA_VARIABLES

_CA_VARIABLES = (*CA_VARIABLES, "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_SYSTEM_CERTIFICATES = "/etc/ssl/certs"
_FOR_EVERY_PROGRAM = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_CERT")
_PATH_VARIABLES = (
    *("PIP_CERT", "PIP_CLIENT_CERT", "PIP_FIND_LINKS", "PIP_CONSTRAINT"),
    *("UV_FIND_LINKS", "UV_CONSTRAINT", "UV_CONFIG_FILE", *_CA_VARIABLES),
)
# Each would bypass the proxy, the cache or the kernel's environment.
_NOT_PASSED_ON = re.compile(
    r"(PIP|UV)_(PROXY|CACHE_DIR|USER|TARGET|PREFIX|ROOT|LOG|PYTHON|SYSTEM_PYTHON|PUBLISH_\w+)"
    r"|PIP_CONFIG_FILE"
)
_TIMEOUT_VARIABLES = (
    *("PIP_TIMEOUT", "UV_HTTP_TIMEOUT", "UV_HTTP_CONNECT_TIMEOUT"),
    *("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"),
)
_SEPARATOR = re.compile(r"[\s,]+|:(?!//)")
_LOGIN = re.compile(r"://(?:[^/:@\s]*:)?([^/@\s]+)@")


@dataclass
class UserSettings:
    """The variables that carry the user's certificates and package indexes into a sandbox."""

    variables: dict[str, str]
    files: list[str] = field(default_factory=list)
    """What the program must be given, beside the system's files, for the variables to work."""
    secrets: dict[str, str] = field(default_factory=dict)


def user_settings(plan_context: PlanContext, installing: bool) -> UserSettings:
    """Only an install is given the logins of an index."""
    home = plan_context.policy.home
    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    given = _pip_files(home, config, plan_context.call.caller.interpreter.prefixes[0])
    names = filter(os.environ.__contains__, os.environ if installing else _FOR_EVERY_PROGRAM)
    given |= {name: os.environ[name] for name in names if name.startswith(("PIP_", "UV_"))}
    if not installing:
        given = {k: v for k, v in given.items() if k in _FOR_EVERY_PROGRAM and "@" not in v}
    elif found := list(filter(os.path.isfile, (f"{config}/uv/uv.toml", "/etc/uv/uv.toml"))):
        given.setdefault("UV_CONFIG_FILE", found[0])
    given |= {name: os.environ[name] for name in _CA_VARIABLES if os.environ.get(name)}
    # These give up on a connection within seconds, which is sooner than a person answers a card.
    given |= dict.fromkeys(
        _TIMEOUT_VARIABLES, str(math.ceil(plan_context.policy.approval.timeout_seconds))
    )
    given.pop("PIP_DEFAULT_TIMEOUT", None)
    settings = UserSettings({k: v for k, v in given.items() if not _NOT_PASSED_ON.fullmatch(k)})
    values = dict.fromkeys(given[name] for name in _PATH_VARIABLES if name in given)
    paths = (_local(text, home) for value in values for text in (value, *_SEPARATOR.split(value)))
    existing = (p for p in dict.fromkeys(paths) if os.path.isabs(p) and os.path.exists(p))
    settings.files = [path for path in existing if not _is_system_certificates(path)]
    texts = dict(settings.variables)
    with suppress(KeyError, OSError):
        texts["UV_CONFIG_FILE"] = Path(texts["UV_CONFIG_FILE"]).read_text(errors="replace")
    for name, text in texts.items():
        logins = [text] if name.endswith(("_PASSWORD", "_TOKEN")) else _LOGIN.findall(text)
        settings.secrets |= {f"{name}_LOGIN{n or ''}": login for n, login in enumerate(logins)}
    return settings


def _is_system_certificates(path: str) -> bool:
    """Every sandbox shows these. Given as a folder, its 150 files would be checked at each call."""
    is_shown = _SYSTEM_CERTIFICATES in system(gpu=False).readable
    return is_shown and all(within(name, _SYSTEM_CERTIFICATES) for name in (path, resolve(path)))


def _local(text: str, home: str) -> str:
    if text.startswith("file://"):
        return unquote(urlsplit(text).path)
    return f"{home}{text[1:]}" if text.startswith("~/") else text


def _pip_files(home: str, config: str, prefix: str) -> dict[str, str]:
    """pip's files as the variables that mean the same, since the files may hold more."""
    system = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf"]
    user = [f"{home}/.pip/pip.conf", f"{config}/pip/pip.conf"]
    if sys.platform == "darwin":
        system.append("/Library/Application Support/pip/pip.conf")
        user.append(f"{home}/Library/Application Support/pip/pip.conf")
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return {}
    files = [*system, *([] if os.path.isfile(named) else user), f"{prefix}/pip.conf", named]
    texts = []
    for file in filter(is_there, files):
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(file)).st_mode):
                texts.append(_text_of(file, stamp(status) or object()))
    return dict(_pip_variables(*texts))


@lru_cache(maxsize=16)
def _text_of(file: str, version: object) -> str:
    return Path(file).read_bytes().decode("utf-8-sig", errors="replace")


@lru_cache(maxsize=8)
def _pip_variables(*texts: str) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for text in texts:
        with suppress(configparser.Error):
            parser.read_file(io.StringIO(text, newline=None))
    return {
        "PIP_" + key.removeprefix("--").replace("-", "_").upper(): " ".join(value.split())
        for section in filter(parser.has_section, ("global", "install"))
        for key, value in parser.items(section)
    }
