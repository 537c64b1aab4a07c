"""Read the store's URL, and keep its password out of sight."""

import hashlib
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sa

from nbgate.journal.backend import DatabaseBackend, Missing
from nbgate.journal.files import write_private
from nbgate.journal.sqlite import SqliteBackend

DEFAULT_FILE = "journal.db"
_DISTINCTIVE = 16
_NO_URL = (
    "it is not a URL such as sqlite:////data/nbgate.db or postgresql://user:password@host/database."
    " In a password, write @ as %40"
)
_NO_DRIVER = "PostgreSQL needs psycopg. Install it with: pip install 'nbgate[postgres]'"


def backend_for(url: str, folder: Path) -> DatabaseBackend:
    if not url:
        return SqliteBackend(folder / DEFAULT_FILE, folder)
    parsed = _parse(url)
    if parsed and parsed.drivername == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return SqliteBackend(Path(parsed.database), folder)
    if parsed is None or parsed.drivername != "postgresql":
        return Missing(_NO_URL)
    try:
        from nbgate.journal.postgres.server import PostgresBackend
    except ImportError:
        return Missing(_NO_DRIVER)
    return PostgresBackend(parsed, _secrets(parsed))


def without_password(url: str, folder: Path) -> str:
    """Move the URL's password to a private file in `folder`, and return a URL that uses it."""
    parsed = _parse(url)
    if parsed is None or parsed.drivername != "postgresql" or not parsed.password:
        return url
    bare = parsed._replace(password=None)
    name = hashlib.sha256(bare.render_as_string().encode()).hexdigest()[:16]
    escaped = parsed.password.replace("\\", "\\\\").replace(":", "\\:")
    write_private(file := folder / f"pgpass-{name}", f"*:*:*:*:{escaped}\n".encode())
    return bare.update_query_dict({"passfile": str(file)}).render_as_string()


def _parse(url: str) -> sa.URL | None:
    try:
        parsed = sa.make_url(url.strip())
    except (sa.exc.ArgumentError, ValueError):
        return None
    if parsed.get_backend_name() not in ("postgresql", "postgres"):
        return parsed.set(drivername=parsed.get_backend_name())
    if url.partition("?")[0].count("@") > 1 or "@" in (parsed.host or ""):
        return None  # A part of the password would be taken for the host, and be shown.
    password = parsed.normalized_query.get("password", (parsed.password,))[-1]
    parsed = parsed.difference_update_query(["password"])
    return parsed.set(drivername="postgresql", password=password)


def _secrets(url: sa.URL) -> tuple[str, ...]:
    """The strings to mask. A password such as `postgres` is masked only along with its context."""
    forms = {url.password, quote(url.password, safe="")} if url.password else set()
    return tuple(form if len(form) >= _DISTINCTIVE else f":{form}@" for form in forms)
