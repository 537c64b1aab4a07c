"""The caller's side: pack a call's inputs, and unpack its outputs."""

import keyword
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

from nbgate.core.arguments import invalid
from nbgate.core.call import Handover
from nbgate.core.errors import ErrorCode
from nbgate.core.lifecycle import Status
from nbgate.core.result import Result
from nbgate.core.text import one_line
from nbgate.values import container
from nbgate.values.codec import IntoSandbox, Unmovable, Unreadable
from nbgate.values.descriptions import described
from nbgate.values.files import SharedFile, seal

MAX_NAMES = 1_000
_RETURNED = "value"


class ValueFiles:
    """The files that carry one call's input and output values.

    Raises `GateError` for a bad input.
    """

    def __init__(self, inputs: Mapping[str, object], outputs: Sequence[str]) -> None:
        if problems := _problems(inputs, outputs):
            raise invalid(problems)
        self._files: list[SharedFile] = []
        try:
            self._outputs = self._open()
            given = into_sandbox(inputs)
            inputs_file = self._pack(given) if inputs else None
            self.handover = Handover(
                inputs={name: _describe(name, each) for name, each in given.items()},
                outputs=tuple(dict.fromkeys(outputs)),
                inputs_file=inputs_file,
                outputs_file=self._outputs.path,
            )
        except BaseException as error:
            self.close()
            if isinstance(error, Unmovable):
                raise invalid([str(error)]) from None
            if isinstance(error, OSError):
                raise invalid([f"there is no room for the values ({error.strerror})"]) from None
            raise

    def unpack(self, result: Result) -> Result:
        """The result with its `value`: a dict of the outputs, or else a query's table."""
        names = self.handover.outputs
        is_sent = os.fstat(self._outputs.descriptor).st_size > 0
        if not result.ok:
            return self._with_partial_outputs(result) if names and is_sent else result
        if not (names or is_sent or result.details.has_value):
            return result
        if not names and (result.details.code_skipped or result.details.variables_kept):
            return result  # An earlier call gave outputs that this one does not ask for.
        if not (
            is_sent or result.replayed or result.details.has_value or result.details.code_skipped
        ):
            return _failed(result, "the tool did not send any")
        try:
            values = container.read(self._outputs.descriptor) if is_sent else kept_values(result)
        except Unreadable as error:
            return _failed(result, str(error))
        if missing := [name for name in names or [container.TABLE] if name not in values]:
            return _failed(result, f"`{missing[0]}` is not among them")
        value = {name: values[name] for name in names} if names else values[container.TABLE]
        return result.model_copy(update={"value": value})

    def _with_partial_outputs(self, result: Result) -> Result:
        """If the call failed only because some outputs could not be sent, return the others."""
        if result.details.unmoved and not result.details.withheld:
            with suppress(Unreadable):
                values = container.read(self._outputs.descriptor)
                some = {name: values[name] for name in self.handover.outputs if name in values}
                return result.model_copy(update={"value": some or None})
        return result

    def close(self) -> None:
        while self._files:
            self._files.pop().close()

    def _open(self) -> SharedFile:
        self._files.append(SharedFile())
        return self._files[-1]

    def _pack(self, inputs: Mapping[str, object]) -> str:
        self._files.append(sealed_file(inputs))
        return self._files[-1].path


def sealed_file(values: Mapping[str, object]) -> SharedFile:
    """Write values to a new, immutable file. Raises `Unmovable` or `OSError`."""
    with ExitStack() as on_failure:
        file = on_failure.enter_context(closing(SharedFile()))
        container.write(file.descriptor, values)
        seal(file.descriptor)
        on_failure.pop_all()
        return file


def into_sandbox(values: Mapping[str, object]) -> dict[str, IntoSandbox]:
    """Mark the user's values, so that those which are not plain data are pickled."""
    return {name: IntoSandbox(value) for name, value in values.items()}


def kept_values(result: Result) -> dict[str, Any]:
    """The values that the store has for a replayed call. Raises `Unreadable`."""
    try:
        with open(result.details.value_file, "rb") as file:
            return container.read(file)
    except OSError:
        raise Unreadable("the journal does not have them") from None


def pack_returned(value: object) -> SharedFile | None:
    """A file that holds a function's return value. None if that cannot be moved."""
    with suppress(OSError, Unmovable):
        return sealed_file({_RETURNED: value})
    return None


def unpack_returned(result: Result) -> Result:
    """Add a replayed function's recorded return value to its result."""
    if not result.ok:
        return result
    try:
        return result.model_copy(update={"value": kept_values(result)[_RETURNED]})
    except Unreadable as error:
        return _failed(result, str(error)) if result.value is None else result


def _problems(inputs: object, outputs: object) -> list[str]:
    if not isinstance(inputs, Mapping):
        return ['`inputs` must be a dict of values by name, such as {"df": df}']
    if isinstance(outputs, str) or not isinstance(outputs, Sequence):
        return ['`outputs` must be a list of names, such as ["summary"]']
    if len(inputs) + len(outputs) > MAX_NAMES:
        return [f"there are more than {MAX_NAMES:,} inputs and outputs. Put them in a dict"]
    return [
        f"{name!r} in `{where}` is not the name of a variable"
        for where, names in (("inputs", inputs), ("outputs", outputs))
        for name in names
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name)
    ]


def _describe(name: str, given: IntoSandbox) -> str:
    brought = one_line(", ".join(sorted(given.brought - {name})), 1_000)
    return described(given.value) + (f", which brings along {brought}" if brought else "")


def _failed(result: Result, why: str) -> Result:
    text = f"The call ran, but its values did not come back: {one_line(why, 400)}."
    if result.replayed or result.details.code_skipped:
        text = (
            "The call ran earlier, and was not run again. Its values cannot be given back: "
            f"{one_line(why, 400)}. To have it run afresh: %tool run --forget {result.call_id}"
        )
    update = {"status": Status.ERROR, "error_code": ErrorCode.TOOL_FAILED}
    return result.model_copy(update={**update, "text": f"{result.text}\n{text}"})
