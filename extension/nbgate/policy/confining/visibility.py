"""Decide which paths an allowed call may touch, in a directory walk or in a sandbox."""

from collections.abc import Sequence

from nbgate.core.action import Action, ActionKind
from nbgate.core.enums import Decision
from nbgate.policy.judging.matcher import Matcher
from nbgate.policy.paths import within
from nbgate.policy.rules.index import PathNames
from nbgate.policy.rules.rule import PlacedRule


class Visibility:
    """Applies protections and path rules to paths that a call reaches without naming them."""

    def __init__(
        self, matcher: Matcher, approved: Sequence[Action], *, writes_are_judged: bool = False
    ) -> None:
        self.writes_are_judged = writes_are_judged
        self.matcher = matcher
        self.workspace = matcher.workspace
        self.approved = [a for a in approved if a.certain and a.kind in matcher.index.paths]
        self._lifted: dict[tuple[ActionKind, PlacedRule], list[str]] = {}
        for action in self.approved:
            names = self.workspace.names(action.subject, action.written or action.subject)
            for placed in matcher.index.paths[action.kind].guarding(names.every):
                # Lift only a rule that the user was asked about: approving a search of the whole
                # workspace does not lift a rule on one folder in it.
                if placed.rule.decision is Decision.ASK:
                    self._lifted.setdefault((action.kind, placed), []).append(action.subject)

    def blocks(self, kind: ActionKind, names: PathNames, for_path: str | None = None) -> bool:
        """Whether a protection, a deny rule or an unapproved ask rule blocks the path."""
        return bool(self.workspace.protects(kind, names)) or self.rules_block(kind, names, for_path)

    def rules_block(self, kind: ActionKind, names: PathNames, for_path: str | None = None) -> bool:
        if kind is ActionKind.WRITE and self.writes_are_judged:
            return False
        for placed in self.matcher.guarding(kind, names):
            answered = self.answered(kind, placed)
            if not any(within(for_path or names.real[0], path) for path in answered):
                return True
        return False

    def answered(self, kind: ActionKind, placed: PlacedRule) -> tuple[str, ...]:
        """The paths for which the user has approved what this ask rule covers."""
        return tuple(self._lifted.get((kind, placed), ()))

    def visible(self, written: str, resolved: str) -> bool:
        return (
            self.workspace.contains(resolved) or self._was_asked_for(resolved)
        ) and not self.blocks(ActionKind.READ, self.workspace.names(resolved, written))

    def _was_asked_for(self, path: str) -> bool:
        # If home is the workspace, approval to list it does not extend to its dot-folders.
        return any(
            within(path, action.subject) and not self.workspace.contains(action.subject)
            for action in self.approved
        )
