"""Put names, text and paths into SQL so that they stay what they are."""

import os
import re


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def one_file(path: str) -> str:
    """Arguments for DuckDB's readers that name just this file, and take no column from its path."""
    pattern = re.sub(r"[*?\[]", r"[\g<0>]", os.path.abspath(path))
    return f"{literal(pattern)}, hive_partitioning = false"
