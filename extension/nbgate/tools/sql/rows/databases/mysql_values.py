"""How MySQL's values are cast, read as exact text, and written back from that text."""

import re

from nbgate.tools.sql.rows.catalog import ServerColumn
from nbgate.tools.sql.rows.databases.base import INTEGERS

_BYTES = re.compile(
    r"(var)?binary|\w*blob|geom\w+|(multi)?(point|linestring|polygon)|vector",
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_PLAIN = re.compile(r"[ -&(-\[\]-~]*")
"""Printable ASCII with no quote or backslash, which means the same under every setting."""
_LABEL = re.compile(r"'((?:[^']|'')*)'")
_ZERO_TIME = "'0000-00-00 00:00:00'"


def is_exact_number(column: ServerColumn) -> bool:
    return bool(INTEGERS.fullmatch(column.kind)) or column.kind in ("decimal", "bit", "year")


def cast(value: str, column: ServerColumn) -> str:
    kind, size = column.kind, "".join(re.findall(r"\([\d,]+\)", column.type)[:1])
    if column.collation:
        # The catalogue shows an emoji in a label as a question mark.
        has_labels = kind in ("enum", "set") and "?" not in column.type
        text = _in_collation(_labelled(value, column) if has_labels else value, column)
        return f"RTRIM({text})" if kind == "char" else text
    if INTEGERS.fullmatch(kind) or kind == "year":
        # Unlike a cast to an integer, this rounds as an assignment does.
        return f"CAST({value} AS DECIMAL(20))"
    target = {
        **{name: f"{name}{size}" for name in ("decimal", "datetime", "time", "binary")},
        **{name: name for name in ("date", "float", "double", "json")},
        "timestamp": f"datetime{size}",
        "bit": "unsigned",
    }.get(kind)
    return f"CAST({value} AS {target})" if target else f"({value})"


def _in_collation(value: str, column: ServerColumn) -> str:
    charset = column.collation.partition("_")[0]
    return f"(CONVERT({value} USING {charset}) COLLATE {column.collation})"


def _labelled(value: str, column: ServerColumn) -> str:
    """An ENUM or a SET holds its own spelling of the labels, and takes numbers for them too."""
    quoted = _LABEL.findall(column.type)
    labels = [string(each.replace("''", "'").replace("\\\\", "\\")) for each in quoted]
    listed, text = ", ".join(labels), f"RTRIM({_in_collation(value, column)})"
    by_label = f"FIELD({text}, {listed})"
    if column.kind == "set":
        bits = (f"((FIND_IN_SET({each}, {text}) > 0) << {n})" for n, each in enumerate(labels))
        by_label = f"({' | '.join(bits)})"
    # A number's character set is `binary`. Digits in a text are a number if they are no label.
    is_number = f"{text} REGEXP '^[0-9]+$' AND (CHARSET({value}) = 'binary' OR NOT {by_label})"
    number = f"IF({is_number}, CAST({text} AS UNSIGNED), {by_label})"
    return f"COALESCE({'MAKE_SET' if column.kind == 'set' else 'ELT'}({number}, {listed}), {text})"


def as_text(value: str, column: ServerColumn) -> str:
    """An expression for a value's exact text. The server sends a bare column fastest."""
    if is_exact_number(column):
        is_plain = column.kind not in ("bit", "year") and "zerofill" not in column.type
        return value if is_plain else f"({value} + 0)"
    if column.kind in ("float", "double"):
        return f"({value} + 0e0)"  # A FLOAT by itself is printed with six digits.
    if column.kind == "timestamp":
        # In UTC, since an hour of local time occurs twice each year.
        utc = f"TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP({value}) SECOND"
        return f"IF({value} = 0, {_ZERO_TIME}, {utc})"
    if column.kind in ("date", "datetime", "time") or column.collation.startswith("utf8mb4"):
        return value
    if _BYTES.fullmatch(column.kind):
        return f"CONCAT('0x', HEX({value}))"
    return f"CONVERT({value} USING utf8mb4)"


def value_literal(text: str | None, column: ServerColumn) -> str:
    """An expression for the value from which `as_text` made this text."""
    if text is None:
        return "NULL"
    if is_exact_number(column) and _NUMBER.fullmatch(text):
        return text
    if _BYTES.fullmatch(column.kind):
        return f"X'{bytes.fromhex(text[2:]).hex()}'"
    if column.kind == "timestamp" and string(text) != _ZERO_TIME:
        return f"CONVERT_TZ({string(text)}, '+00:00', @@session.time_zone)"
    return string(text)


def string(text: str) -> str:
    return f"'{text}'" if _PLAIN.fullmatch(text) else f"_utf8mb4 X'{text.encode().hex()}'"
