"""What a call that has passed may touch on its way: while it walks folders, or in a sandbox."""

from collections.abc import Sequence

from nbgate.core.action import Action, ActionKind
from nbgate.core.enums import Decision
from nbgate.policy.judging.matcher import Matcher
from nbgate.policy.paths import within
from nbgate.policy.rules.index import PathNames
from nbgate.policy.rules.rule import Placed


class Visibility:
    def __init__(
        self, matcher: Matcher, approved: Sequence[Action], *, writes_are_judged: bool = False
    ) -> None:
        self.writes_are_judged = writes_are_judged
        self.matcher = matcher
        self.workspace = matcher.workspace
        self.approved = [a for a in approved if a.certain and a.kind in matcher.index.paths]
        self._lifted: dict[tuple[ActionKind, Placed], list[str]] = {}
        for action in self.approved:
            names = self.workspace.names(action.subject, action.written or action.subject)
            for placed in matcher.index.paths[action.kind].guarding(names.every):
                # Only a rule that the person was asked about: approving a search of the whole
                # workspace does not answer a rule on one folder in it.
                if placed.rule.decision is Decision.ASK:
                    self._lifted.setdefault((action.kind, placed), []).append(action.subject)

    def bars(self, kind: ActionKind, names: PathNames, for_path: str | None = None) -> bool:
        """Whether a protection stands in the way, or a rule that is unanswered for the path."""
        return bool(self.workspace.protects(kind, names)) or self.rules_bar(kind, names, for_path)

    def rules_bar(self, kind: ActionKind, names: PathNames, for_path: str | None = None) -> bool:
        if kind is ActionKind.WRITE and self.writes_are_judged:
            return False
        for placed in self.matcher.guarding(kind, names):
            answered = self.answered(kind, placed)
            if not any(within(for_path or names.real[0], path) for path in answered):
                return True
        return False

    def answered(self, kind: ActionKind, placed: Placed) -> tuple[str, ...]:
        """The paths for which a person has lifted an ask rule."""
        return tuple(self._lifted.get((kind, placed), ()))

    def visible(self, written: str, resolved: str) -> bool:
        return (
            self.workspace.contains(resolved) or self._was_asked_for(resolved)
        ) and not self.bars(ActionKind.READ, self.workspace.names(resolved, written))

    def _was_asked_for(self, path: str) -> bool:
        # Listing a home folder that is the workspace is no leave to list its dot-folders.
        return any(
            within(path, action.subject) and not self.workspace.contains(action.subject)
            for action in self.approved
        )
