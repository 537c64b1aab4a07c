"""The notebook as a `Surface`: which cell is running, and how its user can be asked."""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from IPython.core.displaypub import CapturingDisplayPublisher
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.client.script_name import kernel_runner
from nbgate.client.terminal import Terminal
from nbgate.core.call import Caller, Route
from nbgate.notebook.display.cell import CellOutput
from nbgate.notebook.display.presenter import CellPresenter
from nbgate.notebook.executions import Executions

_surfaces: dict[tuple[int, int], Surface] = {}
_lock = threading.Lock()


def surface_of(shell: InteractiveShell) -> Surface:
    key = (id(shell), os.getpid())
    if key not in _surfaces:
        with _lock:
            _surfaces[key] = _surfaces.get(key) or _make(shell)
    return _surfaces[key]


def _make(shell: Any) -> Surface:
    session = getattr(getattr(shell, "kernel", None), "session", None)
    # A forked child must keep off the kernel's sockets.
    if session is not None and session.pid == os.getpid():
        return Notebook(shell)
    inputs = Executions(shell, object)
    return Terminal(shell.starting_dir, lambda: inputs.current()[0])


def cell_id(shell: Any) -> str | None:
    """The id of the cell that is running, if the front end has sent it."""
    request = shell.kernel.get_parent() if hasattr(shell, "kernel") else None
    cell = (request or {}).get("metadata", {}).get("cellId")
    return str(cell) if cell else None


class Notebook:
    """The `Surface` for a Jupyter kernel."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        shown_notices: set[str] = set()
        self._cells = Executions(shell, lambda: CellOutput(shown_notices, cell_id(shell)))
        shell.events.register("post_run_cell", self._end_cell)

    def caller(self) -> Caller:
        names = self._shell.user_ns
        notebook = names.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
        script = None if notebook or link().server else kernel_runner()
        cell = self._cells.current()[1].cell_id
        return link().caller(self._shell.starting_dir, notebook or None, script=script, cell=cell)

    def run_id(self) -> str:
        return f"{link().id}-{self._cells.current()[0]}"

    def route(self) -> Route:
        # nbclient and papermill set allow_stdin to false, so there is nobody to ask.
        if not getattr(self._shell.kernel, "_allow_stdin", False):
            return Route.NOBODY
        return Route.CARD if link().server and self._shows_cards() else Route.PROMPT

    def presenter(self, tool: str, display: bool, cancel: Callable[[str], None]) -> CellPresenter:
        return CellPresenter(
            self._cells.current()[1], tool, display, cancel, captured=self._captured()
        )

    def _shows_cards(self) -> bool:
        """VS Code and Colab draw widgets in a frame that cannot reach the server."""
        return not (
            (cell_id(self._shell) or "").startswith("vscode-")
            or "__vsc_ipynb_file__" in self._shell.user_ns
            or "google.colab" in sys.modules
            or self._captured()
        )

    def _captured(self) -> bool:
        return isinstance(self._shell.display_pub, CapturingDisplayPublisher)

    def _end_cell(self, result: ExecutionResult | None) -> None:
        cell = self._cells.current()[1]
        if result is not None and isinstance(result.error_in_exec, KeyboardInterrupt):
            cell.cancel_all("The cell was interrupted.")
        cell.draw()
