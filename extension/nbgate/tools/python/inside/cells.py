"""Run code as a notebook runs a cell."""

import ast
import inspect
import linecache
import os
import re
import traceback
import types
import zlib
from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_MAGIC = re.compile(r"\s*(\w+\s*=\s*)?[%!]")


class Cells:
    """The worker's namespace, and the runner of code in it."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables = variables
        self._count = 0
        self._loop: Any = None

    def run(self, code: str, *, numbered: bool = True) -> object:
        """The value of the last expression, unless a semicolon follows it.

        Unless it is `numbered`, a traceback of the same code reads the same on any day.
        """
        self._count += 1
        mark = self._count if numbered else f"{zlib.crc32(ascii(code).encode()):x}"
        name = f"<call {mark}>"
        lines = re.split(r"\r\n?|\n", code)
        linecache.cache[name] = (len(code), None, [f"{line}\n" for line in lines], name)
        body = parse(code, name).body
        last = body[-1] if body else None
        if not isinstance(last, ast.Expr) or _is_silenced(last, lines):
            return self._evaluate(_compile(ast.Module(body, []), name, "exec"))
        steps = _compile(ast.Module(body[:-1], []), name, "exec")
        result = _compile(ast.Expression(last.value), name, "eval")
        self._evaluate(steps)
        return self._evaluate(result)

    def names(self) -> list[str]:
        """Those that the code has defined, with the modules that it imported last."""
        found = [(str(name), value) for name, value in self.variables.copy().items()]
        found.sort(key=lambda item: type(item[1]) is types.ModuleType)
        return [name for name, _ in found if name != "_" and not name.startswith("__")]

    def _evaluate(self, code: types.CodeType) -> object:
        value = eval(code, self.variables)
        return self._wait(value) if code.co_flags & inspect.CO_COROUTINE else value

    def _wait(self, coroutine: Any) -> object:
        import asyncio

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        task = self._loop.create_task(coroutine)
        try:
            return self._loop.run_until_complete(task)
        finally:
            # After an interrupt it would otherwise go on during a later call.
            if task.cancel():
                self._loop.run_until_complete(asyncio.wait([task]))


def parse(code: str, name: str) -> ast.Module:
    try:
        flags = ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        tree: ast.Module = compile(code, name, "exec", flags, dont_inherit=True)
    except SyntaxError as error:
        # Models write this line by habit, and plots are shown anyway.
        lines = enumerate(code.split("\n"), 1)
        kept = ("" if n == error.lineno and t.startswith("%matplotlib") else t for n, t in lines)
        if (without := "\n".join(kept)) != code:
            return parse(without, name)
        if _MAGIC.match(error.text or ""):
            error.msg = "this is plain Python, with no % or ! commands. For a command, call shell"
        raise
    return tree


def _compile(tree: ast.Module | ast.Expression, name: str, mode: str) -> types.CodeType:
    code: types.CodeType = compile(tree, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
    return code


def _is_silenced(last: ast.Expr, lines: list[str]) -> bool:
    rest = lines[(last.end_lineno or 0) - 1].encode()[last.end_col_offset :]
    return rest.lstrip().startswith(b";")


def explain(error: BaseException) -> tuple[str, str]:
    """A traceback of the code and the user's own modules, and the line that sums it up."""
    report = traceback.TracebackException.from_exception(error)
    _trim(report)
    said = (line for line in report.format_exception_only() if not line.startswith(" "))
    return "".join(report.format()), next(said, type(error).__name__).strip()


def _trim(report: traceback.TracebackException | None) -> None:
    if report is not None:
        report.stack[:] = [frame for frame in report.stack if _is_own(frame.filename)]
        for other in (report.__cause__, report.__context__, *(report.exceptions or ())):
            _trim(other)


def is_installed(filename: str) -> bool:
    return "-packages/" in filename or filename.startswith(_STANDARD_LIBRARY)


def _is_own(filename: str) -> bool:
    return filename.startswith(("<call ", os.sep)) and not is_installed(filename)
