"""What a `[credentials]` profile lends to a sandbox, and which values must be redacted."""

import glob
import os
from collections.abc import Iterator
from itertools import islice

from nbgate.policy.language.settings import CredentialSettings
from nbgate.policy.language.variables import expand
from nbgate.policy.paths import Stamp, joined, normal, stamp
from nbgate.policy.rules.host_patterns import Hosts
from nbgate.policy.secret_files import MAX_BYTES
from nbgate.policy.secrets import secrets_in

MAX_FILES = 200


class Profile:
    """One `[credentials.NAME]` table: environment variables, files and the hosts they are for."""

    def __init__(self, name: str, settings: CredentialSettings, root: str, home: str) -> None:
        self.name, self._settings = name, settings
        self.hosts = Hosts(settings.hosts)
        self._globs = [normal(joined(root, expand(file), home)) for file in settings.files]
        self._read: dict[str, tuple[Stamp | None, list[tuple[str, str]]]] = {}

    @property
    def extent(self) -> str:
        """A one-line description of everything that the profile lends, as the policy words it."""
        settings = self._settings
        groups = {"variables": settings.env, "files": settings.files, "hosts": settings.hosts}
        return "; ".join(f"{kind} {', '.join(items)}" for kind, items in groups.items() if items)

    def variables(self) -> dict[str, str]:
        return {name: os.environ[name] for name in self._settings.env if name in os.environ}

    def paths(self) -> list[str]:
        """The profile's files that exist, with symlinks unresolved."""
        return [path for pattern in self._globs for path in _matching(pattern)]

    def absent(self) -> list[str]:
        files = zip(self._settings.files, self._globs, strict=True)
        unset = [name for name in self._settings.env if name not in os.environ]
        return unset + [given for given, pattern in files if not _matching(pattern)]

    def secrets(self) -> dict[str, str]:
        """The values to redact, keyed by the name that is shown in place of each."""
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
                    self._read[file] = mark, list(secrets_in(stream.read(MAX_BYTES)))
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
