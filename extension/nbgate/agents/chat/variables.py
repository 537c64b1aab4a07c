"""Give a conversation's `--in` values to the worker, and get its `--out` values back."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from nbgate.agents.chat.conversation import Conversation
from nbgate.agents.worker_context import ACCESS, WorkerContext, values_in
from nbgate.core.model import JsonObject
from nbgate.core.result import Result
from nbgate.core.text import one_line
from nbgate.tools.python.inside.variables import REPORT
from nbgate.values.caller_side import into_sandbox
from nbgate.values.files import seal


class Variables:
    """Moves values to and from the worker during one cell. Close it afterwards."""

    def __init__(self, conversation: Conversation, outputs: Sequence[str]) -> None:
        self._conversation, self._outputs = conversation, outputs
        self._sources: dict[str, int] = {}
        """For each `--out` variable, the descriptor of the worker's reply that has its value."""
        self._access: object = None
        """The last call's access arguments, if the worker is known to have survived it."""
        self._has_called = False

    @property
    def are_from_earlier_cells(self) -> bool:
        """Whether the worker may hold the `--out` variables, though this cell has not called it."""
        return bool(self._outputs) and self._conversation.has_variables and not self._has_called

    def give(self, values: Mapping[str, object]) -> None:
        self._conversation.unsent = {**self._conversation.unsent, **values}

    @property
    def borrowed(self) -> Mapping[str, object]:
        return self._conversation.borrowed

    def borrow(self, values: Mapping[str, object]) -> None:
        conversation = self._conversation
        conversation.given = conversation.given.plus(values)
        conversation.borrowed = {**conversation.borrowed, **values}
        self.give(values)

    def pack(self, arguments: JsonObject) -> WorkerContext:
        conversation, unsent = self._conversation, self._conversation.unsent
        self._has_called = conversation.has_variables = True
        may_restart = self._access != _access(arguments)
        defaults = conversation.given.values.items() if may_restart else ()
        brief = {
            "values": into_sandbox(unsent),
            "defaults": into_sandbox({n: value for n, value in defaults if n not in unsent}),
            "report": list(self._outputs),
        }
        session = {
            "namespace": conversation.namespace,
            "conversation": conversation.id,
            "cells": conversation.cells,
            "given": tuple(unsent),
        }
        return WorkerContext(brief, conversation.given, session, self._on_result)

    def outputs(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Return the `--out` values, and the reason for each one that is unavailable."""
        files = {file: values_in(file) or {} for file in set(self._sources.values())}
        values, problems = {}, {}
        for name in self._outputs:
            found = files[self._sources[name]] if name in self._sources else {}
            if name in found:
                values[name] = found[name]
            else:
                why = _unmovable_reasons(found).get(name, f"`{name}` is not set")
                problems[name] = one_line(str(why), 400).rstrip(".")
        return values, problems

    def close(self) -> None:
        self._set_source(None, self._outputs)

    def _on_result(self, sent: WorkerContext, result: Result) -> None:
        conversation, details = self._conversation, result.details
        if os.fstat(sent.answer.descriptor).st_size:
            seal(sent.answer.descriptor)
            self._set_source(os.dup(sent.answer.descriptor), self._outputs)
            conversation.unsent = {}
            self._access = _access(result.arguments) if details.variables_kept else None
        elif details.code_skipped:
            unsent = conversation.unsent.items()
            conversation.unsent = {n: value for n, value in unsent if n not in details.restored}
            file = None
            with suppress(OSError):
                file = os.open(details.value_file, os.O_RDONLY)
            self._set_source(file, [name for name in self._outputs if name not in details.stale])
        elif result.ok or result.duration_ms:
            self._set_source(None, self._outputs)
            self._access = None

    def _set_source(self, file: int | None, names: Sequence[str]) -> None:
        """Take these variables from `file` from now on, and close what is no longer needed."""
        before = {*self._sources.values(), file}
        self._sources = {name: old for name, old in self._sources.items() if name not in names}
        if file is not None:
            self._sources |= dict.fromkeys(names, file)
        for descriptor in before - {*self._sources.values()}:
            if descriptor is not None:
                os.close(descriptor)


def _access(arguments: JsonObject) -> list[object]:
    return [arguments.get(name) for name in ACCESS]


def _unmovable_reasons(values: dict[str, Any]) -> dict[str, object]:
    report = values.get(REPORT)
    return report if isinstance(report, dict) else {}
