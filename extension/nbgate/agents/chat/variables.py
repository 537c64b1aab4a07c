"""Keep the worker's variables as the model expects them, even when calls are replayed."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nbgate.agents.chat.conversation import Conversation, PendingVariables
from nbgate.agents.worker_context import ACCESS, WorkerContext, values_in
from nbgate.client.link import link
from nbgate.core.call import Caller
from nbgate.core.chat import KeepVariables, RecallVariables
from nbgate.core.errors import GateError
from nbgate.core.model import JsonObject
from nbgate.core.result import Result
from nbgate.core.run import NO_VARIABLES, Replay, RunSettings
from nbgate.core.text import one_line
from nbgate.tools.python.inside.variables import REPORT
from nbgate.values.files import seal

_WORD = re.compile(r"[^\W\d]\w*")
BEHIND = "[Earlier calls were replayed, so some of their variables are missing or out of date.]"


class Variables:
    """Snapshots and restores the worker's variables during one cell. Close it afterwards."""

    def __init__(
        self,
        conversation: Conversation,
        outputs: Sequence[str],
        caller: Caller,
        run_id: str,
        settings: RunSettings,
    ) -> None:
        self._conversation, self._outputs, self._settings = conversation, outputs, settings
        self._caller, self._run_id = caller, run_id
        self._latest: int | None = None
        """The descriptor of a snapshot of the variables after the last call."""
        self._access: object = None
        """The last call's access arguments, if the worker is known to have survived it."""
        self._is_behind = False
        self.warned: set[str] = set()
        """The ids of the calls whose result tells the model of missing variables."""
        # Clear output variables that other work left behind, so they cannot pass for results.
        leftovers = set(outputs) - conversation.names - conversation.given.values.keys()
        conversation.pending = replace(
            conversation.pending, lost=conversation.pending.lost | leftovers
        )
        conversation.names |= {*outputs, *conversation.given.values}

    def give(self, values: Mapping[str, object]) -> None:
        pending = self._conversation.pending
        self._conversation.pending = replace(pending, values={**pending.values, **values})

    def pack(self, arguments: JsonObject) -> WorkerContext:
        conversation, pending = self._conversation, self._conversation.pending
        conversation.names |= _words(arguments)
        may_restart = self._access != _access(arguments)
        defaults = conversation.given.values.items() if may_restart else ()
        brief = {
            "values": pending.values,
            "defaults": {name: value for name, value in defaults if name not in pending.values},
            "lost": sorted(pending.lost),
            "replayed": list(pending.replayed),
            "report": sorted(conversation.names if self._settings.name else self._outputs),
        }
        return WorkerContext(brief, conversation.given, self._take)

    def outputs(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Return the `--out` values, and the reason for each one that is unavailable."""
        values = (self._outputs and self._latest is not None and values_in(self._latest)) or {}
        unmovable = _unmovable(values)
        problems = {
            name: one_line(str(unmovable.get(name, f"`{name}` is not set")), 400).rstrip(".")
            for name in self._outputs
            if name not in values
        }
        return {name: values[name] for name in self._outputs if name in values}, problems

    def close(self) -> None:
        self._hold(None)

    def _take(self, brief: WorkerContext, result: Result) -> str | None:
        """Handle a `python` result. Returns replacement text for it, or None to keep its text."""
        if os.fstat(brief.answer.descriptor).st_size:
            self._take_answer(brief, result)
            was_behind, self._is_behind = self._is_behind, False
            if not was_behind:
                return None
            self.warned.add(result.call_id)
            return f"{result.text}\n{BEHIND}"
        if result.details.code_skipped:
            # Only a replayed result has the notice on a line of its own.
            if self._restore(result) and result.replayed:
                return result.text.removesuffix(f"\n{NO_VARIABLES}")
            self.warned.add(result.call_id)
            return None
        if result.ok or result.duration_ms:
            self._hold(None)
            self._access = None
        return None

    def _take_answer(self, brief: WorkerContext, result: Result) -> None:
        seal(brief.answer.descriptor)
        self._hold(os.dup(brief.answer.descriptor))
        self._conversation.pending = PendingVariables()
        self._access = _access(result.arguments) if result.details.variables_kept else None
        if self._settings.name:
            with suppress(GateError):
                keep = KeepVariables(**self._about(result), file=brief.answer.path)
                link().query(keep, type(None))

    def _restore(self, result: Result) -> bool:
        """Queue a replayed call's variables for the worker. True if the model needs no warning."""
        self._hold(None)
        with suppress(GateError, OSError):
            path = link().query(RecallVariables(**self._about(result)), _Path)
            self._hold(os.open(path, os.O_RDONLY) if path else None)
        values = None if self._latest is None else values_in(self._latest)
        pending, code = self._conversation.pending, str(result.arguments.get("code", ""))
        pending = replace(pending, replayed=(*pending.replayed, code))
        if values is not None:
            lost = _unmovable(values).keys() & _words(result.arguments)
            values.pop(REPORT, None)
            kept = {name: value for name, value in pending.values.items() if name not in lost}
            pending = replace(pending, values=kept | values, lost=pending.lost | lost)
        self._conversation.pending = pending
        # With `replay="all"`, a missing snapshot matters only if a later call really runs.
        self._is_behind = values is None and self._settings.replay is Replay.ALL
        return values is not None or self._is_behind

    def _about(self, result: Result) -> JsonObject:
        return {"caller": self._caller, "run_id": self._run_id, "call_id": result.call_id}

    def _hold(self, descriptor: int | None) -> None:
        before, self._latest = self._latest, descriptor
        if before is not None:
            os.close(before)


_Path: Any = str | None


def _words(arguments: JsonObject) -> set[str]:
    return set(_WORD.findall(str(arguments.get("code", ""))))


def _access(arguments: JsonObject) -> list[object]:
    return [arguments.get(name) for name in ACCESS]


def _unmovable(values: dict[str, Any]) -> dict[str, object]:
    report = values.get(REPORT)
    return report if isinstance(report, dict) else {}
