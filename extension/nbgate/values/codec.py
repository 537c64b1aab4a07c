"""Turn a value into a tree of JSON and blocks of bytes, and back.

A node is a JSON scalar, or a list that starts with a tag such as `numpy.array`. The tag's first
word names the module of this package that knows it, which is imported only when it is needed.
"""

import importlib
import pickle
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Protocol, cast

Node = Any
Decoders = Mapping[str, Callable[..., object]]
"""By tag. Each takes the reader and the node's other items, which may come from a sandbox."""

ALIGNMENT = 64
INSTALL = "pip install 'nbgate[data]'"
_MAX_DEPTH = 100
_PICKLE = "pickle"
_CODECS = {
    "plain": "plain",
    "numpy": "arrays",
    "pandas": "frames",
    "pyarrow": "arrow",
    "polars": "arrow",
    "scipy": "sparse",
}
_JSON = frozenset({str, float, bool, type(None)})
# Python refuses to print or parse a much longer integer in decimal.
_MAX_DECIMAL = 10**600


class Unmovable(Exception):
    """A value cannot be written. The message says why, and what to do instead."""


class Unreadable(Exception):
    """What was written cannot be read here."""


@dataclass
class IntoSandbox:
    """Marks a value that only a sandbox will read, so that it may be pickled."""

    value: object
    brought: set[str] = field(default_factory=set)
    """Once it is written, the names of the variables that were pickled with its functions."""


@dataclass(frozen=True)
class Unloadable:
    """Stands for a pickle that failed to load, so that the other values can still be used."""

    why: str


class _Codec(Protocol):
    DECODERS: Decoders

    def encode(self, writer: "Writer", value: object) -> Node: ...


def _codec(family: str) -> _Codec:
    return cast(_Codec, importlib.import_module(f"nbgate.values.{_CODECS[family]}"))


def unknown(value: object) -> Unmovable:
    return Unmovable(
        f"the type {type(value).__name__} is not plain data. Turn it into a DataFrame, an array or "
        "plain values, or save it to a file"
    )


class Writer:
    """Encode values as JSON nodes, and write their bulk data to a file as blocks."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._depth = 0
        self.blocks: list[tuple[int, int]] = []

    def encode(self, value: object) -> Node:
        if type(value) in _JSON or (type(value) is int and abs(value) < _MAX_DECIMAL):
            return value
        if type(value) is IntoSandbox:
            return self._plain_or_pickled(value)
        if self._depth >= _MAX_DEPTH:
            raise Unmovable(f"it holds itself, or is nested more than {_MAX_DEPTH} levels deep")
        packages = (str(kind.__module__).partition(".")[0] for kind in type(value).__mro__)
        self._depth += 1
        try:
            return _codec(next(filter(_CODECS.__contains__, packages), "plain")).encode(self, value)
        finally:
            self._depth -= 1

    def _plain_or_pickled(self, given: IntoSandbox) -> Node:
        start, count = self._file.tell(), len(self.blocks)
        try:
            return self.encode(given.value)
        except Unmovable:
            from nbgate.values import pickles

        self._file.truncate(self._file.seek(start))
        del self.blocks[count:]
        with self.block() as file:
            given.brought = pickles.dump(given.value, file)
        return [_PICKLE, self.last]

    def each(self, values: Collection[object]) -> list[Node]:
        if _JSON.issuperset(map(type, values)):
            return list(values)
        return list(map(self.encode, values))

    @contextmanager
    def block(self) -> Iterator[BinaryIO]:
        """Open a new block to write to. Afterwards its number is `last`."""
        self._file.write(bytes(-self._file.tell() % ALIGNMENT))
        start = self._file.tell()
        yield self._file
        self.blocks.append((start, self._file.tell()))

    @property
    def last(self) -> int:
        return len(self.blocks) - 1


class Reader:
    """Decode the nodes and blocks that a `Writer` made. They are untrusted input."""

    def __init__(
        self, data: memoryview, blocks: list[tuple[int, int]], in_sandbox: bool = False
    ) -> None:
        self._in_sandbox = in_sandbox
        # Blocks that shared bytes would let a write to one array undo the checks on another.
        edges = [0, *(edge for start, end in blocks for edge in (start, end)), len(data)]
        if edges != sorted(edges):
            raise ValueError("its blocks overlap")
        self._blocks = {n: data[start:end] for n, (start, end) in enumerate(blocks)}

    def decode(self, node: Node) -> Any:
        if type(node) is not list:
            return node
        tag, *items = node
        if tag == _PICKLE:
            return self._unpickled(*items)
        return _codec(tag.partition(".")[0]).DECODERS[tag](self, *items)

    def _unpickled(self, block: int) -> object:
        if not self._in_sandbox:
            raise ValueError("it is not plain data, so only `python` can take it")
        try:
            return pickle.loads(self.block(block))
        except Exception as error:
            return Unloadable(f"{type(error).__name__}: {error}"[:300])

    def part(self, node: Node, *tags: str) -> Any:
        """Decode a node that must have one of these tags, since native code can crash on others."""
        if type(node) is not list or node[0] not in tags:
            raise ValueError(f"one of its parts is no {tags[0]}")
        return self.decode(node)

    def each(self, nodes: list[Node]) -> list[Any]:
        return list(map(self.decode, nodes)) if list in set(map(type, nodes)) else nodes

    def block(self, number: int) -> memoryview:
        """A block's bytes, as a writable view. Each block can be taken only once."""
        return self._blocks.pop(number)
