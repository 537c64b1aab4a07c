"""Which database a call means, and what kind it is."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Literal
from urllib.parse import unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from nbgate.core.arguments import invalid
from nbgate.core.errors import GateError, ToolError
from nbgate.policy import Policy
from nbgate.tools.formatting import short

WORKSPACE = "workspace"
"""What rules and cards call DuckDB on the workspace's files."""

_DIALECTS = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "awsathena": "athena"}
_TITLES = {
    "postgresql": "PostgreSQL",
    "mysql": "MySQL or MariaDB",
    "mariadb": "MariaDB",
    "mssql": "T-SQL",
    "sqlite": "SQLite",
    "duckdb": "DuckDB",
}


@dataclass(frozen=True)
class FileSource:
    """A database whose engine can read files, and so runs in the sandbox."""

    name: str
    dialect: Literal["duckdb", "sqlite"]
    path: str | None
    """Absolute, as policy gives it. None for a database in memory."""


@dataclass(frozen=True)
class ServerSource:
    """A database on a server, which policy names."""

    name: str
    url: URL = field(repr=False)

    @property
    def dialect(self) -> str:
        from sqlglot import Dialect

        backend = self.url.get_backend_name()
        name = _DIALECTS.get(backend, backend)
        return name if Dialect.get(name) else ""

    @property
    def identity(self) -> str:
        """A digest of which database it is, whatever the login and the driver."""
        url = self.url
        place = [url.query.get(key) for key in ("host", "port", "dbname", "service", "unix_socket")]
        facts = (self.dialect, url.host, url.port, url.database, place)
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    @property
    def is_postgres(self) -> bool:
        return self.url.get_backend_name() == "postgresql"

    @property
    def is_mysql(self) -> bool:
        """MariaDB counts too."""
        return self.url.get_backend_name() in ("mysql", "mariadb")

    @property
    def is_known(self) -> bool:
        """Whether nbgate can make it read-only, cancel a query, and tell what it rolled back."""
        return self.is_postgres or self.is_mysql

    @property
    def is_psycopg(self) -> bool:
        return self.url.drivername == "postgresql+psycopg"


Source = FileSource | ServerSource


def find_source(policy: Policy, name: str | None) -> Source:
    if name == WORKSPACE and name in policy.source:
        raise ToolError(f"The name {name} is kept for files. The user must rename [source.{name}].")
    if not name or name == WORKSPACE:
        return FileSource(WORKSPACE, "duckdb", None)
    if name not in policy.source:
        known = ", ".join(sorted(policy.source))
        choice = f"The sources are: {known}" if known else "Policy has no [source] table in force"
        raise invalid([f"there is no source `{short(name)}`. {choice}. Omit it to query files"])
    try:
        url = make_url(policy.source[name].resolved().url.strip())
    except (ArgumentError, ValueError):
        raise ToolError(
            f"The url of [source.{name}] is not a SQLAlchemy URL, so nothing ran. The user must "
            "give it a form like postgresql://user:password@db.example.org/name or sqlite:///a.db."
        ) from None
    backend = url.get_backend_name()
    if backend in ("sqlite", "duckdb"):
        return FileSource(name, "sqlite" if backend == "sqlite" else "duckdb", _path(policy, url))
    if url.drivername in ("postgresql", "postgres"):
        only_old = find_spec("psycopg2") and not find_spec("psycopg")
        url = url.set(drivername=f"postgresql+psycopg{'2' if only_old else ''}")
    elif url.drivername in ("mysql", "mariadb"):
        only_other = find_spec("MySQLdb") and not find_spec("pymysql")
        url = url.set(drivername=f"{url.drivername}+{'mysqldb' if only_other else 'pymysql'}")
    return ServerSource(name, url)


def server_named(policy: Policy, name: str) -> ServerSource:
    """For a source that an earlier call wrote to."""
    source = find_source(policy, name) if name in policy.source else None
    if not isinstance(source, ServerSource):
        raise ToolError(f"Policy no longer has a database server named {short(name)}.")
    return source


def described_sources(policy: Policy) -> str:
    """A sentence for the tool's description, with each source's name and dialect."""
    found = []
    for name in sorted(policy.source):
        with suppress(GateError, ToolError):
            source = find_source(policy, name)
            kind = (
                source.dialect if isinstance(source, FileSource) else source.url.get_backend_name()
            )
            found.append(f"{name} ({_TITLES.get(kind, kind)})")
    return f" The sources are: {', '.join(found)}." if found else ""


def database_files(policy: Policy) -> Iterator[tuple[str, str]]:
    """The name and the resolved path of each source that is a file."""
    for name in policy.source:
        with suppress(GateError, ToolError):
            source = find_source(policy, name)
            if isinstance(source, FileSource) and source.path:
                yield name, os.path.realpath(source.path)


def _path(policy: Policy, url: URL) -> str | None:
    """Like every path in a policy file, it starts from the workspace."""
    name = url.database or ""
    if name.startswith("file:") and "uri" in url.query:
        name = unquote(name.removeprefix("file:"))
    if not name or name.startswith(":memory:"):
        return None
    return policy.reading(
        name if name.startswith("~/") else os.path.join(policy.root, name)
    ).written
