"""Look among columns of text for dates, and for what would mislead a query."""

import duckdb

from nbgate.tables.csv.spelling import NUMBERS, SAMPLE_ROWS, Shape, shapes_in, value_of
from nbgate.tables.quoting import literal, quoted

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMERIC_DATE = r"(\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d{4}[-/.]\d\d?[-/.]\d\d?)([ T]\d\d?:\d\d.*)?"
_ALL_DATES = f"bool_and(regexp_full_match({value_of('v')}, {literal(_NUMERIC_DATE)}))"
_FOUR_DIGIT_YEAR = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})( .*)?"
# Nobody writes the month first between points.
_DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_ODDITIES = {
    "with the spaces around some values (`trim` removes them)": "bool_or(v <> trim(v))",
    "with no-break spaces, which do not match a typed one": "bool_or(contains(v, chr(160)))",
    "with accents apart from their letters (`nfc_normalize` joins them)": (
        "bool_or(v <> nfc_normalize(v))"
    ),
    "with ' as part of its values (`quote`)": "bool_and(v LIKE '''%''')",
    "as text, since its numbers have a currency or percent sign": (
        r"bool_and(regexp_full_match(v, '-?[$€£¥] ?-?[\d.,]+|-?[\d., ]+[%€]'))"
    ),
    "as text, which does not sort by date (`strptime` reads it)": (
        "bool_and(regexp_full_match(v, "
        rf"'(\d\d?[ -]{_MONTH}|{_MONTH} \d\d?,?)[ -](\d\d)?\d\d', 'i'))"
    ),
}


def dates(
    connection: duckdb.DuckDBPyConnection, rows: str, columns: list[str]
) -> dict[str, tuple[str, str]]:
    """SQL and a remark for each column of dates like 31/01/2024. In any doubt, it stays text."""
    found = _aggregate_each(connection, f"FROM ({rows}) LIMIT {SAMPLE_ROWS}", columns, [_ALL_DATES])
    return {c: _as_date(connection, rows, c) for c, (is_date,) in found.items() if is_date}


def _as_date(connection: duckdb.DuckDBPyConnection, rows: str, column: str) -> tuple[str, str]:
    value = value_of(column)
    forms = [day + clock for day in _DAYS for clock in _CLOCKS]
    for limit in (f"LIMIT {SAMPLE_ROWS}", ""):
        tests = [f"bool_and(regexp_full_match(v, {literal(_FOUR_DIGIT_YEAR)}))"]
        tests += [f"bool_and(try_strptime(v, '{form}') IS NOT NULL)" for form in forms]
        values = f"SELECT {value} AS v FROM ({rows}) WHERE v IS NOT NULL {limit}"
        has_years, *fits = connection.execute(
            f"SELECT {', '.join(tests)} FROM ({values})"
        ).fetchall()[0]
        forms = [form for form, fit in zip(forms, fits, strict=True) if fit and has_years]
    if len(forms) == 1:
        kind = "TIMESTAMP" if " " in forms[0] else "DATE"
        return f"strptime({value}, '{forms[0]}')::{kind}", f"as dates like {forms[0]}"
    why = "are not all spelt alike"
    if forms or not has_years:
        why = "do not tell the order of day, month and year"
    return column, f"as text, since its dates {why} (`strptime` or `dateformat` reads them)"


def oddities(
    connection: duckdb.DuckDBPyConnection, rows: str, columns: list[str], *, has_gaps: bool
) -> list[tuple[str, str]]:
    """Each column on which a filter or a sort would go wrong, with a remark."""
    value = value_of("v")
    stray = (
        f"CASE WHEN count(try_cast({value} AS DOUBLE)) * 2 > count({value}) "
        f"THEN min({value}[:40]) FILTER (try_cast({value} AS DOUBLE) IS NULL) END"
    )
    sample = f"FROM ({rows}) LIMIT {SAMPLE_ROWS}"
    remarks = []
    found = _aggregate_each(connection, sample, columns, [stray, *_ODDITIES.values()])
    for column, (word, *holds) in found.items():
        if word:
            why = f"as text, since {word!r} is not a number (TRY_CAST skips such values)"
            remarks.append((column, why))
        remarks += [(column, remark) for remark, hold in zip(_ODDITIES, holds, strict=True) if hold]
    if has_gaps:
        # Among words, NA can be Namibia.
        found = _aggregate_each(connection, rows, columns, ["bool_or(v = 'NA')"])
        remark = "with NA as text, not as NULL (`nullstr`)"
        remarks += [(column, remark) for column, (has_na,) in found.items() if has_na]
    return remarks


def about_strings(
    connection: duckdb.DuckDBPyConnection, rows: str, names: list[str]
) -> list[tuple[str, str]]:
    """Like `oddities`, for columns that a sheet or JSON declares to be text, and that stay so."""
    columns = {quoted(name): name for name in names}
    sample = f"FROM ({rows}) LIMIT {SAMPLE_ROWS}"
    dated = _aggregate_each(connection, sample, list(columns), [_ALL_DATES])
    remarks, words = [], []
    for column, shape in zip(columns, shapes_in(connection, sample, list(columns)), strict=True):
        if shape & ~Shape.GAP and shape in NUMBERS:
            remarks.append((column, "as text, as stored, which does not sort by number"))
        elif dated.get(column) == [True]:
            remarks.append((column, "as text, as stored, though it holds dates (`strptime`)"))
        else:
            words.append(column)
    remarks += oddities(connection, rows, words, has_gaps=False)
    return [(columns[column], remark) for column, remark in remarks]


def _aggregate_each(
    connection: duckdb.DuckDBPyConnection, rows: str, columns: list[str], aggregates: list[str]
) -> dict[str, list[object]]:
    """The aggregates over `v`, for each column."""
    if not columns:
        return {}
    cells = f"SELECT unnest(range({len(columns)})) n, unnest([{', '.join(columns)}]) v"
    query = f"SELECT n, {', '.join(aggregates)} FROM ({cells} FROM ({rows})) GROUP BY n ORDER BY n"
    return {columns[n]: found for n, *found in connection.execute(query).fetchall()}
