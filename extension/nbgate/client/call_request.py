"""A call as its caller gave it, and the request that is made of it."""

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
from nbgate.gate.interpreter import caller_at
from nbgate.tools.builtins import TAKES_VALUES


class Cargo(Protocol):
    """The values that go with a call, and come back from it."""

    @property
    def handover(self) -> Handover: ...

    def unpack(self, result: Result) -> Result: ...

    def close(self) -> None: ...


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
    """What this one call is judged as and runs, in place of a registered tool."""
    own: bool = False
    run_id: str | None = None
    batch: tuple[str, int] | None = None
    withdrawn: bool = False
    pack: Callable[[JsonObject], Cargo] | None = None
    """In place of `inputs` and `outputs`. It is given the arguments when the call's turn comes."""


def _pack(order: CallRequest, arguments: JsonObject) -> Cargo | None:
    if order.pack and not order.withdrawn:
        return order.pack(arguments)
    if order.tool not in TAKES_VALUES:
        if order.inputs or order.outputs:
            raise invalid([f"only {' and '.join(sorted(TAKES_VALUES))} take inputs or outputs"])
        return None
    from nbgate.values.caller_side import Parcel

    return Parcel(order.inputs or {}, order.outputs or ())


def prepare(order: CallRequest, surface: Surface) -> tuple[protocol.Invoke, Cargo | None]:
    arguments: JsonObject = {}
    unreadable = parcel = None
    tool, caller = one_line(str(order.tool), protocol.MAX_ID), None
    names = {"call_id": order.call_id, "trace_id": order.trace_id, "agent": order.agent}
    unfit = [key for key, value in names.items() if value is not None and not _is_name(value)]
    try:
        caller = surface.caller()
        if unfit:
            raise invalid(
                f"{key} must be 1 to {protocol.MAX_ID} printable characters" for key in unfit
            )
        arguments = parse_arguments(order.arguments)
        parcel = _pack(replace(order, tool=tool), arguments)
    except GateError as error:
        unreadable = error.message
    request = protocol.Invoke(
        caller=caller or caller_at("/", link().id),
        route=surface.route(),
        tool=tool,
        handover=parcel.handover if parcel else None,
        spec=order.function.spec if order.function else None,
        arguments=arguments,
        unreadable=unreadable,
        run_id=order.run_id or current_run(surface),
        batch=order.batch,
        withdrawn=order.withdrawn,
        own=order.own,
        **{key: value for key, value in names.items() if key not in unfit},
    )
    return request, parcel


def request_of(order: CallRequest, surface: Surface) -> protocol.Invoke:
    """What would be sent, bar any values."""
    request, parcel = prepare(replace(order, pack=None), surface)
    if parcel:
        parcel.close()
    return request


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= protocol.MAX_ID and value.isprintable()
