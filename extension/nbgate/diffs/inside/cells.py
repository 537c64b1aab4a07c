"""When two cells of a CSV file hold the same value, though they are spelt differently."""

import re
from collections.abc import Hashable
from decimal import Decimal, InvalidOperation

MISSING = frozenset(
    ("", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "None", "NaN", "nan", "\\N")
)
TRUTHS = {
    spelling: (word == "true",)
    for word in ("true", "false")
    for spelling in (word, word.upper(), word.title())
}
"""In tuples, since True equals 1."""
EXACT = 2.0**53
"""From here on, a float cannot tell neighbouring integers apart."""

WHOLE, DECIMAL, TRUTH, TEXT = "whole numbers", "decimals", "true or false", "text"

# 007 and +49 are codes, not numbers: they do not survive being read as one.
_PLAIN = r"(?:(?:0|[1-9][0-9]*)(?:{0}[0-9]*)?|{0}[0-9]+)(?:[eE][-+]?[0-9]+)?"
NUMBERS = {
    False: rf" *-?{_PLAIN.format('[.]')} *",
    True: rf" *-?(?:{_PLAIN.format('[.,]')}|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+,[0-9]+) *",
}
"""By whether a comma may be the decimal mark. pyarrow reads these patterns too."""
_MATCHERS = {comma: re.compile(pattern).fullmatch for comma, pattern in NUMBERS.items()}


def value_of(cell: str, comma: bool) -> Hashable:
    if cell in MISSING:
        return None
    if not _MATCHERS[comma](cell):
        return TRUTHS.get(cell, cell)
    digits = cell.replace(".", "").replace(",", ".") if "," in cell else cell
    number = float(digits)
    if abs(number) < EXACT:
        return number + 0.0
    try:
        return Decimal(digits)
    except InvalidOperation:
        return cell


def kind_of(value: Hashable) -> str:
    if isinstance(value, float):
        return WHOLE if value.is_integer() else DECIMAL
    if isinstance(value, Decimal):
        return WHOLE
    return "" if value is None else TRUTH if isinstance(value, tuple) else TEXT


def common_kind(kinds: set[str]) -> str:
    kinds = kinds - {""}
    if len(kinds) < 2:
        return next(iter(kinds), "")
    return DECIMAL if kinds == {WHOLE, DECIMAL} else TEXT
