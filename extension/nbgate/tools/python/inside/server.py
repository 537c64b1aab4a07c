"""The worker's main loop: receive a request, run its code, and report the outcome."""

import importlib
import os
import signal
import sys
import types
from collections.abc import Iterable
from typing import Any

from . import variables
from .cells import Cells, explain
from .channel import Channel
from .display import Screen
from .open_files import KeptFiles
from .snippets import Snippets
from .streams import Streams

_MAX_FAILURE = 2_000
_MAX_NAMES, _MAX_NAME = 8, 40


class _Refusal(Exception):
    """A failure that is not the code's, so it has no traceback."""


class _Worker:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        # A real module, so that pickle and process pools find what the code defines.
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        self._cells = Cells(vars(main))
        self._snippets = Snippets()
        self._screen = Screen(channel)
        self._streams = Streams()
        self._kept = KeptFiles()
        self._known_paths = set(sys.path)
        sys.path.insert(0, "")
        sys.argv[:] = [""]

    def answer(self, request: dict[str, Any], descriptors: list[int]) -> None:
        self._kept.begin(request["outdated"])
        outdated = self._kept.connections.outdated
        if outdated and not self._kept.databases().isdisjoint(outdated):
            self._channel.send({"done": {**self._report(None), "is_stuck": True}})
            return
        self._streams.open()
        self._screen.is_open = True
        try:
            failure = self._attempt(request, dict(zip(request["files"], descriptors, strict=True)))
        except KeyboardInterrupt:
            _ignore_interrupts()
            failure = "It raised KeyboardInterrupt"
        if not self._channel.is_ours:
            os._exit(1 if failure else 0)
        self._screen.is_open = False
        unsaved = self._kept.disarm()
        failure = failure or unsaved
        self._streams.close()
        for descriptor in descriptors:
            os.close(descriptor)
        self._channel.send({"done": self._report(failure)})

    def _report(self, failure: str | None) -> dict[str, Any]:
        names, connections = self._cells.names(), self._kept.connections
        return {
            "failure": failure and failure[:_MAX_FAILURE],
            "count": len(names),
            "names": [name[:_MAX_NAME] for name in names[:_MAX_NAMES]],
            "connected": _hex(self._kept.databases()),
            "outdated": _hex(connections.outdated),
            "closed": _hex(connections.closed),
            "rolled_back": _hex(connections.rolled_back),
        }

    def _attempt(self, request: dict[str, Any], files: dict[str, int]) -> str | None:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self._follow(request["cwd"], request["import_paths"])
            if "brief" in files:
                return self._run_briefed(request["code"], _read(files["brief"]), files["outputs"])
            if "inputs" in files:
                self._cells.variables.update(_read(files["inputs"]))
            self._run(request["code"])
            if "outputs" in files and self._channel.is_ours:
                self._give(request["outputs"], files["outputs"])
        except _Refusal as refusal:
            return str(refusal)
        except BaseException as error:
            self._streams.restore()
            trace, summary = explain(error)
            sys.stderr.write(trace)
            return f"It raised {summary}"
        finally:
            _ignore_interrupts()
        return None

    def _follow(self, cwd: str, import_paths: list[str]) -> None:
        """Go where the kernel is, and see what has been installed or written since."""
        try:
            os.chdir(cwd)
        except OSError as error:
            raise _Refusal(
                f"Nothing ran, because the sandbox cannot enter the current folder {cwd} "
                f"({error.strerror}). If it is outside the workspace, ask for it with `read`."
            ) from None
        added = [path for path in import_paths if path not in self._known_paths]
        self._known_paths.update(added)
        later = [p for p in import_paths if p in sys.path]
        for path in added:
            after = (p for p in later if import_paths.index(p) > import_paths.index(path))
            following = next(after, None)
            sys.path.insert(sys.path.index(following) if following else len(sys.path), path)
        importlib.invalidate_caches()

    def _run_briefed(self, code: str, brief: dict[str, Any], answer: int) -> str | None:
        if "agent" in brief:
            failure, reply = self._snippets.advance(code, brief)
            self._screen.show_figures()
            variables.container().write(answer, reply)
            return failure
        variables.prepare(self._cells, brief)
        try:
            self._run(code, numbered=False)
        finally:
            if self._channel.is_ours:
                variables.report(self._cells.variables, brief, answer)
        return None

    def _run(self, code: str, *, numbered: bool = True) -> None:
        try:
            value = self._cells.run(code, numbered=numbered)
            if value is not None and self._channel.is_ours:
                self._cells.variables["_"] = value
                self._screen.display(value)
        except SystemExit as leaving:
            if leaving.code not in (0, None):
                raise
        finally:
            self._screen.show_figures()

    def _give(self, names: list[str], file: int) -> None:
        known = self._cells.variables
        if missing := ", ".join(f"`{name}`" for name in names if name not in known):
            raise _Refusal(f"The code ran, but did not set {missing}, which the caller wants back.")
        try:
            variables.container().write(file, {name: known[name] for name in names})
        except Exception as error:
            raise _Refusal(f"The code ran, but {error}.") from None


def _hex(paths: Iterable[str]) -> list[str]:
    """A path need not be valid Unicode."""
    return [os.fsencode(path).hex() for path in paths]


def _read(file: int) -> dict[str, Any]:
    try:
        return dict(variables.container().read(file))
    except Exception as error:
        raise _Refusal(f"Nothing ran, because {error}.") from None


def _ignore_interrupts() -> None:
    """With a handler, because `SIG_IGN` would be inherited by the programs that threads start."""
    signal.signal(signal.SIGINT, lambda *_: None)


def _leave_waking_to_children() -> None:
    """They follow a new view when they wake. The worker enters its folder on each call anyway."""
    if callable(on_waking := signal.signal(signal.SIGCONT, signal.SIG_DFL)):

        def restore() -> None:
            signal.signal(signal.SIGCONT, on_waking)
            signal.siginterrupt(signal.SIGCONT, False)

        os.register_at_fork(after_in_child=restore)


def serve(descriptor: int) -> None:
    _ignore_interrupts()
    _leave_waking_to_children()
    channel = Channel(descriptor)
    worker = _Worker(channel)
    while True:
        try:
            request, descriptors = channel.receive()
        except EOFError:
            os._exit(0)
        worker.answer(request, descriptors)
