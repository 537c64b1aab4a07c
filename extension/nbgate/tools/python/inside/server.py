"""The worker's main loop: receive a request, run its code, and report the outcome."""

import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Iterable
from typing import Any

from . import temporary_files, variables
from .cells import explain
from .channel import Channel
from .display import Display
from .namespace import Namespace
from .open_files import OpenFiles
from .own_modules import OwnModules
from .print_log import PrintLog
from .restoring import Restorer
from .snippets import Snippets
from .steps import BlobWriter, StepTracker
from .streams import Streams

_MAX_FAILURE = 2_000
_MAX_UNKNOWN = 200
_MAX_NAMES, _MAX_NAME = 8, 40


class _WorkerError(Exception):
    """A failure that is not the code's, so it has no traceback."""


class _Worker:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._restorers: dict[str, Restorer] = {}
        """One for each namespace, with the latest that was used last."""
        self._namespace = Namespace()
        self._has_caught_up = False
        self._about_failure: dict[str, Any] = {}
        self._modules = OwnModules()
        self._snippets = Snippets()
        self._display = Display(channel)
        self._streams = Streams()
        self._open_files = OpenFiles()
        self._known_paths = set(sys.path)
        sys.path.insert(0, "")
        sys.argv[:] = [""]

    def answer(self, request: dict[str, Any], descriptors: list[int]) -> None:
        self._has_caught_up, self._about_failure = False, {}
        self._open_files.begin(request["outdated"])
        outdated = self._open_files.connections.outdated
        if outdated and not self._open_files.databases().isdisjoint(outdated):
            self._channel.send({"done": {**self._report(None), "is_stuck": True}})
            return
        log = PrintLog.current = PrintLog() if request["logs_prints"] else None
        self._streams.open()
        self._display.is_open = True
        try:
            failure = self._attempt(request, dict(zip(request["files"], descriptors, strict=True)))
        except KeyboardInterrupt:
            _ignore_interrupts()
            failure = "It raised KeyboardInterrupt"
        if not self._channel.is_ours:
            os._exit(1 if failure else 0)
        self._display.is_open = False
        unsaved = self._open_files.end_call()
        failure = failure or unsaved
        self._streams.close()
        for descriptor in descriptors:
            os.close(descriptor)
        PrintLog.current = None
        self._channel.send({"done": self._report(failure) | (log.report() if log else {})})

    def answer_temporary_files(self, instruction: dict[str, Any], descriptors: list[int]) -> None:
        """Restore or survey temporary files. The gate notices if the report is missing."""
        with contextlib.suppress(Exception):
            temporary_files.answer(instruction, *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        self._channel.send({"done": self._report(None)})

    def _report(self, failure: str | None) -> dict[str, Any]:
        spaces = (each.namespace for each in reversed(self._restorers.values()))
        names = [name for namespace in spaces for name in namespace.cells.names()]
        connections = self._open_files.connections
        return {
            **self._about_failure,
            "has_caught_up": self._has_caught_up,
            "failure": failure and failure[:_MAX_FAILURE],
            "count": len(names),
            "names": [name[:_MAX_NAME] for name in names[:_MAX_NAMES]],
            "connected": _hex(self._open_files.databases()),
            "outdated": _hex(connections.outdated),
            "closed": _hex(connections.closed),
            "rolled_back": _hex(connections.rolled_back),
        }

    def _attempt(self, request: dict[str, Any], files: dict[str, int]) -> str | None:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self._sync_with_kernel(request["cwd"], request["import_paths"])
            brief = _read(files["brief"]) if "brief" in files else {}
            self._catch_up(request, files)
            return self._run_tracked(request, files, brief)
        except _WorkerError as error:
            return str(error)
        except BaseException as error:
            self._streams.restore()
            if type(error) is NameError and isinstance(error.name, str):
                self._about_failure = {"unknown_name": error.name[:_MAX_UNKNOWN]}
            trace, summary = explain(error)
            sys.stderr.write(trace)
            return f"It raised {summary}"
        finally:
            _ignore_interrupts()

    def _catch_up(self, request: dict[str, Any], files: dict[str, int]) -> None:
        """Switch to the call's namespace, and restore what replayed calls left in it."""
        restorers, name = self._restorers, request["namespace"]
        for ended in restorers.keys() - request["namespaces"]:
            restorers.pop(ended).namespace.clear()
        restorer = restorers.pop(name) if name in restorers else Restorer(Namespace())
        restorers[name] = restorer
        self._namespace = restorer.namespace
        self._namespace.activate()
        restorer.follow(request["instructions"], files.get("blobs", -1))
        self._has_caught_up = True

    def _run_tracked(
        self, request: dict[str, Any], files: dict[str, int], brief: dict[str, Any]
    ) -> str | None:
        namespace, code, room = self._namespace, request["code"], request["room"]
        namespace.ignored.update(brief.get("tools", ()))
        given = _set_given(namespace, brief)
        source = self._snippets.source(code, brief) if "agent" in brief else code
        step = StepTracker(
            namespace,
            self._modules,
            source,
            request["inputs"],
            request["outputs"],
            thorough=bool(room),
        )
        for name, why in step.missing.items():
            print(f"[`{name}` was removed, because {why}.]", file=sys.stderr)
        for name in map(os.path.basename, step.outdated):
            print(f"[{name} has changed. Import it again to use the new code.]", file=sys.stderr)
        if room or request["instructions"]:
            self._channel.send({"runs_code": True})
        succeeded = False
        try:
            if "agent" in brief:
                return self._advance(code, brief, files["outputs"])
            self._run_plain(request, files, brief)
            succeeded = True
        except KeyboardInterrupt:
            room = 0  # The gate waits only a few seconds more.
            step.skip_saving()
            raise
        finally:
            if self._channel.is_ours:
                if room:
                    self._channel.send({"runs_code": False})
                blobs = BlobWriter(files["report"], request["stored"], room)
                step.finish(blobs, given, brief.get("report", ()), succeeded=succeeded)
        return None

    def _sync_with_kernel(self, cwd: str, import_paths: list[str]) -> None:
        """Take on the kernel's current folder and import paths, and drop stale import caches."""
        try:
            os.chdir(cwd)
        except OSError as error:
            raise _WorkerError(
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

    def _advance(self, code: str, brief: dict[str, Any], answer: int) -> str | None:
        failure, reply = self._snippets.advance(self._namespace.cells, code, brief)
        self._display.show_figures()
        variables.container().write(answer, reply)
        return failure

    def _run_plain(
        self, request: dict[str, Any], files: dict[str, int], brief: dict[str, Any]
    ) -> None:
        if "inputs" in files:
            inputs = _read(files["inputs"])
            for failure in variables.unloadable(inputs).values():
                raise _WorkerError(f"Nothing ran, because {failure}.")
            self._namespace.variables.update(inputs)
        try:
            self._run(request["code"], numbered=not brief)
        finally:
            if brief and self._channel.is_ours:
                variables.report(self._namespace.variables, brief, files["outputs"])
        if request["outputs"] and self._channel.is_ours:
            self._write_outputs(request["outputs"], files["outputs"])

    def _run(self, code: str, *, numbered: bool) -> None:
        try:
            value = self._namespace.cells.run(code, numbered=numbered)
            if value is not None and self._channel.is_ours:
                self._namespace.variables["_"] = value
                self._display.display(value)
        except SystemExit as leaving:
            if leaving.code not in (0, None):
                raise
        finally:
            self._display.show_figures()

    def _write_outputs(self, names: list[str], file: int) -> None:
        known = self._namespace.variables
        values = {name: known[name] for name in names if name in known}
        try:
            problems = list(variables.write_movable(file, values).values())
        except Exception as error:
            raise _WorkerError(f"The code ran, but {error}.") from None
        if missing := ", ".join(f"`{name}`" for name in names if name not in known):
            problems.insert(0, f"did not set {missing}, which the caller wants back")
        if problems:
            self._about_failure = {"unmoved": True}
            rest = " The other outputs came back." if values else ""
            raise _WorkerError(f"The code ran, but {'. Also, '.join(problems)}.{rest}")


def _set_given(namespace: Namespace, brief: dict[str, Any]) -> list[str]:
    """Set the values that an agent was given. Its `defaults` make up for a restart."""
    had = namespace.variables.keys() | namespace.gone.keys()
    given = {name: value for name, value in brief.get("defaults", {}).items() if name not in had}
    given |= brief.get("values", {})
    for name, failure in variables.unloadable(given).items():
        print(f"[{failure}.]", file=sys.stderr)
        del given[name]
    namespace.assign(given)
    return list(given)


def _hex(paths: Iterable[str]) -> list[str]:
    """A path need not be valid Unicode."""
    return [os.fsencode(path).hex() for path in paths]


def _read(file: int) -> dict[str, Any]:
    try:
        return dict(variables.container().read(file, in_sandbox=True))
    except Exception as error:
        raise _WorkerError(f"Nothing ran, because {error}.") from None


def _ignore_interrupts() -> None:
    """With a handler, because `SIG_IGN` would be inherited by the programs that threads start."""
    signal.signal(signal.SIGINT, lambda *_: None)


def _handle_sigcont_in_children() -> None:
    """Only forked children need the handler that enters a new overlay. The worker calls chdir."""
    if callable(handler := signal.signal(signal.SIGCONT, signal.SIG_DFL)):

        def restore() -> None:
            signal.signal(signal.SIGCONT, handler)
            signal.siginterrupt(signal.SIGCONT, False)

        os.register_at_fork(after_in_child=restore)


def serve(descriptor: int) -> None:
    _ignore_interrupts()
    _handle_sigcont_in_children()
    channel = Channel(descriptor)
    worker = _Worker(channel)
    while True:
        try:
            request, descriptors = channel.receive()
        except EOFError:
            os._exit(0)
        if "temporary" in request:
            worker.answer_temporary_files(request["temporary"], descriptors)
        else:
            worker.answer(request, descriptors)
