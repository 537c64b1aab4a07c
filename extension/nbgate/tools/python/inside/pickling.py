"""Pickle variables, and load them again. Both happen only in the sandbox.

Stored pickles call this module's `_make_*` and `_set_*` functions by name, so those must stay.
"""

import functools
import hashlib
import io
import marshal
import pickle
import sys
import types
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .reach import ATOMS, is_named_class, kinds_of

OUT_OF_BAND_BYTES = 2**20
"""An array of this many bytes is a part of its own, so that it is stored only once."""

_FUNCTION_FIELDS = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__", "__annotations__"),
)


class Pickled(NamedTuple):
    """A pickle and then its large buffers, which are views of the live objects."""

    parts: list[memoryview]
    digests: list[str]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256("".join(self.digests).encode()).hexdigest()[:32]


def dump(values: Sequence[object]) -> Pickled:
    """Pickle values together, so that what they share is shared again when they are loaded."""
    if ATOMS.issuperset(map(type, values)):
        parts = [memoryview(pickle.dumps(tuple(values), 5))]
    else:
        with warnings.catch_warnings(action="ignore"):
            parts = [each.raw() for each in _dump(tuple(values), values)]
    return Pickled(parts, [hashlib.sha256(part).hexdigest() for part in parts])


def load(parts: Sequence[Any]) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return pickle.loads(parts[0], buffers=parts[1:])


def _dump(value: object, roots: Sequence[object]) -> list[pickle.PickleBuffer]:
    file, buffers = io.BytesIO(), []

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < OUT_OF_BAND_BYTES:
            return True
        buffers.append(buffer)
        return False

    pickler = _pickler_class()(file, 5, is_in_band)
    pickler.reduce = _Reducer(value, roots)
    pickler.dump(value)
    return [pickle.PickleBuffer(file.getvalue()), *buffers]


@functools.cache
def _pickler_class() -> Any:
    # Without the current folder, where a file of the user's could stand in for what it imports.
    paths, sys.path = sys.path, [path for path in sys.path if path]
    try:
        import cloudpickle
    finally:
        sys.path = paths

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        reduce: Callable[[object], Any]

        def reducer_override(self, value: object) -> Any:
            return self.reduce(value) or super().reducer_override(value)

    return Pickler


class _Reducer:
    """Covers the objects that cloudpickle refuses, or would bring back with other behaviour."""

    def __init__(self, value: object, roots: Sequence[object]) -> None:
        self._value, self._roots = value, set(map(id, roots))
        self._variables = _variables()
        arrays = {id(root): root for root in roots if _is_plain_array(root)}
        self._owners = Counter(id(_owner(array)) for array in arrays.values())

    def __call__(self, value: Any) -> tuple[Any, ...] | None:
        kind, kinds = type(value), kinds_of(value)
        if is_named_class(value, self._variables) and id(value) not in self._roots:
            return _make_named_class, (value.__name__,)
        _drop_caches(value, kinds)
        if "pandas.NDFrame" in kinds and value is not self._value:
            # Frames share arrays until one is written. In one pickle, they would share for good.
            return load, (_dump(value, ()),)
        if id(value) in self._roots and _is_plain_array(value):
            return self._view(value)
        if "numpy.memmap" in kinds:
            raise pickle.PicklingError("it maps a file")
        if kind.__module__ == "_io" and hasattr(value, "name"):
            if not value.closed:
                raise pickle.PicklingError("it is an open file")
            return _make_closed_file, (value.name,)
        return self._code(value)

    def _code(self, value: Any) -> tuple[Any, ...] | None:
        """A function must see the live globals, where cloudpickle would give it a copy."""
        kind = type(value)
        if kind is types.FunctionType and value.__globals__ is self._variables:
            state = {field: getattr(value, field) for field in _FUNCTION_FIELDS}
            return _make_function, (value.__code__, value.__closure__), state, None, None, _set_all
        if kind is types.CodeType:
            return _make_code, (sys.implementation.cache_tag, marshal.dumps(_renamed(value), 2))
        if kind is types.CellType:
            contents = {"cell_contents": value.cell_contents} if value != types.CellType() else {}
            return _make_cell, (), contents, None, None, _set_all
        if kind is functools._lru_cache_wrapper and value.__module__ == "__main__":
            return _make_cached, (value.__wrapped__, value.cache_parameters())
        return None

    def _view(self, array: Any) -> tuple[Any, ...] | None:
        """Keep an array a view, if another variable has the same memory."""
        owner = _owner(array)
        if owner is array or self._owners[id(owner)] < 2 or not owner.flags.forc:
            return None
        offset = array.ctypes.data - owner.ctypes.data
        return type(array), (array.shape, array.dtype, owner, offset, array.strides)


def _drop_caches(value: Any, kinds: frozenset[str]) -> None:
    """Reading a frame, or pickling an instance, fills caches that would look like a change."""
    if "pandas.ExtensionArray" in kinds or "pandas.ExtensionDtype" in kinds:
        getattr(value, "__dict__", {}).pop("_cache", None)
    is_own_class = "builtins.type" in kinds and value.__module__ == "__main__"
    if is_own_class and "__slotnames__" in vars(value):
        del value.__slotnames__


def _is_plain_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) is numpy.ndarray and not value.dtype.hasobject


def _owner(array: Any) -> Any:
    while _is_plain_array(array.base):
        array = array.base
    return array


def _renamed(code: types.CodeType) -> types.CodeType:
    """In another worker, its call's number would show another call's lines in a traceback."""
    inner = (_renamed(c) if isinstance(c, types.CodeType) else c for c in code.co_consts)
    name = "<call replayed>" if code.co_filename.startswith("<call ") else code.co_filename
    return code.replace(co_filename=name, co_consts=tuple(inner))


def _variables() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def _make_named_class(name: str) -> object:
    if name not in _variables():
        raise NameError(f"its class {name} is gone")
    return _variables()[name]


def _make_function(code: types.CodeType, closure: Iterable[types.CellType] | None) -> object:
    return types.FunctionType(code, _variables(), closure=tuple(closure) if closure else None)


def _make_code(python: str, data: bytes) -> object:
    if python != sys.implementation.cache_tag:
        raise ValueError("its code was compiled by another version of Python")
    return marshal.loads(data)


def _make_cell() -> object:
    return types.CellType()


def _make_cached(function: Any, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _make_closed_file(name: object) -> object:
    file: Any = io.StringIO()
    file.name = name
    file.close()
    return file


def _set_all(value: object, fields: dict[str, object]) -> None:
    for name, field in fields.items():
        setattr(value, name, field)
