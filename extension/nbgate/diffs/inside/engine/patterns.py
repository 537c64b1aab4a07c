"""Name the one operation that turns every old value into its new one, if there is such a one."""

import numpy as np
import pyarrow as pa

from nbgate.diffs.inside.engine.session import select
from nbgate.diffs.inside.engine.storage import blocks, spread
from nbgate.diffs.inside.engine.version import Numbers
from nbgate.diffs.inside.finding import many


class Lossy(str):
    """The name of an operation after which the old values cannot be worked out again."""


RECODED = "recoded"
MERGED = Lossy("recoded, with some values merged")
CONSTANT = Lossy("set to one value")
OVERWRITTEN = Lossy("overwritten")

_SAMPLE = 200
_PLACES = range(-6, 13)
_DATE_FORMS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%b %d, %Y")
_SAME_DATE = "coalesce(try_cast({} AS TIMESTAMP) = try_strptime({}, '{}'), false)"
_TEXT_RULES = {
    **{f"dates now written as {f}": _SAME_DATE.format("a", "b", f) for f in _DATE_FORMS},
    **{f"dates read as {f}, now ISO": _SAME_DATE.format("b", "a", f) for f in _DATE_FORMS},
    "accents stored in another way": "nfc_normalize(a) = nfc_normalize(b)",
    "spaces trimmed": "b = trim(a)",
    "made lower case": "b = lower(a)",
    "made upper case": "b = upper(a)",
    "changed in letter case only": "lower(a) = lower(b)",
    "changed in spaces and letter case only": (
        "lower(replace(a, ' ', '')) = lower(replace(b, ' ', ''))"
    ),
    Lossy("leading zeros lost"): "a LIKE '0%' AND regexp_replace(b, '\\.0$', '') = ltrim(a, '0')",
    "padded with zeros": "b LIKE '0%' AND a = ltrim(b, '0')",
    Lossy("accents lost"): "b = strip_accents(a)",
    # A wrong encoding makes `Â£` of `£`.
    "text added": "contains(b, a) AND try_cast(b AS DOUBLE) IS NULL AND NOT contains(b, 'Â')",
    Lossy("characters outside ASCII changed"): (
        "regexp_replace(a, '[^ -~]|\\?', '', 'g') = regexp_replace(b, '[^ -~]|\\?', '', 'g')"
    ),
    Lossy("cut short"): "starts_with(a, b)",
}


def of_texts(old: pa.ChunkedArray, new: pa.ChunkedArray, only: str = "") -> str:
    """The first rule that holds for all. Given `only`, no other is tried."""
    rules = {rule: test for rule, test in _TEXT_RULES.items() if rule == only or not only}
    tests = ", ".join(f"bool_and({test}) AS c{n}" for n, test in enumerate(rules.values()))
    (holds,) = select(f"SELECT {tests} FROM t", a=old, b=new).to_pylist()
    return next((rule for rule, hold in zip(rules, holds.values(), strict=True) if hold), "")


def of_numbers(old: Numbers, new: Numbers) -> str:
    """A sample rules most out. A rule is named only if it holds for every cell."""
    some = spread(len(old), _SAMPLE)
    with np.errstate(all="ignore"):
        return _of_amounts(old[some], new[some]) and _of_amounts(old, new)


def of_order(old: Numbers, new: Numbers) -> str:
    is_moved = len(old) > 2 and np.array_equal(np.sort(old), np.sort(new))
    return Lossy("the same values, moved to other rows") if is_moved else ""


def _close(one: Numbers, other: Numbers | float, tolerance: float = 1e-9) -> bool:
    """A block at a time, since most rules fail in the first."""
    others = np.broadcast_to(other, one.shape)
    parts = ((one[block], others[block]) for block in blocks(len(one)))
    return all(np.array_equal(a, b) or np.allclose(a, b, tolerance, 0) for a, b in parts)


def _of_amounts(old: Numbers, new: Numbers) -> str:
    if _close(new, old, 1e-14):
        return "changed in the last digits only"
    if rounding := _rounding(old, new):
        return rounding
    if _is_narrowed(old, new):
        return Lossy("rounded to 32-bit floats")
    # Any two numbers differ by some factor, so it takes two different ones to show a rule.
    if old.min() == old.max():
        return ""
    if len(set(new[:_SAMPLE].tolist())) <= 2 and (limits := _limits(old, new)):
        return limits
    low, high = np.argmin(old), np.argmax(old)
    largest = low if abs(old[low]) > abs(old[high]) else high
    factor = new[largest] / old[largest]
    if factor and all(_close(new[block], old[block] * factor) for block in blocks(len(old))):
        if factor == -1:
            return "sign flipped"
        is_division = abs(factor) < 1 and _close(np.round([1 / factor], 4), 1 / factor)
        return f"÷ {1 / factor:,.10g}" if is_division else f"\u00d7 {factor:,.10g}"
    shift = float(np.median(new[:_SAMPLE] - old[:_SAMPLE]))
    if _close(new - old, shift, 1e-6):
        return f"+ {shift:,.6g}" if shift > 0 else f"\u2212 {-shift:,.6g}"
    slope = (new[high] - new[low]) / (old[high] - old[low])
    is_linear = np.allclose(new, new[low] + (old - old[low]) * slope, 0, 1e-9 * np.ptp(new))
    return "rescaled" if slope and is_linear and len(np.unique(old[:_SAMPLE])) > 4 else ""


def _is_narrowed(old: Numbers, new: Numbers) -> bool:
    """A text file has the shortest digits of each 32-bit float, and not its exact value."""
    parts = ((old[block], new[block]) for block in blocks(len(old)))
    if not all(np.array_equal(a.astype(np.float32), b.astype(np.float32)) for a, b in parts):
        return False
    narrow = old.astype(np.float32)
    return np.array_equal(narrow, new) or np.array_equal(
        pa.array(narrow).cast(pa.string()).cast(pa.float64()), new
    )


def _decimals(numbers: Numbers, fewest: int = _PLACES.start) -> int | None:
    """The fewest places to which all are round."""

    def fits(places: int) -> bool:
        parts = (numbers[block] for block in blocks(len(numbers)))
        return all(_close(part, np.round(part, places), 1e-14) for part in parts)

    return next(filter(fits, range(fewest, _PLACES.stop)), None)


def _rounding(old: Numbers, new: Numbers) -> str:
    # The first cells have at most as many decimals as all, so they can rule it out.
    places = _decimals(new[:_SAMPLE])
    if places is None or (abs(new[:_SAMPLE] - old[:_SAMPLE]) > 10.0**-places).any():
        return ""
    places = _decimals(new, places)
    if places is None or not new.any():
        return ""
    step = 10.0**-places
    to = (
        "whole numbers"
        if places == 0
        else f"{step:,.0f}s"
        if places < 0
        else many(places, "decimal")
    )
    furthest = max(abs(new[block] - old[block]).max() for block in blocks(len(old)))
    if furthest <= step / 2 * (1 + 1e-9):
        return Lossy(f"rounded to {to}")
    is_cut = places >= 0 and furthest < step * (1 - 1e-9) and (abs(new) < abs(old)).all()
    return Lossy(f"cut to {to}") if is_cut else ""


def _limits(old: Numbers, new: Numbers) -> str:
    """Whether each value was pulled in to a lower or an upper limit."""
    lows, highs = np.unique(new[new > old]), np.unique(new[new < old])
    is_between = len(lows) and len(highs) and lows[0] >= highs[0]
    return Lossy("capped at both ends") if len(lows) == len(highs) == 1 and not is_between else ""
