"""The kernel as a place for calls: which cell is running, and how its user can be asked."""

import os
import sys
from collections.abc import Callable
from typing import Any

from IPython.core.displaypub import CapturingDisplayPublisher
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.client.terminal import Terminal
from nbgate.core.call import Caller, Route
from nbgate.notebook.cell import Cell
from nbgate.notebook.presenter import CellPresenter

_surfaces: dict[int, "Notebook"] = {}
_PID = os.getpid()


def surface_of(shell: InteractiveShell) -> Surface:
    # A forked child must keep off the kernel's sockets.
    if getattr(shell, "kernel", None) is None or os.getpid() != _PID:
        return Terminal(shell.starting_dir)
    return _surfaces.get(id(shell)) or _surfaces.setdefault(id(shell), Notebook(shell))


class Notebook:
    """Implements `Surface`. Each execution of a cell is one run."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._said: set[str] = set()
        self._count = 0
        self._cell = Cell(self._said)
        shell.events.register("pre_run_cell", self._next_cell)
        shell.events.register("post_run_cell", self._end_cell)

    def caller(self) -> Caller:
        names = self._shell.user_ns
        notebook = names.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
        return link().caller(self._shell.starting_dir, notebook or None)

    def run_id(self) -> str:
        return f"{link().id}-{self._count}"

    def route(self) -> Route:
        # nbclient and papermill say in each request that nobody is there.
        if not getattr(self._shell.kernel, "_allow_stdin", False):
            return Route.NOBODY
        return Route.CARD if link().server and self._shows_cards() else Route.PROMPT

    def presenter(self, tool: str, display: bool, cancel: Callable[[str], None]) -> CellPresenter:
        return CellPresenter(self._cell, tool, display, cancel, captured=self._captured())

    def _shows_cards(self) -> bool:
        """VS Code and Colab draw widgets in a frame that cannot reach the server."""
        request = self._shell.kernel.get_parent() or {}
        return not (
            str(request.get("metadata", {}).get("cellId", "")).startswith("vscode-")
            or "__vsc_ipynb_file__" in self._shell.user_ns
            or "google.colab" in sys.modules
            or self._captured()
        )

    def _captured(self) -> bool:
        return isinstance(self._shell.display_pub, CapturingDisplayPublisher)

    def _next_cell(self, _: object) -> None:
        self._count += 1
        self._cell = Cell(self._said)

    def _end_cell(self, result: ExecutionResult | None) -> None:
        if result is not None and isinstance(result.error_in_exec, KeyboardInterrupt):
            self._cell.cancel_all("The cell was interrupted.")
        self._cell.draw()
