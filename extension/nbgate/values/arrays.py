"""NumPy arrays and scalars. Fixed-width data is written as it lies in memory."""

import re
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

from nbgate.values.codec import Decoders, Node, Reader, Unmovable, Writer, unknown

_ZERO_TIME_UNIT = re.compile(r"(?:[Mm]8|64)\[0")
ARRAYS = ("numpy.array", "numpy.objects", "numpy.strings")


def encode(writer: Writer, value: object) -> Node:
    if isinstance(value, np.generic):
        return ["numpy.scalar", encode(writer, np.asarray(value))]
    if isinstance(value, np.dtype):
        return ["numpy.dtype", encode(writer, np.empty(0, value))]
    if isinstance(value, np.ma.MaskedArray):
        return ["numpy.masked", *writer.each([np.asarray(value), np.ma.getmaskarray(value)])]
    if not isinstance(value, np.ndarray):
        raise unknown(value)
    array = np.asarray(value)
    if array.dtype.kind in "OT":
        tag = "numpy.objects" if array.dtype.kind == "O" else "numpy.strings"
        return [tag, array.shape, writer.each(array.ravel().tolist())]
    if array.dtype.hasobject:
        raise Unmovable("it is a record array with objects in it. Turn it into a DataFrame")
    transposed = array.flags.f_contiguous and not array.flags.c_contiguous
    with writer.block() as file:
        if array.nbytes:
            file.write((array.T if transposed else array).ravel().view(np.uint8).data)
    layout = writer.encode(dtype_to_descr(array.dtype))
    return ["numpy.array", layout, array.shape, transposed, writer.last]


def _array(reader: Reader, layout: Node, shape: list[int], transposed: bool, block: int) -> object:
    dtype, data = descr_to_dtype(reader.decode(layout)), reader.block(block)
    if dtype.hasobject or dtype.kind == "T":
        raise ValueError("an array of pointers cannot be made from bytes")
    if _ZERO_TIME_UNIT.search(str(dtype)):
        raise ValueError("its unit of time has no length")
    flat = np.frombuffer(data, dtype) if len(data) else np.empty(0, dtype)
    return flat.reshape(shape, order="F" if transposed else "C")


def _objects(reader: Reader, shape: list[int], items: list[Node]) -> NDArray[Any]:
    return np.fromiter(reader.each(items), object, len(items)).reshape(shape)


DECODERS: Decoders = {
    "numpy.array": _array,
    "numpy.objects": _objects,
    "numpy.strings": lambda r, shape, items: _objects(r, shape, items).astype("T"),
    "numpy.scalar": lambda r, array: r.part(array, *ARRAYS)[()],
    "numpy.dtype": lambda r, array: r.part(array, *ARRAYS).dtype,
    "numpy.masked": lambda r, data, mask: np.ma.MaskedArray(
        r.part(data, *ARRAYS), r.part(mask, "numpy.array")
    ),
}
