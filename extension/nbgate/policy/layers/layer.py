"""Read one policy file's bytes into a layer."""

import codecs
import hashlib
import os
import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

from pydantic import ValidationError

from nbgate.core.model import JsonObject
from nbgate.policy.hosts import Hosts
from nbgate.policy.language.document import Document, Key
from nbgate.policy.language.lines import Lines
from nbgate.policy.language.mistakes import BrokenFile, Mistake, at, check_lock, first_mistake
from nbgate.policy.language.settings import Settings
from nbgate.policy.language.variables import expand
from nbgate.policy.rules.examples import check_examples
from nbgate.policy.rules.patterns import PathGlob
from nbgate.policy.rules.rule import Rule

MAX_BYTES = 16 * 2**20
MAX_KEY_PARTS = 64

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SERVER_NAME = re.compile(r"(?!.*__)[A-Za-z][A-Za-z0-9_-]{0,31}(?<!_)")
# tomllib takes time and memory by the square of the number of parts in a key.
_LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_KEY_PARTS}}}"""
)
_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_SYNTAX_HINTS = (
    (r"[“”‘’]", "use straight quotes"),  # noqa: RUF001
    (r"\xa0", "this line holds a no-break space"),
    (r"=\s*(True|False)\b", "write true and false in lower case"),
    (r"=\s*(?!true|false)[A-Za-z~/*$.]", "put text in quotes"),
    (r"\\", "folders are separated by /"),
    (r"^\s*\[rule\]", "each rule starts with [[rule]], in double brackets"),
    (r"^\s*\w+\s*:", 'write key = "value"'),
)


@dataclass(frozen=True, eq=False)
class Layer:
    file: str
    sha256: str
    document: Document
    settings: dict[tuple[str, ...], Any]
    """Each value that the file sets, by its key, such as `("sandbox", "backend")`."""
    rules: tuple[Rule, ...]
    lines: Lines


def parse_layer(file: str, data: bytes, home: str) -> Layer:
    """Raises `BrokenFile`."""
    if len(data) > MAX_BYTES:
        raise BrokenFile(file, 1, f"the file is larger than {MAX_BYTES // 2**20} MiB")
    text = _decode(file, data)
    tables = _parse_toml(file, text)
    lines = Lines(text)
    try:
        document = _validate(tables)
        rules = tuple(
            Rule(table, n, file, lines.of(("rule", n))) for n, table in enumerate(document.rule)
        )
        for position, rule in enumerate(rules):
            check_examples(rule, position, os.path.dirname(file) or "/workspace", home)
    except Mistake as mistake:
        raise BrokenFile(file, lines.of(mistake.key), str(mistake)) from None
    digest = hashlib.sha256(data).hexdigest()
    return Layer(file, digest, document, _flatten(document), rules, lines)


@cache
def preset(name: str) -> Layer:
    data = resources.files("nbgate_policies").joinpath(f"{name}.toml").read_bytes()
    return parse_layer(f"preset {name}", data, "/home")


def _decode(file: str, data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and 0 in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        # A guess at a legacy code page could turn a denied path into one that matches nothing.
        line = data.count(b"\n", 0, error.start) + 1
        raise BrokenFile(file, line, "this is not UTF-8 text; save the file as UTF-8") from None
    return re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))


def _parse_toml(file: str, text: str) -> JsonObject:
    if key := _LONG_KEY.search(text):
        line = text.count("\n", 0, key.start()) + 1
        raise BrokenFile(file, line, f"a key has more than {MAX_KEY_PARTS} parts")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise BrokenFile(file, 1, "values are nested too deeply") from None
    except ValueError as error:
        rows = text.rstrip().split("\n")
        position = _POSITION.search(str(error))
        line = min(int((position and position[1]) or len(rows)), len(rows))
        hints = [hint for pattern, hint in _SYNTAX_HINTS if re.search(pattern, rows[line - 1])]
        message = f"not valid TOML ({_POSITION.sub('', str(error))})"
        raise BrokenFile(file, line, "; ".join([message, *hints[:1]])) from None


def _validate(tables: JsonObject) -> Document:
    try:
        document = Document.model_validate(tables)
    except ValidationError as error:
        raise first_mistake(error) from None
    paths = {
        ("sandbox", "read"): document.sandbox.read,
        ("sandbox", "write"): document.sandbox.write,
        ("workspace", "include"): document.workspace.include,
        ("skills", "folders"): document.skills.folders,
    }
    for key, values in paths.items():
        with at(*key):
            if any("*" in value.removesuffix("/**") for value in values):
                raise ValueError("give files or folders, not globs")
            for value in values:
                expand(value)
    globs: dict[Key, tuple[str, ...]] = {("sandbox", "hide"): document.sandbox.hide}
    globs |= {("credentials", name, "files"): c.files for name, c in document.credentials.items()}
    for place, values in globs.items():
        with at(*place):
            for value in values:
                PathGlob.parse(value)
    for name, profile in document.credentials.items():
        with at("credentials", name, "hosts"):
            Hosts(profile.hosts)
    with at("operator", "lock"):
        for lock in document.operator.lock:
            check_lock(lock)
    _check_server_names(document)
    return document


def _check_server_names(document: Document) -> None:
    """All that precedes the first `__` in a tool's name is its server's, so no two can clash."""
    for name in document.mcp:
        with at("mcp", name):
            if not _SERVER_NAME.fullmatch(name):
                raise ValueError(
                    "a server's name is at most 32 letters, digits, - and single _, with a letter "
                    "first and no _ last"
                )


def _flatten(document: Document) -> dict[tuple[str, ...], object]:
    flat: dict[tuple[str, ...], object] = {}
    given = document.model_dump(include={"mode", *Settings.model_fields}, exclude_unset=True)
    for table, content in given.items():
        if table == "mode":
            flat[(table,)] = content
        elif table == "tool":
            flat |= {(table, n, k): v for n, keys in content.items() for k, v in keys.items()}
        else:
            # A named source, server or profile is replaced whole: its keys belong together.
            flat |= {(table, key): value for key, value in content.items()}
    return flat
