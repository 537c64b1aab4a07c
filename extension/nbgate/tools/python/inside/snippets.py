"""The code of an agent that calls its tools from Python.

Such code runs on a thread of its own. When it calls a tool, the thread waits and the worker's call
ends: its changes are settled, and the worker is free while the tool runs. A later call resumes it.
"""

import ctypes
import os
import queue
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import Any

from .cells import Cells, explain
from .variables import container

Reply = dict[str, Any]


class ToolFailed(Exception):
    """The tool was refused, or raised."""


class _Answered(BaseException):
    """`final_answer` ends the code, whatever it catches."""


class _Snippet:
    def __init__(self, cells: Cells, code: str) -> None:
        self.cells, self.code = cells, code
        self.events: queue.SimpleQueue[tuple[str | None, Reply]] = queue.SimpleQueue()
        self.answers: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self.is_dropped = False
        self._one_call = threading.Lock()
        self.thread = threading.Thread(target=self._run, args=(code,), daemon=True)

    def call(self, name: str, places: tuple[Any, ...], named: dict[str, Any]) -> Any:
        request = {"tool": name, "places": list(places), "named": named}
        if name == "final_answer":
            raise _Answered(request | {"places": [*map(_sent, places)], "named": _all_sent(named)})
        if why := _unmovable({"the arguments": request}):
            raise TypeError(f"{name} was not called, because {why}")
        with self._one_call:
            if self.is_dropped:
                raise KeyboardInterrupt
            self.events.put((None, request))
            answer = self.answers.get()
        if self.is_dropped:
            raise KeyboardInterrupt
        if "error" in answer:
            raise ToolFailed(answer["error"])
        return answer["value"]

    def drop(self) -> None:
        self.is_dropped = True
        self.answers.put({})

    def interrupt(self) -> None:
        self.drop()
        if self.thread.is_alive():
            thread = ctypes.c_ulong(self.thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(KeyboardInterrupt))

    def _run(self, code: str) -> None:
        try:
            value = self.cells.run(code, numbered=False)
            self.events.put((None, {"shown": None if value is None else str(value)}))
        except _Answered as answered:
            self.events.put((None, answered.args[0]))
        except BaseException as error:
            trace, summary = explain(error)
            if not self.is_dropped:
                sys.stderr.write(trace)
            self.events.put((f"It raised {summary}", {}))


class Snippets:
    """Each agent has at most one snippet that has not ended."""

    def __init__(self) -> None:
        self._open: dict[str, _Snippet] = {}

    def source(self, code: str, brief: dict[str, Any]) -> str:
        """The code that a call really runs. One that resumes a snippet is only a comment."""
        snippet = self._open.get(brief["agent"]) if "answer" in brief else None
        return snippet.code if snippet else code

    def advance(self, cells: Cells, code: str, brief: dict[str, Any]) -> tuple[str | None, Reply]:
        """Run until the code ends or calls a tool. Returns any failure, and what to tell."""
        agent = brief["agent"]
        if "answer" not in brief:
            snippet = self._start(agent, cells, code, brief)
        elif agent in self._open:
            snippet = self._open[agent]
            snippet.answers.put(brief["answer"])
        else:
            return "The tool ran, but Python restarted meanwhile, so the code could not go on", {}
        try:
            failure, reply = snippet.events.get()
        except KeyboardInterrupt:
            self._stop(self._open.pop(agent))
            raise
        if reply.get("tool") in (None, "final_answer"):
            self._open.pop(agent).drop()
        if shown := reply.pop("shown", None):
            print(shown)
        return failure, reply

    def _start(self, agent: str, cells: Cells, code: str, brief: dict[str, Any]) -> _Snippet:
        if earlier := self._open.pop(agent, None):
            earlier.drop()
        cells.variables |= {name: self._stub(agent, name) for name in brief["tools"]}
        snippet = self._open[agent] = _Snippet(cells, code)
        snippet.thread.start()
        return snippet

    def _stub(self, agent: str, name: str) -> Callable[..., Any]:
        owner = os.getpid()

        def tool(*places: Any, **named: Any) -> Any:
            if os.getpid() != owner or agent not in self._open:
                raise RuntimeError(f"{name} can be called only by your code's own process.")
            return self._open[agent].call(name, places, named)

        return tool

    def _stop(self, snippet: _Snippet) -> None:
        """Code that will not stop keeps the call open, until the gate kills the worker."""
        while snippet.thread.is_alive():
            try:
                snippet.interrupt()
                snippet.thread.join()
            except KeyboardInterrupt:
                continue


def _unmovable(values: dict[str, Any]) -> str | None:
    with tempfile.TemporaryFile() as trial:
        try:
            container().write(trial, values)
        except Exception as error:
            return str(error)
    return None


def _sent(value: object) -> object:
    """An answer that cannot be moved, such as a figure or a fitted model, goes as its text."""
    return str(value) if _unmovable({"answer": value}) else value


def _all_sent(named: dict[str, Any]) -> dict[str, Any]:
    return {name: _sent(value) for name, value in named.items()}
