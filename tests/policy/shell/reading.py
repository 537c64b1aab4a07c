"""Short ways to look at what `shell_actions` makes of a text."""

from nbgate.core.action import Action, ActionKind
from nbgate.core.enums import Risk
from nbgate.policy.shell.commands import shell_actions


def actions(text: str) -> tuple[Action, ...]:
    return shell_actions(
        text,
        lambda path: Action(kind=ActionKind.READ, subject=path, risk=Risk.L0),
        lambda path: Action(kind=ActionKind.WRITE, subject=path, risk=Risk.L1),
        Risk.L2,
    )


def commands(text: str) -> set[str]:
    """Each certain command's words, with `?` for those that are unknown."""
    return {
        " ".join("?" if word is None else word for word in action.words)
        for action in actions(text)
        if action.kind is ActionKind.COMMAND and action.certain
    }


def paths(text: str) -> set[str]:
    return {
        f"{action.kind} {action.subject}{'' if action.certain else '?'}"
        for action in actions(text)
        if action.kind is not ActionKind.COMMAND
    }


def certain(text: str) -> bool:
    return all(action.certain for action in actions(text))
