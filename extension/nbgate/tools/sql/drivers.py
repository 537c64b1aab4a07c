"""Find the driver for a database server."""

import sys
from importlib.util import find_spec
from typing import Any

import sqlalchemy
from sqlalchemy.exc import SQLAlchemyError

from nbgate.core.errors import ToolError
from nbgate.tools.sql.source import ServerSource

_CONNECT_SECONDS = 15
_EXTRAS = {"postgresql+psycopg": "postgres", "mysql+pymysql": "mysql", "mariadb+pymysql": "mysql"}


def engine_for(source: ServerSource) -> sqlalchemy.Engine:
    """Nothing is connected yet. Raises `ToolError` if nothing could be."""
    options = {}
    if source.url.drivername.startswith("postgresql+psycopg"):
        defaults = {
            "connect_timeout": _CONNECT_SECONDS,
            "application_name": "nbgate",
            "client_encoding": "utf8",  # Else a SQL_ASCII database gives bytes for all text.
        }
        options = {key: value for key, value in defaults.items() if key not in source.url.query}
    try:
        if not find_spec("pyarrow"):
            raise ModuleNotFoundError(name="pyarrow")
        engine = sqlalchemy.create_engine(
            source.url, poolclass=sqlalchemy.NullPool, connect_args=options
        )
    except ImportError as error:
        missing = error.name or "its driver"
        extra = _EXTRAS.get(source.url.drivername) or ("data" if missing == "pyarrow" else None)
        how = f"'nbgate[{extra}]'" if extra else f"DRIVER, for {source.url.drivername}"
        raise ToolError(
            f"The source {source.name} needs {missing} in the Python that nbgate's gate runs "
            f"on. The user can install it with: {sys.executable} -m pip install {how}"
        ) from None
    except (SQLAlchemyError, TypeError, ValueError):
        raise ToolError(
            f"SQLAlchemy cannot use the url of [source.{source.name}]. The user must check "
            f"it, and that {sys.executable} has the package for {source.url.drivername}."
        ) from None
    if engine.driver == "pymysql":
        sqlalchemy.event.listen(engine, "do_connect", connect_with_pymysql)
    return engine


def connect_with_pymysql(_: object, __: object, given: list[Any], named: dict[str, Any]) -> Any:
    """A handler of SQLAlchemy's event `do_connect`."""
    from nbgate.tools.sql.engines.pymysql_connection import QuickConnection

    return QuickConnection(*given, **named)
