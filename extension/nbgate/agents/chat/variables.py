"""Keep the worker's variables as the model believes them to be, also where a call was replayed."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nbgate.agents.chat.conversation import Conversation, Owed
from nbgate.agents.worker_context import ACCESS, Brief, values_in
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
    """Those of one cell's conversation. Close it when the cell ends."""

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
        """A file of the variables as the last call left them."""
        self._access: object = None
        """That of the last call, if the worker is known to have lived through it."""
        self._is_behind = False
        self.warned: set[str] = set()
        """The ids of the calls whose result tells the model of missing variables."""
        # One that other work left in the worker must not pass for this request's result.
        strangers = set(outputs) - conversation.names - conversation.given.values.keys()
        conversation.owed = replace(conversation.owed, lost=conversation.owed.lost | strangers)
        conversation.names |= {*outputs, *conversation.given.values}

    def give(self, values: Mapping[str, object]) -> None:
        owed = self._conversation.owed
        self._conversation.owed = replace(owed, values={**owed.values, **values})

    def pack(self, arguments: JsonObject) -> Brief:
        conversation, owed = self._conversation, self._conversation.owed
        conversation.names |= _words(arguments)
        may_restart = self._access != _access(arguments)
        defaults = conversation.given.values.items() if may_restart else ()
        brief = {
            "values": owed.values,
            "defaults": {name: value for name, value in defaults if name not in owed.values},
            "lost": sorted(owed.lost),
            "replayed": list(owed.replayed),
            "report": sorted(conversation.names if self._settings.name else self._outputs),
        }
        return Brief(brief, conversation.given, self._take)

    def outputs(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The values that the notebook asked for, and why any is not to be had."""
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

    def _take(self, brief: Brief, result: Result) -> str | None:
        """Returns the result's text, if that is to be another."""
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

    def _take_answer(self, brief: Brief, result: Result) -> None:
        seal(brief.answer.descriptor)
        self._hold(os.dup(brief.answer.descriptor))
        self._conversation.owed = Owed()
        self._access = _access(result.arguments) if result.details.variables_kept else None
        if self._settings.name:
            with suppress(GateError):
                keep = KeepVariables(**self._about(result), file=brief.answer.path)
                link().query(keep, type(None))

    def _restore(self, result: Result) -> bool:
        """Whether the model can be spared the news that no variable was set."""
        self._hold(None)
        with suppress(GateError, OSError):
            path = link().query(RecallVariables(**self._about(result)), _Path)
            self._hold(os.open(path, os.O_RDONLY) if path else None)
        values = None if self._latest is None else values_in(self._latest)
        owed, code = self._conversation.owed, str(result.arguments.get("code", ""))
        owed = replace(owed, replayed=(*owed.replayed, code))
        if values is not None:
            lost = _unmovable(values).keys() & _words(result.arguments)
            values.pop(REPORT, None)
            kept = {name: value for name, value in owed.values.items() if name not in lost}
            owed = replace(owed, values=kept | values, lost=owed.lost | lost)
        self._conversation.owed = owed
        # When every step is replayed, it matters only if one runs after all.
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
