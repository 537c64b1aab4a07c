"""Ask a tool's `reconcile` whether a call that was cut off took effect."""

import inspect
from collections.abc import Awaitable, Callable
from inspect import Parameter
from typing import Any

_VERDICTS = {"done": True, "not_done": False, "not done": False}


def probing(reconcile: Callable[..., Any], tool: inspect.Signature) -> Callable[..., Any]:
    """Wrap `reconcile` so that it gets only the keywords that it declares.

    It may declare any of the tool's arguments, `arguments`, `ctx` and `idempotency_key`.
    """
    parameters = inspect.signature(reconcile).parameters.values()
    wanted = {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    defaults = {
        n: p.default for n, p in tool.parameters.items() if p.default is not Parameter.empty
    }

    def probe(*, ctx: Any, **given: Any) -> Any:
        arguments = defaults | given
        offered = {"arguments": arguments, "idempotency_key": ctx.idempotency_key, **arguments}
        named = {name: value for name, value in {**offered, "ctx": ctx}.items() if name in wanted}
        if any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters):
            named |= {name: value for name, value in arguments.items() if name != "ctx"}
        answer = reconcile(**named)
        return _awaited(answer) if inspect.isawaitable(answer) else _verdict(answer)

    return probe


async def _awaited(answer: Awaitable[object]) -> bool | None:
    return _verdict(await answer)


def _verdict(answer: object) -> bool | None:
    if isinstance(answer, str):
        return _VERDICTS.get(answer.lower())
    is_truth = isinstance(answer, bool) or type(answer).__name__ in ("bool", "bool_")
    return bool(answer) if is_truth else None
