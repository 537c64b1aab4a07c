"""Pickle the user's own objects on their way into a sandbox. Nothing here loads one."""

import dis
import types
from collections.abc import Iterator
from pickle import PicklingError
from typing import Any, BinaryIO

import cloudpickle


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Records which of the notebook's globals are pickled along with a function."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, protocol=5)
        self.brought: set[str] = set()

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, types.FunctionType) and value.__module__ == "__main__":
            names = set(_globals_of(value.__code__)) & value.__globals__.keys()
            self.brought |= {n for n in names if type(value.__globals__[n]) is not types.ModuleType}
        return super().reducer_override(value)


def dump(value: object, file: BinaryIO) -> set[str]:
    """Returns the names of the variables that went with it. Raises `PicklingError`."""
    if isinstance(value, types.ModuleType):
        raise PicklingError("it is a module. Import it in the code")
    pickler = _Pickler(file)
    try:
        pickler.dump(value)
    except OSError:
        raise
    except Exception as error:
        why = f"it cannot be pickled ({error!s:.200}). Save its data to a file"
        raise PicklingError(why) from None
    return pickler.brought


def _globals_of(code: types.CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if "GLOBAL" in step.opname)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _globals_of(constant)
