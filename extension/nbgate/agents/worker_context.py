"""Send variables and instructions to the `python` worker with a call, and read its reply."""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from typing import Any

from nbgate.core.arguments import invalid
from nbgate.core.protocol import Briefed
from nbgate.core.result import Result
from nbgate.values import container
from nbgate.values.caller_side import ValueFiles, sealed_file
from nbgate.values.codec import Unmovable, Unreadable
from nbgate.values.files import SharedFile

ACCESS = ("read", "write", "credentials")
"""A change in these arguments restarts the worker."""


class UserValues:
    """The values that the user has passed to an agent, with their descriptions and a digest."""

    def __init__(self) -> None:
        self.values: dict[str, object] = {}
        self.descriptions: dict[str, str] = {}
        self.digest = ""

    def plus(self, values: Mapping[str, object]) -> "UserValues":
        """Return a copy with `values` added. Raises `GateError` if one cannot be serialised."""
        if not values:
            return self
        more = UserValues()
        with closing(ValueFiles(values, ())) as files:
            assert files.handover.inputs_file is not None
            with open(files.handover.inputs_file, "rb") as file:
                more.digest = self.digest + hashlib.file_digest(file, "sha256").hexdigest()
        more.values = {**self.values, **values}
        more.descriptions = self.descriptions | files.handover.inputs
        return more


class WorkerContext:
    """The files that carry an agent's state to the worker and back. Implements `CallValues`.

    `brief` is what the worker reads before it runs the code. `session` has the fields of `Briefed`
    that say which variables the code runs with. `on_result` is called while the reply file is open.
    """

    def __init__(
        self,
        brief: Mapping[str, object],
        given: UserValues,
        session: Mapping[str, Any],
        on_result: Callable[["WorkerContext", Result], None],
    ) -> None:
        self._on_result, self._files = on_result, ExitStack()
        try:
            self.answer = self._files.enter_context(closing(SharedFile()))
            self.handover = Briefed(
                **session,
                inputs=given.descriptions,
                # So that replay knows when the same code is given other values.
                inputs_file=self._pack({"digest": given.digest}),
                brief_file=self._pack(brief),
                outputs_file=self.answer.path,
            )
        except BaseException as error:
            self.close()
            if isinstance(error, Unmovable | OSError):
                raise invalid([f"the values cannot be handed over: {error}"]) from None
            raise

    def unpack(self, result: Result) -> Result:
        self._on_result(self, result)
        return result

    def close(self) -> None:
        self._files.close()

    def _pack(self, values: Mapping[str, object]) -> str:
        return self._files.enter_context(closing(sealed_file(values))).path


def values_in(descriptor: int) -> dict[str, Any] | None:
    """Read the worker's reply, or None if there is none. Sandboxed code can forge any of it."""
    try:
        return container.read(descriptor) if os.fstat(descriptor).st_size else None
    except Unreadable:
        return None
