"""Walk the objects that a variable holds, to find its aliases and the globals that it can use.

The walk follows the garbage collector's references, so it runs none of the objects' own code.
"""

import gc
import types
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from .names import ANY, globals_of, module_name

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range})

_MAX_OBJECTS = 10_000
_CONSTANTS = frozenset(
    {"builtins.code", "builtins.frame", "builtins.traceback", "decimal.Decimal", "enum.Enum"}
    | {"datetime.date", "datetime.time", "datetime.timedelta", "datetime.tzinfo", "re.Pattern"}
    | {"logging.Logger", "pathlib.PurePath", "numpy.dtype", "numpy.generic", "numpy.ufunc"}
    | {"pandas.ExtensionDtype", "pandas.NAType", "pyarrow.DataType", "weakref.ReferenceType"}
)
_KNOWN_PACKAGES = frozenset({"__main__", "builtins", "collections", "numpy", "pandas", "pyarrow"})
_CONTAINERS = (list, tuple, dict, set, frozenset)


def kinds_of(value: object) -> frozenset[str]:
    """Its class and the bases of that, each as `package.Class`."""
    kind: Any = type(value)
    return _kinds(kind)


@lru_cache(maxsize=1024)
def _kinds(kind: type) -> frozenset[str]:
    return frozenset(f"{_package(base)}.{base.__name__}" for base in kind.__mro__)


def is_named_class(value: object, variables: dict[str, Any]) -> bool:
    """Whether it is a class that the code defined, and that is still known by its name."""
    if not issubclass(type(value), type):
        return False
    kind: Any = value
    return bool(kind.__module__ == "__main__" and variables.get(kind.__name__) is kind)


class Reachable:
    """What can be reached from one value."""

    def __init__(self, value: object, variables: dict[str, Any]) -> None:
        self.held: set[int] = set()
        """The ids of the mutable objects that it holds, itself included."""
        self.in_frames: set[int] = set()
        """The same inside pandas objects, which share memory freely and are pickled apart."""
        self.reads: set[str] = set()
        self.writes: set[str] = set()
        """The globals that its functions and methods can read, and can write. Its modules count."""
        self.size = 0
        """The bytes of its arrays and strings."""
        self.is_partial = False
        """Whether it holds too many objects to walk."""
        self.is_plain = True
        """Whether it holds only types whose cost to pickle follows from `size`."""
        self._is_partial_outside_frames = False
        self._variables, self._root = variables, id(value)
        try:
            self._walk(value)
        except Exception:  # An unusual class, whose attributes cannot be read.
            self.is_partial = self._is_partial_outside_frames = True
            self.held.add(id(value))
        self.is_function = type(value) is types.FunctionType and len(self.held) == 1
        """Whether it is a function with no state of its own."""

    @property
    def is_mutable(self) -> bool:
        return bool(self.held) or self.is_partial

    def assume(self, other: "Reachable") -> None:
        """After a partial walk, assume that the unvisited objects hold whatever `other` does."""
        (self.held if self._is_partial_outside_frames else self.in_frames).update(other.held)
        self.in_frames |= other.in_frames
        self.reads |= other.reads
        self.writes |= other.writes

    def _walk(self, value: object) -> None:
        waiting, seen, left = [(value, False)], set[int](), _MAX_OBJECTS
        while waiting:
            item, in_frame = waiting.pop()
            if type(item) in ATOMS:
                self.size += item.__sizeof__()
            elif id(item) not in seen:
                seen.add(id(item))
                inner = self._inside(item, in_frame, left)
                in_frame = in_frame or "pandas.NDFrame" in kinds_of(item)
                if inner is None or len(inner) > left:
                    self.is_partial = True
                    self._is_partial_outside_frames |= not in_frame
                else:
                    left -= len(inner)
                    waiting += ((each, in_frame) for each in inner)

    def _inside(self, item: Any, in_frame: bool, left: int) -> list[object] | None:
        """Note one object, and return those that it refers to. None if they are too many."""
        kind, kinds = type(item), kinds_of(item)
        if item is self._variables or issubclass(kind, types.ModuleType):
            if item is self._variables or vars(item) is self._variables:
                self.reads.add(ANY)
            else:
                self.reads.add(module_name(vars(item).get("__name__")))
            return []
        if issubclass(kind, type | types.FunctionType | types.BuiltinFunctionType):
            self.reads.add(module_name(item.__module__))
        if self._is_constant(item, kinds):
            return []
        if kind not in (tuple, frozenset) and not (in_frame and "pandas.Index" in kinds):
            (self.in_frames if in_frame else self.held).add(id(item))
        self.is_plain = self.is_plain and _package(kind) in _KNOWN_PACKAGES
        if kind is types.FunctionType:
            return list(self._inside_function(item))
        if "pandas.Index" in kinds or kind is bytearray:
            self.size += 8 * len(item)
            return []
        if "pyarrow._PandasConvertible" in kinds:
            self.size += item.get_total_buffer_size()
            return []
        if "numpy.ndarray" in kinds:
            self.size += item.nbytes
            if item.dtype.kind != "O":
                return [item.base]
            return [item.base, *item.flat] if item.size <= left else None
        return None if kind in _CONTAINERS and len(item) > left else gc.get_referents(item)

    def _is_constant(self, item: Any, kinds: frozenset[str]) -> bool:
        if "builtins.type" in kinds:
            if id(item) != self._root and is_named_class(item, self._variables):
                self.reads.add(item.__name__)
                return True
            return bool(item.__module__ != "__main__")
        if type(item) is types.FunctionType:
            return item.__globals__ is not self._variables and not item.__closure__
        if type(item) is types.BuiltinFunctionType:
            return item.__self__ is None or type(item.__self__) is types.ModuleType
        return not _CONSTANTS.isdisjoint(kinds)

    def _inside_function(self, function: types.FunctionType) -> Iterable[object]:
        if function.__globals__ is self._variables:
            reads, writes = globals_of(function.__code__)
            self.reads |= reads
            self.writes |= writes
        yield from (function.__closure__, function.__defaults__, function.__kwdefaults__)
        yield from vars(function).values()


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]
