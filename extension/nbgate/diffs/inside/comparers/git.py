"""A git repository, as the branches, tags, commits and stashes that it gains and loses.

git reads a copy of each version's references, with no configuration and no hooks.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from nbgate.diffs.inside.finding import DiffFinding, cell, listed, many, named
from nbgate.diffs.inside.task import AFTER, BEFORE, Task
from nbgate.tables.errors import Unreadable

_STASH = "refs/stash"
_KINDS = {"refs/heads/": "branch", "refs/tags/": "tag", "refs/remotes/": "remote branch"}
_EXTENSION = re.compile(r"(?mi)^\s*(objectformat\s*=\s*sha256|refstorage\s*=\s*reftable)\s*$")
_SHOWN_COMMITS = 10
_COMMIT_BYTES = 4_096


class _Repository:
    """One version, put together in a temporary folder."""

    def __init__(self, task: Task, side: int, *, own_objects: bool = False) -> None:
        """Unless `own_objects`, it has the objects of both versions."""
        self._folder = folder = Path(tempfile.mkdtemp())
        files = {
            n: task.path(n, side) for n in ("HEAD", "packed-refs", "shallow", f"logs/{_STASH}")
        }
        for name, path in (
            files | task.listing("refs", side) | task.listing("reftable", side)
        ).items():
            if path:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / name)
        self.exists = bool(files["HEAD"])
        self._link_objects(task, side if own_objects else None)
        (folder / "refs").mkdir(exist_ok=True)
        settings = task.path("config", side)
        extensions = (
            _EXTENSION.findall(Path(settings).read_text(errors="replace")) if settings else []
        )
        lines = ["[core]", "repositoryformatversion = 1", "[extensions]", *extensions]
        (folder / "config").write_text("\n".join(lines) + "\n")

    def _link_objects(self, task: Task, side: int | None) -> None:
        objects = self._folder / "objects"
        (objects / "info").mkdir(parents=True)
        if side is None:
            (objects / "info/alternates").write_text(f"{task.folder}/objects\n")
            files = {name: old or new for name, (old, new) in task.files.items()}
        else:
            files = dict(task.listing("objects", side))
        for name, path in files.items():
            if path and name.startswith("objects/") and not name.startswith("objects/info/"):
                (self._folder / name).parent.mkdir(exist_ok=True)
                (self._folder / name).symlink_to(path)

    def git(self, *arguments: str, given: Iterable[str] = ()) -> list[str]:
        """The lines that it prints."""
        command = ["git", "--no-replace-objects", f"--git-dir={self._folder}", *arguments]
        env = {"PATH": os.defpath, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
        text = "".join(f"{line}\n" for line in given).encode()
        try:
            done = subprocess.run(command, input=text, env=env, capture_output=True, check=True)
        except FileNotFoundError:
            raise Unreadable("git is not installed in a system folder") from None
        except subprocess.CalledProcessError:
            raise Unreadable("git cannot read one version of the repository") from None
        return done.stdout.decode(errors="replace").split("\n")[:-1]

    def references(self) -> dict[str, str]:
        """The object that each names. A detached HEAD is among them."""
        if not self.exists:
            return {}
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname) %(symref)")
        found = {name: target for name, target, link in (x.split(" ") for x in lines) if not link}
        if not (head := (self._folder / "HEAD").read_text().strip()).startswith("ref:"):
            found["HEAD"] = head
        return found

    def stashes(self, references: dict[str, str]) -> list[str]:
        if _STASH not in references:
            return []
        return list(dict.fromkeys([references[_STASH], *self.git("rev-list", "-g", _STASH)]))

    def commits(self, tips: Iterable[str], without: Iterable[str]) -> list[str]:
        """Those that `tips` reach and `without` does not, the newest first."""
        return self.git("rev-list", "--stdin", given=[*tips, *(f"^{tip}" for tip in without)])


def compare(task: Task, found: DiffFinding) -> None:
    old, new = _Repository(task, BEFORE), _Repository(task, AFTER)
    before, after = old.references(), new.references()
    stashes = old.stashes(before), new.stashes(after)
    for references in (before, after):
        references.pop(_STASH, None)
    lost = new.commits(before.values(), [*after.values(), *stashes[1]])
    if lost:
        found.say(f"{many(len(lost), 'commit')} no longer on any branch or tag", loss=True)
    dropped = [stash for stash in stashes[0] if stash not in stashes[1]]
    if dropped:
        found.say(f"{many(len(dropped), 'stash')} dropped", loss=True)
    _references(found, new, before, after)
    if gained := new.commits(after.values(), before.values()):
        found.say(f"{many(len(gained), 'commit')} added")
    if made := [stash for stash in stashes[1] if stash not in stashes[0]]:
        found.say(f"{many(len(made), 'stash')} added")
    found.lost = _COMMIT_BYTES * (len(lost) + len(dropped))
    if lost or dropped:
        found.samples.append(_sample(new, [*dropped, *lost]))
    if any(name.startswith("objects/") and paths[BEFORE] for name, paths in task.files.items()):
        _check_objects(found, task, [*after.values(), *stashes[1]])
    if not found.facts:
        found.say("No branch, commit or stash changed")


def _references(
    found: DiffFinding, repository: _Repository, before: dict[str, str], after: dict[str, str]
) -> None:
    changes = defaultdict(list)
    for name in sorted((before.keys() | after.keys()) - {"HEAD"}):
        old, new = before.get(name), after.get(name)
        if old != new:
            prefix = next((prefix for prefix in _KINDS if name.startswith(prefix)), "")
            how = "deleted" if new is None else "added" if old is None else "moved"
            if old and new and prefix == "refs/heads/" and repository.commits([old], [new]):
                how = "reset or rewritten"
            changes[_KINDS.get(prefix, "reference"), how].append(named(name.removeprefix(prefix)))
    for (kind, how), names in changes.items():
        is_loss = how == "deleted" and kind in ("branch", "tag")
        found.say(f"{many(len(names), kind)} {how}: {listed(names)}", loss=is_loss)


def _check_objects(found: DiffFinding, task: Task, tips: list[str]) -> None:
    """Objects were deleted or overwritten, as by `git gc`. All that is reachable must be left."""
    try:
        _Repository(task, AFTER, own_objects=True).git(
            "rev-list", "--objects", "--quiet", "--stdin", given=tips
        )
    except Unreadable:
        found.say("Objects that its history needs are gone or damaged", loss=True)
    else:
        found.note("Some object files go, and with them whatever no branch, tag or stash needs")


def _sample(repository: _Repository, commits: list[str]) -> dict[str, object]:
    shown = commits[:_SHOWN_COMMITS]
    fields = "--format=%h%x00%as%x00%an%x00%s"
    lines = repository.git("log", "--no-walk=unsorted", "--stdin", fields, given=shown)
    rows = [{"cells": [cell(text) for text in x.split("\0", 3)]} for x in lines]
    caption = f"The first {len(shown)} of {len(commits):,}" if commits[len(shown) :] else "The"
    return {
        "kind": "removed",
        "caption": f"{caption} commits that are lost",
        "columns": ["commit", "date", "author", "subject"],
        "rows": rows,
    }
