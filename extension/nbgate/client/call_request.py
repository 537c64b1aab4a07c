"""A call as its caller gave it, and its conversion to a protocol message."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from nbgate.client.functions import Function
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.client.scope import current_run
from nbgate.core import protocol
from nbgate.core.arguments import invalid, parse_arguments
from nbgate.core.call import Handover
from nbgate.core.errors import GateError
from nbgate.core.model import JsonObject
from nbgate.core.result import Result
from nbgate.core.text import one_line
from nbgate.gate.caller_python import caller_at
from nbgate.tools.builtins import TAKES_VALUES


class CallValues(Protocol):
    """The Python values that are sent with a call, and those that come back from it."""

    @property
    def handover(self) -> Handover: ...

    def unpack(self, result: Result) -> Result: ...

    def close(self) -> None: ...


class Borrower(Protocol):
    """Holds the kernel's variables that `use_variables` has been allowed to copy."""

    @property
    def borrowed(self) -> Mapping[str, object]: ...

    def borrow(self, values: Mapping[str, object]) -> None: ...


@dataclass(frozen=True)
class CallRequest:
    """A call as it was given, with nothing checked yet."""

    tool: str
    arguments: object
    call_id: str | None = None
    trace_id: str | None = None
    agent: str | None = None
    display: bool = True
    inputs: Mapping[str, object] | None = None
    outputs: Sequence[str] | None = None
    function: Function | None = None
    """The function to judge and run for this one call, in place of a registered tool."""
    own: bool = False
    """Whether this is the user's `undo`, `apply` or `review`, as in `protocol.Invoke`."""
    run_id: str | None = None
    batch: tuple[str, int] | None = None
    withdrawn: bool = False
    is_for_model: bool = False
    """Whether only the result's text is needed, so that a replay can do without the value."""
    pack: Callable[[JsonObject], CallValues] | None = None
    """Replaces `inputs` and `outputs`. It is called with the arguments just before sending."""
    borrower: Borrower | None = None
    """None means the default one, which calls outside `%%agent` share."""


def _pack(call_request: CallRequest, arguments: JsonObject) -> CallValues | None:
    if call_request.pack and not call_request.withdrawn:
        return call_request.pack(arguments)
    if call_request.tool not in TAKES_VALUES:
        if call_request.inputs or call_request.outputs:
            raise invalid([f"only {' and '.join(sorted(TAKES_VALUES))} take inputs or outputs"])
        return None
    from nbgate.values.caller_side import ValueFiles

    return ValueFiles(call_request.inputs or {}, call_request.outputs or ())


def prepare(
    call_request: CallRequest, surface: Surface
) -> tuple[protocol.Invoke, CallValues | None]:
    arguments: JsonObject = {}
    unreadable = values = None
    tool, caller = one_line(str(call_request.tool), protocol.MAX_ID), None
    names = {
        "call_id": call_request.call_id,
        "trace_id": call_request.trace_id,
        "agent": call_request.agent,
    }
    invalid_names = [
        key for key, value in names.items() if value is not None and not _is_name(value)
    ]
    try:
        caller = surface.caller()
        if invalid_names:
            raise invalid(
                f"{key} must be 1 to {protocol.MAX_ID} printable characters"
                for key in invalid_names
            )
        arguments = parse_arguments(call_request.arguments)
        values = _pack(replace(call_request, tool=tool), arguments)
    except GateError as error:
        unreadable = error.message
    request = protocol.Invoke(
        caller=caller or caller_at("/", link().id),
        route=surface.route(),
        tool=tool,
        handover=values.handover if values else None,
        spec=call_request.function.spec if call_request.function else None,
        arguments=arguments,
        unreadable=unreadable,
        run_id=call_request.run_id or current_run(surface),
        batch=call_request.batch,
        from_model=call_request.is_for_model,
        withdrawn=call_request.withdrawn,
        own=call_request.own,
        **{key: value for key, value in names.items() if key not in invalid_names},
    )
    return request, values


def request_of(call_request: CallRequest, surface: Surface) -> protocol.Invoke:
    """The `Invoke` message for a call, for planning only: its values are not attached."""
    request, values = prepare(replace(call_request, pack=None), surface)
    if values:
        values.close()
    return request


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= protocol.MAX_ID and value.isprintable()
