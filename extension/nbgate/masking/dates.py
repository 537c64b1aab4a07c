"""Find the dates in a text, and the other ways in which a table may have each of them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

_NAMES = "january february march april may june july august september october november december"
_MONTHS = _NAMES.split()
_MONTH = rf"(?:{'|'.join(name[:3] for name in _MONTHS)})[a-z]{{0,6}}"
_DATE = re.compile(
    r"(?<![\w.])(?:(?P<y1>\d{4})(?P<mark>[-/.]|, )(?P<m1>\d\d?)(?P=mark)(?P<d1>\d\d?)"
    r"|(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<y2>\d{4})"
    rf"|(?P<d3>\d\d?)(?:st|nd|rd|th|\.)?[ -](?P<m3>{_MONTH})[ ,-]+(?P<y3>\d{{4}})"
    rf"|(?P<m4>{_MONTH})\.? (?P<d4>\d\d?)(?:st|nd|rd|th)?,? (?P<y4>\d{{4}})"
    r"|(?P<milliseconds>-?\d{4,8}00000))(?!\d)"
)
_MAY_HAVE_ONE = re.compile(r"19\d\d|20\d\d|00000")
_EPOCH, _DAY_MS = date(1970, 1, 1), 86_400_000


def find(folded: str) -> Iterator[tuple[int, int, date]]:
    """Each with its start and its end. `02/01/1990` is given as both of the days it can mean."""
    for found in _DATE.finditer(folded) if _MAY_HAVE_ONE.search(folded) else ():
        if found["milliseconds"]:  # As pandas writes a date in JSON.
            days, rest = divmod(int(found["milliseconds"]), _DAY_MS)
            if not rest:
                yield *found.span(), _EPOCH + timedelta(days)
            continue
        year = found["y1"] or found["y2"] or found["y3"] or found["y4"]
        pairs = [(found[f"m{n}"], found[f"d{n}"]) for n in (1, 3, 4)]
        pairs += [(found["second"], found["first"]), (found["first"], found["second"])]
        for month, day in (pair for pair in pairs if pair[0]):
            with suppress(ValueError):
                yield (*found.span(), date(int(year), _number(month), int(day)))


def spellings(day: date) -> list[str]:
    """In lower case."""
    year, name = day.year, _MONTHS[day.month - 1]
    found = [f"{day:%Y%m%d}"]
    for m, d in dict.fromkeys([(f"{day:%m}", f"{day:%d}"), (str(day.month), str(day.day))]):
        for mark in "-/.":
            found += map(mark.join, ((str(year), m, d), (d, m, str(year)), (m, d, str(year))))
        for month in (name, name[:3]):
            found += [f"{d} {month} {year}", f"{d}-{month}-{year}", f"{month} {d}, {year}"]
    return [*found, f"{day} 00:00:00", f"{day}t00:00:00"]


def _number(month: str) -> int:
    return int(month) if month.isdigit() else [name[:3] for name in _MONTHS].index(month[:3]) + 1
