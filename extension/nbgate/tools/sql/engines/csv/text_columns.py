"""Find the columns of a CSV file whose text, dates or flags DuckDB would misread in silence."""

from itertools import compress

import duckdb

from nbgate.tools.sql.engines.csv.column_probe import (
    GAPS,
    SAMPLE_ROWS,
    Mend,
    one_row,
    quoted,
    value_of,
)

# For each of DuckDB's guesses: a test of the whole column, what to read it as then, and why.
_MISFITS = {
    "DATE": (r"bool_or(regexp_matches({0}, '^\d{{4}}-.*:'))", "TIMESTAMP", "with times of day"),
    "TIMESTAMP": (
        r"bool_or(regexp_matches({0}, '^\d{{4}}-.*:[\d.]+ ?[-+]\d'))",
        "TIMESTAMPTZ",
        "with time zones",
    ),
    "BOOLEAN": (
        "bool_or(try_cast({0} AS BOOLEAN) IS NULL AND {0} IS NOT NULL) "
        "OR (min({0}) = max({0}) AND length(min({0})) = 1)",
        "VARCHAR",
        "as text, not as true and false",
    ),
}
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"[ T]\d\d:\d\d:[\d.]+"
_BEHIND_GAPS = {
    "DATE": _DAY,
    "TIMESTAMP": _DAY + _CLOCK,
    "TIMESTAMPTZ": rf"{_DAY}{_CLOCK}(Z|[-+][\d:]+)",
    "BOOLEAN": "(?i)true|false",
}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_ODDITIES = {
    "with the spaces around some values (`trim` removes them)": "bool_or({0} <> trim({0}))",
    "with no-break spaces, which do not match a typed one": "bool_or(contains({0}, chr(160)))",
    "with accents apart from their letters (`nfc_normalize` joins them)": (
        "bool_or({0} <> nfc_normalize({0}))"
    ),
    "as text, since its numbers have a currency or percent sign": (
        r"bool_and(regexp_full_match({0}, '-?[$€£¥] ?-?[\d.,]+|-?[\d., ]+[%€]'))"
    ),
    "as text, which does not sort by date (`strptime` reads it)": (
        rf"bool_and(regexp_full_match({{0}}, "
        rf"'(\d\d?[ -]{_MONTH}|{_MONTH} \d\d?,?)[ -](\d\d)?\d\d', 'i'))"
    ),
}


def misfits(
    connection: duckdb.DuckDBPyConnection, texts: str, types: dict[str, str]
) -> dict[str, Mend]:
    """DuckDB guesses from a sample, and cuts a later value down to fit its guess."""
    cases = {name: _MISFITS[kind] for name, kind in types.items() if kind in _MISFITS}
    tests = [test.format(quoted(name)) for name, (test, _, _) in cases.items()]
    found = zip(cases.items(), one_row(connection, tests, texts), strict=True)
    return {
        name: Mend(f"{quoted(name)}::{kind}", remark)
        for (name, (_, kind, remark)), holds in found
        if holds
    }


def behind_gaps(
    connection: duckdb.DuckDBPyConnection, texts: str, names: list[str]
) -> dict[str, Mend]:
    """The columns that are text only because of an NA, as R writes it, among dates or flags."""
    cases = [(name, kind) for name in names for kind in _BEHIND_GAPS]
    for rows in (f"({texts}) LIMIT {SAMPLE_ROWS}", texts):
        tests = [
            f"bool_and(CASE WHEN regexp_full_match({value}, '{_BEHIND_GAPS[kind]}') "
            f"THEN try_cast({value} AS {kind}) IS NOT NULL ELSE {value} IS NULL END) "
            f"AND count({value}) > 0"
            for value, kind in ((value_of(name), kind) for name, kind in cases)
        ]
        cases = list(compress(cases, one_row(connection, tests, rows)))
    return {name: Mend(f"({value_of(name)})::{kind}", f"as {kind}, {GAPS}") for name, kind in cases}


def kept_gaps(connection: duckdb.DuckDBPyConnection, texts: str, names: list[str]) -> list[str]:
    """Among words, NA can be Namibia."""
    found = one_row(connection, [f"bool_or({quoted(name)} = 'NA')" for name in names], texts)
    return [f"{name} with NA as text, not as NULL (`nullstr`)" for name in compress(names, found)]


def trimmed(names: list[str]) -> dict[str, Mend]:
    remark = "without the space after each delimiter"
    return {name: Mend(f"nullif(ltrim({quoted(name)}), '')", remark) for name in names}


def oddities(connection: duckdb.DuckDBPyConnection, texts: str, names: list[str]) -> list[str]:
    """A remark on each column of text on which a filter or a sort would go wrong."""
    cases = [(name, remark) for name in names for remark in _ODDITIES]
    tests = [_ODDITIES[remark].format(quoted(name)) for name, remark in cases]
    found = one_row(connection, tests, f"({texts}) LIMIT {SAMPLE_ROWS}")
    return [f"{name} {remark}" for (name, remark), holds in zip(cases, found, strict=True) if holds]
