"""Values of the standard library. A subclass arrives as the class that it is built on."""

import datetime as dt
import zoneinfo
from collections.abc import Callable, Mapping, MappingView
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

from nbgate.values.codec import Decoders, Node, Reader, Unmovable, Writer, unknown


def encode(writer: Writer, value: object) -> Node:
    if isinstance(value, dt.tzinfo):
        return _zone(writer, value)
    kind = next(filter(_ENCODERS.__contains__, type(value).__mro__), None)
    if kind is None and isinstance(value, Mapping):
        kind = dict
    if kind is None and isinstance(value, MappingView):
        kind = list
    if kind is None:
        raise unknown(value)
    return [f"plain.{kind.__name__}", *_ENCODERS[kind](writer, value)]


def _bytes(writer: Writer, value: bytes) -> list[Node]:
    with writer.block() as file:
        file.write(value)
    return [writer.last]


def _clock(writer: Writer, value: dt.datetime | dt.time) -> list[Node]:
    return [value.replace(tzinfo=None).isoformat(), writer.encode(value.tzinfo), value.fold]


def _zone(writer: Writer, zone: dt.tzinfo) -> Node:
    if name := getattr(zone, "zone", None):
        return ["plain.pytz", name]
    dateutil_name = getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]
    name = getattr(zone, "key", None) or dateutil_name
    if name and not name.startswith("/"):
        return ["plain.zone", name]
    if (offset := zone.utcoffset(None)) is None:
        raise Unmovable(f"its time zone {zone!r} has no name. Convert it to a named one, or UTC")
    return ["plain.offset", writer.encode(offset)]


def _pytz(_: Reader, name: str) -> object:
    try:
        import pytz
    except ImportError:
        return zoneinfo.ZoneInfo(name)
    return pytz.timezone(name)


def _read_clock(kind: type[dt.datetime] | type[dt.time]) -> Callable[..., object]:
    return lambda r, text, zone, fold: kind.fromisoformat(text).replace(
        tzinfo=r.decode(zone), fold=fold
    )


_ENCODERS: Mapping[type, Callable[[Writer, Any], list[Node]]] = {
    str: lambda w, v: [str.__str__(v)],
    int: lambda w, v: [hex(v)],
    float: lambda w, v: [float(v)],
    complex: lambda w, v: [v.real, v.imag],
    bytes: _bytes,
    bytearray: _bytes,
    list: lambda w, v: [w.each(v)],
    tuple: lambda w, v: [w.each(v)],
    set: lambda w, v: [w.each(v)],
    frozenset: lambda w, v: [w.each(v)],
    dict: lambda w, v: [w.each(v.keys()), w.each(v.values())],
    range: lambda w, v: [v.start, v.stop, v.step],
    dt.datetime: _clock,
    dt.time: _clock,
    dt.date: lambda w, v: [v.isoformat()],
    dt.timedelta: lambda w, v: [v.days, v.seconds, v.microseconds],
    Decimal: lambda w, v: [str(v)],
    Fraction: lambda w, v: [hex(v.numerator), hex(v.denominator)],
    UUID: lambda w, v: [v.hex],
    PurePath: lambda w, v: [str(v)],
}

DECODERS: Decoders = {
    "plain.str": lambda r, text: str(text),
    "plain.int": lambda r, digits: int(digits, 16),
    "plain.float": lambda r, number: float(number),
    "plain.complex": lambda r, real, imaginary: complex(real, imaginary),
    "plain.bytes": lambda r, block: bytes(r.block(block)),
    "plain.bytearray": lambda r, block: bytearray(r.block(block)),
    "plain.list": lambda r, items: list(r.each(items)),
    "plain.tuple": lambda r, items: tuple(r.each(items)),
    "plain.set": lambda r, items: set(r.each(items)),
    "plain.frozenset": lambda r, items: frozenset(r.each(items)),
    "plain.dict": lambda r, keys, items: dict(zip(r.each(keys), r.each(items), strict=True)),
    "plain.range": lambda r, start, stop, step: range(start, stop, step),
    "plain.datetime": _read_clock(dt.datetime),
    "plain.time": _read_clock(dt.time),
    "plain.date": lambda r, text: dt.date.fromisoformat(text),
    "plain.timedelta": lambda r, days, seconds, micro: dt.timedelta(days, seconds, micro),
    "plain.zone": lambda r, name: zoneinfo.ZoneInfo(name),
    "plain.pytz": _pytz,
    "plain.offset": lambda r, offset: dt.timezone(r.decode(offset)),
    "plain.Decimal": lambda r, text: Decimal(text),
    "plain.Fraction": lambda r, above, below: Fraction(int(above, 16), int(below, 16)),
    "plain.UUID": lambda r, digits: UUID(digits),
    "plain.PurePath": lambda r, text: Path(text),
}
