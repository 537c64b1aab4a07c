"""The user's certificates and package indexes, carried into the sandbox."""

import configparser
import math
import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from nbgate.tools.base import Scene
from nbgate.tools.network.upstream import CA_VARIABLES

_CA_VARIABLES = (*CA_VARIABLES, "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_FOR_EVERY_PROGRAM = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_CERT")
_NAMING_PATHS = (
    *("PIP_CERT", "PIP_CLIENT_CERT", "PIP_FIND_LINKS", "PIP_CONSTRAINT"),
    *("UV_FIND_LINKS", "UV_CONSTRAINT", "UV_CONFIG_FILE", *_CA_VARIABLES),
)
# Each would lead past the proxy, the cache or the kernel's environment.
_OURS = re.compile(
    r"(PIP|UV)_(PROXY|CACHE_DIR|USER|TARGET|PREFIX|ROOT|LOG|PYTHON|SYSTEM_PYTHON|PUBLISH_\w+)"
    r"|PIP_CONFIG_FILE"
)
_PATIENCE = (
    *("PIP_TIMEOUT", "UV_HTTP_TIMEOUT", "UV_HTTP_CONNECT_TIMEOUT"),
    *("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"),
)
_SEPARATOR = re.compile(r"[\s,]+|:(?!//)")
_LOGIN = re.compile(r"://(?:[^/:@\s]*:)?([^/@\s]+)@")


@dataclass
class Settings:
    variables: dict[str, str]
    files: list[str] = field(default_factory=list)
    """What the program must be able to read for the variables to work."""
    secrets: dict[str, str] = field(default_factory=dict)


def user_settings(scene: Scene, installing: bool) -> Settings:
    """Only an install is given the logins of an index."""
    home = Path(str(scene.policy.reading("~").written))
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    given = _pip_files(home, config, scene.call.caller.interpreter.prefixes[0])
    given |= {k: v for k, v in os.environ.items() if k.startswith(("PIP_", "UV_"))}
    if not installing:
        given = {k: v for k, v in given.items() if k in _FOR_EVERY_PROGRAM and "@" not in v}
    elif found := [f for f in (config / "uv/uv.toml", Path("/etc/uv/uv.toml")) if f.is_file()]:
        given.setdefault("UV_CONFIG_FILE", str(found[0]))
    given |= {name: os.environ[name] for name in _CA_VARIABLES if os.environ.get(name)}
    # These give up on a connection within seconds, which is sooner than a person answers a card.
    given |= dict.fromkeys(_PATIENCE, str(math.ceil(scene.policy.approval.timeout_seconds)))
    given.pop("PIP_DEFAULT_TIMEOUT", None)
    settings = Settings({k: v for k, v in given.items() if not _OURS.fullmatch(k)})
    for name in filter(given.__contains__, _NAMING_PATHS):
        paths = (_local(text, home) for text in (given[name], *_SEPARATOR.split(given[name])))
        settings.files += [
            p for p in dict.fromkeys(paths) if os.path.isabs(p) and os.path.exists(p)
        ]
    texts = dict(settings.variables)
    with suppress(KeyError, OSError):
        texts["UV_CONFIG_FILE"] = Path(texts["UV_CONFIG_FILE"]).read_text(errors="replace")
    for name, text in texts.items():
        logins = [text] if name.endswith(("_PASSWORD", "_TOKEN")) else _LOGIN.findall(text)
        settings.secrets |= {f"{name}_LOGIN{n or ''}": login for n, login in enumerate(logins)}
    return settings


def _local(text: str, home: Path) -> str:
    if text.startswith("file://"):
        return unquote(urlsplit(text).path)
    return f"{home}{text[1:]}" if text.startswith("~/") else text


def _pip_files(home: Path, config: Path, prefix: str) -> dict[str, str]:
    """pip's files as the variables that mean the same, since the files may hold more."""
    system = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf"]
    user = [home / ".pip/pip.conf", config / "pip/pip.conf"]
    if sys.platform == "darwin":
        system.append("/Library/Application Support/pip/pip.conf")
        user.append(home / "Library/Application Support/pip/pip.conf")
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return {}
    files = [*system, *([] if os.path.isfile(named) else user), f"{prefix}/pip.conf", named]
    parser = configparser.RawConfigParser(strict=False)
    for file in filter(os.path.isfile, map(str, files)):
        try:
            parser.read_string(Path(file).read_text("utf-8-sig", errors="replace"))
        except (OSError, configparser.Error):
            continue
    return {
        "PIP_" + key.removeprefix("--").replace("-", "_").upper(): " ".join(value.split())
        for section in filter(parser.has_section, ("global", "install"))
        for key, value in parser.items(section)
    }
