"""PostgreSQL's text cannot hold NUL, so it is kept as a pair of Unicode's noncharacters."""

import json
import re
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.types.json import set_json_dumps, set_json_loads

from nbgate.journal.column_types import JsonText, json_text

_MARK, _NUL = "\ufdd0", "\ufdd0\ufdd1"
_PAIR = re.compile("\ufdd0[\ufdd0\ufdd1]")
_JSON_ESCAPE = re.compile(r"\\\\|\\u0000")


def adapt(connection: psycopg.Connection[Any]) -> None:
    connection.adapters.register_dumper(str, _TextDumper)
    for name in ("text", "varchar"):
        connection.adapters.register_loader(name, _TextLoader)
    set_json_dumps(_dump_json, connection)
    set_json_loads(_load_json, connection)


def _dump(text: str) -> bytes:
    if isinstance(text, JsonText) and "\\u0000" in text:
        # The type json takes this escape, but every operator on that value would then fail.
        text = _JSON_ESCAPE.sub(lambda found: found[0] if found[0] == "\\\\" else "\0", text)
    return text.replace(_MARK, 2 * _MARK).replace("\0", _NUL).encode(errors="replace")


def _load(data: Buffer) -> str:
    text = str(data, "utf-8")
    if _MARK not in text:
        return text
    return _PAIR.sub(lambda found: "\0" if found[0] == _NUL else _MARK, text)


def _dump_json(value: object) -> bytes:
    return _dump(json_text(value))


def _load_json(data: str | bytes) -> Any:
    try:
        return json.loads(_load(data) if isinstance(data, bytes) else data, strict=False)
    except (ValueError, RecursionError):
        return None  # Written by hand. One such row must not stop an auditor's whole listing.


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return _dump(obj)


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        return _load(data)
