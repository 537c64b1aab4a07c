"""Hooks that an operator or a package adds around every call. They can tighten, never loosen."""

import logging
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import entry_points
from typing import Any

from nbgate.core.arguments import parse_arguments
from nbgate.core.call import Call
from nbgate.core.enums import Decider, Decision
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import Frozen, JsonObject
from nbgate.core.result import Result
from nbgate.core.verdict import Verdict
from nbgate.policy import Policy

ENTRY_POINTS = "nbgate.plugins"
_HOOKS = ("normalize_args", "before_tool", "after_tool")

Report = Callable[[str], None]
"""Logs the exception being handled, under a heading."""


class Tightening(Frozen):
    """The keys of the dict that `before_tool` may return."""

    decision: Decision = Decision.ALLOW
    reason: str = ""
    required: tuple[str, ...] = ()


class Plugins:
    """Loads the configured plugins, and calls their hooks in order."""

    def __init__(self, configured: Sequence[object], log: logging.Logger) -> None:
        self._plugins: list[tuple[str, object]] = []
        self.problem: str | None = None
        """Set if one did not load. It might have denied a call, so none may run."""
        sources = [point.value for point in entry_points(group=ENTRY_POINTS)]
        for source in (*sorted(sources), *configured):
            name = _name(source)
            try:
                self._plugins.append((name, _load(source)))
            except Exception as error:
                log.exception("The plugin %s did not load", name)
                self.problem = f"The plugin {name} did not load ({error}). Mend or remove it."

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._plugins]

    @property
    def judge_calls(self) -> bool:
        """Whether any has a `before_tool`."""
        return any(self._hooks("before_tool"))

    def normalize(self, call: Call, report: Report) -> JsonObject:
        for name, hook in self._hooks("normalize_args"):
            try:
                changed = hook(call.model_copy(deep=True))
                if changed is not None:
                    call = call.model_copy(update={"arguments": parse_arguments(changed)})
            except Exception as error:
                report(f"normalize_args of the plugin {name} failed")
                raise _blocked(name) from error
        return call.arguments

    def tighten(self, call: Call, verdict: Verdict, report: Report) -> tuple[Verdict, list[str]]:
        """The verdict after every `before_tool`, and the arguments that they require."""
        required: list[str] = []
        for name, hook in self._hooks("before_tool"):
            try:
                said = hook(call.model_copy(deep=True), verdict)
                wish = Tightening.model_validate({} if said is None else said)
            except Exception as error:
                report(f"before_tool of the plugin {name} failed")
                raise _blocked(name) from error
            required += wish.required
            verdict = _tightened(verdict, wish, name)
        return verdict, required

    def observe(self, call: Call, result: Result, report: Report) -> None:
        for name, hook in self._hooks("after_tool"):
            try:
                hook(call.model_copy(deep=True), result.model_copy(deep=True))
            except Exception:
                report(f"after_tool of the plugin {name} failed")

    def _hooks(self, hook: str) -> Iterator[tuple[str, Callable[..., Any]]]:
        return ((name, getattr(p, hook)) for name, p in self._plugins if hasattr(p, hook))


def _name(source: object) -> str:
    if isinstance(source, str):
        return source
    return getattr(source, "__name__", type(source).__name__)


def _load(source: object) -> object:
    plugin = pkgutil.resolve_name(source) if isinstance(source, str) else source
    plugin = plugin() if isinstance(plugin, type) else plugin
    if not any(hasattr(plugin, hook) for hook in _HOOKS):
        raise TypeError(f"it has none of {', '.join(_HOOKS)}")
    return plugin


def _blocked(name: str) -> GateError:
    message = f"The plugin {name} failed, so nothing ran. The cause is in the gate's log."
    return GateError(ErrorCode.PLUGIN_FAILED, message)


def _tightened(verdict: Verdict, wish: Tightening, name: str) -> Verdict:
    if wish.decision is Decision.ALLOW or wish.decision.rank < verdict.decision.rank:
        return verdict
    verb = "denies" if wish.decision is Decision.DENY else "asks about"
    reason = f"The plugin {name} {verb} this call. {wish.reason}".strip()
    # No grant is offered, since none could keep the plugin from asking again.
    update = {
        "decision": wish.decision,
        "decider": Decider.POLICY,
        "permits": (),
        "plugin_asks": (*verdict.plugin_asks, reason),
    }
    if wish.decision is verdict.decision:
        return verdict.model_copy(update={**update, "reason": f"{verdict.reason} {reason}"})
    return verdict.model_copy(update={**update, "reason": reason, "rule": None})


def check_usable(plugins: Plugins, policy: Policy) -> None:
    """Raise if a broken policy or plugin means that nothing can be judged."""
    if policy.refusal:
        raise GateError(ErrorCode.POLICY_INVALID, policy.refusal)
    if plugins.problem:
        raise GateError(ErrorCode.PLUGIN_FAILED, plugins.problem)
