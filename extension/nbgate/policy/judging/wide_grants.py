"""Grants for more than one path: for a folder, and for any change that loses nothing."""

import os
from collections.abc import Iterator, Sequence

from nbgate.core.action import Action, ActionKind, Loss, WriteKind
from nbgate.core.governance import Permit, Reach
from nbgate.policy.judging import messages
from nbgate.policy.paths import lineage, within
from nbgate.policy.workspace import Workspace

_MAX_FOLDERS = 20
_LOSSLESS = (
    "make any change in the workspace that loses nothing: a new file, appended rows or lines, or "
    "added columns, sheets or tables"
)


def is_in_git(action: Action) -> bool:
    """No grant is offered there: a card cannot say what such a file will do to the history."""
    return action.kind is ActionKind.WRITE and "/.git/" in f"{action.subject}/"


def offers(asking: Sequence[Action], workspace: Workspace) -> tuple[Permit, ...]:
    """What a card with these actions may offer. Each of them must be one that can be granted."""
    actions = [action for action in asking if not is_in_git(action)]
    if not actions or not all(_is_eligible(action, workspace) for action in actions):
        return ()
    folders = list(_folder_permits(actions, workspace))
    lossless = Permit(
        kind=ActionKind.WRITE, subject=workspace.root, label=_LOSSLESS, reach=Reach.LOSSLESS
    )
    return (*(folders if len(folders) <= _MAX_FOLDERS else ()), lossless)


def covers(permit: Permit, action: Action, workspace: Workspace) -> bool:
    """Whether a folder permit or a lossless permit covers an action."""
    if not _is_eligible(action, workspace) or is_in_git(action):
        return False
    if permit.reach is Reach.LOSSLESS:
        return action.loss is Loss.NONE and within(workspace.root, permit.subject)
    folders = lineage(action.subject)
    if permit.subject == _subject(action.write, f"{folders[1]}/*"):
        return True
    return any(permit.subject == _subject(action.write, f"{folder}/**") for folder in folders)


def _is_eligible(action: Action, workspace: Workspace) -> bool:
    return action.kind is ActionKind.WRITE and workspace.contains(action.subject)


def _folder_permits(actions: Sequence[Action], workspace: Workspace) -> Iterator[Permit]:
    """One for each kind of write in each folder. The top folder does not bring those below it."""
    holders = {os.path.dirname(action.subject) for action in actions}
    leaves = (action for action in actions if action.subject not in holders)
    places = dict.fromkeys((action.write, os.path.dirname(action.subject)) for action in leaves)
    deep = {(write, folder) for write, folder in places if folder != workspace.root}
    for write, folder in places:
        if not workspace.contains(folder) or any((write, f) in deep for f in lineage(folder)[1:]):
            continue
        is_top = folder == workspace.root
        where = (
            "the workspace's top folder" if is_top else f"{workspace.from_root(folder)}/ or below"
        )
        yield Permit(
            kind=ActionKind.WRITE,
            subject=_subject(write, f"{folder}/*" if is_top else f"{folder}/**"),
            label=messages.write_extent(write, f"any file in {where}"),
            reach=Reach.FOLDER,
        )


def _subject(write: WriteKind | None, pattern: str) -> str:
    return f"{write}: {pattern}" if write else pattern
