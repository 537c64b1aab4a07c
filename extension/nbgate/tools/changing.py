"""A change set as actions for policy, and as files for a diff."""

import os
import re
from collections.abc import Collection, Iterable, Sequence

from nbgate.changes.draft import Draft
from nbgate.changes.entries import Entry, Form
from nbgate.core.action import Action, ActionKind
from nbgate.core.result import Change
from nbgate.core.words import Risk
from nbgate.policy import Policy
from nbgate.policy.paths import lineage
from nbgate.policy.protection import is_env_name
from nbgate.tools.base import Scene
from nbgate.tools.diffs import Changed

_NO_ROOM = "it cannot be undone, as there is no room to keep the earlier content"

_NEW_WORKTREE = re.compile(r"/\.git/worktrees/[^/]+\Z")


def actions_of(entries: Sequence[Entry], draft: Draft, policy: Policy) -> list[Action]:
    new = {e.path for e in entries if e.before is None and e.after}
    actions = []
    for entry in entries:
        form = entry.after.form if entry.after else None
        action = changing(policy, entry.path, None if entry.in_place else form, new)
        actions.append(action if draft.can_undo(entry) else irreversible(action))
        if Form.LINK in (form, entry.before and entry.before.form):
            actions += policy.relinking(entry.path)
    return actions


def changing(policy: Policy, path: str, after: Form | None, new: Collection[str]) -> Action:
    """`new` holds the paths that the same call has made."""
    return policy.changing(path, after, fresh=_is_fresh(path, after, new, f"{policy.root}/.git"))


def irreversible(action: Action, why: str = _NO_ROOM) -> Action:
    return action.model_copy(update={"risk": Risk.L3, "note": why})


def _is_fresh(path: str, after: Form | None, new: Collection[str], own_git: str) -> bool:
    """Clones, packages and environments bring names that are protected anywhere else."""
    if "/node_modules/" in path or "/site-packages/" in path:
        return True
    if path.endswith("/.git") and path != own_git and (path in new or not os.path.lexists(path)):
        return True
    folders = lineage(path) if after is Form.FOLDER else lineage(path)[1:]
    for folder in (f for f in folders if f in new or (f == path and not os.path.lexists(f))):
        is_git = (folder.endswith("/.git") and folder != own_git) or _NEW_WORKTREE.search(folder)
        if is_git or f"{folder}/.git" in new or is_env_name(os.path.basename(folder)):
            return True
    return False


def name_of(path: str, policy: Policy) -> str:
    """From the workspace's root, by the name that the user knows, or else absolute."""
    root = f"{policy.root}/"
    if not path.startswith(root) and policy.in_workspace(path):
        shown = os.path.normpath(os.path.join(policy.cwd, policy.display(path)))
        path = shown if shown.startswith(root) else path
    return path.removeprefix(root)


def changes_of(entries: Iterable[Entry], policy: Policy) -> tuple[Change, ...]:
    """A folder is listed only if nothing in it is."""
    listed = list(entries)
    holders = {os.path.dirname(entry.path) for entry in listed}
    return tuple(
        Change(path=name_of(entry.path, policy), kind=entry.kind)
        for entry in listed
        if entry.path not in holders or (entry.before and entry.after)
    )


def files_of(entries: Iterable[Entry], scene: Scene, approved: Sequence[Action]) -> list[Changed]:
    """A diff must not show what policy keeps the call from reading."""
    policy, contents = scene.policy, scene.draft.contents
    hides = policy.hiding(
        scene.call, scene.spec, [a for a in approved if a.kind is ActionKind.READ]
    )
    changed = []
    for entry in entries:
        before, withheld = contents.of(entry.before), ""
        if entry.loses_content and before is None:
            withheld = "there is no room to keep it"
        elif before is not None and hides(entry.path):
            before, withheld = None, "policy keeps it from being read"
        name = name_of(entry.path, policy)
        changed.append(Changed(name, entry, before, contents.of(entry.after), withheld))
    return changed
