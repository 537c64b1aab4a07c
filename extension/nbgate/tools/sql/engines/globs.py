"""Read the CSV files that a glob matches as one table, with nbgate's readers."""

import os
from collections.abc import Sequence

import duckdb

from nbgate.tables.csv.file import CsvFile
from nbgate.tables.csv.parts import CsvPart, column_names
from nbgate.tables.csv.typed import typed_query
from nbgate.tables.errors import Unreadable
from nbgate.tables.partitions import partition_of
from nbgate.tables.remarks import some
from nbgate.texts.binary import Binary


def csv_query(
    connection: duckdb.DuckDBPyConnection, paths: Sequence[str], *, with_filename: bool
) -> tuple[str | None, list[str]]:
    """SQL for their rows, unless all are empty, and remarks.

    As in DuckDB, a folder such as `year=2024` gives a column, if every path has it. It never
    replaces a column of the file.
    """
    partitions = {path: partition_of(path) for path in paths}
    shared = sorted(set.intersection(*map(set, partitions.values())))
    parts = []
    for path in paths:
        constants = {name: partitions[path][name] for name in shared}
        if (file := _opened(path)).names:
            parts.append(
                CsvPart(file, path, constants | ({"filename": path} if with_filename else {}))
            )
    if not parts:
        return None, ["as no rows, since its files are empty"]
    column_names(parts)
    # The delimiter hints at the decimal mark, so only files that share it share their types.
    groups: dict[str, list[CsvPart]] = {}
    for part in parts:
        groups.setdefault(part.file.layout.delimiter, []).append(part)
    typed = [typed_query(connection, group) for group in groups.values()]
    queries = [query for query, _ in typed]
    if len(queries) > 1:
        _check_types(connection, queries, [group[0].name for group in groups.values()])
    remarks = [remark for _, said in typed for remark in said]
    own = {name for part in parts for name in part.columns}
    if narrow := [part.name for part in parts if len(part.columns) < len(own)]:
        remarks.append(f"NULL in the columns that are missing from {some(narrow)}")
    return " UNION ALL BY NAME ".join(f"({query})" for query in queries), remarks


def _opened(path: str) -> CsvFile:
    if not os.access(path, os.R_OK):
        raise Unreadable(f"{path} cannot be opened, or policy hides it")
    try:
        return CsvFile(path)
    except Binary as what:
        raise Unreadable(f"{path} is {what}, not text") from None
    except Unreadable as why:
        raise Unreadable(f"in {path}, {why}") from None


def _check_types(
    connection: duckdb.DuckDBPyConnection, queries: Sequence[str], files: Sequence[str]
) -> None:
    """A union would cast a column to one type, and could round or respell its values."""
    seen: dict[str, tuple[str, str]] = {}
    for query, file in zip(queries, files, strict=True):
        relation = connection.sql(query)
        for name, kind in zip(relation.columns, map(str, relation.types), strict=True):
            first, other = seen.setdefault(name.lower(), (kind, file))
            if kind != first and {kind, first} != {"BIGINT", "DOUBLE"}:
                raise Unreadable(
                    f"{other} and {file} have different delimiters, and {name} is {first} in one "
                    f"and {kind} in the other"
                )
