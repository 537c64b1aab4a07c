"""Find the columns of a CSV file that hold numbers which DuckDB would take for text, or round."""

import duckdb

from nbgate.tools.sql.engines.csv.column_probe import (
    GAPS,
    SAMPLE_ROWS,
    Mend,
    literal,
    one_row,
    quoted,
    value_of,
)

_SPACES = "[ \u00a0\u202f'\u2019]"
_POINT = r"[-+]?(((0|[1-9]\d{0,17})(\.\d*)?|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity)|nan|NaN)"
_PATTERNS = {
    "whole": r"[-+]?(0|[1-9]\d{0,17})",
    "point": _POINT,
    "comma": rf"[-+]?(0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}((\.|{_SPACES})\d{{3}})+)(,\d+)?",
    "grouped": rf"[-+]?(0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}((,|{_SPACES})\d{{3}})+)(\.\d+)?",
}
_UNFIT = {
    "BIGINT": r"regexp_matches({0}, '[^-+0-9 ]|^0\d')",
    "DOUBLE": "try_cast({0} AS DOUBLE) IS NULL AND trim({0}) <> ''",
}


def mends(
    connection: duckdb.DuckDBPyConnection, texts: str, types: dict[str, str], european: bool
) -> dict[str, Mend]:
    """`texts` is a query for the file with every column as text. `types` are DuckDB's guesses."""
    candidates = [name for name, kind in types.items() if kind in ("VARCHAR", "DOUBLE")]
    early = _shapes(connection, f"({texts}) LIMIT {SAMPLE_ROWS}", candidates)
    doubtful = [
        name
        for name, shapes in early.items()
        if shapes and (types[name] == "VARCHAR" or (european and "comma" in shapes))
    ]
    unfit = _unfit(connection, texts, types)
    found = _shapes(connection, texts, [*doubtful, *unfit])
    commas = any("comma" in shapes and "grouped" not in shapes for shapes in found.values())
    points = any("grouped" in shapes and "comma" not in shapes for shapes in found.values())
    if commas or points:
        # A column that could be read either way follows the others.
        fits, others = ("comma", {"grouped", "point"}) if commas else ("grouped", {"comma"})
        found = {name: s - others if fits in s else s for name, s in found.items()}
    return {
        name: _mend(name, shapes, plausible=types[name] == "DOUBLE" and name not in unfit)
        for name, shapes in found.items()
        if shapes or name in unfit
    }


def strays(connection: duckdb.DuckDBPyConnection, texts: str, names: list[str]) -> list[str]:
    """A remark on each column of text that is mostly numbers, such as for one #DIV/0! in it."""
    tests = [
        f"CASE WHEN count(try_cast({v} AS DOUBLE)) * 2 > count({v}) "
        f"THEN min({v}[:40]) FILTER (try_cast({v} AS DOUBLE) IS NULL) END"
        for v in (f"({value_of(name)})" for name in names)
    ]
    found = one_row(connection, tests, f"({texts}) LIMIT {SAMPLE_ROWS}")
    return [
        f"{name} as text, since {stray!r} is not a number (TRY_CAST skips such values)"
        for name, stray in zip(names, found, strict=True)
        if stray
    ]


def _unfit(connection: duckdb.DuckDBPyConnection, texts: str, types: dict[str, str]) -> list[str]:
    """DuckDB goes by a sample. Later, it rounds 1.5 to an integer, cuts 007, and fails at NA."""
    names = [name for name, kind in types.items() if kind in _UNFIT]
    tests = [f"bool_or({_UNFIT[types[name]].format(quoted(name))})" for name in names]
    found = one_row(connection, tests, texts)
    return [name for name, odd in zip(names, found, strict=True) if odd]


def _shapes(
    connection: duckdb.DuckDBPyConnection, rows: str, names: list[str]
) -> dict[str, set[str]]:
    """For each column that has a value, the patterns that all its values fit."""
    tests = [
        f"bool_and(regexp_full_match(value{n}, {literal(pattern)}))"
        for n in range(len(names))
        for pattern in _PATTERNS.values()
    ]
    values = ", ".join(f"{value_of(name)} AS value{n}" for n, name in enumerate(names))
    found = iter(one_row(connection, tests, f"SELECT {values} FROM ({rows})"))
    return {name: {shape for shape in _PATTERNS if next(found)} for name in names}


def _mend(name: str, shapes: set[str], *, plausible: bool) -> Mend:
    """A column is `plausible` if DuckDB could read all of it with a decimal point."""
    value, text = value_of(name), quoted(name)
    if "whole" in shapes:
        return Mend(f"({value})::BIGINT", f"as integers, {GAPS}")
    if shapes == {"comma"}:
        bare = f"regexp_replace({value}, '[^-+0-9,]', '', 'g')"
        return Mend(f"replace({bare}, ',', '.')::DOUBLE", "with a decimal comma")
    if "point" in shapes and plausible:
        return Mend(f"{text}::DOUBLE", "with a decimal point, though 1.234 could mean 1234 there")
    if "point" in shapes:
        return Mend(f"({value})::DOUBLE", f"as decimals, {GAPS}")
    if shapes == {"grouped"}:
        bare = f"regexp_replace({value}, '[^-+0-9.]', '', 'g')"
        return Mend(f"{bare}::DOUBLE", "without separators of thousands")
    if shapes:
        why = "as text, since 1,234 can be 1234 or 1.234 (set `thousands` or `decimal_separator`)"
        return Mend(text, why)
    return Mend(text, "as text, since not all values are plain numbers")
