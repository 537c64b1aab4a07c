"""A file of named values: a magic number, blocks of bytes, a JSON index, and the index's length.

A `file` here is a descriptor or an open binary file. It is used from its start and stays open.
"""

import json
import mmap
import os
from collections.abc import Mapping
from pickle import PicklingError
from typing import TYPE_CHECKING, Any, BinaryIO

from nbgate.values.codec import INSTALL, Node, Reader, Unmovable, Unreadable, Writer

if TYPE_CHECKING:
    import pyarrow as pa

TABLE = "table"
"""The name of a query's result."""

_MAGIC = b"nbgate values 1\n"
_LENGTH_BYTES = 8
# A mapping saves a copy, but holds a descriptor for as long as any of its values lives.
_MIN_MMAP_BYTES = 16 * 2**20


def write(file: BinaryIO | int, values: Mapping[str, object]) -> None:
    """Write named values. Raises `Unmovable`, with a message that names the value."""
    _write(file, values, None)


def write_table(file: BinaryIO | int, table: "pa.Table") -> None:
    """Write a query's result, which is read as a DataFrame named `table`."""
    _write(file, {TABLE: table}, "pandas.result")


def read(file: BinaryIO | int, *, in_sandbox: bool = False) -> dict[str, Any]:
    """Read named values, or raise `Unreadable`. The file must no longer be writable by anyone.

    Pickles are loaded only `in_sandbox`.
    """
    name = None
    try:
        data = _load(_descriptor(file))
        if data[: len(_MAGIC)] != _MAGIC:
            raise ValueError("it is not a file of values that this version of nbgate knows")
        start = len(data) - _LENGTH_BYTES - int.from_bytes(data[-_LENGTH_BYTES:], "little")
        blocks, nodes = json.loads(bytes(data[start:-_LENGTH_BYTES]))
        reader, values = Reader(data, blocks, in_sandbox), {}
        for name, node in nodes.items():
            values[name] = reader.decode(node)
    # The libraries that check the parts each have exceptions of their own.
    except Exception as error:
        what = "the values" if name is None else f"`{name[:80]}`"
        raise Unreadable(f"{what} cannot be read: {_why(error)}") from error
    return values


def read_tables(file: BinaryIO | int) -> dict[str, "pa.Table"]:
    """Each value as an Arrow table. Raise `Unreadable`."""
    from nbgate.values.tables import to_table

    tables = {}
    for name, value in read(file).items():
        try:
            tables[name] = to_table(name, value)
        except (ValueError, TypeError) as error:
            raise Unreadable(f"`{name}` is not a table: {error}. Pass a DataFrame") from error
    return tables


def _write(file: BinaryIO | int, values: Mapping[str, object], wrapper: str | None) -> None:
    with open(_descriptor(file), "wb", closefd=False) as stream:
        stream.seek(0)
        stream.truncate()
        stream.write(_MAGIC)
        writer = Writer(stream)
        nodes = {name: _encode(writer, name, value) for name, value in values.items()}
        if wrapper:
            nodes = {name: [wrapper, node] for name, node in nodes.items()}
        index = json.dumps([writer.blocks, nodes], separators=(",", ":"), default=int).encode()
        stream.write(index)
        stream.write(len(index).to_bytes(_LENGTH_BYTES, "little"))


def _encode(writer: Writer, name: str, value: object) -> Node:
    try:
        return writer.encode(value)
    except Exception as error:
        raise Unmovable(f"`{name}` cannot be moved: {_why(error)}") from error


def _why(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in ("pyarrow", "pandas"):
        return f"it needs {error.name}. Install that with `{INSTALL}`"
    if isinstance(error, Unmovable | PicklingError):
        return str(error)
    return f"{type(error).__name__}: {error}"[:300]


def _descriptor(file: BinaryIO | int) -> int:
    return file if isinstance(file, int) else file.fileno()


def _load(descriptor: int) -> memoryview:
    """A private copy, so that the arrays that are made from it can be written to."""
    size = os.fstat(descriptor).st_size
    if size >= _MIN_MMAP_BYTES:
        return memoryview(mmap.mmap(descriptor, size, access=mmap.ACCESS_COPY))
    return memoryview(bytearray(os.pread(descriptor, size, 0)))
