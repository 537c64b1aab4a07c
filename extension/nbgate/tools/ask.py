"""The tools with which an agent turns to a person."""

from collections.abc import Callable

from pydantic import Field

from nbgate.core.enums import Effect, Risk
from nbgate.core.result import MAX_TEXT
from nbgate.core.run import FINISH
from nbgate.core.text import shortened
from nbgate.core.tool import ToolTraits
from nbgate.tools.base import Arguments, Builtin, Context, Outcome, Plan, PlanContext
from nbgate.tools.function import whole_call


class _AskPlan(Plan):
    def __init__(
        self, plan_context: PlanContext, summary: str, ask: Callable[[Context], str]
    ) -> None:
        self.actions = (whole_call(plan_context.spec),)
        self.summary = summary
        self._ask = ask

    def run(self, context: Context) -> Outcome:
        return Outcome(self._ask(context))


class AskUserArguments(Arguments):
    question: str = Field(min_length=1)
    """What to ask, in plain text."""


class AskUser(Builtin[AskUserArguments]):
    """Ask the user a question and wait for the answer."""

    name = "ask_user"
    kind = "ask"
    risk = Risk.L0
    effect = Effect.READ
    parallel_safe = False
    main_argument = "question"
    traits = ToolTraits(asks_person=True)
    model = AskUserArguments

    def plan_with(self, arguments: AskUserArguments, plan_context: PlanContext) -> Plan:
        return _AskPlan(plan_context, "Ask a question", lambda c: c.ask_text(arguments.question))


class AskAuthArguments(Arguments):
    action: str = Field(min_length=1)
    """What you want to do, in plain text."""


class AskAuth(Builtin[AskAuthArguments]):
    """Ask the user's permission for something that you plan to do. A refusal ends the run.
    Permission does not lift the policy: later calls are judged as usual."""

    name = "ask_auth"
    kind = "ask"
    risk = Risk.L0
    effect = Effect.READ
    parallel_safe = False
    main_argument = "action"
    traits = ToolTraits(asks_person=True)
    model = AskAuthArguments

    def plan_with(self, arguments: AskAuthArguments, plan_context: PlanContext) -> Plan:
        def ask(context: Context) -> str:
            context.ask_consent(arguments.action)
            return "The user gave permission. Go ahead."

        return _AskPlan(plan_context, "Ask for permission", ask)


class FinishArguments(Arguments):
    summary: str = Field(min_length=1)
    """What was done and what was not, for the user."""


class Finish(Builtin[FinishArguments]):
    """Say that the work is over. No call after this one runs."""

    name = FINISH
    kind = "ask"
    risk = Risk.L0
    effect = Effect.PURE
    parallel_safe = False
    main_argument = "summary"
    traits = ToolTraits(ends_run=True)
    model = FinishArguments

    def plan_with(self, arguments: FinishArguments, plan_context: PlanContext) -> Plan:
        return _AskPlan(plan_context, "Finish", lambda _: shortened(arguments.summary, MAX_TEXT))
