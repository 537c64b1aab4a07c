"""Name the one operation that turns every old time into its new one, if there is such a one."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbgate.diffs.inside.engine.patterns import Lossy
from nbgate.diffs.inside.engine.session import mapped
from nbgate.diffs.inside.engine.version import Column, Numbers
from nbgate.diffs.inside.finding import many

Integers = NDArray[np.int64]

_BILLION = 10**9
_DAY, _HOUR = 86_400, 3_600
_UNITS = {"day": _DAY, "hour": _HOUR, "minute": 60, "second": 1}
_FRACTIONS = {"millisecond": 10**6, "microsecond": 10**3, "nanosecond": 1}
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": _BILLION}
_ZONE = r"(:\d\d(\.\d+)?)(Z| UTC|[-+]\d\d(:?\d\d)?)$"


class Times(NamedTuple):
    """Exact times. Neither a float nor one integer holds both the years and the nanoseconds."""

    seconds: Integers
    """Since 1970, in UTC."""
    clock: Integers
    """The same, as a clock in their time zone shows them."""
    nanoseconds: Integers
    is_zoned: bool


def times_of(column: Column, values: pa.ChunkedArray, numbers: Numbers) -> Times:
    """`numbers` are the same values on the column's scale, and are all finite."""
    if pa.types.is_timestamp(values.type):
        unit = values.type.unit
        seconds, rest = np.divmod(values.cast(pa.int64()).to_numpy(), _PER_SECOND[unit])
        clock, zone = seconds, column.declared.partition("tz=")[2].rstrip("]")
        # A zone that this machine does not know is read as UTC.
        with suppress(pa.ArrowInvalid):
            local = pc.local_timestamp(pa.array(seconds, pa.timestamp("s", zone or None)))
            clock = local.cast(pa.int64()).to_numpy()
        return Times(seconds, clock, rest * (_BILLION // _PER_SECOND[unit]), column.is_zoned)
    clock = seconds = np.floor(numbers).astype(np.int64)
    if column.is_zoned:
        bare = f"try_cast(regexp_replace(v, '{_ZONE}', '\\1') AS TIMESTAMP)"
        clock = mapped(f"coalesce(floor(epoch({bare})), 0)::BIGINT", v=values).to_numpy()
    microseconds = np.round((numbers - seconds) * 10**6).astype(np.int64)
    return Times(seconds, clock, microseconds * 1_000, column.is_zoned)


def of_times(old: Times, new: Times) -> str:
    if np.array_equal(old.nanoseconds, new.nanoseconds) and (rule := _rezoned(old, new)):
        return rule
    if rule := _cut(old, new):
        return rule
    seconds = new.seconds - old.seconds if old.is_zoned == new.is_zoned else new.clock - old.clock
    carried, nanoseconds = np.divmod(new.nanoseconds - old.nanoseconds, _BILLION)
    seconds = seconds + carried
    if not (np.ptp(seconds) or np.ptp(nanoseconds)):
        shift = int(seconds[0]) * _BILLION + int(nanoseconds[0])
        return f"shifted by {_span(abs(shift))}, {'later' if shift > 0 else 'earlier'}"
    if not (nanoseconds.any() or (seconds % _HOUR).any()) and np.ptp(seconds) == _HOUR:
        low, high = sorted((abs(int(seconds.min())), abs(int(seconds.max()))))
        return f"shifted by {low // _HOUR} or {_span(high * _BILLION)}, as between time zones"
    if not nanoseconds.any() and _has_day_and_month_swapped(old.clock, new.clock):
        return "day and month swapped"
    return _rounded(new, abs(seconds * float(_BILLION) + nanoseconds))


def _rezoned(old: Times, new: Times) -> str:
    """Whether they are the same instants, or the same times on the clock."""
    same_instants = np.array_equal(old.seconds, new.seconds)
    same_clocks = np.array_equal(old.clock, new.clock)
    if old.is_zoned != new.is_zoned:
        how = "dropped" if old.is_zoned else "added"
        if same_clocks:
            return f"time zone {how}, with the clock times kept"
        if same_instants:
            return "converted to UTC" if old.is_zoned else "converted from UTC"
    elif same_instants and same_clocks:
        return "the same times, written in another way"
    elif same_instants:
        zones = [len(np.unique(times.clock - times.seconds)) for times in (old, new)]
        if zones[1] < zones[0]:
            return Lossy("the same instants, with their time zones merged")
        return "the same instants, in another time zone"
    elif same_clocks:
        return "the same clock times, in another time zone"
    return ""


def _cut(old: Times, new: Times) -> str:
    for unit, length in () if new.nanoseconds.any() else _UNITS.items():
        if np.array_equal(new.clock, old.clock // length * length):
            return Lossy("time of day dropped" if unit == "day" else f"cut to the {unit}")
    for unit, length in _FRACTIONS.items() if np.array_equal(new.clock, old.clock) else ():
        if np.array_equal(new.nanoseconds, old.nanoseconds // length * length):
            return Lossy(f"cut to the {unit}")
    return ""


def _rounded(new: Times, moved: Numbers) -> str:
    """`moved` is by how many nanoseconds each time has changed."""
    for unit, length in () if new.nanoseconds.any() else _UNITS.items():
        if not (new.clock % length).any() and 2 * moved.max() <= length * _BILLION:
            return Lossy(f"rounded to the {unit}")
    for unit, length in _FRACTIONS.items():
        if not (new.nanoseconds % length).any() and 2 * moved.max() <= length:
            return Lossy(f"rounded to the {unit}")
    return ""


def _has_day_and_month_swapped(old: Integers, new: Integers) -> bool:
    """With the same year and time of day."""
    (year, month, day, time), after = _calendar(old), _calendar(new)
    return all(map(np.array_equal, (year, day, month, time), after))


def _calendar(seconds: Integers) -> tuple[Integers, ...]:
    """The year, month, day and second of the day, each counted from 0."""
    days = (seconds // _DAY).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    return *np.divmod(months.astype(np.int64), 12), (days - months).astype(np.int64), seconds % _DAY


def _span(nanoseconds: int) -> str:
    """In the largest unit that measures it exactly."""
    lengths = {unit: seconds * _BILLION for unit, seconds in _UNITS.items()} | _FRACTIONS
    unit = next(unit for unit, length in lengths.items() if nanoseconds % length == 0)
    return many(nanoseconds // lengths[unit], unit)
