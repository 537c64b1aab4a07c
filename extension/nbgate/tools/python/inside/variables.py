"""Move the values that a conversation with `%%agent` gives back to the notebook."""

import ast
import contextlib
import importlib
import io
import os
import tempfile
import types
from typing import Any

from .cells import Cells, parse

REPORT = "<report>"
"""No variable has this name. It holds why each that could not be moved was left out."""

_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
CODE_TYPES = (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type)


def container() -> Any:
    """The caller's own serializer module, so that both ends use the same version."""
    return importlib.import_module("nbgate.values.container")


def report(known: dict[str, Any], brief: dict[str, Any], file: int) -> None:
    """Write the variables that are asked for, as far as they exist and can be moved."""
    found = {name: known[name] for name in brief["report"] if name in known}
    values = {name: value for name, value in found.items() if not isinstance(value, CODE_TYPES)}
    with contextlib.suppress(Exception):
        write_movable(file, values)


def unloadable(values: dict[str, Any]) -> dict[str, str]:
    """For each of the given values whose pickle did not load, a clause that says why."""
    if not values:
        return {}  # A project's own Python need not have nbgate.
    kind = importlib.import_module("nbgate.values.codec").Unloadable
    return {
        name: f"`{name}` could not be loaded in the sandbox ({value.why})"
        for name, value in values.items()
        if type(value) is kind
    }


def write_movable(file: int, values: dict[str, Any]) -> dict[str, str]:
    """Take those that cannot be moved out of `values`, and return why each cannot."""
    unmovable: dict[str, str] = {}
    while True:
        try:
            container().write(file, {**values, REPORT: unmovable})
            return unmovable
        except Exception as error:
            name = next((name for name in values if str(error).startswith(f"`{name}` ")), None)
            if name is None:
                os.ftruncate(file, 0)
                raise
            unmovable[name] = str(error)
            del values[name]


def restore_moved(cells: Cells, code: str, data: bytearray) -> None:
    """Restore what nbgate 0.1.0 kept of a call: its movable values, and its code's definitions."""
    with contextlib.suppress(Exception), tempfile.TemporaryFile() as file:
        file.write(data)
        file.flush()
        cells.variables.update(container().read(file))
        cells.variables.pop(REPORT, None)
        for node in parse(code, "<call>").body:
            if isinstance(node, _DEFINITIONS) or _names_a_lambda(node):
                with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
                    cells.run(ast.unparse(node), numbered=False)


def _names_a_lambda(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda)
