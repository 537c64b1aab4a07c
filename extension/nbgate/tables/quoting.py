"""Put names, text and paths into SQL so that they stay what they are."""

import os
import re
from collections.abc import Sequence


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def exact_files(paths: Sequence[str]) -> str:
    """Arguments for DuckDB's readers that name just these files, and take no column from a path."""
    patterns = (re.sub(r"[*?\[]", r"[\g<0>]", os.path.abspath(path)) for path in paths)
    return f"[{', '.join(map(literal, patterns))}], hive_partitioning = false"


def one_file(path: str) -> str:
    return exact_files([path])
