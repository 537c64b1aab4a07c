"""What a `[credentials]` profile lends, and which of it must never be shown."""

import glob
import json
import os
import re
from collections.abc import Iterator
from itertools import islice

from nbgate.policy.hosts import Hosts
from nbgate.policy.language.settings import CredentialSettings
from nbgate.policy.language.variables import expand
from nbgate.policy.paths import Stamp, joined, normal, stamp

MAX_FILE_BYTES = 2**20
MAX_FILES = 200

_PAIR = re.compile(r"(?:export\s+|-\s+)?[\"']?([\w.-]+)[\"']?\s*(?:=|:\s)\s*([^=\s].*)")
_NETRC = re.compile(r"\bpassword\s+(\S+)")
_PGPASS = re.compile(r"[^:\s]*:(?:\d+|\*):[^:]*:[^:]*:(.+)")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^@\s]+)@")
_QUOTED = re.compile(r"\"([^\"]*)\"|'([^']*)'")
# To redact `us-east-1` or `postgres` wherever it stands would spoil ordinary output.
_PLAIN_KEY = re.compile(
    r"(^|[._-])(region|output|type|kind|host(name)?|server|port|user(name)?|login|name|email|domain"
    r"|database|dbname|schema|warehouse|role|project(_id)?|profile|style|endpoint|ur[il])\Z",
    re.IGNORECASE,
)


class Profile:
    def __init__(self, name: str, settings: CredentialSettings, root: str, home: str) -> None:
        self.name, self._settings = name, settings
        self.hosts = Hosts(settings.hosts)
        self._globs = [normal(joined(root, expand(file), home)) for file in settings.files]
        self._read: dict[str, tuple[Stamp | None, list[tuple[str, str]]]] = {}

    @property
    def extent(self) -> str:
        """All that it lends, as the policy file has it."""
        settings = self._settings
        groups = {"variables": settings.env, "files": settings.files, "hosts": settings.hosts}
        return "; ".join(f"{kind} {', '.join(items)}" for kind, items in groups.items() if items)

    def variables(self) -> dict[str, str]:
        return {name: os.environ[name] for name in self._settings.env if name in os.environ}

    def paths(self) -> list[str]:
        """Those that exist, as written."""
        return [path for pattern in self._globs for path in _matching(pattern)]

    def absent(self) -> list[str]:
        files = zip(self._settings.files, self._globs, strict=True)
        unset = [name for name in self._settings.env if name not in os.environ]
        return unset + [given for given, pattern in files if not _matching(pattern)]

    def secrets(self) -> dict[str, str]:
        """By the name to show in place of each."""
        found = self.variables()
        files = (file for path in self.paths() for file in _files_in(path))
        values = (pair for file in islice(files, MAX_FILES) for pair in self._values_in(file))
        for number, (key, value) in enumerate(values):
            name = f"{self.name}.{key}"
            found[f"{name}.{number}" if name in found else name] = value
        return found

    def _values_in(self, file: str) -> list[tuple[str, str]]:
        try:
            mark = stamp(os.stat(file))
            if mark is None or self._read.get(file, (None,))[0] != mark:
                with open(file, "rb") as stream:
                    self._read[file] = mark, list(_values(stream.read(MAX_FILE_BYTES)))
        except OSError:
            return []
        return self._read[file][1]


def _matching(pattern: str) -> list[str]:
    if os.path.exists(pattern):
        return [pattern]
    return sorted(map(normal, glob.glob(pattern, recursive=True, include_hidden=True)))


def _files_in(path: str) -> Iterator[str]:
    below = (f"{folder}/{name}" for folder, _, names in os.walk(path) for name in sorted(names))
    return filter(os.path.isfile, below if os.path.isdir(path) else [path])


def _values(content: bytes) -> Iterator[tuple[str, str]]:
    """Those of JSON, INI, TOML, YAML, .env, .netrc and .pgpass files, and else whole lines."""
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    if "\0" in text:
        return
    try:
        pairs = list(_leaves(json.loads(text), "secret"))
    except (ValueError, RecursionError):
        lines = text.strip().splitlines()
        pairs = [pair for line in lines for pair in _in_line(line.strip(), len(lines) == 1)]
    for key, value in pairs:
        if _PLAIN_KEY.search(key) and "?" not in value:
            yield from (("password", found) for found in _URL_PASSWORD.findall(value))
        else:
            # A key of many lines is printed with its line ends in several spellings.
            yield from ((key, line) for line in value.splitlines() if not line.startswith("-----"))


def _leaves(value: object, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    elif isinstance(value, str | int):
        yield key, str(value)


def _in_line(line: str, is_only: bool) -> Iterator[tuple[str, str]]:
    if pair := _PAIR.fullmatch(line.lstrip("#; ")):
        quoted = _QUOTED.match(pair[2])
        yield pair[1], (quoted[1] or quoted[2] or "") if quoted else pair[2].split(" #")[0].strip()
    elif found := _NETRC.search(line) or _PGPASS.fullmatch(line):
        yield "password", found[1]
    elif is_only or not (" " in line or line.startswith(("#", ";", "[")) or line.endswith(":")):
        # Lines of several words are passed over, since a lent folder can hold logs.
        yield "secret", line
