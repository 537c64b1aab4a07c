"""The options given to `nbgate.guard`, and the scope in which they apply."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from nbgate.core.arguments import field_problems
from nbgate.core.enums import Effect, Risk
from nbgate.core.model import Frozen

_ATTRIBUTE = "_nbgate_guard"


class Unguardable(ValueError):
    """The agent could act without passing the gate."""


class GuardMark(Frozen):
    """An entry of `guard`'s `tools`. None leaves the default."""

    risk: Risk | None = None
    effect: Effect | None = None
    untrusted: bool | None = None


@dataclass(frozen=True)
class Guard:
    """The options of one `nbgate.guard` call: marks on tools, and the exempt tools."""

    marks: Mapping[str, GuardMark] = field(default_factory=dict)
    exempt: frozenset[str] = frozenset()

    def revised(
        self, tools: Mapping[str, Mapping[str, Any]] | None, exempt: Iterable[str] | None
    ) -> "Guard":
        marks = self.marks if tools is None else _marks(tools)
        names = [exempt] if isinstance(exempt, str) else exempt
        return Guard(marks, self.exempt if names is None else frozenset(names))

    def under(self, outer: "Guard | None") -> "Guard":
        """Merge with the guard of an enclosing agent. This guard's marks take precedence."""
        if outer is None or outer is self:
            return self
        return Guard({**outer.marks, **self.marks}, outer.exempt | self.exempt)

    def check_exempt(self, name: str, why: str = "the model's provider runs it") -> None:
        if name not in self.exempt:
            raise Unguardable(
                f"nbgate cannot intercept the tool {name}, because {why}. Remove it, or let it "
                f"run with no policy, card or journal: nbgate.guard(agent, exempt=[{name!r}])."
            )


def runs_code(name: str, replacement: str, framework: str) -> Unguardable:
    """The error for a framework's own code runner. `replacement` is a built-in tool."""
    return Unguardable(
        f"The tool {name} would run a model's code outside nbgate's sandbox. Replace it with "
        f"nbgate's `{replacement}`: nbgate.toolset({framework!r}, [{replacement!r}])."
    )


def _marks(tools: object) -> dict[str, GuardMark]:
    if not isinstance(tools, Mapping):
        raise TypeError('tools maps names to marks: {"lookup": {"risk": "L0", "effect": "read"}}.')
    marks = {}
    for name, mark in tools.items():
        if not isinstance(name, str):
            raise TypeError(f"The keys of tools are the names of tools, and {name!r} is not one.")
        try:
            marks[name] = GuardMark.model_validate(mark)
        except ValidationError as error:
            raise ValueError(f"tools[{name!r}]: {'; '.join(field_problems(error))}.") from None
    return marks


def guard_of(holder: object) -> Guard | None:
    guard: Guard | None = getattr(holder, _ATTRIBUTE, None)
    return guard


def attach(holder: object, guard: Guard | None) -> None:
    if guard is not None:
        setattr(holder, _ATTRIBUTE, guard)


@dataclass(frozen=True)
class GuardScope:
    """Context set while a guarded agent works. Any agent started inside it is guarded too."""

    guard: Guard
    agent: str | None = None
    passed: str | None = None
    """The tool whose call has passed the gate and is running here."""
    owner: object = None
    """The agent that made that call."""


_scope: ContextVar[GuardScope | None] = ContextVar("nbgate_scope", default=None)


def scope() -> GuardScope | None:
    return _scope.get()


def in_force(agent: object) -> Guard | None:
    """An agent's own guard, together with that of the agent that it is working for."""
    own, outer = guard_of(agent), scope()
    inherited = outer.guard if outer else None
    return own.under(inherited) if own else inherited


@contextmanager
def inside(entered: GuardScope) -> Iterator[None]:
    token = _scope.set(entered)
    try:
        yield
    finally:
        _scope.reset(token)
