"""A change set as actions for policy to judge, and as the changes that a result lists."""

import os
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence

from nbgate.changes.change_set import ChangeSet
from nbgate.changes.entries import Entry, FolderListing, Form, Node
from nbgate.changes.files.additions import stands_alone
from nbgate.changes.files.hard_links import other_names
from nbgate.changes.files.nofollow import look
from nbgate.changes.folder_moves import inner_entry, paths_in, per_file
from nbgate.core import progress
from nbgate.core.action import Action, Loss, WriteKind
from nbgate.core.enums import Risk
from nbgate.core.result import Change
from nbgate.policy import Policy
from nbgate.policy.paths import lineage
from nbgate.policy.secret_files import is_env_name

_NO_ROOM = "it cannot be undone, as there is no room to keep the earlier content"
_GETS_LINK = "it gets another name, as a hard link"
_IS_LINKED = "it is a hard link to a file that is written, and changes with it"
_LINKED_OUTSIDE = "it has hard links outside the workspace, which change with it"
_SAMPLE = 200
"""As many findings as a card shows."""

_NEW_WORKTREE = re.compile(r"/\.git/worktrees/[^/]+\Z")


def actions_of(entries: Sequence[Entry], change_set: ChangeSet, policy: Policy) -> list[Action]:
    new = set(paths_in(e for e in entries if e.before is None and e.after))
    entries = [each for entry in entries for each in _with_sample(entry, policy)]
    actions = []
    for entry in progress.each([e for e in entries if not e.is_mtime_only], "files judged"):
        form = entry.after.form if entry.after else None
        action = changing(policy, entry.path, None if entry.in_place else form, new)
        if entry.in_place:
            action = doing(action, WriteKind.METADATA)
        elif form is None or form is Form.LINK:
            action = doing(action, WriteKind.LINK if form else WriteKind.DELETE)
        if entry.before is None and is_addition(entry.path, form, new):
            action = losing(action, Loss.NONE)
        actions.append(action if change_set.can_undo(entry) else irreversible(action))
        if Form.LINK in (form, entry.before and entry.before.form):
            actions += policy.relinking(entry.path)
    # A new hard link is a way to write the file later.
    linked_to = {entry.origin for entry in entries if entry.origin} - {
        e.path for e in entries if not e.is_mtime_only
    }
    actions += (_noted(policy.changing(path, None), _GETS_LINK) for path in sorted(linked_to))
    return through_links(actions, [e.path for e in entries if e.changes_other_names], policy)


def sample_of(
    folder: str, listing: FolderListing, policy: Policy, *, arrives: bool
) -> Iterator[tuple[str, Node]]:
    """The names in a renamed folder whose verdicts, at its old or new place, stand for all.

    Every name is matched against the rules. Of those that policy cannot tell apart, this gives the
    first few, and one in each folder.
    """
    renames, counts, seen = policy.folder_renames, Counter[Hashable](), set[Hashable]()
    for name, node in progress.each(listing.nodes.items(), "files judged"):
        key = None
        if node.form is Form.FILE:
            key = renames.group_of(folder + name, node.form if arrives else None)
        in_folder = name.rpartition("/")[0], key
        if key is None or in_folder not in seen or counts[key] < _SAMPLE:
            seen.add(in_folder)
            counts[key] += 1
            yield name, node


def _with_sample(entry: Entry, policy: Policy) -> Iterator[Entry]:
    yield entry
    if listing := entry.listing:
        for name, node in sample_of(entry.path, listing, policy, arrives=bool(entry.origin)):
            yield inner_entry(entry, name, node)


def through_links(
    actions: Sequence[Action], written: Collection[str], policy: Policy
) -> list[Action]:
    """Writing into these files changes their hard links too, so those are judged as well."""
    if not written:
        return list(actions)
    names = other_names(written, policy.folders)
    nodes = {path: look(path) for path in names}
    unseen = {path for path, node in nodes.items() if node and node.links > len(names[path]) + 1}
    others = (policy.changing(name, Form.FILE) for each in names.values() for name in each)
    return [
        *(_noted(action, _IS_LINKED) for action in others),
        *(irreversible(a, _LINKED_OUTSIDE) if a.subject in unseen else a for a in actions),
    ]


def _noted(action: Action, note: str) -> Action:
    return action.model_copy(update={"note": action.note or note})


def changing(policy: Policy, path: str, after: Form | None, new: Collection[str]) -> Action:
    """`new` holds the paths that the same call has made."""
    return policy.changing(path, after, fresh=_is_fresh(path, after, new, f"{policy.root}/.git"))


def doing(action: Action, write: WriteKind) -> Action:
    """A grant to write a file does not cover such an action."""
    return action.model_copy(update={"write": write})


def is_addition(path: str, after: Form | None, new: Collection[str]) -> bool:
    """Whether making this, where nothing is yet, is sure to lose nothing."""
    return after is Form.FOLDER or (after is Form.FILE and stands_alone(path, new))


def losing(action: Action, loss: Loss) -> Action:
    return action.model_copy(update={"loss": loss})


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


def changes_of(
    entries: Iterable[Entry], policy: Policy, limit: int | None = None
) -> tuple[Change, ...]:
    """A folder is listed only if nothing in it is."""
    listed = [entry for entry in per_file(entries) if not entry.is_mtime_only]
    holders = {entry.path.rpartition("/")[0] for entry in listed}
    shown = [e for e in listed if e.path not in holders or (e.before and e.after)]
    return tuple(Change(path=name_of(e.path, policy), kind=e.kind) for e in shown[:limit])
