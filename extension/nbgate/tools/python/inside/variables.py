"""The variables of a conversation with `%%agent`: set before its code, and reported after it."""

import ast
import contextlib
import importlib
import io
import os
import types
from typing import Any

from .cells import Cells

REPORT = "<report>"
"""No variable has this name. It holds why each that could not be moved was left out."""

_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DEFINED = (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type)


def container() -> Any:
    """The caller's own serializer module, so that both ends use the same version."""
    return importlib.import_module("nbgate.values.container")


def prepare(cells: Cells, brief: dict[str, Any]) -> None:
    """Make up for the calls that were replayed, and take what the notebook gives."""
    known = cells.variables
    for name, value in brief["defaults"].items():
        known.setdefault(name, value)
    for name in brief["lost"]:
        known.pop(name, None)
    known.update(brief["values"])
    for code in brief["replayed"]:
        _define(cells, code)


def report(known: dict[str, Any], brief: dict[str, Any], file: int) -> None:
    """Write the variables that are asked for, as far as they exist and can be moved."""
    found = {name: known[name] for name in brief["report"] if name in known}
    values = {name: value for name, value in found.items() if not isinstance(value, _DEFINED)}
    write_movable(file, values)


def write_movable(file: int, values: dict[str, Any]) -> None:
    unmovable: dict[str, str] = {}
    while True:
        try:
            container().write(file, {**values, REPORT: unmovable})
            return
        except Exception as error:
            name = next((name for name in values if str(error).startswith(f"`{name}` ")), None)
            if name is None:
                os.ftruncate(file, 0)
                return
            unmovable[name] = str(error)
            del values[name]


def _define(cells: Cells, code: str) -> None:
    """Run its imports and definitions, and nothing else."""
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.parse(code.replace("%matplotlib", "#")).body:
            if isinstance(node, _DEFINITIONS) or _names_a_lambda(node):
                with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
                    cells.run(ast.unparse(node), numbered=False)


def _names_a_lambda(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda)
