"""Access that a worker has from an earlier call, and when the next may go on with it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from nbgate.core.action import Action, ActionKind
from nbgate.core.enums import Decision
from nbgate.tools.base import PlanContext
from nbgate.tools.programs.access import ProgramArguments
from nbgate.tools.python.rights import WorkerRights

A = TypeVar("A", bound=ProgramArguments)


@dataclass(frozen=True)
class CarriedAccess:
    """The paths and credentials that a worker was granted for its last call."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    credentials: tuple[str, ...] = ()
    run_id: str = ""

    @classmethod
    def of(cls, actions: Sequence[Action], rights: WorkerRights, run_id: str) -> Self:
        def paths(kind: ActionKind) -> tuple[str, ...]:
            added = (a for a in actions if a.kind is kind and rights.paths.get(Path(a.subject)))
            return tuple(dict.fromkeys(action.written or action.subject for action in added))

        return cls(paths(ActionKind.READ), paths(ActionKind.WRITE), (*rights.credentials,), run_id)

    def added_to(self, arguments: A, plan_context: PlanContext) -> A:
        """Ask again for whatever policy would now allow without a card, which saves a restart.

        It thereby becomes this call's own access, and is judged and journaled with it.
        """
        if not (self.read or self.write or self.credentials):
            return arguments
        policy = plan_context.policy

        def allowed(action: Action) -> bool:
            return (
                policy.judge(plan_context.call, plan_context.spec, [action]).decision
                is Decision.ALLOW
            )

        lent = self.credentials if self.run_id == plan_context.call.run_id else ()
        kept = {
            "read": [
                p for p in self.read if os.path.exists(p) and allowed(policy.program_reading(p))
            ],
            "write": [p for p in self.write if os.path.exists(p) and allowed(policy.writing(p))],
            "credentials": [
                name
                for name in lent
                if name in policy.credentials and allowed(policy.borrowing(name))
            ],
        }
        given = arguments.model_dump()
        return arguments.model_copy(update={k: [*(given[k] or ()), *v] for k, v in kept.items()})
